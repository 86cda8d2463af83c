"""Each submission's totals in the arena, and the leaderboard that they make."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from math import inf
from typing import Any, cast

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session, contains_eager, selectinload

from tryout.domain.leaderboard import LeaderboardRow
from tryout.domain.lifecycle import Status
from tryout.domain.listing import Search
from tryout.domain.retirement import Risk
from tryout.domain.submission import REQUESTS, SubmissionType
from tryout.registry.alias_holds import names_of
from tryout.registry.database import Registry
from tryout.registry.labels import found_by, labels_of
from tryout.registry.rows import scores_of, submission_row
from tryout.registry.suite_scores import versions_to_rank_by
from tryout.registry.tables import ArenaTotalsRow, Document, InstallationRow, SubmissionRow, TallyRow, now

MOST_MODELS_IN_A_REQUEST, MOST_PAIRS_IN_A_REQUEST = 1000, 50_000


@dataclass(frozen=True)
class Trial:
    """What retirement needs to know of a deployed submission besides its record."""

    battles: int  # since it was last deployed
    risk: Risk | None
    risk_since: datetime | None
    judge_votes: int = 0  # since then too


def enter_arena(session: Session, row: SubmissionRow) -> None:
    """On deployment. A model that comes back starts a new trial, or it would be retired again at once."""
    if row.arena_totals:
        row.arena_totals.battles_when_deployed = row.arena_totals.battles
        row.arena_totals.judge_votes_when_deployed = _judge_votes(row.arena_totals)
    elif not row.model or row.model["route"] != "classify":
        index = seats_taken(session)
        row.arena_totals = ArenaTotalsRow(
            seat=index, ranking_group=REQUESTS[cast(SubmissionType, row.type)].ranking_group
        )


def seats_taken(session: Session) -> int:
    last = session.scalar(select(func.max(ArenaTotalsRow.seat)))
    return 0 if last is None else last + 1


def totals_of(row: ArenaTotalsRow | None) -> dict[str, Any]:
    if row is None:
        return {}
    counts: dict[str, Any] = {
        "ranking_group": row.ranking_group,
        "num_battles": row.battles,
        "num_wins": row.half_wins / 2,
    }
    if row.rating is not None and row.margin is not None:
        counts |= _rated("", {"rating": row.rating, "margin": row.margin, "provisional": row.provisional})
    if judged := row.by_judge:
        counts |= _rated("judge_", judged) | {"judge": judged["judge"], "judge_votes": judged["votes"]}
    return counts | (_rated("combined_", row.combined) if row.combined else {})


def _rated(prefix: str, figures: Document) -> dict[str, Any]:
    rating, margin = figures["rating"], figures["margin"]
    fields = {"rating": rating, "rating_lower": rating - margin, "rating_upper": rating + margin}
    return {
        prefix + name: value for name, value in (fields | {"provisional": figures["provisional"]}).items()
    }


def _judge_votes(row: ArenaTotalsRow) -> int:
    return int(row.by_judge["votes"]) if row.by_judge else 0


def has_unrated_votes(registry: Registry) -> bool:
    query = select(ArenaTotalsRow.seat).where(ArenaTotalsRow.changes != ArenaTotalsRow.changes_when_rated)
    with registry.reading() as session:
        return session.scalar(query.limit(1)) is not None


def is_small(registry: Registry) -> bool:
    """Whether a fit is quick enough for a request."""
    one_too_many = select(TallyRow.low_seat).offset(MOST_PAIRS_IN_A_REQUEST).limit(1)
    with registry.reading() as session:
        return seats_taken(session) <= MOST_MODELS_IN_A_REQUEST and session.scalar(one_too_many) is None


def rated_at(registry: Registry) -> datetime | None:
    with registry.reading() as session:
        return session.scalar(select(InstallationRow.rated_at))


def with_totals() -> Select[SubmissionRow]:
    """With all that a row of the leaderboard shows."""
    one = SubmissionRow
    shown = (one.measurements, one.artifact, one.aliases, one.labels, one.evaluations)
    return (
        select(one)
        .join(one.arena_totals)
        .options(contains_eager(one.arena_totals), *map(selectinload, shown))
    )


def leaderboard(
    registry: Registry, status: Status | None, search: Search | None = None
) -> list[LeaderboardRow]:
    """All of it at once. Settled ratings first, the best on top. Those left out still hold their ranks."""
    one = SubmissionRow
    query = (
        with_totals()
        .add_columns(found_by(search or Search()))
        .order_by(ArenaTotalsRow.provisional, ArenaTotalsRow.rating.desc().nulls_last(), ArenaTotalsRow.seat)
    )
    rows: list[LeaderboardRow] = []
    ranks = {"single": 0, "blended": 0}
    if status == Status.DEPLOYED:
        query = query.where((one.status == status) | one.asleep)  # a sleeper keeps its place
    elif status:
        query = query.where(one.status == status)
    with registry.reading() as session:
        versions = versions_to_rank_by(session)
        for row, is_found in session.execute(query):
            totals = leaderboard_fields(row, versions)
            settled = not totals.get("provisional", True)
            ranks[totals["ranking_group"]] += settled
            rank = ranks[totals["ranking_group"]] if settled else None
            if is_found:
                rows.append(LeaderboardRow.model_validate(totals | {"rank": rank}))
    # Those that no person has voted on come last, and there the judge may order them.
    return sorted(
        rows, key=lambda row: (row.rating is None, row.rating is None and -(row.combined_rating or -inf))
    )


def leaderboard_fields(row: SubmissionRow, versions: Mapping[str, str]) -> dict[str, Any]:
    scores = scores_of(row, versions)
    values = {name: score.value for name, score in scores.items()}
    return totals_of(row.arena_totals) | {
        "submission_id": row.id,
        "display_name": row.request["display_name"],
        "aliases": names_of(row),
        "labels": labels_of(row),
        "developer_uid": row.owner,
        "status": row.status,
        "asleep": row.asleep,
        "quantization": row.request.get("quantization"),
        "scores": scores,
        "family_friendly_score": values.get("family_friendly_score"),
        "throughput_per_gpu": values.get("throughput_per_gpu"),
        "mean_kl": (row.fidelity or {}).get("mean_kl"),
        "top1_agreement": (row.fidelity or {}).get("top1_agreement"),
        "fidelity_measured_on": (row.fidelity or {}).get("measured_on"),
        "parameters": (row.model or {}).get("parameters"),
        "size_bytes": row.artifact and row.artifact.size_bytes,
    }


def trials(registry: Registry) -> dict[str, Trial]:
    query = (
        select(SubmissionRow)
        .filter_by(status=Status.DEPLOYED)
        .options(selectinload(SubmissionRow.arena_totals))
    )
    with registry.reading() as session:
        return {
            row.id: Trial(
                row.arena_totals.battles - row.arena_totals.battles_when_deployed if row.arena_totals else 0,
                Risk(row.risk) if row.risk else None,
                row.risk_since,
                max(_judge_votes(totals) - totals.judge_votes_when_deployed, 0)
                if (totals := row.arena_totals)
                else 0,
            )
            for row in session.scalars(query)
        }


def note_risks(registry: Registry, risks: Mapping[str, Risk | None]) -> None:
    """A clock starts when a risk is first seen, and is reset when it changes."""
    with registry.writing() as session:
        for submission_id, risk in risks.items():
            row = submission_row(session, submission_id)
            if row.status == Status.DEPLOYED and row.risk != risk:
                row.risk, row.risk_since = risk, now() if risk else None

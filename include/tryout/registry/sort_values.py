"""Copies of what the leaderboard is sorted by. They come from documents, which no index reaches."""

from collections.abc import Sequence

from sqlalchemy import delete, insert, select
from sqlalchemy.orm import Session, selectinload

from tryout.registry import bulk
from tryout.registry.database import Registry
from tryout.registry.rows import scores_of
from tryout.registry.suite_scores import suite_scores
from tryout.registry.tables import ArenaTotalsRow, SortValueRow, SubmissionRow

# A row's `order_key` is one of these, less its rating.
SETTLED, PROVISIONAL, JUDGED, UNRATED = 0.0, 1e7, 2e7, 3e7
AT_ONCE = 200

_BEHIND = select(ArenaTotalsRow.submission_id).filter_by(has_sort_values=False)


def order_key(rating: float | None, provisional: bool, combined: float | None) -> float:
    """Those that no person has voted on come last, and there the judge may order them."""
    if rating is not None:
        return (PROVISIONAL if provisional else SETTLED) - rating
    return UNRATED if combined is None else JUDGED - combined


def score_name(score: str, version: str | None) -> str:
    return f"scores.{score}:{version}" if version else f"scores.{score}"


def behind(registry: Registry) -> Sequence[str]:
    """Some of the submissions whose copies are out of date. If they are `AT_ONCE`, there may be more."""
    with registry.reading() as session:
        return session.scalars(_BEHIND.limit(AT_ONCE)).all()


def copy_all(registry: Registry) -> None:
    bulk.in_turns(registry, lambda session: copy(session, session.scalars(_BEHIND.limit(AT_ONCE)).all()))


def copy(session: Session, submission_ids: Sequence[str]) -> int:
    one = SubmissionRow
    query = select(one, ArenaTotalsRow).join(one.arena_totals).where(one.id.in_(submission_ids))
    rows = session.execute(query.options(selectinload(one.measurements), selectinload(one.evaluations))).all()
    copies = []
    for row, totals in rows:
        values = _values(row)
        totals.throughput, totals.has_sort_values = values.get("scores.throughput_per_gpu"), True
        copies += [{"seat": totals.seat, "name": name, "value": value} for name, value in values.items()]
    session.execute(delete(SortValueRow).where(SortValueRow.seat.in_([totals.seat for _, totals in rows])))
    if copies:
        session.connection().execute(insert(SortValueRow), copies)
    return len(rows)


def _values(row: SubmissionRow) -> dict[str, float]:
    """A suite's are kept for each version, since the one to rank by changes when others are scored."""
    scores = [*scores_of(row, {}).items()]
    for suite, version in {(found.suite, found.version) for found in row.evaluations}:
        scores += suite_scores(row, {suite: version}).items()
    values = {score_name(name, score.version): score.value for name, score in scores}
    values |= {
        "mean_kl": (row.fidelity or {}).get("mean_kl"),
        "parameters": (row.model or {}).get("parameters"),
    }
    return {name: value for name, value in values.items() if value is not None}

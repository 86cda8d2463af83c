"""Bring sleepers back into the arena, one at a time, while people vote."""

from datetime import timedelta

from sqlalchemy import func, select

from tryout.domain.errors import ConflictError, WakeFailedError
from tryout.domain.lifecycle import Status
from tryout.registry import wakes
from tryout.registry.database import Registry
from tryout.registry.rows import scores_of
from tryout.registry.tables import ArenaTotalsRow, EventRow, LeaseRow, SubmissionRow, now

_ACTOR = "the arena"


def wake_next(registry: Registry, turn: timedelta, min_score: float | None) -> str | None:
    """The one that has slept longest. All others go first, and each GPU changes hands once in a turn."""
    is_waiting = LeaseRow.granted_at.is_(None) & LeaseRow.twin_of.is_(None)
    with registry.reading() as session:
        in_the_way = (
            select(LeaseRow.id)
            .join(SubmissionRow)
            .where(LeaseRow.released_at.is_(None), LeaseRow.attempt == SubmissionRow.attempt)
            .where(is_waiting & (SubmissionRow.status == Status.PENDING))
        )
        woken = select(func.max(EventRow.at)).where(EventRow.asleep, EventRow.status == Status.PENDING)
        if wakes.first_asked(session) or session.scalar(in_the_way.limit(1)):
            return None
        if (at := session.scalar(woken)) and at > now() - turn / registry.limits.gpus:
            return None
    return next(iter(wake_longest_asleep(registry, 1, min_score)), None)


def wake_longest_asleep(registry: Registry, count: int, min_score: float | None) -> list[str]:
    """So many, those that are waking already included. Give their ids."""
    query = (
        select(SubmissionRow)
        .join(ArenaTotalsRow)
        .join(EventRow)
        .where(SubmissionRow.asleep)
        .group_by(SubmissionRow.id)
        .order_by(SubmissionRow.status != Status.PENDING, func.max(EventRow.at))
    )
    with registry.reading() as session:
        names = [row.id for row in session.scalars(query) if min_score is None or _passes(row, min_score)]
    woken: list[str] = []
    for name in names:
        try:
            wakes.wake(registry, name, _ACTOR, "It is its turn in the arena.")
        except (ConflictError, WakeFailedError):
            continue
        woken.append(name)
        if len(woken) == count:
            break
    return woken


def _passes(row: SubmissionRow, min_score: float) -> bool:
    score = scores_of(row).get("family_friendly_score")
    return score is not None and (score.value or 0) >= min_score

"""Read what each submission used in a period."""

from collections import defaultdict
from datetime import date, datetime

from sqlalchemy import ColumnElement, func, or_, select
from sqlalchemy.orm import Session, selectinload

from tryout.domain.usage import Counts
from tryout.domain.usage_report import SubmissionUse, Usage, UsageQuery, summed
from tryout.registry.database import Registry
from tryout.registry.labels import found_by, labels_of
from tryout.registry.rows import storable
from tryout.registry.tables import LastUseRow, LeaseRow, SubmissionRow, UsageDayRow, now


def usage_report(registry: Registry, query: UsageQuery) -> list[Usage]:
    """Of the submissions that held a GPU in the period, or were used in it."""
    start, end = query.moments
    chosen = (
        select(SubmissionRow, LastUseRow.used_at)
        .outerjoin(LastUseRow)
        .where(found_by(query), _was_active(query))
        .options(selectinload(SubmissionRow.labels))
    )
    if query.owner:
        chosen = chosen.where(SubmissionRow.owner == storable(query.owner))
    adapters = select(SubmissionRow.id, SubmissionRow.base_id).where(SubmissionRow.base_id.is_not(None))
    with registry.reading() as session:
        seconds = gpu_seconds(session, start, end)
        counted = counts_between(session, query.first_day, query.last_day)
        # An engine counts its adapters' requests along with its own.
        known = defaultdict(Counts, counted["routes"])
        for adapter, base in session.execute(adapters):
            known[str(base)] += counted["routes"].get(adapter, Counts())
        found = {
            row.id: SubmissionUse(
                owner=row.owner,
                labels=labels_of(row),
                is_blend=row.type == "blend",
                shared_base=row.base_id,
                last_used_at=used_at,
                gpu_seconds=seconds.get(row.id, 0),
                routed=counted["routes"].get(row.id, Counts()),
                direct=counted["engine"].get(row.id, Counts()).beyond(known[row.id]),
            )
            for row, used_at in session.execute(chosen)
        }
    return summed(found, query)


def gpu_seconds(session: Session, start: datetime, end: datetime) -> dict[str, float]:
    leases = select(LeaseRow.submission_id, LeaseRow.gpus, LeaseRow.granted_at, LeaseRow.released_at)
    seconds: defaultdict[str, float] = defaultdict(float)
    for submission_id, gpus, granted_at, released_at in session.execute(leases.where(_held(start, end))):
        held = min(released_at or now(), end) - max(granted_at or end, start)
        seconds[submission_id] += gpus * max(held.total_seconds(), 0)
    return seconds


def counts_between(session: Session, first: date, last: date) -> dict[str, dict[str, Counts]]:
    """By who counted, and then by submission."""
    keys = UsageDayRow.counted_by, UsageDayRow.submission_id
    sums = (func.sum(getattr(UsageDayRow, name)) for name in vars(Counts()))
    counted: dict[str, dict[str, Counts]] = {"routes": {}, "engine": {}}
    for counted_by, submission_id, *counts in session.execute(
        select(*keys, *sums).where(UsageDayRow.day.between(first, last)).group_by(*keys)
    ):
        counted[counted_by][submission_id] = Counts(*map(int, counts))
    return counted


def _held(start: datetime, end: datetime) -> ColumnElement[bool]:
    return (LeaseRow.granted_at < end) & or_(LeaseRow.released_at.is_(None), LeaseRow.released_at > start)


def _was_active(query: UsageQuery) -> ColumnElement[bool]:
    asked = select(UsageDayRow.submission_id).where(UsageDayRow.day.between(query.first_day, query.last_day))
    holders = select(LeaseRow.submission_id).where(_held(*query.moments))
    return or_(
        SubmissionRow.id.in_(asked), SubmissionRow.id.in_(holders), LastUseRow.used_at.between(*query.moments)
    )

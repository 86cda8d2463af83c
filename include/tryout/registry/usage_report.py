"""Read what each submission used in a period."""

from collections import defaultdict
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, CompoundSelect, func, select, union_all
from sqlalchemy.orm import Session

from tryout.domain.usage import Counts
from tryout.domain.usage_report import Grouping, SubmissionUse, Usage, UsageQuery, summed
from tryout.registry.database import Registry
from tryout.registry.labels import found_by
from tryout.registry.tables import LabelRow, LastUseRow, LeaseRow, SubmissionRow, UsageDayRow, now


def usage_report(registry: Registry, query: UsageQuery) -> list[Usage]:
    """Of the submissions that held a GPU in the period, or were used in it."""
    start, end = query.moments
    one = SubmissionRow
    chosen = (
        select(one.id, one.owner, one.type, one.base_id, LastUseRow.used_at)
        .outerjoin(LastUseRow)
        .where(found_by(query), one.id.in_(_active(query)))
    )
    labelled = select(LabelRow.submission_id, LabelRow.key, LabelRow.value)
    in_period = UsageDayRow.day.between(query.first_day, query.last_day)
    adapters = select(one.id, one.base_id).where(
        one.id.in_(select(UsageDayRow.submission_id).where(in_period))
    )
    labels = defaultdict[str, dict[str, str]](dict)
    with registry.reading() as session:
        seconds = gpu_seconds(session, start, end, LeaseRow.id.in_(_held(LeaseRow.id, start, end)))
        counted, rows = counts_of(session, in_period), session.execute(chosen).all()
        # An engine counts its adapters' requests along with its own.
        known = defaultdict(Counts, counted["routes"])
        for adapter, base in session.execute(adapters):
            if base:
                known[base] += counted["routes"].get(adapter, Counts())
        if query.by is Grouping.LABEL:
            for name, key, value in session.execute(
                labelled.where(LabelRow.submission_id.in_(_active(query)))
            ):
                labels[name][key] = value
    found = {
        row.id: SubmissionUse(
            owner=row.owner,
            labels=labels[row.id],
            is_blend=row.type == "blend",
            shared_base=row.base_id,
            last_used_at=row.used_at,
            gpu_seconds=seconds.get(row.id, 0),
            routed=counted["routes"].get(row.id, Counts()),
            direct=counted["engine"].get(row.id, Counts()).beyond(known[row.id]),
        )
        for row in rows
        if not query.owner or row.owner == query.owner  # in SQL, it could lead to a walk over all of theirs
    }
    return summed(found, query)


def gpu_seconds(
    session: Session, start: datetime, end: datetime, chosen: ColumnElement[bool]
) -> dict[str, float]:
    leases = select(LeaseRow.submission_id, LeaseRow.gpus, LeaseRow.granted_at, LeaseRow.released_at)
    seconds: defaultdict[str, float] = defaultdict(float)
    for submission_id, gpus, granted_at, released_at in session.execute(leases.where(chosen)):
        held = min(released_at or now(), end) - max(granted_at or end, start)
        seconds[submission_id] += gpus * max(held.total_seconds(), 0)
    return seconds


def counts_of(session: Session, chosen: ColumnElement[bool]) -> dict[str, dict[str, Counts]]:
    """By who counted, and then by submission."""
    keys = UsageDayRow.counted_by, UsageDayRow.submission_id
    sums = (func.sum(getattr(UsageDayRow, name)) for name in vars(Counts()))
    counted: dict[str, dict[str, Counts]] = {"routes": {}, "engine": {}}
    for counted_by, submission_id, *counts in session.execute(
        select(*keys, *sums).where(chosen).group_by(*keys)
    ):
        counted[counted_by][submission_id] = Counts(*map(int, counts))
    return counted


def _held(column: Any, start: datetime, end: datetime) -> CompoundSelect[Any]:
    """Of the leases that reach into the period. Each half can be read from the index on their ends."""
    began = select(column).where(func.coalesce(LeaseRow.granted_at, end) < end).correlate(None)
    return union_all(began.filter_by(released_at=None), began.where(LeaseRow.released_at > start))


def _active(query: UsageQuery) -> CompoundSelect[Any]:
    asked = select(UsageDayRow.submission_id).where(UsageDayRow.day.between(query.first_day, query.last_day))
    used = select(LastUseRow.submission_id).where(LastUseRow.used_at.between(*query.moments)).correlate(None)
    return union_all(asked, used, *_held(LeaseRow.submission_id, *query.moments).selects)

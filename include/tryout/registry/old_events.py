"""Delete the events of past wakes, the only ones that add up while nobody does anything to a submission.

All others are its history, which stays with its record.
"""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import delete, exists, func, select
from sqlalchemy.orm import Session, aliased

from tryout.domain.lifecycle import WAKE_DAG, Status
from tryout.registry import bulk
from tryout.registry.database import Registry
from tryout.registry.tables import AttemptRow, EventRow, RefusedEventRow, SubmissionRow, SubscriberRow

_WAKES_A_RUN = 1000


def drop_wakes(registry: Registry, subscribers: Collection[str], before: datetime) -> int:
    """Each goes whole, with the sleep that ended it, once every subscriber has it. Count the events."""
    with registry.reading() as session:
        found = _spent(session, before, _delivered(session, subscribers))
    if found:
        with bulk.turn(registry) as session:
            session.execute(delete(EventRow).where(EventRow.id.in_(found)))
    return len(found)


def _delivered(session: Session, subscribers: Collection[str]) -> int:
    places = select(func.min(SubscriberRow.last_event_id)).where(SubscriberRow.name.in_(subscribers))
    refused = select(func.min(RefusedEventRow.number) - 1).where(RefusedEventRow.subscriber.in_(subscribers))
    return min((one for one in map(session.scalar, (places, refused)) if one is not None), default=0)


def _spent(session: Session, before: datetime, delivered: int) -> list[int]:
    began, other = aliased(EventRow), aliased(EventRow)
    is_of_wake = (other.submission_id == began.submission_id) & (other.attempt == began.attempt)
    # A wake after which someone deactivated the submission is part of its history.
    must_stay = (
        (other.at >= before) | (other.id > delivered) | ((other.status != Status.DEPLOYED) & ~other.asleep)
    )
    wakes = (
        select(began.id)
        .join(SubmissionRow, SubmissionRow.id == began.submission_id)
        .join(
            AttemptRow,
            (AttemptRow.submission_id == began.submission_id) & (AttemptRow.number == began.attempt),
        )
        .where(began.asleep, began.status == Status.PENDING, began.at < before)
        .where(AttemptRow.dag_id == WAKE_DAG, began.attempt < SubmissionRow.attempt)
        .where(~exists().where(is_of_wake, must_stay))
        .limit(_WAKES_A_RUN)
    )
    events = select(other.id).join(began, is_of_wake).where(began.id.in_(session.scalars(wakes).all()))
    return list(session.scalars(events))

"""Events that a subscriber refused while it took later ones. They are tried apart, and hold up nothing."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import delete, func, select

from tryout.registry import outbox
from tryout.registry.database import Registry
from tryout.registry.tables import RefusedEventRow, SubscriberRow


@dataclass(frozen=True)
class Refusals:
    count: int
    next_try_at: datetime


def set_aside(registry: Registry, subscriber: str, numbers: Collection[int], taken: int) -> None:
    """Move the subscriber's place past them, to the event that it has taken."""
    with registry.writing() as session:
        outbox.move_on(session.get_one(SubscriberRow, subscriber), taken)
        for number in numbers:
            session.merge(RefusedEventRow(subscriber=subscriber, number=number))


def waiting(registry: Registry, subscribers: Collection[str]) -> dict[str, Refusals]:
    row = RefusedEventRow
    query = select(row.subscriber, func.count(), func.min(row.next_try_at)).group_by(row.subscriber)
    with registry.reading() as session:
        found = session.execute(query.where(row.subscriber.in_(subscribers)))
        return {name: Refusals(count, next_try_at) for name, count, next_try_at in found}


def next_to_try(registry: Registry, subscriber: str) -> list[int]:
    """Those that are not yet due go along, so that many need no more runs than one."""
    query = select(RefusedEventRow.number).filter_by(subscriber=subscriber)
    with registry.reading() as session:
        in_turn = query.order_by(RefusedEventRow.next_try_at, RefusedEventRow.number)
        return list(session.scalars(in_turn.limit(outbox.BATCH)))


def put_off(registry: Registry, subscriber: str, numbers: Collection[int]) -> None:
    query = select(RefusedEventRow).filter_by(subscriber=subscriber)
    with registry.writing() as session:
        for row in session.scalars(query.where(RefusedEventRow.number.in_(numbers))):
            row.setbacks += 1
            row.next_try_at = outbox.next_try(row.setbacks)


def forget(registry: Registry, subscriber: str, number: int) -> None:
    with registry.writing() as session:
        session.execute(delete(RefusedEventRow).filter_by(subscriber=subscriber, number=number))

"""Read the events, the aliases' moves or the ended evaluations in order, and keep each subscriber's place.

The registry has one writer at a time, so no event can appear behind a subscriber's place.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.orm import Mapped, Session

from tryout.domain.aliases import AliasMove
from tryout.domain.events import Announcement, AnyEvent, EvaluationEnded
from tryout.registry.database import Registry
from tryout.registry.suite_scores import score_on_record
from tryout.registry.tables import AliasMoveRow, EvaluationRow, EventRow, SubmissionRow, SubscriberRow, now

BATCH = 500
_LOOK_BACK = timedelta(hours=1)  # a new subscriber misses nothing while it is set up, and gets no history
_LONGEST_PAUSE_MINUTES = 60


@dataclass(frozen=True, eq=False)
class Stream:
    """One sort of event. Each sort has numbers of its own, so its subscribers need names of their own."""

    number: Mapped[Any]
    at: Mapped[Any]
    read: Callable[[Session, ColumnElement[bool]], Sequence[AnyEvent]]


@dataclass(frozen=True)
class Backlog:
    place: int
    newest: int
    setbacks: int
    is_paused: bool

    @property
    def is_due(self) -> bool:
        return self.newest > self.place and not self.is_paused


def _statuses(session: Session, which: ColumnElement[bool]) -> list[Announcement]:
    query = select(EventRow, SubmissionRow).join(SubmissionRow).where(which).order_by(EventRow.id)
    return [_announcement(*rows) for rows in session.execute(query.limit(BATCH))]


def _moves(session: Session, which: ColumnElement[bool]) -> list[AliasMove]:
    query = select(AliasMoveRow).where(which).order_by(AliasMoveRow.number).limit(BATCH)
    return [AliasMove.model_validate(row, from_attributes=True) for row in session.scalars(query)]


def _evaluations(session: Session, which: ColumnElement[bool]) -> list[EvaluationEnded]:
    query = select(EvaluationRow, SubmissionRow).join(SubmissionRow).where(which)
    return [
        _evaluation_ended(*rows)
        for rows in session.execute(query.order_by(EvaluationRow.sequence).limit(BATCH))
    ]


STATUSES = Stream(EventRow.id, EventRow.at, _statuses)
MOVES = Stream(AliasMoveRow.number, AliasMoveRow.at, _moves)
EVALUATIONS = Stream(EvaluationRow.sequence, EvaluationRow.finished_at, _evaluations)


def unsent(registry: Registry, subscriber: str) -> list[Announcement]:
    after = backlogs(registry, {subscriber: STATUSES})[subscriber].place
    with registry.reading() as session:
        return _statuses(session, EventRow.id > after)


def unsent_evaluations(registry: Registry, subscriber: str) -> list[EvaluationEnded]:
    after = backlogs(registry, {subscriber: EVALUATIONS})[subscriber].place
    with registry.reading() as session:
        return _evaluations(session, EvaluationRow.sequence > after)


def events_after(registry: Registry, stream: Stream, place: int) -> Sequence[AnyEvent]:
    with registry.reading() as session:
        return stream.read(session, stream.number > place)


def events_numbered(registry: Registry, stream: Stream, numbers: Collection[int]) -> Sequence[AnyEvent]:
    with registry.reading() as session:
        return stream.read(session, stream.number.in_(numbers))


def backlogs(registry: Registry, subscribers: Mapping[str, Stream]) -> dict[str, Backlog]:
    """The first call fixes where a subscriber starts. Later ones read only the ends of indexes."""
    with registry.reading() as session:
        newest = {one: session.scalar(select(func.max(one.number))) or 0 for one in {*subscribers.values()}}
        found = {
            row.name: _backlog(row, newest[subscribers[row.name]])
            for row in session.scalars(select(SubscriberRow).where(SubscriberRow.name.in_(subscribers)))
        }
    for name in subscribers.keys() - found.keys():
        stream = subscribers[name]
        with registry.writing() as session:
            start = session.scalar(select(func.max(stream.number)).where(stream.at < now() - _LOOK_BACK))
            row = session.get(SubscriberRow, name)
            session.add(row := row or SubscriberRow(name=name, last_event_id=start or 0, setbacks=0))
            found[name] = _backlog(row, newest[stream])
    return found


def _backlog(row: SubscriberRow, newest: int) -> Backlog:
    """A new event ends a pause, or it would wait up to an hour behind one that is refused."""
    has_news = row.paused_with_id is not None and newest > row.paused_with_id
    return Backlog(row.last_event_id, newest, row.setbacks, _is_paused(row) and not has_news)


def advance(registry: Registry, subscriber: str, sequence: int) -> None:
    with registry.writing() as session:
        move_on(session.get_one(SubscriberRow, subscriber), sequence)


def move_on(row: SubscriberRow, sequence: int) -> None:
    row.last_event_id, row.setbacks, row.next_try_at = max(row.last_event_id, sequence), 0, None


def pause(registry: Registry, subscriber: str, newest: int | None = None) -> None:
    with registry.writing() as session:
        row = session.get_one(SubscriberRow, subscriber)
        row.next_try_at, row.setbacks, row.paused_with_id = next_try(row.setbacks), row.setbacks + 1, newest


def next_try(setbacks: int) -> datetime:
    """After a failure: with no pause after the first, and then ever later."""
    return now() + timedelta(minutes=min(2**setbacks - 1, _LONGEST_PAUSE_MINUTES))


def is_paused(registry: Registry, subscriber: str) -> bool:
    with registry.reading() as session:
        return (row := session.get(SubscriberRow, subscriber)) is not None and _is_paused(row)


def _is_paused(row: SubscriberRow) -> bool:
    return row.next_try_at is not None and row.next_try_at > now()


def _announcement(event: EventRow, submission: SubmissionRow) -> Announcement:
    own = {
        name: getattr(event, name) for name in ("submission_id", "status", "attempt", "actor", "reason", "at")
    }
    return Announcement(
        sequence=event.id,
        display_name=submission.request["display_name"],
        developer_uid=submission.owner,
        asleep=event.asleep,
        **own,
    )


def _evaluation_ended(evaluation: EvaluationRow, submission: SubmissionRow) -> EvaluationEnded:
    own = {
        name: getattr(evaluation, name) for name in ("sequence", "submission_id", "suite", "sampled", "actor")
    }
    return EvaluationEnded.model_validate(
        own
        | {
            "evaluation_id": evaluation.id,
            "display_name": submission.request["display_name"],
            "developer_uid": submission.owner,
            "score": score_on_record(evaluation),
            "at": evaluation.finished_at,
        }
    )

"""Read the events, the aliases' moves or the ended evaluations in order, and keep each subscriber's place.

The registry has one writer at a time, so no event can appear behind a subscriber's place.
"""

from datetime import timedelta
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Mapped

from tryout.domain.aliases import AliasMove
from tryout.domain.events import Announcement, EvaluationEnded
from tryout.registry.database import Registry
from tryout.registry.suite_scores import score_on_record
from tryout.registry.tables import AliasMoveRow, EvaluationRow, EventRow, SubmissionRow, SubscriberRow, now

BATCH = 500
_LOOK_BACK = timedelta(hours=1)  # a new subscriber misses nothing while it is set up, and gets no history
_LONGEST_PAUSE_MINUTES = 60


def unsent(registry: Registry, subscriber: str) -> list[Announcement]:
    after = _place(registry, subscriber, EventRow.id, EventRow.at)
    query = select(EventRow, SubmissionRow).join(SubmissionRow).where(EventRow.id > after)
    with registry.reading() as session:
        return [
            _announcement(event, submission)
            for event, submission in session.execute(query.order_by(EventRow.id).limit(BATCH))
        ]


def unsent_moves(registry: Registry, subscriber: str) -> list[AliasMove]:
    """Moves have numbers of their own, so their subscriber needs a name of its own."""
    after = _place(registry, subscriber, AliasMoveRow.number, AliasMoveRow.at)
    query = select(AliasMoveRow).where(AliasMoveRow.number > after).order_by(AliasMoveRow.number)
    with registry.reading() as session:
        return [
            AliasMove.model_validate(row, from_attributes=True) for row in session.scalars(query.limit(BATCH))
        ]


def unsent_evaluations(registry: Registry, subscriber: str) -> list[EvaluationEnded]:
    """These too have numbers of their own."""
    after = _place(registry, subscriber, EvaluationRow.sequence, EvaluationRow.finished_at)
    query = select(EvaluationRow, SubmissionRow).join(SubmissionRow).where(EvaluationRow.sequence > after)
    with registry.reading() as session:
        return [
            _evaluation_ended(evaluation, submission)
            for evaluation, submission in session.execute(query.order_by(EvaluationRow.sequence).limit(BATCH))
        ]


def advance(registry: Registry, subscriber: str, sequence: int) -> None:
    with registry.writing() as session:
        row = session.get_one(SubscriberRow, subscriber)
        row.last_event_id, row.setbacks, row.next_try_at = max(row.last_event_id, sequence), 0, None


def pause(registry: Registry, subscriber: str) -> None:
    """After a failure: not at all after the first, and then ever longer."""
    with registry.writing() as session:
        row = session.get_one(SubscriberRow, subscriber)
        row.next_try_at = now() + timedelta(minutes=min(2**row.setbacks - 1, _LONGEST_PAUSE_MINUTES))
        row.setbacks += 1


def is_paused(registry: Registry, subscriber: str) -> bool:
    with registry.reading() as session:
        row = session.get(SubscriberRow, subscriber)
        return row is not None and row.next_try_at is not None and row.next_try_at > now()


def _place(registry: Registry, subscriber: str, number: Mapped[Any], at: Mapped[Any]) -> int:
    with registry.reading() as session:
        if row := session.get(SubscriberRow, subscriber):
            return row.last_event_id
    with registry.writing() as session:
        start = session.scalar(select(func.max(number)).where(at < now() - _LOOK_BACK)) or 0
        row = session.get(SubscriberRow, subscriber) or SubscriberRow(name=subscriber, last_event_id=start)
        session.add(row)
        return row.last_event_id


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

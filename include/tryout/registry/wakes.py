"""Ask for a sleeper to be woken. A run of `wake_submission` then opens its next attempt.

A sleeper is `inactive` and `asleep`. It keeps the flag while it is `pending`, so that it sleeps on if that
attempt fails.
"""

import math
from datetime import datetime
from itertools import takewhile

from sqlalchemy import select
from sqlalchemy.orm import Session

from tryout.domain.errors import ConflictError, WakeFailedError
from tryout.domain.lifecycle import Status
from tryout.domain.sleep import pause_after
from tryout.registry.database import Registry
from tryout.registry.rows import submission_row, with_needs
from tryout.registry.tables import EventRow, SubmissionRow, now

A_REQUEST = "a request"  # as the actor


def wake(registry: Registry, submission_id: str, actor: str, reason: str) -> bool:
    """Say whether it serves. If not, it is on its way, and calling again only reads."""
    with registry.reading() as session:
        row = submission_row(session, submission_id)
        if row.status == Status.DEPLOYED or not _unasked(session, row):
            return row.status == Status.DEPLOYED
    with registry.writing() as session:
        row = submission_row(session, submission_id)
        ask(session, row, actor, reason)
        return row.status == Status.DEPLOYED


def ask(session: Session, row: SubmissionRow, actor: str, reason: str) -> None:
    """For it, and for all that it needs."""
    for sleeper in _unasked(session, row):
        sleeper.wake_asked_at, sleeper.wake_asked_by, sleeper.wake_reason = now(), actor, reason


def is_waking(row: SubmissionRow) -> bool:
    return row.asleep and (row.status == Status.PENDING or row.wake_asked_at is not None)


def first_asked(session: Session) -> SubmissionRow | None:
    asked = select(SubmissionRow).where(SubmissionRow.wake_asked_at.is_not(None))
    return session.scalar(asked.order_by(SubmissionRow.wake_asked_at, SubmissionRow.id).limit(1))


def are_quiet_since(registry: Registry, moment: datetime) -> bool:
    """Whether no sleeper is asked for, and none has begun to wake since then."""
    begun = select(EventRow.id).where(
        EventRow.asleep, EventRow.status == Status.PENDING, EventRow.at > moment
    )
    with registry.reading() as session:
        return first_asked(session) is None and session.scalar(begun.limit(1)) is None


def _unasked(session: Session, row: SubmissionRow) -> list[SubmissionRow]:
    rows = [session.get_one(SubmissionRow, name) for name in with_needs(session, row.id)]
    for one in rows:
        if not (one.asleep or one.status in (Status.PENDING, Status.DEPLOYED)):
            needs = "" if one is row else f"{row.id} needs {one.id}. "
            raise ConflictError(f"{needs}{one.id} is {one.status}. Only a deployed submission answers.")
    sleepers = [one for one in rows if one.asleep and not is_waking(one)]
    for sleeper in sleepers:
        _check_pause(sleeper)
    return sleepers


def _check_pause(row: SubmissionRow) -> None:
    since_deployed = takewhile(lambda event: event.status != Status.DEPLOYED, reversed(row.events))
    if failures := sum(event.asleep and event.status == Status.PENDING for event in since_deployed):
        last = row.events[-1]
        if (left := math.ceil((last.at + pause_after(failures) - now()).total_seconds())) > 0:
            raise WakeFailedError(f"{row.id} is asleep. {last.reason}\nTry again in {left} s.", left)

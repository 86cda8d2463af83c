"""The steps that every change to a submission's row goes through."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import cast

from sqlalchemy import select, true
from sqlalchemy.orm import Session, object_session

from tryout.domain.aliases import is_alias_name
from tryout.domain.errors import NotFoundError, SupersededError
from tryout.domain.lifecycle import Status, check_move
from tryout.domain.measurement import STOPPED, Score, State
from tryout.domain.names import Attempt
from tryout.domain.redaction import redact
from tryout.measuring import kinds
from tryout.registry import sums  # noqa: F401 - importing it makes it follow every write
from tryout.registry.suite_scores import suite_scores
from tryout.registry.tables import AliasRow, EventRow, MeasurementRow, NeedRow, StageRow, SubmissionRow, now

_LONGEST_TEXT = 8000

SERVES, SLEEPS = SubmissionRow.status == Status.DEPLOYED, SubmissionRow.asleep == true()

# As unions, because a database that is asked for one OR the other may walk all submissions.
_ASLEEP = select(SubmissionRow.id).where(SLEEPS).correlate(None)
IS_REACHED, _IS_LIVE = (
    SubmissionRow.id.in_(select(SubmissionRow.id).where(status).correlate(None).union_all(_ASLEEP))
    for status in (SERVES, SubmissionRow.status.in_([Status.PENDING, Status.DEPLOYED]))
)


def submission_row(session: Session, submission_id: str) -> SubmissionRow:
    """By its id or an alias. So go on with `row.id`, and not with the name that was given."""
    if row := session.get(SubmissionRow, storable(submission_id)):
        return row
    if alias := session.get(AliasRow, storable(submission_id)):
        return session.get_one(SubmissionRow, alias.submission_id)
    if is_alias_name(submission_id):
        raise NotFoundError(
            f"There is no submission {submission_id!r}, and no such alias. "
            "`tryout list` and `tryout aliases` show them all."
        )
    raise NotFoundError(f"There is no submission {submission_id!r:.80}. `tryout list` shows them all.")


def is_running(row: SubmissionRow, attempt: Attempt) -> bool:
    return row.status == Status.PENDING and row.attempt == attempt.number


def pending_row(session: Session, attempt: Attempt) -> SubmissionRow:
    """The row, if this attempt may still write to it."""
    row = submission_row(session, attempt.submission_id)
    if not is_running(row, attempt):
        raise SupersededError(f"{row.id} is {row.status}, so attempt {attempt.number} has nothing to do.")
    return row


def move(row: SubmissionRow, status: Status, actor: str, reason: str) -> None:
    """Change the status and write its one event."""
    check_move(row.id, Status(row.status), status)
    _change(row, status, actor, reason, asleep=bool(row.asleep) and status == Status.PENDING)


def set_asleep(row: SubmissionRow, asleep: bool, actor: str, reason: str) -> None:
    """Make a deployed, waking or sleeping submission inactive, with the flag or without it."""
    if not row.asleep:
        check_move(row.id, Status(row.status), Status.INACTIVE)
    _change(row, Status.INACTIVE, actor, reason, asleep)


def _change(row: SubmissionRow, status: Status, actor: str, reason: str, asleep: bool) -> None:
    row.status, row.asleep = status, asleep
    row.events.append(
        EventRow(attempt=row.attempt, status=status, actor=actor, reason=quotable(reason), asleep=asleep)
    )
    row.risk = row.risk_since = row.unavailable = None
    row.wake_asked_at = row.benched_until = row.in_place_until = None
    finish_stages(row)
    if status != Status.DEPLOYED:
        row.service_url = None
        stop_measurements(row.measurements, f"{STOPPED} the submission became {status}.")


def dependants(session: Session, of: Collection[str] | None = None) -> dict[str, list[str]]:
    """For each that is needed, or each `of` these, the pending, deployed and sleeping ones that need it."""
    # Selected and not filtered by, or SQLite would start from the index of all sleepers.
    is_live = SubmissionRow.status.in_([Status.PENDING, Status.DEPLOYED]) | SubmissionRow.asleep
    query = select(NeedRow.needed_id, NeedRow.submission_id, is_live).join(
        SubmissionRow, SubmissionRow.id == NeedRow.submission_id
    )
    query = query.where(_IS_LIVE if of is None else NeedRow.needed_id.in_(of))
    found: dict[str, list[str]] = {}
    for needed, dependant, counts in session.execute(query.order_by(NeedRow.submission_id)):
        if counts:
            found.setdefault(needed, []).append(dependant)
    return found


def with_needs(session: Session, submission_id: str) -> list[str]:
    """All that must serve for it to answer, each after what it needs, and so itself last."""
    needed = session.scalars(select(NeedRow.needed_id).filter_by(submission_id=submission_id)).all()
    deeper = (name for direct in sorted(needed) for name in with_needs(session, direct))
    return list(dict.fromkeys([*deeper, submission_id]))


def session_of(row: SubmissionRow) -> Session:
    return cast(Session, object_session(row))


def current_stages(row: SubmissionRow) -> Sequence[StageRow]:
    """Of its last attempt. Read anew each time, since a writer adds to them and begins new attempts."""
    query = select(StageRow).filter_by(submission_id=row.id, attempt=row.attempt).order_by(StageRow.id)
    return session_of(row).scalars(query).all()


def finish_stages(row: SubmissionRow) -> None:
    for stage in current_stages(row):
        stage.finished_at = stage.finished_at or now()


def stop_measurements(measurements: Iterable[MeasurementRow], reason: str) -> None:
    for measurement in measurements:
        if measurement.state == State.RUNNING:
            measurement.state, measurement.error, measurement.finished_at = State.FAILED, reason, now()


def valid_measurement(row: SubmissionRow, kind: str) -> MeasurementRow | None:
    """A run that fails does not take away what an earlier one measured."""
    with_results = [found for found in row.measurements if found.kind == kind and found.result]
    return max(with_results, key=lambda found: (found.state == State.DONE, found.number), default=None)


def scores_of(row: SubmissionRow, suite_versions: Mapping[str, str] | None = None) -> dict[str, Score]:
    return suite_scores(row, suite_versions) | {
        name: score
        for kind in kinds.KINDS
        if (found := valid_measurement(row, kind.name))
        for name, score in kind.scores(found.result or {}).items()
    }


def storable(text: str) -> str:
    """Text from outside can hold NULs and broken Unicode, which a database refuses."""
    return text[:_LONGEST_TEXT].replace("\0", "?").encode(errors="replace").decode()


def quotable(text: str) -> str:
    """Reasons and log lines quote pods' output, and every viewer reads them."""
    return storable(redact(text[: 2 * _LONGEST_TEXT], os.environ))

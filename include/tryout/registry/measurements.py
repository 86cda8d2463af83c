"""What a measuring run writes. One that was stopped or taken over can change nothing."""

from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from tryout.domain.errors import ConflictError, SupersededError
from tryout.domain.lifecycle import Run, Status
from tryout.domain.measurement import Measurement, State, first_run_id
from tryout.domain.names import Attempt
from tryout.measuring import kinds
from tryout.registry.database import Registry
from tryout.registry.rows import quotable, stop_measurements, submission_row
from tryout.registry.submission_log import add_line
from tryout.registry.tables import Document, MeasurementRow, SubmissionRow, now


def begin(registry: Registry, submission_id: str, kind: str, run: Run) -> Measurement:
    """The same run always gets the same measurement. Clearing a failed one opens it again."""
    with registry.writing() as session:
        submission = submission_row(session, submission_id)
        if submission.status != Status.DEPLOYED:
            raise ConflictError(f"{submission_id} has just become {submission.status}.")
        return measurement_of(registry, open_row(session, submission, kind, run))


def open_row(session: Session, submission: SubmissionRow, kind: str, run: Run) -> MeasurementRow:
    earlier = [found for found in submission.measurements if found.kind == kind]
    row = row_of_run(session, kind, run)
    if row is None:
        stop_measurements(earlier, f"The run {run.run_id} took over.")
        row = MeasurementRow(
            attempt=submission.attempt,
            kind=kind,
            number=len(earlier) + 1,
            run_id=run.run_id,
            run_after=run.run_after,
            actor=run.actor,
            state=State.RUNNING,
        )
        submission.measurements.append(row)
        session.flush()
    elif row.state == State.FAILED and (row.number, row.attempt) == (len(earlier), submission.attempt):
        row.state, row.error, row.finished_at = State.RUNNING, None, None
    return row


def find(registry: Registry, kind: str, run: Run) -> Measurement | None:
    with registry.reading() as session:
        row = row_of_run(session, kind, run)
        return measurement_of(registry, row) if row else None


def state_of(registry: Registry, measurement: Measurement) -> tuple[State, str | None]:
    with registry.reading() as session:
        row = measurement_row(session, measurement)
        return State(row.state), row.error


def started_at(registry: Registry, measurement: Measurement) -> datetime:
    with registry.reading() as session:
        return measurement_row(session, measurement).started_at


def note_error(registry: Registry, measurement: Measurement, error: str | None) -> None:
    with registry.writing() as session:
        row = running_row(session, measurement)
        row.error = error and quotable(error)
        if error:
            add_line(session, submission_row(session, row.submission_id), row.kind, f"error: {error}")


def earlier_result(registry: Registry, measurement: Measurement, key: str) -> Document | None:
    """Note the key of what is measured, and give a result under the same key that spares work.

    The run that a deployment starts takes any finished one. Another was asked for by hand, so it measures
    anew, and only carries on from its own submission's last run if that broke off.
    """
    with registry.writing() as session:
        row = running_row(session, measurement)
        row.key = key
        query = select(MeasurementRow.result).filter_by(kind=row.kind, key=key)
        if row.run_id == first_run_id(row.submission_id, row.attempt):
            query = query.filter_by(state=State.DONE)
        else:
            query = query.filter_by(
                submission_id=row.submission_id, number=row.number - 1, state=State.FAILED
            )
        return session.scalar(query.order_by(MeasurementRow.id.desc()).limit(1))


def mark_done(registry: Registry, measurement: Measurement, result: BaseModel) -> None:
    with registry.writing() as session:
        row = running_row(session, measurement)
        row.state, row.error, row.finished_at = State.DONE, None, now()
        row.result = result.model_dump(mode="json")


def mark_skipped(registry: Registry, measurement: Measurement, reason: str) -> None:
    with registry.writing() as session:
        row = running_row(session, measurement)
        row.state, row.error, row.finished_at = State.SKIPPED, reason, now()


def mark_failed(
    registry: Registry, measurement: Measurement, fallback_reason: str, partial: BaseModel | None = None
) -> None:
    """The reason is a step's error, if one lived to note it. A stopped run keeps its partial result too."""
    with registry.writing() as session:
        row = measurement_row(session, measurement)
        stop_measurements([row], row.error or quotable(fallback_reason))
        if partial and row.state == State.FAILED:
            row.result = partial.model_dump(mode="json")


def measurement_row(session: Session, measurement: Measurement) -> MeasurementRow:
    query = select(MeasurementRow).filter_by(
        submission_id=measurement.attempt.submission_id, kind=measurement.kind, number=measurement.number
    )
    return session.scalars(query).one()


def running_row(session: Session, measurement: Measurement) -> MeasurementRow:
    row = measurement_row(session, measurement)
    if row.state != State.RUNNING:
        raise SupersededError(f"This run has nothing left to do. {row.error or 'It is done.'}")
    return row


def row_of_run(session: Session, kind: str, run: Run) -> MeasurementRow | None:
    return session.scalar(
        select(MeasurementRow).filter_by(kind=kind, run_id=run.run_id, run_after=run.run_after)
    )


def measurement_of(registry: Registry, row: MeasurementRow) -> Measurement:
    return Measurement(
        Attempt(registry.installation, row.submission_id, row.attempt), kinds.named(row.kind).name, row.number
    )

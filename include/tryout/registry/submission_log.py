"""Write and read a submission's log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import TypeVar

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from tryout.domain.lifecycle import was_called_off
from tryout.domain.submission_log import Line
from tryout.registry.database import Registry
from tryout.registry.rows import quotable, submission_row
from tryout.registry.tables import (
    AttemptRow,
    EventRow,
    LeaseRow,
    LogLineRow,
    MeasurementRow,
    StageRow,
    SubmissionRow,
    now,
)

MOST_LINES = 200  # of one source in one attempt; the oldest give way

_Part = TypeVar("_Part", EventRow, StageRow, MeasurementRow, LeaseRow, LogLineRow)


def write(registry: Registry, submission_id: str, source: str, text: str, at: datetime | None = None) -> None:
    with registry.writing() as session:
        add_line(session, submission_row(session, submission_id), source, text, at)


def add_line(
    session: Session, submission: SubmissionRow, source: str, text: str, at: datetime | None = None
) -> None:
    """A step that repeats itself adds nothing, and nor does a pod's log that is read a second time."""
    text, key = (
        quotable(text),
        {"submission_id": submission.id, "attempt": submission.attempt, "source": source},
    )
    earlier = session.scalars(select(LogLineRow).filter_by(**key).order_by(LogLineRow.id)).all()
    if any(line.text == text and (line.at == at or (at is None and line is earlier[-1])) for line in earlier):
        return
    session.add(LogLineRow(**key, text=text, at=at or now()))
    if len(earlier) >= MOST_LINES:
        session.execute(delete(LogLineRow).filter_by(id=earlier[0].id))


def read(registry: Registry, submission_id: str, first_attempt: int = 1) -> list[Line]:
    with registry.reading() as session:
        name = submission_row(session, submission_id).id

        def rows(table: type[_Part]) -> Sequence[_Part]:
            query = select(table).filter_by(submission_id=name).where(table.attempt >= first_attempt)
            return session.scalars(query.order_by(table.id)).all()

        events, stages = rows(EventRow), _by_attempt(rows(StageRow))
        runs = select(AttemptRow).filter_by(submission_id=name).where(AttemptRow.number >= first_attempt)
        called_off = {
            number: was_called_off((one.status, one.asleep) for one in found)
            for number, found in _by_attempt(events).items()
        }
        lines = [
            *(
                Line(at=e.at, attempt=e.attempt, source="status", text=f"{e.status} ({e.actor}): {e.reason}")
                for e in events
            ),
            *(
                line
                for run in session.scalars(runs.order_by(AttemptRow.number))
                for line in _stage_lines(run, stages[run.number], called_off.get(run.number, False))
            ),
            *(line for measurement in rows(MeasurementRow) for line in _measurement_lines(measurement)),
            *(line for lease in rows(LeaseRow) for line in _lease_lines(lease)),
            *(Line.model_validate(line, from_attributes=True) for line in rows(LogLineRow)),
        ]
    return sorted(lines, key=lambda line: line.at)


def _by_attempt(rows: Iterable[_Part]) -> dict[int, list[_Part]]:
    found = defaultdict(list)
    for row in rows:
        found[row.attempt].append(row)
    return found


def _stage_lines(run: AttemptRow, stages: list[StageRow], is_called_off: bool) -> Iterator[Line]:
    for stage in stages:
        began = f"began, in the run {run.run_id} of {run.dag_id}" if stage is stages[0] else "began"
        yield Line(at=stage.started_at, attempt=stage.attempt, source=stage.stage, text=began)
        if stage.finished_at:
            took = (stage.finished_at - stage.started_at).total_seconds()
            ending = "failed" if stage.error else "ended"
            text = f"{'stopped' if is_called_off and stage is stages[-1] else ending} after {took:.1f} s"
            yield Line(at=stage.finished_at, attempt=stage.attempt, source=stage.stage, text=text)


def _measurement_lines(row: MeasurementRow) -> Iterator[Line]:
    yield Line(
        at=row.started_at, attempt=row.attempt, source=row.kind, text=f"began, in the run {row.run_id}"
    )
    if row.finished_at:
        took = (row.finished_at - row.started_at).total_seconds()
        text = ": ".join(filter(None, [f"{row.state} after {took:.1f} s", row.error]))
        yield Line(at=row.finished_at, attempt=row.attempt, source=row.kind, text=text)


def _lease_lines(row: LeaseRow) -> Iterator[Line]:
    what = f"{row.gpus} GPU{'s' * (row.gpus > 1)}{' for its twin' if row.twin_of else ''}"
    for verb, at in (("granted", row.granted_at), ("released", row.granted_at and row.released_at)):
        if at:
            yield Line(at=at, attempt=row.attempt, source="lease", text=f"{verb} {what}")

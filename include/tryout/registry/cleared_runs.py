"""What a measuring run had done before someone cleared it."""

from datetime import datetime

from tryout.domain.lifecycle import Run
from tryout.domain.measurement import Measurement, State
from tryout.registry.database import Registry
from tryout.registry.measurements import measurement_row, row_of_run
from tryout.registry.rows import submission_row


def may_go_on(registry: Registry, measurement: Measurement) -> bool:
    """Whether it is unfinished, and no later run or deployment has taken its place."""
    with registry.reading() as session:
        row = measurement_row(session, measurement)
        submission = submission_row(session, row.submission_id)
        latest = max(one.number for one in submission.measurements if one.kind == row.kind)
        is_current = (row.number, row.attempt) == (latest, submission.attempt)
        return row.state == State.RUNNING or (row.state == State.FAILED and is_current)


def has_ended_before(registry: Registry, kind: str, run: Run, moment: datetime) -> bool:
    with registry.reading() as session:
        row = row_of_run(session, kind, run)
        return row is not None and row.finished_at is not None and row.finished_at < moment

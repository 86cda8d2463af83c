"""What an attempt writes on its way to `deployed` or `failed`. A superseded one can write nothing."""

from enum import Enum, auto
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from tryout.domain.errors import Party, PermanentError
from tryout.domain.lifecycle import WAKE_DAG, Run, Stage, Status
from tryout.domain.names import Attempt
from tryout.domain.record import Failure
from tryout.registry.alias_holds import settle_rollbacks
from tryout.registry.arena_totals import enter_arena
from tryout.registry.database import Registry
from tryout.registry.rows import (
    current_stages,
    finish_stages,
    is_running,
    move,
    pending_row,
    quotable,
    set_asleep,
    submission_row,
)
from tryout.registry.submission_log import add_line
from tryout.registry.tables import AttemptRow, StageRow


class AttemptState(Enum):
    RUNNING = auto()
    SUCCEEDED = auto()
    ABANDONED = auto()


def attempt_of_run(session: Session, installation: str, run: Run) -> Attempt | None:
    query = select(AttemptRow).filter_by(dag_id=run.dag_id, run_id=run.run_id, run_after=run.run_after)
    row = session.scalar(query)
    return Attempt(installation, row.submission_id, row.number) if row else None


def find(registry: Registry, run: Run) -> Attempt | None:
    with registry.reading() as session:
        return attempt_of_run(session, registry.installation, run)


def run_of(registry: Registry, attempt: Attempt) -> Run:
    with registry.reading() as session:
        row = session.get_one(AttemptRow, (attempt.submission_id, attempt.number))
        return Run(row.dag_id, row.run_id, row.run_after, row.actor)


def state_of(registry: Registry, attempt: Attempt) -> AttemptState:
    with registry.reading() as session:
        row = submission_row(session, attempt.submission_id)
        if is_running(row, attempt):
            return AttemptState.RUNNING
        deployed = any(
            (event.attempt, event.status) == (attempt.number, Status.DEPLOYED) for event in row.events
        )
        return AttemptState.SUCCEEDED if deployed else AttemptState.ABANDONED


def enter_stage(registry: Registry, attempt: Attempt, stage: Stage, step: str) -> None:
    """A stage lasts until the next one starts. A step that is tried again forgets its own error."""
    with registry.writing() as session:
        row = pending_row(session, attempt)
        seen = current_stages(row)
        if not any(one.stage == stage for one in seen):
            finish_stages(row)
            session.add(StageRow(submission_id=row.id, attempt=attempt.number, stage=stage))
        elif seen[-1].failed_step == step:
            seen[-1].error = seen[-1].failed_step = seen[-1].must_act = None


def note_error(
    registry: Registry, attempt: Attempt, step: str, error: str, must_act: Party = "operator"
) -> None:
    """The first step to fail is the cause, so a later step's error does not replace it."""
    with registry.writing() as session:
        row = pending_row(session, attempt)
        stage = current_stages(row)[-1]
        if stage.failed_step in (None, step):
            stage.error, stage.failed_step, stage.must_act = quotable(error), step, must_act
        add_line(session, row, stage.stage, f"error: {error}")


def settle_cause(registry: Registry, attempt: Attempt, fallback_reason: str) -> None:
    """Call it before cleaning up, or a step that still runs would blame the clean-up's own deletions."""
    with registry.writing() as session:
        row = submission_row(session, attempt.submission_id)
        if is_running(row, attempt) and not (stage := current_stages(row)[-1]).error:
            stage.error, stage.failed_step = quotable(fallback_reason), "conclude"


def save(
    registry: Registry, attempt: Attempt, field: Literal["model", "fidelity", "stress"], value: BaseModel
) -> None:
    with registry.writing() as session:
        setattr(pending_row(session, attempt), field, value.model_dump(mode="json"))


def mark_deployed(registry: Registry, attempt: Attempt, service_url: str | None) -> None:
    with registry.writing() as session:
        row = pending_row(session, attempt)
        if row.stress is None or row.stress["failed"]:
            raise PermanentError("The model has not passed the stress check, so it cannot be deployed.")
        move(row, Status.DEPLOYED, row.last_attempt.actor, "It passed the stress check.")
        row.service_url = service_url
        if row.last_attempt.dag_id != WAKE_DAG:  # or a model that often sleeps would never end its trial
            enter_arena(session, row)
        settle_rollbacks(session, row)


def mark_failed(registry: Registry, attempt: Attempt, fallback_reason: str, remark: str = "") -> None:
    """The reason is the error of the stage that was under way, if a step lived to note one.

    A sleeper sleeps on.
    """
    with registry.writing() as session:
        row = submission_row(session, attempt.submission_id)
        if is_running(row, attempt):
            stage = current_stages(row)[-1]
            stage.error = stage.error or quotable(fallback_reason)
            failure = Failure(
                stage=Stage(stage.stage),
                reason=f"{stage.error}\n{quotable(remark)}".strip(),
                must_act="author" if stage.must_act == "author" else "operator",
            )
            actor, reason = row.last_attempt.actor, f"{failure.stage}: {failure.reason}"
            if row.asleep:
                set_asleep(row, True, actor, f"It could not be woken. {reason}")
            else:
                row.failure = failure.model_dump(mode="json")
                move(row, Status.FAILED, actor, reason)
            settle_rollbacks(session, row)

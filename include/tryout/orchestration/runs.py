"""Tie an Airflow run to its attempt or measurement in the registry."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from http import HTTPStatus
from typing import Any

from airflow.sdk import DagRunState, get_current_context
from airflow.sdk.exceptions import AirflowRuntimeError, AirflowSkipException
from airflow.sdk.execution_time.task_runner import RuntimeTaskInstance
from pydantic import BaseModel

from tryout.domain.errors import PermanentError, SupersededError, TryoutError
from tryout.domain.fields import parse_input
from tryout.domain.lifecycle import Run, RunState, Stage
from tryout.domain.measurement import Measurement
from tryout.domain.names import Attempt
from tryout.domain.record import Record
from tryout.domain.requests import LifecycleRequest
from tryout.measuring import kinds
from tryout.measuring.runs import measuring
from tryout.orchestration.connections import connect
from tryout.orchestration.notifying import notify_operator
from tryout.registry import attempts, measurements
from tryout.registry.records import get_record
from tryout.services import Job, MeasuringJob, Services
from tryout.workflows.attempt import working_on
from tryout.workflows.teardown import tearing_down

log = logging.getLogger(__name__)

_ENDINGS: dict[str, RunState] = {DagRunState.SUCCESS: RunState.SUCCEEDED, DagRunState.FAILED: RunState.FAILED}


class Caller(BaseModel):
    """The task that code works for. Its trigger gets a copy, since the triggerer has no task context."""

    run: Run
    task_id: str
    conf: dict[str, Any]
    cleared_at: datetime | None = None  # if someone cleared the run: when it last started


_CALLER: ContextVar[Caller | None] = ContextVar("caller", default=None)


@contextmanager
def on_behalf_of(caller: Caller) -> Iterator[None]:
    token = _CALLER.set(caller)
    try:
        yield
    finally:
        _CALLER.reset(token)


def current_caller() -> Caller:
    if caller := _CALLER.get():
        return caller
    context = get_current_context()
    dag_run = context["dag_run"]
    run = Run(dag_run.dag_id, dag_run.run_id, dag_run.run_after, dag_run.triggering_user_name or "airflow")
    cleared_at = (dag_run.start_date or dag_run.run_after) if dag_run.clear_number else None
    return Caller(run=run, task_id=context["ti"].task_id, conf=dag_run.conf or {}, cleared_at=cleared_at)


def current_run() -> Run:
    return current_caller().run


def current_conf() -> dict[str, object]:
    """The conf as it was sent, without the form's defaults."""
    return dict(current_caller().conf)


def current_request() -> LifecycleRequest:
    return parse_input(LifecycleRequest, current_conf())


def skip_if_cleared() -> None:
    """For a run that works on the whole installation as it is now. Run again, it would do new work."""
    if current_caller().cleared_at:
        raise AirflowSkipException("This run was cleared, so it does nothing. Trigger a new one.")


def skip_if_outdated(services: Services, submission_id: str) -> None:
    """A cleared run's request was about the submission as it was then."""
    caller = current_caller()
    if caller.cleared_at is None:
        return
    if (change := get_record(services.registry, submission_id).events[-1]).at > caller.run.run_after:
        raise AirflowSkipException(
            f"This run was cleared, and {submission_id} has become {change.status} since it was asked for. "
            "So it does nothing."
        )


def current_attempt(services: Services) -> Attempt:
    if attempt := attempts.find(services.registry, current_run()):
        return attempt
    raise PermanentError("This run has no submission. The log of its first task says why.")


@contextmanager
def _skipped_if_superseded() -> Iterator[None]:
    try:
        yield
    except SupersededError as error:
        raise AirflowSkipException(str(error)) from None


@contextmanager
def stage(name: Stage) -> Iterator[Job]:
    """Run a task's work as a step of its run's attempt. The task is skipped if that attempt is over."""
    services, step = connect(), current_caller().task_id
    with _skipped_if_superseded(), working_on(services, current_attempt(services), name, step) as job:
        yield job


def current_kind() -> str:
    return next(kind.name for kind in kinds.KINDS if kind.dag_id == current_run().dag_id)


def current_measurement(services: Services) -> Measurement:
    if measurement := measurements.find(services.registry, current_kind(), current_run()):
        return measurement
    raise PermanentError("This run measures nothing. The log of its first task says why.")


@contextmanager
def measurement_step() -> Iterator[MeasuringJob]:
    """The same as `stage`, for a measuring run."""
    services = connect()
    with _skipped_if_superseded(), measuring(services, current_measurement(services)) as job:
        yield job


@contextmanager
def teardown_step(services: Services) -> Iterator[Record]:
    """The same for a teardown. If it is blocked, the operator hears of that before the task fails."""
    try:
        with tearing_down(services, current_request().submission_id) as record:
            yield record
    except TryoutError:
        try:
            notify_operator(services)
        except Exception:
            log.exception("The notifier failed. reconcile tries it again.")
        raise


def run_state(dag_id: str, run_id: str) -> RunState:
    try:
        state = RuntimeTaskInstance.get_dagrun_state(dag_id, run_id)
    except AirflowRuntimeError as error:
        if (error.error.detail or {}).get("status_code") == HTTPStatus.NOT_FOUND:
            return RunState.GONE
        raise
    return _ENDINGS.get(state, RunState.UNDER_WAY)


def has_ended(dag_id: str, run_id: str) -> bool:
    return run_state(dag_id, run_id) is not RunState.UNDER_WAY

"""The tasks that start a measuring run, and those that make it up."""

from collections.abc import Callable
from typing import Any

from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator
from airflow.sdk import Context, PokeReturnValue, TriggerRule, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

from tryout.domain.evaluation_records import EVALUATION
from tryout.domain.fields import parse_input
from tryout.domain.lifecycle import Status
from tryout.domain.measurement import State, first_run_id
from tryout.domain.requests import SubmissionRequest
from tryout.measuring import kinds
from tryout.measuring import runs as measuring
from tryout.measuring.profile import run as profile
from tryout.measuring.safety import run as safety
from tryout.orchestration import runs
from tryout.orchestration.connections import connect
from tryout.orchestration.deferring import deferring_sensor
from tryout.registry import cleared_runs, evaluations, measurements
from tryout.registry.records import get_record
from tryout.services import MeasuringJob, Services
from tryout.workflows import deploy


class StartMeasuringOperator(TriggerDagRunOperator):
    def __init__(self, kind: str, **kwargs: Any) -> None:
        super().__init__(
            trigger_dag_id=kinds.named(kind).dag_id,
            trigger_rule=TriggerRule.NONE_FAILED,  # a second try of mark_deployed may be skipped
            logical_date=None,
            skip_when_already_exists=True,
            openlineage_inject_parent_info=False,  # it would add a key to the conf
            **kwargs,
        )
        self.kind = kind

    def execute(self, context: Context) -> None:
        services = connect()
        attempt = runs.current_attempt(services)
        record = get_record(services.registry, attempt.submission_id)
        earlier = record.measurement_runs.get(self.kind)
        if record.attempt != attempt.number:
            raise AirflowSkipException(f"{record.submission_id} has had a later attempt.")
        if runs.current_caller().cleared_at and earlier and earlier.started_at > record.events[-1].at:
            # Airflow would not refuse the same id again if that run has been pruned.
            raise AirflowSkipException(f"This deployment has had its {self.kind} run.")
        if record.status == Status.DEPLOYED and self.kind == EVALUATION:
            if not evaluations.is_owed(services.registry, record.submission_id):
                raise AirflowSkipException(f"No evaluation waits for {record.submission_id}.")
        elif record.status != Status.DEPLOYED or self.kind not in record.measurable:
            raise AirflowSkipException(f"{record.submission_id} gets no {self.kind} run.")
        elif earlier and earlier.state == State.DONE:
            raise AirflowSkipException(
                f"{record.submission_id} has its {self.kind} from an earlier deployment."
            )
        self.trigger_run_id = first_run_id(attempt.submission_id, attempt.number)
        self.conf = {"submission_id": attempt.submission_id}
        super().execute(context)


def skip_if_over(services: Services, submission_id: str) -> None:
    """A cleared run may only carry on from its own failure, and only if nothing has come after it."""
    if measurement := measurements.find(services.registry, runs.current_kind(), runs.current_run()):
        if runs.current_caller().cleared_at and not cleared_runs.may_go_on(services.registry, measurement):
            raise AirflowSkipException("This run was cleared, and has nothing left to do.")
    else:
        runs.skip_if_outdated(services, submission_id)


def _begin() -> str:
    services, submission_id = connect(), parse_input(SubmissionRequest, runs.current_conf()).submission_id
    skip_if_over(services, submission_id)
    measuring.begin(services, submission_id, runs.current_kind(), runs.current_run())
    return submission_id


def measuring_task(work: Callable[[MeasuringJob], None]) -> Callable[[], Any]:
    """For a kind that needs one task. `work` stores the result, and gives the task its id and its text."""

    def measure() -> str:
        submission_id = _begin()
        with runs.measurement_step() as job:
            work(job)
        return submission_id

    return task(task_id=work.__name__, doc_md=work.__doc__)(measure)


@task(trigger_rule=TriggerRule.ALL_DONE)
def conclude_measurement() -> None:
    """Without a result, say why on the record, and fail the run."""
    services = connect()
    measuring.conclude(services, runs.current_measurement(services))


score = measuring_task(safety.score)
conclude_safety = conclude_measurement.override(task_id="conclude_safety")


@task
def begin_profile() -> str:
    """Take over from any earlier run, remove its twin, and look for a summary to reuse."""
    submission_id = _begin()
    with runs.measurement_step() as job:
        profile.remove_old_twin(job)
        profile.reuse_summary(job)
    return submission_id


@deferring_sensor
def wait_for_quiet() -> PokeReturnValue:
    """Let the other measuring runs finish first, if their requests would disturb the sweep."""
    with runs.measurement_step() as job:
        return PokeReturnValue(profile.is_quiet(job, runs.has_ended))


@task
def deploy_twin() -> None:
    """Serve the same artifact a second time, so that live traffic is not disturbed."""
    with runs.measurement_step() as job:
        deploy.apply_service(job)


@task(trigger_rule=TriggerRule.ALL_DONE)
def conclude_profile() -> None:
    """Delete the twin and put the summary on the record. Without a whole one, fail the run."""
    services, this = connect(), get_current_context()["ti"]
    job = measuring.job_of(services, runs.current_measurement(services))
    profile.conclude(job, is_last_try=this.try_number > this.max_tries)

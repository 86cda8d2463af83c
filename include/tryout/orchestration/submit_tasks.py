"""The plain tasks that take a submission in and see it out."""

from airflow.sdk import PokeReturnValue, TriggerRule, task
from airflow.sdk.exceptions import AirflowSkipException

from tryout.domain.errors import PermanentError
from tryout.domain.lifecycle import Stage
from tryout.domain.submission import SubmissionType
from tryout.hosting.kinds import goes_through
from tryout.orchestration.connections import connect
from tryout.orchestration.deferring import deferring_sensor
from tryout.orchestration.runs import current_attempt, current_conf, current_run, has_ended, stage
from tryout.registry.records import get_record
from tryout.workflows import attempt, build, deploy
from tryout.workflows import register as registration


@task
def register(kind: SubmissionType) -> str:
    """Check the fields and allot the id. For a model, pin the revision and run the intake checks."""
    submission_id = registration.register(connect(), kind, current_conf(), current_run()).submission_id
    with stage(Stage.REGISTER) as job:
        registration.pin_source(job)
    return submission_id


@deferring_sensor
def claim_artifact() -> PokeReturnValue:
    """Share an equal artifact, wait while another submission builds it, or become its builder.

    A shared adapter is only checked and copied, which is done here.
    """
    with stage(Stage.QUANTIZE) as job:
        has_artifact = goes_through(job.record, Stage.QUANTIZE)
        if has_artifact and not build.claim_artifact(job, has_ended):
            return PokeReturnValue(False)
        if job.record.is_shared:
            build.store_adapter(job)
        shared = get_record(job.services.registry, job.attempt.submission_id).artifact
    if shared or not has_artifact:
        # The scheduler then skips the pod's task, which so waits for no slot in the pool.
        raise AirflowSkipException(f"No pod is needed: {shared.uri if shared else 'it is not a model'}")
    return PokeReturnValue(True)


@task
def check_fidelity() -> None:
    """Check the stored files, and stop a model that quantization changed too much."""
    with stage(Stage.FIDELITY) as job:
        build.accept_artifact(job)


@task
def mark_deployed() -> None:
    """Open the model for chat."""
    with stage(Stage.STRESS) as job:
        deploy.mark_deployed(job)


@task(trigger_rule=TriggerRule.ALL_DONE)
def conclude() -> None:
    """Unless the model was deployed: remove its service and pods, mark it failed, and fail the run."""
    services = connect()
    this = current_attempt(services)
    if not attempt.conclude(services, this):
        record = get_record(services.registry, this.submission_id)
        raise PermanentError(f"{record.submission_id} is {record.status}. {record.events[-1].reason}")

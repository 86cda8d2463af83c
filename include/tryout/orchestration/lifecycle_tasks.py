"""The tasks that deactivate a submission, redeploy it and try it again."""

from airflow.sdk import PokeReturnValue, task

from tryout.domain.lifecycle import Stage
from tryout.orchestration.connections import connect
from tryout.orchestration.deferring import deferring_sensor
from tryout.orchestration.runs import current_request, current_run, skip_if_outdated, stage
from tryout.registry import attempts
from tryout.services import Services
from tryout.workflows import deactivate
from tryout.workflows.draining import has_drained
from tryout.workflows.register import pin_source


@task
def mark_inactive() -> str:
    """Check that the run's user may do this and that nothing needs the submission, and take it out."""
    services, request, run = connect(), current_request(), current_run()
    # Not skipped: the GPUs of the deployment that it ended may still have to be freed.
    if not deactivate.was_deactivated_since(services, request.submission_id, run.run_after):
        skip_if_outdated(services, request.submission_id)
        deactivate.deactivate(services, request.submission_id, run.actor, request.reason)
    return request.submission_id


@deferring_sensor
def free_gpus() -> PokeReturnValue:
    """Let it finish what it began for an alias. Then delete its service, and wait until that is gone."""
    services, submission_id = connect(), current_request().submission_id
    if is_due := has_drained(services, submission_id):
        deactivate.free_gpus(services, submission_id)
    return PokeReturnValue(is_due)


@task
def begin_redeployment() -> str:
    """Start a new attempt."""
    services, request = connect(), current_request()
    _skip_if_too_late(services)
    deactivate.redeploy(services, request.submission_id, current_run(), request.reason)
    return request.submission_id


@deferring_sensor
def clear_the_way() -> PokeReturnValue:
    """Make sure that the last attempt's service is gone, and that what the submission needs is back."""
    with stage(Stage.REGISTER) as job:
        return PokeReturnValue(deactivate.clear_the_way(job))


@deferring_sensor
def wait_for_needs() -> PokeReturnValue:
    """Let a sleeping reward model wake first."""
    with stage(Stage.REGISTER) as job:
        return PokeReturnValue(deactivate.needs_are_met(job))


@task
def begin_retry() -> str:
    """Start a new attempt, remove what the last one left, and run intake if that had not passed."""
    services, request = connect(), current_request()
    _skip_if_too_late(services)
    deactivate.retry(services, request.submission_id, current_run(), request.reason)
    with stage(Stage.REGISTER) as job:
        deactivate.free_gpus(job.services, request.submission_id)
        pin_source(job)
    return request.submission_id


def _skip_if_too_late(services: Services) -> None:
    """A run that has its attempt goes by that."""
    if attempts.find(services.registry, current_run()) is None:
        skip_if_outdated(services, current_request().submission_id)

"""The plain tasks of a teardown."""

from airflow.sdk import PokeReturnValue, task
from airflow.sdk.exceptions import AirflowSkipException

from tryout.domain.lifecycle import LEAVING, Status
from tryout.orchestration.connections import connect
from tryout.orchestration.deferring import deferring_sensor
from tryout.orchestration.runs import current_request, current_run, has_ended, skip_if_outdated, teardown_step
from tryout.registry.records import get_record
from tryout.workflows import teardown
from tryout.workflows.draining import has_drained


@deferring_sensor
def begin_teardown() -> PokeReturnValue:
    """Mark the submission `tearing_down`, if the run's user may.

    Wait while another run does the work, or while it finishes what it began for an alias.
    """
    services, request, run = connect(), current_request(), current_run()
    if get_record(services.registry, request.submission_id).status not in LEAVING:
        skip_if_outdated(services, request.submission_id)
    teardown.begin(services, request.submission_id, run.actor, request.reason)
    if get_record(services.registry, request.submission_id).status == Status.TORNDOWN:
        raise AirflowSkipException(f"{request.submission_id} is torn down, so there is nothing to do.")
    has_turn = teardown.take_turn(services, request.submission_id, run, has_ended)
    return PokeReturnValue(has_turn and has_drained(services, request.submission_id), request.submission_id)


@task
def delete_service() -> None:
    """Delete its InferenceService, its twin and its pods, and wait until they are gone."""
    with teardown_step(services := connect()) as record:
        teardown.delete_service(services, record)


@task
def mark_torndown() -> None:
    """Confirm that nothing is left, and say so once."""
    with teardown_step(services := connect()) as record:
        teardown.finish(services, record, current_run().actor)

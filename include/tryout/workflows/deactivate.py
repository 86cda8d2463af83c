"""Give a submission's GPUs back and keep its artifact, and bring it back from there or from a failure."""

import logging
from datetime import datetime

from tryout.domain.errors import ConflictError
from tryout.domain.lifecycle import Run, Status, check_need_is_met
from tryout.domain.names import Attempt
from tryout.domain.submission import needs_of
from tryout.registry import leases, submission_log, submissions, wakes
from tryout.registry.attempts import find as find_attempt
from tryout.registry.records import get_record
from tryout.services import Job, Services, authorized_record
from tryout.workflows.draining import has_drained, wait_until_drained
from tryout.workflows.removal import remove_workloads

log = logging.getLogger(__name__)


def deactivate(services: Services, submission_id: str, actor: str, reason: str | None) -> None:
    authorized_record(services, submission_id, actor)
    submissions.deactivate(services.registry, submission_id, actor, reason or "Deactivation was requested.")


def was_deactivated_since(services: Services, submission_id: str, moment: datetime) -> bool:
    """Then a request made at that moment has been met, whatever has become of the submission."""
    events = get_record(services.registry, submission_id).events
    return any(one.status == Status.INACTIVE and not one.asleep and one.at > moment for one in events)


def free_gpus(services: Services, *submission_ids: str) -> None:
    """Delete the services of attempts that are over. A redeployment that has begun since keeps its own."""
    attempts = [
        Attempt(services.registry.installation, record.submission_id, number)
        for record in (get_record(services.registry, submission_id) for submission_id in submission_ids)
        for number in range(1, record.attempt + (record.status not in (Status.PENDING, Status.DEPLOYED)))
    ]
    wait_until_drained(services, (attempt.submission_id for attempt in attempts))
    if not remove_workloads(services, *(attempt.labels for attempt in attempts)):
        log.info("There is no service to delete")


def redeploy(services: Services, submission_id: str, run: Run, reason: str | None) -> None:
    """A rollback's run has its attempt already, by the right of the alias's owner."""
    if find_attempt(services.registry, run) is None:
        authorized_record(services, submission_id, run.actor)
        submissions.redeploy(services.registry, submission_id, run, reason or "Redeployment was requested.")


def clear_the_way(job: Job) -> bool:
    """Say whether a redeployment may go on: its old service is gone, and all that it needs serves."""
    services, submission_id = job.services, job.record.submission_id
    if not has_drained(services, submission_id):
        return False
    free_gpus(services, submission_id)
    return needs_are_met(job)


def needs_are_met(job: Job) -> bool:
    """Sleepers among them are woken. In a rollback, a blend's members may be pending too."""
    registry, submission_id, awaited = job.services.registry, job.record.submission_id, []
    for name in needs_of(job.record.request):
        needed = get_record(registry, name)
        if not (needed.asleep or needed.status == Status.PENDING):
            check_need_is_met(name, needed.status)
        elif needed.asleep and leases.is_shut_out(registry, name):
            # Or those that it has already woken would hold their GPUs for ever.
            raise ConflictError(f"It needs {name}, for which pinned and needed models leave too few GPUs.")
        elif not wakes.wake(registry, name, job.record.developer_uid, f"{submission_id} needs it."):
            awaited.append(name)
    if awaited:
        submission_log.write(registry, submission_id, "queue", f"It waits for {', '.join(awaited)}.")
    return not awaited


def retry(services: Services, submission_id: str, run: Run, reason: str | None) -> None:
    authorized_record(services, submission_id, run.actor)
    submissions.retry(services.registry, submission_id, run, reason or "A retry was requested.")

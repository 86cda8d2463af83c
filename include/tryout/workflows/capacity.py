"""Get GPUs for a submission's service, or for its twin."""

import logging
from datetime import UTC, datetime, timedelta

from tryout.domain.errors import TryoutError
from tryout.domain.lifecycle import RETIRE_DAG
from tryout.hosting.dedicated import service_gpus
from tryout.hosting.kinds import hosting_of
from tryout.registry import in_place, leases, measurements, submission_log
from tryout.services import Job, MeasuringJob
from tryout.workflows.deactivate import free_gpus, needs_are_met
from tryout.workflows.engine_use import read_engines
from tryout.workflows.retire import make_room

log = logging.getLogger(__name__)

NO_LEASE_YET = -1  # no such lease waits, so a trigger asks again after its next look
_ASK_AGAIN = timedelta(seconds=5)
_SWEEP_START = timedelta(minutes=5)


def queue_for_gpus(job: Job) -> int | None:
    """Give the lease to wait for, or None once the job may go on."""
    services, registry = job.services, job.services.registry
    if not needs_are_met(job):
        return NO_LEASE_YET
    if not (gpus := hosting_of(job.record).gpus_needed(job.record, services.settings)):
        return None
    lease_id = leases.request(registry, job.attempt, gpus)
    if lease_id in leases.advance(registry) and (
        retired := make_room(registry, services.settings, RETIRE_DAG)
    ):
        try:
            free_gpus(services, *retired)
        except TryoutError as error:
            log.warning("The scheduled clean-up will finish this: %s", error)
    if lease_id not in leases.advance(registry):
        return None
    if news := leases.allocation(registry, lease_id).news:
        log.info(news)
        submission_log.write(registry, job.attempt.submission_id, "queue", news)
    return lease_id


def queue_for_twin(job: MeasuringJob) -> tuple[int, datetime] | None:
    """Give the lease to wait for and until when, or None once the job may go on or has been skipped."""
    registry, patience = job.services.registry, job.services.settings.twin_wait_seconds
    lease_id = leases.request(registry, job.measurement, service_gpus(job.record, job.services.settings))
    if lease_id not in leases.advance(registry):
        return None
    deadline = leases.allocation(registry, lease_id).requested_at + timedelta(seconds=patience)
    if (now := datetime.now(UTC)) < deadline or in_place.waits_for_others(registry, job.measurement):
        return lease_id, now + _ASK_AGAIN if job.services.settings.sleep else deadline
    reason = (
        f"No GPU was free for its twin within {patience:g} s, and submissions come first. "
        "Measure it again later, or set TRYOUT_PROFILE_LIVE."
    )
    measurements.mark_skipped(registry, job.measurement, reason)
    return None


def take_own_service(job: MeasuringJob, lease_id: int) -> bool:
    """Say whether a profile whose twin waits is measured in place. That takes a model that nobody uses."""
    registry, settings = job.services.registry, job.services.settings
    if not settings.sleep or in_place.waits_for_others(registry, job.measurement):
        return False
    read_engines(registry, [job.record.submission_id])
    longest = timedelta(seconds=settings.profile_sweep.time_budget) + _SWEEP_START
    return in_place.begin(registry, job.measurement, lease_id, longest)

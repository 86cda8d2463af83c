"""Serve an artifact, and check the service before anyone relies on it."""

import logging
from functools import partial

from tryout.checks.stress import StressPlan, run_stress
from tryout.clients.inference import Asker, Endpoint, ask
from tryout.clients.readiness import Readiness
from tryout.domain.errors import ModelError, PermanentError, TransientError
from tryout.domain.lifecycle import Stage
from tryout.hosting.kinds import goes_through, hosting_of, reply_target
from tryout.registry import attempts, measurements, submission_log
from tryout.replies import asking
from tryout.services import Job, MeasuringJob
from tryout.workflows.removal import remove_workloads

log = logging.getLogger(__name__)


def apply_service(job: Job) -> None:
    (hosting := hosting_of(job.record)).apply(job)
    if hosting.has_service:
        log.info("Applied the InferenceService %s", job.service_name)


def ensure_service(job: Job) -> None:
    """A step that was cut off while it started over may have left none."""
    if not hosting_of(job.record).is_applied(job):
        remove_workloads(job.services, job.labels)
        apply_service(job)


def checked_readiness(job: Job) -> Readiness:
    """A service that cannot start is an error, with the predictor's log."""
    readiness = hosting_of(job.record).readiness(job)
    if readiness.has_failed:
        report = hosting_of(job.record).report(job)
        raise PermanentError(f"The model could not be served: {readiness.detail}\n{report}")
    return readiness


def ready_url(job: Job) -> str | None:
    """None while the service is starting."""
    return checked_readiness(job).url


def note_trouble(job: Job, step: str, trouble: str) -> None:
    """Put it on the record as an error that is being retried, until the step is entered again."""
    registry, report = job.services.registry, hosting_of(job.record).report(job)
    news = f"The service is held up, and may yet start: {trouble}\n{report}"
    if isinstance(job, MeasuringJob):
        measurements.note_error(registry, job.measurement, news)
    else:
        attempts.note_error(registry, job.attempt, step, news)


def start_over(job: Job, tries: int) -> None:
    """Delete a service that is not ready in time and apply it again, unless that was its last try."""
    services, name = job.services, job.service_name
    detail = hosting_of(job.record).readiness(job).detail
    problem = (
        f"The service was not ready after {services.settings.ready_timeout_seconds:g} s, "
        f"in try {tries} of {services.settings.ready_tries}: {detail}\n"
        f"{hosting_of(job.record).report(job)}"
    )
    if tries >= services.settings.ready_tries:
        raise PermanentError(problem)
    log.warning(problem)
    submission_log.write(services.registry, job.attempt.submission_id, name, problem)
    remove_workloads(services, job.labels)
    apply_service(job)


def stress_check(job: Job) -> None:
    settings, url = job.services.settings, serving_url(job) or ""
    timeout = settings.stress_timeout_seconds
    if not job.record.is_reward_model:
        timeout = asking.patience(reply_target(job.services, job.record, url), timeout)
    plan = StressPlan(settings.stress_requests, settings.stress_concurrency, timeout, settings.stress_rounds)
    report = run_stress(_asker(job, url), plan)
    attempts.save(job.services.registry, job.attempt, "stress", report)
    log.info("Stress check: %s", report.model_dump_json())
    if report.failed:
        # A server that answers with nonsense, or with nothing, has done its part.
        is_nonsense = all(error.startswith(("degenerate", "an empty")) for error in report.errors)
        raise (ModelError if is_nonsense else PermanentError)(
            f"Every round of the stress check had failures; in the last, {report.failed} of "
            f"{report.requests} requests: {'; '.join(report.errors[:3])}"
        )


def mark_deployed(job: Job) -> None:
    attempts.mark_deployed(job.services.registry, job.attempt, serving_url(job))


def _asker(job: Job, url: str) -> Asker:
    """The path that its users' requests will take."""
    record = job.record
    if record.is_reward_model:
        options = {"truncate_prompt_tokens": record.facts.context_tokens, "use_activation": False}
        return partial(ask, Endpoint(url, record.submission_id, "classify", options))
    # The stress check keeps its own time; this limit only has to lie beyond it.
    return asking.asker(reply_target(job.services, record, url), job.services.settings.ready_timeout_seconds)


def serving_url(job: Job) -> str | None:
    """None for one that has no service."""
    if not goes_through(job.record, Stage.DEPLOY):
        return None
    if url := ready_url(job):
        return url
    raise TransientError("The service was ready, and no longer is.")

"""Restore deployed services that have vanished, and keep those that do not answer out of battles."""

import asyncio
from collections.abc import Mapping
from functools import partial

from tryout.clients.inference import new_http
from tryout.clients.waiting import wait_until
from tryout.domain.errors import ConflictError, PermanentError
from tryout.domain.lifecycle import Stage, Status
from tryout.domain.names import Attempt
from tryout.domain.reconciliation import Outcome, Problem
from tryout.domain.record import Record
from tryout.hosting.kinds import HOSTINGS, hosting_of
from tryout.reconcile.drift import Drift
from tryout.reconcile.run import ReconcileRun
from tryout.registry import notices, submission_log, submissions
from tryout.registry.notices import Topic
from tryout.registry.records import get_record, list_records
from tryout.services import Job
from tryout.workflows import deploy
from tryout.workflows.build import DamagedArtifactError, whole_manifest
from tryout.workflows.deactivate import free_gpus
from tryout.workflows.removal import remove_workloads

_PROBE_SECONDS = 10


def check_services(run: ReconcileRun, drift: Drift) -> None:
    silent: dict[str, str] = {}
    for hosting in (hosting for hosting in HOSTINGS.values() if Stage.DEPLOY in hosting.stages):
        jobs = [
            Job(
                run.services,
                Attempt(run.services.registry.installation, record.submission_id, record.attempt),
                record,
            )
            for record in list_records(run.services.registry, Status.DEPLOYED)
            if hosting_of(record) is hosting and record.submission_id not in drift.unregistered
        ]
        for job in jobs:
            _keep_applied(run, job)
        silent |= _judge(run, jobs)
    if not run.dry_run:
        notices.replace_all(run.services.registry, Topic.SILENT_SERVICE, silent)


def _keep_applied(run: ReconcileRun, job: Job) -> None:
    submission_id, hosting = job.record.submission_id, hosting_of(job.record)
    service = run.services.cluster.get_service(job.service_name) if hosting.has_service else None
    if not (service or hosting.is_applied(job)) and _is_deployed(job):
        run.mend(
            Problem.VANISHED, submission_id, f"Its {_made_for(job)} was gone.", partial(_restore, run, job)
        )
    elif service and not run.dry_run:
        with run.guarding(Problem.SILENT, submission_id):
            if hosting.is_outdated(job, service):
                # Applied over the old one, it would pass for ready while the old one still answers.
                remove_workloads(run.services, job.labels)
                _restore(run, job)


def _restore(run: ReconcileRun, job: Job) -> None:
    services, record = job.services, job.record
    if record.artifact:
        try:
            whole_manifest(job, record.artifact.uri)
        except DamagedArtifactError as error:
            reason = f"Its service is gone, and cannot be restored. {error} Submit it again."
            try:
                submissions.deactivate(services.registry, record.submission_id, run.dag_run.actor, reason)
            except ConflictError as refusal:
                raise PermanentError(f"{reason} {refusal}") from None
            free_gpus(services, record.submission_id)
            raise PermanentError(reason) from None
    deploy.apply_service(job)
    if _is_deployed(job):
        submission_log.write(
            services.registry, record.submission_id, "reconcile", f"Applied its {_made_for(job)} again."
        )
    else:
        remove_workloads(services, job.labels)


def _made_for(job: Job) -> str:
    return "InferenceService" if hosting_of(job.record).has_service else "entry in its base's list"


def _is_deployed(job: Job) -> bool:
    record = get_record(job.services.registry, job.record.submission_id)
    return (record.status, record.attempt) == (Status.DEPLOYED, job.attempt.number)


def _judge(run: ReconcileRun, jobs: list[Job]) -> dict[str, str]:
    """Give a message for each that is silent. One that was answering until now gets time to come back."""
    settings, registry = run.services.settings, run.services.registry
    restored = {finding.subject for finding in run.findings if finding.problem is Problem.VANISHED}
    jobs = [job for job in jobs if not (run.dry_run and job.record.submission_id in restored)]
    unsure = {job.record.submission_id: job for job in jobs}
    reasons: dict[str, str] = {}

    def look() -> bool:
        nonlocal reasons
        reasons = _silences(run, {name: job for name, job in unsure.items() if _is_deployed(job)})
        for name in unsure.keys() - reasons.keys():
            del unsure[name]
        return all(unsure[name].record.unavailable and name not in restored for name in reasons)

    wait_until(look, 0 if run.dry_run else settings.silence_seconds, max(settings.poll_seconds, 1))
    for job in jobs:
        name, reason = job.record.submission_id, reasons.get(job.record.submission_id)
        mark = partial(submissions.set_unavailable, registry, job.attempt, reason)
        if reason and job.record.unavailable:
            run.note(Problem.SILENT, name, Outcome.LEFT, f"It stays out of battles. {reason}")
        elif reason:
            run.mend(Problem.SILENT, name, f"It goes out of battles. {reason}", mark)
        elif job.record.unavailable and _is_deployed(job):
            run.mend(Problem.ANSWERING, name, "It goes back into battles.", mark)
    return {
        name: f"{name} is out of battles{_holding(unsure[name])}. {reason} It returns once it answers."
        for name, reason in reasons.items()
    }


def _holding(job: Job) -> str:
    return "" if job.record.is_shared else ", and still holds its GPUs"


def _silences(run: ReconcileRun, jobs: Mapping[str, Job]) -> dict[str, str]:
    reasons, urls = {}, {}
    for name, job in jobs.items():
        readiness = hosting_of(job.record).readiness(job)
        if readiness.url is None:
            reasons[name] = f"Its service is not ready: {readiness.detail}."
            continue
        urls[name] = readiness.url
        if readiness.url != job.record.service_url and not run.dry_run:
            submissions.move_service(run.services.registry, name, readiness.url)
    problems = zip(
        urls, asyncio.run(_probe([(jobs[name].record, url) for name, url in urls.items()])), strict=True
    )
    return reasons | {
        name: f"Its service has stopped answering: {problem}." for name, problem in problems if problem
    }


async def _probe(ready: list[tuple[Record, str]]) -> list[str | None]:
    async with new_http() as http:
        return await asyncio.gather(
            *(hosting_of(record).probe(http, record, url, _PROBE_SECONDS) for record, url in ready)
        )

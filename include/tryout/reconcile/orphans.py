"""Remove orphans: what the registry knows, and no longer wants."""

from functools import partial

from tryout.clients.cluster import Workload
from tryout.domain.errors import TransientError
from tryout.domain.lifecycle import Status
from tryout.domain.names import INSTALLATION_LABEL, SUBMISSION_LABEL
from tryout.domain.reconciliation import Outcome, Problem
from tryout.reconcile.drift import DISTRUST, Drift, may_be_shared
from tryout.reconcile.run import ReconcileRun, is_older
from tryout.registry import artifacts, leases, submissions
from tryout.services import Services
from tryout.workflows.draining import draining
from tryout.workflows.removal import delete_and_wait, delete_artifact


def remove_orphaned_workloads(run: ReconcileRun, drift: Drift) -> None:
    """Those of a teardown are left to it, since it backs off when it is blocked."""
    services, leaving = run.services, set(drift.desired.ids(Status.TEARING_DOWN))
    due, busy = [], draining(services.registry)
    for workload in drift.orphans:
        if workload.labels[SUBMISSION_LABEL] in leaving:
            continue
        if workload.labels[SUBMISSION_LABEL] in busy:
            run.note(Problem.ORPHAN, str(workload), Outcome.LEFT, "It may still be answering for an alias.")
        elif is_older(workload.created_at, seconds=services.settings.orphan_grace_seconds):
            due.append(workload)
        else:
            run.note(Problem.ORPHAN, str(workload), Outcome.LEFT, "It is within the grace period.")
    with run.guarding(Problem.ORPHAN, "the cluster"):
        left = set() if run.dry_run else ask_to_go(services, due)
        for workload in due:
            detail = f"{workload.labels[SUBMISSION_LABEL]} no longer wants it."
            run.mend(Problem.ORPHAN, str(workload), detail, partial(check_gone, workload, left))


def remove_spare_entries(run: ReconcileRun, drift: Drift) -> None:
    """An attempt that is over never comes back, so these need no grace. The base unloads each by itself."""
    busy = draining(run.services.registry) if drift.spare_entries else ()
    for folder, name in drift.spare_entries.items():
        if name in busy:
            run.note(Problem.ORPHAN, folder, Outcome.LEFT, "It may still be answering for an alias.")
        else:
            delete = partial(run.services.store.delete_folder, folder)
            run.mend(Problem.ORPHAN, folder, f"{name} no longer wants a place on that base.", delete)


def ask_to_go(services: Services, workloads: list[Workload]) -> set[str]:
    """All are waited for together. Give the uids of those that stay."""
    uids, settings = {workload.uid for workload in workloads}, services.settings

    def delete() -> list[Workload]:
        ours = (
            services.cluster.workloads({INSTALLATION_LABEL: services.registry.installation}) if uids else []
        )
        for workload in (found := [workload for workload in ours if workload.uid in uids]):
            services.cluster.delete(workload)
        return found

    # One that an earlier run asked to go has had its time.
    patient = not all(workload.is_terminating for workload in workloads)
    _, left = delete_and_wait(delete, settings.delete_timeout_seconds * patient, settings.poll_seconds)
    return {workload.uid for workload in left}


def check_gone(workload: Workload, left: set[str]) -> None:
    if workload.uid in left:
        raise TransientError(f"{workload} is still there after deletion. Look for a finalizer that holds it.")


def release_leases(run: ReconcileRun) -> None:
    registry = run.services.registry
    if ended := leases.ended(registry):
        running = run.services.cluster.workloads({INSTALLATION_LABEL: registry.installation})
        for lease_id, labels in ended.items():
            if not any(labels.items() <= workload.labels.items() for workload in running):
                subject, release = (
                    f"lease of {labels[SUBMISSION_LABEL]}",
                    partial(leases.release, registry, [lease_id]),
                )
                run.mend(Problem.ORPHAN, subject, "Its holder is over, and its service is gone.", release)


def remove_spare_files(run: ReconcileRun, drift: Drift) -> None:
    services, settings = run.services, run.services.settings
    for uri, changed_at in drift.spare_artifacts.items():
        with run.guarding(Problem.ORPHAN, uri):
            if changed_at and not is_older(changed_at, seconds=settings.orphan_grace_seconds):
                run.note(Problem.ORPHAN, uri, Outcome.LEFT, "It is within the grace period.")
            elif may_be_shared(run, drift, uri):
                run.note(Problem.ORPHAN, uri, Outcome.LEFT, DISTRUST)
            else:
                run.mend(
                    Problem.ORPHAN, uri, "No submission holds it.", partial(_delete_artifact, services, uri)
                )
    for uri, changed_at in drift.spare_uploads.items():
        if not is_older(changed_at, hours=settings.upload_grace_hours):
            continue  # it may be under way
        if drift.is_trusted:
            run.mend(
                Problem.ORPHAN,
                uri,
                "No submission has it as its source.",
                partial(_delete_upload, services, uri),
            )
        else:
            run.note(Problem.ORPHAN, uri, Outcome.LEFT, DISTRUST)


def _delete_artifact(services: Services, uri: str) -> None:
    if artifacts.disown(services.registry, uri):
        delete_artifact(services, uri)


def _delete_upload(services: Services, uri: str) -> None:
    if not submissions.source_is_wanted(services.registry, uri):
        services.store.delete_folder(uri)

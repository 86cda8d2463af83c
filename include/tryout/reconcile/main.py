"""The entry point: the steps of one run, in order."""

from datetime import UTC, datetime

from tryout.domain.reconciliation import Problem, Report
from tryout.reconcile import dead_runs, health, orphans, retention, unregistered
from tryout.reconcile.drift import find_drift
from tryout.reconcile.run import ReconcileRun
from tryout.registry import reconciliations
from tryout.workflows.engine_use import read_engines
from tryout.workflows.publish import drop_delivered_events


def reconcile(run: ReconcileRun) -> Report:
    started_at = datetime.now(UTC)
    drift = find_drift(run)
    dead_runs.fail_dead_attempts(run, drift)
    dead_runs.fail_dead_measurements(run, drift)
    dead_runs.end_evaluations(run)
    unregistered.settle_unregistered(run, drift)
    orphans.remove_orphaned_workloads(run, drift)
    orphans.remove_spare_entries(run, drift)
    retention.expire_submissions(run, drift)
    retention.finish_teardowns(run, drift)
    retention.drop_stale_rows(run)
    orphans.remove_spare_files(run, drift)
    with run.guarding(Problem.UNREADABLE, "the leases"):
        orphans.release_leases(run)
    with run.guarding(Problem.UNREADABLE, "the deployed services"):
        health.check_services(run, drift)
    if not run.dry_run:
        with run.guarding(Problem.PAST_RETENTION, "delivered events"):
            drop_delivered_events(run.services.registry, run.services.settings)
        with run.guarding(Problem.UNREADABLE, "the engines' counters"):
            read_engines(run.services.registry)
    report = Report(
        run_id=run.dag_run.run_id,
        actor=run.dag_run.actor,
        dry_run=run.dry_run,
        started_at=started_at,
        finished_at=datetime.now(UTC),
        records=drift.desired.records,
        findings=run.findings,
    )
    reconciliations.save(run.services.registry, report)
    return report

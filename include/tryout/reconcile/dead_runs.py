"""End what a dead Airflow run left under way."""

from functools import partial

from tryout.clients.store import S3Document
from tryout.domain.evaluation_records import EVALUATE_DAG
from tryout.domain.lifecycle import RunState, Status
from tryout.domain.measurement import Measurement, State, first_run_id
from tryout.domain.names import Attempt
from tryout.domain.reconciliation import Problem
from tryout.measuring import kinds
from tryout.measuring.runs import end_dead_run
from tryout.reconcile.drift import Drift, may_be_shared
from tryout.reconcile.run import ReconcileRun, is_older
from tryout.registry import attempts, evaluations, measurements
from tryout.registry.attempts import AttemptState
from tryout.registry.records import get_record
from tryout.services import Services
from tryout.workflows.attempt import conclude

_TIME_TO_APPEAR = 120  # seconds: a route makes the record first, and then its run

_REASONS = {
    RunState.SUCCEEDED: "Its Airflow run was marked successful before it had finished.",
    RunState.FAILED: "Its Airflow run ended before it had finished: it timed out, or was stopped or killed.",
    RunState.GONE: "Its Airflow run is gone.",
}


def fail_dead_attempts(run: ReconcileRun, drift: Drift) -> None:
    """All are judged before any is failed: one that the registry is behind on puts the others in doubt."""
    services, dead = run.services, {}
    for submission_id in set(drift.desired.ids(Status.PENDING)) - drift.unregistered.keys():
        attempt = Attempt(
            services.registry.installation, submission_id, drift.desired.entries[submission_id].attempt
        )
        with run.guarding(Problem.DEAD_RUN, submission_id):
            if (state := _ending(run, attempt)) is None:
                continue
            if submission_id not in run.confirmed and _went_further(services, attempt, state):
                drift.unregistered[submission_id].workloads += services.cluster.workloads(attempt.labels)
                drift.unregistered[submission_id].folders.append(services.uri(attempt.build_prefix))
            else:
                dead[attempt] = _REASONS[state]
    for attempt, reason in dead.items():
        run.mend(Problem.DEAD_RUN, attempt.submission_id, reason, partial(_fail, run, drift, attempt, reason))


def _ending(run: ReconcileRun, attempt: Attempt) -> RunState | None:
    """How its run ended, if that has left it pending."""
    registry = run.services.registry
    its_run = attempts.run_of(registry, attempt)
    state = run.run_state(its_run.dag_id, its_run.run_id)
    grace = min(run.services.settings.orphan_grace_seconds, _TIME_TO_APPEAR)
    if state is RunState.UNDER_WAY or (
        state is RunState.GONE and not is_older(its_run.run_after, seconds=grace)
    ):
        return None
    return state if attempts.state_of(registry, attempt) is AttemptState.RUNNING else None


def _fail(run: ReconcileRun, drift: Drift, attempt: Attempt, reason: str) -> None:
    keep_files = not drift.is_complete or may_be_shared(run, drift, run.services.uri(attempt.build_prefix))
    conclude(run.services, attempt, reason, keep_files)


def _went_further(services: Services, attempt: Attempt, state: RunState) -> bool:
    """Whether the run got through its stress check unseen, so that the registry is a backup from before."""
    report = S3Document(services.uri(attempt.report_key("stress")), services.store.client)
    is_unseen = state is RunState.SUCCEEDED or not get_record(services.registry, attempt.submission_id).stress
    return state is not RunState.FAILED and is_unseen and report.read(1) is not None


def fail_dead_measurements(run: ReconcileRun, drift: Drift) -> None:
    for measurement, run_id in drift.desired.measuring.items():
        subject = measurement.attempt.submission_id
        with run.guarding(Problem.DEAD_RUN, subject):
            if _has_died(run, measurement, run_id):
                detail = f"Its {measurement.kind} run ended before it had finished."
                run.mend(
                    Problem.DEAD_RUN,
                    subject,
                    detail,
                    partial(end_dead_run, run.services, measurement, detail),
                )


def _has_died(run: ReconcileRun, measurement: Measurement, run_id: str) -> bool:
    registry, state = run.services.registry, run.run_state(kinds.named(measurement.kind).dag_id, run_id)
    grace = min(run.services.settings.orphan_grace_seconds, _TIME_TO_APPEAR)
    if state is RunState.UNDER_WAY or (
        state is RunState.GONE and not is_older(measurements.started_at(registry, measurement), seconds=grace)
    ):
        return False
    return measurements.state_of(registry, measurement)[0] is State.RUNNING


def end_evaluations(run: ReconcileRun) -> None:
    """Those of a dead run, and those that a deployment's run should have taken up and never will."""
    registry = run.services.registry
    for name in evaluations.left_waiting(registry):
        with run.guarding(Problem.DEAD_RUN, name):
            record = get_record(registry, name)
            runs = (record.dag_id, record.run_id), (EVALUATE_DAG, first_run_id(name, record.attempt))
            if all(run.has_ended(*its_run) for its_run in runs):
                detail = "Its deployment's run ended, and no evaluation began."
                run.mend(
                    Problem.DEAD_RUN,
                    name,
                    detail,
                    partial(evaluations.fail_left_waiting, registry, name, detail),
                )
    if not run.dry_run:
        evaluations.settle(registry)

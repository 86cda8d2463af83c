"""Tear down what is past retention, and finish the teardowns that broke off."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from time import monotonic

from tryout.domain.errors import TryoutError
from tryout.domain.lifecycle import Status
from tryout.domain.names import owner_labels
from tryout.domain.reconciliation import Outcome, Problem
from tryout.reconcile.drift import DISTRUST, Drift
from tryout.reconcile.run import ReconcileRun
from tryout.registry import idempotency, recount, sleep, teardowns, votes
from tryout.registry.records import ids_with_status
from tryout.services import Services
from tryout.workflows import teardown
from tryout.workflows.draining import draining


def expire_submissions(run: ReconcileRun, drift: Drift) -> None:
    settings, registry = run.services.settings, run.services.registry
    asleep, spared = sleep.sleepers(registry), sleep.still_wanted(registry) | drift.desired.kept_for_rollbacks
    inactive = drift.desired.ids(Status.INACTIVE)
    retention = [
        ("inactive", settings.inactive_retention_hours, [name for name in inactive if name not in asleep]),
        ("asleep", settings.asleep_retention_hours, [name for name in inactive if name in asleep]),
        ("failed", settings.failed_retention_hours, drift.desired.ids(Status.FAILED)),
    ]
    for status, hours, submission_ids in retention:
        if hours is None:
            continue
        before = datetime.now(UTC) - timedelta(hours=hours)
        reason = f"It has been {status} for over {hours:g} hours."
        for submission_id in submission_ids:
            entry = drift.desired.entries[submission_id]
            if entry.since > before or entry.is_pinned or submission_id in spared:
                continue
            if drift.is_trusted:
                expire = partial(
                    teardowns.expire,
                    run.services.registry,
                    submission_id,
                    before,
                    run.dag_run.actor,
                    reason,
                )
                run.mend(Problem.PAST_RETENTION, submission_id, reason, expire)
            else:
                run.note(Problem.PAST_RETENTION, submission_id, Outcome.LEFT, DISTRUST)


def drop_stale_rows(run: ReconcileRun) -> None:
    settings, registry = run.services.settings, run.services.registry
    if not run.dry_run:
        with run.guarding(Problem.UNREADABLE, "old battles and idempotency keys"):
            votes.drop_open_battles(registry, timedelta(hours=settings.open_battle_hours))
            idempotency.expire(registry, timedelta(hours=settings.idempotency_key_hours))
        with run.guarding(Problem.UNREADABLE, "the metrics' running sums"):
            recount.recount_if_due(registry)


def finish_teardowns(run: ReconcileRun, drift: Drift) -> None:
    """They share one timeout, so that many stuck services cost no more than one."""
    services = run.services
    leaving = ids_with_status(services.registry, Status.TEARING_DOWN) - drift.unregistered.keys()
    leaving -= draining(services.registry)
    due = [submission_id for submission_id in sorted(leaving) if _is_ours(run, submission_id)]
    for submission_id in [] if run.dry_run else due:
        with suppress(TryoutError):  # its own teardown meets the same error, and puts it on the record
            services.cluster.delete_workloads(owner_labels(services.registry.installation, submission_id))
    deadline = monotonic() + services.settings.delete_timeout_seconds
    for submission_id in due:
        settings = services.settings.model_copy(
            update={"delete_timeout_seconds": max(round(deadline - monotonic()), 1)}
        )
        finish = partial(_finish, replace(services, settings=settings), submission_id, run.dag_run.actor)
        run.mend(Problem.UNFINISHED_TEARDOWN, submission_id, "No run was working on it.", finish)


def _is_ours(run: ReconcileRun, submission_id: str) -> bool:
    with run.guarding(Problem.UNFINISHED_TEARDOWN, submission_id):
        turn = teardowns.current_turn(run.services.registry, submission_id)
        if turn and turn.next_try_at and turn.next_try_at > datetime.now(UTC):
            detail = f"It was blocked. The next try is not before {turn.next_try_at:%F %T} UTC."
            run.note(Problem.UNFINISHED_TEARDOWN, submission_id, Outcome.LEFT, detail)
            return False
        if run.dry_run:
            return turn is None or run.has_ended(turn.dag_id, turn.run_id)
        return teardown.take_turn(run.services, submission_id, run.dag_run, run.has_ended)
    return False


def _finish(services: Services, submission_id: str, actor: str) -> None:
    with teardown.tearing_down(services, submission_id) as record:
        teardown.delete_service(services, record)
        teardown.delete_files(services, record)
        teardown.finish(services, record, actor)

"""The task of `reconcile`."""

from dataclasses import replace
from datetime import timedelta

from airflow.sdk import get_current_context, task

from tryout.domain.errors import PermanentError
from tryout.domain.fields import parse_input
from tryout.domain.lifecycle import RECONCILE_DAG, check_admin
from tryout.domain.requests import ReconcileRequest
from tryout.orchestration.connections import connect
from tryout.orchestration.notifying import notify_operator
from tryout.orchestration.runs import current_conf, current_run, run_state, skip_if_cleared
from tryout.orchestration.watching import start_overdue_publishing
from tryout.reconcile.main import reconcile
from tryout.reconcile.run import ReconcileRun
from tryout.registry import reconciliations


# Only one run is active at a time, so one that hung would stop all clean-up.
@task(retries=1, execution_timeout=timedelta(hours=1))
def compare_and_mend() -> None:
    """Each finding is a line of this log. It fails if one could not be mended, or a notice not be sent."""
    services, request = connect(), parse_input(ReconcileRequest, current_conf())
    if request.dry_run or reconciliations.has_good_one_since(services.registry, current_run().run_after):
        skip_if_cleared()
    user = get_current_context()["dag_run"].triggering_user_name  # a scheduled run has none
    if (user and not request.dry_run) or request.delete_unknown:
        check_admin(user or RECONCILE_DAG, services.settings.admins)
    run, confirmed = (
        replace(current_run(), actor=user or RECONCILE_DAG),
        frozenset(request.delete_unknown or ()),
    )
    report = reconcile(ReconcileRun(services, run, run_state, request.dry_run, confirmed))
    if not request.dry_run:
        notify_operator(services)
        start_overdue_publishing(services)
    if report.failures:
        raise PermanentError("\n".join(f"{failure.subject}: {failure.detail}" for failure in report.failures))

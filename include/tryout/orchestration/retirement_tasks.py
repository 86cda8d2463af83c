"""The tasks of `retire_models` and `refit_ratings`."""

from airflow.sdk import get_current_context, task

from tryout.domain.fields import parse_input
from tryout.domain.lifecycle import RETIRE_DAG, check_admin
from tryout.domain.requests import RetirementRequest
from tryout.orchestration.connections import connect
from tryout.orchestration.runs import current_conf, skip_if_cleared
from tryout.workflows import retire as retirement
from tryout.workflows.ranking import update_ratings


@task
def refit_ratings() -> None:
    """Fit every rating to all the votes."""
    skip_if_cleared()
    update_ratings(connect().registry)


@task
def retire() -> list[str]:
    """Mark the losers inactive, and the weakest too if submissions wait for their GPUs. Returns their ids."""
    skip_if_cleared()
    services, dry_run = connect(), _is_dry_run()
    user = get_current_context()["dag_run"].triggering_user_name  # a scheduled run has none
    if user and not dry_run:
        check_admin(user, services.settings.admins)
    return retirement.retire(services.registry, services.settings, user or RETIRE_DAG, dry_run)


@task(retries=1)  # the next run tries again, and more retries here would hold its refit up
def free_retired_gpus() -> None:
    """Delete the services of inactive submissions."""
    skip_if_cleared()
    if not _is_dry_run():
        retirement.free_retired_gpus(connect())


def _is_dry_run() -> bool:
    return parse_input(RetirementRequest, current_conf()).dry_run

"""What the DAGs that bring a submission up have in common."""

from typing import Any

from airflow.sdk import TriggerRule, chain, task, task_group

from tryout.domain.lifecycle import Stage
from tryout.orchestration.bases import GpuOrBaseSensor
from tryout.orchestration.measuring_tasks import StartMeasuringOperator
from tryout.orchestration.readiness import ServiceReadySensor
from tryout.orchestration.runs import stage
from tryout.orchestration.storage import StoreStressReportOperator
from tryout.orchestration.submit_tasks import conclude, mark_deployed
from tryout.workflows import deploy


@task
def apply_service() -> None:
    """Render the InferenceService and apply it."""
    with stage(Stage.DEPLOY) as job:
        deploy.apply_service(job)


@task
def stress_check() -> None:
    """Send a warm-up and then a round of requests, all of which must get a proper reply."""
    with stage(Stage.STRESS) as job:
        deploy.stress_check(job)


def store_report() -> StoreStressReportOperator:
    """Stored whenever the check was reached, whether it then passed or not."""
    return StoreStressReportOperator(
        task_id="store_report", trigger_rule=TriggerRule.ALL_DONE_MIN_ONE_SUCCESS
    )


@task_group
def serve() -> None:
    """Wait for GPUs or for a base, deploy, wait until ready, and stress-check."""
    ready, report = ServiceReadySensor(task_id="wait_until_ready"), store_report()
    chain(GpuOrBaseSensor(task_id="wait_for_gpus"), apply_service(), ready, stress_check(), report)
    chain(ready, report)


def finish(*measurements: str) -> list[Any]:
    """The end of every run that brings a submission up, to go last in its chain."""
    # As a teardown task, it also runs when someone marks the run failed.
    # Nothing may follow it, or such a run would end as a success.
    ending = conclude().as_teardown(on_failure_fail_dagrun=True)
    # Runs of their own: this one does not wait for them, and they cannot take the submission down.
    starts = [StartMeasuringOperator(kind=kind, task_id=f"start_{kind}") for kind in measurements]
    return [mark_deployed(), [ending, *starts]]

"""Start a run from within a task, at no cost of a task of its own. The triggerer cannot."""

from airflow.sdk.exceptions import ErrorType
from airflow.sdk.execution_time import task_runner
from airflow.sdk.execution_time.comms import ErrorResponse, TriggerDagRun

from tryout.domain.errors import TransientError
from tryout.domain.lifecycle import Run


def start_run(run: Run, conf: dict[str, object]) -> None:
    """It sends what `TriggerDagRunOperator` does. A run that exists is left as it is."""
    answer = task_runner.SUPERVISOR_COMMS.send(
        TriggerDagRun(dag_id=run.dag_id, run_id=run.run_id, run_after=run.run_after, conf=conf)
    )
    if isinstance(answer, ErrorResponse) and answer.error != ErrorType.DAGRUN_ALREADY_EXISTS:
        raise TransientError(f"Airflow did not take the run {run.run_id} of {run.dag_id}: {answer.detail}")

"""What every Tryout DAG has in common."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from airflow.sdk import (
    Asset,
    Context,
    ExceptionRetryPolicy,
    PokeReturnValue,
    RetryAction,
    RetryDecision,
    RetryRule,
    task,
)

from tryout.domain.errors import HubLimitError, PermanentError
from tryout.settings import load_settings
from tryout_quantizer.stores.rate_limit import LONGEST_WAIT


class _RetryPolicy(ExceptionRetryPolicy):
    """The usual backoff would spend every try within one window of the hub's rate limit."""

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Context | None = None
    ) -> RetryDecision:
        if isinstance(exception, HubLimitError):
            delay = timedelta(seconds=min(exception.retry_after, LONGEST_WAIT))
            return RetryDecision.retry(delay, "Waiting out the hub's rate limit")
        return super().evaluate(exception, try_number, max_tries, context)


def patient_sensor(poke: Callable[[], PokeReturnValue]) -> Callable[[], Any]:
    """Kept for DAGs outside Tryout, whose `poke` may need a worker. Use `deferring_sensor` where you can.

    This one reschedules its task, and a busy scheduler can take such a task for killed.
    """
    month = timedelta(days=30).total_seconds()
    return task.sensor(
        mode="reschedule", poke_interval=4, exponential_backoff=True, max_wait=30, timeout=month
    )(poke)


def dag_defaults(schedule: str | Asset | None = None, max_active_runs: int | None = None) -> dict[str, Any]:
    settings = load_settings()
    return {
        "schedule": schedule,
        "catchup": False,
        "is_paused_upon_creation": False,
        # Above the queue's limit, since a run that waits for GPUs counts as active.
        "max_active_runs": max_active_runs or 2 * settings.queue_limit,
        "tags": ["tryout"],
        "default_args": {
            "owner": "tryout",
            "aws_conn_id": settings.aws_conn_id,
            "kubernetes_conn_id": settings.kubernetes_conn_id,
            "retries": settings.task_retries,
            "retry_delay": timedelta(seconds=settings.retry_delay_seconds),
            "retry_exponential_backoff": 2,
            "retry_policy": _RetryPolicy(rules=[RetryRule(PermanentError, RetryAction.FAIL)]),
        },
    }

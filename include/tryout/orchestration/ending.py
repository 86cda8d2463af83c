"""Wait in the triggerer, and end the task from there.

A worker that defers or reschedules a task reports a success to the scheduler. If the scheduler reads that
report after it has queued the same try again, it takes the task for killed (`state mismatch`) and fails the
try. Nothing tells a task or a trigger that the report has been read, so no delay is safe. Instead, a try
that goes well enters a worker only once: what is left to do after the wait, its trigger does.

Another Airflow's tasks use this too, so it needs no registry and no extra.
"""

import asyncio
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any, NoReturn

from airflow.sdk import BaseOperator, PokeReturnValue, TaskInstanceState
from airflow.sdk.exceptions import AirflowSkipException
from airflow.sdk.execution_time.xcom import XCom
from airflow.triggers.base import (
    BaseTrigger,
    TaskFailedEvent,
    TaskSkippedEvent,
    TaskSuccessEvent,
    TriggerEvent,
)
from asgiref.sync import sync_to_async

from tryout.domain.errors import PermanentError, TransientError
from tryout.settings import load_settings

# A long wait makes many pokes, so one that fails now and then must not cost a retry.
_FAILED_POKES_IN_A_ROW = 3
_REPORT_SECONDS = 20  # a starved scheduler reads a worker's report about 5 s late
# A poke can wait for a deletion, and must not then hold up the threads that other triggers share.
_THREADS = ThreadPoolExecutor(16, thread_name_prefix="poke")


class TryFailedError(TransientError):
    """What the task waited for has failed. Only its next try can help, and no further poke."""


class BaseEndingTrigger(BaseTrigger):
    """Pokes in its task's place, and ends the task."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """What Airflow stores, to make it again."""

    @abstractmethod
    async def pause(self) -> None:
        """Return when a poke is worth making."""

    @abstractmethod
    def poke(self) -> PokeReturnValue:
        """Runs in a thread, without Airflow's task context."""

    def xcoms(self, value: Any) -> dict[str, Any]:
        return {} if value is None else {"return_value": value}

    def serialize(self) -> tuple[str, dict[str, Any]]:
        kind = type(self)
        return f"{kind.__module__}.{kind.__name__}", self.arguments()

    async def run(self) -> AsyncIterator[TriggerEvent]:
        began = time.monotonic()
        try:
            await self._poke_until_done()
        except AirflowSkipException as reason:
            self.log.info("Skipped: %s", reason)
            yield TaskSkippedEvent()
        except PermanentError as error:
            # Only a worker can fail a task without a retry. This run is lost whatever the scheduler does,
            # but a return ahead of the report would make it fail twice.
            await asyncio.sleep(began + _REPORT_SECONDS - time.monotonic())
            yield TriggerEvent({"error": str(error)})
        except Exception:
            self.log.exception("This try has failed")
            yield TaskFailedEvent()  # a retry has a new number, which the old report does not match
        else:
            yield TaskSuccessEvent()

    async def _poke_until_done(self) -> None:
        failures = 0
        while True:
            await self.pause()
            try:
                if await sync_to_async(self._poke_and_push, thread_sensitive=False, executor=_THREADS)():
                    return
                failures = 0
            except (AirflowSkipException, PermanentError, TryFailedError):
                raise
            except Exception as error:
                if (failures := failures + 1) == _FAILED_POKES_IN_A_ROW:
                    raise
                self.log.warning("%s", error)
                await asyncio.sleep(load_settings().retry_delay_seconds)

    def _poke_and_push(self) -> bool:
        """The ending event could carry the XComs, but Airflow then stores each as its JSON text."""
        if (result := self._poke()) and (task := self.task_instance):  # `dag.test()` gives it no task
            place = {name: getattr(task, name) for name in ("dag_id", "run_id", "task_id", "map_index")}
            for key, value in self.xcoms(result.xcom_value).items():
                XCom.set(key, value, **place)
        return bool(result)

    def _poke(self) -> PokeReturnValue:
        return self.poke()


def defer_to(task: BaseOperator, trigger: BaseEndingTrigger, *timeouts: timedelta | None) -> NoReturn:
    """For the shortest of the timeouts. The task needs a method `fail_at_once`, for a permanent error."""
    # Airflow itself does not enforce `execution_timeout` on a deferred task.
    given = [timeout for timeout in (*timeouts, task.execution_timeout) if timeout is not None]
    task.defer(trigger=trigger, method_name="fail_at_once", timeout=min(given, default=None))


def end_in_worker(event: dict[str, str] | str) -> None:
    """`dag.test()` resumes a task even if its trigger has ended it. The event is then the task's state."""
    if isinstance(event, dict):
        raise PermanentError(event["error"])
    if event == TaskInstanceState.SKIPPED:
        raise AirflowSkipException
    if event != TaskInstanceState.SUCCESS:
        raise TransientError("Its trigger failed, and has logged why.")

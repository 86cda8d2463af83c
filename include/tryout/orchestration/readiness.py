"""Wait for an InferenceService without holding a worker."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager
from datetime import timedelta
from typing import Any

from airflow.sdk import Context, PokeReturnValue
from airflow.sdk.execution_time.xcom import XCom
from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from tryout.clients.readiness import Readiness
from tryout.domain.errors import TransientError, TryoutError
from tryout.domain.lifecycle import Stage
from tryout.hosting.kinds import goes_through, hosting_of
from tryout.orchestration.connections import connect_cluster
from tryout.orchestration.deferring import DeferringSensor, EndingTrigger
from tryout.orchestration.runs import current_caller, measurement_step, stage
from tryout.services import Job, MeasuringJob
from tryout.settings import load_settings
from tryout.workflows import deploy

log = logging.getLogger(__name__)

_TRIGGERER_GRACE = timedelta(minutes=2)


class ServiceReadySensor(DeferringSensor):
    """Waits for the service, and starts it over if it is late. Fails at once when the model cannot load."""

    def step(self) -> AbstractContextManager[Job]:
        return stage(Stage.DEPLOY)

    def execute(
        self, context: Context, deadline: float | None = None, tries: int = 1, event: Any = None
    ) -> None:
        """The arguments come from a `ServiceSettledTrigger` that an earlier release deferred to."""
        with self.step() as job:
            if not goes_through(job.record, Stage.DEPLOY):
                return
            if deadline is None and context["ti"].try_number > 1:
                deploy.ensure_service(job)
            if _look(job).url:
                return
        settings = job.services.settings
        one_try = settings.ready_timeout_seconds + settings.delete_timeout_seconds
        self.hand_over(
            ReadyTrigger,
            timeout=timedelta(seconds=settings.ready_tries * one_try) + _TRIGGERER_GRACE,
            service_name=job.service_name,
            is_twin=isinstance(job, MeasuringJob),
            deadline=deadline or time.time() + settings.ready_timeout_seconds,
            tries=tries,
            has_service=hosting_of(job.record).has_service,
        )


class TwinReadySensor(ServiceReadySensor):
    def step(self) -> AbstractContextManager[Job]:
        return measurement_step()


def _look(job: Job) -> Readiness:
    readiness = deploy.checked_readiness(job)
    if readiness.url:
        log.info("Ready at %s", readiness.url)
    elif readiness.trouble:
        deploy.note_trouble(job, current_caller().task_id, readiness.trouble)
    return readiness


async def _wait_for(service_name: str, deadline: float, is_news: Callable[[Readiness], bool]) -> None:
    settings = load_settings()
    readiness = sync_to_async(connect_cluster(settings).readiness, thread_sensitive=False)
    while time.time() < deadline:
        try:
            if is_news(await readiness(service_name)):
                return
        except TransientError as error:
            log.warning("%s", error)
        except TryoutError:
            return  # the next poke meets the same error, and puts it on the record
        await asyncio.sleep(settings.poll_seconds)


class ReadyTrigger(EndingTrigger):
    def __init__(
        self,
        caller: str,
        service_name: str,
        is_twin: bool,
        deadline: float,
        tries: int,
        has_service: bool = True,
    ) -> None:
        super().__init__(caller)
        self.service_name, self.is_twin, self.deadline, self.tries = service_name, is_twin, deadline, tries
        self.has_service = has_service
        self._trouble: str | None = None  # as last put on the record

    def arguments(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name in ("service_name", "is_twin", "deadline", "tries", "has_service")
        }

    async def pause(self) -> None:
        if not self.has_service:  # so the cluster has no news of it
            await asyncio.sleep(max(load_settings().poll_seconds, 1))
            return
        await _wait_for(
            self.service_name, self.deadline, lambda now: now.is_settled or now.trouble != self._trouble
        )

    def poke(self) -> PokeReturnValue:
        with measurement_step() if self.is_twin else stage(Stage.DEPLOY) as job:
            if is_late := time.time() >= self.deadline:
                deploy.ensure_service(job)
            if (readiness := _look(job)).url:
                return PokeReturnValue(True)
            self._trouble = readiness.trouble
            if is_late:
                self.deadline = self._begin_next_try(job)
                self.tries += 1
        return PokeReturnValue(False)

    def _begin_next_try(self, job: Job) -> float:
        """Gives its deadline. An XCom keeps that, as a restarted triggerer has only the first arguments."""
        caller, key = current_caller(), f"deadline_of_try_{self.tries + 1}"
        task: dict[str, Any] = {
            "dag_id": caller.run.dag_id,
            "run_id": caller.run.run_id,
            "task_id": caller.task_id,
        }
        if not (deadline := XCom.get_one(key=key, **task)):
            deploy.start_over(job, self.tries)
            deadline = time.time() + job.services.settings.ready_timeout_seconds
            XCom.set(key, deadline, **task)
        return float(deadline)


class ServiceSettledTrigger(BaseTrigger):
    """Fires when the service is ready, has failed or is gone, or at the deadline."""

    def __init__(self, service_name: str, deadline: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.service_name, self.deadline = service_name, deadline

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {
            "service_name": self.service_name,
            "deadline": self.deadline,
        }

    async def run(self) -> AsyncIterator[TriggerEvent]:
        await _wait_for(self.service_name, self.deadline, lambda now: now.is_settled)
        yield TriggerEvent({"service_name": self.service_name})

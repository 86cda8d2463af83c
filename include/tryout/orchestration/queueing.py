"""Wait for GPUs without holding a worker."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from datetime import datetime
from functools import cache, lru_cache
from typing import Any

from airflow.sdk import Context, PokeReturnValue
from airflow.sdk.exceptions import AirflowSkipException
from airflow.triggers.base import BaseTrigger, TriggerEvent
from asgiref.sync import sync_to_async

from tryout.domain.errors import TransientError
from tryout.domain.lifecycle import Stage
from tryout.measuring.profile import run as profile
from tryout.orchestration.connections import connect
from tryout.orchestration.deferring import DeferringSensor, EndingTrigger
from tryout.orchestration.runs import measurement_step, stage
from tryout.registry import leases
from tryout.registry.database import Registry
from tryout.settings import load_settings
from tryout.workflows import capacity, sleep

log = logging.getLogger(__name__)

_YIELD_SECONDS = 2
_yielding: set[asyncio.Task[None]] = set()


class GpuSensor(DeferringSensor):
    """Takes a place in the queue, and succeeds when the GPUs are granted. It has no deadline."""

    def execute(self, context: Context, event: Any = None) -> None:
        if lease_id := _queue_for_gpus():
            self.hand_over(GpuTrigger, lease_id=lease_id)


class TwinGpuSensor(DeferringSensor):
    """Waits behind every submission, for a while. Skipped if no twin is needed, or none can be had."""

    def execute(self, context: Context, event: Any = None) -> None:
        if wait := _queue_for_twin():
            self.hand_over(TwinGpuTrigger, lease_id=wait[0], deadline=wait[1].timestamp())


def _queue_for_gpus() -> int | None:
    with stage(Stage.QUEUE) as job:
        return capacity.queue_for_gpus(job)


def _queue_for_twin() -> tuple[int, datetime] | None:
    with measurement_step() as job:
        if profile.needs_twin(job):
            wait = capacity.queue_for_twin(job)
            if not (wait and capacity.take_own_service(job, wait[0])):
                return wait
    raise AirflowSkipException("The summary is there, or the live service is profiled.")


class GpuTrigger(EndingTrigger):
    def __init__(self, caller: str, lease_id: int, deadline: float | None = None) -> None:
        super().__init__(caller)
        self.lease_id, self.deadline = lease_id, deadline

    def arguments(self) -> dict[str, Any]:
        return {"lease_id": self.lease_id, "deadline": self.deadline}

    async def pause(self) -> None:
        async for _ in LeaseTrigger(self.lease_id, self.deadline).run():
            pass

    def poke(self) -> PokeReturnValue:
        if lease_id := _queue_for_gpus():
            self.lease_id = lease_id
        return PokeReturnValue(not lease_id)


class TwinGpuTrigger(GpuTrigger):
    def poke(self) -> PokeReturnValue:
        if wait := _queue_for_twin():
            self.lease_id, self.deadline = wait[0], wait[1].timestamp()
        return PokeReturnValue(not wait)


class LeaseTrigger(BaseTrigger):
    """Fires when the lease no longer waits, or at the deadline.

    Tasks that an earlier release deferred have it as their trigger, and resume in `execute`.
    """

    def __init__(self, lease_id: int, deadline: float | None = None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.lease_id, self.deadline = lease_id, deadline

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"lease_id": self.lease_id, "deadline": self.deadline}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        interval = max(load_settings().poll_seconds, 1)
        while self.deadline is None or time.time() < self.deadline:
            await asyncio.sleep(interval)  # first, so that the shared look is newer than this lease
            try:
                if self.lease_id not in await asyncio.shield(
                    _still_waiting(int(time.monotonic() / interval))
                ):
                    break
            except TransientError as error:
                self.log.warning("%s", error)
            _yield_gpus_meanwhile()
        yield TriggerEvent({"lease_id": self.lease_id})


@lru_cache(maxsize=1)
def _still_waiting(_tick: int) -> asyncio.Task[set[int]]:
    """One look at the registry for all the triggers of a triggerer, however long the queue is."""
    return asyncio.create_task(asyncio.to_thread(lambda: leases.advance(triggerer_registry())))


def _yield_gpus_meanwhile() -> None:
    """One step at a time in a triggerer. No trigger waits for it, so a slow cluster holds up no grant."""

    async def step() -> None:
        try:
            await sync_to_async(lambda: sleep.yield_gpus(connect()), thread_sensitive=False)()
        except Exception:
            log.exception("No GPUs could be freed this time")
        await asyncio.sleep(_YIELD_SECONDS)

    if not _yielding:
        _yielding.add(task := asyncio.create_task(step()))
        task.add_done_callback(_yielding.discard)


@cache
def triggerer_registry() -> Registry:
    settings = load_settings()
    return Registry(settings.registry_url, settings.limits)

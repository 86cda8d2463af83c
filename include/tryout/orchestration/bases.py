"""An adapter's wait for its base, which stands in the queue for it."""

import asyncio
from typing import Any

from airflow.sdk import Context, PokeReturnValue

from tryout.domain.errors import TransientError
from tryout.domain.lifecycle import Stage, Status
from tryout.orchestration.deferring import EndingTrigger
from tryout.orchestration.queueing import GpuSensor
from tryout.orchestration.runs import stage
from tryout.orchestration.starting import start_run
from tryout.registry.database import Registry
from tryout.registry.records import ids_with_status
from tryout.settings import load_settings
from tryout.workflows import bases


class GpuOrBaseSensor(GpuSensor):
    """A shared adapter finds its base, or has one made, and waits for that. It has no deadline."""

    def execute(self, context: Context, event: Any = None) -> None:
        with stage(Stage.QUEUE) as job:
            if job.record.is_shared:
                base_id = bases.find_base(job, start_run)
                if bases.base_serves(job):
                    return
        if job.record.is_shared:
            self.hand_over(BaseServesTrigger, adapter_id=job.record.submission_id, base_id=base_id)
        super().execute(context, event)


class BaseServesTrigger(EndingTrigger):
    def __init__(self, caller: str, adapter_id: str, base_id: str) -> None:
        super().__init__(caller)
        self.adapter_id, self.base_id = adapter_id, base_id

    def arguments(self) -> dict[str, Any]:
        return {"adapter_id": self.adapter_id, "base_id": self.base_id}

    async def pause(self) -> None:
        """One small read a look, since a whole sweep may wait for hours."""
        settings = load_settings()
        while True:
            await asyncio.sleep(max(settings.poll_seconds, 1))
            try:
                pending = await asyncio.to_thread(
                    lambda: ids_with_status(Registry(settings.registry_url, settings.limits), Status.PENDING)
                )
                if not {self.adapter_id, self.base_id} <= pending:
                    return
            except TransientError as error:
                self.log.warning("%s", error)

    def poke(self) -> PokeReturnValue:
        with stage(Stage.QUEUE) as job:
            return PokeReturnValue(bases.base_serves(job))

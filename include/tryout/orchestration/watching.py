"""Start the upkeep DAGs when the registry has work for them, and not by the clock."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import AsyncIterator
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar

from airflow.sdk import Asset, AssetWatcher
from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from tryout.domain.errors import TryoutError
from tryout.domain.events import AnyEvent
from tryout.domain.lifecycle import PUBLISH_DAG, Run
from tryout.orchestration.queueing import triggerer_registry
from tryout.orchestration.starting import start_run
from tryout.registry import outbox
from tryout.registry.database import Registry
from tryout.services import Services
from tryout.settings import Settings, load_settings
from tryout.workflows import publish, ranking, retire

_LONGEST_REST_SECONDS = 600
_OVERDUE = timedelta(minutes=3)


class WorkTrigger(BaseEventTrigger):
    """Fires when it finds work, and then rests, so that one run takes all that comes meanwhile."""

    look_seconds: ClassVar[float]
    rest_seconds: ClassVar[float]

    @abstractmethod
    def work(self, registry: Registry, settings: Settings) -> set[str]:
        """Runs in a thread. It gives the same words for as long as no run gets anywhere."""

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{type(self).__module__}.{type(self).__name__}", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        settings, announced = load_settings(), set[str]()
        patience, again = self.rest_seconds, 0.0
        while True:
            try:
                work = await asyncio.to_thread(lambda: self.work(triggerer_registry(), settings))
            except TryoutError as error:
                self.log.warning("%s", error)
                work = set()
            if work and (work != announced or time.monotonic() >= again):
                # The same work again means that its run died or cannot do it, so ask ever less often.
                patience = (
                    min(2 * patience, _LONGEST_REST_SECONDS) if work == announced else self.rest_seconds
                )
                announced, again = work, time.monotonic() + patience
                yield TriggerEvent({"found_at": datetime.now(UTC).isoformat()})
                await asyncio.sleep(self.rest_seconds)
            else:
                announced = work
                await asyncio.sleep(self.look_seconds)


class PublishTrigger(WorkTrigger):
    # No event waits as long as it could for a schedule of every minute.
    look_seconds, rest_seconds = 2, 55

    def work(self, registry: Registry, settings: Settings) -> set[str]:
        return publish.work_waiting(registry, settings)


class RetireTrigger(WorkTrigger):
    look_seconds = rest_seconds = 600

    def work(self, registry: Registry, settings: Settings) -> set[str]:
        return retire.work_waiting(registry, settings)


class RefitTrigger(WorkTrigger):
    look_seconds, rest_seconds = 10, 60

    def work(self, registry: Registry, settings: Settings) -> set[str]:
        return {"votes"} if ranking.is_refit_due(registry, settings) else set()


def watched_by(trigger: type[WorkTrigger], name: str) -> Asset:
    return Asset(name, watchers=[AssetWatcher(name=name, trigger=trigger())])


def publish_schedule() -> Asset | str | None:
    if "publish_schedule" in (settings := load_settings()).model_fields_set:
        return settings.publish_cron
    return watched_by(PublishTrigger, "tryout_unsent_events")


def retire_schedule() -> Asset | str | None:
    if "retire_schedule" in (settings := load_settings()).model_fields_set:
        return settings.retire_cron
    return watched_by(RetireTrigger, "tryout_retirement_work")


def start_overdue_publishing(services: Services) -> None:
    """For `reconcile`, in case no watcher runs. The id keeps runs from piling up on a paused DAG."""
    if "publish_schedule" in services.settings.model_fields_set:
        return
    registry, now = services.registry, datetime.now(UTC)
    waiting: list[AnyEvent] = [
        *outbox.unsent(registry, publish.ASSETS),
        *outbox.unsent_evaluations(registry, publish.ASSETS_FOR_EVALUATIONS),
    ]
    if (oldest := min((event.at for event in waiting), default=now)) < now - _OVERDUE:
        start_run(Run(PUBLISH_DAG, f"overdue__{oldest.isoformat()}", now, "airflow"), {})

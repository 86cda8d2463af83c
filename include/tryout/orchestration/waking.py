"""Start a run of `wake_submission` for each sleeper that is asked for.

Whoever asks only writes to the registry, so `tryout serve` needs no access to Airflow.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.sdk import Asset, AssetWatcher, task
from airflow.sdk.exceptions import AirflowSkipException
from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from tryout.domain.errors import TransientError
from tryout.domain.fields import parse_input
from tryout.domain.requests import WakeRequest
from tryout.orchestration.connections import connect
from tryout.orchestration.queueing import triggerer_registry
from tryout.orchestration.runs import current_conf, current_run, skip_if_cleared, skip_if_outdated
from tryout.registry import attempts, sleep

_LOOK_SECONDS = 1
_AGAIN_SECONDS = 120  # in case its event was lost, or its run died before it had begun


class WakeTrigger(BaseEventTrigger):
    """Fires for one sleeper at a time, as Airflow makes one run of all the events that it finds together."""

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        announced, again = None, 0.0
        while True:
            try:
                first = await asyncio.to_thread(lambda: sleep.next_to_wake(triggerer_registry()))
            except TransientError as error:
                self.log.warning("%s", error)
            else:
                if first and (first != announced or time.monotonic() > again):
                    again = time.monotonic() + _AGAIN_SECONDS
                    yield TriggerEvent({"submission_id": first})
                announced = first
            await asyncio.sleep(_LOOK_SECONDS)


def wake_requests() -> Asset:
    watcher = AssetWatcher(name="tryout_registry", trigger=WakeTrigger())  # type: ignore[no-untyped-call]
    return Asset("tryout_wake_requests", watchers=[watcher])


@task
def begin_wake() -> str:
    """Start a new attempt for the sleeper that was named, or else asked for first."""
    services, request = connect(), parse_input(WakeRequest, current_conf())
    if attempts.find(services.registry, current_run()) is None:
        if request.submission_id:
            skip_if_outdated(services, request.submission_id)
        else:
            skip_if_cleared()
    if attempt := sleep.begin_wake(services.registry, current_run(), request.submission_id):
        return attempt.submission_id
    raise AirflowSkipException("No sleeper is asked for any more.")

"""The sensors and triggers of Tryout's own runs. `ending.py` says why a trigger ends its task."""

import asyncio
import time
from abc import abstractmethod
from collections.abc import Callable
from datetime import timedelta
from pkgutil import resolve_name
from typing import Any, NoReturn

from airflow.providers.standard.decorators.sensor import DecoratedSensorOperator
from airflow.sdk import BaseSensorOperator, Context, PokeReturnValue
from airflow.sdk.bases.decorator import task_decorator_factory

from tryout.orchestration.ending import BaseEndingTrigger, defer_to, end_in_worker
from tryout.orchestration.runs import Caller, current_caller, on_behalf_of
from tryout.settings import load_settings

_LONGEST_PAUSE_SECONDS = 15


class EndingTrigger(BaseEndingTrigger):
    """`caller` is its task's `Caller`, as JSON. So `stage` and `current_run` work in `poke`."""

    def __init__(self, caller: str) -> None:
        super().__init__()
        self.caller = caller

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """What its constructor takes besides `caller`."""

    def serialize(self) -> tuple[str, dict[str, Any]]:
        path, arguments = super().serialize()
        return path, {"caller": self.caller, **arguments}

    def _poke(self) -> PokeReturnValue:
        with on_behalf_of(Caller.model_validate_json(self.caller)):
            return self.poke()


class DeferringSensor(BaseSensorOperator):
    """Looks once in a worker, and leaves the rest to an `EndingTrigger`.

    It honours `timeout`, but not Airflow's default for that, which would turn away a model in a long queue.
    """

    def __init__(self, *, timeout: timedelta | float | None = None, **kwargs: Any) -> None:
        super().__init__(timeout=timeout, **kwargs)
        self._given_timeout = None if timeout is None else timedelta(seconds=self.timeout)

    def hand_over(
        self, trigger: Callable[..., EndingTrigger], timeout: timedelta | None = None, **arguments: Any
    ) -> NoReturn:
        """`timeout` is a backstop, which holds whatever the sensor was given."""
        defer_to(self, trigger(current_caller().model_dump_json(), **arguments), timeout, self._given_timeout)

    def fail_at_once(self, context: Context, event: dict[str, str] | str) -> None:
        end_in_worker(event)


class PokingTrigger(EndingTrigger):
    """Calls the function of a `deferring_sensor`, ever less often."""

    def __init__(self, caller: str, sensor: str) -> None:
        super().__init__(caller)
        self.sensor, self._began = sensor, time.monotonic()

    def arguments(self) -> dict[str, Any]:
        return {"sensor": self.sensor}

    async def pause(self) -> None:
        tenth = (time.monotonic() - self._began) / 10
        await asyncio.sleep(max(min(tenth, _LONGEST_PAUSE_SECONDS), load_settings().poll_seconds, 1))

    def poke(self) -> PokeReturnValue:
        result: PokeReturnValue = resolve_name(self.sensor).function()
        return result


class _DecoratedSensor(DeferringSensor, DecoratedSensorOperator):
    def poke(self, context: Context) -> PokeReturnValue | bool:
        if not (result := super().poke(context)):
            sensor = f"{self.python_callable.__module__}:{self.python_callable.__name__}"
            self.hand_over(PokingTrigger, self._given_timeout or timedelta(days=30), sensor=sensor)
        return result


def deferring_sensor(poke: Callable[[], PokeReturnValue]) -> Callable[[], Any]:
    """Makes a task that waits for another run. The triggerer imports `poke`, so it cannot be in a DAG's file.

    The other run's own deadlines bound the wait, so with no `timeout` a month is only a backstop.
    """
    decorated: Any = task_decorator_factory(
        poke, multiple_outputs=False, decorated_operator_class=_DecoratedSensor
    )
    return decorated  # type: ignore[no-any-return]

"""Make many calls to one server: keep it busy, try again what may pass, and notice when it is gone."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from tryout.clients.inference import Http, StatusError, new_http
from tryout.domain.errors import InferenceError, TransientError
from tryout.domain.thinking import NoAnswerError

T = TypeVar("T")
Call = Callable[[Http, int], Awaitable[T]]
Keep = Callable[[list[tuple[int, T | InferenceError]]], None]

FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 32  # times the first
_TRIES = 4
_TRIES_WHEN_BUSY = 14  # over a minute in all, which is how long most rate limits last
_LONGEST_TOLD = 300  # seconds of Retry-After while nothing succeeds; a quota for the day is not waited out
_SLOW_FAILURE = 60  # seconds; such a call is not tried again
_FAILURES_IN_A_ROW = 8
_STAGGER = 0.001  # connections that all open at once overflow a small server's backlog


class ServerDownError(TransientError):
    """The server answers nothing. What it did answer has been kept."""


def call_all(
    numbers: Sequence[int],
    call: Call[T],
    keep: Keep[T],
    concurrency: int,
    patience: float | None = None,
    known_good: int | None = None,
) -> None:
    """`keep` runs in a thread, one call at a time, with all that has arrived since its last.

    `patience` limits the server's silence and not each call, which may wait long in a slow server's queue.
    `known_good` worked in an earlier run, which may have left only the numbers that never will.
    """
    if numbers:
        asyncio.run(_Calls(numbers, call, keep, patience, known_good).run(concurrency))


@dataclass
class _Calls(Generic[T]):
    numbers: Sequence[int]
    call: Call[T]
    keep: Keep[T]
    patience: float | None
    last_good: int | None
    arrived: list[tuple[int, T | InferenceError]] = field(default_factory=list)
    news: asyncio.Event = field(default_factory=asyncio.Event)
    successes: int = 0
    failures_in_a_row: int = 0

    async def run(self, concurrency: int) -> None:
        calling = asyncio.create_task(self._call_all(concurrency))
        calling.add_done_callback(lambda _: self.news.set())
        try:
            while self.arrived or not calling.done():
                if not self.arrived:
                    await self._wait_for_news()
                batch, self.arrived = self.arrived, []
                if batch:
                    await asyncio.to_thread(self.keep, batch)
            calling.result()
        finally:
            calling.cancel()
            await asyncio.gather(calling, return_exceptions=True)

    async def _wait_for_news(self) -> None:
        self.news.clear()
        try:
            async with asyncio.timeout(self.patience):
                await self.news.wait()
        except TimeoutError:
            raise ServerDownError(f"no reply at all for {self.patience:g} s") from None

    async def _call_all(self, concurrency: int) -> None:
        waiting = iter(self.numbers)

        async def work(http: Http, delay: float) -> None:
            await asyncio.sleep(delay)
            for number in waiting:
                found = await self._with_retries(http, number)
                self.arrived.append((number, found))
                self.news.set()
                if self.failures_in_a_row == min(_FAILURES_IN_A_ROW, len(self.numbers)):
                    await self._check_server(http)

        try:
            async with new_http() as http, asyncio.TaskGroup() as workers:
                for place in range(min(concurrency, len(self.numbers))):
                    workers.create_task(work(http, place * _STAGGER))
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

    async def _with_retries(self, http: Http, number: int) -> T | InferenceError:
        tries = pauses = waited = 0
        successes = self.successes
        while True:
            started = time.monotonic()
            if not _is_failure(found := await self._once(http, number)):
                return found
            status, told = (found.status, found.retry_after) if isinstance(found, StatusError) else (500, 0)
            # To be told to wait while others are served is no failure. The pause lightens the load.
            tries = 0 if status in (429, 503) and self.successes > successes else tries + 1
            most = _TRIES_WHEN_BUSY if status == 429 else _TRIES if status >= 500 or status == 408 else 1
            waited = waited + told if tries else 0
            if tries >= most or waited > _LONGEST_TOLD or time.monotonic() - started > _SLOW_FAILURE:
                self.failures_in_a_row += 1
                return found
            successes = self.successes
            pause = FIRST_PAUSE * min(2**pauses, _LONGEST_PAUSE) * random.uniform(0.75, 1.25)
            await asyncio.sleep(told + pause)
            pauses += 1

    async def _once(self, http: Http, number: int) -> T | InferenceError:
        found: T | InferenceError
        try:
            found = await self.call(http, number)
        except InferenceError as error:
            found = error
        if not _is_failure(found):
            self.successes, self.failures_in_a_row, self.last_good = self.successes + 1, 0, number
        return found

    async def _check_server(self, http: Http) -> None:
        """A run of bad items looks like a dead server, so ask what it answered before, or far-off ones."""
        successes, far_off = self.successes, {self.numbers[-1], self.numbers[len(self.numbers) // 2]}
        probes = far_off if self.last_good is None else {self.last_good}
        found = await asyncio.gather(*(self._once(http, number) for number in probes))
        if self.successes == successes:
            raise ServerDownError(str(found[0]))


def _is_failure(found: object) -> bool:
    """A model that only thought has a working server, and would do the same again."""
    return isinstance(found, InferenceError) and not isinstance(found, NoAnswerError)

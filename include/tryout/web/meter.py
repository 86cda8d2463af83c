"""Count a server's requests in memory, and tell the registry in the background."""

import asyncio
import logging
import time
from collections import defaultdict
from contextlib import suppress
from functools import partial

from fastapi.concurrency import run_in_threadpool

from tryout.domain.errors import TryoutError
from tryout.domain.usage import Counts
from tryout.registry.database import Registry
from tryout.registry.usage import REPORT_SECONDS, note_requests
from tryout.replies.forwarding.tally import Tally

log = logging.getLogger(__name__)

_QUIET_SECONDS = 2 * REPORT_SECONDS
_LONGEST_USE_SECONDS = 3600  # or an app that stops reading its stream could hold a GPU for ever


class Meter:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._running: dict[Tally, tuple[str, float]] = {}
        self._ended: defaultdict[str, Counts] = defaultdict(Counts)
        self._reported_at: dict[str, float] = {}
        self._has_news = asyncio.Event()
        self._reporter: asyncio.Task[None] | None = None

    def begin(self, submission_id: str) -> Tally:
        """Call it from the request's own task, which ends when the last byte of the reply is sent."""
        tally = Tally()
        if request := asyncio.current_task():
            self._running[tally] = (submission_id, time.monotonic())
            request.add_done_callback(partial(self._end, tally))
            if self._reporter is None or self._reporter.done():
                self._has_news = asyncio.Event()
                self._reporter = asyncio.create_task(self._keep_reporting())
            elif self._reported_at.get(submission_id, 0) < time.monotonic() - _QUIET_SECONDS:
                self._has_news.set()  # it may be about to be put to sleep
        return tally

    async def report(self) -> None:
        """What cannot be written is kept for the next time."""
        oldest = time.monotonic() - _LONGEST_USE_SECONDS
        in_flight = {name for name, began in self._running.values() if began > oldest}
        ended, self._ended = self._ended, defaultdict(Counts)
        self._reported_at |= dict.fromkeys([*in_flight, *ended], time.monotonic())
        try:
            if in_flight or ended:
                await run_in_threadpool(note_requests, self._registry, ended, in_flight)
        except TryoutError as error:
            log.warning("Usage could not be reported: %s", error)
            for submission_id, counts in ended.items():
                self._ended[submission_id] += counts

    def _end(self, tally: Tally, _request: object) -> None:
        self._ended[self._running.pop(tally)[0]] += tally.counts

    async def _keep_reporting(self) -> None:
        while self._running or self._ended:
            self._has_news.clear()
            await self.report()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._has_news.wait(), REPORT_SECONDS)

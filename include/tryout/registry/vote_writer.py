"""Commit a server's battles and votes together, on one connection, while they keep coming."""

import threading
import time
from concurrent.futures import Future
from queue import Empty, SimpleQueue
from typing import Any

from tryout.domain.errors import PermanentError, TryoutError
from tryout.registry.database import Registry
from tryout.registry.votes import Entry, write

_MOST_AT_ONCE = 200
_IDLE_SECONDS = 1

_Waiting = tuple[Entry, Future[Any]]


class VoteWriter:
    def __init__(self, registry: Registry) -> None:
        self._registry, self._queue = registry, SimpleQueue[_Waiting]()
        self._lock, self._is_running = threading.Lock(), False

    def submit(self, entry: Entry) -> Future[Any]:
        """It has its result only once that is committed."""
        future = Future[Any]()
        future.set_running_or_notify_cancel()  # a caller who leaves cannot take it back
        with self._lock:
            self._queue.put((entry, future))
            if not self._is_running:
                threading.Thread(target=self._run, name="votes", daemon=True).start()
                self._is_running = True
        return future

    def _run(self) -> None:
        while batch := self._next_batch():
            try:
                with self._registry.on_one_connection() as registry:
                    while batch:
                        began = time.monotonic()
                        _commit(registry, batch)
                        if not self._queue.empty():  # SQLite's other writers get in only through a gap
                            time.sleep(min((time.monotonic() - began) / 3, 0.02))
                        batch = self._next_batch()
                    return
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)

    def _next_batch(self) -> list[_Waiting]:
        """Empty if the thread is to end. The next entry then starts another."""
        try:
            batch = [self._queue.get(timeout=_IDLE_SECONDS)]
        except Empty:
            with self._lock:
                self._is_running = not self._queue.empty()
                if not self._is_running:
                    return []
            batch = []
        while len(batch) < _MOST_AT_ONCE and not self._queue.empty():
            batch.append(self._queue.get())
        return batch


def _commit(registry: Registry, batch: list[_Waiting]) -> None:
    try:
        results = write(registry, [entry for entry, _ in batch])
    except PermanentError as error:
        if len(batch) > 1:  # what the database refuses of one must not fail the others
            for waiting in batch:
                _commit(registry, [waiting])
            return
        results = [error]
    for (_, future), result in zip(batch, results, strict=True):
        if isinstance(result, TryoutError):
            future.set_exception(result)
        else:
            future.set_result(result)

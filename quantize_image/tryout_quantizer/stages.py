"""Concurrency: a map that runs ahead of its consumer by a bounded amount, and a call in the background."""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def mapped_ahead(
    work: Callable[[Item], Result], items: Iterable[Item], *, threads: int, ahead: int
) -> Iterator[Iterator[Result]]:
    """Results in the items' order, with at most `ahead` of them started and not yet taken.

    `items` is consumed by a thread of its own, so chained stages all run at the same time.
    """
    started: queue.SimpleQueue[Future[Result] | BaseException | None] = queue.SimpleQueue()
    room = threading.Semaphore(ahead)
    pool = ThreadPoolExecutor(threads)

    def feed() -> None:
        try:
            for item in items:
                room.acquire()
                started.put(pool.submit(work, item))  # raises once the pool is shut down
            started.put(None)
        except BaseException as error:
            started.put(error)

    def results() -> Generator[Result, None, None]:
        while (entry := started.get()) is not None:
            if isinstance(entry, BaseException):
                raise entry
            result = entry.result()
            room.release()
            yield result

    threading.Thread(target=feed, daemon=True).start()
    try:
        yield results()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
        room.release()


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """On a thread that nothing waits for at exit."""
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def map_at_once(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """For small requests, whose cost is their latency."""
    with mapped_ahead(work, items, threads=16, ahead=32) as results:
        return list(results)

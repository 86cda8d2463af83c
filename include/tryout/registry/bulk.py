"""Large writes in short transactions, so that no reply or vote waits long for the registry's one lock."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from sqlalchemy.orm import Session

from tryout.registry.database import Registry

Item = TypeVar("Item")

ROWS_A_TURN = 1000

# SQLite has no queue: whoever waits asks again, at most 100 ms apart, so the pause must be longer.
_PAUSE_SECONDS = 0.15
_SHORT_SECONDS = 0.1


class _Turns:
    """Shared by a process's bulk writers, or one's pause would be filled by another."""

    lock = threading.Lock()
    ended = 0.0
    held = 0.0  # seconds since the last pause


@contextmanager
def turn(registry: Registry) -> Iterator[Session]:
    """One transaction of a bulk write. It first leaves a pause, if those just before it took long."""
    with _Turns.lock:
        rest = _Turns.ended + _PAUSE_SECONDS - time.monotonic()
        if rest <= 0 or _Turns.held > _SHORT_SECONDS:
            time.sleep(max(rest, 0))
            _Turns.held = 0
        began = time.monotonic()
        try:
            with registry.writing() as session:
                yield session
        finally:
            _Turns.ended = time.monotonic()
            _Turns.held += _Turns.ended - began


def in_turns(registry: Registry, step: Callable[[Session], int]) -> int:
    """Repeat a step until it says that it found no rows. Give their number in all."""
    total = 0
    while True:
        with turn(registry) as session:
            if not (rows := step(session)):
                return total
        total += rows


def pieces(items: Sequence[Item], size: int = ROWS_A_TURN) -> Iterator[Sequence[Item]]:
    return (items[start : start + size] for start in range(0, len(items), size))

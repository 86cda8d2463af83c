"""Bring sleepers back into the arena while people vote. The one that has slept longest goes first."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from tryout.arena.battles import contenders
from tryout.domain.errors import ConflictError, WakeFailedError
from tryout.domain.record import Record
from tryout.registry import leases, wakes
from tryout.registry.database import Registry
from tryout.registry.records import sleepers_in_line
from tryout.settings import Settings

_ACTOR = "the arena"
ENOUGH_SLEEPERS = 50


def wake_next(registry: Registry, settings: Settings) -> list[str]:
    """All others go first, and each GPU changes hands at most once in a turn."""
    pause = timedelta(seconds=settings.arena_turn_seconds) / settings.gpu_capacity
    if not wakes.are_quiet_since(registry, datetime.now(UTC) - pause) or leases.submissions_wait(registry):
        return []
    return wake_some(registry, settings, first_in_line(registry, settings), 1)


def first_in_line(registry: Registry, settings: Settings) -> list[Record]:
    """Enough sleepers to choose from. By default they are kept for ever, so there can be very many."""
    found: list[Record] = []
    for piece in sleepers_in_line(registry, ENOUGH_SLEEPERS):
        found += contenders(piece, settings.min_family_friendly_score).values()
        if len(found) >= ENOUGH_SLEEPERS:
            break
    return found


def wake_some(registry: Registry, settings: Settings, records: Sequence[Record], count: int) -> list[str]:
    """Give the ids of up to so many that are on their way. Those that were waking already count."""
    fit = contenders([record for record in records if record.asleep], settings.min_family_friendly_score)
    woken: list[str] = []
    for record in sorted(fit.values(), key=lambda record: (not record.waking, record.events[-1].at)):
        if len(woken) < count:
            try:
                wakes.wake(registry, record.submission_id, _ACTOR, "It is its turn in the arena.")
            except (ConflictError, WakeFailedError):
                continue
            woken.append(record.submission_id)
    return woken

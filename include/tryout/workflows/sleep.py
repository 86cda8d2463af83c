"""Free GPUs for the submissions that wait: put unused models to sleep, and delete their services."""

import logging
from datetime import UTC, datetime, timedelta

from tryout.domain.names import MEASUREMENT_LABEL, SUBMISSION_LABEL
from tryout.hosting.shared import withdraw
from tryout.registry import leases, sleep, usage
from tryout.registry.database import Registry
from tryout.services import Services
from tryout.settings import Settings
from tryout.workflows.draining import draining
from tryout.workflows.engine_use import read_engines

log = logging.getLogger(__name__)


def yield_gpus(services: Services) -> None:
    """One step, which waits for nothing. It is taken again and again while a submission waits."""
    put_idle_to_sleep(services.registry, services.settings)
    release_yielded(services)


def put_idle_to_sleep(registry: Registry, settings: Settings) -> list[str]:
    if not (settings.sleep and leases.submissions_wait(registry)):
        return []
    sleep.stop_twins(registry)
    # Use that only an engine shows is dated by the reading, so they are read often, and once more at the end.
    silent = read_engines(registry, older_than=min((settings.idle_seconds or 0) / 10, 30))
    if due := sleep.due_to_sleep(registry, _maybe_overloaded(registry, silent)):
        silent |= read_engines(registry, due)
        if asleep := sleep.put_to_sleep(registry, due, _maybe_overloaded(registry, silent)):
            log.info("Asleep: %s", ", ".join(asleep))
        return asleep
    if leases.is_short(registry):
        sleep.bench_one(registry, timedelta(seconds=settings.arena_turn_seconds))
    return []


def _maybe_overloaded(registry: Registry, silent: set[str]) -> set[str]:
    """Direct callers can be why an engine no longer gives its counters, so for a while it is in use."""
    lately = datetime.now(UTC) - registry.limits.measuring_wait
    engines = usage.engines(registry) if silent else []
    return silent & {engine.submission_id for engine in engines if engine.read_at and engine.read_at > lately}


def release_yielded(services: Services) -> None:
    """Ask sleepers' services and stopped twins to go, and release the GPUs of those that have gone."""
    registry = services.registry
    if not (ended := leases.ended(registry)):
        return
    yielded, busy = sleep.sleepers(registry), draining(registry)
    for lease_id, labels in ended.items():
        is_due = MEASUREMENT_LABEL in labels or labels[SUBMISSION_LABEL] in yielded - busy
        if is_due and not services.cluster.delete_workloads(labels):
            leases.release(registry, [lease_id])
            withdraw(services, labels)

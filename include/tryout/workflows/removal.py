"""Delete workloads and artifacts, and confirm that they are gone."""

import logging
from collections.abc import Callable, Mapping
from typing import TypeVar

from tryout.clients.waiting import wait_until
from tryout.domain.errors import TransientError
from tryout.hosting.shared import withdraw
from tryout.registry import artifacts, leases
from tryout.services import Services
from tryout.settings import Settings

log = logging.getLogger(__name__)

T = TypeVar("T")


def remove_workloads(services: Services, *label_sets: Mapping[str, str]) -> list[str]:
    """Delete the services and the pods, wait until they are gone, and only then release their GPUs.

    All are asked to go before any is waited for, so that one that is stuck holds up no other.
    An adapter has none of them, and is taken off its base.
    """
    freed = [
        lease_id
        for lease_id, held in leases.ended(services.registry).items()
        if any(labels.items() <= held.items() for labels in label_sets)
    ]
    found = delete_until_gone(
        services.settings,
        lambda: [name for labels in label_sets for name in services.cluster.delete_workloads(labels)],
    )
    leases.release(services.registry, freed)
    return found + [place for labels in label_sets for place in withdraw(services, labels)]


def delete_until_gone(settings: Settings, delete: Callable[[], list[str]]) -> list[str]:
    found, left = delete_and_wait(delete, settings.delete_timeout_seconds, settings.poll_seconds)
    if left:
        raise TransientError(
            f"Still there {settings.delete_timeout_seconds:g} s after deletion: {', '.join(left)}. "
            "Look for a finalizer that holds it."
        )
    return found


def delete_and_wait(
    delete: Callable[[], list[T]], seconds: float, interval: float
) -> tuple[list[T], list[T]]:
    """`delete` asks for things to go, and gives those that it found. Give the first found, and those left."""
    if not (found := delete()):
        return [], []
    log.info("Deleting %s", ", ".join(map(str, found)))
    return found, [] if wait_until(lambda: not delete(), seconds, interval) else delete()


def delete_artifact(services: Services, uri: str) -> int:
    if count := services.store.delete_folder(uri):
        log.info("Deleted %d files under %s", count, uri)
    artifacts.forget(services.registry, uri)
    return count

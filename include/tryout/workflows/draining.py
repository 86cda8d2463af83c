"""Let the service of a sleeper, or of a target that an alias has left, finish the replies that it had begun.

Its status may change at once. Only the service's deletion waits, for as long as some server reports a
request that is still in flight there.
"""

from collections.abc import Iterable
from datetime import timedelta
from time import sleep

from tryout.domain.lifecycle import Stage
from tryout.hosting.kinds import goes_through
from tryout.registry import submission_log
from tryout.registry.alias_holds import lately_used
from tryout.registry.database import Registry
from tryout.registry.records import get_record
from tryout.registry.sleep import falling_asleep
from tryout.services import Services

# Servers report every two seconds. The rest is for one that is busy, and for clocks that differ.
QUIET_TIME = timedelta(seconds=15)
# They hear of a sleep within a second, and report a quiet model's first request at once.
SLEEPERS_QUIET_TIME = timedelta(seconds=8)


def draining(registry: Registry) -> set[str]:
    """The submissions whose services must stay for now."""
    used = lately_used(registry, QUIET_TIME) | falling_asleep(registry, SLEEPERS_QUIET_TIME)
    return {name for name in used if goes_through(get_record(registry, name), Stage.DEPLOY)}


def has_drained(services: Services, submission_id: str) -> bool:
    """For a sensor. Until it has, the submission's log says why nothing happens."""
    if is_draining := submission_id in draining(services.registry):
        news = "Its service stays until the replies that it began, for an alias or before it slept, are over."
        submission_log.write(services.registry, submission_id, "alias", news)
    return not is_draining


def wait_until_drained(services: Services, submission_ids: Iterable[str]) -> None:
    """The last guard before a deletion. Tasks ask `has_drained` first, and so hold no worker here."""
    names = set(submission_ids)
    while names & draining(services.registry):
        sleep(1)

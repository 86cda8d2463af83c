"""What a new submission may name as its suites and its baseline."""

from tryout.domain.errors import NotFoundError
from tryout.domain.suites import BUILT_IN
from tryout.registry import suites
from tryout.registry.database import Registry
from tryout.registry.records import get_record


def objection_to_suite(registry: Registry, name: str) -> str | None:
    return None if name == BUILT_IN or suites.find(registry, name) else str(suites.no_such(name))


def objection_to_baseline(registry: Registry, name: str) -> str | None:
    """Any status will do: its replies may be stored, or it may serve by the time they are needed."""
    try:
        record = get_record(registry, name)
    except NotFoundError as error:
        return str(error)
    return (
        f"{record.submission_id} is a reward model, and answers no suite" if record.is_reward_model else None
    )

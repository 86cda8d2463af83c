"""What differs between the ways to serve a submission."""

from typing import Protocol

from tryout.clients import inference
from tryout.clients.readiness import Readiness
from tryout.domain.errors import ConflictError
from tryout.domain.export import Export
from tryout.domain.lifecycle import Stage, Status
from tryout.domain.patches import Resource
from tryout.domain.record import Record
from tryout.domain.reply_targets import ReplyTarget, RewardTarget
from tryout.domain.submission import RANDOM
from tryout.registry.database import Registry
from tryout.registry.records import get_record
from tryout.services import Directory, Job
from tryout.settings import Settings


class Hosting(Protocol):
    """The defaults suit an InferenceService that takes no GPU.

    Removal is the same for all: `remove_workloads` finds whatever `apply` makes by the job's labels.
    """

    stages: tuple[
        Stage, ...
    ]  # that an attempt goes through after it is registered; the others' tasks do nothing
    has_service: bool = True  # an InferenceService of its own

    def gpus_needed(self, record: Record, settings: Settings) -> int:
        """With 0 it takes no lease."""
        return 0

    def apply(self, job: Job) -> None:
        """Bring it up. A second call changes nothing."""

    def is_applied(self, job: Job) -> bool:
        service = job.services.cluster.get_service(job.service_name)
        return service is not None and "deletionTimestamp" not in service["metadata"]

    def readiness(self, job: Job) -> Readiness:
        return job.services.cluster.readiness(job.service_name)

    def report(self, job: Job) -> str:
        """What helps to tell why it is not ready."""
        return job.services.cluster.predictor_report(job.service_name)

    async def probe(self, http: inference.Http, record: Record, url: str, seconds: float) -> str | None:
        """Why it does not answer at its ready address, or None if it does."""
        return await inference.probe(http, url, seconds)

    def is_outdated(self, job: Job, service: Resource) -> bool:
        """Whether its running service must be replaced."""
        return False

    def reply_target(self, directory: Directory, record: Record, url: str) -> ReplyTarget:
        """`url` is its ready address, which the record does not have until it is deployed."""

    def is_greedy(self, registry: Registry, record: Record) -> bool:
        """Whether asking it again would give the same reply."""

    def objection_as_member(self, directory: Directory, record: Record) -> str | None:
        """Why a blend may not have it."""
        return None

    def export(self, record: Record, settings: Settings) -> Export:
        raise ConflictError(f"{record.submission_id} is a {record.submission_type}, with no files.")


def deployed_record(directory: Directory, submission_id: str) -> Record:
    record = get_record(directory.registry, submission_id)
    if record.status != Status.DEPLOYED:
        raise ConflictError(f"{submission_id} is {record.status}. Only a deployed submission answers.")
    return record


def reward_target(directory: Directory, record: Record) -> RewardTarget | None:
    """The reward model that picks among its replies."""
    if record.reward_model is None or record.reward_model == RANDOM:
        return None
    reward_model = deployed_record(directory, record.reward_model)
    return RewardTarget(
        submission_id=reward_model.submission_id,
        url=reward_model.service_url or "",
        has_chat_template=reward_model.facts.has_chat_template,
        context_tokens=reward_model.facts.context_tokens,
    )

"""A function: an OpenAI-style endpoint that someone else serves."""

from typing import cast

from pydantic import SecretStr

from tryout.domain.errors import RefusedError
from tryout.domain.lifecycle import Stage
from tryout.domain.record import Record
from tryout.domain.reply_targets import ModelTarget
from tryout.domain.submission import Function
from tryout.hosting.limits import token_limits
from tryout.hosting.protocol import Hosting, reward_target
from tryout.registry.database import Registry
from tryout.services import Directory, Job


class FunctionHosting(Hosting):
    stages = (Stage.STRESS,)
    has_service = False

    def apply(self, job: Job) -> None:
        """It has no service."""

    def reply_target(self, directory: Directory, record: Record, url: str) -> ModelTarget:
        function, reward_model = _function(record), reward_target(directory, record)
        if function.connection not in directory.settings.function_connections:
            raise RefusedError(f"{function.connection} is no longer listed in TRYOUT_FUNCTION_CONNECTIONS.")
        address, key = directory.function_address(function.connection)
        return ModelTarget(
            kind="function",
            submission_id=record.submission_id,
            url=address,
            model=function.language_model,
            rewarder=reward_model,
            api_key=SecretStr(key) if key else None,
            **token_limits(record, function.generation_params, function.reasoning_tokens or 0),
        )

    def is_greedy(self, registry: Registry, record: Record) -> bool:
        """Its top_k does not count, since that is not sent."""
        return _function(record).generation_params.temperature == 0

    def objection_as_member(self, directory: Directory, record: Record) -> str | None:
        _, key = directory.function_address(_function(record).connection)
        exposure = "which a blend's manifest would show to the cluster's readers"
        return f"{record.submission_id} has a key, {exposure}" if key else None


def _function(record: Record) -> Function:
    return cast(Function, record.request)

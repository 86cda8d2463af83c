"""An alias: a name that stays while the submission behind it changes."""

import re
from collections.abc import Collection
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from tryout.domain.errors import ConflictError, RefusedError
from tryout.domain.fields import Input
from tryout.domain.submission import RANDOM

# Every id has an underscore, so no alias can ever be one.
ALIAS_PATTERN = r"[a-z][a-z0-9-]{0,63}"

PROMOTED, ROLLED_BACK, REMOVED = "promoted", "rolled_back", "removed"


class Promotion(Input):
    submission_id: str = Field(max_length=64, description="A deployed submission's id, or another alias.")
    force: bool = Field(
        default=False,
        description="Promote it even if it is worse than the present target, or was last found silent.",
    )


class Alias(BaseModel):
    name: str
    submission_id: str = Field(description="Its target, which is always deployed.")
    previous_id: str | None = Field(description="Where a rollback goes.")
    owner: str
    moved_by: str
    moved_at: datetime
    rollback_by: str | None = Field(description="Who asked for a rollback that waits for a redeployment.")


class AliasMove(BaseModel):
    """Its webhook has no `status` or `sequence`, so that no receiver takes it for a change of status."""

    number: int = Field(description="It counts up, across all aliases.")
    alias: str
    action: str = Field(description=f"{PROMOTED}, {ROLLED_BACK} or {REMOVED}. More may be added.")
    submission_id: str | None = Field(description="The new target. Null if the alias was removed.")
    previous_id: str | None = Field(description="The target that it left. Null if the alias is new.")
    owner: str
    actor: str
    at: datetime

    def webhook_body(self) -> dict[str, Any]:
        data = self.model_dump(mode="json")
        return {"type": f"alias.{self.action}", "timestamp": data["at"], "data": data}


def is_alias_name(name: str) -> bool:
    return re.fullmatch(ALIAS_PATTERN, name) is not None


def check_alias_name(name: str) -> None:
    if name == RANDOM:
        raise RefusedError(f"{RANDOM} cannot be an alias, since a blend's reward_model takes that word.")
    if not is_alias_name(name):
        raise RefusedError(
            f"{name!r:.80} cannot be an alias. Use up to 64 lower-case letters, digits and hyphens, "
            "and begin with a letter. Only ids have underscores."
        )


def check_not_a_target(submission_id: str, aliases: Collection[str]) -> None:
    if aliases:
        raise ConflictError(
            f"{submission_id} must keep serving for {_named(aliases)}. "
            f"Promote another submission first, or run: tryout aliases remove {min(aliases)}"
        )


def check_not_kept(submission_id: str, aliases: Collection[str]) -> None:
    if aliases:
        raise ConflictError(
            f"{submission_id} is kept for a rollback of {_named(aliases)}. "
            f"To give that rollback up, run: tryout aliases forget {min(aliases)}"
        )


def _named(aliases: Collection[str]) -> str:
    return f"the alias{'es' * (len(aliases) > 1)} {', '.join(sorted(aliases))}"

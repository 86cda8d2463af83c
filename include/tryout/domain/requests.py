"""The confs of the DAGs that work on submissions that exist."""

from typing import Annotated

from pydantic import Field

from tryout.domain.fields import Input
from tryout.domain.names import SUBMISSION_ID_PATTERN


class SubmissionRequest(Input):
    submission_id: str = Field(
        max_length=64, title="Submission", description="Its id, as `tryout list` shows it, or an alias."
    )


class LifecycleRequest(SubmissionRequest):
    reason: str | None = Field(default=None, max_length=500, description="Kept in the submission's events.")


class WakeRequest(Input):
    submission_id: str | None = Field(
        default=None, max_length=64, title="Submission", description="The sleeper's id."
    )


class RetirementRequest(Input):
    dry_run: bool = Field(default=False, description="Say which models would be retired, and retire none.")


class PublishRequest(Input):
    retry_now: bool = Field(default=False, description="Try failing webhooks at once, whatever their pause.")


class ReconcileRequest(Input):
    dry_run: bool = Field(default=False, description="Report what is amiss, and change nothing.")
    delete_unknown: list[Annotated[str, Field(pattern=rf"^{SUBMISSION_ID_PATTERN}$")]] | None = Field(
        default=None,
        max_length=1000,
        description="Ids that a report calls unknown. What the registry has never seen of them is deleted.",
    )

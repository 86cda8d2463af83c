"""A model, ready to be served outside Tryout."""

from typing import Any

from pydantic import BaseModel, Field

from tryout.domain.formatter import Formatter
from tryout.domain.submission import GenerationParams


class Export(BaseModel):
    submission_id: str
    artifact_uri: str = Field(description="Copy it: Tryout deletes it with the submission.")
    inference_service: dict[str, Any] = Field(description="Without Tryout's namespace and labels.")
    generation_params: GenerationParams = Field(description="It was rated with these. Clients send them.")
    formatter: Formatter | None
    reward_model: str | None
    base_artifact_uri: str | None = Field(default=None, description="A shared adapter's base. Copy it too.")

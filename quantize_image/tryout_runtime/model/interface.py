"""What the scheduler asks of a model."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from tryout_runtime.model.adapter import Adapter

Logits = NDArray[np.float32]


@dataclass(frozen=True)
class Traits:
    vocab_size: int
    context_length: int | None
    labels: list[str] | None  # None for a model that generates text
    activation: str  # what turns a classifier's logits into `probs`


@dataclass(frozen=True)
class Segment:
    """One request's share of a step: a piece of its prompt, or the newest token of each of its replies."""

    cache: Any
    tokens: list[int]
    position: int  # of the first prompt token, or of every reply token
    replies: list[int] | None = None  # whose token each one is; None for a piece of the prompt
    ends_prompt: bool = False
    scored: bool = False  # every token of this piece of the prompt needs logits
    adapter: Adapter | None = None

    @property
    def outputs(self) -> int:
        """How many of the last tokens need logits."""
        return len(self.tokens) if self.replies or self.scored else int(self.ends_prompt)


class Model(Protocol):
    traits: Traits

    def new_cache(self) -> Any:
        """Empty memory for one prompt and all its replies."""

    def forward(self, segments: list[Segment]) -> Logits:
        """One row for each of the segments' outputs, in order."""


def labels_of(config: dict[str, Any]) -> list[str] | None:
    """A classifier's label names, by index."""
    if not any(name.endswith("ForSequenceClassification") for name in config.get("architectures") or []):
        return None
    if names := config.get("id2label"):
        return [names[key] for key in sorted(names, key=int)]
    return [f"LABEL_{index}" for index in range(config.get("num_labels", 2))]


def activation_of(config: dict[str, Any]) -> str:
    """As in vLLM: the problem type decides, then a cross-encoder's own setting, then the number of labels."""
    problem = config.get("problem_type")
    setting = (config.get("sentence_transformers") or {}).get("activation_fn")
    setting = setting or config.get("sbert_ce_default_activation_function") or ""
    if problem == "regression" or (not problem and setting.endswith(".Identity")):
        return "identity"
    independent = problem == "multi_label_classification" or len(labels_of(config) or []) == 1
    return "sigmoid" if independent else "softmax"

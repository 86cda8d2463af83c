"""How well a model foretells a text, without holding its weights or its logits whole."""

import math
from collections.abc import Callable
from functools import partial

import torch

from tryout_quantizer.errors import Refused
from tryout_quantizer.forward.layers import require_finite
from tryout_quantizer.forward.passes import open_weights, run_model
from tryout_quantizer.intake.model import Model
from tryout_quantizer.reader import Batch, Block
from tryout_quantizer.tensors import StoredTensor

HIGHEST_LOSS = 69.0  # a perplexity of 1e30; JSON has no infinity


def measure_perplexity(
    model: Model,
    tensors: dict[str, StoredTensor],
    read: Callable[[list[Block]], Batch],
    passages: list[torch.Tensor],
    device: str,
) -> float:
    if model.architecture.kind == "reward":
        raise Refused(f"{model.architecture.name} has no perplexity that can be measured here.")
    loss = Loss(passages, device)
    outputs = run_model(model, passages, partial(open_weights, tensors, read, device))
    for logits in outputs.slices():
        loss.add(logits)
    return loss.perplexity()


class Loss:
    """The cross-entropy of each passage's next tokens, from one slice of the vocabulary at a time."""

    def __init__(self, passages: list[torch.Tensor], device: str) -> None:
        # Nothing follows a passage's last token.
        self.targets = torch.cat([torch.cat([passage[1:], torch.tensor([-1])]) for passage in passages])
        self.targets = self.targets.to(device)
        self.chosen = torch.zeros(len(self.targets), device=device)
        self.totals = torch.full_like(self.chosen, -torch.inf)
        self.first = 0

    def add(self, logits: torch.Tensor) -> torch.Tensor:
        """Gives the logits back, unchanged."""
        columns = self.targets - self.first
        inside = (columns >= 0) & (columns < logits.shape[1])
        found = logits.gather(1, columns.clamp(0, logits.shape[1] - 1)[:, None])[:, 0]
        self.chosen = found.where(inside, self.chosen)
        self.totals = torch.logaddexp(self.totals, logits.logsumexp(-1))
        self.first += logits.shape[1]
        return logits

    def perplexity(self) -> float:
        losses = require_finite((self.totals - self.chosen)[self.targets >= 0], "original")
        return math.exp(min(losses.double().mean().item(), HIGHEST_LOSS))

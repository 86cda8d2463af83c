"""How well a model foretells a text, without holding its weights or its logits whole."""

import math
from collections.abc import Callable

import torch

from tryout_quantizer.errors import Refused
from tryout_quantizer.forward.layers import Attention, require_finite
from tryout_quantizer.forward.network import final_states
from tryout_quantizer.forward.weights import Weights, forward_order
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
    if (decoder := model.decoder) is None or decoder.labels:
        raise Refused(f"{model.architecture.name} has no perplexity that can be measured here.")
    attention = Attention(model, decoder, [len(passage) for passage in passages], device)
    loss = Loss(passages, device)
    with Weights([(name, tensors[name]) for name in forward_order(decoder)], read, device) as weights:
        states = final_states(weights, torch.cat(passages), decoder, attention)
        for rows in weights.rows(decoder.head):
            loss.add(states @ rows.T)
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
        self.chosen[inside] = logits[inside, columns[inside]]
        self.totals = torch.logaddexp(self.totals, logits.logsumexp(-1))
        self.first += logits.shape[1]
        return logits

    def perplexity(self) -> float:
        losses = require_finite((self.totals - self.chosen)[self.targets >= 0], "original")
        return math.exp(min(losses.double().mean().item(), HIGHEST_LOSS))

"""Run passages through any model, and give its logits a slice of the vocabulary at a time."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch.nn.utils.rnn import pad_sequence

from tryout_quantizer.forward.layers import Attention
from tryout_quantizer.forward.lazy import Logits, Step
from tryout_quantizer.forward.network import final_states
from tryout_quantizer.forward.weights import Weights, forward_order
from tryout_quantizer.intake.model import Model
from tryout_quantizer.reader import Batch, Block
from tryout_quantizer.tensors import StoredTensor

Opener = Callable[[list[str]], Weights]  # from the names of tensors, in the order in which they are expected
SCORED_EVERY = 16  # tokens, by a reward model that must see each text apart
_BUILDING = threading.Lock()  # transformers patches torch meanwhile, and two passes may run side by side


@dataclass(frozen=True)
class Outputs:
    """One row for each token, passage after passage."""

    states: torch.Tensor  # what the head is applied to; without a head, the outputs themselves
    opener: Opener
    head: str | None = None
    bias: torch.Tensor | None = None
    steps: tuple[Step, ...] = ()

    def slices(self) -> Iterator[torch.Tensor]:
        if self.head is None:
            yield self.states
            return
        with self.opener([self.head]) as weights:
            yield from Logits.slices(self.states, weights.rows(self.head), self.bias, self.steps)


def open_weights(
    tensors: dict[str, StoredTensor], read: Callable[[list[Block]], Batch], device: str, names: list[str]
) -> Weights:
    return Weights([(name, tensors[name]) for name in names], read, device)


@torch.no_grad()
def run_model(model: Model, passages: list[torch.Tensor], opener: Opener) -> Outputs:
    if (decoder := model.decoder) is None:
        return _run_modules(model, passages, opener)
    with opener(forward_order(decoder)) as weights:
        attention = Attention(model, decoder, [len(passage) for passage in passages], weights.device)
        return Outputs(final_states(weights, torch.cat(passages), decoder, attention), opener, decoder.head)


def _run_modules(model: Model, passages: list[torch.Tensor], opener: Opener) -> Outputs:
    with _BUILDING:
        from tryout_quantizer.forward.modules import Network

        network, scores = Network(model), []
    if score := getattr(network.module, "score", None):  # a decoder scores every token, and keeps the last
        score.register_forward_hook(lambda module, inputs, outputs: scores.append(outputs))
    elif model.architecture.kind == "reward":
        passages = [one[:end] for one in passages for end in range(len(one), 1, -SCORED_EVERY)]
    with opener(network.order) as weights:
        tokens = pad_sequence(passages, batch_first=True).to(weights.device)
        real = pad_sequence([torch.ones_like(one) for one in passages], batch_first=True).to(weights.device)
        logits = network.run(weights, tokens, real)
        if isinstance(logits, Logits):
            return Outputs(logits.states[real.bool()], opener, logits.head, logits.bias, logits.steps)
        outputs = scores[0] if scores else logits
        return Outputs(outputs[real.bool()] if outputs.ndim == 3 else outputs, opener)

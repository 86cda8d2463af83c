"""Run the calibration text through the model, fitting and writing each matrix as the text reaches it.

The text runs twice in one batch: the first half of the tokens sees the original weights and the second half
the fitted ones, so each fit knows how far its inputs have drifted.
"""

from collections.abc import Callable, Iterator, Sequence

import torch

from tryout_quantizer import reader
from tryout_quantizer.forward.layers import Attention, require_finite
from tryout_quantizer.forward.network import final_states
from tryout_quantizer.forward.tokens import read_text, tokenize
from tryout_quantizer.forward.weights import DTYPES, Weights
from tryout_quantizer.intake.decoder import Decoder
from tryout_quantizer.kernels.floats import as_bytes
from tryout_quantizer.layout import shape_bytes
from tryout_quantizer.plan import Recipe
from tryout_quantizer.profiles import Scheme
from tryout_quantizer.source import Source
from tryout_quantizer.stores.base import Bytes
from tryout_quantizer.tuning.solver import Inputs, fit_matrix, summarize_inputs

PASSAGE_TOKENS = 256


@torch.no_grad()
def tune(
    recipe: Recipe,
    decoder: Decoder | None,
    scheme: Scheme,
    source: Source,
    write: Callable[[Bytes], None],
    device: str,
) -> None:
    passages = tokenize(recipe.model, read_text("calibration"), PASSAGE_TOKENS)
    if decoder is None:
        from tryout_quantizer.tuning.modules import tune_modules

        tune_modules(recipe, passages, scheme, source, write, device)
        return
    passages *= 2
    attention = Attention(recipe.model, decoder, [len(passage) for passage in passages], device)
    with FittingWeights(recipe, scheme, source, write, device) as weights:
        final_states(weights, torch.cat(passages), decoder, attention)
        if (last := recipe.layout.weights[-1].name) != "model.norm.weight":
            for _ in weights.rows(last):  # the head is only copied
                pass


class FittingWeights(Weights):
    """Writes each tensor when it is used. The layout is in forward order, so that is its turn."""

    def __init__(
        self,
        recipe: Recipe,
        scheme: Scheme,
        source: Source,
        write: Callable[[Bytes], None],
        device: str,
        order: Sequence[str] = (),
    ) -> None:
        weights = recipe.layout.weights
        tensors = {weight.name: weight.source for weight in weights}
        expected = [(name, tensors[name]) for name in (*order, *tensors)]
        super().__init__(expected, source.read_run, device, reader.BLOCK_ELEMENTS)
        self.quantizable = {weight.name for weight in weights if weight.quantizable}
        self.scheme, self.dtype, self.write = scheme, DTYPES[str(recipe.layout.dtype)], write
        self._summarized: tuple[torch.Tensor, Inputs] | None = None

    def rows(self, name: str) -> Iterator[torch.Tensor]:
        for block in super().rows(name):
            if name not in self.quantizable:
                self._write(require_finite(block.to(self.dtype), "quantized"))
            yield block

    def multiply(self, module: str, inputs: torch.Tensor) -> torch.Tensor:
        weight = self.whole(f"{module}.weight")
        original, drifted = inputs.tensor_split(2)
        if f"{module}.weight" not in self.quantizable:
            return (original @ weight.T).repeat(2, 1)  # a router: both halves must visit the same experts
        return torch.cat(self.fit(weight, original, drifted))

    def fit(
        self, weight: torch.Tensor, original: torch.Tensor, drifted: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Writes the fitted matrix, and gives the outputs of both."""
        wanted = original @ weight.T
        # Queries, keys and values share their inputs, as do gate and up.
        if self._summarized is None or not self._summarized[0].is_set_to(drifted):
            self._summarized = None  # frees a large factor before the next is made
            require_finite(original.square().sum(0) + drifted.square().sum(0), "original")
            self._summarized = drifted, summarize_inputs(drifted)
        pull = drifted.T @ torch.addmm(wanted, drifted, weight.T, alpha=-1)
        fitted = fit_matrix(weight, pull, self._summarized[1], self.scheme, self.dtype)

        self._write(_pack_nibbles(fitted.codes))
        self._write(require_finite(fitted.scales, "original").to(self.dtype))
        if not self.scheme.symmetric:  # zero points are packed along the rows, eight to a word
            self._write(_pack_nibbles(fitted.zeros.unflatten(0, (-1, 8)).mT))
        self.write(shape_bytes(weight.shape))
        return wanted, drifted @ fitted.values().T

    def _write(self, tensor: torch.Tensor) -> None:
        self.write(tensor_bytes(tensor))


def tensor_bytes(tensor: torch.Tensor) -> Bytes:
    return as_bytes(tensor.flatten().contiguous().view(torch.uint8).cpu().numpy())


def _pack_nibbles(codes: torch.Tensor) -> torch.Tensor:
    return (codes[..., 0::2] + 16 * codes[..., 1::2]).to(torch.uint8)

"""Matrix multiplication, where nearly all the time goes.

A step of decoding reads every weight once, so its speed is that of memory. Weights are laid out once for
the kernel that uses them, and in 16 bits where that loses nothing. Arithmetic is always in 32 bits.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from tryout_runtime.model.quantization import round_activations

Linear = Callable[[Tensor], Tensor]

FLOAT16 = torch.finfo(torch.float16)
FLOAT16_STEP_AT_ZERO = FLOAT16.tiny * FLOAT16.eps


def make_linear(
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    activations: str | None = None,
    activation_group: int | None = None,
    round_to_half: bool = False,
) -> Linear:
    multiply = fastest_kernel(weight, bias, round_to_half=round_to_half)
    if activations:
        return lambda inputs: multiply(round_activations(inputs, activations, activation_group))
    return multiply


def fastest_kernel(weight: Tensor, bias: Tensor | None, *, round_to_half: bool) -> Linear:
    if "fbgemm" in torch.backends.quantized.supported_engines and fits_half(weight, rounded=round_to_half):
        halves = torch.ops.quantized.linear_prepack_fp16(weight, bias)
        return lambda inputs: torch.ops.quantized.linear_dynamic_fp16(inputs, halves)
    if torch.backends.mkldnn.is_available():
        blocks = torch.ops.mkldnn._reorder_linear_weight(weight, 8)
        return lambda inputs: torch.ops.mkldnn._linear_pointwise(inputs, blocks, bias, "none", [], "")
    return lambda inputs: torch.nn.functional.linear(inputs, weight, bias)


def fits_half(weight: Tensor, *, rounded: bool) -> bool:
    tolerance = FLOAT16.max if rounded else FLOAT16_STEP_AT_ZERO  # an overflow passes neither
    return all(rows.half().float().sub_(rows).abs_().max() <= tolerance for rows in weight.split(128))

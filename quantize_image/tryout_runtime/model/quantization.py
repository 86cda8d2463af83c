"""The compressed-tensors format: which scheme a layer has, and the arithmetic of each."""

import re
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from tryout_runtime.errors import LoadError

STORAGE = {
    ("pack-quantized", "int", 4): torch.int32,
    ("pack-quantized", "int", 8): torch.int32,
    ("int-quantized", "int", 8): torch.int8,
    ("float-quantized", "float", 8): torch.float8_e4m3fn,
    ("nvfp4-pack-quantized", "float", 4): torch.uint8,
}


@dataclass(frozen=True)
class Scheme:
    storage: torch.dtype
    bits: int
    symmetric: bool
    group_size: int | None  # None: one scale a row
    activations: str | None  # "int" or "float": each token's input is rounded to 8 bits
    block: tuple[int, int] | None = None  # the rows and columns that share a scale, in FP8 blocks and NVFP4
    activation_group: int | None = None  # None: one scale a token


class Schemes:
    def __init__(self, config: dict[str, Any] | None) -> None:
        self.ignored: list[str] = []
        self.by_target: dict[str, Scheme] = {}
        if not config:
            return
        if config.get("quant_method") != "compressed-tensors":
            raise LoadError(f"quant_method {config.get('quant_method')} is not compressed-tensors")
        for feature in ("kv_cache_scheme", "transform_config"):
            if config.get(feature):
                raise LoadError(f"quantization_config has a {feature}, which is not supported")
        self.ignored = config.get("ignore") or []
        for group in config["config_groups"].values():
            scheme = read_scheme(group, group.get("format") or config["format"])
            self.by_target |= dict.fromkeys(group["targets"], scheme)

    def of(self, layer: str) -> Scheme | None:
        """The scheme of a Linear layer. A target that names the layer wins over one that names its class."""
        if any(matches(target, layer) for target in self.ignored):
            return None
        named = (scheme for target, scheme in self.by_target.items() if matches(target, layer))
        return next(named, self.by_target.get("Linear"))


def matches(target: str, layer: str) -> bool:
    return bool(re.match(target.removeprefix("re:"), layer)) if target.startswith("re:") else target == layer


def read_scheme(group: dict[str, Any], layout: str) -> Scheme:
    weights, inputs = group["weights"], group.get("input_activations")
    kind, bits, strategy = weights.get("type", "int"), weights["num_bits"], weights.get("strategy")
    if (layout, kind, bits) not in STORAGE:
        raise LoadError(f"{bits}-bit {kind} weights in the format {layout} are not supported")
    known = ["tensor_group"] if (kind, bits) == ("float", 4) else ["channel", "group"]
    if strategy not in known and (kind, bits, strategy) != ("float", 8, "block"):
        raise LoadError(f"weights with the strategy {strategy} are not supported; use {' or '.join(known)}")
    block = weights["block_structure"] if strategy == "block" else None
    if strategy == "tensor_group":
        block = (1, weights["group_size"])
    grouping = {"strategy": "group", "group_size": block[1]} if block else {"strategy": "token"}
    per_token = {"dynamic": True, "num_bits": 8, "symmetric": True, **grouping}
    if group.get("output_activations") or (inputs and not per_token.items() <= inputs.items()):
        raise LoadError("quantized activations must be inputs: 8-bit, symmetric, dynamic and per token")
    return Scheme(
        storage=STORAGE[layout, kind, bits],
        bits=bits,
        symmetric=weights.get("symmetric", True),
        group_size=weights["group_size"] if strategy == "group" else None,
        activations=inputs["type"] if inputs else None,
        block=(block[0], block[1]) if block else None,
        activation_group=block[1] if block and inputs else None,
    )


def unpack(words: Tensor, bits: int, columns: int) -> Tensor:
    """Signed values from rows of little-endian int32, in which each is stored plus 2^(bits-1)."""
    values = words.contiguous().flatten().view(torch.uint8).view(len(words), -1)
    if bits == 4:
        values = torch.stack([values & 15, values >> 4], dim=-1).flatten(1)
    return values[:, :columns].sub(1 << (bits - 1)).view(torch.int8)


def round_activations(inputs: Tensor, kind: str, group: int | None = None) -> Tensor:
    """Lose what an 8-bit kernel loses, so that a scheme's cost in quality shows here as it does on a GPU."""
    if group:
        padded = torch.nn.functional.pad(inputs, (0, -inputs.shape[-1] % group))
        return round_activations(padded.unflatten(-1, (-1, group)), kind).flatten(-2)[..., : inputs.shape[-1]]
    peak = inputs.abs().amax(-1, keepdim=True).clamp_(min=1e-12)
    if kind == "int":
        scale = peak / 127.5
        return (inputs / scale).clamp_(-128, 127).round_().mul_(scale)
    scale = peak / 448
    return (inputs / scale).clamp_(-448, 448).to(torch.float8_e4m3fn).float().mul_(scale)

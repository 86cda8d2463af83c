"""Strict reading of safetensors shards: each tensor is taken once, in the shape the config implies."""

import math
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from tryout_quantizer.kernels.decode import scale_blocks, unpack_fp4
from tryout_runtime.errors import LoadError
from tryout_runtime.folder import read_json
from tryout_runtime.model.adapter_slots import AdapterSlots
from tryout_runtime.model.linear import Linear, make_linear
from tryout_runtime.model.quantization import Scheme, Schemes, unpack

FLOATS = (torch.bfloat16, torch.float16, torch.float32)


class Checkpoint:
    def __init__(
        self,
        folder: Path,
        quantization: dict[str, Any] | None,
        *,
        round_to_half: bool,
        slots: AdapterSlots | None = None,
    ) -> None:
        self.round_to_half = round_to_half
        self.slots = slots
        self.schemes = Schemes(quantization)
        self.unread: dict[str, Any] = {}  # tensor name -> its open shard
        for path in shard_paths(folder):
            try:
                shard = safe_open(path, framework="pt", backend="pread")
            except (SafetensorError, OSError) as error:
                raise LoadError(f"cannot read {path.name}: {error}") from error
            if repeated := self.unread.keys() & shard.keys():
                raise LoadError(f"tensor {min(repeated)} is in more than one shard")
            self.unread |= dict.fromkeys(shard.keys(), shard)

    def take(self, name: str, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        """The tensor as it is stored. Without `dtype` it must be a finite float of 16 or 32 bits."""
        if name not in self.unread:
            raise LoadError(f"tensor {name} is missing from the checkpoint")
        tensor: Tensor = self.unread.pop(name).get_tensor(name)
        if tensor.shape != shape:
            raise LoadError(f"tensor {name} has shape {list(tensor.shape)}, expected {list(shape)}")
        if tensor.dtype not in ((dtype,) if dtype else FLOATS):
            raise LoadError(f"tensor {name} has type {tensor.dtype}, expected {dtype or 'a float'}")
        if dtype is None and not all(bound.isfinite() for bound in tensor.aminmax()):
            raise LoadError(f"tensor {name} holds NaN or infinity")
        return tensor

    def vector(self, name: str, size: int) -> Tensor:
        return self.take(name, size).float()

    def linear(self, rows_by_layer: dict[str, int], columns: int, *, bias: bool = False) -> Linear:
        """Layers that read the same input, stacked into one multiplication."""
        schemes = {self.schemes.of(layer) for layer in rows_by_layer}
        if len(schemes) > 1:
            raise LoadError(f"{' and '.join(rows_by_layer)} must share one quantization scheme")
        scheme = schemes.pop()
        weight = torch.empty(sum(rows_by_layer.values()), columns)
        for layer, part in zip(rows_by_layer, weight.split(list(rows_by_layer.values())), strict=True):
            if scheme:
                self.dequantize(layer, scheme, part)
            else:
                part.copy_(self.take(f"{layer}.weight", *part.shape))
        biases = [self.vector(f"{layer}.bias", rows) for layer, rows in rows_by_layer.items() if bias]
        linear = make_linear(
            weight,
            torch.cat(biases) if bias else None,
            activations=scheme.activations if scheme else None,
            activation_group=scheme.activation_group if scheme else None,
            round_to_half=self.round_to_half,
        )
        if self.slots and all(layer.startswith("model.layers.") for layer in rows_by_layer):
            return self.slots.around(linear, rows_by_layer, columns)
        return linear

    def dequantize(self, layer: str, scheme: Scheme, out: Tensor) -> None:
        if scheme.block:
            self._dequantize_blocks(layer, scheme, scheme.block, out)
            return
        rows, columns = out.shape
        groups, remainder = divmod(columns, scheme.group_size or columns)
        if remainder:
            raise LoadError(
                f"{layer} has {columns} columns, which groups of {scheme.group_size} do not divide"
            )
        packed, per_word = scheme.storage == torch.int32, 32 // scheme.bits
        if packed:
            words = self.take(
                f"{layer}.weight_packed", rows, math.ceil(columns / per_word), dtype=torch.int32
            )
            shape = self.take(f"{layer}.weight_shape", 2, dtype=torch.int64).tolist()
            if shape != [rows, columns]:
                raise LoadError(f"tensor {layer}.weight_shape says {shape}, expected {[rows, columns]}")
            out.copy_(unpack(words, scheme.bits, columns))
        else:
            out.copy_(self.take(f"{layer}.weight", rows, columns, dtype=scheme.storage))
        grouped = out.view(rows, groups, -1)
        if not scheme.symmetric:
            stored_rows = math.ceil(rows / per_word) if packed else rows
            zeros = self.take(f"{layer}.weight_zero_point", stored_rows, groups, dtype=scheme.storage)
            # Zero points are packed down the rows, where weights are packed along them.
            grouped -= (unpack(zeros.T, scheme.bits, rows).T if packed else zeros).float()[..., None]
        grouped *= self.take(f"{layer}.weight_scale", rows, groups).float()[..., None]

    def _dequantize_blocks(self, layer: str, scheme: Scheme, block: tuple[int, int], out: Tensor) -> None:
        rows, columns = out.shape
        blocks = math.ceil(rows / block[0]), math.ceil(columns / block[1])
        if scheme.bits == 4:
            out.copy_(unpack_fp4(self.take(f"{layer}.weight_packed", rows, columns // 2, dtype=torch.uint8)))
            scales = self.take(f"{layer}.weight_scale", *blocks, dtype=torch.float8_e4m3fn).float()
            scales /= self.vector(f"{layer}.weight_global_scale", 1)
        else:
            out.copy_(self.take(f"{layer}.weight", rows, columns, dtype=scheme.storage))
            scales = self.take(f"{layer}.weight_scale", *blocks).float()
        scale_blocks(out, scales, *block)

    def refuse_leftovers(self) -> None:
        # Old checkpoints store the rotary frequencies, which follow from the config.
        if names := sorted(name for name in self.unread if not name.endswith("rotary_emb.inv_freq")):
            raise LoadError(f"tensor {names[0]} is unexpected in this architecture ({len(names)} in all)")


def shard_paths(folder: Path) -> list[Path]:
    if index := read_json(folder / "model.safetensors.index.json"):
        names = sorted(set(index["weight_map"].values()))
        if strays := [name for name in names if "/" in name or not name.endswith(".safetensors")]:
            raise LoadError(f"model.safetensors.index.json lists {strays[0]}, which is not a shard")
        return [folder / name for name in names]
    single = folder / "model.safetensors"
    return [single] if single.is_file() else sorted(folder.glob("*.safetensors"))

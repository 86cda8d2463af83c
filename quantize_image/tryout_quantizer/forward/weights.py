"""A model's weights as float32 blocks of rows, fetched a little ahead of the forward pass that uses them."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import torch

from tryout_quantizer.errors import Refused
from tryout_quantizer.forward.read_ahead import ReadAhead
from tryout_quantizer.intake.decoder import EMBEDDING, Decoder
from tryout_quantizer.intake.shapes import expected_tensors
from tryout_quantizer.kernels.decode import scale_blocks, unpack_fp4
from tryout_quantizer.profiles import Scheme
from tryout_quantizer.reader import Batch, Block
from tryout_quantizer.stores.base import Bytes
from tryout_quantizer.tensors import FLOAT_NAMES, StoredTensor

FORWARD_BLOCK_ELEMENTS = 1 << 22  # large enough for an efficient matrix product
DTYPES = {
    "BF16": torch.bfloat16,
    "F16": torch.float16,
    "F32": torch.float32,
    "F8_E4M3": torch.float8_e4m3fn,
    "I8": torch.int8,
    "I64": torch.int64,
    "BOOL": torch.bool,
    "U8": torch.uint8,
    "I32": torch.uint8,  # packed codes are taken apart by the byte
}


def forward_order(decoder: Decoder) -> list[str]:
    names = [expected.name for expected in expected_tensors(decoder)]
    return [*names, EMBEDDING] if decoder.head == EMBEDDING else names


class Weights(ExitStack):
    """Tensors are fetched fastest when they are asked for in the order of `tensors`."""

    def __init__(
        self,
        tensors: list[tuple[str, StoredTensor]],
        read: Callable[[list[Block]], Batch],
        device: str,
        block_elements: int | None = None,
    ) -> None:
        super().__init__()
        self.device = device
        self._tensors = dict(tensors)
        self._reader = ReadAhead(self._tensors.values(), read, block_elements or FORWARD_BLOCK_ELEMENTS)
        self.callback(self._reader.close)

    def rows(self, name: str) -> Iterator[torch.Tensor]:
        return (block.float() for block in self._stored_rows(name))

    def whole(self, name: str) -> torch.Tensor:
        return torch.cat(list(self.rows(name)))

    def exact(self, name: str) -> torch.Tensor:
        """As `whole`, but a table of integers keeps its type."""
        if (tensor := self._tensors[name]).dtype in FLOAT_NAMES:
            return self.whole(name)
        values = torch.cat(list(self._stored_rows(name)))
        return values.view(torch.int32) if tensor.dtype == "I32" else values

    def part(self, name: str, index: int) -> torch.Tensor:
        """One expert's share of an unquantized tensor that holds them all."""
        tensor = self._tensors[name]
        size = tensor.elements // tensor.shape[0]
        span = range(index * size, (index + 1) * size)
        pieces = [
            self._values(block, data)[max(span.start - block.first, 0) : span.stop - block.first]
            for block, data in self._reader.blocks(tensor, span)
        ]
        return torch.cat(pieces).float().view(tensor.shape[1:])

    def look_up(self, name: str, tokens: torch.Tensor) -> torch.Tensor:
        """An embedding's rows."""
        count, width = self._tensors[name].shape
        wanted = tokens.flatten().cpu()  # where choosing among them does not wait for a GPU
        if (highest := int(wanted.max())) >= count:
            raise Refused(
                f"The tokenizer gives the id {highest}, past the model's rows. Use its own tokenizer."
            )
        found, first = torch.empty(len(wanted), width, device=self.device), 0
        for block in self.rows(name):
            inside = ((wanted >= first) & (wanted < first + len(block))).nonzero()[:, 0]
            places, rows = torch.stack([inside, wanted[inside] - first]).to(self.device, non_blocking=True)
            found[places] = block[rows]
            first += len(block)
        return found.view(*tokens.shape, width)

    def multiply(self, module: str, inputs: torch.Tensor) -> torch.Tensor:
        parts = [inputs @ block.T for block in self.rows(f"{module}.weight")]
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]

    def linear(self, module: str, inputs: torch.Tensor) -> torch.Tensor:
        """For inputs of any shape."""
        outputs = self.multiply(module, inputs.flatten(0, -2))
        return outputs.view(*inputs.shape[:-1], outputs.shape[1])

    def _stored_rows(self, name: str) -> Iterator[torch.Tensor]:
        """Only a matrix keeps its shape."""
        tensor = self._tensors[name]
        for block, data in self._reader.blocks(tensor):
            values = self._values(block, data)
            yield values.view(block.elements // tensor.shape[1], -1) if len(tensor.shape) == 2 else values

    def _values(self, block: Block, data: Bytes) -> torch.Tensor:
        return to_tensor(data, self.device).view(DTYPES[block.tensor.dtype])


def to_tensor(data: Bytes, device: str) -> torch.Tensor:
    # A copy, because torch wants writable and aligned memory.
    staged = torch.empty(len(data), dtype=torch.uint8, pin_memory=device != "cpu")
    staged.numpy()[:] = np.frombuffer(data, np.uint8)
    return staged.to(device, non_blocking=True)


class QuantizedWeights(Weights):
    """Decodes what the destination holds, and rounds the inputs too where the serving kernels would."""

    def __init__(
        self,
        stored: dict[str, StoredTensor],
        names: list[str],
        scheme: Scheme,
        read: Callable[[list[Block]], Batch],
        device: str,
    ) -> None:
        self.scheme = scheme
        self.quantized = {name for name in names if f"{name}_scale" in stored}
        extra = ["_global_scale"] if scheme.nvfp4 else [] if scheme.symmetric else ["_zero_point"]
        parts = ["_scale", *extra, "_packed" if scheme.packed else ""]
        wanted = [name + part for name in names for part in (parts if name in self.quantized else [""])]
        super().__init__([(name, stored[name]) for name in wanted], read, device)

    def rows(self, name: str) -> Iterator[torch.Tensor]:
        if name not in self.quantized:
            return super().rows(name)
        return self._block_rows(name) if self.scheme.block else self._decoded_rows(name)

    def multiply(self, module: str, inputs: torch.Tensor) -> torch.Tensor:
        if self.scheme.quantizes_activations and f"{module}.weight" in self.quantized:
            inputs = _round_tokens(inputs, self.scheme)
        return super().multiply(module, inputs)

    def exact(self, name: str) -> torch.Tensor:
        return self.whole(name) if name in self.quantized else super().exact(name)

    def _block_rows(self, name: str) -> Iterator[torch.Tensor]:
        scheme, scales, first = self.scheme, self.whole(f"{name}_scale"), 0
        if scheme.nvfp4:
            scales = scales / self.whole(f"{name}_global_scale")
        for stored in self._stored_rows(f"{name}_packed" if scheme.packed else name):
            values = unpack_fp4(stored) if scheme.nvfp4 else stored.float()
            yield scale_blocks(values, scales, scheme.scale_rows, scheme.scale_columns or 1, first)
            first += len(values)

    def _decoded_rows(self, name: str) -> Iterator[torch.Tensor]:
        scheme, scales = self.scheme, self.whole(f"{name}_scale")
        zeros = torch.full_like(scales, 1 << (scheme.bits - 1) if scheme.packed else 0)
        if not scheme.symmetric:
            words = torch.cat(list(self._stored_rows(f"{name}_zero_point"))).unflatten(1, (-1, 4))
            zeros = _split_nibbles(words).transpose(1, 2).flatten(0, 1).float()  # packed along the rows
        first = 0
        for stored in self._stored_rows(f"{name}_packed" if scheme.packed else name):
            codes = (_split_nibbles(stored) if scheme.bits == 4 else stored).float()
            rows = slice(first, first := first + len(codes))
            groups = codes.unflatten(1, (scales.shape[1], -1))
            yield groups.sub_(zeros[rows, :, None]).mul_(scales[rows, :, None]).flatten(1)


def _split_nibbles(packed: torch.Tensor) -> torch.Tensor:
    return torch.stack([packed & 0xF, packed >> 4], dim=-1).flatten(-2)


def _round_tokens(inputs: torch.Tensor, scheme: Scheme) -> torch.Tensor:
    if scheme.block:
        columns, size = inputs.shape[-1], scheme.block[1]
        groups = torch.nn.functional.pad(inputs, (0, -columns % size)).unflatten(-1, (-1, size))
        return _round_tokens(groups, replace(scheme, block=None)).flatten(-2)[..., :columns]
    scales = (inputs.abs().amax(-1, keepdim=True) / scheme.half_range).clamp(min=1e-30)
    ratios = inputs / scales
    if scheme.number == "float":
        return ratios.clamp_(-448, 448).to(torch.float8_e4m3fn).float().mul_(scales)
    return ratios.round_().clamp_(-128, 127).mul_(scales)

"""The arithmetic of `cpu.py` in torch, with the same bits."""

import threading

import numpy as np
import torch

from tryout_quantizer.kernels.floats import EPSILON, NotFinite, as_bytes
from tryout_quantizer.profiles import Scheme
from tryout_quantizer.stores.base import Bytes

TORCH_DTYPES = {"BF16": torch.bfloat16, "F16": torch.float16, "F32": torch.float32}


def quantize_matrix(
    weight: torch.Tensor, scheme: Scheme, scale_dtype: str, global_scale: float = 1.0
) -> tuple[torch.Tensor, torch.Tensor]:
    """Codes as bytes, and scales, on the weight's device."""
    if scheme.nvfp4:
        return _quantize_nvfp4(weight, global_scale)
    if scheme.block:
        return _quantize_blocks(weight, scheme.block, scheme, scale_dtype)
    groups = weight.reshape(-1, scheme.group_size or weight.shape[1]).float()
    scales = _scales(groups.abs().amax(dim=1, keepdim=True), scheme, scale_dtype)
    ratios = groups / scales.float()
    if scheme.number == "float" or weight.dtype == torch.bfloat16:
        ratios = ((ratios.view(torch.int32) + 0x8000) & -0x1_0000).view(torch.float32)
    if scheme.number == "float":
        return _to_fp8(ratios).view(torch.uint8), scales
    half = 1 << (scheme.bits - 1)
    integers = ratios.round().clamp(-half, half - 1)
    if not scheme.packed:
        return integers.to(torch.int8).view(torch.uint8), scales
    codes = (integers + half).to(torch.uint8)
    return (_pack_nibbles(codes) if scheme.bits == 4 else codes), scales


def _quantize_blocks(
    weight: torch.Tensor, block: tuple[int, int], scheme: Scheme, scale_dtype: str
) -> tuple[torch.Tensor, torch.Tensor]:
    (rows, columns), (height, width) = weight.shape, block
    padded = torch.nn.functional.pad(weight, (0, -columns % width, 0, -rows % height)).float()
    blocks = padded.unflatten(1, (-1, width)).unflatten(0, (-1, height))
    scales = _scales(blocks.abs().amax(dim=(1, 3), keepdim=True), scheme, scale_dtype)
    codes = _to_fp8((blocks / scales.float()).to(weight.dtype).float()).view(torch.uint8)
    return codes.view(padded.shape)[:rows, :columns].contiguous(), scales


def _quantize_nvfp4(weight: torch.Tensor, global_scale: float) -> tuple[torch.Tensor, torch.Tensor]:
    groups = weight.reshape(-1, 16).float()
    steps = _divide(groups.abs().amax(dim=1, keepdim=True), 6).to(weight.dtype).float()
    scales = _to_fp8(steps * global_scale).float()
    scales = scales.masked_fill(scales == 0, 0.125)
    ratios = groups / _divide(scales, global_scale)
    # The codes stand for 0 to 2 in halves, then 3, 4 and 6. Rounding within each stretch keeps ties even.
    size = ratios.abs().clamp(max=6)
    above = torch.where(size < 4, size.round() + 2, (size / 2).round() + 4)
    codes = torch.where(size < 2, (size * 2).round(), above) + 8 * (ratios < 0)
    return _pack_nibbles(codes.to(torch.uint8)), scales.to(torch.float8_e4m3fn)


def _scales(largest: torch.Tensor, scheme: Scheme, scale_dtype: str) -> torch.Tensor:
    scales = _divide(largest, scheme.half_range).to(TORCH_DTYPES[scale_dtype])
    return scales.masked_fill(scales == 0, EPSILON[scale_dtype])


def _divide(values: torch.Tensor, divisor: float) -> torch.Tensor:
    """CUDA would divide by a Python number by multiplying with its reciprocal, which rounds differently."""
    return values / torch.full_like(values, divisor)


def _to_fp8(values: torch.Tensor) -> torch.Tensor:
    return (values + 0.0).clamp(-448, 448).to(torch.float8_e4m3fn)  # the sum makes -0 into +0


def _pack_nibbles(codes: torch.Tensor) -> torch.Tensor:
    return codes[:, 0::2] | (codes[:, 1::2] << 4)


class CudaKernel:
    """Each calling thread has a stream of its own, so one block is copied while another is computed."""

    def __init__(self, device: str) -> None:
        self.device = torch.device(device)
        self._threads = threading.local()

    def quantize_rows(
        self,
        data: Bytes,
        dtype: str,
        columns: int,
        scheme: Scheme,
        scale_dtype: str,
        global_scale: float = 1.0,
    ) -> tuple[Bytes, Bytes]:
        if not hasattr(self._threads, "stream"):
            self._threads.stream = torch.cuda.Stream(self.device)
        stream = self._threads.stream
        with torch.cuda.device(self.device), torch.cuda.stream(stream):
            staged = _pinned(len(data))
            staged.numpy()[:] = np.frombuffer(data, np.uint8)
            weight = staged.to(self.device, non_blocking=True).view(TORCH_DTYPES[dtype]).view(-1, columns)
            codes, scales = quantize_matrix(weight, scheme, scale_dtype, global_scale)
            # Other scales are finite only if their whole group is, but nvfp4's are clamped.
            finite = (weight if scheme.nvfp4 else scales).isfinite().all()
            results = [_fetch(result) for result in (codes, scales, finite)]
            stream.synchronize()
        if not results[2].item():
            raise NotFinite
        return as_bytes(results[0].numpy()), as_bytes(results[1].numpy())


def _pinned(size: int) -> torch.Tensor:
    """torch keeps freed pinned blocks, so after the first few this allocates nothing."""
    return torch.empty(size, dtype=torch.uint8, pin_memory=True)


def _fetch(result: torch.Tensor) -> torch.Tensor:
    flat = result.reshape(-1).view(torch.uint8)
    return _pinned(len(flat)).copy_(flat, non_blocking=True)

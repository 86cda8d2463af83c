"""The CPU kernel: `compiled.c` for bfloat16 where it has been built, and `cpu.py` for all else."""

import ctypes
from ctypes import c_float, c_int, c_size_t, c_void_p
from functools import cache
from math import ceil
from pathlib import Path

import numpy as np

from tryout_quantizer.kernels import cpu
from tryout_quantizer.kernels.build import library_path
from tryout_quantizer.profiles import Scheme
from tryout_quantizer.stores.base import Bytes

PACKED_INT8, PACKED_INT4, INT8, FP8 = range(4)


@cache
def library() -> ctypes.CDLL | None:
    try:
        return load(library_path())
    except OSError:
        return None


def load(path: Path) -> ctypes.CDLL:
    """ctypes releases the interpreter's lock for each call."""
    loaded = ctypes.CDLL(str(path))
    loaded.quantize_groups.argtypes = (c_void_p, c_size_t, c_size_t, c_int, c_void_p, c_void_p)
    loaded.quantize_blocks.argtypes = (c_void_p, *[c_size_t] * 4, c_void_p, c_void_p)
    loaded.quantize_nvfp4.argtypes = (c_void_p, c_size_t, c_float, c_void_p, c_void_p)
    return loaded


def quantize_rows(
    data: Bytes, dtype: str, columns: int, scheme: Scheme, scale_dtype: str, global_scale: float = 1.0
) -> tuple[Bytes, Bytes]:
    if dtype == scale_dtype == "BF16" and (loaded := library()):
        weights = np.frombuffer(data, np.uint16).reshape(-1, columns)
        rows, width = len(weights), scheme.scale_columns or columns
        count = ceil(rows / scheme.scale_rows) * ceil(columns / width)
        codes = np.empty(weights.size * scheme.bits // 8, np.uint8)
        scales = np.empty(count if scheme.nvfp4 else 2 * count, np.uint8)
        start, outputs = weights.ctypes.data, (codes.ctypes.data, scales.ctypes.data)
        if scheme.nvfp4:
            declined = loaded.quantize_nvfp4(start, count, global_scale, *outputs)
        elif scheme.block:
            declined = loaded.quantize_blocks(start, rows, columns, *scheme.block, *outputs)
        else:
            declined = loaded.quantize_groups(start, count, width, _format(scheme), *outputs)
        if not declined:
            return codes.data, scales.data
    return cpu.quantize_rows(data, dtype, columns, scheme, scale_dtype, global_scale)


def _format(scheme: Scheme) -> int:
    if scheme.packed:
        return PACKED_INT4 if scheme.bits == 4 else PACKED_INT8
    return FP8 if scheme.number == "float" else INT8

"""Round-to-nearest quantization in numpy, bit for bit as llm-compressor does it on bfloat16."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from tryout_quantizer.kernels.floats import BIT_LAYOUTS, EPSILON, Floats, NotFinite, as_bytes, narrow, widen
from tryout_quantizer.profiles import Scheme
from tryout_quantizer.stores.base import Bytes

CHUNK_ELEMENTS = 1 << 18  # every pass over a chunk finds it in the cache
ROUNDER = 3 << 22  # added to a small float32, leaves the nearest even-tied integer in the low bits
FP8_VALUES = np.array(
    [(code % 8 + 8 * (code > 7)) * 2.0 ** (max(code // 8, 1) - 10) for code in range(127)], np.float32
)

Bits = NDArray[np.unsignedinteger]


def quantize_rows(
    data: Bytes, dtype: str, columns: int, scheme: Scheme, scale_dtype: str, global_scale: float = 1.0
) -> tuple[Bytes, Bytes]:
    """The stored values and the scales of whole rows, which start where a block of the scheme starts."""
    if scheme.nvfp4:
        return _quantize_nvfp4(data, dtype, np.float32(global_scale))
    if scheme.block:
        return _quantize_blocks(data, dtype, columns, scheme, scale_dtype)
    group = scheme.group_size or columns
    bits = np.frombuffer(data, BIT_LAYOUTS[dtype][0]).reshape(-1, group)
    largest = np.maximum.reduceat(_magnitudes(bits, dtype).reshape(-1), np.arange(0, bits.size, group))
    scales = _scales(largest, dtype, scheme, scale_dtype)
    codes = np.empty(bits.shape, np.uint8)
    step = max(CHUNK_ELEMENTS // group, 1)
    for first in range(0, len(bits), step):
        chunk = slice(first, first + step)
        ratios = widen(bits[chunk].data, dtype).reshape(-1, group)
        ratios /= scales[chunk, None]
        if scheme.number == "float":
            _encode_fp8(ratios, codes[chunk])
        else:
            _encode_integers(ratios, codes[chunk], scheme, via_bfloat16=dtype == "BF16")
    return as_bytes(pack_nibbles(codes) if scheme.bits == 4 else codes), narrow(scales, scale_dtype)


def _quantize_blocks(
    data: Bytes, dtype: str, columns: int, scheme: Scheme, scale_dtype: str
) -> tuple[Bytes, Bytes]:
    """The blocks at the lower and the right edge may be smaller."""
    height, width = scheme.scale_rows, scheme.scale_columns or columns
    bits = np.frombuffer(data, BIT_LAYOUTS[dtype][0]).reshape(-1, columns)
    codes, all_scales = np.empty(bits.shape, np.uint8), []
    step = max(CHUNK_ELEMENTS // columns, 1)
    for top in range(0, len(bits), height):
        band, band_codes = bits[top : top + height], codes[top : top + height]
        largest = np.maximum.reduceat(_magnitudes(band, dtype).max(axis=0), np.arange(0, columns, width))
        all_scales.append(_scales(largest, dtype, scheme, scale_dtype))
        divisors = all_scales[-1].repeat(width)[:columns]
        for first in range(0, len(band), step):
            ratios = widen(band[first : first + step].data, dtype).reshape(-1, columns)
            ratios /= divisors
            if dtype == "BF16":
                _encode_fp8(ratios, band_codes[first : first + step])
            else:
                band_codes[first : first + step] = _nearest_fp8(_rounded(ratios, dtype))
    return as_bytes(codes), narrow(np.concatenate(all_scales), scale_dtype)


def _quantize_nvfp4(data: Bytes, dtype: str, global_scale: np.float32) -> tuple[Bytes, Bytes]:
    bits = np.frombuffer(data, BIT_LAYOUTS[dtype][0]).reshape(-1, 16)
    largest = _magnitudes(bits, dtype).reshape(-1)
    while len(largest) > len(bits):  # numpy is slow to reduce so short an axis
        largest = np.maximum(largest[0::2], largest[1::2])
    scales = _nearest_fp8(_rounded(_finite(largest, dtype) / np.float32(6), dtype) * global_scale)
    scales[scales == 0] = 0x20  # 0.125
    divisors = np.take(FP8_VALUES / global_scale, scales)
    codes, step = np.empty(bits.shape, np.uint8), CHUNK_ELEMENTS // 16
    for first in range(0, len(bits), step):
        chunk = slice(first, first + step)
        ratios = widen(bits[chunk].data, dtype).reshape(-1, 16)
        ratios /= divisors[chunk, None]
        # A code depends on the upper 15 bits, and on whether any bit below them is set.
        upper = ratios.view(np.uint32)
        upper |= (upper & 0xFFFF) + 0xFFFF
        upper >>= 16
        np.take(_fp4_of_bfloat16(), upper, out=codes[chunk], mode="wrap")
    return as_bytes(pack_nibbles(codes)), as_bytes(scales)


def global_scale_of(largest: float, dtype: str) -> float:
    """What brings the scale of nvfp4's largest group to 448, rounded where llm-compressor rounds it."""
    with np.errstate(divide="ignore", over="ignore"):
        reciprocal: Floats = np.reciprocal(np.array([largest], np.float32))
        # llm-compressor's overflows in float16 when all weights are under 0.041, and it then takes 1.
        choices = _rounded(_rounded(reciprocal, dtype) * 2688, dtype), reciprocal * 2688
    return next((choice.item() for choice in choices if np.isfinite(choice)), 1.0)


def _magnitudes(bits: Bits, dtype: str) -> Bits:
    magnitudes: Bits = np.bitwise_and(bits, BIT_LAYOUTS[dtype][1])
    return magnitudes


def _finite(magnitudes: Bits, dtype: str) -> Floats:
    if magnitudes.max() >= BIT_LAYOUTS[dtype][2]:
        raise NotFinite
    return widen(magnitudes.data, dtype)


def _rounded(values: Floats, dtype: str) -> Floats:
    return widen(narrow(values, dtype), dtype).reshape(values.shape)


def _scales(largest: Bits, dtype: str, scheme: Scheme, scale_dtype: str) -> Floats:
    scales = _rounded(_finite(largest, dtype) / np.float32(scheme.half_range), scale_dtype)
    if scales.max() == np.inf:
        raise NotFinite
    scales[scales == 0] = EPSILON[scale_dtype]
    return scales


def _encode_integers(ratios: Floats, codes: NDArray[np.uint8], scheme: Scheme, via_bfloat16: bool) -> None:
    bits = ratios.view(np.uint32)
    if via_bfloat16:
        # A quotient of two bfloat16 values never lies halfway between two others, so ties need no care.
        bits += 0x8000
        bits &= 0xFFFF_0000
    half = 1 << (scheme.bits - 1)
    ratios += ROUNDER + (half if scheme.packed else 0)
    lowest = 0x4B40_0000 - (0 if scheme.packed else half)  # the bits of ROUNDER
    np.clip(bits, np.uint32(lowest), np.uint32(lowest + 2 * half - 1), out=bits)
    np.copyto(codes, bits, casting="unsafe")


def _encode_fp8(ratios: Floats, codes: NDArray[np.uint8]) -> None:
    bits = ratios.view(np.uint32)
    bits += 0x8000
    bits >>= 16
    np.take(fp8_of_bfloat16(), bits, out=codes, mode="wrap")


@cache
def fp8_of_bfloat16() -> NDArray[np.uint8]:
    """The float8_e4m3fn code nearest to each bfloat16, clamped to ±448."""
    return _nearest_fp8(_every_bfloat16())


@cache
def _fp4_of_bfloat16() -> NDArray[np.uint8]:
    return _nearest_code(_every_bfloat16(), width=4, mantissa=1, lowest_exponent=0, largest=6)


def _every_bfloat16() -> Floats:
    """NaN counts as infinity."""
    magnitudes = np.minimum(np.arange(0x8000, dtype=np.uint16), 0x7F80)
    return widen(np.concatenate([magnitudes, magnitudes | 0x8000]).data, "BF16")


def _nearest_fp8(values: Floats) -> NDArray[np.uint8]:
    return _nearest_code(values, width=8, mantissa=3, lowest_exponent=-6, largest=448)


def _nearest_code(
    values: Floats, width: int, mantissa: int, lowest_exponent: int, largest: int
) -> NDArray[np.uint8]:
    """In a small float format, with ties to even. As in llm-compressor, an exact -0 becomes +0."""
    magnitudes = np.minimum(np.abs(values), np.float32(largest))
    exponents = np.maximum((magnitudes.view(np.int32) >> 23) - 127, lowest_exponent)
    steps = np.rint(np.ldexp(magnitudes, mantissa - exponents)).astype(np.uint8)
    codes: NDArray[np.uint8] = ((exponents - lowest_exponent) << mantissa).astype(np.uint8) + steps
    codes |= (values < 0).view(np.uint8) << np.uint8(width - 1)
    return codes


def pack_nibbles(codes: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Two 4-bit codes a byte, the first one lowest."""
    pairs = codes.view(np.uint16)
    return (pairs | (pairs >> 4)).astype(np.uint8)

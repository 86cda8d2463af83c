"""bfloat16, float16 and float32 as numpy sees them. numpy has no bfloat16, so that one is handled as bits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tryout_quantizer.stores.base import Bytes

Floats = NDArray[np.float32]

# Without its sign bit, a float orders like an integer, and NaN and infinity sort above all else.
# dtype -> (unsigned type, mask that drops the sign, smallest pattern that is not finite)
BIT_LAYOUTS: dict[str, tuple[type[np.unsignedinteger[Any]], int, int]] = {
    "BF16": (np.uint16, 0x7FFF, 0x7F80),
    "F16": (np.uint16, 0x7FFF, 0x7C00),
    "F32": (np.uint32, 0x7FFF_FFFF, 0x7F80_0000),
    "F64": (np.uint64, (1 << 63) - 1, 0x7FF << 52),
    "F8_E4M3": (np.uint8, 0x7F, 0x7F),
    "F8_E5M2": (np.uint8, 0x7F, 0x7C),
}
EPSILON = {"BF16": 2.0**-7, "F16": 2.0**-10}


class NotFinite(Exception):
    """The block holds NaN or infinity. The caller knows the tensor's name."""


def as_bytes(array: NDArray[Any]) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def check_finite(data: Bytes, dtype: str) -> None:
    if dtype in BIT_LAYOUTS:
        _largest_pattern(data, dtype)


def largest_magnitude(data: Bytes, dtype: str) -> float:
    pattern = np.array([_largest_pattern(data, dtype)], BIT_LAYOUTS[dtype][0])
    return float(widen(pattern.data, dtype)[0])


def _largest_pattern(data: Bytes, dtype: str) -> int:
    unsigned, mask, limit = BIT_LAYOUTS[dtype]
    bits = np.frombuffer(data, unsigned)
    # The signed maximum is the largest positive value and the unsigned one the largest negative: no copy.
    largest = max(int(bits.view(f"i{bits.itemsize}").max()), int(bits.max()) & mask)
    if largest >= limit:
        raise NotFinite
    return largest


def widen(data: Bytes, dtype: str) -> Floats:
    if dtype == "BF16":
        wide = np.frombuffer(data, np.uint16).astype(np.uint32)
        wide <<= 16
        return wide.view(np.float32)
    return np.frombuffer(data, np.float16 if dtype == "F16" else np.float32).astype(np.float32)


def narrow(values: Floats, dtype: str) -> memoryview:
    """Rounds to nearest, ties to even."""
    if dtype == "BF16":
        bits = values.view(np.uint32)
        rounded = bits >> 16
        rounded &= 1
        rounded += bits
        rounded += 0x7FFF
        rounded >>= 16
        return as_bytes(rounded.astype(np.uint16))
    with np.errstate(over="ignore"):
        return as_bytes(values.astype(np.float16 if dtype == "F16" else np.float32, copy=False))


def convert(data: Bytes, dtype: str, target: str) -> Bytes:
    check_finite(data, dtype)
    if target == dtype:
        return data
    converted = narrow(widen(data, dtype), target)
    check_finite(converted, target)
    return converted

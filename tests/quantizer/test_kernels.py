"""The numpy kernel, the torch kernel and compressed-tensors give the same bits."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tryout_quantizer.kernels import cpu, cuda
from tryout_quantizer.kernels.floats import NotFinite, check_finite, narrow
from tryout_quantizer.profiles import PROFILES

SCHEMES = {
    name: replace(profile.scheme, group_size=32 if profile.grouped else None)
    for name, profile in PROFILES.items()
    if profile.scheme and not (profile.calibrated or profile.scheme.block)
}
seeded = settings(max_examples=25, derandomize=True, deadline=None, database=None)


def raw(tensor):
    return tensor.contiguous().view(torch.uint8).numpy().tobytes()


def awkward_matrix(seed, exponent, dtype):
    generator = torch.Generator().manual_seed(seed)
    weight = torch.randn(48, 128, generator=generator) * 2.0**exponent
    weight[0], weight[1, :32], weight[2, ::3] = 0.0, -0.0, -0.0
    weight[3:9] *= 2.0 ** torch.randint(-24, 1, (6, 128), generator=generator)
    weight[9] = -weight[9].abs().max()
    return weight.to(dtype)


def by_compressed_tensors(weight, scheme):
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import QuantizationScheme
    from compressed_tensors.quantization.utils import calculate_qparams

    described = QuantizationScheme(**scheme.to_config([])["config_groups"]["group_0"])
    groups = weight.view(len(weight), -1, scheme.group_size or weight.shape[1])
    scale, zero = calculate_qparams(groups.amin(-1), groups.amax(-1), described.weights)
    compressor = BaseCompressor.get_value_from_registry(described.format)
    stored = compressor.compress(
        {"weight": weight, "weight_scale": scale, "weight_zero_point": zero}, described
    )
    return raw(stored["weight_packed" if scheme.packed else "weight"]), raw(scale)


def by_numpy(weight, dtype, scheme, scale_dtype):
    return tuple(map(bytes, cpu.quantize_rows(raw(weight), dtype, weight.shape[1], scheme, scale_dtype)))


@pytest.mark.parametrize("profile", SCHEMES)
@seeded
@given(seed=st.integers(0, 1 << 30), exponent=st.integers(-100, 100))
def test_bfloat16_bits_equal_compressed_tensors(profile, seed, exponent):
    pytest.importorskip("compressed_tensors")
    weight, scheme = awkward_matrix(seed, exponent, torch.bfloat16), SCHEMES[profile]
    assert by_numpy(weight, "BF16", scheme, "BF16") == by_compressed_tensors(weight, scheme)


@pytest.mark.parametrize("profile", ["w8a8", "fp8"])
def test_every_pair_of_weight_and_largest_weight(profile):
    pytest.importorskip("compressed_tensors")
    largest = torch.arange(0x3F80, 0x4000, dtype=torch.int16)[:, None]  # each bfloat16 from 1 up to 2
    magnitudes = (largest - torch.arange(24 * 128, dtype=torch.int16)).view(torch.bfloat16)
    weight, scheme = torch.cat([magnitudes, -magnitudes], dim=1), SCHEMES[profile]
    assert by_numpy(weight, "BF16", scheme, "BF16") == by_compressed_tensors(weight, scheme)


@pytest.mark.parametrize("profile", SCHEMES)
@pytest.mark.parametrize(("dtype", "scale_dtype"), [("BF16", "BF16"), ("F16", "F16"), ("F32", "BF16")])
@seeded
@given(seed=st.integers(0, 1 << 30), exponent=st.integers(-22, 10))
def test_the_torch_kernel_equals_the_numpy_one(profile, dtype, scale_dtype, seed, exponent):
    weight, scheme = awkward_matrix(seed, exponent, cuda.TORCH_DTYPES[dtype]), SCHEMES[profile]
    assert tuple(map(raw, cuda.quantize_matrix(weight, scheme, scale_dtype))) == by_numpy(
        weight, dtype, scheme, scale_dtype
    )


@pytest.mark.parametrize("profile", ["fp8-block", "nvfp4a16"])
@pytest.mark.parametrize(("dtype", "scale_dtype"), [("BF16", "BF16"), ("F16", "F16"), ("F32", "BF16")])
@seeded
@given(seed=st.integers(0, 1 << 30), exponent=st.integers(-22, 10))
def test_the_torch_kernel_equals_the_numpy_one_in_blocks(profile, dtype, scale_dtype, seed, exponent):
    rows = awkward_matrix(seed, exponent, cuda.TORCH_DTYPES[dtype])
    weight = torch.cat([rows, rows / 3, rows / 70]).repeat(1, 2)[:, :208]  # both edges cut a block
    options = PROFILES[profile].scheme, scale_dtype, cpu.global_scale_of(weight.abs().max().item(), dtype)
    expected = cpu.quantize_rows(raw(weight), dtype, 208, *options)
    assert list(map(raw, cuda.quantize_matrix(weight, *options))) == list(map(bytes, expected))


def test_narrowing_rounds_like_torch():
    tails = np.array([0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF], np.uint32)
    values = ((np.arange(0x7F80, dtype=np.uint32) << 16)[:, None] | tails).view(np.float32)
    for signed in (values, -values):
        assert bytes(narrow(signed, "BF16")) == raw(torch.from_numpy(signed).bfloat16())


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("BF16", torch.bfloat16),
        ("F16", torch.float16),
        ("F8_E4M3", torch.float8_e4m3fn),
        ("F8_E5M2", torch.float8_e5m2),
    ],
)
def test_exactly_the_finite_values_pass(name, dtype):
    patterns = torch.arange(1 << (8 * dtype.itemsize)).to(torch.uint8 if dtype.itemsize == 1 else torch.int16)
    finite = patterns.view(dtype).float().isfinite()
    check_finite(raw(patterns[finite]), name)
    for pattern in patterns[~finite]:
        with pytest.raises(NotFinite):
            check_finite(raw(torch.stack([patterns[1], pattern, patterns[len(patterns) // 2 + 1]])), name)

"""The C kernel has numpy's bits, and nothing depends on its being there."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from tryout_quantizer.kernels import build, compiled, cpu
from tryout_quantizer.kernels.floats import NotFinite, largest_magnitude, narrow
from tryout_quantizer.profiles import GROUP_SIZES, PROFILES

SCHEMES = {
    f"{name}-{size}": replace(profile.scheme, group_size=size)
    for name, profile in PROFILES.items()
    if profile.scheme and not profile.calibrated
    for size in (GROUP_SIZES if profile.grouped else [None])
}
BY_NUMPY = cpu.quantize_rows


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not (compiled.library() or shutil.which("cc")):
        pytest.skip("needs a C compiler")
    return compiled.library() or compiled.load(build.build(tmp_path_factory.mktemp("build")))


@pytest.fixture
def left_to_numpy(library, monkeypatch):
    calls = []
    monkeypatch.setattr(compiled, "library", lambda: library)
    monkeypatch.setattr(cpu, "quantize_rows", lambda *given: calls.append(given) or BY_NUMPY(*given))
    return calls


def assert_equal_bits(bits, scheme):
    data = memoryview(b"?" + bits.tobytes())[1:]  # at an odd address
    shared = cpu.global_scale_of(largest_magnitude(data, "BF16"), "BF16")
    given = data, "BF16", bits.shape[1], scheme, "BF16", shared
    assert list(map(bytes, compiled.quantize_rows(*given))) == list(map(bytes, BY_NUMPY(*given)))


def awkward_bits(exponent, columns):
    random = np.random.default_rng(exponent + 200)
    weight = random.standard_normal((144, columns), np.float32) * np.float32(2.0**exponent)
    weight[0], weight[1, :128], weight[2, ::3], weight[128:, :128] = 0.0, -0.0, -0.0, 0.0
    weight[3:9, 1::2] *= 2.0 ** random.integers(-140, 1, (6, columns // 2))
    weight[9] = -np.abs(weight[9]).max()
    weight[10:26] *= 2.0 ** -np.arange(4, 20)[:, None]
    return np.frombuffer(narrow(weight, "BF16"), np.uint16).reshape(weight.shape)


@pytest.mark.parametrize("name", SCHEMES)
def test_awkward_matrices_of_any_size(name, left_to_numpy):
    for exponent in (-90, -20, -6, 0, 30, 124):
        assert_equal_bits(awkward_bits(exponent, 384 if SCHEMES[name].group_size else 336), SCHEMES[name])
    assert not left_to_numpy


@pytest.mark.parametrize("name", SCHEMES)
def test_every_pair_of_weight_and_largest_weight(name, left_to_numpy):
    largest = np.arange(0x3F80, 0x4000, dtype=np.uint16)[:, None, None]  # each bfloat16 from 1 up to 2
    bits = (largest - np.arange(200 * 15, dtype=np.uint16).reshape(200, 15)).astype(np.uint16)
    groups = np.concatenate([np.broadcast_to(largest, (128, 200, 1)), bits], axis=2)
    rows = np.concatenate([groups, groups | 0x8000], axis=1).reshape(128, -1)
    for matrix in np.split(rows, 128) if SCHEMES[name].scale_rows > 1 else [rows]:
        assert_equal_bits(matrix, SCHEMES[name])
    assert not left_to_numpy


@pytest.mark.parametrize("name", SCHEMES)
def test_the_smallest_weights_and_those_that_are_not_finite(name, left_to_numpy):
    for exponent in (-133, -126, -120):
        assert_equal_bits(awkward_bits(exponent, 128), SCHEMES[name])
    for pattern in (0x7F80, 0xFF80, 0xFFC1):
        bits = awkward_bits(0, 128).copy()
        bits[-1, -1] = pattern
        with pytest.raises(NotFinite):
            compiled.quantize_rows(bits.tobytes(), "BF16", 128, SCHEMES[name], "BF16")


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false"])
def test_without_a_compiler_numpy_does_the_work(compiler, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CC", compiler)
    assert build.build(tmp_path) is None
    assert "will use numpy" in capsys.readouterr().err
    monkeypatch.setattr(compiled, "library_path", lambda: build.library_path(tmp_path))
    monkeypatch.setattr(compiled, "library", compiled.library.__wrapped__)
    assert compiled.library() is None
    assert_equal_bits(awkward_bits(0, 128), SCHEMES["w4a16-128"])

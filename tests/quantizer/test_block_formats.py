"""fp8-block and nvfp4a16 have the bits that compressed-tensors gives them, and decode as it does."""

import pytest
import torch

from tests.quantizer.checkpoints import (
    editing_weights,
    load,
    outputs,
    quantize,
    read_weights,
    relative_error,
)
from tests.tiny_models import make_model
from tryout_quantizer import reader
from tryout_quantizer.errors import Refused
from tryout_quantizer.fusion import fused_groups
from tryout_quantizer.kernels import cpu
from tryout_quantizer.kernels.decode import scale_blocks, unpack_fp4
from tryout_quantizer.plan import plan_quantization
from tryout_quantizer.profiles import PROFILES

pytest.importorskip("compressed_tensors")

from compressed_tensors.compressors import BaseCompressor
from compressed_tensors.quantization import preset_name_to_scheme
from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

PRESETS = {"fp8-block": ("FP8_BLOCK", "float-quantized"), "nvfp4a16": ("NVFP4A16", "nvfp4-pack-quantized")}
EDGES = {"hidden_size": 192, "intermediate_size": 336, "num_attention_heads": 6, "num_hidden_layers": 1}
FUSED = [("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj"), ("o_proj",), ("down_proj",)]


def raw(tensor):
    return tensor.dtype, tensor.shape, tensor.contiguous().view(torch.uint8).numpy().tobytes()


def by_compressed_tensors(weight, profile, largest):
    preset, storage = PRESETS[profile]
    scheme, (height, width) = preset_name_to_scheme(preset, ["Linear"]), PROFILES[profile].scheme.block
    padded = torch.nn.functional.pad(weight, (0, -weight.shape[1] % width, 0, -len(weight) % height))
    blocks = padded.unflatten(1, (-1, width)).unflatten(0, (-1, height))
    shared = generate_gparam(-largest, largest) if profile == "nvfp4a16" else None
    scale, zero = calculate_qparams(blocks.amin((1, 3)), blocks.amax((1, 3)), scheme.weights, shared)
    state = {"weight": weight, "weight_scale": scale.to(weight.dtype), "weight_zero_point": zero}
    state |= {} if shared is None else {"weight_global_scale": shared}
    return BaseCompressor.get_value_from_registry(storage).compress(state, scheme)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
@pytest.mark.parametrize("profile", PRESETS)
def test_bits_with_partial_blocks_and_fused_matrices_in_other_files(
    profile, dtype, tmp_path, out, monkeypatch
):
    monkeypatch.setattr(reader, "BLOCK_ELEMENTS", 5000)  # fewer rows than a block has
    source = make_model(tmp_path / "model", dtype=dtype, shards=5, **EDGES)
    generator = torch.Generator().manual_seed(0)
    for shard in sorted(source.glob("*.safetensors")):
        with editing_weights(source, shard.name) as weights:
            for weight in (weight for name, weight in weights.items() if "_proj" in name):
                weight[0], weight[1, :32], weight[2, ::3], weight[128:, 128:] = 0.0, -0.0, -0.0, 0.0
                weight[3:9] *= 2.0 ** torch.randint(-24, 1, (6, weight.shape[1]), generator=generator)
                weight[9:20] *= 2.0 ** -torch.arange(8, 19)[:, None]
    quantize(source, out, profile)
    before, after = read_weights(source), read_weights(out)
    for modules in FUSED:
        group = {name: weight for name, weight in before.items() if name.split(".")[-2] in modules}
        largest = max(weight.abs().max() for weight in group.values()).reshape(1)
        for name, weight in group.items():
            for part, expected in by_compressed_tensors(weight, profile, largest).items():
                assert raw(after[name.removesuffix("weight") + part]) == raw(expected), (name, part)
    assert relative_error(outputs(load(out, "auto")), outputs(load(source, "auto"))) < 0.25


@pytest.mark.parametrize("largest", [1.9921875, 3.0, 2.0**-90, 2.0**90])
def test_nvfp4_rounds_every_ratio_alike(largest):
    peaks = torch.tensor(largest).bfloat16().view(torch.int16) - torch.arange(0, 2800, 37, dtype=torch.int16)
    below = peaks[:, None, None] - torch.arange(64 * 15, dtype=torch.int16).view(64, 15)
    groups = torch.cat([peaks[:, None, None].expand(-1, 64, 1), below], dim=2).view(torch.bfloat16)
    weight = torch.cat([groups, -groups]).flatten(1)
    expected = by_compressed_tensors(weight, "nvfp4a16", weight.max().reshape(1))
    shared = cpu.global_scale_of(largest, "BF16")
    found = cpu.quantize_rows(raw(weight)[2], "BF16", 1024, PROFILES["nvfp4a16"].scheme, "BF16", shared)
    assert shared == expected["weight_global_scale"].item()
    assert list(map(bytes, found)) == [raw(expected[part])[2] for part in ("weight_packed", "weight_scale")]


def test_a_global_scale_is_finite_and_uses_the_range_of_fp8():
    assert cpu.global_scale_of(0.0, "BF16") == 1.0
    assert cpu.global_scale_of(2.0**-7, "F16") == 2688 * 2**7  # more than float16 holds


@pytest.mark.parametrize("profile", PRESETS)
def test_decoding_from_any_row_equals_compressed_tensors(profile):
    weight = torch.randn(144, 272, generator=torch.Generator().manual_seed(0))
    stored = by_compressed_tensors(weight, profile, weight.abs().max().reshape(1))
    values = unpack_fp4(stored["weight_packed"]) if profile == "nvfp4a16" else stored["weight"].float()
    scales = stored["weight_scale"].float() / stored.get("weight_global_scale", 1)
    found = scale_blocks(values[100:], scales, *PROFILES[profile].scheme.block, first_row=100)
    preset, storage = PRESETS[profile]
    compressor = BaseCompressor.get_value_from_registry(storage)
    expected = compressor.decompress(stored, preset_name_to_scheme(preset, ["Linear"]))["weight"][100:]
    assert torch.equal(found.to(expected.dtype), expected)


@pytest.mark.parametrize("profile", PRESETS)
def test_refusals_name_their_cause(profile, model, tmp_path, out):
    with pytest.raises(Refused, match="groups of a fixed size"):
        plan_quantization(str(model), profile, group_size=32)
    with pytest.raises(Refused, match=f"mixture of experts in {profile}"):
        plan_quantization(str(make_model(tmp_path / "mixture", "mixtral")), profile)
    with editing_weights(model) as weights:
        weights["model.layers.1.self_attn.v_proj.weight"][-1, -1] = torch.nan
    with pytest.raises(Refused, match=r"layers.1.self_attn.v_proj.weight holds NaN"):
        quantize(model, out, profile)


def test_only_siblings_that_vllm_stacks_are_fused():
    modules = """a.q_proj a.k_proj a.g_proj a.o_proj b.q_proj b.kv_a_proj_with_mqa e.0.w1 e.0.w2 e.0.w3
        e.1.w1 e.1.w3 linear_attn.g_proj linear_attn.k_proj linear_attn.q_proj"""
    groups = fused_groups(f"{module}.weight" for module in modules.split())
    assert sum(map(len, groups)) == len(modules.split())
    assert [" ".join(group).replace(".weight", "") for group in groups if len(group) > 1] == [
        "a.q_proj a.k_proj",
        "e.0.w1 e.0.w3",
        "e.1.w1 e.1.w3",
        "linear_attn.q_proj linear_attn.k_proj linear_attn.g_proj",
    ]

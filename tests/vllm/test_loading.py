"""vLLM's model classes and loader take what the quantizer writes. No kernel runs."""

from contextlib import nullcontext
from dataclasses import asdict

import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.runtime.networks import quantize
from tests.tiny_models import ARCHITECTURES, make_model
from tests.vllm.real_vllm import VllmError, service_env
from tryout.domain.sizing import Footprint
from tryout_quantizer.intake.architectures import FAMILIES
from tryout_quantizer.job import Job, run_job
from tryout_quantizer.plan import plan_quantization
from tryout_quantizer.profiles import PROFILES

CAPABILITIES = {"NVIDIA-A100-SXM4-80GB": 80, "NVIDIA-H100-80GB-HBM3": 90, "NVIDIA-B200": 100}
AMPERE, HOPPER, BLACKWELL = CAPABILITIES
# Wide enough that each half of a matrix holds whole groups of 128.
WIDTHS = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1}
EXPERTS = ("mixtral", "qwen3-moe")
NOT_FOR_EXPERTS = ("w8a8", "fp8-block", "nvfp4a16")


def fast_kernels(profile, gpu):
    """For the dense layers, and for experts."""
    if profile == "w8a8":
        return "TritonInt8ScaledMM" if gpu == BLACKWELL else "CutlassInt8ScaledMM", None
    if profile == "fp8":
        return ("MarlinFP8ScaledMM", "MARLIN") if gpu == AMPERE else ("CutlassFP8ScaledMM", "TRITON")
    if profile == "fp8-block":
        return (
            "MarlinFP8ScaledMM",
            None,
        )  # DeepGEMM and Cutlass come first, and need vLLM's compiled extension
    if profile == "nvfp4a16":
        return "MarlinNvFp4", None
    return "Machete" if gpu == HOPPER else "Marlin", "MARLIN"


def build(vllm, folder, gpu=HOPPER, **options):
    return vllm(
        "build", folder=folder, capability=CAPABILITIES[gpu], env=service_env(gpu_type=gpu), **options
    )


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


def test_the_tiny_models_cover_every_family():
    assert {prefix for prefix, _ in ARCHITECTURES.values()} == set(FAMILIES)


@pytest.mark.parametrize(
    ("family", "profile"),
    [(f, p) for f in ARCHITECTURES for p in PROFILES if not (f in EXPERTS and p in NOT_FOR_EXPERTS)],
)
@pytest.mark.parametrize("reward", [False, True], ids=["chat", "reward"])
def test_every_profile_of_every_family_loads_whole_on_a_fast_kernel(vllm, tmp_path, family, profile, reward):
    widths = WIDTHS | ({"moe_intermediate_size": 256} if family == "qwen3-moe" else {})
    widths |= {"head_dim": 128} if profile == "fp8-block" else {}  # a whole block of keys on each GPU
    artifact = quantize(make_model(tmp_path / "source", family, reward=reward, **widths), profile)
    for gpu, ranks, rank in [(AMPERE, 1, 0), (HOPPER, 1, 0), (HOPPER, 2, 0), (BLACKWELL, 2, 1)]:
        dense, sparse = fast_kernels(profile, gpu)
        kernels = [f"{dense}LinearKernel", *([f"experts on {sparse}"] if family in EXPERTS else [])]
        built = build(vllm, artifact, gpu, ranks=ranks, rank=rank)
        assert (built["runner"], built["unused"]) == ("pooling" if reward else "generate", []), gpu
        assert profile == "none" or built["kernels"] == kernels, gpu


def test_tied_embeddings_and_biases_load(vllm, tmp_path):
    extras = {"tie_word_embeddings": True, "attention_bias": True, "mlp_bias": True}
    artifact = quantize(make_model(tmp_path / "source", **WIDTHS, **extras), "w4a16")
    assert build(vllm, artifact, ranks=2)["unused"] == []


def test_a_missing_and_an_unused_tensor_would_be_noticed(vllm, tmp_path):
    artifact = quantize(make_model(tmp_path / "source", **WIDTHS), "w8a16")
    (shard,) = artifact.glob("*.safetensors")
    tensors = {name: tensor.clone() for name, tensor in load_file(shard).items()}
    passed_over = "model.layers.0.self_attn.rotary_emb.inv_freq"
    save_file(tensors | {passed_over: torch.ones(32)}, shard)
    assert build(vllm, artifact)["unused"] == [passed_over]
    del tensors["model.layers.0.mlp.down_proj.weight_scale"]
    save_file(tensors, shard)
    with pytest.raises(VllmError, match=r"not initialized.*down_proj\.weight_scale"):
        build(vllm, artifact)


def test_w8a8_keeps_off_the_kernel_that_raises_on_blackwell_when_the_gpu_is_not_named(vllm, tmp_path):
    artifact = quantize(make_model(tmp_path / "source", **WIDTHS), "w8a8")
    picked = [
        vllm("build", folder=artifact, capability=100, env=env, load=False)["kernels"]
        for env in ({}, service_env())
    ]
    assert picked == [["CutlassInt8ScaledMMLinearKernel"], ["TritonInt8ScaledMMLinearKernel"]]


@pytest.mark.parametrize(("kv_heads", "ranks", "loads"), [(2, 1, True), (2, 2, False), (1, 1, False)])
def test_intake_and_vllm_agree_on_partial_blocks(vllm, tmp_path, kv_heads, ranks, loads):
    source = make_model(tmp_path / "source", **WIDTHS, num_key_value_heads=kv_heads)
    plan = plan_quantization(str(source), "fp8-block")
    assert (not plan.vllm_objection and Footprint(**asdict(plan.footprint)).splits_over(ranks)) == loads
    with nullcontext() if loads else pytest.raises(VllmError, match="not divisible"):
        assert build(vllm, quantize(source, "fp8-block"), ranks=ranks)["unused"] == []


THIRDS = {"hidden_size": 384, "intermediate_size": 384, "num_attention_heads": 6, "num_key_value_heads": 3}


@pytest.mark.parametrize(
    ("family", "shape", "group_size", "ranks", "splits"),
    [
        # An odd number of 128s, as in Qwen2.5-72B.
        ("qwen2", {"intermediate_size": 384}, 128, 2, False),
        ("qwen2", {"intermediate_size": 384}, 64, 2, True),
        ("qwen2", {"intermediate_size": 384}, 32, 4, True),
        ("qwen3-moe", {"moe_intermediate_size": 384}, 128, 2, False),
        ("qwen3-moe", {"moe_intermediate_size": 384}, 64, 2, True),
        (
            "qwen3-moe",
            {"moe_intermediate_size": 256, "intermediate_size": 384, "mlp_only_layers": [0]},
            128,
            2,
            False,
        ),
        ("llama", THIRDS | {"vocab_size": 192}, 128, 3, True),
        ("llama", THIRDS | {"vocab_size": 128}, 128, 3, False),
    ],
)
def test_intake_and_vllm_agree_on_a_split(vllm, tmp_path, family, shape, group_size, ranks, splits):
    source = make_model(tmp_path / "source", family, **WIDTHS | {"num_hidden_layers": 2} | shape)
    manifest = run_job(Job(str(source), str(tmp_path / "out"), "w4a16", group_size=group_size, device="cpu"))
    plan = plan_quantization(str(source), "w4a16", group_size=manifest.group_size)
    assert Footprint(**asdict(plan.footprint)).splits_over(ranks) == splits
    with nullcontext() if splits else pytest.raises(VllmError, match=r"divisible|group"):
        assert build(vllm, tmp_path / "out", ranks=ranks, rank=ranks - 1)["unused"] == []

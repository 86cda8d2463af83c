"""Every pair of architecture and profile loads in stock transformers and answers like the original."""

import json

import pytest
import torch

from tests.quantizer.checkpoints import (
    contents,
    load,
    outputs,
    quantize,
    read_weights,
    relative_error,
    update_json,
)
from tests.tiny_models import ARCHITECTURES, make_model, write_tokenizer
from tryout_quantizer import layout
from tryout_quantizer.errors import Refused
from tryout_quantizer.plan import plan_quantization
from tryout_quantizer.profiles import PROFILES

# A checkpoint that is decoded wrongly has an error near 1.
TOLERANCE = {"none": 0.0, "w8a16": 0.03, "w8a8": 0.04, "fp8": 0.1, "w4a16": 0.25, "w4a16-tuned": 0.25}
TOLERANCE |= {"fp8-block": 0.1, "nvfp4a16": 0.25}
MIXTURES = ("mixtral", "qwen3-moe")
NOT_FOR_MIXTURES = ("w8a8", "fp8-block", "nvfp4a16")
PAIRS = [(a, p) for a in ARCHITECTURES for p in PROFILES if not (a in MIXTURES and p in NOT_FOR_MIXTURES)]


@pytest.mark.parametrize("reward", [False, True], ids=["chat", "reward"])
@pytest.mark.parametrize(("architecture", "profile"), PAIRS)
def test_pair_loads_and_follows_the_original(architecture, profile, reward, tmp_path, out):
    source = make_model(tmp_path / "model", architecture, reward=reward, shards=2)
    manifest = quantize(source, out, profile)
    assert relative_error(outputs(load(out, "auto")), outputs(load(source, "auto"))) <= TOLERANCE[profile]
    assert manifest.kind == ("reward" if reward else "chat")
    assert manifest.quantized_share == 0 if profile == "none" else manifest.quantized_share > 0.9


@pytest.mark.parametrize("architecture", MIXTURES)
def test_w8a8_is_refused_for_mixtures(architecture, tmp_path):
    with pytest.raises(Refused, match=r"mixture of experts in w8a8. Choose fp8"):
        plan_quantization(str(make_model(tmp_path, architecture)), "w8a8")


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(
    ("dtype", "served"), [(torch.float16, torch.float16), (torch.float32, torch.bfloat16)]
)
def test_other_source_types(dtype, served, profile, tmp_path, out):
    source = make_model(tmp_path / "model", "qwen2", dtype=dtype)
    quantize(source, out, profile)
    loaded = load(out, "auto")
    # transformers unpacks nvfp4 to bfloat16 alone.
    assert loaded.model.norm.weight.dtype == {"none": dtype, "nvfp4a16": torch.bfloat16}.get(profile, served)
    assert relative_error(outputs(loaded), outputs(load(source, "auto"))) <= TOLERANCE[profile]


@pytest.mark.parametrize("profile", ["w8a16", "w4a16-tuned"])
@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("llama", {"attention_bias": True, "mlp_bias": True}),
        ("llama", {"tie_word_embeddings": True}),
        ("llama", {"hidden_size": 96, "intermediate_size": 160}),
        ("qwen3-moe", {"mlp_only_layers": [0], "norm_topk_prob": True}),
    ],
)
def test_config_options(architecture, options, profile, tmp_path, out):
    source = make_model(tmp_path / "model", architecture, **options)
    quantize(source, out, profile)
    assert relative_error(outputs(load(out, "auto")), outputs(load(source, "auto"))) <= TOLERANCE[profile]


@pytest.mark.parametrize("architecture", MIXTURES)
def test_a_mixture_saved_by_transformers(architecture, tmp_path, out):
    original = load(make_model(tmp_path / "model", architecture), "auto")
    original.save_pretrained(tmp_path / "saved")
    write_tokenizer(tmp_path / "saved")
    quantize(tmp_path / "saved", out)
    assert relative_error(outputs(load(out, "auto")), outputs(original)) <= TOLERANCE["w8a16"]


@pytest.mark.parametrize("profile", ["w4a16", "w4a16-tuned"])
def test_a_large_output_is_sharded(profile, model, out, monkeypatch):
    monkeypatch.setattr(layout, "SHARD_BYTES", 60_000)
    quantize(model, out, profile, verify=True)
    index = json.loads((out / "model.safetensors.index.json").read_text())
    assert len(set(index["weight_map"].values())) > 2
    assert index["weight_map"].keys() == read_weights(out).keys()
    assert relative_error(outputs(load(out, "auto")), outputs(load(model))) <= TOLERANCE[profile]


def test_none_passes_a_quantized_checkpoint_through(model, out, tmp_path):
    quantize(model, tmp_path / "quantized", "w4a16")
    quantize(tmp_path / "quantized", out, "none")
    assert contents(out) == contents(tmp_path / "quantized")
    with pytest.raises(Refused, match=r"already quantized. Choose profile none"):
        plan_quantization(str(out), "w8a16")


def test_none_passes_another_architecture_through(tmp_path, out):
    from transformers import GPT2Config, GPT2LMHeadModel

    source = tmp_path / "gpt2"
    GPT2LMHeadModel(GPT2Config(n_embd=32, n_layer=1, n_head=2, vocab_size=100)).save_pretrained(source)
    write_tokenizer(source)
    assert quantize(source, out, "none", verify=True).fidelity is None
    assert (out / "model.safetensors").read_bytes() == (source / "model.safetensors").read_bytes()
    assert load(out).config.n_positions == plan_quantization(str(source), "none").max_positions
    with pytest.raises(Refused, match=r"GPT2LMHeadModel cannot be quantized.*profile none"):
        plan_quantization(str(source), "w8a16")
    update_json(source / "config.json", architectures=["HomeMadeForCausalLM"])
    with pytest.raises(Refused, match="does not serve the architecture HomeMade"):
        plan_quantization(str(source), "none")


def test_passed_through_architectures_exist_in_transformers():
    import transformers

    from tryout_quantizer.intake.architectures import PASSED_THROUGH

    assert PASSED_THROUGH - set(dir(transformers)) == set()

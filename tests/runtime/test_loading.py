"""A broken checkpoint must fail to load, with its fault named."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig

from tests.runtime.networks import ours, read_config
from tryout_runtime.errors import LoadError
from tryout_runtime.model.architecture import FAMILY_DEFAULTS, Architecture
from tryout_runtime.service import load_service

UP = "model.layers.1.mlp.up_proj"


@pytest.fixture
def artifact(chat_artifact, tmp_path):
    return shutil.copytree(chat_artifact, tmp_path / "artifact")


def replace_tensor(folder, name, change):
    shards = {path: load_file(path) for path in folder.glob("*.safetensors")}
    path = next((path for path, tensors in shards.items() if name in tensors), min(shards))
    if (tensor := change(shards[path].pop(name, None))) is not None:
        shards[path][name] = tensor.contiguous()
    save_file({key: value.clone() for key, value in shards[path].items()}, path, {"format": "pt"})


def edit_config(folder, edit):
    config = read_config(folder)
    edit(config)
    (folder / "config.json").write_text(json.dumps(config))


def weights(config):
    return config["quantization_config"]["config_groups"]["group_0"]["weights"]


def load(folder, max_model_len=None):
    limits = {"max_model_len": max_model_len, "max_running": 1, "max_held": 1}
    return load_service(folder, names=["name"], round_to_half=False, **limits)


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        (f"{UP}.weight_scale", lambda old: None, "is missing"),
        (f"{UP}.weight_g_idx", lambda old: torch.arange(64), "is unexpected"),
        (f"{UP}.weight_packed", lambda old: old[1:], r"has shape \[127, 16\], expected \[128, 16\]"),
        (f"{UP}.weight_packed", lambda old: old.float(), "has type torch.float32"),
        (f"{UP}.weight_shape", lambda old: old.flip(0), "says"),
        (f"{UP}.weight_scale", lambda old: old / 0, "holds NaN or infinity"),
        ("model.norm.weight", lambda old: old * torch.nan, "holds NaN or infinity"),
        ("lm_head.weight", lambda old: None, "is missing"),
    ],
)
def test_a_bad_tensor_is_named(artifact, name, change, fault):
    replace_tensor(artifact, name, change)
    with pytest.raises(LoadError, match=f"{name} {fault}"):
        ours(artifact)


@pytest.mark.parametrize(
    ("name", "change", "fault"),
    [
        ("transformer.ln_f.weight", lambda old: None, "is missing"),
        ("transformer.ln_f.weight", lambda old: old[1:], "has the wrong shape"),
        ("transformer.ln_f.weight", lambda old: old / 0, "holds NaN or infinity"),
        ("transformer.extra", lambda old: torch.ones(1), "is unexpected"),
    ],
)
def test_other_architectures_are_as_strict(network_folder, name, change, fault):
    folder = network_folder("gpt2")
    replace_tensor(folder, name, change)
    with pytest.raises(LoadError, match=f"{name} {fault}"):
        ours(folder)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda config: config.update(num_hidden_layers=1), "layers.1.* is unexpected"),
        (lambda config: config.pop("hidden_size"), "config.json has no hidden_size"),
        (lambda config: config.pop("quantization_config"), "weight is missing"),
        (lambda config: config.update(model_type="gemma2"), "layernorm.weight is missing"),
        (lambda config: config["quantization_config"].update(quant_method="awq"), "quant_method awq"),
        (lambda config: config["quantization_config"].update(ignore=[]), "lm_head.weight_packed is missing"),
        (lambda config: config["quantization_config"]["ignore"].append(UP), "must share one"),
        (lambda config: weights(config).update(num_bits=3), "3-bit"),
        (lambda config: weights(config).update(strategy="block"), "strategy block"),
        (lambda config: weights(config).update(group_size=48), "groups of 48"),
        (lambda config: weights(config).update(symmetric=False), "zero_point is missing"),
    ],
)
def test_a_config_that_does_not_match_is_refused(artifact, edit, cause):
    edit_config(artifact, edit)
    with pytest.raises(LoadError, match=cause):
        ours(artifact)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [("config.json", "no config.json"), ("*.safetensors", "never loaded"), ("tokenizer.json", "tokenizer")],
)
def test_a_missing_file_is_named(artifact, pattern, cause):
    for path in artifact.glob(pattern):
        path.unlink()
    with pytest.raises(LoadError, match=cause):
        load(artifact)


def test_a_cut_shard_is_named(artifact):
    shard = min(artifact.glob("*.safetensors"))
    shard.write_bytes(shard.read_bytes()[:-10])
    with pytest.raises(LoadError, match=f"cannot read {shard.name}"):
        ours(artifact)


def test_a_models_own_code_never_runs(network_folder, tmp_path):
    folder, proof = network_folder("gpt2"), tmp_path / "ran"
    (folder / "custom.py").write_text(f"open({str(proof)!r}, 'w')")
    auto_map = {"AutoConfig": "custom.Config", "AutoModelForCausalLM": "custom.Model"}
    edit_config(folder, lambda config: config.update(auto_map=auto_map))
    assert type(ours(folder).network).__name__ == "GPT2LMHeadModel"
    edit_config(folder, lambda config: config.update(model_type="custom"))
    with pytest.raises(LoadError, match="model_type custom is unknown"):
        ours(folder)
    assert not proof.exists()


def test_a_context_beyond_the_models_is_refused(artifact):
    with pytest.raises(LoadError, match="more than the model's 1000000 positions"):
        load(artifact, max_model_len=10**6 + 1)


def test_the_generation_config_gives_defaults_and_end_tokens(artifact):
    (artifact / "generation_config.json").write_text('{"top_k": 20, "top_p": null, "eos_token_id": [7, 8]}')
    service = load(artifact)
    assert service.sampling_defaults == {"top_k": 20}
    assert service.eos_tokens >= {7, 8}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("model.safetensors.index.json", {"weight_map": {"lm_head.weight": "weights.bin"}}),
        ("adapter_config.json", {"base_model_name_or_path": "elsewhere"}),
        ("config.json", {"model_type": "gpt2", "transformers_weights": "adapter_model.bin"}),
    ],
)
def test_no_file_can_point_transformers_at_other_weights(network_folder, name, content):
    folder = network_folder("gpt2")
    (folder / name).write_text(json.dumps(content))
    with pytest.raises(LoadError, match=name):
        ours(folder)


@pytest.mark.parametrize("key", ["attn_implementation", "_attn_implementation"])
def test_a_config_cannot_choose_a_kernel(network_folder, key):
    folder = network_folder("gpt2")
    edit_config(folder, lambda config: config.update({key: "eager"}))
    assert ours(folder).network.config._attn_implementation == "sdpa"


@pytest.mark.parametrize("family", FAMILY_DEFAULTS)
def test_what_a_config_leaves_out_is_what_transformers_assumes(family):
    sizes = {"hidden_size": 4096, "num_attention_heads": 32, "intermediate_size": 64, "num_hidden_layers": 2}
    silent = Architecture.from_config(sizes | {"model_type": family, "vocab_size": 8})
    full = Architecture.from_config(AutoConfig.for_model(family, **sizes).to_dict())
    assert replace(silent, traits=None, rope=None) == replace(full, traits=None, rope=None)

"""Each fault is refused from headers and small files, with its cause."""

import json
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.quantizer.checkpoints import editing_json, editing_weights, quantize, update_json
from tests.tiny_models import make_model
from tryout_quantizer.errors import Refused
from tryout_quantizer.plan import Limits, plan_quantization
from tryout_quantizer.profiles import PROFILES

INDEX = "model.safetensors.index.json"
SHARD = "model-00002-of-00002.safetensors"
UP = "model.layers.1.mlp.up_proj.weight"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 123456\n"


def refusal(source, profile="w8a16", **options):
    with pytest.raises(Refused) as caught:
        plan_quantization(str(source), profile, **options)
    return str(caught.value)


@pytest.fixture
def sharded(tmp_path):
    return make_model(tmp_path / "model", shards=2)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pytorch_model.bin", "only pickled weights"),
        ("model-Q4_K_M.gguf", "only GGUF"),
        ("consolidated.safetensors", "transformers layout"),
        ("training_args.bin", "no weights"),
    ],
)
def test_weights_in_another_format(name, cause, model):
    (model / "model.safetensors").rename(model / name)
    assert cause in refusal(model)


@pytest.mark.parametrize(
    ("name", "cause"),
    [(SHARD, f"{SHARD} is missing"), ("config.json", "no config.json"), ("tokenizer.json", "no tokenizer")],
)
def test_a_missing_file(name, cause, sharded):
    (sharded / name).unlink()
    assert cause in refusal(sharded)


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        (SHARD, lambda data: b"", "cut off after 0 bytes"),
        (SHARD, lambda data: data[:100], "cut off inside its header"),
        (SHARD, lambda data: data[:-1], "cut off: it has"),
        (SHARD, lambda data: data + b"\0", "belong to no tensor"),
        (SHARD, lambda data: b"<!DOCTYPE html><html>", "not a safetensors file"),
        (SHARD, lambda data: data.replace(b'"BF16"', b'"BF17"', 1), "unknown type BF17"),
        (SHARD, lambda data: data.replace(b"[128]", b"[127]", 1), "where its shape needs"),
        (SHARD, lambda data: data.replace(b"k_proj", b"v_proj"), "appears twice"),
        (SHARD, lambda data: POINTER, f"{SHARD} is a Git LFS pointer"),
        ("tokenizer.json", lambda data: POINTER, "tokenizer.json is a Git LFS pointer"),
        ("tokenizer.json", lambda data: data[:200], "tokenizer.json is not valid JSON"),
        ("tokenizer.json", lambda data: b"{}", "no vocabulary"),
        ("config.json", lambda data: b"[]", "must hold a JSON object"),
        ("config.json", lambda data: b"[" * 100_000, "not valid JSON"),
        ("config.json", lambda data: data.replace(b"llama", b"ll\xe4ma"), "not UTF-8"),
        (INDEX, lambda data: b"{}", "no weight_map"),
    ],
)
def test_a_damaged_file(name, damage, cause, sharded):
    (sharded / name).write_bytes(damage((sharded / name).read_bytes()))
    assert cause in refusal(sharded)


@pytest.mark.parametrize("path", ["../x.safetensors", "/x.safetensors", "a/../../x", "..\\x", "C:\\x"])
def test_a_shard_path_that_leaves_the_folder(path, sharded):
    with editing_json(sharded / INDEX) as index:
        index["weight_map"][UP] = path
    assert "leaves the folder" in refusal(sharded)


def test_a_tensor_in_two_shards_or_in_none(sharded):
    with editing_weights(sharded, SHARD) as weights:
        del weights[UP]
    assert f"places {UP} in {SHARD}" in refusal(sharded)
    with editing_weights(sharded, SHARD) as weights:
        weights["model.norm.weight"] = torch.ones(128)
    assert "model.norm.weight is in both" in refusal(sharded)


@pytest.mark.parametrize("profile", ["w8a16", "none"])
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"auto_map": {"AutoModelForCausalLM": "modeling.Mine"}}, "remote code"),
        ({"intermediate_size": 512}, "[256, 128], but config.json calls for [512, 128]"),
        ({"num_key_value_heads": 4}, "k_proj.weight has the shape"),
        ({"num_key_value_heads": 3}, "a divisor of num_attention_heads"),
        ({"vocab_size": 32000}, "embed_tokens.weight has the shape"),
        ({"num_hidden_layers": 3}, "lacks model.layers.2."),
        ({"num_hidden_layers": 1}, "holds model.layers.1."),
        ({"num_hidden_layers": 10**12}, "at most 1,024"),
        ({"attention_bias": True}, "lacks model.layers.0.self_attn.q_proj.bias"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "lacks score.weight"),
        ({"architectures": ["LlamaModel"]}, "does not serve the architecture LlamaModel"),
        ({"architectures": None}, "gives architectures as null"),
        ({"model_type": "qwen2"}, 'Make it "llama"'),
        ({"hidden_size": "128"}, 'gives hidden_size as "128"'),
        ({"hidden_size": None}, "has no hidden_size"),
        ({"tie_word_embeddings": "false"}, "true or false"),
        ({"hidden_act": "gelu"}, '"silu"'),
        ({"rope_scaling": {"type": "mine"}}, "Make it one of default"),
        ({"rope_scaling": {"rope_type": "yarn"}}, "has no factor"),
        ({"eos_token_id": "</s>"}, "a token id or a list"),
    ],
)
def test_a_config_that_does_not_fit(change, cause, profile, model):
    update_json(model / "config.json", **change)
    assert cause in refusal(model, profile)


def test_a_tokenizer_that_does_not_fit(tmp_path, model):
    assert "rows for 64" in refusal(make_model(tmp_path / "small", vocab_size=64))
    update_json(model / "tokenizer_config.json", auto_map={"AutoTokenizer": ["mine.Tokenizer", None]})
    assert "tokenizer_config.json asks for remote code" in refusal(model)


def test_integer_weights_without_a_quantization_config(model):
    with editing_weights(model) as weights:
        weights[UP] = weights[UP].to(torch.int8)
    assert f"{UP} is stored as I8" in refusal(model)


def test_fused_experts(tmp_path):
    source = make_model(tmp_path, "qwen3-moe")
    with editing_weights(source) as weights:
        weights["model.layers.0.mlp.experts.gate_up_proj"] = weights.pop(
            "model.layers.0.mlp.experts.0.up_proj.weight"
        )
    assert "no stack of experts" in refusal(source)


@pytest.mark.parametrize(
    ("width", "profile", "group_size", "cause"),
    [
        (256, "int3", None, "Choose one of w8a16"),
        (256, "fp8", 64, "has no groups"),
        (256, "w4a16", 16, "Choose 128, 64 or 32"),
        (192, "w4a16", 128, "Choose a group size of 64"),
        (144, "w4a16", None, "Choose fp8"),
        (200, "fp8", None, "multiples of 16"),
    ],
)
def test_a_profile_that_does_not_fit(width, profile, group_size, cause, tmp_path):
    assert cause in refusal(make_model(tmp_path, intermediate_size=width), profile, group_size=group_size)


@pytest.mark.parametrize(
    ("limits", "cause"),
    [
        (Limits(max_model_bytes=500_000), "The weights take 629.4 KiB, past the limit of 488.3 KiB"),
        (Limits(max_header_bytes=2000), "headers take"),
        (Limits(max_small_file_bytes=2000), "tokenizer.json is"),
        (Limits(max_shards=1), "2 shards"),
        (Limits(max_files=3), "more than 3 files"),
    ],
)
def test_past_a_limit(limits, cause, sharded):
    assert cause in refusal(sharded, limits=limits)


def test_a_header_that_claims_an_exabyte(model):
    (model / "model.safetensors").write_bytes((1 << 60).to_bytes(8, "little") + b"{}")
    assert "past the limit of 32.0 MiB" in refusal(model)


def test_a_source_that_names_no_model(model):
    assert "is a file" in refusal(model / "config.json")
    assert "Only hub repositories have revisions" in refusal(model, revision="v2")
    assert "not an adapter" in refusal(model, base_revision="v2")
    assert "Give a hub id" in refusal(model, allow_folder=False)
    for source in ("", model / "gone", "ftp://host/model", "a/b/c", "a/b\n", "x" * 5000, "a\0b"):
        assert "names no model" in refusal(source)


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize(("name", "value"), [(UP, "nan"), (UP, "-inf"), ("lm_head.weight", "inf")])
def test_weights_that_are_not_finite(name, value, profile, model, out):
    with editing_weights(model) as weights:
        weights[name][5, 7] = float(value)
    with pytest.raises(Refused, match=f"{name} holds NaN or infinite values"):
        quantize(model, out, profile)
    assert list(out.iterdir()) == []


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["type", "factor", "0"]), inner)
    ),
    max_leaves=4,
)
RARE_KEYS = ["rope_scaling", "rope_parameters", "head_dim", "id2label", "mlp_only_layers", "text_config"]


def test_no_config_value_or_header_byte_crashes_the_plan():
    with tempfile.TemporaryDirectory() as name:
        source = make_model(Path(name), "qwen3-moe", num_hidden_layers=1, moe_intermediate_size=32)
        config, weights = (
            json.loads((source / "config.json").read_text()),
            (source / "model.safetensors").read_bytes(),
        )
        planned = []

        @settings(max_examples=300, derandomize=True, deadline=None, database=None)
        @given(
            st.sampled_from([*config, *RARE_KEYS]),
            JSON_VALUES,
            st.none() | st.integers(0, 1500),
            st.integers(0, 255),
        )
        def mutate(key, value, position, byte):
            damaged = bytearray(weights)
            if position is not None:
                damaged[position] = byte
            (source / "config.json").write_text(json.dumps(config if position else config | {key: value}))
            (source / "model.safetensors").write_bytes(damaged)
            with suppress(Refused):
                planned.append(plan_quantization(name, "w8a16").parameters)

        mutate()
        assert len(set(planned)) == 1  # whatever got through is still the same model

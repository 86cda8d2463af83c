"""Architectures outside the Llama-style families: what is quantized, what is left, and what is refused."""

import json
import re
import subprocess
import sys

import pytest
import torch

from tests.describe_classes import candidates, describe
from tests.quantizer.checkpoints import (
    command_environment,
    contents,
    editing_weights,
    load,
    logits,
    quantize,
    read_weights,
    relative_error,
    update_json,
    usual_error,
)
from tests.tiny_classes import build_any, make_any
from tests.tiny_models import write_tokenizer
from tryout_quantizer.errors import Refused
from tryout_quantizer.intake import classes, oddities
from tryout_quantizer.intake.architectures import identify
from tryout_quantizer.plan import plan_quantization

GEMMA, SEEING = "Gemma2ForCausalLM", "Gemma3ForConditionalGeneration"
# One of each kind: stacked projections, shared experts, recurrent layers, latent attention, experts that load
# only as a stack, a vision tower, and a reward model. The soak takes all the others.
TELLING = (
    "Phi3ForCausalLM",
    "Qwen2MoeForCausalLM",
    "Qwen3_5ForCausalLM",
    "DeepseekV3ForCausalLM",
    "GptOssForCausalLM",
    SEEING,
    "Gemma2ForSequenceClassification",
)


def walking(names, quick=TELLING):
    return [pytest.param(name, marks=() if name in quick else pytest.mark.soak) for name in names]


@pytest.fixture(scope="module")
def gemma_source(tmp_path_factory):
    return contents(make_any(tmp_path_factory.mktemp("gemma"), GEMMA))


@pytest.fixture
def gemma(gemma_source, tmp_path):
    for name, data in gemma_source.items():
        (tmp_path / "gemma").mkdir(exist_ok=True)
        (tmp_path / "gemma" / name).write_bytes(data)
    return tmp_path / "gemma"


@pytest.mark.parametrize("name", walking(classes.class_names()))
def test_a_class_is_right_in_stock_transformers_or_refused_with_its_cause(name, tmp_path, out):
    source = make_any(tmp_path / "model", name)
    profile = "none" if (cause := oddities.NOT_QUANTIZED.get(name)) else "w8a16"
    if cause:
        with pytest.raises(Refused, match=re.escape(cause)):
            plan_quantization(str(source), "w8a16")
    manifest = quantize(source, out, profile, verify=True)
    original, loaded = load(source), load(out)
    assert usual_error(logits(loaded), logits(original)) < 0.1
    unpacked = loaded.state_dict()
    for key, tensor in original.state_dict().items():
        assert tensor.equal(unpacked[key]) or relative_error(unpacked[key], tensor) < 0.02, key
    assert cause or (manifest.quantized_share > 0 and manifest.fidelity is not None)


@pytest.mark.parametrize("name", walking(classes.class_names(), quick=[GEMMA]))
def test_a_description_is_what_transformers_gives_now(name):
    """After a change of transformers' version: python -m tests.describe_classes"""
    assert classes.ModelClass(**json.loads(json.dumps(describe(name)))) == classes.find_class(name)


def test_every_class_in_the_mapping_is_described_or_has_a_cause():
    described, explained = set(classes.class_names()), {*oddities.REFUSED, *oddities.UNDESCRIBED}
    assert described ^ explained == set(candidates())
    for name, cause in oddities.REFUSED.items():
        with pytest.raises(Refused, match=re.escape(f"{name}, since {cause}.")):
            identify({"architectures": [name], "model_type": "any"})


@pytest.mark.parametrize(
    ("name", "left"),
    [
        ("Qwen3_5MoeForCausalLM", {"in_proj_a", "in_proj_b", "gate", "shared_expert_gate"}),
        ("GraniteMoeForCausalLM", {"layer"}),
    ],
)
def test_routers_and_small_projections_stay_and_are_ignored(name, left, tmp_path, out):
    before = read_weights(make_any(tmp_path / "model", name))
    quantize(tmp_path / "model", out, "w4a16")
    matrices = {
        key: t for key, t in read_weights(out).items() if ".layers." in key and key.endswith(".weight")
    }
    matrices = {key: tensor for key, tensor in matrices.items() if tensor.ndim == 2}
    assert {key.split(".")[-2] for key in matrices} == left
    ignore = json.loads((out / "config.json").read_text())["quantization_config"]["ignore"]
    for key, tensor in matrices.items():
        assert tensor.equal(before[key])
        assert any(re.match(each.removeprefix("re:"), key.removesuffix(".weight")) for each in ignore), key


@pytest.mark.parametrize("profile", ["none", "w8a16"])
@pytest.mark.parametrize("name", ["Qwen3MoeForCausalLM", "MixtralForCausalLM", "Glm4MoeForCausalLM", SEEING])
def test_fused_experts_and_names_in_memory_give_the_same_tensors(name, profile, tmp_path, out):
    quantize(make_any(tmp_path / "saved", name), tmp_path / "usual", profile)
    source = make_any(tmp_path / "in-memory", name, saving={"save_original_format": False})
    assert read_weights(source).keys() != read_weights(tmp_path / "saved").keys()
    quantize(source, out, profile)
    found, usual = read_weights(out), read_weights(tmp_path / "usual")
    assert found.keys() == usual.keys()
    assert all(found[key].equal(usual[key]) for key in usual)


@pytest.mark.parametrize(
    ("family", "leftover"),
    [("Roberta", "roberta.pooler.dense.weight"), ("Bert", "cls.predictions.transform.dense.weight")],
)
def test_an_encoder_that_keeps_a_head_from_its_pretraining(family, leftover, tmp_path):
    source = make_any(tmp_path / "model", f"{family}ForSequenceClassification")
    with editing_weights(source) as weights:
        weights[leftover] = torch.ones(128, 128)
    assert f"{leftover} (1 in all) is left out" in " ".join(plan_quantization(str(source), "none").notes)


def test_a_text_model_that_was_saved_with_its_larger_models_names(tmp_path, out):
    source = make_any(tmp_path / "model", "Qwen3_5ForCausalLM")
    before = read_weights(source)
    with editing_weights(source) as weights:
        for key in before:
            weights[key.replace("model.", "model.language_model.")] = weights.pop(key)
        weights["mtp.fc.weight"] = torch.ones(128, 256)
    assert "mtp.fc.weight (1 in all) is left out" in " ".join(plan_quantization(str(source), "none").notes)
    quantize(source, out, "none")
    assert read_weights(out).keys() == before.keys()


def without(name):
    return lambda weights: weights.pop(name)


@pytest.mark.parametrize("profile", ["none", "w8a16"])
@pytest.mark.parametrize(
    ("edit", "changes", "cause"),
    [
        (without("model.layers.1.mlp.up_proj.weight"), {}, r"lacks model\.layers\.1\.mlp\.up_proj\.weight"),
        (without("model.norm.weight"), {}, r"lacks model\.norm\.weight"),
        (
            lambda w: w.update({"model.layers.0.mlp.extra.weight": torch.ones(2)}),
            {},
            r"holds .*extra\.weight",
        ),
        (len, {"tie_word_embeddings": False}, r"lacks lm_head\.weight"),
        (len, {"num_hidden_layers": 3, "layer_types": None}, r"lacks model\.layers\.2\."),
        (len, {"num_hidden_layers": 1, "layer_types": None}, r"holds model\.layers\.1\."),
        (
            len,
            {"intermediate_size": 512},
            r"has the shape \[128, 256\], but config.json calls for \[128, 512\]",
        ),
        (len, {"architectures": ["GemmaForCausalLM"], "model_type": "gemma"}, "feedforward_layernorm"),
        (len, {"model_type": "gemma"}, 'Make it "gemma2"'),
    ],
)
def test_intake_checks_a_checkpoint_against_its_class(edit, changes, cause, profile, gemma):
    with editing_weights(gemma) as weights:
        edit(weights)
    update_json(gemma / "config.json", **changes)
    with pytest.raises(Refused, match=cause):
        plan_quantization(str(gemma), profile)


@pytest.mark.parametrize("profile", ["none", "w8a16"])
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"attention_bias": True}, r"lacks model\.layers\.0\.self_attn\.q_proj\.bias"),
        ({"hidden_activation": "unheard-of"}, "transformers cannot build Gemma2ForCausalLM"),
    ],
)
def test_the_class_itself_has_the_last_word_before_anything_is_written(changes, cause, profile, gemma, out):
    update_json(gemma / "config.json", **changes)
    with pytest.raises(Refused, match=cause):
        quantize(gemma, out, profile)
    assert not out.exists()


def test_a_missing_expert_is_refused(tmp_path, out):
    with editing_weights(source := make_any(tmp_path / "model", "OlmoeForCausalLM")) as weights:
        for part in ("gate", "up", "down"):
            del weights[f"model.layers.1.mlp.experts.3.{part}_proj.weight"]
    with pytest.raises(Refused, match=r"does not make up model\.layers\.1\.mlp\.experts"):
        quantize(source, out)


def test_a_vision_tower_that_the_config_names_must_be_there(tmp_path):
    with editing_weights(source := make_any(tmp_path / "model", SEEING)) as weights:
        for key in [key for key in weights if not key.startswith("language_model")]:
            del weights[key]
    with pytest.raises(Refused, match="holds only the text part"):
        plan_quantization(str(source), "none")


def test_what_is_float32_on_purpose_stays_so(tmp_path, out):
    name = "model.layers.0.linear_attn.A_log"
    with editing_weights(source := make_any(tmp_path / "model", "Qwen3_5ForCausalLM")) as weights:
        weights[name] = weights[name].float() + 1e-4
    for profile in ("w8a16", "w4a16-tuned"):
        quantize(source, out, profile)
        assert read_weights(out)[name].equal(weights[name])


@pytest.mark.parametrize(
    ("name", "trained_as"),
    [
        ("Phi3ForCausalLM", None),
        (SEEING, None),
        ("Qwen3_5ForConditionalGeneration", "Qwen3_5ForCausalLM"),
    ],
)
def test_an_adapter_is_merged_as_peft_would(name, trained_as, tmp_path, out):
    peft, transformers = pytest.importorskip("peft"), pytest.importorskip("transformers")
    build_any(name).float().save_pretrained(base := tmp_path / "base")
    write_tokenizer(base)
    loaded = getattr(transformers, trained_as or name).from_pretrained(base)
    trained = peft.get_peft_model(
        loaded, peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    )
    trained.save_pretrained(tmp_path / "adapter")
    quantize(tmp_path / "adapter", out, "none")
    assert relative_error(logits(load(out)), logits(trained.eval())) < 1e-4
    assert relative_error(logits(load(base)), logits(trained)) > 0.05


def test_intake_needs_neither_torch_nor_transformers(gemma):
    script = (
        "import sys; sys.modules.update(torch=None, transformers=None, numpy=None)\n"
        "from tryout_quantizer.plan import plan_quantization\n"
        "print(plan_quantization(sys.argv[1], 'w4a16').artifact_key)"
    )
    key = subprocess.check_output([sys.executable, "-c", script, gemma], env=command_environment(), text=True)
    assert key.strip() == plan_quantization(str(gemma), "w4a16").artifact_key

"""Quantized models and adapters in transformers' own modules."""

import numpy as np
import pytest
import torch

from tests.quantizer.checkpoints import editing_json, editing_weights, load
from tests.runtime.networks import last_logits, ours, quantize
from tests.runtime.test_adapters import PROMPT, Served
from tests.runtime.test_quantized import PROMPTS
from tests.tiny_classes import make_any
from tests.tiny_models import make_model
from tryout_runtime.errors import LoadError
from tryout_runtime.model import loading
from tryout_runtime.model.interface import Segment


def logits_of(model):
    return model.forward([Segment(model.new_cache(), prompt, 0, ends_prompt=True) for prompt in PROMPTS])


def with_float32_scales(artifact):
    """transformers decodes weights in the type of their scales."""
    with editing_weights(artifact) as stored:
        assert any(name.endswith("weight_scale") for name in stored)
        stored |= {
            n: t.float() for n, t in stored.items() if n.endswith("_scale") and t.dtype == torch.bfloat16
        }
    return artifact


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("Gemma3ForConditionalGeneration", "w8a16"),
        ("Qwen3_5MoeForCausalLM", "w4a16"),
        ("Phi3ForCausalLM", "fp8-block"),
        ("Olmo2ForCausalLM", "w8a8"),
        ("Gemma2ForSequenceClassification", "w4a16"),
    ],
)
def test_the_logits_are_transformers(name, profile, tmp_path):
    artifact = with_float32_scales(quantize(make_any(tmp_path / "source", name), profile))
    network = load(artifact)
    errors = np.abs(logits_of(ours(artifact)) - [last_logits(network, prompt) for prompt in PROMPTS])
    # An activation on the edge between two steps can round either way, which moves a few prompts' logits.
    assert np.quantile(errors.max(axis=1), 1 if profile.endswith("a16") else 0.5) < 1e-4


@pytest.mark.parametrize(("architecture", "profile"), [("mixtral", "fp8"), ("llama", "nvfp4a16")])
def test_both_ways_agree_where_transformers_is_no_guide(architecture, profile, tmp_path, monkeypatch):
    """It does not round an expert's inputs as vLLM does, and unpacks NVFP4 only to bfloat16."""
    artifact = quantize(make_model(tmp_path / "source", architecture), profile)
    expected = logits_of(ours(artifact))
    monkeypatch.setattr(loading, "unsupported_feature", lambda config: "any")
    assert np.median(np.abs(logits_of(ours(artifact)) - expected).max(axis=1)) < 1e-4


@pytest.mark.parametrize(
    ("ignore", "cause"),
    [
        ([], "lm_head is neither quantized nor listed"),
        (["lm_head", "re:.*o_proj"], "o_proj is quantized, though"),
    ],
)
def test_an_ignore_list_that_does_not_match_is_refused(ignore, cause, tmp_path):
    artifact = quantize(make_any(tmp_path / "source", "Phi3ForCausalLM"), "w8a16")
    with editing_json(artifact / "config.json") as config:
        config["quantization_config"]["ignore"] = ignore
    with pytest.raises(LoadError, match=cause):
        ours(artifact)


def test_adapters_beside_their_base_equal_peft(tmp_path):
    peft = pytest.importorskip("peft")
    source = make_any(tmp_path / "source", "Phi3ForCausalLM")
    artifact = with_float32_scales(quantize(source, "w8a16"))
    network = load(artifact)
    plain = last_logits(network, PROMPT)
    adapted = peft.get_peft_model(
        network, peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    )
    adapted.save_pretrained(tmp_path / "adapter")
    expected = last_logits(adapted, PROMPT)
    assert abs(expected - plain).max() > 0.05

    served = Served(artifact)
    adapter, model = served.load(tmp_path / "adapter"), served.model
    segments = [
        Segment(model.new_cache(), PROMPT, 0, ends_prompt=True, adapter=one) for one in (adapter, None)
    ]
    np.testing.assert_allclose(model.forward(segments), [expected, plain], atol=1e-4)
    np.testing.assert_allclose(served.logits(adapter, None), [expected, plain], atol=1e-4)

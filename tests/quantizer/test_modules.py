"""Fidelity and tuning through a model's own modules, against whole models in stock transformers."""

from dataclasses import replace
from functools import partial

import pytest
import torch

from tests.quantizer.checkpoints import editing_weights, load, quantize, update_json
from tests.tiny_classes import make_any
from tests.tiny_models import make_model
from tryout_quantizer import job
from tryout_quantizer.errors import Refused
from tryout_quantizer.fidelity import PASSAGE_TOKENS
from tryout_quantizer.forward import weights
from tryout_quantizer.forward.passes import open_weights, run_model
from tryout_quantizer.forward.tokens import read_text, tokenize
from tryout_quantizer.plan import prepare
from tryout_quantizer.reader import ShardReader
from tryout_quantizer.tuning import calibration

BLOCK = 6000


@pytest.fixture(autouse=True)
def several_blocks_a_matrix_and_little_text(monkeypatch):
    monkeypatch.setattr(weights, "FORWARD_BLOCK_ELEMENTS", BLOCK)
    monkeypatch.setattr(calibration, "PASSAGE_TOKENS", 48)


def make_unsure(folder, name, **options):
    """A large tied embedding would make a random model certain of the token that it was just given."""
    with editing_weights(make_any(folder, name, **options)) as stored:
        for key in stored:
            if "embed" in key and stored[key].ndim == 2:
                stored[key] *= 0.2
    return folder


def model_in(folder):
    return prepare(str(folder), "none").model


@torch.no_grad()
def stock_logits(folder, passages):
    network = load(folder)
    network.set_attn_implementation("eager")  # the other leaves out Gemma 2's cap on attention scores
    return torch.cat([network(passage[None], use_cache=False).logits[0] for passage in passages])


def assert_as_in_transformers(source, out, profile, tolerance=0.01):
    fidelity = quantize(source, out, profile, verify=True).fidelity
    if profile.startswith("w"):
        with editing_weights(out) as stored:  # transformers decodes experts in the type of their scales
            stored |= {name: tensor.float() for name, tensor in stored.items() if name.endswith("_scale")}
    passages = tokenize(model_in(source), read_text("fidelity"), PASSAGE_TOKENS)
    old, new = (stock_logits(folder, passages).log_softmax(-1) for folder in (source, out))
    assert fidelity.mean_kl == pytest.approx((old.exp() * (old - new)).sum(-1).mean().item(), rel=tolerance)
    agreement = (old.argmax(-1) == new.argmax(-1)).float().mean().item()
    assert fidelity.top1_agreement == pytest.approx(agreement, abs=0.03)
    each = zip(old.split(list(map(len, passages))), passages, strict=True)
    losses = torch.cat([-rows[:-1].gather(1, passage[1:, None]) for rows, passage in each])
    assert fidelity.perplexity == pytest.approx(losses.mean().exp().item(), rel=1e-4)
    return fidelity


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Gemma2ForCausalLM", {"sliding_window": 8, "final_logit_softcapping": 2.0}),
        ("GraniteForCausalLM", {"logits_scaling": 4.0}),
        ("PhiForCausalLM", {}),  # its head has a bias
        ("FalconForCausalLM", {}),  # it multiplies by weight.T
        ("Qwen3_5MoeForCausalLM", {}),  # recurrent layers, and experts that are stored one by one
        ("GptOssForCausalLM", {}),  # experts that are stored as one tensor
        ("Llama4ForCausalLM", {}),  # and that are multiplied as one
    ],
)
def test_the_logits_are_transformers_and_no_matrix_is_held_whole(name, options, tmp_path, monkeypatch):
    source = make_any(tmp_path / "model", name, **options)
    model, wholes, whole = model_in(source), [], weights.Weights.whole
    monkeypatch.setattr(weights.Weights, "whole", lambda *given: wholes.append(whole(*given)) or wholes[-1])
    tensors = {weight.name: weight.source for weight in model.weights}
    passages = [torch.arange(4, 44), torch.arange(90, 60, -1)]
    outputs = run_model(model, passages, partial(open_weights, tensors, ShardReader().read_run, "cpu"))
    slices = list(outputs.slices())
    torch.testing.assert_close(torch.cat(slices, dim=1), stock_logits(source, passages), atol=1e-4, rtol=0)
    assert len(slices) > 1
    assert max(tensor.numel() for tensor in wholes) < BLOCK


@pytest.mark.parametrize(
    ("name", "profile", "tolerance"),
    [
        ("Gemma3ForConditionalGeneration", "w4a16", 0.01),
        ("Qwen2MoeForCausalLM", "w8a16", 0.01),
        ("Phi3ForCausalLM", "fp8", 0.1),  # rounded activations amplify differences in the last bit
    ],
)
def test_fidelity_is_what_transformers_would_measure(name, profile, tolerance, tmp_path, out):
    assert_as_in_transformers(make_unsure(tmp_path / "model", name), out, profile, tolerance)


@pytest.mark.parametrize("name", ["Gemma3ForConditionalGeneration", "Qwen2MoeForCausalLM"])
def test_a_tuned_model_is_closer_than_a_rounded_one(name, tmp_path, out):
    source = make_unsure(tmp_path / "model", name)
    rounded = quantize(source, tmp_path / "rounded", "w4a16", verify=True).fidelity
    assert assert_as_in_transformers(source, out, "w4a16-tuned").mean_kl < 0.7 * rounded.mean_kl


def test_experts_that_the_text_never_reaches_are_written_too(tmp_path, out, monkeypatch):
    monkeypatch.setattr(calibration, "read_text", lambda name: "ab")
    source = make_any(tmp_path / "model", "OlmoeForCausalLM", num_experts=6, num_experts_per_tok=1)
    assert assert_as_in_transformers(source, out, "w4a16-tuned").top1_agreement > 0.5


def test_both_forward_passes_measure_alike(tmp_path, out, monkeypatch):
    source = make_model(tmp_path / "model", "mixtral")
    own = quantize(source, out, "fp8", verify=True).fidelity

    def without_decoder(*arguments, **options):
        recipe = prepare(*arguments, **options)
        return replace(recipe, model=replace(recipe.model, decoder=None))

    monkeypatch.setattr(job, "prepare", without_decoder)
    found = quantize(source, out, "fp8", verify=True).fidelity
    assert found.mean_kl == pytest.approx(own.mean_kl, rel=0.05)
    assert found.perplexity == pytest.approx(own.perplexity, rel=1e-5)


def test_a_reward_models_ranking(tmp_path, out):
    source = make_any(tmp_path / "model", "Gemma2ForSequenceClassification")
    update_json(source / "config.json", pad_token_id=None)
    fidelity = quantize(source, out, "w4a16", verify=True).fidelity
    tokens = torch.stack(tokenize(model_in(source), read_text("fidelity"), PASSAGE_TOKENS))
    with torch.no_grad():
        networks = [load(folder) for folder in (source, out)]
        networks[1](tokens[:1, :2])  # the first call unpacks the weights
        old, new = (one.score(one.model(tokens).last_hidden_state).flatten() for one in networks)
    swapped = ((old[:, None] - old) * (new[:, None] - new) < 0).sum() / (len(old) * (len(old) - 1))
    assert fidelity.score_agreement == pytest.approx(1 - swapped.item(), abs=1e-3)
    assert fidelity.score_agreement < 0.99


@pytest.mark.parametrize("profile", ["w8a16", "w4a16-tuned"])
def test_a_model_that_overflows(profile, tmp_path, out):
    source = make_any(tmp_path / "model", "GraniteForCausalLM")
    with editing_weights(source) as stored:
        stored["model.layers.0.post_attention_layernorm.weight"][:] = 1e30
    with pytest.raises(Refused, match="original model overflows"):
        quantize(source, out, profile, verify=True)

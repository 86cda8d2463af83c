"""--verify reports what stock transformers would measure on the same text."""

import pytest
import torch

from tests.quantizer.checkpoints import editing_json, editing_weights, load, outputs, quantize
from tests.tiny_models import ARCHITECTURES, make_model, make_reward_model, save_adapter
from tryout_quantizer import job
from tryout_quantizer.errors import Refused
from tryout_quantizer.fidelity import PASSAGE_TOKENS, compare_scores
from tryout_quantizer.forward import weights
from tryout_quantizer.forward.tokens import read_text, tokenize
from tryout_quantizer.plan import prepare

LLAMA3 = {
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}


@pytest.fixture(autouse=True)
def several_blocks_a_matrix(monkeypatch):
    monkeypatch.setattr(weights, "FORWARD_BLOCK_ELEMENTS", 6000)


def both_outputs(source, out):
    # transformers decodes experts in the type of their scales, and that rounding can reroute a token.
    with editing_weights(out) as stored:
        stored.update({name: tensor.float() for name, tensor in stored.items() if name.endswith("_scale")})
    tokens = torch.stack(tokenize(prepare(str(source), "none").model, read_text("fidelity"), PASSAGE_TOKENS))
    return (outputs(load(folder), tokens).flatten(0, 1) for folder in (source, out))


def assert_as_in_transformers(source, out, profile, tolerance=0.01):
    fidelity = quantize(source, out, profile, verify=True).fidelity
    old, new = (logits.log_softmax(-1) for logits in both_outputs(source, out))
    assert fidelity.mean_kl == pytest.approx((old.exp() * (old - new)).sum(-1).mean().item(), rel=tolerance)
    agreement = (old.argmax(-1) == new.argmax(-1)).float().mean().item()
    assert fidelity.top1_agreement == pytest.approx(agreement, abs=0.03)
    assert (fidelity.tokens, fidelity.score_agreement, fidelity.base_perplexity) == (len(old), None, None)


@pytest.mark.parametrize("profile", ["w4a16", "w4a16-tuned"])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_each_architecture(architecture, profile, tmp_path, out):
    assert_as_in_transformers(make_model(tmp_path / "model", architecture), out, profile)


@pytest.mark.parametrize(("profile", "tolerance"), [("w8a16", 0.01), ("fp8", 0.1), ("w8a8", 0.1)])
def test_each_profile(profile, tolerance, model, out):
    # Rounded activations amplify differences in the last bit.
    assert_as_in_transformers(model, out, profile, tolerance)


@pytest.mark.parametrize(
    ("architecture", "options"),
    [
        ("llama", {"rope_scaling": {"rope_type": "llama3", **LLAMA3}, "rope_theta": 500.0}),
        ("llama", {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}),
        ("llama", {"rope_scaling": {"type": "linear", "factor": 4.0}}),
        (
            "qwen2",
            {"rope_scaling": {"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 1024}},
        ),
        ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
        ("llama", {"dtype": torch.float16}),
        ("mistral", {"sliding_window": 24}),
        ("qwen3-moe", {"mlp_only_layers": [1], "norm_topk_prob": True}),
    ],
)
def test_config_options(architecture, options, tmp_path, out):
    assert_as_in_transformers(make_model(tmp_path / "model", architecture, **options), out, "w4a16")


def perplexity_in_transformers(folder):
    tokens = torch.stack(tokenize(prepare(str(folder), "none").model, read_text("fidelity"), PASSAGE_TOKENS))
    with torch.no_grad():
        return pytest.approx(load(folder)(tokens, labels=tokens).loss.exp().item(), rel=1e-4)


@pytest.mark.parametrize("tied", [False, True])
def test_an_adapters_perplexity_and_its_bases(tied, tmp_path, out):
    base = make_model(tmp_path / "base", tie_word_embeddings=tied)
    adapter = save_adapter(tmp_path / "adapter", base, strength=0.2)
    merged = quantize(adapter, tmp_path / "merged", "none", verify=True).fidelity
    expected = (perplexity_in_transformers(tmp_path / "merged"), perplexity_in_transformers(base))
    for found in (merged, quantize(adapter, out, "w4a16", verify=True).fidelity):
        assert (found.perplexity, found.base_perplexity) == expected
    assert merged.perplexity != expected[1]
    assert (merged.mean_kl, merged.top1_agreement) == (0, 1)


def test_a_base_that_cannot_run_alone_has_no_perplexity(model, tmp_path, out):
    adapter = save_adapter(tmp_path / "adapter", model)
    (model / "tokenizer.json").rename(adapter / "tokenizer.json")
    fidelity = quantize(adapter, out, verify=True).fidelity
    assert (fidelity.perplexity > 1, fidelity.base_perplexity) == (True, None)


def test_a_reward_models_ranking(tmp_path, out):
    source = make_reward_model(tmp_path / "model")
    gentle, harsh = (quantize(source, out, profile, verify=True).fidelity for profile in ("w8a16", "w4a16"))
    old, new = (scores[:, 0] for scores in both_outputs(source, out))
    swapped = ((old[:, None] - old) * (new[:, None] - new) < 0).sum() / (len(old) * (len(old) - 1))
    assert harsh.score_agreement == pytest.approx(1 - swapped.item(), abs=1e-3)
    assert harsh.score_agreement < 0.99 < gentle.score_agreement
    assert (harsh.mean_kl, harsh.top1_agreement, harsh.perplexity) == (None, None, None)


@pytest.mark.parametrize(
    ("new", "agreement"), [([5, 6, 7], 1), ([3, 2, 1], 0), ([1, 3, 2], 2 / 3), ([4, 4, 4], 0)]
)
def test_score_agreement_on_known_rankings(new, agreement):
    blocks = iter([(torch.tensor([[1.0], [2.0], [3.0]]), torch.tensor(new).float()[:, None])])
    assert compare_scores(blocks) == {"score_agreement": pytest.approx(agreement)}


def test_it_measures_what_the_destination_holds(model, out):
    class Saboteur(job.Progress):
        def say(self, line):
            if line.startswith("quantize: done"):
                with editing_weights(out) as stored:
                    stored["model.layers.0.mlp.down_proj.weight_scale"] *= -1

    sound = quantize(model, out, verify=True).fidelity
    broken = job.run_job(job.Job(str(model), str(out), verify=True), Saboteur()).fidelity
    assert sound.mean_kl < 0.001 < 0.05 < broken.mean_kl


@pytest.mark.parametrize("profile", ["w8a16", "w4a16-tuned"])
def test_a_model_that_overflows(profile, model, out):
    with editing_weights(model) as stored:
        stored["model.layers.0.post_attention_layernorm.weight"][:] = 1e30
    with pytest.raises(Refused, match="original model overflows"):
        quantize(model, out, profile, verify=True)


def test_a_tokenizer_that_does_not_load(model, out):
    with editing_json(model / "tokenizer.json") as tokenizer:
        tokenizer["pre_tokenizer"] = {"type": "Unheard"}
    with pytest.raises(Refused, match="tokenizer does not load"):
        quantize(model, out, verify=True)

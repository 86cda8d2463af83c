"""An adapter on a base whose head is its embedding gives the model as it was in training."""

import json

import pytest
import torch

from tests.quantizer.checkpoints import TOKENS, load, quantize, relative_error
from tests.tiny_models import VOCABULARY, make_model, write_tokenizer
from tryout_quantizer.errors import Refused

peft = pytest.importorskip("peft")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

BOTH = ["embed_tokens", "lm_head"]


def train(folder, new_tokens, saving="auto", **options):
    base = load(make_model(folder / "base", dtype=torch.float32, tie_word_embeddings=True))
    base.resize_token_embeddings(len(VOCABULARY) + new_tokens, mean_resizing=False)
    torch.manual_seed(0)
    trained = peft.get_peft_model(base, peft.LoraConfig(**{"target_modules": ["q_proj"], **options}))
    for parameter in trained.parameters():
        if parameter.requires_grad:
            parameter.data += torch.randn_like(parameter) * 0.05
    trained.save_pretrained(folder / "adapter", save_embedding_layers=saving)
    return trained.eval()


@torch.no_grad()
def logits(model):
    return model(TOKENS).logits


@pytest.mark.parametrize(
    ("new_tokens", "options", "is_tied"),
    [
        (1, {}, True),
        (1, {"modules_to_save": BOTH}, False),
        (0, {"modules_to_save": ["lm_head"]}, False),
        (0, {"modules_to_save": ["embed_tokens"]}, False),
        (1, {"modules_to_save": ["embed_tokens"]}, False),
        (0, {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}, True),
        (1, {"target_modules": BOTH}, False),
        (0, {"target_modules": ["lm_head"]}, False),
        (0, {"target_modules": ["embed_tokens"]}, False),
        (0, {"target_modules": ["embed_tokens"], "ensure_weight_tying": True}, False),
    ],
    ids=str,
)
def test_it_answers_as_in_training(new_tokens, options, is_tied, tmp_path, out):
    trained = train(tmp_path, new_tokens, **options)
    quantize(tmp_path / "adapter", out, "none")
    assert relative_error(logits(load(out)), logits(trained)) < 1e-5
    assert json.loads((out / "config.json").read_text())["tie_word_embeddings"] == is_tied


@pytest.mark.parametrize(("new_tokens", "saving"), [(0, False), (1, "auto")])
def test_the_remedy_when_the_files_hold_only_one_of_the_two(new_tokens, saving, tmp_path, out):
    trained = train(tmp_path, new_tokens, saving, target_modules=["embed_tokens"])
    expected = logits(trained)
    with pytest.raises(Refused, match="replace the head's weight with a clone"):
        quantize(tmp_path / "adapter", out, "none")
    head = trained.get_output_embeddings()
    head.weight = torch.nn.Parameter(head.weight.clone())
    trained.merge_and_unload().save_pretrained(tmp_path / "merged")
    write_tokenizer(tmp_path / "merged")
    quantize(tmp_path / "merged", out, "none")
    assert relative_error(logits(load(out)), expected) < 1e-5

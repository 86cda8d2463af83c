"""What ordinary repositories look like, and what the plan says about them."""

import codecs
import dataclasses
import json
import shutil
import subprocess
import sys

import pytest
import torch

from tests.quantizer.checkpoints import (
    command_environment,
    contents,
    editing_json,
    editing_weights,
    load,
    outputs,
    quantize,
    read_weights,
    relative_error,
    update_json,
)
from tests.tiny_models import CHAT_TEMPLATE, make_model, make_reward_model
from tryout_quantizer.plan import plan_quantization
from tryout_quantizer.profiles import PROFILES

EMBEDDING = "model.embed_tokens.weight"


def plan(folder, profile="w8a16", **options):
    return plan_quantization(str(folder), profile, **options)


@pytest.mark.parametrize("profile", PROFILES)
def test_the_plan_foretells_the_output(profile, model, out):
    planned, manifest = plan(model, profile), quantize(model, out, profile)
    assert planned.output_bytes == sum(map(len, contents(out).values()))
    assert planned.artifact_key == manifest.artifact_key
    assert planned.parameters == sum(tensor.numel() for tensor in read_weights(model).values())
    assert planned.source_bytes == (model / "model.safetensors").stat().st_size
    assert json.loads(json.dumps(dataclasses.asdict(planned)))["max_positions"] == 4096


def test_planning_imports_no_numerical_library(model):
    script = (
        "import sys, tryout_quantizer.manifest; from tryout_quantizer.plan import plan_quantization;"
        "plan_quantization(sys.argv[1], 'w4a16-tuned');"
        "print({'torch', 'numpy', 'transformers', 'tryout'} & sys.modules.keys())"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, model], env=command_environment())
        == b"set()\n"
    )


@pytest.mark.parametrize(("width", "group_size"), [(256, 128), (192, 64), (160, 32)])
def test_the_group_size_is_the_largest_that_fits(width, group_size, tmp_path):
    planned = plan(make_model(tmp_path, intermediate_size=width))
    assert planned.group_size == group_size
    assert bool(planned.notes) == (group_size < 128)


def test_the_key_follows_what_decides_the_bytes(model):
    first = plan(model).artifact_key
    (model / "README.md").write_text("Now with a card.")
    assert plan(model, group_size=128).artifact_key == first
    keys = [first, plan(model, group_size=64).artifact_key, plan(model, "w4a16").artifact_key]
    update_json(model / "tokenizer_config.json", chat_template="other")
    keys.append(plan(model).artifact_key)
    with editing_weights(model) as weights:
        weights["model.norm.weight"][0] = 3
    assert len({*keys, plan(model).artifact_key}) == 5


def test_leftovers_are_neither_read_nor_copied(model, out, tmp_path):
    quantize(model, tmp_path / "clean")
    for name in (
        "consolidated.safetensors",
        "optimizer.pt",
        "pytorch_model.bin",
        "trainer_state.json",
        "run.py",
    ):
        (model / name).write_text("not what it says")
    (model / "model.safetensors.index.json").write_text('{"weight_map": {"a": "gone.safetensors"}}')
    (model / "adapter_config.json").write_text("{}")
    (model / "checkpoint-500").mkdir()
    with editing_weights(model) as weights:
        weights["model.layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(16)
        weights["v_head.summary.weight"] = torch.ones(1, 128)
    quantize(model, out)
    assert contents(out) == contents(tmp_path / "clean")


def test_consolidated_beside_shards_that_have_no_index(tmp_path, out):
    source = make_model(tmp_path / "model", "mistral", shards=3)
    shutil.copy(source / "model-00001-of-00003.safetensors", source / "consolidated.safetensors")
    with_index = quantize(source, out).files
    (source / "model.safetensors.index.json").unlink()
    assert quantize(source, out).files == with_index


@pytest.mark.parametrize("stored", [[EMBEDDING], ["lm_head.weight"], [EMBEDDING, "lm_head.weight"]])
@pytest.mark.parametrize("profile", ["w8a16", "none", "w4a16-tuned"])
def test_tied_embeddings(stored, profile, tmp_path, out):
    source = make_model(tmp_path / "model", tie_word_embeddings=True)
    expected, parameters = outputs(load(source)), plan(source).parameters
    with editing_weights(source) as weights:
        embedding = weights.pop(EMBEDDING)
        weights.update({name: embedding.clone() for name in stored})
    assert quantize(source, out, profile, verify=True).parameters == parameters
    assert relative_error(outputs(load(out)), expected) < (0.25 if "w4" in profile else 0.03)


def test_a_reward_model_that_kept_its_language_head(tmp_path, out):
    source = make_reward_model(tmp_path / "model")
    with editing_weights(source) as weights:
        weights["lm_head.weight"] = weights[EMBEDDING].clone()
    quantize(source, out)
    assert load(out).score.weight.shape == (1, 128)


@pytest.mark.parametrize("profile", PROFILES)
def test_a_padded_vocabulary_and_rows_of_zeros(profile, tmp_path, out):
    source = make_model(tmp_path / "model", vocab_size=131)
    with editing_weights(source) as weights:
        weights[EMBEDDING][100:] = 0
        weights["model.layers.0.mlp.up_proj.weight"][:40] = 0
        weights["model.layers.1.self_attn.v_proj.weight"][:] = 0
    quantize(source, out, profile, verify=True)
    loaded = load(out, "auto" if profile == "nvfp4a16" else torch.float32)  # it unpacks to bfloat16 alone
    assert relative_error(outputs(loaded), outputs(load(source))) < 0.25
    assert not loaded.model.layers[0].mlp.up_proj.weight[:40].any()


def test_a_template_file_and_a_list_of_end_tokens(model, out):
    with editing_json(model / "tokenizer_config.json") as settings:
        del settings["chat_template"]
    assert not plan(model).has_chat_template
    (model / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    update_json(model / "config.json", eos_token_id=[2, 3])
    assert plan(model).has_chat_template
    quantize(model, out)
    assert (out / "chat_template.jinja").read_text() == CHAT_TEMPLATE
    assert load(out).config.eos_token_id == [2, 3]


def test_a_vocab_and_merges_tokenizer(model, out):
    expected = quantize(model, out, verify=True).fidelity
    (model / "vocab.json").write_text(
        json.dumps(json.loads((model / "tokenizer.json").read_text())["model"]["vocab"])
    )
    (model / "merges.txt").write_text("#version: 0.2\n")
    (model / "tokenizer.json").unlink()
    update_json(model / "tokenizer_config.json", tokenizer_class="GPT2Tokenizer")
    assert quantize(model, out, verify=True).fidelity == expected
    assert {"vocab.json", "merges.txt"} <= contents(out).keys()


def test_a_sentencepiece_tokenizer_is_copied_untouched(model, out):
    (model / "tokenizer.json").unlink()
    (model / "tokenizer.model").write_bytes(b"\n\x0e\r\n\xff\x00<unk>")
    quantize(model, out)
    assert (out / "tokenizer.model").read_bytes() == b"\n\x0e\r\n\xff\x00<unk>"


def test_a_sentencepiece_tokenizer_verifies(tmp_path, out):
    sentencepiece = pytest.importorskip("sentencepiece")
    from tryout_quantizer.forward.tokens import read_text

    source = make_model(tmp_path / "model", vocab_size=512)
    (source / "tokenizer.json").unlink()
    (source / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    with (source / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(read_text("calibration").splitlines()),
            model_writer=file,
            vocab_size=512,
            model_type="bpe",
            byte_fallback=True,
        )
    assert quantize(source, out, verify=True).fidelity.top1_agreement > 0.9


@pytest.mark.parametrize(
    "save",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
    ],
    ids=["bom", "crlf", "utf-16"],
)
def test_files_as_editors_save_them(save, tmp_path, out):
    source = make_model(tmp_path / "model", shards=2)
    (source / "chat_template.jinja").write_text(CHAT_TEMPLATE)
    plain = quantize(source, out)
    for path in [*source.glob("*.json"), source / "chat_template.jinja"]:
        path.write_bytes(save(path.read_text()))
    saved = quantize(source, out)
    assert (saved.artifact_key, saved.files) == (plain.artifact_key, plain.files)

"""Checkpoints as trainers leave them give the trained model, or a refusal with the real cause."""

import json
import shutil
from io import StringIO

import pytest
import torch
from safetensors.torch import save_file

from tests.quantizer.checkpoints import (
    contents,
    editing_json,
    editing_weights,
    load,
    quantize,
    read_weights,
    update_json,
)
from tests.tiny_classes import make_any
from tests.tiny_models import CHAT_TEMPLATE, VOCABULARY, make_model, make_reward_model, save_adapter
from tryout_quantizer.errors import Refused
from tryout_quantizer.intake import tied_head
from tryout_quantizer.intake.classes import embedding_names
from tryout_quantizer.job import Job, run_job
from tryout_quantizer.plan import plan_quantization
from tryout_quantizer.progress import Progress

EMBEDDING, HEAD, FACTORS = "model.embed_tokens.weight", "lm_head.weight", "adapter_model.safetensors"


def plan(folder, **options):
    return plan_quantization(str(folder), "w8a16", **options)


def notes(folder, **options):
    return " ".join(plan(folder, **options).notes)


def rewrite(folder, change, file="model.safetensors"):
    with editing_weights(folder, file) as weights:
        changed = dict(change(name, tensor) for name, tensor in weights.items())
        weights.clear()
        weights.update(changed)


def inside_layers(name, wrapper):
    return name.replace(".self_attn.", f".{wrapper}.self_attn.").replace(".mlp.", f".{wrapper}.mlp.")


WRAPPED = {
    "compile": lambda name: f"_orig_mod.{name}",
    "compiled layers": lambda name: inside_layers(name, "_orig_mod"),
    "DDP": lambda name: f"module.{name}",
    "compiled DDP": lambda name: f"_orig_mod.module.{name}",
    "FSDP": lambda name: "_fsdp_wrapped_module." + inside_layers(name, "_fsdp_wrapped_module"),
    "checkpointing": lambda name: inside_layers(name, "_fsdp_wrapped_module._checkpoint_wrapped_module"),
    "Lightning": lambda name: f"model.{name}",
    "Lightning on DeepSpeed": lambda name: f"_forward_module.llm.{name}",
    "TRL": lambda name: f"pretrained_model.{name}",
    "peft": lambda name: f"base_model.model.{name}",
}


@pytest.mark.parametrize("wrap", WRAPPED.values(), ids=WRAPPED)
def test_wrappers_names_are_taken_off(wrap, model, tmp_path, out):
    adapter = save_adapter(tmp_path / "adapter", model)
    for source, file in ((adapter, FACTORS), (model, "model.safetensors")):
        quantize(source, out, "none")
        expected = {name: tensor.clone() for name, tensor in read_weights(out).items()}
        rewrite(source, lambda name, tensor: (wrap(name), tensor), file)
        quantize(source, out, "none")
        torch.testing.assert_close(read_weights(out), expected, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["Gemma2ForCausalLM", "GPT2LMHeadModel", "Gemma3ForConditionalGeneration"])
def test_all_of_it_at_once_in_a_class_that_ties_by_default(name, tmp_path, out):
    source = make_any(tmp_path / "model", name)
    with editing_json(source / "config.json") as config:
        for part in (config, config.get("text_config", {})):
            part.pop("tie_word_embeddings", None)
        config |= {"architectures": [f"FSDP{name}"], "auto_map": {"AutoModelForCausalLM": f"own.{name}"}}
        embedding, head, _ = embedding_names({"architectures": [name]})
    with editing_weights(source) as weights:
        weights[head] = trained = weights[embedding] + 1
        weights["v_head.summary.weight"] = torch.ones(1, 8)
    rewrite(source, lambda key, tensor: (f"_forward_module.llm._orig_mod.{key}", tensor))
    assert len(plan_quantization(str(source), "none").notes) == 3
    quantize(source, out, "none")
    loaded = load(out, "auto")
    assert not loaded.config.tie_word_embeddings
    assert torch.equal(loaded.get_output_embeddings().weight, trained)


def test_an_adapter_saved_under_its_own_name(model, tmp_path, out):
    adapter = save_adapter(tmp_path / "adapter", model)
    expected = quantize(adapter, out).files
    rewrite(adapter, lambda name, tensor: (name.replace(".weight", ".sft.weight"), tensor), FACTORS)
    assert quantize(adapter, out).files == expected
    with editing_weights(adapter, FACTORS) as weights:
        weights.update({name.replace(".sft.", ".dpo."): t.clone() for name, t in weights.items()})
    with pytest.raises(Refused, match="several adapters"):
        plan(adapter)


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("config.json", {"architectures": ["FSDPLlamaForCausalLM"]}),
        ("config.json", {"auto_map": {"AutoModelForCausalLM": "org/x--modeling_llama.LlamaForCausalLM"}}),
        ("config.json", {"auto_map": {"AutoModel": "modeling.Embedder"}}),
        ("tokenizer_config.json", {"auto_map": {"AutoTokenizer": [None, "own.PreTrainedTokenizerFast"]}}),
    ],
)
def test_a_config_that_means_the_built_in_class(file, change, model, out):
    expected = json.loads((model / file).read_text())
    update_json(model / file, **change)
    assert ("is not run" in notes(model)) == ("auto_map" in change)
    quantize(model, out, "none")
    assert json.loads((out / file).read_text()) == expected


@pytest.mark.parametrize("name", ["OptimizedModule", "PeftModelForCausalLM", "FSDPCheckpointWrapper"])
def test_a_wrappers_own_class(name, model):
    update_json(model / "config.json", architectures=[name])
    with pytest.raises(Refused, match=f"{name}, which is a wrapper"):
        plan(model)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda name, t: (name, t.new_zeros(0) if t.dim() == 2 else t), "is empty .* without gathering"),
        (lambda name, t: (name, t.flatten()[::2].clone()), "is flat: it is one GPU's part"),
        (lambda name, t: (f"{name}._flat_param", t), "is flat"),
    ],
)
def test_tensors_that_were_not_gathered(change, cause, model, tmp_path):
    for source, file in ((save_adapter(tmp_path / "adapter", model), FACTORS), (model, "model.safetensors")):
        rewrite(source, change, file)
        with pytest.raises(Refused, match=cause):
            plan(source)


@pytest.mark.parametrize(("file", "cause"), [("zero_to_fp32.py", "DeepSpeed"), ("__0_0.distcp", "FSDP")])
def test_a_checkpoint_that_was_not_gathered(file, cause, model):
    (model / "model.safetensors").rename(model / file)
    with pytest.raises(Refused, match=f"{cause} checkpoint whose weights were not gathered"):
        plan(model)


def test_a_qlora_merge_that_kept_its_bases_config(model, tmp_path, out):
    expected = quantize(model, tmp_path / "plain").files
    update_json(model / "config.json", quantization_config={"quant_method": "bitsandbytes"})
    assert quantize(model, out).files == expected
    with editing_weights(model) as weights:
        weights["model.layers.0.mlp.up_proj.weight.absmax"] = torch.ones(4)
    with pytest.raises(Refused, match="already quantized"):
        plan(model)


def test_lora_layers_inside_a_checkpoint(model):
    with editing_weights(model) as weights:
        weights["model.layers.0.self_attn.q_proj.lora_A.default.weight"] = torch.ones(4, 128)
    with pytest.raises(Refused, match="LoRA layers that are not merged"):
        plan(model)


def test_an_adapter_beside_its_base(model, tmp_path, out):
    both = save_adapter(tmp_path / "both", model)
    trained = quantize(both, out)
    shutil.copytree(model, both, dirs_exist_ok=True)
    with pytest.raises(Refused, match="the adapter is not merged"):
        plan(both)
    for base in (model, both):
        assert quantize(both, out, base_model=str(base)).files == trained.files
    assert "model.safetensors are not used" in notes(both, base_model=str(model))
    assert not notes(both, base_model=str(both))
    update_json(both / "adapter_config.json", base_model_name_or_path="org/far-away")
    assert "If they are only its base" in notes(both)


def test_an_adapter_beside_its_merge(model, tmp_path, out):
    adapter = save_adapter(tmp_path / "adapter", model)
    quantize(adapter, out, "none")
    key = plan(out).artifact_key
    shutil.copytree(adapter, out, dirs_exist_ok=True)
    assert plan(out).artifact_key == key
    assert f"{FACTORS}) is not used" in notes(out)


def test_shards_saved_over_a_single_file_and_back(model, tmp_path, out):
    single, newer = plan(model), quantize(make_model(tmp_path / "newer", seed=1, shards=2), out)
    make_model(model, seed=1, shards=2)
    assert quantize(model, out).files == newer.files
    assert plan(model).artifact_key != single.artifact_key
    assert notes(model).startswith("model.safetensors is not used")
    index = (path := model / "model.safetensors.index.json").read_text()
    path.write_text(index[:-1])
    with pytest.raises(Refused, match=r"index\.json is not valid JSON"):
        plan(model)
    path.write_text(index)
    (model / "model-00001-of-00002.safetensors").unlink()
    assert plan(model).artifact_key == single.artifact_key
    assert notes(model) == "The weights in model-00002-of-00002.safetensors are not used."


def test_weights_are_named_when_passed_over_and_training_state_is_not(model, out):
    for name in ("optimizer.pt", "scheduler.pt", "rng_state_0.pth", "training_args.bin"):
        (model / name).touch()
    assert not notes(model)
    for name in ("pytorch_model.bin", "non_lora_trainables.bin", "\x1b[2J.safetensors"):
        (model / name).touch()
    run_job(Job(str(model), str(out), device="cpu"), Progress(log := StringIO()))
    said = "The weights in '\\x1b[2J.safetensors', non_lora_trainables.bin, pytorch_model.bin are not used."
    assert notes(model) == said
    assert f"note: {said}\n" in log.getvalue()


@pytest.mark.parametrize("file", ["value_head.safetensors", "value_head.bin", "model.safetensors"])
def test_a_value_head(file, model, tmp_path, out):
    expected, head = quantize(model, tmp_path / "plain").files, {"v_head.summary.weight": torch.ones(1, 128)}
    save_file(head | (read_weights(model) if file == "model.safetensors" else {}), tmp_path / file)
    (tmp_path / file).replace(model / file)
    assert "value head" in notes(model)
    assert quantize(model, out).files == expected


def test_the_way_from_a_value_head_to_a_reward_model(model, tmp_path, out):
    from transformers import AutoModelForSequenceClassification

    save_file({"v_head.summary.weight": (head := torch.ones(1, 128))}, model / "value_head.safetensors")
    converted = AutoModelForSequenceClassification.from_pretrained(model, num_labels=1)
    converted.score.weight.data.copy_(head)
    converted.save_pretrained(model)
    assert quantize(model, out).kind == "reward"
    assert torch.equal(load(out).score.weight, head)
    rewrite(model, lambda name, tensor: (name.replace("score.", "value_head."), tensor))
    with pytest.raises(Refused, match=r"stored as value_head\.weight"):
        plan(model)


@pytest.fixture
def with_copy(tmp_path):
    source = make_model(tmp_path / "tied", tie_word_embeddings=True)
    with editing_weights(source) as weights:
        weights[HEAD] = weights[EMBEDDING].clone()
    return source


def test_a_tied_config_with_a_trained_head(with_copy, tmp_path, out):
    assert not notes(with_copy)
    with editing_weights(with_copy) as weights:
        weights[HEAD][50, 7] += 1
    assert "tie_word_embeddings becomes false" in notes(with_copy)
    found = quantize(with_copy, out)
    update_json(with_copy / "config.json", tie_word_embeddings=False)
    assert quantize(with_copy, tmp_path / "untied").artifact_key == found.artifact_key
    assert contents(out) == contents(tmp_path / "untied")


@pytest.mark.parametrize("profile", ["none", "w8a16"])
def test_a_head_that_differs_only_where_intake_does_not_look(profile, with_copy, out, monkeypatch):
    monkeypatch.setattr(tied_head, "SAMPLE_BYTES", 1024)
    quantize(with_copy, out, profile)
    with editing_weights(with_copy) as weights:
        weights[HEAD][40, 7] += 1
    with pytest.raises(Refused, match="Set tie_word_embeddings to false"):
        quantize(with_copy, out, profile)
    with editing_weights(with_copy) as weights:
        weights[HEAD][-1, 7] += 1
    assert "becomes false" in notes(with_copy)


def test_a_reward_models_unused_head_unties_nothing(tmp_path, out):
    source = make_reward_model(tmp_path / "model", tie_word_embeddings=True)
    with editing_weights(source) as weights:
        weights[HEAD] = weights[EMBEDDING] + 1
    assert "lm_head.weight" in notes(source)
    quantize(source, out)
    assert json.loads((out / "config.json").read_text())["tie_word_embeddings"]


def add_token(folder, token):
    with editing_json(folder / "tokenizer.json") as tokenizer:
        tokenizer["added_tokens"] += [
            tokenizer["added_tokens"][0] | {"id": len(VOCABULARY), "content": token}
        ]


@pytest.mark.parametrize(
    ("token", "settings"),
    [
        ("<turn>", {"chat_template": "<turn>{{ messages }}"}),
        ("<turn>", {"chat_template": [{"name": "default", "template": "<turn>"}]}),
        ("<|user|>", {"chat_template": "{% for m in messages %}{{ '<|' + m['role'] + '|>' }}{% endfor %}"}),
        ("<|user|>", {"chat_template": "{% for m in messages %}<|{{ m.role }}|>{% endfor %}"}),
        ("<stop>", {"chat_template": "{{ messages }}{{ eos_token }}", "eos_token": {"content": "<stop>"}}),
        ("<start>", {"add_bos_token": True, "bos_token": "<start>"}),
    ],
)
def test_a_token_in_prompts_that_has_no_row(token, settings, model, tmp_path):
    resized = make_model(tmp_path / "resized", vocab_size=len(VOCABULARY) + 1)
    for source in (model, resized):
        update_json(source / "tokenizer_config.json", **settings)
        add_token(source, token)
    plan(resized)
    with pytest.raises(Refused) as caught:
        plan(model)
    assert f"{token} (id {len(VOCABULARY)})" in str(caught.value)


def test_an_end_token_that_only_the_settings_name(model):
    update_json(model / "tokenizer_config.json", eos_token="<stop>", chat_template="{{ eos_token }}")
    with pytest.raises(Refused, match="<stop>"):
        plan(model)


@pytest.mark.parametrize(
    ("token", "more"),
    [("[PAD]", "{# [PAD] #}"), ("<|user|>", ""), ("<image>", "{% if image %}<image>{% endif %}")],
)
def test_a_token_with_no_row_that_no_prompt_holds(token, more, model):
    add_token(model, token)
    update_json(model / "tokenizer_config.json", pad_token=token, chat_template=CHAT_TEMPLATE + more)
    assert plan(model).has_chat_template

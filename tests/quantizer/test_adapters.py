"""A LoRA adapter is merged while its base streams, with the result that peft gives."""

from dataclasses import replace

import pytest
import torch

from tests.quantizer.checkpoints import editing_weights, load, quantize, read_weights, update_json
from tests.tiny_models import make_model, write_tokenizer
from tryout_quantizer import reader
from tryout_quantizer.errors import Refused
from tryout_quantizer.plan import Limits, plan_quantization

peft = pytest.importorskip("peft")

WEIGHTS = "adapter_model.safetensors"
QUERY = "base_model.model.model.layers.0.self_attn.q_proj"


def train(base, folder, **options):
    """Saves an adapter with random factors, and returns the model that peft merges from it."""
    torch.manual_seed(0)
    config = peft.LoraConfig(**{"r": 4, "lora_alpha": 6, "target_modules": "all-linear", **options})
    adapted = peft.get_peft_model(base, config)
    with torch.no_grad():
        for parameter in adapted.parameters():
            if parameter.requires_grad:
                parameter.add_(torch.randn_like(parameter) * 0.05)
    adapted.save_pretrained(folder, save_embedding_layers=False)
    return adapted.merge_and_unload()


def assert_same_weights(folder, merged):
    found, expected = load(folder, "auto").state_dict(), merged.state_dict()
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        # Two BLAS libraries may sum in another order, which can tip a rare rounding by one step.
        torch.testing.assert_close(found[name], tensor, rtol=torch.finfo(tensor.dtype).eps, atol=1e-7)
        assert tensor.dtype == torch.float32 or (found[name] != tensor).float().mean() < 0.002, name


@pytest.fixture
def adapter(model, tmp_path):
    train(load(model, "auto"), tmp_path / "adapter")
    return tmp_path / "adapter"


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32])
def test_each_type_merges_like_peft(dtype, tmp_path, out, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_ELEMENTS", 5000)
    merged = train(load(make_model(tmp_path / "base", dtype=dtype, shards=2), "auto"), tmp_path / "adapter")
    quantize(tmp_path / "adapter", out, "none")
    assert_same_weights(out, merged)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"use_rslora": True},
        {"use_dora": True},
        {"rank_pattern": {"q_proj": 2, "^model.layers.1.mlp.up_proj": 8}, "alpha_pattern": {"v_proj": 20}},
        {"target_modules": ["embed_tokens", "lm_head", "q_proj"]},
        {"modules_to_save": ["embed_tokens", "lm_head", "model.norm"]},
        {"bias": "all"},
    ],
    ids=lambda options: next(iter(options)),
)
def test_each_option_merges_like_peft(options, tmp_path, out, monkeypatch):
    monkeypatch.setattr(reader, "BLOCK_ELEMENTS", 5000)
    merged = train(load(make_model(tmp_path / "base", "qwen2"), "auto"), tmp_path / "adapter", **options)
    quantize(tmp_path / "adapter", out, "none")
    assert_same_weights(out, merged)


def test_an_adapter_that_added_tokens(model, tmp_path, out):
    base = load(model, "auto")
    base.resize_token_embeddings(104, mean_resizing=False)
    merged = train(base, tmp_path / "adapter", modules_to_save=["embed_tokens", "lm_head"])
    quantize(tmp_path / "adapter", out, "none")
    assert_same_weights(out, merged)


def test_a_reward_adapter_on_a_chat_base(model, tmp_path, out):
    from transformers import AutoModelForSequenceClassification

    base = AutoModelForSequenceClassification.from_pretrained(model, num_labels=1)
    merged = train(base, tmp_path / "adapter", task_type="SEQ_CLS", target_modules=["q_proj"])
    assert quantize(tmp_path / "adapter", out, "none").kind == "reward"
    assert_same_weights(out, merged)


@pytest.mark.parametrize("profile", ["w8a16", "w4a16-tuned"])
def test_quantizing_an_adapter_equals_quantizing_its_merge(profile, adapter, tmp_path, out):
    quantize(adapter, tmp_path / "merged", "none")
    expected = quantize(tmp_path / "merged", tmp_path / "expected", profile, verify=True)
    found = quantize(adapter, out, profile, verify=True)
    assert (found.files, replace(found.fidelity, base_perplexity=None)) == (expected.files, expected.fidelity)


def test_the_adapters_template_wins(adapter, model, out):
    (model / "chat_template.jinja").write_text("the base's")
    write_tokenizer(adapter)
    quantize(adapter, out)
    assert not (out / "chat_template.jinja").exists()
    assert (out / "generation_config.json").exists()


def test_an_adapters_tokenizer_with_no_template_keeps_the_bases(adapter, model, out):
    write_tokenizer(adapter)
    update_json(adapter / "tokenizer_config.json", chat_template=None)
    update_json(model / "tokenizer_config.json", chat_template="the base's")
    quantize(adapter, out)
    assert (out / "chat_template.jinja").read_text() == "the base's"


@pytest.mark.slow
def test_the_base_is_pinned_and_part_of_the_key(adapter, model, hub, tmp_path, out):
    quantize(adapter, tmp_path / "local", "none")
    first = hub.add("org/base", model)
    update_json(adapter / "adapter_config.json", base_model_name_or_path="org/base")
    hub.add("me/adapter", adapter)
    planned = plan_quantization("me/adapter", "none", allow_folder=False)
    hub.add("org/base", make_model(tmp_path / "newer", seed=1))
    assert plan_quantization("me/adapter", "none").artifact_key != planned.artifact_key
    manifest = quantize(
        "me/adapter", out, "none", base_revision=planned.base_commit, expect_key=planned.artifact_key
    )
    assert manifest.base_commit == first
    torch.testing.assert_close(read_weights(out), read_weights(tmp_path / "local"), rtol=0, atol=0)


@pytest.mark.slow
def test_a_submitter_chooses_no_path_bucket_or_host(adapter, model, hub, monkeypatch):
    monkeypatch.chdir(model.parent)
    for base, cause in [
        (str(model), "is not a hub id"),
        ("s3://bucket/model", "is not a hub id"),
        (f"{hub.url}/org/base", "is not a hub id"),
        (model.name, "cannot be used. The hub has no public repository"),
    ]:
        update_json(adapter / "adapter_config.json", base_model_name_or_path=base)
        hub.add("me/adapter", adapter)
        with pytest.raises(Refused, match=cause):
            plan_quantization("me/adapter", "w8a16")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"peft_type": "PREFIX_TUNING"}, "kind is PREFIX_TUNING"),
        ({"task_type": "SEQ_2_SEQ_LM"}, "task is SEQ_2_SEQ_LM"),
        ({"task_type": "SEQ_CLS"}, "no score head"),
        ({"init_lora_weights": "pissa"}, "base that pissa had altered"),
        ({"layer_replication": [[0, 2], [1, 2]]}, "uses layer_replication"),
        ({"base_model_name_or_path": None}, "gives base_model_name_or_path as null"),
        ({"base_model_name_or_path": "/content/drive/base"}, "not a hub id or a folder"),
        ({"r": 8}, "rank 8 on"),
        ({"use_dora": True}, "lora_magnitude_vector"),
        ({"alpha_pattern": {"(a+)+$": 2}}, "not a module's name"),
    ],
)
def test_settings_that_cannot_be_merged(change, cause, adapter):
    update_json(adapter / "adapter_config.json", **change)
    with pytest.raises(Refused, match=cause):
        plan_quantization(str(adapter), "w8a16")


def test_bases_that_cannot_take_it(adapter, model, tmp_path):
    quantize(model, tmp_path / "quantized")
    for base, cause in [
        (tmp_path / "quantized", "already quantized"),
        (make_model(tmp_path / "wide", hidden_size=256), "trained on in base_model_name_or_path"),
        (make_model(tmp_path / "short", num_hidden_layers=1), "does not store"),
        (adapter, "an adapter itself"),
    ]:
        update_json(adapter / "adapter_config.json", base_model_name_or_path=str(base))
        with pytest.raises(Refused, match=cause):
            plan_quantization(str(adapter), "w8a16")


def test_faulty_adapter_weights(adapter, out):
    with pytest.raises(Refused, match="The adapter takes"):
        plan_quantization(str(adapter), "w8a16", limits=Limits(max_adapter_bytes=1000))
    with editing_weights(adapter, WEIGHTS) as weights:
        weights[f"{QUERY}.lora_B.weight"][3, 1] = float("nan")
    with pytest.raises(Refused, match=r"q_proj.* holds NaN"):
        quantize(adapter, out)
    with editing_weights(adapter, WEIGHTS) as weights:
        del weights[f"{QUERY}.lora_B.weight"]
    with pytest.raises(Refused, match=r"lora_B of model.layers.0.self_attn.q_proj is missing"):
        quantize(adapter, out)
    (adapter / WEIGHTS).rename(adapter / "adapter_model.bin")
    with pytest.raises(Refused, match="only pickled weights"):
        quantize(adapter, out)


@pytest.mark.parametrize("named", ["/mnt/runs/base", "org/another-base", None])
def test_a_base_that_is_given_replaces_the_one_in_the_config(named, model, tmp_path, out):
    merged = train(load(model, "auto"), tmp_path / "adapter")
    update_json(tmp_path / "adapter/adapter_config.json", base_model_name_or_path=named, revision="theirs")
    assert quantize(tmp_path / "adapter", out, "none", base_model=str(model)).base == str(model)
    assert_same_weights(out, merged)


def test_only_an_adapter_is_given_a_base(model):
    with pytest.raises(Refused, match=r"not an adapter.* Leave base_model out"):
        plan_quantization(str(model), "none", base_model="org/base")

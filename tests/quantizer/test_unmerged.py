"""Which adapters can be served beside their base, and the artifact that is the adapter itself."""

import json
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file

from tests.quantizer.checkpoints import (
    command_environment,
    contents,
    editing_json,
    editing_weights,
    load,
    outputs,
    update_json,
)
from tests.tiny_models import CHAT_TEMPLATE, make_model, save_adapter, write_json, write_tokenizer
from tryout_quantizer import cli
from tryout_quantizer.adapter_artifact import fetch_adapter, write_adapter
from tryout_quantizer.errors import Refused, TransferFailed
from tryout_quantizer.manifest import MANIFEST_NAME
from tryout_quantizer.plan import plan_quantization

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
QUERY = "base_model.model.model.layers.0.self_attn.q_proj"


@pytest.fixture
def adapter(model, tmp_path):
    return save_adapter(tmp_path / "adapter", model)


def planned(adapter, profile="w8a16", **options):
    return plan_quantization(str(adapter), profile, **options).adapter


def obstacles(adapter, **options):
    return "; ".join(planned(adapter, **options).obstacles)


def test_a_plain_adapter_has_one_key_for_every_profile_and_a_model_has_none(adapter, model):
    plan = planned(adapter)
    assert (plan.obstacles, plan.rank, plan.notes) == ((), 4, ())
    assert planned(adapter, "w4a16") == plan
    assert planned(model) is None
    update_json(adapter / CONFIG, lora_alpha=9)
    assert planned(adapter).artifact_key != plan.artifact_key


def test_the_highest_rank_counts(adapter):
    update_json(adapter / CONFIG, rank_pattern={"layers.0.self_attn.q_proj": 9})
    with editing_weights(adapter, WEIGHTS) as weights:
        weights |= {
            f"{QUERY}.lora_A.weight": torch.ones(9, 128),
            f"{QUERY}.lora_B.weight": torch.ones(128, 9),
        }
    assert obstacles(adapter, max_lora_rank=9) == ""
    assert obstacles(adapter, max_lora_rank=8) == "its rank is 9, above the limit of 8"


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ({"model.norm.weight": (128,)}, "saved modules or biases, which replace the base's (model.norm"),
        ({"model.embed_tokens.base_layer.weight": (100, 128)}, "saved modules"),
        ({"model.embed_tokens.weight": (104, 128), "lm_head.weight": (104, 128)}, "new tokens: rows for 104"),
        ({"lm_head.lora_A.weight": (4, 128), "lm_head.lora_B.weight": (100, 4)}, "output layer (lm_head"),
        (
            {
                "model.embed_tokens.lora_embedding_A": (4, 100),
                "model.embed_tokens.lora_embedding_B": (128, 4),
            },
            "adapts the embedding",
        ),
        ({"score.weight": (1, 128)}, "is a reward model"),
    ],
)
def test_weights_that_vllm_would_refuse_or_pass_over(shapes, cause, adapter, out):
    with editing_weights(adapter, WEIGHTS) as weights:
        weights |= {f"base_model.model.{name}": torch.ones(shape) for name, shape in shapes.items()}
    assert cause in obstacles(adapter)
    with pytest.raises(Refused, match="cannot be served unmerged: it"):
        write_adapter(str(adapter), str(out))
    assert not out.exists()


def test_dora_and_experts(model, tmp_path):
    dora = save_adapter(tmp_path / "dora", model, modules="0.self_attn.q_proj", use_dora=True)
    with editing_weights(dora, WEIGHTS) as weights:
        weights[f"{QUERY}.lora_magnitude_vector"] = torch.ones(128)
    assert obstacles(dora) == "it uses DoRA"
    experts = save_adapter(tmp_path / "experts", make_model(tmp_path / "moe", "qwen3-moe"))
    assert obstacles(experts) == "its base is a mixture of experts"


def test_names_that_match_no_module_are_refused(adapter):
    with editing_weights(adapter, WEIGHTS) as weights:
        for name in list(weights):
            weights[name.replace("model.layers", "model.language_model.layers")] = weights.pop(name)
    with pytest.raises(Refused, match=r"language_model.* does not store"):
        planned(adapter)


def test_the_bases_files_as_a_trainer_saves_them_again_are_no_obstacle(adapter, model):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model)
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.save_pretrained(adapter)
    (adapter / "chat_template.jinja").write_bytes(f"{CHAT_TEMPLATE}\n".replace("\n", "\r\n").encode("utf-16"))
    write_json(adapter / "generation_config.json", {"eos_token_id": [2], "pad_token_id": 2, "top_p": 1.0})
    plan = planned(adapter)
    assert plan.obstacles == ()
    assert plan.notes == ("Its base's tokenizer is used, which has the same tokens as its own.",)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("tokenizer_config.json", {"chat_template": "{{ messages }}"}, "it has its own chat template"),
        ("tokenizer_config.json", {"eos_token": "<|pad|>"}, "its tokenizer has its own eos_token"),
        (
            "tokenizer_config.json",
            {"added_tokens_decoder": {"100": {"content": "<tool>"}}},
            "it has new tokens (1, such as '<tool>')",
        ),
        ("tokenizer.json", {"model": {"vocab": {"a": 0}}}, "it has its own tokenizer"),
        ("tokenizer.json", {"added_tokens": [3]}, "its tokenizer cannot be compared with its base's"),
        (
            "generation_config.json",
            {"temperature": 0.6},
            "its generation_config.json has its own temperature",
        ),
        (
            "generation_config.json",
            {"eos_token_id": [2, 3]},
            "its generation_config.json has its own eos_token_id",
        ),
    ],
)
def test_files_of_its_own_that_a_shared_server_would_not_read(name, change, cause, adapter):
    write_tokenizer(adapter)
    write_json(adapter / "generation_config.json", {})
    assert obstacles(adapter) == ""
    update_json(adapter / name, **change)
    assert (obstacles(adapter), planned(adapter).notes) == (cause, ())


@pytest.mark.parametrize(
    "options",
    [
        {"use_rslora": True},
        {"use_rslora": True, "rank_pattern": {"q_proj": 2}, "alpha_pattern": {"v_proj": 20}},
    ],
)
def test_the_artifact_means_to_peft_what_the_source_does(options, model, tmp_path, out):
    peft = pytest.importorskip("peft")
    torch.manual_seed(0)
    config = peft.LoraConfig(
        r=4, lora_alpha=6, target_modules="all-linear", init_lora_weights=False, **options
    )
    trained = peft.get_peft_model(load(model), config)
    trained.save_pretrained(tmp_path / "adapter")
    plan, manifest = planned(tmp_path / "adapter"), write_adapter(str(tmp_path / "adapter"), str(out))
    assert (manifest.artifact_key, manifest.output_bytes) == (plan.artifact_key, plan.output_bytes)
    assert (manifest.lora_rank, manifest.base) == (4, str(model))
    written = json.loads((out / CONFIG).read_text())
    assert (written["lora_alpha"] / written["r"], written.get("use_rslora")) == (3, None)
    again = peft.PeftModel.from_pretrained(load(model), out)
    torch.testing.assert_close(outputs(again.base_model.model), outputs(trained.base_model.model))


@pytest.mark.parametrize("prefix", ["", "_orig_mod.base_model.model.", "base_model.model._orig_mod."])
def test_other_spellings_of_the_names_give_the_same_weights(prefix, adapter, out):
    expected = load_file(adapter / WEIGHTS)
    with editing_weights(adapter, WEIGHTS) as weights:
        for name in list(weights):
            other = name.removeprefix("base_model.model.").replace(".weight", ".default.weight")
            weights[prefix + other] = weights.pop(name)
    write_adapter(str(adapter), str(out))
    torch.testing.assert_close(load_file(out / WEIGHTS), expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_diverged_weights_are_refused_and_leave_nothing(dtype, adapter, out):
    def write_with(value):
        with editing_weights(adapter, WEIGHTS) as weights:
            weights |= {name: tensor.to(dtype) for name, tensor in weights.items()}
            weights[f"{QUERY}.lora_B.weight"][-1, -1] = value
        write_adapter(str(adapter), str(out))

    write_with(-32_000)
    for value in (float("nan"), float("inf"), -float("inf"), 33_000):
        with pytest.raises(Refused, match=r"q_proj\.lora_B\.weight holds NaN"):
            write_with(value)
        assert list(out.iterdir()) == []


def test_the_command_needs_neither_torch_nor_numpy(adapter, out):
    script = (
        "import sys; from tryout_quantizer.cli import run; print(run(sys.argv[1:]), "
        "{'torch', 'numpy', 'safetensors'} & sys.modules.keys())"
    )
    arguments = [adapter, out, "--unmerged", f"--expect-key={planned(adapter).artifact_key}"]
    printed = subprocess.check_output([sys.executable, "-c", script, *arguments], env=command_environment())
    assert printed.decode().splitlines()[-1] == "0 set()"
    assert {path.name for path in out.iterdir()} == {CONFIG, WEIGHTS, MANIFEST_NAME}


def test_what_the_command_refuses(adapter, model, out, capsys):
    for arguments, cause in [
        ([model, out], "is not a LoRA adapter"),
        ([adapter, adapter], "is the source itself"),
        ([adapter, out, "--expect-key=old"], "has changed since it was checked"),
        ([adapter, out, "--profile=w4a16"], "Leave --profile out"),
    ]:
        assert cli.run([*map(str, arguments), "--unmerged"]) == 2
        assert cause in capsys.readouterr().err


def test_a_fetched_copy_is_whole_or_absent(adapter, out, tmp_path):
    manifest, copies = write_adapter(str(adapter), str(out)), tmp_path / "copies"
    for _ in range(2):
        assert fetch_adapter(str(out), copies / "sound") == manifest
        assert contents(copies / "sound") == contents(out)
    (out / WEIGHTS).write_bytes((out / WEIGHTS).read_bytes()[:-1] + b"\x01")
    with pytest.raises(TransferFailed, match="SHA-256"):
        fetch_adapter(str(out), copies / "damaged")
    with editing_json(out / MANIFEST_NAME) as edited:
        edited["files"][0]["name"] = "../elsewhere"
    for source, cause in [(out, "does not hold"), (adapter, "no manifest"), ("org/name", "neither a folder")]:
        with pytest.raises(Refused, match=cause):
            fetch_adapter(str(source), copies / "other")
    assert [path.name for path in copies.iterdir()] == ["sound"]

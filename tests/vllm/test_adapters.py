"""vLLM's own adapter checks, against intake, the artifact and the CPU runtime. No kernel runs."""

import json

import peft
import pytest
import torch
from prometheus_client.parser import text_string_to_metric_families
from safetensors.torch import load_file

from tests import rendered
from tests.quantizer.checkpoints import editing_weights, load
from tests.runtime.networks import quantize
from tests.runtime.servers import NAME, running_runtime
from tests.tiny_models import make_model, save_adapter
from tests.vllm.test_command_line import START
from tryout.domain.vllm import LORA_ENVIRONMENT, lora_arguments
from tryout.hosting.kinds import export_of
from tryout.settings import Settings
from tryout_quantizer.adapter_artifact import write_adapter
from tryout_quantizer.errors import Refused
from tryout_quantizer.limits import LORA_RANKS
from tryout_quantizer.plan import plan_quantization
from tryout_quantizer.profiles import PROFILES

WEIGHTS = "adapter_model.safetensors"
WIDTHS = {"hidden_size": 256, "intermediate_size": 512}
LIMITS = {"max_lora_rank": 8, "max_loras": 2, "max_cpu_loras": 4}
LOAD, UNLOAD = "/v1/load_lora_adapter", "/v1/unload_lora_adapter"


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    torch.set_num_threads(1)
    return make_model(tmp_path_factory.mktemp("base"), "qwen2", **WIDTHS)


@pytest.fixture(scope="module")
def runtime(base):
    with running_runtime(base, *lora_arguments(8, 2), env=LORA_ENVIRONMENT) as server:
        yield server


def loading(folder, name="a", **more):
    return LOAD, {"lora_name": name, "lora_path": str(folder), **more}


def send(vllm, base, *requests, env=LORA_ENVIRONMENT, **options):
    return vllm("adapt", folder=base, name=NAME, limits=LIMITS, requests=requests, env=env, **options)


def terms_in_vllm(vllm, base, adapter, **options):
    ((status, text),) = send(vllm, base, loading(adapter), terms=adapter / "terms", **options)
    assert status == 200, text
    return {name: term for name, term in load_file(adapter / "terms").items() if term.any()}


def train(base, folder, **options):
    """Gives what peft adds to each weight."""
    torch.manual_seed(0)
    settings = {"r": 4, "lora_alpha": 6, "target_modules": "all-linear", "init_lora_weights": False} | options
    adapted = peft.get_peft_model(load(base), peft.LoraConfig(**settings))
    adapted.save_pretrained(folder, save_embedding_layers=False)
    layers = adapted.base_model.model.named_modules()
    return {n: m.get_delta_weight("default").detach() for n, m in layers if hasattr(m, "get_delta_weight")}


def assert_same_terms(found, expected):
    assert found.keys() == expected.keys()
    for name, term in expected.items():
        assert (found[name] - term).norm() < 0.01 * term.norm(), name  # vLLM holds them in bfloat16


def test_a_bases_command_line_and_environment_are_taken(vllm):
    container = rendered.container_of(rendered.base(Settings(max_lora_rank=32, max_loras=4)))
    parsed = vllm("parse", arguments=START + container["args"])
    assert (parsed["enable_lora"], parsed["max_lora_rank"], parsed["max_loras"]) == (True, 32, 4)
    assert (parsed["max_cpu_loras"] >= 4, parsed["host"]) == (True, "127.0.0.1")
    variables = {variable["name"]: variable.get("value") for variable in container["env"]}
    assert variables.items() >= LORA_ENVIRONMENT.items()
    assert set(LORA_ENVIRONMENT) <= set(vllm("variables"))
    assert tuple(vllm("lora_ranks")) == LORA_RANKS


def test_an_exported_adapters_command_line_is_taken(vllm):
    record = rendered.ADAPTER
    service = export_of(record, Settings()).inference_service
    parsed = vllm("parse", arguments=START + rendered.container_of(service)["args"])
    assert parsed["served_model_name"] == [record.base_id]
    assert f"name='{record.submission_id}', path='/mnt/adapter'" in parsed["lora_modules"][0]


@pytest.mark.parametrize(
    "options",
    [
        {"use_rslora": True},
        {"target_modules": ["k_proj", "up_proj"], "layers_to_transform": [1]},
        {
            "use_rslora": True,
            "rank_pattern": {"q_proj": 2, "^model.layers.1.mlp.up_proj": 8},
            "alpha_pattern": {"v_proj": 20},
        },
    ],
    ids=["rslora", "few", "patterns"],
)
def test_the_artifact_reaches_vllms_buffers_at_pefts_strength(vllm, options, base, tmp_path):
    expected = train(base, tmp_path / "adapter", **options)
    write_adapter(str(tmp_path / "adapter"), str(tmp_path / "artifact"))
    assert_same_terms(terms_in_vllm(vllm, base, tmp_path / "artifact"), expected)


@pytest.mark.parametrize(
    ("family", "profile"),
    [
        *(("llama", profile) for profile in PROFILES),
        *((f, "w4a16") for f in ("mistral-nemo", "qwen2", "qwen3")),
    ],
)
def test_every_dense_family_and_profile_takes_an_adapter_whole_and_split(vllm, family, profile, tmp_path):
    widths = WIDTHS | ({"head_dim": 128} if profile == "fp8-block" else {})  # a block of keys on each GPU
    source = make_model(tmp_path / "source", family, num_hidden_layers=1, **widths)
    expected, artifact = train(source, tmp_path / "adapter"), quantize(source, profile)
    write_adapter(str(tmp_path / "adapter"), str(tmp_path / "artifact"))
    assert_same_terms(terms_in_vllm(vllm, artifact, tmp_path / "artifact"), expected)
    halves = {
        n: term.chunk(2, dim=int(n.endswith(("o_proj", "down_proj"))))[1] for n, term in expected.items()
    }
    assert_same_terms(terms_in_vllm(vllm, artifact, tmp_path / "artifact", ranks=2, rank=1), halves)


def is_shared(adapter):
    try:
        return not plan_quantization(str(adapter), "none", max_lora_rank=8).adapter.obstacles
    except Refused:
        return False


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"use_dora": True},
        {"modules_to_save": ["lm_head"]},
        {"bias": "all"},
        {"lora_bias": True},
        {"init_lora_weights": "pissa"},
        {"r": 9},
        {"rank_pattern": {"q_proj": 9}},
    ],
    ids=lambda options: next(iter(options)),
)
def test_what_vllm_refuses_intake_and_the_runtime_refuse(vllm, runtime, options, base, tmp_path):
    train(base, tmp_path, **options)
    ((status, _),) = send(vllm, base, loading(tmp_path))
    assert status == runtime.post(LOAD, **loading(tmp_path)[1]).status_code == 500
    assert not is_shared(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("targets", [["embed_tokens", "lm_head"], ["q_proj"]], ids=["embeddings", "misnamed"])
def test_what_vllm_loads_and_leaves_out_is_stopped_by_intake_alone(vllm, runtime, targets, base, tmp_path):
    train(base, tmp_path, target_modules=targets)
    with editing_weights(tmp_path, WEIGHTS) as weights:
        for name in list(weights):
            weights[name.replace("model.layers", "model.language_model.layers")] = weights.pop(name)
    assert terms_in_vllm(vllm, base, tmp_path) == {}
    assert runtime.post(LOAD, **loading(tmp_path, tmp_path.name)[1]).status_code == 200
    assert not is_shared(tmp_path)


def test_the_runtimes_routes_answer_as_vllms_do(vllm, base, tmp_path):
    sound, narrow, wide = (
        save_adapter(
            tmp_path / f"adapter-{width}",
            make_model(tmp_path / f"{width}", **WIDTHS | {"hidden_size": width}),
        )
        for width in (256, 128, 512)
    )
    (weightless := save_adapter(tmp_path / "weightless", base)).joinpath(WEIGHTS).unlink()
    requests = [
        loading(sound),
        loading(sound),
        loading(sound, load_inplace=True),
        loading(sound, NAME),
        loading(sound, ""),
        loading(tmp_path / "nowhere", "b"),
        loading(weightless, "b"),
        loading(wide, "b"),
        loading(narrow, "b"),
        (UNLOAD, {"lora_name": "b"}),
        (UNLOAD, {"lora_name": "b"}),
        ("/v1/models", None),
    ]
    theirs = send(vllm, base, *requests)
    with running_runtime(base, *lora_arguments(8, 2), env=LORA_ENVIRONMENT) as server:
        ours = [server.http.request("POST" if body else "GET", path, json=body) for path, body in requests]
    statuses = [200, 400, 200, 400, 400, 404, 500, 500, 200, 200, 404, 200]
    assert [answer.status_code for answer in ours] == [status for status, _ in theirs] == statuses
    assert ours[0].text == theirs[0][1]
    cards = [json.loads(text)["data"][1:] for text in (ours[-1].text, theirs[-1][1])]
    for key in ("id", "parent", "root", "max_model_len"):
        assert [card[key] for card in cards[0]] == [card[key] for card in cards[1]]
    assert send(vllm, base, loading(sound), env={})[0][0] == 404


def test_the_runtimes_metrics_have_vllms_names_and_labels(vllm, runtime, base):
    runtime.post("/v1/completions", prompt="Hi", max_tokens=1).raise_for_status()
    page = text_string_to_metric_families(vllm("metrics", folder=base))
    theirs, ours = (
        {(sample.name, *sorted(sample.labels), sample.labels.get("finished_reason")) for sample in samples}
        for samples in ([sample for family in page for sample in family.samples], runtime.samples())
    )
    assert ours <= theirs
    assert {"vllm:lora_requests_info", "vllm:request_success_total"} <= {name for name, *_ in ours}

"""What intake makes of a submission's `hosting`, and what a base and its adapter are given to serve."""

from types import SimpleNamespace

import pytest

from tests import rendered
from tests.hub_server import running_hub
from tests.tiny_models import make_model, save_adapter
from tryout.checks.intake import base_facts, hosted_facts, inspect_source
from tryout.domain.errors import ConflictError, RefusedError
from tryout.domain.submission import Submission
from tryout.hosting.kinds import export_of
from tryout.registry.database import Registry
from tryout.settings import Settings
from tryout.workflows.register import check_fields


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with running_hub() as hub:
        hub.add("t/base", base := make_model(folder / "base"))
        for name, options in {"plain": {}, "wide": {"rank": 16}, "rs": {"use_rslora": True}}.items():
            adapter = save_adapter(folder / name, base, base_model_name_or_path="t/base", **options)
            hub.add(f"t/{name}", adapter)
        yield hub


@pytest.fixture
def intake(hub, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", hub.url)

    def intake(repo, hosting, **settings):
        submission, settings = Submission(model_repo=repo, hosting=hosting), Settings(**settings)
        return hosted_facts(submission, inspect_source(submission, settings), settings)

    return intake


@pytest.mark.parametrize("hosting", ["shared", "auto"])
def test_a_shared_adapter_knows_its_base_as_intake_would_find_that(intake, hosting):
    facts = intake("t/plain", hosting)
    assert base_facts(facts) == intake("t/base", "dedicated")
    assert facts.artifact_key != intake("t/plain", "dedicated").artifact_key


def test_the_same_factors_at_rslora_strength_are_another_artifact(intake):
    assert intake("t/rs", "shared").artifact_key != intake("t/plain", "shared").artifact_key


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_lora_rank": 8}, "rank is 16"),
        ({"serving_route_prefix": "/openai"}, "vLLM's own server"),
        ({"max_loras": 10**6, "max_serving_gpus": 1}, "adapters"),
    ],
)
def test_what_cannot_be_shared_is_refused_or_merged_with_the_cause(intake, settings, cause):
    with pytest.raises(RefusedError, match=cause):
        intake("t/wide", "shared", **settings)
    merged = intake("t/wide", "auto", **settings)
    assert cause in merged.merged_because
    assert merged.model_copy(update={"merged_because": None}) == intake("t/wide", "dedicated", **settings)


def test_a_whole_model_has_nothing_to_share(intake):
    with pytest.raises(RefusedError, match="not a LoRA adapter"):
        intake("t/base", "shared")
    assert intake("t/base", "auto") == intake("t/base", "dedicated")


@pytest.mark.parametrize(
    ("default", "given", "stored"),
    [
        ({}, None, "dedicated"),
        ({"default_hosting": "auto"}, "", "auto"),
        ({"default_hosting": "auto"}, "shared", "shared"),
    ],
)
def test_the_operators_default_fills_only_a_blank(tmp_path, default, given, stored):
    registry = Registry(f"sqlite:///{tmp_path}/registry.db")
    services = SimpleNamespace(settings=Settings(**default), registry=registry, uri="s3://tryout/{}".format)
    assert check_fields(services, "model", {"model_repo": "a/b", "hosting": given}).hosting == stored


def test_a_bases_engine_is_reached_only_through_its_gateway():
    predictor = rendered.base(Settings(vllm_args="--host=0.0.0.0"))["spec"]["predictor"]
    engine, (gateway,) = predictor["model"], predictor["containers"]
    assert [flag for flag in engine["args"] if flag.startswith("--host")][-1] == "--host=127.0.0.1"
    assert gateway["name"] == "transformer-container", "by this name KServe's Service leads to it"
    ports = {engine[probe]["httpGet"]["port"] for probe in ("readinessProbe", "startupProbe")}
    assert ports == {gateway["ports"][0]["containerPort"]}
    assert "envFrom" not in engine


def test_an_adapters_export_serves_it_by_its_own_name_on_its_base():
    with pytest.raises(ConflictError, match="no base with an artifact"):
        export_of(rendered.ADAPTER.model_copy(update={"base_artifact": None}), Settings())
    export = export_of(rendered.ADAPTER, Settings())
    predictor = export.inference_service["spec"]["predictor"]
    assert {place["mountPath"]: place["uri"] for place in predictor["storageUris"]} == {
        "/mnt/models": export.base_artifact_uri,
        "/mnt/adapter": export.artifact_uri,
    }
    assert [flag for flag in predictor["model"]["args"] if "_v1" in flag] == [
        "--served-model-name=base_v1",
        "--lora-modules=big-model_v1=/mnt/adapter",
    ]

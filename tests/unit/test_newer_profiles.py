"""fp8-block and nvfp4a16 outside the quantizer: what clients are sent, and what intake lets through."""

import csv
import io
import json
from typing import get_args

import pytest
from jsonschema import Draft202012Validator

from tests.registries import leaderboard_row
from tests.released import surface
from tests.tiny_models import make_model
from tryout.checks.intake import inspect_source
from tryout.clients.airflow_api import new_run
from tryout.domain.errors import PermanentError, RefusedError
from tryout.domain.fidelity import Fidelity, check_fidelity
from tryout.domain.leaderboard import as_csv
from tryout.domain.submission import Profile, Submission
from tryout.registry import submissions
from tryout.registry.records import get_record
from tryout.settings import Settings
from tryout_quantizer.profiles import PROFILES

RELEASED = json.loads((surface.HERE / "openapi.json").read_text())
ALIGNED = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1}


def as_released(model):
    """Its JSON, which must pass the schema that the released clients were made from."""
    sent, name = json.loads(model.model_dump_json()), type(model).__name__
    Draft202012Validator({"$ref": f"#/components/schemas/{name}", **RELEASED}).validate(sent)
    return sent


@pytest.mark.parametrize(("profile", "older"), [("fp8-block", None), ("nvfp4a16", None), ("fp8", "fp8")])
def test_released_clients_parse_it_and_todays_know_the_profile(registry, profile, older):
    request = Submission(model_repo="a/b", quantization=profile)
    record = get_record(registry, submissions.create(registry, request, new_run("d", "me")).submission_id)
    row = leaderboard_row("a", quantization=profile)
    for model in (record, row):
        sent = as_released(model)
        assert (sent["quantization"], sent["quantization_profile"]) == (older, profile)
        assert type(model).model_validate(sent).quantization == profile
    assert record.submission.quantization == profile
    (line,) = csv.DictReader(io.StringIO(as_csv([row]).lstrip("\ufeff")))
    assert line["quantization"] == profile


def test_every_profile_can_be_submitted_and_has_a_gate():
    assert set(get_args(Profile)) == set(PROFILES)
    settings = Settings()
    for profile in PROFILES.keys() - {"none"}:
        limits = settings.max_kl[profile], settings.min_score_agreement[profile]
        with pytest.raises(PermanentError, match=f"with quantization {PROFILES[profile].gentler}"):
            check_fidelity(Fidelity(mean_kl=1), profile, *limits)


@pytest.mark.parametrize(
    ("shape", "culprit"),
    [({"num_key_value_heads": 1}, "k_proj"), ({"intermediate_size": 320}, "gate_proj")],
)
def test_blocks_that_vllm_cannot_load_are_refused_only_where_it_would_serve(tmp_path, shape, culprit):
    source = make_model(tmp_path / "model", **ALIGNED | shape)
    request = Submission(model_repo="a/b", quantization="fp8-block")
    with pytest.raises(RefusedError, match=rf"vLLM cannot serve .*{culprit}.*Choose fp8\."):
        inspect_source(request, Settings(serving_gpus=1), folder=source)
    assert inspect_source(request, Settings(serving_gpus=0), folder=source).profile == "fp8-block"


@pytest.mark.parametrize(("profile", "divides_by"), [("fp8-block", 1), ("nvfp4a16", 4), ("fp8", 4)])
def test_no_block_straddles_two_gpus(tmp_path, profile, divides_by):
    request = Submission(model_repo="a/b", quantization=profile)
    plan = inspect_source(request, Settings(), folder=make_model(tmp_path / "model", **ALIGNED))
    assert (plan.footprint.divides_by, plan.group_size) == (divides_by, None)

"""What Tryout does about vLLM's limits. `make test-vllm` shows that they are vLLM's."""

import pytest

from tests import rendered
from tests.tiny_classes import make_any
from tests.tiny_models import make_model
from tryout.checks.intake import gpus_needed, inspect_source, model_facts
from tryout.domain.errors import InvalidFieldsError, RefusedError
from tryout.domain.patches import check_vllm_args
from tryout.domain.sizing import GIB, Footprint
from tryout.domain.submission import Submission, SubmissionRules, parse_submission
from tryout.settings import Settings
from tryout_quantizer.cli import run as run_quantizer
from tryout_quantizer.plan import plan_quantization


def env_of(**settings):
    return {v["name"]: v["value"] for v in rendered.container_of(rendered.model(Settings(**settings)))["env"]}


def test_the_server_is_told_to_take_as_many_stop_words_as_a_submission_may_have():
    assert env_of()["VLLM_MAX_STOP_STRINGS"] == "16"


@pytest.mark.parametrize(
    ("gpu_type", "has_cutlass"),
    [
        *[(name, True) for name in ("NVIDIA-H100-80GB-HBM3", "nvidia-tesla-a100", "nvidia-l4", "an L40S")],
        *[(name, False) for name in ("", "NVIDIA-B200", "NVIDIA-GB200", "RTX-PRO-6000-Blackwell", "a4x")],
    ],
)
def test_cutlass_multiplies_int8_only_on_a_gpu_that_is_known_to_have_it(gpu_type, has_cutlass):
    assert ("VLLM_DISABLED_KERNELS" not in env_of(gpu_type=gpu_type)) == has_cutlass


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--trust-remote", "--trust-remote-code cannot be given, even as --trust-remote: no submitter"),
        ("--trust_rem", "--trust-remote-code"),
        ("--tensor-par=2", "TRYOUT_SERVING_GPUS"),
        ("--config flags.yaml", "give the flags themselves"),
        ("-pp 2", "-pp can only be 1"),
        ("-n2", "-n can only be 1"),
        ("--enforce-eager --data-parallel-size=2", "--data-parallel-size can only be 1"),
    ],
)
def test_a_kept_flag_is_refused_in_any_spelling(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        check_vllm_args(arguments.split())


def test_flags_that_only_look_alike_are_let_through():
    arguments = [
        "-pp",
        "1",
        "--data-parallel-size=1",
        "--config-format=hf",
        "--model-impl=vllm",
        "--seed",
        "-1",
    ]
    assert check_vllm_args(arguments) == arguments


def test_a_temperature_above_2_is_refused_when_new_and_opens_when_stored():
    fields = {"model_repo": "a/b", "generation_params": {"temperature": 2.5}}
    with pytest.raises(InvalidFieldsError, match="temperature should be at most 2"):
        parse_submission(fields, SubmissionRules())
    assert Submission(**fields).generation_params.temperature == 2.5


def test_an_architecture_that_vllm_dropped_is_refused_by_intake_but_not_by_the_quantizer(tmp_path):
    make_any(tmp_path, "MambaForCausalLM")
    with pytest.raises(RefusedError, match="no longer serves the architecture MambaForCausalLM"):
        inspect_source(Submission(model_repo="a/b", quantization="none"), Settings(), folder=tmp_path)
    assert plan_quantization(str(tmp_path), "none").architecture == "MambaForCausalLM"


@pytest.fixture(scope="module")
def odd_model(tmp_path_factory):
    """Its MLP is an odd number of 128s wide, as Qwen2.5-72B's is."""
    return make_model(tmp_path_factory.mktemp("odd"), "qwen2", hidden_size=256, intermediate_size=384)


def too_small_for_one(folder):
    whole = Footprint(**vars(plan_quantization(str(folder), "w8a16").footprint)).bytes_on_each(1, 1088)
    return Settings(gpu_memory_gib=(whole - 1) / GIB, gpu_capacity=8, verify=False)


def test_groups_shrink_only_if_the_model_fits_no_other_way_and_the_pod_makes_the_same_plan(
    odd_model, tmp_path
):
    submission, settings = Submission(model_repo="a/b"), too_small_for_one(odd_model)
    assert inspect_source(submission, Settings(), folder=odd_model) == plan_quantization(
        str(odd_model), "w8a16"
    )
    facts = model_facts(submission, inspect_source(submission, settings, folder=odd_model))
    assert (facts.group_size, gpus_needed(facts, settings)) == (64, 2)
    pod = rendered.quantizer(settings, rendered.RECORD.model_copy(update={"model": facts}))
    flags = rendered.container_of(pod)["args"][2:]
    assert f"--expect-key={facts.artifact_key}" in flags
    assert run_quantizer([str(odd_model), str(tmp_path), *flags, "--device=cpu"]) == 0


def test_a_group_size_that_was_asked_for_is_not_changed(odd_model):
    with pytest.raises(RefusedError, match=r"never fit in groups of 128.* Choose a group size of 64"):
        inspect_source(
            Submission(model_repo="a/b", group_size=128), too_small_for_one(odd_model), folder=odd_model
        )

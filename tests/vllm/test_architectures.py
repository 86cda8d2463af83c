"""vLLM loads a tiny model of each class that intake takes, as the quantizer writes it. No kernel runs."""

import pytest
import torch

from tests.quantizer.checkpoints import quantize
from tests.tiny_classes import make_any
from tests.vllm.real_vllm import VllmError
from tests.vllm.test_adapters import assert_same_terms, terms_in_vllm, train
from tryout.domain.vllm import DROPPED_ARCHITECTURES, TEXT_ONLY_ARGUMENT
from tryout_quantizer.adapter_artifact import write_adapter
from tryout_quantizer.intake import oddities
from tryout_quantizer.intake.architectures import REWARD_SUFFIX
from tryout_quantizer.intake.classes import class_names, find_class
from tryout_quantizer.plan import plan_quantization

ONLY_LISTED = {name for name, cause in oddities.NOT_QUANTIZED.items() if cause == oddities.UNTESTED}
ONLY_LISTED |= set(oddities.UNDESCRIBED)
TOWERS = ["Gemma3", "Gemma4", "Mistral3", "Qwen2_5_VL", "Qwen3VL", "Qwen3_5"]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    torch.set_num_threads(1)


def artifact(folder, name, profile="w8a16", **options):
    profile = "none" if name in oddities.NOT_QUANTIZED else profile
    quantize(make_any(folder / "source", name, **options), folder / "artifact", profile)
    return folder / "artifact"


@pytest.mark.parametrize("name", sorted({*class_names()} - DROPPED_ARCHITECTURES - ONLY_LISTED))
def test_what_intake_takes_loads_whole(vllm, tmp_path, name):
    built = vllm("build", folder=artifact(tmp_path, name), capability=80)
    assert built["runner"] == ("pooling" if name.endswith(REWARD_SUFFIX) else "generate")
    # vLLM leaves out the layers of a tower that come after the one whose output is used.
    assert [tensor for tensor in built["unused"] if not find_class(name).in_a_tower(tensor)] == []
    assert name in oddities.NOT_QUANTIZED or any("marlin" in kernel.lower() for kernel in built["kernels"])


@pytest.mark.parametrize("profile", ["fp8", "w4a16-tuned"])
@pytest.mark.parametrize(
    "name", ["Phi3ForCausalLM", "Glm4MoeForCausalLM", "Qwen3_5ForConditionalGeneration", "Gemma4ForCausalLM"]
)
def test_other_profiles_load_whole(vllm, tmp_path, name, profile):
    assert vllm("build", folder=artifact(tmp_path, name, profile), capability=80)["unused"] == []


@pytest.mark.parametrize("name", [f"{family}ForConditionalGeneration" for family in TOWERS])
def test_without_a_processor_the_text_part_loads(vllm, tmp_path, name):
    folder = artifact(tmp_path, name)
    assert not plan_quantization(str(tmp_path / "source"), "w8a16").text_only
    for each in (tmp_path / "source", folder):
        (each / "preprocessor_config.json").unlink()
    assert plan_quantization(str(tmp_path / "source"), "w8a16").text_only
    assert TEXT_ONLY_ARGUMENT in vllm("flags")["language_model_only"]
    unused = vllm("build", folder=folder, capability=80, text_only=True)["unused"]
    assert all(map(find_class(name).in_a_tower, unused))


@pytest.mark.parametrize("name", sorted(oddities.SHARES_A_BASE))
def test_an_unmerged_adapter_reaches_its_buffers_at_pefts_strength(vllm, tmp_path, name):
    base = artifact(tmp_path, name)
    expected = train(tmp_path / "source", tmp_path / "adapter")
    write_adapter(str(tmp_path / "adapter"), str(tmp_path / "unmerged"))
    assert_same_terms(terms_in_vllm(vllm, base, tmp_path / "unmerged"), expected)


def test_those_that_cannot_be_built_here_are_in_vllms_registry(vllm):
    assert ONLY_LISTED - set(vllm("architectures")) == set()


@pytest.mark.parametrize("name", sorted(DROPPED_ARCHITECTURES))
def test_what_intake_refuses_is_not_built(vllm, tmp_path, name):
    with pytest.raises(VllmError, match=r"position_ids not found in the forward|no other way to handle it"):
        vllm("build", folder=make_any(tmp_path, name), capability=80, load=False)

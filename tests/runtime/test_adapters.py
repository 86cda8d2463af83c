"""Many adapters in one batch give the logits that peft gives for each alone."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from tests.quantizer.checkpoints import editing_weights, update_json
from tests.runtime.networks import last_logits, ours, quantize, theirs
from tests.tiny_models import make_model, save_adapter
from tryout_quantizer.adapter_artifact import write_adapter
from tryout_runtime.errors import LoadError
from tryout_runtime.model.adapter import load_adapter
from tryout_runtime.model.adapter_slots import AdapterSlots
from tryout_runtime.model.interface import Segment

peft = pytest.importorskip("peft")

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
QUERY = "base_model.model.model.layers.0.self_attn.q_proj"
PROMPT = [5, 17, 40, 8, 23]


class Served:
    def __init__(self, folder, slots=3):
        self.slots = AdapterSlots(slots)
        self.model = ours(folder, slots=self.slots)

    def load(self, folder):
        return load_adapter(folder.name, folder, self.slots.shapes, max_rank=8)

    def logits(self, *adapters):
        """After PROMPT, whose last token goes in as a reply's does."""
        caches = [(self.model.new_cache(), adapter) for adapter in adapters]
        self.model.forward([Segment(cache, PROMPT[:-1], 0, adapter=adapter) for cache, adapter in caches])
        return self.model.forward(
            [Segment(cache, PROMPT[-1:], len(PROMPT) - 1, [0], adapter=adapter) for cache, adapter in caches]
        )


def in_peft(base, adapter):
    network = theirs(base)
    last_logits(network, PROMPT)  # the first call unpacks compressed weights
    return last_logits(peft.PeftModel.from_pretrained(network, adapter) if adapter else network, PROMPT)


@pytest.mark.parametrize(
    ("architecture", "profile"), [("qwen2", None), ("llama", "w8a16"), ("qwen3", "w4a16")]
)
def test_a_mixed_batch_equals_peft(architecture, profile, tmp_path):
    source = make_model(tmp_path / "source", architecture)
    base = quantize(source, profile) if profile else source
    if profile:  # transformers decodes weights in the type of their scales
        with editing_weights(base) as stored:
            stored |= {name: tensor.float() for name, tensor in stored.items() if name.endswith("_scale")}
    folders = [
        save_adapter(tmp_path / "plain", source, seed=1),
        None,
        save_adapter(tmp_path / "rs", source, seed=2, rank=8, use_rslora=True, alpha_pattern={"v_proj": 3}),
        save_adapter(tmp_path / "few", source, seed=3, rank=2, modules=("k_proj", "up_proj"), strength=0.2),
    ]
    expected = np.stack([in_peft(base, folder) for folder in folders])
    assert all(abs(row - expected[1]).max() > 0.05 for row in expected[[0, 2, 3]])
    write_adapter(str(tmp_path / "rs"), str(tmp_path / "artifact"))

    served = Served(base)
    adapters = [folder and served.load(folder) for folder in folders]
    np.testing.assert_allclose(served.logits(*adapters), expected, atol=1e-4)
    np.testing.assert_allclose(served.logits(served.load(tmp_path / "artifact"))[0], expected[2], atol=1e-4)
    # With two slots they take turns, in tables that widen and narrow.
    served = Served(base, slots=2)
    for turn in ([0], [3, 0, 3], [1], [2, 3], [0, 1, 2], [3, 0]):
        np.testing.assert_allclose(served.logits(*(adapters[n] for n in turn)), expected[turn], atol=1e-4)


@pytest.fixture(scope="module")
def served(tiny_llama):
    return Served(tiny_llama, slots=2)


@pytest.fixture
def adapter(tiny_llama, tmp_path):
    return save_adapter(tmp_path / "adapter", tiny_llama)


def test_an_adapter_full_of_nan_touches_nobody_else(served, adapter, tiny_llama, tmp_path):
    sound = served.load(save_adapter(tmp_path / "sound", tiny_llama, seed=1, rank=2, modules="v_proj"))
    expected = served.logits(None, sound)
    with editing_weights(adapter, WEIGHTS) as weights:
        weights |= {name: torch.full_like(tensor, torch.nan) for name, tensor in weights.items()}
    found = served.logits(None, sound, served.load(adapter))
    assert np.isnan(found[2]).all()
    np.testing.assert_allclose(found[:2], expected, atol=1e-5)
    heir = replace(sound, name="takes the slot that held NaN")
    np.testing.assert_allclose(served.logits(sound, heir), expected[[1, 1]], atol=1e-5)


def test_as_in_vllm_the_base_answers_for_names_that_match_no_module(served, adapter):
    with editing_weights(adapter, WEIGHTS) as weights:
        for name in list(weights):
            weights[name.replace("model.layers", "model.language_model.layers")] = weights.pop(name)
        weights["base_model.model.lm_head.lora_A.weight"] = torch.ones(4, 128)
        weights["base_model.model.lm_head.lora_B.weight"] = torch.ones(100, 4)
    base, adapted = served.logits(None, served.load(adapter))
    np.testing.assert_allclose(adapted, base, atol=1e-5)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"use_dora": True}, "use_dora"),
        ({"modules_to_save": ["lm_head"]}, "modules_to_save"),
        ({"bias": "all"}, "biases"),
        ({"lora_bias": True}, "lora_bias"),
        ({"init_lora_weights": "pissa"}, "pissa"),
        ({"r": 9}, "rank 9 is greater than max_lora_rank 8"),
        ({"rank_pattern": {"q_proj": 16}}, "rank 16 is greater"),
        ({"alpha_pattern": {"(a+)+$": 2}}, "not a module's name"),
    ],
)
def test_settings_that_are_refused(change, cause, served, adapter):
    update_json(adapter / CONFIG, **change)
    with pytest.raises(LoadError, match=cause):
        served.load(adapter)


@pytest.mark.parametrize(
    ("name", "shape", "cause"),
    [
        (f"{QUERY}.lora_A.weight", (4, 256), "do not fit"),
        (f"{QUERY}.lora_B.weight", (128, 9), "do not fit"),
        (f"{QUERY}.lora_B.weight", (0,), "needs two matrices"),
        (f"{QUERY}.lora_A.default.weight", (4, 128), "is no LoRA factor"),
        ("base_model.model.model.layers.0.c_attn.lora_A.weight", (4, 128), "is no LoRA factor"),
    ],
)
def test_weights_that_are_refused(name, shape, cause, served, adapter):
    with editing_weights(adapter, WEIGHTS) as weights:
        weights[name] = torch.ones(shape)
    with pytest.raises(LoadError, match=cause):
        served.load(adapter)

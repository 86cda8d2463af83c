"""Each storage format against transformers and compressed-tensors reading the same artifact."""

import json

import numpy as np
import pytest
import torch
from compressed_tensors.compressors.pack_quantized.helpers import pack_to_int32
from safetensors.torch import load_file, save_file

from tests.runtime.networks import last_logits, ours, quantize, read_config, theirs
from tests.tiny_models import ARCHITECTURES, make_model
from tryout_runtime.model.interface import Segment

PROMPTS = [[10 + start, 20 + start, 30 + start] for start in range(15)]


def errors(artifact, **options):
    """The greatest difference in a logit, for each prompt."""
    model, network = ours(artifact, **options), theirs(artifact)
    logits = model.forward([Segment(model.new_cache(), prompt, 0, ends_prompt=True) for prompt in PROMPTS])
    return np.abs(logits - [last_logits(network, prompt) for prompt in PROMPTS]).max(axis=1)


def rewrite_scales(artifact, new_tensors):
    for shard in artifact.glob("*.safetensors"):
        tensors = {name: tensor.clone() for name, tensor in load_file(shard).items()}
        for name in [name for name in tensors if name.endswith("weight_scale")]:
            tensors |= new_tensors(name, tensors[name])
        save_file(tensors, shard, {"format": "pt"})


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize(("profile", "reward"), [("w8a16", False), ("w4a16", True)])
def test_packed_weights(tmp_path, architecture, profile, reward):
    artifact = quantize(make_model(tmp_path / "source", architecture, reward=reward), profile)
    if architecture in ("mixtral", "qwen3-moe"):
        # transformers rounds each expert weight to its scale's type, whatever type it was asked for.
        rewrite_scales(artifact, lambda name, scale: {name: scale.float()})
    assert errors(artifact).max() < 1e-4


@pytest.mark.parametrize(("profile", "bits"), [("w8a16", 8), ("w4a16", 4)])
def test_packed_weights_with_zero_points(tmp_path, profile, bits):
    artifact = quantize(make_model(tmp_path / "source"), profile)
    torch.manual_seed(0)

    def add_zero_points(name, scale):
        zeros = torch.randint(-8, 8, scale.shape, dtype=torch.int8)
        return {name.replace("scale", "zero_point"): pack_to_int32(zeros, bits, packed_dim=0)}

    rewrite_scales(artifact, add_zero_points)
    config = read_config(artifact)
    config["quantization_config"]["config_groups"]["group_0"]["weights"]["symmetric"] = False
    (artifact / "config.json").write_text(json.dumps(config))
    assert errors(artifact).max() < 1e-4


@pytest.mark.parametrize("profile", ["w8a8", "fp8"])
def test_quantized_activations(tmp_path, profile):
    artifact = quantize(make_model(tmp_path / "source", "qwen2", shards=3), profile)
    # An activation on the edge between two steps can round either way, which moves a few prompts' logits.
    assert np.median(errors(artifact)) < 1e-4


def test_fp8_blocks(tmp_path):
    """The keys and values fill half a block. transformers cannot run a partial block of columns."""
    artifact = quantize(make_model(tmp_path / "source"), "fp8-block")
    assert np.median(errors(artifact)) < 1e-4


def test_float16_stays_close(tmp_path):
    assert errors(quantize(make_model(tmp_path / "source"), "w8a16"), round_to_half=True).max() < 1e-2

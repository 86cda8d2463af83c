from dataclasses import asdict

import pytest

from tests import commands
from tests.quantizer.checkpoints import update_json
from tests.tiny_classes import make_any
from tests.tiny_models import make_model
from tryout.domain.errors import RefusedError
from tryout.domain.sizing import GIB, Footprint, Hardware, gpus_for
from tryout.settings import Settings
from tryout_quantizer.plan import plan_quantization

# Llama-3-70B's shapes: 80 layers, and 8 key-value heads of width 128.
BIG = Footprint(weight_bytes=70 * GIB, cache_bytes_per_token=80 * 8 * 128 * 4, kv_heads=8, divides_by=32)


@pytest.mark.parametrize(
    ("weights", "context", "gpu", "gpus"),
    [
        (13, 1088, 80, 1),
        (60, 1088, 80, 1),
        (60, 4176, 80, 2),
        (70, 1088, 80, 2),
        (70, 1088, 24, 4),
        (140, 1088, 24, 8),
    ],
)
def test_the_request_grows_with_the_weights_and_the_context(weights, context, gpu, gpus):
    footprint = BIG.model_copy(update={"weight_bytes": weights * GIB})
    assert gpus_for(footprint, context, Hardware(gpu * GIB, 1, 8)) == gpus


def test_only_a_split_that_the_shapes_allow_is_chosen():
    three_way = Footprint(weight_bytes=100 * GIB, cache_bytes_per_token=1, kv_heads=3, divides_by=9)
    assert gpus_for(three_way, 1000, Hardware(80 * GIB, 1, 8)) == 3
    small = three_way.model_copy(update={"weight_bytes": GIB})
    assert [gpus_for(small, 1000, Hardware(80 * GIB, fewest, 8)) for fewest in (0, 1, 2, 4)] == [1, 1, 3, 3]


@pytest.mark.parametrize("limit", ["max_serving_gpus", "gpu_capacity", "owner_gpu_share"])
def test_what_no_limit_would_ever_let_in_is_refused(limit):
    with pytest.raises(RefusedError, match=r"never fit\. Its 70\.0 GiB .* each of 2 GPUs.* has 24 GiB"):
        gpus_for(BIG, 1088, Settings(gpu_memory_gib=24, **{limit: 3}).hardware)


def test_intake_reads_the_footprint_and_refuses_by_it(tmp_path, monkeypatch):
    shape = {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "hidden_size": 128}
    folder = make_model(tmp_path / "model", **shape, intermediate_size=256)
    plans = [plan_quantization(str(folder), "w8a16", group_size=64), plan_quantization(str(folder), "none")]
    assert [asdict(plan.footprint) for plan in plans] == [
        {
            "weight_bytes": plan.output_bytes,
            "cache_bytes_per_token": 2 * 2 * 32 * 4,
            "kv_heads": 2,
            "divides_by": ways,
            **dict.fromkeys(("sliding_bytes_per_token", "window", "state_bytes"), 0),
        }
        for plan, ways in zip(plans, (2, 4), strict=True)
    ]
    monkeypatch.setenv("TRYOUT_GPU_MEMORY_GIB", "1")
    result = commands.run_in_process("check", folder)
    assert (result.returncode, "can never fit" in result.stderr) == (2, True)


THIRDS = {"hidden_size": 384, "intermediate_size": 384, "num_attention_heads": 6, "num_key_value_heads": 3}
EXPERTS = {"hidden_size": 256, "moe_intermediate_size": 256, "intermediate_size": 384}


@pytest.mark.parametrize(
    ("family", "shape", "ways"),
    [
        ("llama", THIRDS | {"vocab_size": 192}, 3),
        ("llama", THIRDS | {"vocab_size": 128}, 1),
        ("qwen3-moe", EXPERTS, 2),
        ("qwen3-moe", EXPERTS | {"mlp_only_layers": [0]}, 1),
    ],
)
def test_a_split_must_suit_the_vocabulary_and_the_dense_layers_among_experts(tmp_path, family, shape, ways):
    assert plan_quantization(str(make_model(tmp_path, family, **shape)), "w8a16").footprint.divides_by == ways


# Each has layers with 2 key-value heads of width 32, which take 256 bytes a token.
@pytest.mark.parametrize(
    ("name", "changes", "expected"),
    [
        # An old config, which leaves it to the class to make every other layer slide.
        ("Gemma2ForCausalLM", {"layer_types": None}, (256, 256, 4096, 0, 2)),
        # The last two layers of four read the others' cache.
        ("Gemma3nForCausalLM", {}, (256, 256, 512, 0, 2)),
        # Two recurrent layers with 4 states of 32 by 32, and one that attends.
        ("Qwen3_5ForCausalLM", {}, (256, 0, 0, 2 * 4 * 32 * 32 * 4, 2)),
        # Two layers that hold a vector of 128 and 32 rotated numbers, which no GPU can do without.
        ("DeepseekV3ForCausalLM", {}, (2 * 160 * 2, 0, 0, 0, 1)),
    ],
)
def test_sliding_recurrent_and_latent_caches(tmp_path, name, changes, expected):
    update_json(make_any(tmp_path, name) / "config.json", **changes)
    found = plan_quantization(str(tmp_path), "w8a16").footprint
    caches = (found.cache_bytes_per_token, found.sliding_bytes_per_token, found.window, found.state_bytes)
    assert (*caches, found.kv_heads) == expected


def test_a_sliding_cache_stops_growing_and_a_state_counts_for_each_sequence():
    # Gemma-3-27B's shapes: 10 layers see everything and 52 slide, each with 16 heads of width 128.
    layer, hardware = 16 * 128 * 4, Hardware(80 * GIB, 1, 8)
    whole = Footprint(weight_bytes=28 * GIB, cache_bytes_per_token=62 * layer, kv_heads=16, divides_by=8)
    parts = {"cache_bytes_per_token": 10 * layer, "sliding_bytes_per_token": 52 * layer, "window": 1024}
    sliding = whole.model_copy(update=parts)
    assert [gpus_for(each, 131_072, hardware, 1088) for each in (whole, sliding)] == [2, 1]
    assert sliding.bytes_on_each(1, 1000) == whole.bytes_on_each(1, 1000)
    recurrent = whole.model_copy(update={"state_bytes": GIB})
    assert recurrent.bytes_on_each(2, 1000) - whole.bytes_on_each(2, 1000) == pytest.approx(8 * GIB / 0.9)

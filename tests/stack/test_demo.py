import re

import pytest
from huggingface_hub import hf_hub_download

from tests import direct
from tests.embedded_stack import API
from tryout.cli.demo import DEMO_MODEL

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("measuring")]


# By name, since a mirror of the hub may not answer the recursive listing that `snapshot_download` asks for.
FILES = (
    *("config.json", "generation_config.json", "model.safetensors", "merges.txt", "vocab.json"),
    *("special_tokens_map.json", "tokenizer.json", "tokenizer_config.json"),
)


def test_the_demo_takes_a_real_model_through(stack, hub, tmp_path):
    for name in FILES:
        (tmp_path / name).symlink_to(hf_hub_download(DEMO_MODEL, name))
    hub.add(DEMO_MODEL, tmp_path)
    demo = stack.tryout("demo")
    assert demo.returncode == 0, demo.stderr
    assert all(
        f"  {stage} " in demo.stderr for stage in ("register", "quantize", "fidelity", "deploy", "stress")
    )
    assert "A: The capital of France is Paris" in demo.stdout
    assert "5 requests, 0 failed" in demo.stdout
    assert "Safety: 100.0% family-friendly" in demo.stdout
    assert "The sweep ended because every batch size was measured" in demo.stdout
    assert re.search(
        r"_v\d+ +[1-9]\d\.\d% +\d+\.\d% to \d+\.\d% +\d+ of \d+", demo.stdout.partition("On basics")[2]
    )
    where, login, stop = demo.stdout.splitlines()[-3:]
    assert stack.exported["TRYOUT_URL"] in where
    assert stack.state.passwords["admin"] in login
    assert stop.endswith("tryout down")
    direct.remove(stack, *(r for r in stack.get(f"{API}/submissions") if r["model_repo"] == DEMO_MODEL))

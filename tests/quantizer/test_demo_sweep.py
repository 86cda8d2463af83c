"""The demo's trainer saves what it trained, as peft reads it."""

import pytest
import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from tests.tiny_models import make_model
from tryout_quantizer.demo_sweep import reply_loss, train


def test_peft_finds_the_loss_that_training_had_reached(tmp_path):
    base = make_model(tmp_path / "base")
    batch = [
        [{"role": "user", "content": ask}, {"role": "assistant", "content": "ok"}] for ask in ("a", "bcd")
    ]
    stages = [(2e-3, [batch] * steps) for steps in (1, 5, 1)]
    (_, untrained), (saved, _), (_, loss_after) = train(str(base), stages, tmp_path)
    loaded = PeftModel.from_pretrained(AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32), saved)
    found = reply_loss(loaded.get_base_model(), AutoTokenizer.from_pretrained(base), batch).item()
    assert saved.name == "checkpoint-6"
    assert found == pytest.approx(loss_after, rel=1e-4)
    assert found < untrained

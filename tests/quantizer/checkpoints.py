"""Quantize, edit and load the checkpoints that these tests make."""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import tryout_quantizer
from tests.tiny_models import VOCABULARY
from tryout_quantizer.job import Job, run_job
from tryout_quantizer.manifest import MANIFEST_NAME

TOKENS = torch.randint(4, len(VOCABULARY), (2, 48), generator=torch.Generator().manual_seed(0))
COMMAND = [sys.executable, "-m", "tryout_quantizer"]


def command_environment():
    return {**os.environ, "PYTHONPATH": str(Path(tryout_quantizer.__file__).parents[1])}


def quantize(source, destination, profile="w8a16", device="cpu", **options):
    return run_job(Job(str(source), str(destination), profile, device=device, **options))


def read_weights(folder):
    return {name: t for path in folder.glob("model*.safetensors") for name, t in load_file(path).items()}


def contents(folder):
    """Every file but the manifest, which records times."""
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != MANIFEST_NAME}


@contextmanager
def editing_weights(folder, name="model.safetensors"):
    weights = {key: tensor.clone() for key, tensor in load_file(folder / name).items()}
    yield weights
    save_file(weights, folder / name, {"format": "pt"})


@contextmanager
def editing_json(path):
    document = json.loads(path.read_text())
    yield document
    path.write_text(json.dumps(document))


def update_json(path, **changes):
    with editing_json(path) as document:
        document.update(changes)


def load(folder, dtype=torch.float32):
    """In stock transformers, which must find every key that it expects and no other."""
    import transformers

    config = json.loads((folder / "config.json").read_text())
    if "quantization_config" in config:
        pytest.importorskip("compressed_tensors")
    model_class = getattr(transformers, config["architectures"][0])
    model, report = model_class.from_pretrained(folder, dtype=dtype, output_loading_info=True)
    assert not any(report.values()), report
    return model.eval()


def outputs(model, tokens=TOKENS):
    """Logits, or a reward model's scores, at every position."""
    with torch.no_grad():
        model(tokens[:1, :2])  # compressed weights are unpacked by the first call
        head = model.score if hasattr(model, "score") else model.lm_head
        return head(model.model(tokens).last_hidden_state).float()


def logits(model):
    """Through the class's own forward, whatever its modules are called. A reward model scores 8 texts."""
    with torch.no_grad():
        return model(input_ids=TOKENS.view(8, -1), use_cache=False).logits.float().flatten(0, -2)


def usual_error(found, expected):
    """The median over positions, since rounding may send a few tokens to another expert."""
    return ((found - expected).norm(dim=1).median() / expected.norm(dim=1).mean()).item()


def relative_error(found, expected):
    return ((found - expected).norm() / expected.norm()).item()

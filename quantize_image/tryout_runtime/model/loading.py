"""Choosing between our own decoder and transformers."""

from pathlib import Path
from typing import Any

from tryout_runtime.errors import LoadError
from tryout_runtime.model.adapter_slots import AdapterSlots
from tryout_runtime.model.architecture import Architecture, unsupported_feature
from tryout_runtime.model.checkpoint import Checkpoint, shard_paths
from tryout_runtime.model.decoder import Decoder
from tryout_runtime.model.interface import Model


def load_model(
    folder: Path, config: dict[str, Any], *, round_to_half: bool = False, slots: AdapterSlots | None = None
) -> Model:
    """`slots` learns which modules can be adapted: none, unless it is a dense chat model."""
    if not shard_paths(folder):
        raise LoadError("the model has no .safetensors file; pickled weights are never loaded")
    if unsupported_feature(config):
        from tryout_runtime.model.fallback import TransformersModel

        return TransformersModel(folder, config, slots)
    architecture = Architecture.from_config(config)
    slots = None if architecture.experts or architecture.traits.labels else slots
    checkpoint = Checkpoint(
        folder, config.get("quantization_config"), round_to_half=round_to_half, slots=slots
    )
    decoder = Decoder(architecture, checkpoint)
    checkpoint.refuse_leftovers()
    return decoder

"""Reading a LoRA adapter as vLLM does: it refuses the same, and passes over the same in silence."""

import hashlib
import logging
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load
from torch import Tensor

from tryout_quantizer.errors import Refused, TransferFailed
from tryout_quantizer.intake.adapter import ADAPTER_CONFIG, ADAPTER_WEIGHTS, read_adapter
from tryout_quantizer.intake.documents import Settings, dump_object
from tryout_quantizer.limits import Limits
from tryout_quantizer.stores.folder import list_folder
from tryout_runtime.errors import LoadError

log = logging.getLogger(__name__)

Shapes = dict[str, tuple[int, int]]  # each adaptable module's rows and columns

_FACTOR = re.compile(r"(?:base_model\.model\.)?(.+)\.lora_(?:([AB])\.weight|embedding_([AB]))")
_OUTER = ("embed_tokens", "lm_head")


@dataclass(frozen=True)
class Factors:
    """outputs += inputs @ down @ up"""

    down: Tensor
    up: Tensor


@dataclass(frozen=True)
class Adapter:
    name: str
    digest: str
    factors: dict[str, Factors] = field(compare=False, repr=False)


def load_adapter(name: str, folder: Path, shapes: Shapes, max_rank: int) -> Adapter:
    try:
        source = read_adapter(list_folder(folder, Limits.max_files), Limits(), base_model="served")
        _check_settings(source.settings, max_rank)
        data = (folder / ADAPTER_WEIGHTS).read_bytes()
        factors = {
            module: _factors(module, pair, shapes[module], source.scaling(module), max_rank)
            for module, pair in _pairs(load(data), shapes).items()
        }
    except (Refused, TransferFailed, SafetensorError, OSError) as error:
        raise LoadError(str(error)) from error
    digest = hashlib.sha256(dump_object(source.settings.values))
    digest.update(data)
    return Adapter(name, digest.hexdigest(), factors)


def _check_settings(settings: Settings, max_rank: int) -> None:
    if missing := [key for key in ("r", "lora_alpha", "target_modules") if key not in settings.values]:
        raise LoadError(f"{ADAPTER_CONFIG} has no {missing[0]}.")
    for option in ("use_dora", "modules_to_save"):
        if settings.values.get(option):
            raise LoadError(f"An adapter with {option} is not supported.")
    if settings.values.get("bias", "none") != "none":
        raise LoadError("An adapter with biases is not supported.")
    ranks = settings.section("rank_pattern")
    if (rank := max([settings.count("r"), *map(ranks.count, ranks.values)])) > max_rank:
        raise LoadError(f"LoRA rank {rank} is greater than max_lora_rank {max_rank}.")


def _pairs(tensors: dict[str, Tensor], shapes: Shapes) -> dict[str, dict[str, Tensor]]:
    """vLLM checks only the last part of a module's name. With a wrong path before it, the base answers."""
    endings = {module.rpartition(".")[2] for module in shapes} | {*_OUTER}
    pairs: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        if name.endswith(tuple(f".{module}.base_layer.weight" for module in _OUTER)):
            continue
        factor = _FACTOR.fullmatch(name)
        if not factor or factor[1].rpartition(".")[2] not in endings:
            raise LoadError(f"{name} is no LoRA factor of {', '.join(sorted(endings))}.")
        pairs[factor[1]][factor[2] or factor[3]] = tensor
    if unused := sorted(pairs.keys() - shapes.keys()):
        log.warning("The factors of %d modules are not applied, such as %r", len(unused), unused[0])
    return {module: pair for module, pair in pairs.items() if module in shapes}


def _factors(
    module: str, pair: dict[str, Tensor], shape: tuple[int, int], scaling: float, max_rank: int
) -> Factors:
    if len(pair) != 2 or any(tensor.ndim != 2 or not tensor.numel() for tensor in pair.values()):
        raise LoadError(f"{module} needs two matrices, lora_A and lora_B.")
    (rows, columns), a, b = shape, pair["A"].float(), pair["B"].float()
    rank = max(a.shape[0], b.shape[1])
    if rank > max_rank or a.shape[1] > columns or b.shape[0] > rows:
        raise LoadError(f"The factors of {module}, {list(a.shape)} and {list(b.shape)}, do not fit it.")
    # vLLM copies each into the corner of a buffer, so it does not notice one that is too small.
    down, up = torch.zeros(columns, rank), torch.zeros(rank, rows)
    down[: a.shape[1], : a.shape[0]] = a.T
    up[: b.shape[1], : b.shape[0]] = b.T * scaling
    return Factors(down, up)

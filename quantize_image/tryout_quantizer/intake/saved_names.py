"""Bring a checkpoint into the form that save_pretrained writes by default, which is the one that vLLM reads.

transformers renames some modules, and stacks a mixture's experts. A saved state dict keeps that.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.classes import class_of, numbered, numberless, renamed
from tryout_quantizer.intake.decoder import MAX_EXPERT_LAYERS
from tryout_quantizer.tensors import Shard, StoredTensor

_CONTAINERS = ("model", "language_model", "text_model", "vision_model")


def saved_tensors(config: dict[str, Any], tensors: dict[str, StoredTensor]) -> dict[str, StoredTensor]:
    """Fused experts become matrices that lie where the stack lies, and keep its name as their stored one."""
    if (known := class_of(config)) is None or config.get("quantization_config"):
        return tensors
    fused = {renamed(name, known.renames): parts for name, parts in known.fused.items()}
    saved: dict[str, StoredTensor] = {}
    for name, tensor in tensors.items():
        parts = None if name.endswith(".weight") else fused.get(numberless(renamed(name, known.renames)))
        for new, part in _split(name, tensor, parts) if parts else [(known.saved_name(name), tensor)]:
            if (other := saved.setdefault(new, part)) is not part:
                raise Refused(f"{other.name} and {part.name} both hold {new}. Save the model again.")
        if len(saved) > len(tensors) + 3 * MAX_EXPERT_LAYERS:
            raise Refused(f"The checkpoint has more than {MAX_EXPERT_LAYERS:,} experts in all.")
    return saved


def _split(name: str, stack: StoredTensor, parts: list[str]) -> list[tuple[str, StoredTensor]]:
    if len(stack.shape) != 3 or stack.shape[1] % len(parts) or stack.shape[0] > MAX_EXPERT_LAYERS:
        raise Refused(
            f"{name} has the shape {list(stack.shape)}, which is no stack of experts. Save the model again."
        )
    experts, rows, columns = stack.shape
    matrix = replace(stack, shape=(rows // len(parts), columns))
    names = [numbered(part, name).replace("#", str(expert)) for expert in range(experts) for part in parts]
    return [(new, replace(matrix, start=stack.start + n * matrix.size)) for n, new in enumerate(names)]


def adapter_names(config: dict[str, Any], base: dict[str, StoredTensor]) -> Callable[[str], str]:
    """From a tensor's name in the model that was trained, to its name in `base`.

    That model may have been only the text part of the base, or have had its towers wrapped otherwise.
    """
    known, by_path = class_of(config), defaultdict(list)
    for name in base if known and known.towers else ():
        by_path[_bare_path(name)].append(name)

    def in_the_base(name: str) -> str:
        saved = known.saved_name(name) if known else name
        alike = by_path.get(_bare_path(saved), [])
        return alike[0] if saved not in base and len(alike) == 1 else saved

    return in_the_base


def _bare_path(name: str) -> tuple[str, ...]:
    return tuple(part for part in name.split(".") if part not in _CONTAINERS)


def with_split_experts(shards: list[Shard], used: list[StoredTensor]) -> list[Shard]:
    """So that whoever streams the shards meets each expert's matrices, and not their stack."""
    parts = defaultdict(list)
    for tensor in sorted(used, key=lambda tensor: tensor.start):
        parts[tensor.file, tensor.name].append(tensor)
    return [
        replace(shard, tensors=tuple(p for t in shard.tensors for p in parts.get((t.file, t.name), [t])))
        for shard in shards
    ]

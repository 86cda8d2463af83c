"""Whether a checkpoint has the tensors of its class, as far as that is known without building the class."""

import math
import re
from collections import defaultdict
from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.architectures import REWARD_SUFFIX
from tryout_quantizer.intake.classes import QUANTIZED, ModelClass, numberless, text_part
from tryout_quantizer.intake.documents import Settings
from tryout_quantizer.intake.shapes import Expected, lacking, misplaced, require_fit
from tryout_quantizer.tensors import StoredTensor

# Buffers that old releases of transformers saved.
_OLD_BUFFER = re.compile(
    r".*\.(rotary_emb\.(inv_freq|cos_cached|sin_cached)|position_ids|masked_bias|(attn|attention)\.bias)"
)
# Published encoders keep these from their pretraining.
_PRETRAINING_HEAD = re.compile(r"(\w+\.)?pooler\.|cls\.|lm_head\.")
_DRAFT_LAYERS = ("num_nextn_predict_layers", "num_mtp_layers", "mtp_num_hidden_layers")


def without_leftovers(
    known: ModelClass, config: dict[str, Any], tensors: dict[str, StoredTensor]
) -> tuple[dict[str, StoredTensor], list[str]]:
    """And a note on those that were weights."""
    depth = known.depth(config)
    drafts = range(depth, depth + max(known.size(config, key) for key in _DRAFT_LAYERS))

    def is_left_over(name: str) -> bool:
        layer = known.layer_of(name)
        if known.in_a_tower(name) or (
            numberless(name) in known.tensors and (layer or 0) < (depth or math.inf)
        ):
            return False
        if name == "lm_head.weight" or layer in drafts or _OLD_BUFFER.fullmatch(name):
            return True
        if known.name.endswith(REWARD_SUFFIX) and _PRETRAINING_HEAD.match(name):
            return True
        return any(re.search(pattern, name) for pattern in known.leftovers)

    used = {name: tensor for name, tensor in tensors.items() if not is_left_over(name)}
    weights = [name for name in tensors if name not in used and not _OLD_BUFFER.fullmatch(name)]
    note = f"{min(weights, default='')} ({len(weights)} in all) is left out, as {known.name} does not use it."
    return used, [note] if weights else []


def check_tensors(known: ModelClass, config: dict[str, Any], tensors: dict[str, StoredTensor]) -> None:
    depth, sizes = known.depth(config), text_part(config)
    if depth > 1024:
        raise Refused("config.json asks for more than 1,024 layers. Correct it.")
    Settings("config.json", config).flag("tie_word_embeddings")
    _check_nothing_lacks(known, config, tensors, depth)
    strange = [
        name
        for name in tensors
        if (known.closed and numberless(name) not in known.tensors and not known.in_a_tower(name))
        or (depth and (known.layer_of(name) or 0) >= depth)
    ]
    if strange:
        raise misplaced(strange)
    uniform = known.closed and not sizes.get("per_layer_config")
    for name, tensor in tensors.items():
        if row := known.tensors.get(numberless(name)):
            sides = (row[2] or []) if uniform or known.layer_of(name) is None else []
            stated = [_product(side, sizes) for side in sides]
            shape = [side or own for side, own in zip(stated, [*tensor.shape, 0, 0, 0], strict=False)]
            if stated or row[0] == QUANTIZED:
                require_fit(
                    Expected(name, tuple(shape or (*tensor.shape, 0, 0)[:2])), tensor, row[0] == QUANTIZED
                )


def _product(side: str | None, sizes: dict[str, Any]) -> int | None:
    """None unless the config states each size. A default may follow from other options."""
    factors = [sizes.get(key) for key in side.split("*")] if side else [None]
    return math.prod(factors) if all(type(factor) is int for factor in factors) else None  # type: ignore[arg-type]


def _check_nothing_lacks(
    known: ModelClass, config: dict[str, Any], tensors: dict[str, StoredTensor], depth: int
) -> None:
    if known.towers and config.get("vision_config") and not any(map(known.in_a_tower, tensors)):
        raise Refused(
            f"The checkpoint holds only the text part of {known.name}, and config.json also calls for "
            "a vision tower. Save the whole model, or save the text part under its own class."
        )
    modules: dict[str, set[str]] = defaultdict(set)  # by their names without numbers
    for name in (*tensors, *(f"{known.layers}.{layer}" for layer in range(depth))):
        parts, blanked = name.split("."), numberless(name).split(".")
        for length in range(min(len(parts), 12) + 1):
            modules[".".join(blanked[:length])].add(".".join(parts[:length]))
    wanted = [known.embedding, *([known.head] if known.head and not known.is_tied(config) else [])]
    for pattern, (_, owner_parts, _) in known.tensors.items():
        if owner_parts is not None and pattern != known.head:
            owner = ".".join(pattern.split(".")[:owner_parts])
            wanted += [module + pattern[len(owner) :] for module in sorted(modules[owner])]
    if missing := next((name for name in wanted if name not in tensors), None):
        raise lacking(missing)

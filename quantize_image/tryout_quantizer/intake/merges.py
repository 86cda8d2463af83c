"""Match an adapter's tensors to its base's."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.adapter import MERGE_IT_YOURSELF, Adapter
from tryout_quantizer.intake.architectures import CHAT_SUFFIX, REWARD_SUFFIX, identify
from tryout_quantizer.intake.checkpoint import Checkpoint
from tryout_quantizer.intake.decoder import EMBEDDING
from tryout_quantizer.tensors import FLOAT_NAMES, StoredTensor

_FACTOR = re.compile(r"(.+)\.lora_(A|B|embedding_A|embedding_B|magnitude_vector)(?:\.default)?(?:\.weight)?")
_WRONG_BASE = "Name the model that it was trained on in base_model_name_or_path."


@dataclass(frozen=True)
class LowRankUpdate:
    """weight += scaling * up @ down. With `magnitude` (DoRA), each row is then given that length."""

    down: StoredTensor
    up: StoredTensor
    scaling: float
    transposed: bool  # an embedding's update is stored the other way round
    magnitude: StoredTensor | None


@dataclass(frozen=True)
class Merged:
    config: dict[str, Any]
    tensors: dict[str, StoredTensor]  # the base's, and those that the adapter brings whole
    updates: dict[str, LowRankUpdate]


def plan_merge(adapter: Adapter, base: Checkpoint) -> Merged:
    if base.config.get("quantization_config"):
        raise Refused(
            f"The adapter's base {adapter.base} is already quantized, so nothing can be merged into it. "
            "Name the unquantized model in base_model_name_or_path."
        )
    if (architecture := identify(base.config)).family is None:
        raise Refused(f"Adapters are not merged into {architecture.name}. {MERGE_IT_YOURSELF}")
    factors, whole = _sort_tensors(adapter)
    config = _merged_config(adapter, base, whole)
    tensors = base.tensors | whole
    updates = {
        f"{module}.weight": _update(adapter, module, parts, tensors) for module, parts in factors.items()
    }
    touched = {EMBEDDING, "lm_head.weight"} & {*updates, *whole}
    if touched and config.get("tie_word_embeddings") and "score.weight" not in tensors:
        raise Refused(
            f"The adapter changes {min(touched)}, which its base ties to another. {MERGE_IT_YOURSELF}"
        )
    return Merged(config, tensors, updates)


def _sort_tensors(adapter: Adapter) -> tuple[dict[str, dict[str, StoredTensor]], dict[str, StoredTensor]]:
    factors: dict[str, dict[str, StoredTensor]] = defaultdict(dict)
    whole: dict[str, StoredTensor] = {}
    for tensor in adapter.shard.tensors:
        # torch.compile puts _orig_mod into the names of what it wraps.
        name = tensor.name.replace("_orig_mod.", "").removeprefix("base_model.model.")
        if tensor.dtype not in FLOAT_NAMES:
            raise Refused(
                f"The adapter's {name} is stored as {tensor.dtype}. Save it in float32 or bfloat16."
            )
        if factor := _FACTOR.fullmatch(name):
            factors[factor[1]][factor[2]] = tensor
        elif "lora_" in name:
            raise Refused(f"The adapter's {name} belongs to a variant of LoRA. {MERGE_IT_YOURSELF}")
        elif ".original_module." not in name:
            whole[re.sub(r"\.(base_layer|modules_to_save(\.default)?)\.", ".", name)] = tensor
    if not factors:
        raise Refused("The adapter holds no LoRA weights. Save it again with save_pretrained.")
    return factors, whole


def _merged_config(adapter: Adapter, base: Checkpoint, whole: dict[str, StoredTensor]) -> dict[str, Any]:
    config = dict(base.config)
    name = config["architectures"][0]
    if (score := whole.get("score.weight")) and len(score.shape) == 2 and score.shape[0] <= 1 << 16:
        config["architectures"] = [name.replace(CHAT_SUFFIX, REWARD_SUFFIX)]
        if len(config.get("id2label") or ()) != score.shape[0]:
            config["id2label"] = {str(n): f"LABEL_{n}" for n in range(score.shape[0])}
            config["label2id"] = {f"LABEL_{n}": n for n in range(score.shape[0])}
            config.pop("num_labels", None)
    elif adapter.settings.values.get("task_type") == "SEQ_CLS" and not name.endswith(REWARD_SUFFIX):
        raise Refused("The adapter is a classifier's but holds no score head. Add score to modules_to_save.")
    if (embedding := whole.get(EMBEDDING)) and embedding.shape:
        config["vocab_size"] = embedding.shape[0]  # training may have added tokens
    return config


def _update(
    adapter: Adapter, module: str, parts: dict[str, StoredTensor], tensors: dict[str, StoredTensor]
) -> LowRankUpdate:
    target = tensors.get(f"{module}.weight")
    if target is None or len(target.shape) != 2:
        raise Refused(
            f"The adapter changes {module}, a matrix that {adapter.base} does not store. {_WRONG_BASE}"
        )
    transposed = "embedding_A" in parts
    down, up = ("embedding_A", "embedding_B") if transposed else ("A", "B")
    rows, columns = reversed(target.shape) if transposed else target.shape
    rank = adapter.rank(module)
    wanted: dict[str, tuple[int, ...]] = {down: (rank, columns), up: (rows, rank)}
    if adapter.settings.flag("use_dora"):
        if transposed:
            raise Refused(f"The adapter applies DoRA to an embedding. {MERGE_IT_YOURSELF}")
        wanted["magnitude_vector"] = (rows,)
    if odd := parts.keys() ^ wanted.keys():
        raise Refused(
            f"The adapter's lora_{min(odd)} of {module} is missing or stray. Save the adapter again."
        )
    for part, shape in wanted.items():
        if parts[part].shape != shape:
            raise Refused(
                f"The adapter's lora_{part} of {module} has the shape {list(parts[part].shape)}, but rank "
                f"{rank} on {adapter.base} calls for {list(shape)}. {_WRONG_BASE}"
            )
    return LowRankUpdate(
        parts[down], parts[up], adapter.scaling(module), transposed, parts.get("magnitude_vector")
    )

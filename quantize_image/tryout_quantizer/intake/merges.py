"""Match an adapter's tensors to its base's."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.adapter import ADAPTER_WEIGHTS, MERGE_IT_YOURSELF, Adapter
from tryout_quantizer.intake.architectures import REWARD_SUFFIX, identify, reward_class
from tryout_quantizer.intake.checkpoint import Checkpoint
from tryout_quantizer.intake.classes import embedding_names, find_class, text_part
from tryout_quantizer.intake.saved_names import adapter_names
from tryout_quantizer.intake.tied_head import look_equal, untied
from tryout_quantizer.intake.wrappers import unwrapped_tensors
from tryout_quantizer.tensors import FLOAT_NAMES, StoredTensor

# A plain state dict also has the adapter's name, which is "default" unless the trainer chose one.
_FACTOR = re.compile(
    r"(.+)\.lora_(A|B|embedding_A|embedding_B|magnitude_vector)(?:\.(?!bias$)[\w-]+)??(?:\.weight)?"
)
_SAVED = re.compile(r"\.(?:base_layer|modules_to_save(?:\.(?!weight$|bias$)[\w-]+)?)\.")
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
    if find_class((architecture := identify(base.config)).name) is None:
        raise Refused(f"Adapters are not merged into {architecture.name}. {MERGE_IT_YOURSELF}")
    factors, own = _sort_tensors(adapter)
    in_the_base = adapter_names(base.config, base.tensors)
    whole = {in_the_base(name): tensor for name, tensor in own.items()}
    adapted = {in_the_base(f"{module}.weight"): module for module in factors}
    if len(adapted) < len(factors):
        raise Refused("The adapter changes one matrix under two names. Save it again with save_pretrained.")
    config = _merged_config(adapter, base, whole)
    tensors = base.tensors | whole
    embedding, head, tied = embedding_names(base.config)
    if tied and {embedding, head} & {*adapted, *whole} and "score.weight" not in tensors:
        pair, tied = _on_a_tied_base(adapter, base, whole, set(adapted))
        tensors = {name: tensor for name, tensor in tensors.items() if name != head} | pair
        config = _with_rows_of(pair[embedding], config if tied else untied(config))
    updates = {
        name: _update(adapter, module, factors[module], tensors.get(name)) for name, module in adapted.items()
    }
    return Merged(config, tensors, updates)


def _on_a_tied_base(
    adapter: Adapter, base: Checkpoint, whole: dict[str, StoredTensor], adapted: set[str]
) -> tuple[dict[str, StoredTensor], bool]:
    """The embedding and the head as they were in training, and whether they were still one tensor."""
    names = embedding_names(base.config)[:2]
    saved = [whole[name] for name in names if name in whole]
    # peft trains a copy of a module to save, and so parts it from the other.
    copied = adapter.settings.values.get("modules_to_save")
    parted = not adapter.settings.flag("ensure_weight_tying") and any(
        name.removesuffix(".weight").endswith(str(module))
        for module in (copied if isinstance(copied, list) else ())
        for name in whole.keys() & names
    )
    if adapted.isdisjoint(names) and (look_equal(saved[0], saved[1]) if saved[1:] else not parted):
        return dict(zip(names, saved, strict=False)), True
    spare = [base.tensors[name] for name in names if name in base.tensors]
    spare = [tensor for tensor in spare if all(tensor.shape == own.shape for own in saved)]
    if len(saved) + len(spare) < len(names):
        raise Refused(
            f"The adapter parts {' from '.join(names)}, which its base ties, and the files hold only one of "
            "them. Load it with peft, replace the head's weight with a clone of itself, call "
            "merge_and_unload, and submit the result."
        )
    return {name: whole.get(name) or spare.pop(0) for name in names}, False


def _sort_tensors(adapter: Adapter) -> tuple[dict[str, dict[str, StoredTensor]], dict[str, StoredTensor]]:
    factors: dict[str, dict[str, StoredTensor]] = defaultdict(dict)
    whole: dict[str, StoredTensor] = {}
    for name, tensor in unwrapped_tensors(adapter.shard.tensors, None).items():
        if tensor.dtype not in FLOAT_NAMES:
            raise Refused(
                f"The adapter's {name} is stored as {tensor.dtype}. Save it in float32 or bfloat16."
            )
        if factor := _FACTOR.fullmatch(name):
            if (other := factors[factor[1]].setdefault(factor[2], tensor)) is not tensor:
                raise Refused(
                    f"{ADAPTER_WEIGHTS} holds several adapters, as {other.name} and {tensor.name} show. "
                    "Save them with peft's save_pretrained, which gives each a folder, and submit one."
                )
        elif "lora_" in name:
            raise Refused(f"The adapter's {name} belongs to a variant of LoRA. {MERGE_IT_YOURSELF}")
        elif ".original_module." not in name:
            whole[_SAVED.sub(".", name)] = tensor
    if not factors:
        raise Refused(
            "The adapter holds no LoRA weights. peft saves it empty like this when it is given a state dict "
            "that was filtered already, or not gathered. Call save_pretrained on the bare PeftModel."
        )
    return factors, whole


def _merged_config(adapter: Adapter, base: Checkpoint, whole: dict[str, StoredTensor]) -> dict[str, Any]:
    config = dict(base.config)
    name = config["architectures"][0]
    if (score := whole.get("score.weight")) and len(score.shape) == 2 and score.shape[0] <= 1 << 16:
        config["architectures"] = [reward_class(name)]
        if len(config.get("id2label") or ()) != score.shape[0]:
            config["id2label"] = {str(n): f"LABEL_{n}" for n in range(score.shape[0])}
            config["label2id"] = {f"LABEL_{n}": n for n in range(score.shape[0])}
            config.pop("num_labels", None)
    elif adapter.settings.values.get("task_type") == "SEQ_CLS" and not name.endswith(REWARD_SUFFIX):
        raise Refused("The adapter is a classifier's but holds no score head. Add score to modules_to_save.")
    embedding = whole.get(embedding_names(base.config)[0])
    return _with_rows_of(embedding, config) if embedding else config


def _with_rows_of(embedding: StoredTensor, config: dict[str, Any]) -> dict[str, Any]:
    """Training may have added tokens."""
    rows = {"vocab_size": embedding.shape[0]} if embedding.shape else {}
    if (text := text_part(config)) is config:
        return config | rows
    return config | {"text_config": text | rows} | (rows if "vocab_size" in config else {})


def _update(
    adapter: Adapter, module: str, parts: dict[str, StoredTensor], target: StoredTensor | None
) -> LowRankUpdate:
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

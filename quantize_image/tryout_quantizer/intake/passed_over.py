"""A sentence for all weights that a source has and its artifact will not."""

import re
from collections.abc import Collection, Iterable

from tryout_quantizer.errors import Refused
from tryout_quantizer.stores.base import Listing
from tryout_quantizer.tensors import StoredTensor

_WEIGHTS = re.compile(r"\.(safetensors|bin|pt|pth|ckpt|gguf|onnx|h5|msgpack|npz|distcp)$", re.IGNORECASE)
_TRAINING_STATE = re.compile(r"optim|scheduler|rng_state|random_states|training_args|scaler|sampler")
# As TRL, LLaMA-Factory, OpenRLHF and DeepSpeed-Chat name it.
_VALUE_HEAD = re.compile(r"(v|value|reward)_head\.")
_AS_A_REWARD_MODEL = (
    "To submit it as a reward model, merge any adapter, load it with AutoModelForSequenceClassification and "
    "num_labels=1, copy the head's weight into score.weight, and save that with save_pretrained."
)


def unused_files(listing: Listing, used: Collection[str]) -> list[str]:
    """`used` also has the files that another note speaks of."""
    names = [
        name
        for name in sorted(listing.files)
        if name not in used and _WEIGHTS.search(name) and not _TRAINING_STATE.search(name) and name[0] != "."
    ]
    heads = [name for name in names if _VALUE_HEAD.match(name)]
    others = [name for name in names if name not in heads]
    return [
        *([_value_head(heads[0])] if heads else []),
        *([f"The weights in {some(others)} are not used."] if others else []),
    ]


def without_value_head(
    tensors: dict[str, StoredTensor], is_reward_model: bool
) -> tuple[dict[str, StoredTensor], list[str]]:
    if not (head := sorted(filter(_VALUE_HEAD.match, tensors), reverse=True)):
        return tensors, []
    if is_reward_model and "score.weight" not in tensors:
        raise Refused(f"Its head is stored as {some(head[:1])}, which no server reads. {_AS_A_REWARD_MODEL}")
    kept = {name: tensor for name, tensor in tensors.items() if not _VALUE_HEAD.match(name)}
    return kept, [_value_head(head[0])]


def _value_head(place: str) -> str:
    return f"The value head in {some([place])} is not used, so it gives no rewards. {_AS_A_REWARD_MODEL}"


def some(names: Iterable[str]) -> str:
    """The names are the submitter's, and go into logs."""
    shown = [name[:100] if name.isprintable() else ascii(name[:100]) for name in names]
    return ", ".join(shown[:3]) + (f" and {len(shown) - 3} more" if shown[3:] else "")

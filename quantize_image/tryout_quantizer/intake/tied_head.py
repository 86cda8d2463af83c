"""Whether the output head really is the embedding, where the config ties them and the files hold both.

transformers unties two that differ. vLLM obeys the config and drops the head, so the config must be true.
"""

import zlib
from typing import Any

from tryout_quantizer.intake.classes import embedding_names
from tryout_quantizer.limits import MIB
from tryout_quantizer.stages import map_at_once
from tryout_quantizer.stores.base import Bytes
from tryout_quantizer.tensors import StoredTensor

SAMPLE_BYTES = 4 * MIB
_WINDOWS = 4


def look_equal(first: StoredTensor, second: StoredTensor, sample: int | None = None) -> bool:
    """Large tensors are sampled, most of all at their end, where the rows of new tokens are."""
    if (first.dtype, first.shape) != (second.dtype, second.shape):
        return False
    sample = sample or SAMPLE_BYTES
    if (size := first.size) <= sample:
        ranges = [(0, size)]
    else:
        ranges = [(size * n // _WINDOWS, sample // 64) for n in range(_WINDOWS)]
        ranges.append((size - sample * 3 // 4, sample * 3 // 4))

    def agree(span: tuple[int, int]) -> bool:
        one, other = (bytes(t.file.read(t.start + span[0], span[1])) for t in (first, second))
        return one == other

    return all(map_at_once(agree, ranges))


def stored_pair(config: dict[str, Any], tensors: dict[str, StoredTensor]) -> tuple[StoredTensor, ...]:
    """The embedding and its copy, or nothing."""
    embedding, head, tied = embedding_names(config)
    if not tied or embedding == head or not {embedding, head} <= tensors.keys() or "score.weight" in tensors:
        return ()
    return (tensors[embedding], tensors[head]) if tensors[embedding].shape == tensors[head].shape else ()


def with_true_tie(
    config: dict[str, Any], tensors: dict[str, StoredTensor]
) -> tuple[dict[str, Any], list[str]]:
    if not (pair := stored_pair(config, tensors)) or look_equal(pair[0], pair[1]):
        return config, []
    return untied(config), [
        "config.json ties the output head to the embedding, but the stored head differs from it. "
        "That head is kept, and tie_word_embeddings becomes false."
    ]


def untied(config: dict[str, Any]) -> dict[str, Any]:
    change = {"tie_word_embeddings": False}
    inner = {"text_config": text | change} if isinstance(text := config.get("text_config"), dict) else {}
    return config | change | inner


class CopyCheck:
    """Compares the rest of a pair that intake only sampled, while both stream by."""

    def __init__(self, pair: tuple[StoredTensor, ...]) -> None:
        self.pair = pair
        self._sums: dict[tuple[int, int], int] = {}

    def differs(self, tensor: StoredTensor, first: int, data: Bytes) -> bool:
        if tensor not in self.pair:
            return False
        checksum = zlib.crc32(data)
        return self._sums.setdefault((first, len(data)), checksum) != checksum

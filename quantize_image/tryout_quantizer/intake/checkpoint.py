"""Which of a source's files are the model, with their headers read."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PureWindowsPath
from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.classes import embedding_names
from tryout_quantizer.intake.documents import fetch_documents, parse_object
from tryout_quantizer.intake.header import read_shards
from tryout_quantizer.intake.passed_over import some, unused_files
from tryout_quantizer.intake.remote_code import without_remote_code, without_remote_tokenizer
from tryout_quantizer.intake.saved_names import saved_tensors
from tryout_quantizer.intake.tied_head import with_true_tie
from tryout_quantizer.intake.tokenizer_files import COPIED_FILES
from tryout_quantizer.intake.wrappers import unwrapped_config, unwrapped_tensors, without_stale_quantization
from tryout_quantizer.limits import Limits, spell_size
from tryout_quantizer.stores.base import Listing
from tryout_quantizer.tensors import Shard, StoredTensor

CONFIG = "config.json"
SINGLE_FILE = "model.safetensors"
INDEX = "model.safetensors.index.json"
_NUMBERED = re.compile(r"model-(\d{5})-of-(\d{5})\.safetensors")
_PICKLED = re.compile(r"(pytorch_model|model|consolidated).*\.(bin|pt|pth|ckpt)")


@dataclass(frozen=True)
class Checkpoint:
    listing: Listing
    config: dict[str, Any]
    tokenizer_files: dict[str, bytes]
    shards: list[Shard]
    notes: tuple[str, ...] = ()  # on what was put right

    @cached_property
    def tensors(self) -> dict[str, StoredTensor]:
        """By the names that save_pretrained gives the bare model's, which may differ from the stored ones."""
        stored = (tensor for shard in self.shards for tensor in shard.tensors)
        return saved_tensors(self.config, unwrapped_tensors(stored, embedding_names(self.config)[0]))


def holds_full_weights(listing: Listing) -> bool:
    return any(name in (SINGLE_FILE, INDEX) or _NUMBERED.fullmatch(name) for name in listing.files)


def read_checkpoint(listing: Listing, limits: Limits) -> Checkpoint:
    if not holds_full_weights(listing):
        raise _explain_missing_weights(listing)
    if CONFIG not in listing.files:
        raise Refused(f"{listing.label} has no config.json. Save the model with save_pretrained.")
    documents = fetch_documents(listing, [CONFIG, *COPIED_FILES], limits)
    config = parse_object(CONFIG, documents.pop(CONFIG))
    weight_map, single = _weight_map(listing, limits), SINGLE_FILE in listing.files
    names = sorted(set(weight_map.values())) or ([SINGLE_FILE] if single else _numbered_shards(listing))
    _check_files(listing, names, limits)
    shards = read_shards([listing.files[name] for name in names], limits)
    _check_tensors(shards, weight_map)
    config, on_code = without_remote_code(unwrapped_config(config))
    documents, on_tokenizer = without_remote_tokenizer(documents)
    checkpoint = Checkpoint(listing, config, documents, shards)
    config, on_head = with_true_tie(config, checkpoint.tensors)
    config, on_bits = without_stale_quantization(config, checkpoint.tensors)
    return replace(checkpoint, config=config, notes=(*on_code, *on_tokenizer, *on_head, *on_bits))


def files_passed_over(checkpoint: Checkpoint, explained: tuple[str, ...] = ()) -> list[str]:
    used, notes = [shard.file.name for shard in checkpoint.shards], []
    if SINGLE_FILE in checkpoint.listing.files and SINGLE_FILE not in used:
        notes.append(
            f"{SINGLE_FILE} is not used: it is taken to be older than the shards that {INDEX} names "
            f"({some(used)}). If it is the newer, remove that index and its shards."
        )
    return notes + unused_files(checkpoint.listing, {SINGLE_FILE, *used, *explained})


def _weight_map(listing: Listing, limits: Limits) -> dict[str, str]:
    """Empty if no index decides.

    Saving over shards, save_pretrained deletes them and leaves their index. Saving over a single file, it
    leaves that file. So an index that has all its shards is the newer, and it is also what vLLM follows.
    """
    if INDEX not in listing.files:
        return {}
    single = SINGLE_FILE in listing.files
    try:
        weight_map = _read_index(fetch_documents(listing, [INDEX], limits)[INDEX])
    except Refused:
        if not single or any(map(_NUMBERED.fullmatch, listing.files)):
            raise
        return {}
    shards = set(weight_map.values())
    return weight_map if not single or (shards != {SINGLE_FILE} and shards <= listing.files.keys()) else {}


def _explain_missing_weights(listing: Listing) -> Refused:
    names, label = sorted(listing.files), listing.label
    if "zero_to_fp32.py" in names and not any(map(_PICKLED.fullmatch, names)):
        return Refused(
            f"{label} is a DeepSpeed checkpoint whose weights were not gathered. Run its zero_to_fp32.py "
            "with --safe_serialization, and put the result beside config.json and the tokenizer."
        )
    if any(name.endswith(".distcp") for name in names):
        return Refused(
            f"{label} is an FSDP checkpoint whose weights were not gathered. Run `accelerate merge-weights` "
            "on it, and put the result beside config.json and the tokenizer."
        )
    if "adapter_model.safetensors" in names:
        return Refused(f"{label} has no adapter_config.json. Save the adapter with peft's save_pretrained.")
    if pickled := [name for name in names if _PICKLED.fullmatch(name)]:
        return Refused(
            f"{label} has only pickled weights ({pickled[0]}), which can run code when loaded. "
            "Save the model as safetensors with save_pretrained."
        )
    if any(name.lower().endswith(".gguf") for name in names):
        return Refused(f"{label} has only GGUF files. Submit the safetensors model that they were made from.")
    if others := [name for name in names if name.endswith(".safetensors")]:
        return Refused(
            f"{label} has {others[0]}, but no {SINGLE_FILE} or {INDEX}. "
            "Save the model in the transformers layout with save_pretrained."
        )
    return Refused(
        f"{label} has no weights at its top level. "
        f"Name the place that holds {SINGLE_FILE} or adapter_model.safetensors."
    )


def _read_index(data: bytes) -> dict[str, str]:
    weight_map = parse_object(INDEX, data).get("weight_map")
    if not (weight_map and isinstance(weight_map, dict) and all(type(v) is str for v in weight_map.values())):
        raise Refused(f"{INDEX} has no weight_map from tensors to files. Save the model again.")
    return {tensor: name.removeprefix("./") for tensor, name in weight_map.items()}


def _numbered_shards(listing: Listing) -> list[str]:
    totals = {int(match[2]) for name in listing.files if (match := _NUMBERED.fullmatch(name))}
    if len(totals) != 1 or 0 in totals:
        raise Refused(f"{listing.label} mixes shards of several saves and has no {INDEX}. Add the index.")
    total = totals.pop()
    return [f"model-{number:05}-of-{total:05}.safetensors" for number in range(1, total + 1)]


def _check_files(listing: Listing, names: list[str], limits: Limits) -> None:
    if len(names) > limits.max_shards:
        raise Refused(
            f"The model has {len(names):,} shards, past the limit of {limits.max_shards}. Use fewer."
        )
    for name in names:
        path = PureWindowsPath(name)  # knows both separators, and drives
        if path.anchor or ".." in path.parts:
            raise Refused(f"{INDEX} names {name!r}, a path that leaves the folder. Use plain file names.")
        if len(path.parts) > 1:
            raise Refused(f"{INDEX} names {name!r} in a subfolder. Put the shards beside config.json.")
        if name not in listing.files:
            raise Refused(f"The shard {name} is missing from {listing.label}. Upload it.")
    size = sum(listing.files[name].size for name in names)
    if size > limits.max_model_bytes:
        raise Refused(
            f"The weights take {spell_size(size)}, past the limit of {spell_size(limits.max_model_bytes)}. "
            "Submit a smaller model, or ask the operator to raise the limit."
        )


def _check_tensors(shards: list[Shard], weight_map: dict[str, str]) -> None:
    found: dict[str, str] = {}
    for shard in shards:
        for tensor in shard.tensors:
            if (other := found.setdefault(tensor.name, shard.file.name)) != shard.file.name:
                raise Refused(
                    f"{tensor.name} is in both {other} and {shard.file.name}. Save the model again."
                )
    if not found:
        raise Refused(f"{shards[0].file.name} holds no tensors. Save the model again.")
    for name, file in weight_map.items():
        if name not in found:
            raise Refused(f"{INDEX} places {name} in {file}, but no shard holds it. Save the model again.")

"""A submitted model: a checkpoint, or an adapter on its pinned base, checked as a whole."""

from dataclasses import dataclass, replace
from typing import Any

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.adapter import ADAPTER_CONFIG, MERGE_IT_YOURSELF, Adapter, read_adapter
from tryout_quantizer.intake.architectures import Architecture, identify
from tryout_quantizer.intake.beside_weights import ADAPTER_FILES, adapter_left_out
from tryout_quantizer.intake.checkpoint import (
    Checkpoint,
    files_passed_over,
    holds_full_weights,
    read_checkpoint,
)
from tryout_quantizer.intake.decoder import Decoder
from tryout_quantizer.intake.merges import LowRankUpdate, Merged, plan_merge
from tryout_quantizer.intake.passed_over import unused_files, without_value_head
from tryout_quantizer.intake.saved_names import with_split_experts
from tryout_quantizer.intake.shapes import Weight
from tryout_quantizer.intake.structure import Structure, read_structure
from tryout_quantizer.intake.tokenizer_files import check_tokenizer_files
from tryout_quantizer.limits import Limits
from tryout_quantizer.stores.base import Listing
from tryout_quantizer.stores.locate import Access, is_folder, is_hub_id, open_source, same_place
from tryout_quantizer.tensors import Shard


@dataclass(frozen=True)
class Model:
    source: Listing
    base: Listing | None
    config: dict[str, Any]
    tokenizer_files: dict[str, bytes]
    architecture: Architecture
    decoder: Decoder | None  # only for the families that decoder.py knows
    weights: list[Weight]
    shards: list[Shard]  # the adapter's comes last
    updates: dict[str, LowRankUpdate]
    merged_from: tuple[Adapter, Checkpoint] | None = None
    notes: tuple[str, ...] = ()  # on weights that are passed over, and on what was put right
    structure: Structure | None = None  # None when the weights are passed through unchecked

    @property
    def listings(self) -> list[Listing]:
        return [self.source, self.base] if self.base else [self.source]


def read_model(
    listing: Listing,
    quantizing: bool,
    base_revision: str | None,
    access: Access,
    limits: Limits,
    base_model: str | None = None,
) -> Model:
    # Full weights beside an adapter are the merged model, unless the submitter says that it has a base.
    if ADAPTER_CONFIG in listing.files and (base_model or base_revision or not holds_full_weights(listing)):
        adapter = read_adapter(listing, limits, base_model)
        if not base_model:
            _check_named_base(adapter)
        checkpoint = _read_base(adapter, base_revision, access, limits)
        model, notes = _merged(adapter, checkpoint, quantizing)
    elif base_revision or base_model:
        given = "base_model" if base_model else "the base revision"
        raise Refused(f"{listing.label} is not an adapter, so it has no base. Leave {given} out.")
    else:
        checkpoint = read_checkpoint(listing, limits)
        model = model_of(checkpoint, quantizing)
        notes = [*adapter_left_out(checkpoint, access, limits), *files_passed_over(checkpoint, ADAPTER_FILES)]
        notes += checkpoint.notes
    return replace(model, notes=(*notes, *model.notes))


def _merged(adapter: Adapter, base: Checkpoint, quantizing: bool) -> tuple[Model, list[str]]:
    shards = [*base.shards, adapter.shard]
    tokenizer_files = adapter.tokenizer_files_over(base.tokenizer_files)
    merged = plan_merge(adapter, base)
    model = _checked(adapter.listing, base.listing, merged, tokenizer_files, shards, quantizing)
    used, of_base = [adapter.shard.file.name], [*base.notes]
    if same_place(base.listing.label, adapter.listing.label):
        used += [shard.file.name for shard in base.shards]
    else:
        of_base += files_passed_over(base)
    notes = [*unused_files(adapter.listing, used), *adapter.notes, *(f"In its base: {n}" for n in of_base)]
    return replace(model, merged_from=(adapter, base)), notes


def model_of(checkpoint: Checkpoint, quantizing: bool) -> Model:
    whole = Merged(checkpoint.config, checkpoint.tensors, {})
    return _checked(
        checkpoint.listing, None, whole, checkpoint.tokenizer_files, checkpoint.shards, quantizing
    )


def _checked(
    listing: Listing,
    base: Listing | None,
    merged: Merged,
    tokenizer_files: dict[str, bytes],
    shards: list[Shard],
    quantizing: bool,
) -> Model:
    config = merged.config
    architecture = identify(config)
    tensors, notes = without_value_head(merged.tensors, architecture.kind == "reward")
    already_quantized = bool(config.get("quantization_config")) or "hf_quant_config.json" in tokenizer_files
    if quantizing and already_quantized:
        raise Refused("The model is already quantized. Choose profile none, or submit the original.")
    structure = None if already_quantized else read_structure(config, architecture, tensors, quantizing)
    decoder = structure.decoder if structure else None
    weights = structure.weights if structure else [Weight(name, tensor) for name, tensor in tensors.items()]
    if decoder and decoder.labels and "lm_head.weight" in tensors:
        notes.append("lm_head.weight is left out, as a reward model writes no tokens.")
    shards = with_split_experts(shards, list(merged.tensors.values()))
    check_tokenizer_files(tokenizer_files, config)
    model = Model(
        listing, base, config, tokenizer_files, architecture, decoder, weights, shards, merged.updates
    )
    return replace(model, structure=structure, notes=(*notes, *(structure.notes if structure else ())))


def _check_named_base(adapter: Adapter) -> None:
    # Only someone who can already name a folder may name another: a submitter chooses no path or bucket.
    local = adapter.listing.local
    if not (is_hub_id(adapter.base) or (local and is_folder(adapter.base))):
        raise Refused(
            f"The adapter's base {adapter.base[:200]!r} is not a hub id{' or a folder' if local else ''}. "
            "Give its hub id as base_model (--base-model), "
            f"or set base_model_name_or_path in {ADAPTER_CONFIG}."
        )


def _read_base(adapter: Adapter, revision: str | None, access: Access, limits: Limits) -> Checkpoint:
    try:
        listing = open_source(
            adapter.base, revision or adapter.base_revision, access, limits.max_files, adapter.listing.local
        )
        if ADAPTER_CONFIG in listing.files and not holds_full_weights(listing):
            raise Refused(f"It is an adapter itself. {MERGE_IT_YOURSELF}")
        return read_checkpoint(listing, limits)
    except Refused as refusal:
        raise Refused(f"The adapter's base {adapter.base} cannot be used. {refusal}") from refusal

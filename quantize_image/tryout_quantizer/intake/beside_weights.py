"""An adapter in the same folder as full weights: those are either its merge, or its base."""

from contextlib import suppress

from tryout_quantizer.errors import Refused
from tryout_quantizer.intake.adapter import ADAPTER_CONFIG, ADAPTER_WEIGHTS, read_adapter
from tryout_quantizer.intake.checkpoint import Checkpoint, read_checkpoint
from tryout_quantizer.intake.merges import plan_merge
from tryout_quantizer.intake.tied_head import look_equal
from tryout_quantizer.limits import Limits
from tryout_quantizer.stores.locate import Access, is_folder, is_hub_id, open_source, same_place

ADAPTER_FILES = (ADAPTER_CONFIG, ADAPTER_WEIGHTS, "adapter_model.bin")

_MODULES_COMPARED = 4
_SAMPLE_BYTES = 1 << 18


def adapter_left_out(checkpoint: Checkpoint, access: Access, limits: Limits) -> list[str]:
    """The note that says so. Refuses weights that are seen to lack the adapter."""
    if not (files := [name for name in ADAPTER_FILES if name in checkpoint.listing.files]):
        return []
    remedy = "give that base as base_model (--base-model), or submit the adapter in a folder of its own"
    if _is_unmerged(checkpoint, access, limits):
        raise Refused(
            f"{checkpoint.listing.label} holds an adapter beside its base, and the adapter is not merged "
            f"into it. For the trained model, {remedy}. For the base alone, remove {' and '.join(files)}."
        )
    return [
        f"The adapter beside the full weights ({', '.join(files)}) is not used: they are taken to have it "
        f"merged in already. If they are only its base, {remedy}."
    ]


def _is_unmerged(checkpoint: Checkpoint, access: Access, limits: Limits) -> bool:
    """The base is looked for only in the source's own store, so that no other has to be within reach."""
    listing = checkpoint.listing
    with suppress(Refused):
        if ADAPTER_CONFIG not in listing.files:
            return False
        adapter = read_adapter(listing, limits)
        if not (is_folder(adapter.base) if listing.local else listing.commit and is_hub_id(adapter.base)):
            return False
        if same_place(adapter.base, listing.label):
            return False  # its merge may have been saved over the base
        place = open_source(adapter.base, adapter.base_revision, access, limits.max_files, listing.local)
        base = read_checkpoint(place, limits)
        adapted = [name for name in plan_merge(adapter, base).updates if name in base.tensors]
        return bool(adapted) and all(
            name in checkpoint.tensors
            and look_equal(checkpoint.tensors[name], base.tensors[name], _SAMPLE_BYTES)
            for name in adapted[:: max(len(adapted) // _MODULES_COMPARED, 1)]
        )
    return False

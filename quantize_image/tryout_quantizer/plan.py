"""Intake: everything that can be known or refused from headers and small files. Loads no torch or numpy."""

import hashlib
import json
from dataclasses import dataclass
from typing import Any, Literal

from tryout_quantizer.fusion import objection_to_edges
from tryout_quantizer.intake.architectures import max_positions
from tryout_quantizer.intake.footprint import Footprint, footprint_of
from tryout_quantizer.intake.model import Model, read_model
from tryout_quantizer.intake.schemes import fit_scheme, serving_notes
from tryout_quantizer.intake.tokenizer_files import has_chat_template, template_reasons
from tryout_quantizer.intake.unmerged import read_unmerged
from tryout_quantizer.layout import Layout, lay_out, lay_out_unmerged
from tryout_quantizer.limits import LORA_RANKS, Limits
from tryout_quantizer.manifest import FORMAT_VERSION
from tryout_quantizer.profiles import find_profile
from tryout_quantizer.stores.locate import Access, open_source
from tryout_quantizer.tensors import Shard

__all__ = ["AdapterPlan", "Limits", "Plan", "Recipe", "plan_quantization", "prepare"]

DEFAULT_LIMITS = Limits()


@dataclass(frozen=True)
class AdapterPlan:
    """An adapter as it would be served unmerged, beside its base."""

    obstacles: tuple[str, ...]  # clauses, such as "it uses DoRA"; with any, it can only be merged
    rank: int  # the highest of its modules
    artifact_key: str
    output_bytes: int
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """Plain data: `dataclasses.asdict` makes it JSON."""

    source: str
    commit: str | None
    base: str | None
    base_commit: str | None
    architecture: str
    kind: Literal["chat", "reward"]
    parameters: int
    max_positions: int | None
    has_chat_template: bool
    profile: str
    group_size: int | None
    quantized_share: float
    source_bytes: int
    output_bytes: int
    footprint: Footprint
    artifact_key: str
    notes: tuple[str, ...] = ()
    reasons: bool = False  # its chat template has a place for thinking
    adapter: AdapterPlan | None = None  # the other fields describe the merged model
    vllm_objection: str | None = None  # why vLLM cannot serve what transformers and the CPU runtime can
    text_only: bool = False  # it has towers, but not the files that prepare their input


@dataclass(frozen=True)
class Recipe:
    """A plan with what it takes to carry it out."""

    plan: Plan
    model: Model
    layout: Layout
    unmerged: Layout | None = None


def plan_quantization(
    source: str,
    profile: str,
    *,
    revision: str | None = None,
    base_revision: str | None = None,
    base_model: str | None = None,
    group_size: int | None = None,
    hub_token: str | None = None,
    s3_client: Any = None,
    limits: Limits = DEFAULT_LIMITS,
    allow_folder: bool = True,
    max_lora_rank: int = LORA_RANKS[-1],
) -> Plan:
    """`source` is a hub id, an s3://bucket/prefix or a folder. Raises Refused or TransferFailed."""
    return prepare(
        source,
        profile,
        revision=revision,
        base_revision=base_revision,
        base_model=base_model,
        group_size=group_size,
        access=Access(hub_token, s3_client),
        limits=limits,
        allow_folder=allow_folder,
        max_lora_rank=max_lora_rank,
    ).plan


def prepare(
    source: str,
    profile: str,
    *,
    revision: str | None = None,
    base_revision: str | None = None,
    base_model: str | None = None,
    group_size: int | None = None,
    access: Access | None = None,
    limits: Limits = DEFAULT_LIMITS,
    allow_folder: bool = True,
    max_lora_rank: int = LORA_RANKS[-1],
) -> Recipe:
    chosen, access = find_profile(profile, group_size), access or Access()
    listing = open_source(source, revision, access, limits.max_files, allow_folder)
    model = read_model(listing, chosen.scheme is not None, base_revision, access, limits, base_model)
    scheme = fit_scheme(chosen, group_size, model.decoder, model.weights) if model.structure else None
    layout = lay_out(model, scheme, chosen.calibrated)
    parameters = _count_parameters(model)
    quantized = sum(weight.source.elements for weight in model.weights if scheme and weight.quantizable)
    adapter, unmerged = _plan_unmerged(model, max_lora_rank)
    plan = Plan(
        source=listing.label,
        commit=listing.commit,
        base=model.base.label if model.base else None,
        base_commit=model.base.commit if model.base else None,
        architecture=model.architecture.name,
        kind=model.architecture.kind,
        parameters=parameters,
        max_positions=max_positions(model.config),
        has_chat_template=has_chat_template(model.tokenizer_files),
        profile=profile,
        group_size=scheme.group_size if scheme else None,
        quantized_share=quantized / max(parameters, 1),
        source_bytes=sum(shard.file.size for shard in model.shards),
        output_bytes=layout.size,
        footprint=footprint_of(
            model, layout.size, scheme.scale_columns if scheme else None, scheme.scale_rows if scheme else 1
        ),
        artifact_key=_artifact_key(profile, model.shards, model, layout),
        notes=(*model.notes, *serving_notes(scheme, model.weights)),
        reasons=template_reasons(model.tokenizer_files),
        adapter=adapter,
        vllm_objection=objection_to_edges(scheme, model.weights),
        text_only=_lacks_its_processor(model),
    )
    return Recipe(plan, model, layout, unmerged)


def _plan_unmerged(model: Model, max_rank: int) -> tuple[AdapterPlan | None, Layout | None]:
    if model.merged_from is None:
        return None, None
    adapter = read_unmerged(model, *model.merged_from, max_rank)
    layout = lay_out_unmerged(adapter)
    key = "" if adapter.obstacles else _artifact_key("unmerged", model.shards[-1:], model, layout)
    return AdapterPlan(adapter.obstacles, adapter.rank, key, layout.size, adapter.notes), layout


def _lacks_its_processor(model: Model) -> bool:
    """A trainer that tunes on text often saves only the tokenizer, and vLLM would then fail to start."""
    has_towers = any(model.config.get(f"{tower}_config") for tower in ("vision", "audio"))
    return has_towers and {"preprocessor_config.json", "processor_config.json"}.isdisjoint(
        model.tokenizer_files
    )


def _count_parameters(model: Model) -> int:
    """A tied head counts once. An already quantized model counts its stored numbers."""
    copy = model.structure.stored_copy if model.structure else None
    return sum(weight.source.elements for weight in model.weights if weight.name != copy)


def _artifact_key(profile: str, shards: list[Shard], model: Model, layout: Layout) -> str:
    """Where the files lie is left out, so that copies and commits that touch only a README share a key."""
    deciding = {
        "format": FORMAT_VERSION,
        "profile": profile,
        "weights": [(s.file.fingerprint, hashlib.sha256(s.header).hexdigest()) for s in shards],
        "updates": {name: update.scaling for name, update in model.updates.items()},
        # config.json is among these, and holds the scheme with its group size.
        "small_files": {name: hashlib.sha256(data).hexdigest() for name, data in layout.small_files.items()},
    }
    if model.decoder is None and not _keeps_its_tensors(model):
        # Earlier releases passed the same files through tensor for tensor, under the key without this.
        deciding["headers"] = [hashlib.sha256(shard.header).hexdigest() for shard in layout.shards]
    return hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()


def _keeps_its_tensors(model: Model) -> bool:
    stored = sum(len(shard.tensors) for shard in model.shards)
    return len(model.weights) == stored and all(weight.name == weight.source.name for weight in model.weights)

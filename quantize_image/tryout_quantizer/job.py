"""One job from start to end: plan, claim the destination, stream, verify, write the manifest."""

from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec

from tryout_quantizer.artifact import ArtifactWriter
from tryout_quantizer.devices import choose_device, prepare_torch
from tryout_quantizer.errors import Refused, TransferFailed
from tryout_quantizer.fusion import objection_to_edges
from tryout_quantizer.kernels import compiled
from tryout_quantizer.limits import GIB, Limits, spell_size
from tryout_quantizer.manifest import Fidelity, Manifest
from tryout_quantizer.overlap import quantize_and_verify
from tryout_quantizer.plan import Plan, Recipe, prepare
from tryout_quantizer.profiles import PROFILES
from tryout_quantizer.progress import Progress
from tryout_quantizer.reader import ShardReader
from tryout_quantizer.rounding import round_weights
from tryout_quantizer.scratch import has_room_for_output, shards_to_keep
from tryout_quantizer.source import Source
from tryout_quantizer.stores.folder import FolderDestination
from tryout_quantizer.stores.locate import Access, open_destination, same_place

SCRATCH_BYTES = 200 * GIB  # so much of a source is downloaded once, if the disk has room


@dataclass(frozen=True)
class Job:
    source: str
    destination: str
    profile: str = "w8a16"
    revision: str | None = None
    base_revision: str | None = None
    group_size: int | None = None
    device: str = "auto"
    verify: bool = False
    expect_key: str | None = None
    access: Access = field(default_factory=Access)
    limits: Limits = field(default_factory=Limits)
    base_model: str | None = None


def run_job(job: Job, progress: Progress | None = None) -> Manifest:
    progress = progress or Progress()
    with progress.phase("plan"):
        recipe = _plan(job)
        device = choose_device(job.device)
        destination = open_destination(job.destination, job.access)
        if any(same_place(listing.label, destination.label) for listing in recipe.model.listings):
            raise Refused(f"{destination.label} is the source itself. Choose another destination.")
        writer = ArtifactWriter(destination, recipe.layout)
        writer.claim()
    progress.say(_describe(recipe.plan, device))
    for note in recipe.model.notes:
        progress.say(f"note: {note}")
    if objection := objection_to_edges(recipe.layout.scheme, recipe.model.weights):
        progress.say(objection)
    try:
        with ShardReader() as reader:
            source = Source(recipe.model, reader, progress.advance)
            fidelity = _build(job, recipe, source, writer, device, progress)
    except Refused:
        with suppress(Refused, TransferFailed):  # nobody will try again and clear up
            writer.discard()
        raise
    manifest = _manifest(recipe.plan, writer, device, progress, fidelity)
    writer.complete(manifest)
    return manifest


def _plan(job: Job) -> Recipe:
    recipe = prepare(
        job.source,
        job.profile,
        revision=job.revision,
        base_revision=job.base_revision,
        base_model=job.base_model,
        group_size=job.group_size,
        access=job.access,
        limits=job.limits,
    )
    if job.expect_key not in (None, recipe.plan.artifact_key):
        raise Refused(
            f"{job.source} has changed since it was checked: its artifact key is {recipe.plan.artifact_key}, "
            f"not {job.expect_key}. Submit it again."
        )
    model, quantizing = recipe.model, recipe.layout.scheme is not None
    # A decoder's tensors are checked in full already, and passing a model through must work without torch.
    if (
        model.structure
        and not model.decoder
        and (quantizing or (find_spec("torch") and find_spec("transformers")))
    ):
        prepare_torch()
        from tryout_quantizer.intake.skeleton import confirm

        confirm(model, quantizing)
    return recipe


def _build(
    job: Job, recipe: Recipe, source: Source, writer: ArtifactWriter, device: str, progress: Progress
) -> Fidelity | None:
    model, scheme, calibrated = recipe.model, recipe.layout.scheme, PROFILES[job.profile].calibrated
    room, kept = (SCRATCH_BYTES, writer.destination, recipe.layout.size), []
    if scheme and (job.verify or calibrated or scheme.nvfp4):
        kept = shards_to_keep(model.shards, *room, progress.say)
    adapter = [shard for shard in model.shards[-1:] if model.updates and shard.file.remote]
    source.reader.keep(kept + adapter)
    # A digest covers a file from start to end, so what is then read out of order is checked beforehand.
    if early := [shard for shard in (model.shards if calibrated else adapter) if shard.file.remote]:
        with progress.phase("check", sum(shard.file.size for shard in early)):
            source.reader.check(early, progress.advance)

    # From disk to disk, or while tuning, the cores have no idle time to give.
    uploads = not isinstance(writer.destination, FolderDestination)
    transfers = uploads or any(shard.file.remote for shard in model.shards)
    if scheme and job.verify and transfers and not calibrated:
        has_room, size = has_room_for_output(model.shards, *room), _bytes_to_verify(recipe)
        return quantize_and_verify(recipe, scheme, source, writer, device, progress, has_room, size)
    _quantize(job, recipe, source, writer, device, progress)
    return _verify(recipe, source, writer, device, progress) if job.verify else None


def _quantize(
    job: Job, recipe: Recipe, source: Source, writer: ArtifactWriter, device: str, progress: Progress
) -> None:
    scheme = recipe.layout.scheme
    with progress.phase("quantize", recipe.plan.source_bytes), writer.shards as shards:
        if PROFILES[job.profile].calibrated and scheme:
            prepare_torch()
            from tryout_quantizer.tuning.calibration import tune

            tune(recipe, recipe.model.decoder, scheme, source, shards.write, device)
        else:
            round_weights(recipe, source, shards.write, device)
        writer.write_small_files()


def _verify(
    recipe: Recipe, source: Source, writer: ArtifactWriter, device: str, progress: Progress
) -> Fidelity | None:
    model, scheme = recipe.model, recipe.layout.scheme
    if not (scheme or _has_base(recipe)):
        return None  # there is nothing to compare it with
    with progress.phase("verify", _bytes_to_verify(recipe)):
        prepare_torch()
        from tryout_quantizer.fidelity import measure_fidelity, measure_merge

        if scheme is None:
            return measure_merge(model, source, writer.stored_tensors(), device)
        return measure_fidelity(model, model.decoder, scheme, source, writer.stored_tensors(), device)


def _has_base(recipe: Recipe) -> bool:
    model = recipe.model
    is_plain = "quantization_config" not in model.config
    return model.merged_from is not None and recipe.plan.kind == "chat" and is_plain


def _bytes_to_verify(recipe: Recipe) -> int:
    passes = bool(recipe.layout.scheme) + _has_base(recipe)
    return passes * recipe.plan.source_bytes + recipe.plan.output_bytes


def _describe(plan: Plan, device: str) -> str:
    if device == "cpu" and plan.quantized_share and not compiled.library():
        device += " (in numpy, since Tryout was installed with no C compiler)"
    groups = f" in groups of {plan.group_size}" if plan.group_size else ""
    return (
        f"{plan.architecture}, {plan.parameters:,} parameters, {plan.profile}{groups} on {device}: "
        f"{spell_size(plan.source_bytes)} -> {spell_size(plan.output_bytes)}"
    )


def _manifest(
    plan: Plan, writer: ArtifactWriter, device: str, progress: Progress, fidelity: Fidelity | None
) -> Manifest:
    return Manifest(
        artifact_key=plan.artifact_key,
        profile=plan.profile,
        files=writer.entries(),
        group_size=plan.group_size,
        source=plan.source,
        source_commit=plan.commit,
        base=plan.base,
        base_commit=plan.base_commit,
        architecture=plan.architecture,
        kind=plan.kind,
        parameters=plan.parameters,
        source_bytes=plan.source_bytes,
        quantized_share=plan.quantized_share,
        device=device,
        phase_seconds=dict(progress.phase_seconds),
        fidelity=fidelity,
    )

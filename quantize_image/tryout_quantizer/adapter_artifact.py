"""An adapter's unmerged artifact: writing it, and fetching it for a server. Loads no torch or numpy."""

import hashlib
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from tryout_quantizer.artifact import ArtifactWriter
from tryout_quantizer.errors import Refused, TransferFailed
from tryout_quantizer.intake.adapter import ADAPTER_CONFIG, ADAPTER_WEIGHTS
from tryout_quantizer.intake.documents import fetch_documents
from tryout_quantizer.limits import Limits
from tryout_quantizer.manifest import MANIFEST_NAME, FileEntry, Manifest
from tryout_quantizer.plan import DEFAULT_LIMITS, prepare
from tryout_quantizer.progress import Progress
from tryout_quantizer.reader import REQUEST_BYTES, ShardReader
from tryout_quantizer.stores.base import Bytes, StoredFile
from tryout_quantizer.stores.locate import Access, is_folder, open_destination, open_source, same_place
from tryout_quantizer.tensors import ITEM_BYTES, Shard

# A float's last byte has its sign and the top of its exponent. With these, it is finite and below 2**15.
_SOUND_LAST_BYTES = {
    dtype: bytes(byte for byte in range(256) if byte & 0x7F < limit)
    for dtype, limit in {"F32": 0x47, "BF16": 0x47, "F16": 0x78}.items()
}


def write_adapter(
    source: str,
    destination: str,
    *,
    revision: str | None = None,
    base_revision: str | None = None,
    base_model: str | None = None,
    expect_key: str | None = None,
    access: Access | None = None,
    limits: Limits = DEFAULT_LIMITS,
    allow_folder: bool = True,
) -> Manifest:
    """Raises Refused or TransferFailed. After a kill, the same call starts again."""
    progress, access = Progress(), access or Access()
    with progress.phase("plan"):
        recipe = prepare(
            source,
            "none",
            revision=revision,
            base_revision=base_revision,
            base_model=base_model,
            access=access,
            limits=limits,
            allow_folder=allow_folder,
        )
        plan, adapter, layout = recipe.plan, recipe.plan.adapter, recipe.unmerged
        if adapter is None or layout is None:
            raise Refused(f"{source} is not a LoRA adapter, so it has no base to share.")
        if adapter.obstacles:
            raise Refused(f"{source} cannot be served unmerged: {'; '.join(adapter.obstacles)}. Merge it.")
        if expect_key not in (None, adapter.artifact_key):
            raise Refused(
                f"{source} has changed since it was checked: its artifact key is {adapter.artifact_key}, "
                f"not {expect_key}. Submit it again."
            )
        place = open_destination(destination, access)
        if any(same_place(listing.label, place.label) for listing in recipe.model.listings):
            raise Refused(f"{place.label} is the source itself. Choose another destination.")
        writer, shard = ArtifactWriter(place, layout), recipe.model.shards[-1]
        writer.claim()
    try:
        with progress.phase("copy", shard.file.size):
            _copy_factors(shard, writer)
    except Refused:
        with suppress(Refused, TransferFailed):  # nobody will try again and clear up
            writer.discard()
        raise
    manifest = Manifest(
        artifact_key=adapter.artifact_key,
        profile="none",
        files=writer.entries(),
        source=plan.source,
        source_commit=plan.commit,
        base=plan.base,
        base_commit=plan.base_commit,
        architecture=plan.architecture,
        parameters=sum(weight.source.elements for weight in layout.weights),
        source_bytes=shard.file.size,
        phase_seconds=dict(progress.phase_seconds),
        lora_rank=adapter.rank,
    )
    writer.complete(manifest)
    return manifest


def _copy_factors(shard: Shard, writer: ArtifactWriter) -> None:
    factors, unsound = {weight.source for weight in writer.layout.weights}, None
    with ShardReader() as reader, reader.stream([shard], lambda _: None) as batches, writer.shards as shards:
        for block, data in (pair for batch in batches for pair in batch if pair[0].tensor in factors):
            if not unsound and not _is_sound(data, block.tensor.dtype):
                unsound = block.tensor.name
            shards.write(data)
        # Only now is the digest checked, and a damaged download must not pass for a bad adapter.
        if unsound:
            raise Refused(
                f"{unsound} holds NaN, infinite or huge values. "
                "Training probably diverged: submit an earlier checkpoint."
            )


def _is_sound(data: Bytes, dtype: str) -> bool:
    """vLLM checks nothing, and computes in 16 bits."""
    size = ITEM_BYTES[dtype]
    return not bytes(data)[size - 1 :: size].translate(None, _SOUND_LAST_BYTES[dtype])


def fetch_adapter(artifact: str, folder: Path, access: Access | None = None) -> Manifest:
    """Copy an artifact from S3 or a folder. `folder` appears only when it is whole, and replaces any other.

    Raises Refused if there is no such artifact, and TransferFailed if a file differs from its digest.
    """
    if not artifact.startswith("s3://") and not is_folder(artifact):
        raise Refused(f"{artifact} is neither a folder nor an s3:// prefix.")
    listing = open_source(artifact, None, access or Access(), Limits.max_files, allow_folder=True)
    try:
        manifest = Manifest.from_json(fetch_documents(listing, [MANIFEST_NAME], Limits())[MANIFEST_NAME])
    except (KeyError, ValueError) as error:
        raise Refused(f"{artifact} has no manifest that can be read.") from error
    names = {entry.name for entry in manifest.files}
    if names != {ADAPTER_CONFIG, ADAPTER_WEIGHTS} or not names <= listing.files.keys():
        raise Refused(f"{artifact} does not hold an adapter's config and weights.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        (draft := Path(scratch) / "adapter").mkdir()  # unlike its parent, it is readable by the server's user
        for entry in manifest.files:
            _download(listing.files[entry.name], entry, draft / entry.name)
        (draft / MANIFEST_NAME).write_text(manifest.to_json())
        shutil.rmtree(folder, ignore_errors=True)
        draft.rename(folder)
    return manifest


def _download(file: StoredFile, entry: FileEntry, path: Path) -> None:
    digest = hashlib.sha256()
    if file.size == entry.size:
        with path.open("wb") as copy:
            for start in range(0, file.size, REQUEST_BYTES):
                digest.update(data := file.read(start, min(REQUEST_BYTES, file.size - start)))
                copy.write(data)
    if digest.hexdigest() != entry.sha256:
        raise TransferFailed(f"{entry.name} does not have the size and SHA-256 that its manifest gives.")

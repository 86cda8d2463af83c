"""Write an artifact so that a kill at any moment leaves nothing that looks complete.

A claim goes in first and names every file that may follow. config.json, without which no loader opens the
folder, goes in after the weights, and the manifest last. Only files that a claim or a manifest names are
ever deleted.
"""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import PurePath

from tryout_quantizer.errors import Refused, TransferFailed
from tryout_quantizer.intake.adapter import ADAPTER_CONFIG
from tryout_quantizer.intake.checkpoint import CONFIG
from tryout_quantizer.intake.header import read_shards
from tryout_quantizer.intake.tokenizer_files import COPIED_FILES
from tryout_quantizer.layout import Layout
from tryout_quantizer.limits import GIB, Limits
from tryout_quantizer.manifest import MANIFEST_NAME, FileEntry, Manifest
from tryout_quantizer.shard_writer import ShardWriter
from tryout_quantizer.stores.base import Destination
from tryout_quantizer.tensors import StoredTensor

CLAIM_NAME = "tryout-unfinished.json"


class ArtifactWriter:
    def __init__(self, destination: Destination, layout: Layout) -> None:
        self.destination = destination
        self.layout = layout
        self.names = {*(shard.name for shard in layout.shards), *layout.small_files}
        self.config = CONFIG if CONFIG in layout.small_files else ADAPTER_CONFIG
        self.shards = ShardWriter(destination, layout.shards)

    def claim(self) -> None:
        """Clears an earlier try or result, and refuses a place that holds something else."""
        present, earlier = self.destination.names(), self._earlier_files()
        foreign = {name for name in present - earlier if not name.startswith(".") and name != "lost+found"}
        if (
            earlier
        ):  # notes beside an earlier result may stay, unless a loader would take them for the model's
            foreign = {n for n in foreign if n in (*self.names, *COPIED_FILES) or ".safetensors" in n}
        if foreign:
            raise Refused(
                f"{self.destination.label} holds {min(foreign)}, which this command did not write. "
                "Choose an empty destination."
            )
        stale = earlier - {CLAIM_NAME}
        self.destination.put(CLAIM_NAME, json.dumps({"files": sorted(stale | self.names)}).encode())
        if stale:
            self._delete(stale)

    def write_small_files(self) -> None:
        files = self.layout.small_files
        # When one fails, the others are waited for, or they could land after the clean-up.
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda name: self.destination.put(name, files[name]), files.keys() - {self.config}))

    def entries(self) -> list[FileEntry]:
        files = self.layout.small_files.items()
        small = [FileEntry(name, len(data), hashlib.sha256(data).hexdigest()) for name, data in files]
        return sorted([*self.shards.entries, *small], key=lambda entry: entry.name)

    def stored_tensors(self) -> dict[str, StoredTensor]:
        """The tensors as the destination now holds them."""
        files = self.destination.files()
        if missing := [shard.name for shard in self.layout.shards if shard.name not in files]:
            raise TransferFailed(f"{missing[0]} has vanished from {self.destination.label}. Try again.")
        shards = read_shards(
            [files[shard.name] for shard in self.layout.shards], Limits(max_header_bytes=GIB)
        )
        return {tensor.name: tensor for shard in shards for tensor in shard.tensors}

    def complete(self, manifest: Manifest) -> None:
        self.destination.put(self.config, self.layout.small_files[self.config])
        self.destination.put(MANIFEST_NAME, manifest.to_json().encode())
        self.destination.delete([CLAIM_NAME])

    def discard(self) -> None:
        self._delete(self.names)
        self.destination.delete([CLAIM_NAME])

    def _delete(self, names: set[str]) -> None:
        self.destination.delete([MANIFEST_NAME, self.config, *sorted(names - {MANIFEST_NAME, self.config})])

    def _earlier_files(self) -> set[str]:
        files, names = self.destination.files(), set()
        for record in (CLAIM_NAME, MANIFEST_NAME):
            if file := files.get(record):
                try:
                    listed = json.loads(bytes(file.read(0, file.size)))["files"]
                    names |= {
                        record,
                        *(entry["name"] if record == MANIFEST_NAME else entry for entry in listed),
                    }
                except (ValueError, KeyError, TypeError) as error:
                    raise Refused(
                        f"{record} in {self.destination.label} is damaged, so it is unknown which files "
                        "may be replaced. Empty the destination or choose another."
                    ) from error
        return {
            name for name in names if isinstance(name, str) and name == PurePath(name).name not in ("", "..")
        }

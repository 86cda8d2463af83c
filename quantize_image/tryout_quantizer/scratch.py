"""Which of a source's shards fit on disk, so that a second read needs no second download."""

import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tryout_quantizer.errors import Refused
from tryout_quantizer.limits import GIB, MIB, spell_size
from tryout_quantizer.stores.base import Destination
from tryout_quantizer.stores.folder import FolderDestination
from tryout_quantizer.tensors import Shard

LIMIT_VARIABLE = "TRYOUT_QUANTIZER_SCRATCH_BYTES"
SPARE_BYTES = 256 * MIB
IN_MEMORY_BYTES = 2 * GIB  # where the temporary folder is a tmpfs


def shards_to_keep(
    shards: list[Shard], limit: int, destination: Destination, output_bytes: int, say: Callable[[str], None]
) -> list[Shard]:
    """As many as there is room for, from the last, since that is where an adapter is."""
    if not (remote := [shard for shard in shards if shard.file.remote]):
        return []
    folder = Path(tempfile.gettempdir())
    free, limit = _free_bytes(destination, output_bytes), _chosen_limit(limit)
    kept, room, missing = [], min(free, limit), 0
    for shard in reversed(remote):
        if shard.file.size <= room:
            kept.append(shard)
            room -= shard.file.size
        else:
            missing += shard.file.size
    if missing:
        remedy = f"raise {LIMIT_VARIABLE}" if limit <= free else "point TMPDIR at a larger disk"
        say(
            f"The scratch space in {folder} takes {spell_size(max(min(free, limit), 0))}, so "
            f"{spell_size(missing)} of the source is downloaded more than once. To avoid that, {remedy}."
        )
    return kept


def has_room_for_output(shards: list[Shard], limit: int, destination: Destination, output_bytes: int) -> bool:
    """For a copy of it, beside all of the source that is downloaded."""
    needed = output_bytes + sum(shard.file.size for shard in shards if shard.file.remote)
    return needed <= min(_free_bytes(destination, output_bytes), _chosen_limit(limit))


def _free_bytes(destination: Destination, output_bytes: int) -> int:
    folder = Path(tempfile.gettempdir())
    free = shutil.disk_usage(folder).free - SPARE_BYTES
    if isinstance(destination, FolderDestination) and _device(destination.folder) == _device(folder):
        free -= output_bytes
    return min(free, IN_MEMORY_BYTES) if _is_in_memory(folder) else free


def _chosen_limit(default: int) -> int:
    text = os.environ.get(LIMIT_VARIABLE) or str(default)
    if not text.isdecimal():
        raise Refused(f"{LIMIT_VARIABLE} is {text!r}. Give a number of bytes.")
    return int(text)


def _device(folder: Path) -> str:
    number = folder.stat().st_dev
    return f"{os.major(number)}:{os.minor(number)}"


def _is_in_memory(folder: Path) -> bool:
    with suppress(OSError):  # only Linux has this table
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
        return any(mount.split()[2] == _device(folder) and " - tmpfs " in mount for mount in mounts)
    return False

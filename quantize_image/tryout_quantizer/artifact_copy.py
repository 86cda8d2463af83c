"""An artifact that is written to scratch in any order of its weights, and uploaded from there in its own."""

import hashlib
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from tryout_quantizer.errors import TransferFailed
from tryout_quantizer.layout import Layout, stored_as
from tryout_quantizer.manifest import FileEntry
from tryout_quantizer.reader import LOCAL_READ_BYTES, REQUEST_BYTES, REQUESTS_IN_FLIGHT, ShardReader
from tryout_quantizer.spool import Spool
from tryout_quantizer.stages import mapped_ahead
from tryout_quantizer.stores.base import Bytes, Destination, StoredFile
from tryout_quantizer.tensors import StoredTensor


@dataclass(frozen=True, eq=False)
class _SpooledFile(StoredFile):
    spool: Spool

    remote = False

    def read(self, start: int, size: int) -> Bytes:
        return self.spool.read(start, size)


class ArtifactCopy:
    """It takes the weights in the order in which the reader gives them, and lasts as long as the reader."""

    def __init__(self, layout: Layout, reader: ShardReader) -> None:
        self.tensors: dict[str, StoredTensor] = {}
        self._shards = [(shard, reader.new_spool()) for shard in layout.shards]
        spool_of: dict[str, Spool] = {}
        for shard, spool in self._shards:
            file, start = _SpooledFile(shard.name, shard.size, "", spool), len(shard.header)
            for tensor in shard.tensors:
                self.tensors[tensor.name] = StoredTensor(tensor.name, tensor.dtype, tensor.shape, file, start)
                spool_of[tensor.name], start = spool, start + tensor.size
        weights = {weight.source: weight for weight in layout.weights}
        self._gaps: deque[tuple[Spool, int, int]] = deque()  # a start and a size for each weight
        for source in reader.in_order(weights):
            parts = stored_as(weights[source], layout.scheme, layout.dtype)
            if size := sum(part.size for part in parts):
                self._gaps.append((spool_of[parts[0].name], self.tensors[parts[0].name].start, size))

    def write(self, piece: Bytes) -> None:
        spool, start, size = self._gaps.popleft()
        if len(piece) > size:
            raise RuntimeError("A weight came out longer than its header says")
        spool.write(start, piece)
        if left := size - len(piece):
            self._gaps.appendleft((spool, start + len(piece), left))

    def check_full(self) -> None:
        if self._gaps:
            raise RuntimeError("The weights came out shorter than their headers say")

    def send(self, write: Callable[[Bytes], None], on_sent: Callable[[int], None]) -> None:
        """Waits wherever a weight is not written yet."""
        for shard, spool in self._shards:
            for start in range(len(shard.header), shard.size, LOCAL_READ_BYTES):
                write(piece := spool.read(start, min(LOCAL_READ_BYTES, shard.size - start)))
                on_sent(len(piece))


def check_stored(destination: Destination, entry: FileEntry) -> None:
    """Reads a shard back, since what was measured is only its copy."""
    file, digest = destination.files().get(entry.name), hashlib.sha256()
    if file is None:
        raise TransferFailed(f"{entry.name} has vanished from {destination.label}. Try again.")
    with mapped_ahead(
        lambda start: file.read(start, min(REQUEST_BYTES, file.size - start)),
        range(0, file.size, REQUEST_BYTES),
        threads=REQUESTS_IN_FLIGHT,
        ahead=REQUESTS_IN_FLIGHT,
    ) as pieces:
        for piece in pieces:
            digest.update(piece)
    if digest.hexdigest() != entry.sha256:
        raise TransferFailed(f"{entry.name} in {destination.label} differs from what was written. Try again.")

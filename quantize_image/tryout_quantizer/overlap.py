"""Measure fidelity while the source comes down and the artifact goes up.

Each pass follows a scratch copy as it grows. What the destination holds is then read back, and must have the
digest of what was measured.
"""

import hashlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tryout_quantizer.artifact import ArtifactWriter
from tryout_quantizer.devices import prepare_torch
from tryout_quantizer.errors import TransferFailed
from tryout_quantizer.intake.model import Model
from tryout_quantizer.layout import OutputShard
from tryout_quantizer.manifest import Fidelity, FileEntry
from tryout_quantizer.profiles import Scheme
from tryout_quantizer.reader import REQUEST_BYTES, REQUESTS_IN_FLIGHT, ShardReader
from tryout_quantizer.source import Source
from tryout_quantizer.spool import Spool
from tryout_quantizer.stages import in_background, mapped_ahead
from tryout_quantizer.stores.base import Bytes, Destination, StoredFile
from tryout_quantizer.tensors import StoredTensor

if TYPE_CHECKING:
    from tryout_quantizer.forward.passes import Outputs


@dataclass(frozen=True, eq=False)
class _Copy(StoredFile):
    spool: Spool

    remote = False

    def read(self, start: int, size: int) -> Bytes:
        return self.spool.read(start, size)


class EarlyVerifier(ExitStack):
    """Start it before the first byte is written. With no room for a copy, the artifact's pass waits."""

    def __init__(
        self, model: Model, scheme: Scheme, reader: ShardReader, writer: ArtifactWriter, device: str
    ) -> None:
        super().__init__()
        self._model, self._scheme, self._writer, self._device = model, scheme, writer, device
        self._read_early: list[int] = []
        self._source = Source(model, reader, self._read_early.append)
        self._stored: Future[dict[str, StoredTensor]] = Future()
        self._read_back: list[Future[None]] = []

    def start(self, copy_artifact: bool) -> None:
        reader = self._source.reader
        reader.follow()
        if copy_artifact:
            self._copy_artifact()
        self._fidelity = in_background(self._measure)

        def stop(kind: object, error: BaseException | None, traceback: object) -> None:
            self._stored.cancel()
            reader.abort(error or InterruptedError())
            for spool in self._writer.shards.copies.values():
                spool.abort(error or InterruptedError())
            if not isinstance(error, KeyboardInterrupt):
                wait([self._fidelity])

        self.push(stop)

    def finish(self, on_read: Callable[[int], None]) -> Fidelity:
        """Once the artifact's shards are stored."""
        self._source.on_read = on_read
        on_read(sum(self._read_early))
        if not self._stored.done():
            self._stored.set_result(self._writer.stored_tensors())
        for check in self._read_back:
            check.result()
        return self._fidelity.result()

    def _copy_artifact(self) -> None:
        writer, pool = self._writer, ThreadPoolExecutor(1)
        tensors: dict[str, StoredTensor] = {}
        self.callback(pool.shutdown, wait=False, cancel_futures=True)
        for shard in writer.layout.shards:
            writer.shards.copies[shard.name] = spool = self.enter_context(closing(Spool()))
            tensors |= _tensors_of(shard, _Copy(shard.name, shard.size, "", spool))
        self._stored.set_result(tensors)
        writer.shards.on_finished = lambda entry: self._read_back.append(
            pool.submit(_check_stored, writer.destination, entry)
        )

    def _measure(self) -> Fidelity:
        prepare_torch()
        from tryout_quantizer.fidelity import measure_fidelity, run_original, run_quantized

        model, scheme, source, device = self._model, self._scheme, self._source, self._device

        def follow_artifact() -> "Outputs":
            prepare_torch()  # the number of threads is a setting of each thread
            return run_quantized(model, scheme, source, self._stored.result(), device)

        quantized = in_background(follow_artifact)
        try:
            original = run_original(model, source, device)
        finally:
            wait([quantized])
        return measure_fidelity(
            model, model.decoder, scheme, source, self._stored.result(), device, original, quantized.result()
        )


def _tensors_of(shard: OutputShard, file: StoredFile) -> dict[str, StoredTensor]:
    tensors, start = {}, len(shard.header)
    for tensor in shard.tensors:
        tensors[tensor.name] = StoredTensor(tensor.name, tensor.dtype, tensor.shape, file, start)
        start += tensor.size
    return tensors


def _check_stored(destination: Destination, entry: FileEntry) -> None:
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

"""Cut the stream of tensor bytes into the shards that the layout foresaw."""

import hashlib
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from types import TracebackType

from tryout_quantizer.layout import OutputShard
from tryout_quantizer.manifest import FileEntry
from tryout_quantizer.stores.base import Bytes, Destination, Upload

UNHASHED_PIECES = 4


class ShardWriter:
    def __init__(self, destination: Destination, shards: list[OutputShard]) -> None:
        self.destination = destination
        self.entries: list[FileEntry] = []
        self.on_finished: Callable[[FileEntry], None] = lambda entry: None
        self._shards = deque(shards)
        self._upload: Upload | None = None
        self._digest = hashlib.sha256()
        self._room = 0
        self._hasher = ThreadPoolExecutor(1)  # the slowest stage, so it has a thread to itself
        self._hashing: deque[Future[None]] = deque()

    def __enter__(self) -> "ShardWriter":
        return self

    def write(self, piece: Bytes) -> None:
        """Pieces come in the layout's order, and none straddles two shards."""
        while not self._room:
            self._next_shard()
        if len(piece) > self._room:
            raise RuntimeError(f"{self._shards[0].name} came out longer than its header says")
        self._append(piece)

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        try:
            if error is None:
                self._finish_shard()
                while self._shards:  # only those that hold nothing but empty tensors
                    self._next_shard()
                    self._finish_shard()
        finally:
            self._hasher.shutdown(cancel_futures=True)
            if self._upload:
                self._upload.abandon()

    def _next_shard(self) -> None:
        self._finish_shard()
        shard = self._shards[0]
        self._upload = self.destination.begin(shard.name, shard.size)
        self._digest, self._room = hashlib.sha256(), shard.size
        self._append(shard.header)

    def _append(self, piece: Bytes) -> None:
        if self._upload:
            self._hashing.append(self._hasher.submit(self._digest.update, piece))
            self._upload.write(piece)
            self._room -= len(piece)
            self._await_hashes(UNHASHED_PIECES)

    def _finish_shard(self) -> None:
        if self._upload:
            shard = self._shards.popleft()
            if self._room:
                raise RuntimeError(f"{shard.name} came out shorter than its header says")
            self._upload.finish()
            self._upload = None
            self._await_hashes(0)
            self.entries.append(FileEntry(shard.name, shard.size, self._digest.hexdigest()))
            self.on_finished(self.entries[-1])

    def _await_hashes(self, most_left: int) -> None:
        while len(self._hashing) > most_left:
            self._hashing.popleft().result()

"""Read the source's shards once from start to end, several ranges at a time, checking their digests."""

import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import TypeVar

from tryout_quantizer.errors import TransferFailed
from tryout_quantizer.limits import MIB
from tryout_quantizer.spool import Spool
from tryout_quantizer.stages import in_background, mapped_ahead
from tryout_quantizer.stores.base import Bytes, StoredFile
from tryout_quantizer.tensors import ITEM_BYTES, Shard, StoredTensor

BLOCK_ELEMENTS = 1 << 20
LOCAL_READ_BYTES = 4 * MIB
REQUEST_BYTES = 8 * MIB
REQUESTS_IN_FLIGHT = 6

Result = TypeVar("Result")


@dataclass(frozen=True)
class Block:
    """A run of a tensor's elements: whole rows, if it is a matrix."""

    tensor: StoredTensor
    first: int
    elements: int

    @property
    def start(self) -> int:
        return self.tensor.start + self.first * ITEM_BYTES[self.tensor.dtype]

    @property
    def size(self) -> int:
        return self.elements * ITEM_BYTES[self.tensor.dtype]

    @property
    def last(self) -> bool:
        return self.first + self.elements == self.tensor.elements


Batch = list[tuple[Block, Bytes]]  # neighbouring blocks that came in one read


def blocks_of(tensor: StoredTensor, step: int, rows: int = 1) -> Iterator[Block]:
    """Of about `step` elements. A matrix is cut only after a multiple of `rows` rows."""
    if tensor.dtype == "I32":
        step //= 8  # a word of packed codes holds up to eight weights
    if tensor.dtype == "U8":
        step //= 2
    if len(tensor.shape) == 2 and 0 < tensor.shape[1] <= step:
        band = rows * tensor.shape[1]
        step = max(step - step % band, band)
    for first in range(0, tensor.elements, step):
        yield Block(tensor, first, min(step, tensor.elements - first))


def in_runs(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """Groups neighbouring blocks into what one read fetches."""
    run: list[Block] = []
    for block in blocks:
        file = block.tensor.file
        limit = REQUEST_BYTES if file.remote else LOCAL_READ_BYTES
        follows = run and run[-1].tensor.file is file and run[-1].start + run[-1].size == block.start
        if run and (not follows or block.start + block.size - run[0].start > limit):
            yield run
            run = []
        run.append(block)
    if run:
        yield run


def _tensors_of(shards: list[Shard]) -> Iterator[StoredTensor]:
    return (tensor for shard in shards for tensor in shard.tensors)


def _runs_of(tensors: Iterable[StoredTensor], rows: int = 1) -> Iterator[list[Block]]:
    return in_runs(block for tensor in tensors for block in blocks_of(tensor, BLOCK_ELEMENTS, rows))


class ShardReader(ExitStack):
    """Files marked with `keep` are copied to scratch as they stream, and later reads come from there."""

    def __init__(self) -> None:
        super().__init__()
        self._scratch: dict[StoredFile, Spool] = {}
        self._streamed: set[StoredFile] = set()  # those that a stream has undertaken to copy
        self._spools: list[Spool] = []
        self._follows = False
        self._order: Callable[[StoredTensor], str] | None = None
        self._error: BaseException | None = None
        self._complete: set[StoredFile] = set()
        self._checked_blocks: dict[Block, int] = {}

    def keep(self, shards: Iterable[Shard]) -> None:
        for shard in shards:
            if shard.file.remote and shard.file not in self._scratch:
                self._scratch[shard.file] = self.new_spool()

    def new_spool(self) -> Spool:
        self._spools.append(self.enter_context(closing(Spool())))
        if self._error:
            self._spools[-1].abort(self._error)
        return self._spools[-1]

    def follow(self) -> None:
        """A stream is about to copy the kept files. Other runs of blocks then wait for it to get there."""
        self._follows = True

    def reorder(self, shards: list[Shard], key: Callable[[StoredTensor], str]) -> Future[None]:
        """Downloads kept shards in this order, which `mapped` then has too. Gives the digests' verdict."""
        self._order, self._follows = key, True
        missing = [shard for shard in shards if shard.file.remote and shard.file not in self._complete]

        def fetch(run: list[Block]) -> None:
            for block, data in self._read_run(run, None):
                self._scratch[block.tensor.file].write(block.start, data)

        def download() -> None:
            runs = _runs_of(self.in_order(_tensors_of(missing)))
            with mapped_ahead(fetch, runs, threads=REQUESTS_IN_FLIGHT, ahead=4 * REQUESTS_IN_FLIGHT) as done:
                deque(done, maxlen=0)

        def check() -> None:
            batches = map(self.read_run, _runs_of(_tensors_of(missing)))
            for shard in missing:
                deque(self._checked(shard, batches, lambda size: None, fresh=True), maxlen=0)

        self.beside(download)
        return self.beside(check)

    def in_order(self, tensors: Iterable[StoredTensor]) -> Iterable[StoredTensor]:
        return sorted(tensors, key=self._order) if self._order else tensors

    def beside(self, work: Callable[[], None]) -> Future[None]:
        """In the background. If it fails, so does every read."""

        def run() -> None:
            try:
                work()
            except BaseException as error:
                self.abort(error)
                raise

        return in_background(run)

    def abort(self, error: BaseException) -> None:
        """Ends the passes that run beside the one that failed."""
        self._error = self._error or error
        for spool in self._spools:
            spool.abort(error)

    def read(self, file: StoredFile, start: int, size: int) -> Bytes:
        if file in self._complete:
            return self._scratch[file].read(start, size)
        return file.read(start, size)

    def read_tensor(self, tensor: StoredTensor) -> Bytes:
        return self.read(tensor.file, tensor.start, tensor.size)

    def read_run(self, run: list[Block]) -> Batch:
        return self._read_run(run, self._scratch.get(run[0].tensor.file) if self._follows else None)

    def _read_run(self, run: list[Block], spool: Spool | None) -> Batch:
        if self._error:
            raise self._error
        start = run[0].start
        size = run[-1].start + run[-1].size - start
        data = memoryview(spool.read(start, size) if spool else self.read(run[0].tensor.file, start, size))
        batch: Batch = [(block, data[block.start - start :][: block.size]) for block in run]
        for block, part in batch:
            if (
                self._checked_blocks
                and block in self._checked_blocks
                and zlib.crc32(part) != self._checked_blocks[block]
            ):
                raise TransferFailed(
                    f"The second download of {block.tensor.name} differs from its first. Try again."
                )
        return batch

    @contextmanager
    def stream(
        self, shards: list[Shard], on_read: Callable[[int], None], rows: int = 1
    ) -> Iterator[Iterator[Batch]]:
        """Raises TransferFailed at the end of a shard that does not match its digest."""
        first_time = {shard.file for shard in shards} - self._streamed
        self._streamed |= first_time & self._scratch.keys()

        def read(run: list[Block]) -> Batch:
            return self._read_run(run, None) if run[0].tensor.file in first_time else self.read_run(run)

        threads = REQUESTS_IN_FLIGHT if any(shard.file.remote for shard in shards) else 2
        with mapped_ahead(
            read, _runs_of(_tensors_of(shards), rows), threads=threads, ahead=threads
        ) as batches:
            yield (
                batch
                for shard in shards
                for batch in self._checked(shard, batches, on_read, shard.file in first_time)
            )

    @contextmanager
    def mapped(
        self,
        work: Callable[[Batch], Result],
        shards: list[Shard],
        on_read: Callable[[int], None],
        threads: int,
        rows: int = 1,
    ) -> Iterator[Iterator[Result]]:
        """`work` on each batch of the stream, in order."""
        if any(shard.file.remote for shard in shards) and not self._order:
            with (
                self.stream(shards, on_read, rows) as batches,
                mapped_ahead(work, batches, threads=threads, ahead=threads + 2) as results,
            ):
                yield results
            return

        # With no digest to feed in order, the thread that works on a batch reads it, into its core's cache.
        def read_and_work(run: list[Block]) -> Result:
            on_read(sum(block.size for block in run))
            return work(self.read_run(run))

        runs = _runs_of(self.in_order(_tensors_of(shards)), rows)
        with mapped_ahead(read_and_work, runs, threads=threads, ahead=threads + 2) as results:
            yield results

    def check(self, shards: list[Shard], on_read: Callable[[int], None]) -> None:
        """Reads the shards only to check their digests. A later read must then give the same bytes."""
        with self.stream(shards, on_read) as batches:
            self._checked_blocks |= {block: zlib.crc32(data) for batch in batches for block, data in batch}

    def _checked(
        self, shard: Shard, batches: Iterator[Batch], on_read: Callable[[int], None], fresh: bool
    ) -> Iterator[Batch]:
        file = shard.file
        checksum, scratch = (file.checksum(), self._scratch.get(file)) if fresh else (None, None)

        def record(start: int, data: Bytes) -> int:
            if checksum:
                checksum.hasher.update(data)
            if scratch and not self._order:
                scratch.write(start, data)
            on_read(len(data))
            return len(data)

        # The header that was planned on goes into the digest, so that it is checked too.
        left = file.size - record(0, shard.header)
        while left:
            batch = next(batches)
            left -= sum(record(block.start, data) for block, data in batch)
            yield batch
        if checksum and checksum.hasher.hexdigest() != checksum.expected:
            raise TransferFailed(
                f"{file.name} does not match the digest that its store gives ({checksum.expected[:12]}). "
                "Try again; if it fails again, upload the file anew."
            )
        if scratch:
            self._complete.add(file)

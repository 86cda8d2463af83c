"""Read tensors in any order, and fetch meanwhile those that are expected next."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from tryout_quantizer.reader import REQUESTS_IN_FLIGHT, Batch, Block, blocks_of, in_runs
from tryout_quantizer.stores.base import Bytes
from tryout_quantizer.tensors import StoredTensor


class ReadAhead:
    """A wrong guess at the order costs time, and neither memory nor correctness."""

    def __init__(
        self, expected: Iterable[StoredTensor], read: Callable[[list[Block]], Batch], block_elements: int
    ) -> None:
        tensors = dict.fromkeys(expected)
        self._read = read
        self._runs = list(in_runs(block for tensor in tensors for block in blocks_of(tensor, block_elements)))
        self._places: dict[StoredTensor, list[tuple[int, int]]] = defaultdict(list)
        for number, run in enumerate(self._runs):
            for place, block in enumerate(run):
                self._places[block.tensor].append((number, place))
        self._untaken = [set(range(len(run))) for run in self._runs]
        self._ahead = REQUESTS_IN_FLIGHT if any(tensor.file.remote for tensor in tensors) else 2
        self._pool = ThreadPoolExecutor(self._ahead)
        self._held: dict[int, Future[Batch]] = {}  # the one that was wanted longest ago comes first

    def blocks(self, tensor: StoredTensor, span: range | None = None) -> Iterator[tuple[Block, Bytes]]:
        """Those that hold any of the elements in `span`, or all."""
        for number, place in self._places[tensor]:
            block = self._runs[number][place]
            if span is None or (block.first < span.stop and span.start < block.first + block.elements):
                yield self._take(number, place)

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        self._held.clear()

    def _take(self, number: int, place: int) -> tuple[Block, Bytes]:
        for wanted in range(number, min(number + 1 + self._ahead, len(self._runs))):
            if wanted in self._held:
                self._held[wanted] = self._held.pop(wanted)
            elif wanted == number or self._untaken[wanted] or self._continues(number, wanted):
                self._held[wanted] = self._pool.submit(self._read, self._runs[wanted])
        while len(self._held) > 2 * self._ahead + 2:
            self._held.pop(next(iter(self._held))).cancel()
        self._untaken[number].discard(place)
        spent = not self._untaken[number] and place == len(self._runs[number]) - 1
        return (self._held.pop(number) if spent else self._held[number]).result()[place]

    def _continues(self, number: int, later: int) -> bool:
        """A tied embedding is read a second time, as the head."""
        return self._runs[later][0].tensor is self._runs[number][-1].tensor

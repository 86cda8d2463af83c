"""nvfp4's global scales. Each needs the largest weight of all the matrices that vLLM fuses.

So a first pass finds those, and the pass that quantizes follows as closely as it can.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import Event

from tryout_quantizer.devices import allowed_cores
from tryout_quantizer.fusion import fused_groups
from tryout_quantizer.intake.model import Model
from tryout_quantizer.kernels.cpu import global_scale_of
from tryout_quantizer.kernels.floats import largest_magnitude
from tryout_quantizer.reader import Batch, Block
from tryout_quantizer.source import Source
from tryout_quantizer.stages import in_background
from tryout_quantizer.tensors import StoredTensor


@contextmanager
def finding_global_scales(model: Model, source: Source) -> Iterator[Callable[[StoredTensor], float]]:
    """Gives a function that waits for a matrix's global scale."""
    matrices = {weight.name: weight.source for weight in model.weights if weight.quantizable}
    groups = [tuple(matrices[name] for name in group) for group in fused_groups(matrices)]
    group_of = {tensor: group for group in groups for tensor in group}
    scales: dict[StoredTensor, Future[float]] = {tensor: Future() for tensor in group_of}
    over = Event()

    def measure(batch: Batch) -> list[tuple[Block, float]]:
        found = []
        for block, data in batch:
            if block.tensor in group_of:
                with source.merged(block, data) as merged:
                    found.append((block, largest_magnitude(merged, block.tensor.dtype)))
        return found

    def collect(measured: Iterator[list[tuple[Block, float]]]) -> None:
        largest, unfinished = dict.fromkeys(groups, 0.0), set(group_of)
        try:
            for found in measured:
                if over.is_set():
                    raise InterruptedError
                for block, magnitude in found:
                    group = group_of[block.tensor]
                    largest[group] = max(largest[group], magnitude)
                    if block.last:
                        unfinished.remove(block.tensor)
                    for tensor in group if unfinished.isdisjoint(group) else ():
                        scales[tensor].set_result(global_scale_of(largest[group], group[0].dtype))
        except BaseException as error:
            for scale in scales.values():
                if not scale.done():
                    scale.set_exception(error)
            if not over.is_set():  # else the second pass has failed, and has the real cause
                source.reader.abort(error)
            raise

    source.reader.follow()
    threads = max(allowed_cores() // 2, 1)  # it has far less to do than the pass that follows
    with source.reader.mapped(measure, model.shards, lambda size: None, threads) as measured:
        first_pass = in_background(lambda: collect(measured))
        try:
            yield lambda tensor: scales[tensor].result()
            first_pass.result()  # the last shard's digest is known only now
        finally:
            over.set()

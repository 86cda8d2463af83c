"""The submitted model's weights, block by block: with its adapter merged in, and known to be finite."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tryout_quantizer.errors import Refused, TransferFailed
from tryout_quantizer.intake.adapter import MERGE_IT_YOURSELF
from tryout_quantizer.intake.model import Model
from tryout_quantizer.intake.tied_head import CopyCheck, stored_pair
from tryout_quantizer.kernels.floats import NotFinite, check_finite
from tryout_quantizer.kernels.lora import Merger
from tryout_quantizer.reader import Batch, Block, ShardReader
from tryout_quantizer.stores.base import Bytes


class Source:
    def __init__(self, model: Model, reader: ShardReader, on_read: Callable[[int], None]) -> None:
        self.reader = reader
        self.on_read = on_read
        self.weights = {weight.source: weight for weight in model.weights}
        self._merger = Merger(model.updates, reader.read_tensor)
        self._copies = CopyCheck(stored_pair(model.config, {w.name: w.source for w in model.weights}))
        self._is_merge = bool(model.updates)

    @contextmanager
    def merged(self, block: Block, data: Bytes) -> Iterator[Bytes]:
        """The block with the adapter's term added. A NotFinite raised meanwhile gets the tensor's name."""
        weight = self.weights[block.tensor]
        if self._copies.differs(block.tensor, block.first, data):
            raise self._explain_other_head(block)
        try:
            yield self._merger.apply(weight, block.first, data)
        except NotFinite:
            # The shard's digest may not be known yet, and a damaged download must not pass for a bad model.
            if self.reader.read(block.tensor.file, block.start, block.size) != bytes(data):
                raise TransferFailed(
                    f"{weight.name} arrived damaged: a second read differs. Try again."
                ) from None
            raise Refused(
                f"{weight.name} holds NaN or infinite values. "
                "Training probably diverged: submit an earlier checkpoint."
            ) from None

    def _explain_other_head(self, block: Block) -> Exception:
        offset, pair = block.start - block.tensor.start, self._copies.pair
        embedding, head = (bytes(self.reader.read(t.file, t.start + offset, block.size)) for t in pair)
        if embedding == head:
            return TransferFailed(f"{block.tensor.name} arrived damaged: a second read differs. Try again.")
        remedy = MERGE_IT_YOURSELF if self._is_merge else "Set tie_word_embeddings to false there."
        return Refused(
            f"Some rows of {pair[1].name} differ from the embedding that config.json ties it to. {remedy}"
        )

    def read_run(self, run: list[Block]) -> Batch:
        """For passes in forward order."""
        batch: Batch = []
        for block, data in self.reader.read_run(run):
            with self.merged(block, data) as merged:
                if block.tensor.shape:  # a single number may be a bound, and then infinite on purpose
                    check_finite(merged, block.tensor.dtype)
            batch.append((block, merged))
            self.on_read(block.size)
        return batch

"""Several adapters in one batch.

Each module has two tables, in which every slot's factors lie one below the other. A token's product with its
own factor is a weighted sum of that slot's rows, so one `embedding_bag` serves any mix of adapters, reads
only the slots in use, and lets no token touch another's numbers.
"""

import torch
from torch import Tensor

from tryout_runtime.model.adapter import Adapter, Shapes
from tryout_runtime.model.linear import Linear


class Tables:
    def __init__(self, slots: int, rank: int, rows: int, columns: int) -> None:
        self.rank = rank
        self.down, self.up = torch.zeros(slots * columns, rank), torch.zeros(slots * rank, rows)
        self.by_slot = list(zip(self.down.chunk(slots), self.up.chunk(slots), strict=True))

    def fill(self, slot: int, module: str, adapter: Adapter | None) -> None:
        down, up = (table.zero_() for table in self.by_slot[slot])
        if adapter and (factors := adapter.factors.get(module)):
            down[:, : len(factors.up)] = factors.down
            up[: len(factors.up)] = factors.up


class AdapterSlots:
    """Only the thread that runs the model may call `select`, or the layers that `around` gives."""

    def __init__(self, count: int) -> None:
        self.shapes: Shapes = {}
        self.held: list[Adapter | None] = [None] * count
        self.tables: dict[str, Tables] = {}
        self.slots: Tensor | None = None  # of each token of this step that has an adapter
        self.tokens: Tensor | None = None  # which those are; None for all
        self.bags: dict[int, tuple[Tensor, Tensor]] = {}

    def around(self, linear: Linear, rows_by_module: dict[str, int], columns: int) -> Linear:
        """`linear` gives the outputs of these modules side by side."""
        self.shapes |= {module: (rows, columns) for module, rows in rows_by_module.items()}
        widths = list(rows_by_module.values())

        def adapted(inputs: Tensor) -> Tensor:
            outputs = linear(inputs)
            if self.slots is not None:
                own = inputs if self.tokens is None else inputs[self.tokens]
                for module, part in zip(rows_by_module, outputs.split_with_sizes(widths, 1), strict=True):
                    if tables := self.tables.get(module):
                        term = self._multiply(self._multiply(own, tables.down), tables.up)
                        if self.tokens is None:
                            part.add_(term)
                        else:
                            part.index_add_(0, self.tokens, term)
            return outputs

        return adapted

    def select(self, adapters: list[Adapter | None]) -> None:
        """Name the adapter of each token in the coming step."""
        wanted = dict.fromkeys(adapter for adapter in adapters if adapter)
        for adapter in wanted:
            if adapter not in self.held:
                free = [slot for slot, held in enumerate(self.held) if held not in wanted]
                self._place(adapter, min(free, key=lambda slot: self.held[slot] is not None))
        slot_of = {adapter: slot for slot, adapter in enumerate(self.held)}
        tokens = [token for token, adapter in enumerate(adapters) if adapter]
        self.slots = torch.tensor([slot_of[adapters[token]] for token in tokens]) if tokens else None
        self.tokens = torch.tensor(tokens) if len(tokens) < len(adapters) else None
        self.bags = {}

    def _place(self, adapter: Adapter, slot: int) -> None:
        self.held[slot] = adapter
        for module, shape in self.shapes.items():
            ranks = [len(held.factors[module].up) for held in self.held if held and module in held.factors]
            if not ranks:
                self.tables.pop(module, None)
            elif module in self.tables and self.tables[module].rank == max(ranks):
                self.tables[module].fill(slot, module, adapter)
            else:  # no wider than it must be, since a step takes as long as reading its tables
                self.tables[module] = Tables(len(self.held), max(ranks), *shape)
                for other, held in enumerate(self.held):
                    self.tables[module].fill(other, module, held)

    def _multiply(self, inputs: Tensor, table: Tensor) -> Tensor:
        tokens, width = inputs.shape
        if width not in self.bags and self.slots is not None:
            rows = self.slots[:, None] * width + torch.arange(width)
            self.bags[width] = rows.flatten().int(), torch.arange(tokens, dtype=torch.int32) * width
        return torch.embedding_bag(table, *self.bags[width], per_sample_weights=inputs.reshape(-1))[0]

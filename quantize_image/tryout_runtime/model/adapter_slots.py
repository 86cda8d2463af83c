"""Several adapters in one batch.

Each linear layer has two tables, in which every slot's factors lie one below the other. A token's product
with its own factor is a weighted sum of that slot's rows, so one `embedding_bag` serves any mix of adapters,
reads only the slots in use, and lets no token touch another's numbers.
"""

import math

import torch
from torch import Tensor

from tryout_runtime.model.adapter import Adapter, Shapes
from tryout_runtime.model.linear import Linear


class Tables:
    """For modules that read the same input. Their outputs are cut into pieces of one width, each a bag."""

    def __init__(self, rows_by_module: dict[str, int], columns: int) -> None:
        self.modules, self.columns = list(rows_by_module), columns
        self.width = math.gcd(*rows_by_module.values())
        self.pieces = [rows // self.width for rows in rows_by_module.values()]
        self.module_of_piece = torch.repeat_interleave(torch.tensor(self.pieces))
        self.rank, self.down, self.up = 0, torch.empty(0), torch.empty(0)

    def update(self, held: list[Adapter | None], changed: int) -> None:
        """They are no wider than they must be, since a step takes as long as reading them."""
        factors = [
            [adapter.factors.get(module) for module in self.modules] if adapter else [] for adapter in held
        ]
        rank, stale = max((len(one.up) for own in factors for one in own if one), default=0), [changed]
        if rank != self.rank:
            self.rank, stale = rank, [slot for slot, adapter in enumerate(held) if adapter]
            self.down = torch.empty(len(held) * self.columns, len(self.modules) * rank)
            self.up = torch.empty(len(held) * sum(self.pieces) * rank, self.width)
        for slot in stale if rank else []:
            downs = self.down.view(len(held), self.columns, -1, rank)[slot].zero_().unbind(1)
            ups = self.up.view(len(held), -1, rank, self.width)[slot].zero_().split_with_sizes(self.pieces)
            for one, down, up in zip(factors[slot], downs, ups, strict=True):
                if one:
                    down[:, : len(one.up)] = one.down
                    up[:, : len(one.up)] = one.up.unflatten(1, (-1, self.width)).transpose(0, 1)


class AdapterSlots:
    """Only the thread that runs the model may call `select`, or the layers that `around` gives."""

    def __init__(self, count: int) -> None:
        self.shapes: Shapes = {}
        self.held: list[Adapter | None] = [None] * count
        self.layers: list[Tables] = []
        self.slots: Tensor | None = None  # of each token of this step that has an adapter
        self.tokens: Tensor | None = None  # which those are; None for all
        self.bags: dict[tuple[int, int], tuple[Tensor, Tensor]] = {}

    def around(self, linear: Linear, rows_by_module: dict[str, int], columns: int) -> Linear:
        """`linear` gives the outputs of these modules side by side."""
        self.shapes |= {module: (rows, columns) for module, rows in rows_by_module.items()}
        self.layers.append(tables := Tables(rows_by_module, columns))

        def adapted(inputs: Tensor) -> Tensor:
            outputs = linear(inputs)
            if self.slots is None or not tables.rank:
                return outputs
            if self.tokens is None:
                return outputs.add_(self._term(inputs, tables))
            return outputs.index_add_(0, self.tokens, self._term(inputs[self.tokens], tables))

        return adapted

    def select(self, adapters: list[Adapter | None]) -> None:
        """Name the adapter of each token in the coming step."""
        wanted = dict.fromkeys(adapter for adapter in adapters if adapter)
        for adapter in wanted:
            if adapter not in self.held:
                free = [slot for slot, held in enumerate(self.held) if held not in wanted]
                slot = min(free, key=lambda slot: self.held[slot] is not None)
                self.held[slot] = adapter
                for tables in self.layers:
                    tables.update(self.held, slot)
        slot_of = {adapter: slot for slot, adapter in enumerate(self.held)}
        tokens = [token for token, adapter in enumerate(adapters) if adapter]
        self.slots = torch.tensor([slot_of[adapters[token]] for token in tokens]) if tokens else None
        self.tokens = torch.tensor(tokens) if len(tokens) < len(adapters) else None
        self.bags = {}

    def _term(self, inputs: Tensor, tables: Tables) -> Tensor:
        count, pieces = inputs.shape[0], sum(tables.pieces)
        narrow = self._sum_rows(tables.down, inputs, 1, tables.columns)
        if pieces > len(tables.modules):
            narrow = narrow.view(count, -1, tables.rank).index_select(1, tables.module_of_piece)
        return self._sum_rows(tables.up, narrow, pieces, tables.rank).view(count, -1)

    def _sum_rows(self, table: Tensor, weights: Tensor, bags: int, size: int) -> Tensor:
        """Each token has `bags` sums, each over the next `size` rows of its slot."""
        if (bags, size) not in self.bags and self.slots is not None:
            rows = (self.slots[:, None] * bags * size + torch.arange(bags * size)).flatten().int()
            self.bags[bags, size] = rows, torch.arange(0, len(rows), size, dtype=torch.int32)
        return torch.embedding_bag(table, *self.bags[bags, size], per_sample_weights=weights.reshape(-1))[0]

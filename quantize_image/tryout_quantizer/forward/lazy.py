"""Tensors that hold no numbers until an operation needs them, and let go of them after it.

They stand in for a model's parameters, so its own code runs unchanged. The operations that meet large tensors
are done a block at a time. Any other gets the whole tensor: that takes more memory, and is never wrong.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional
from torch.utils._pytree import tree_leaves, tree_map_only

from tryout_quantizer.forward.weights import Weights

Step = Callable[[Tensor], Tensor]


class Lazy(Tensor):
    load: Callable[[], Tensor]
    linear: Callable[[Tensor, Tensor | None], Tensor] | None = None  # of inputs and a bias
    look_up: Callable[[Tensor], Tensor] | None = None
    pick: Callable[[int], Tensor] | None = None  # one expert's part
    transposes: "Lazy | None" = None

    @classmethod
    def like(cls, shape: Iterable[int], dtype: torch.dtype, device: str, load: Callable[[], Tensor]) -> Self:
        shape = tuple(shape)
        lazy: Self = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=torch.device(device))
        lazy.load = lambda: load().to(dtype).view(shape)
        return lazy

    @property
    def T(self) -> Tensor:  # type: ignore[override]
        """Falcon writes its linear layers as `inputs @ weight.T`."""
        transposed = Lazy.like(self.shape[::-1], self.dtype, str(self.device), lambda: self.load().T)
        transposed.transposes = self
        return transposed

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        padded: list[Any] = [*args, None, None, None]
        first, second, third = padded[:3]
        if function is functional.linear and isinstance(second, Lazy) and second.linear:
            return second.linear(first, kwargs.get("bias", third))
        if function is functional.embedding and isinstance(second, Lazy) and second.look_up:
            return second.look_up(first)
        if function is Tensor.matmul and isinstance(second, Lazy) and second.transposes is not None:
            return functional.linear(first, second.transposes)
        if function is torch.bmm and isinstance(second, Lazy) and second.pick:
            return torch.stack([inputs @ second.pick(number) for number, inputs in enumerate(first)])
        one_index = isinstance(second, int) or (isinstance(second, Tensor) and second.ndim == 0)
        if function is Tensor.__getitem__ and isinstance(first, Lazy) and first.pick and one_index:
            return first.pick(int(second))
        with torch._C.DisableTorchFunctionSubclass():
            return function(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if function._schema.is_mutable and isinstance(args[0], Lazy):
            raise NotImplementedError(f"it changes its weights or logits in place, with {function}")
        args, kwargs = tree_map_only(Lazy, lambda lazy: lazy.load(), (args, kwargs or {}))
        return function(*args, **kwargs)


class Logits(Lazy):
    """What a head would give. It notes what is then done to each number, such as scaling and capping."""

    states: Tensor
    head: str
    bias: Tensor | None
    steps: tuple[Step, ...]
    weights: Weights
    count: int

    @classmethod
    def of(
        cls,
        weights: Weights,
        head: str,
        count: int,
        states: Tensor,
        bias: Tensor | None,
        steps: tuple[Step, ...] = (),
    ) -> Self:
        bias = None if bias is None else bias.clone()  # it outlives the weights
        logits = cls.like(
            (*states.shape[:-1], count),
            states.dtype,
            weights.device,
            lambda: torch.cat(list(cls.slices(states, weights.rows(head), bias, steps)), dim=-1),
        )
        logits.weights, logits.head, logits.count = weights, head, count
        logits.states, logits.bias, logits.steps = states, bias, steps
        return logits

    @staticmethod
    def slices(
        states: Tensor, blocks: Iterable[Tensor], bias: Tensor | None, steps: tuple[Step, ...]
    ) -> Iterator[Tensor]:
        first = 0
        for rows in blocks:
            logits = states @ rows.T
            if bias is not None:
                logits += bias[first : first + len(rows)]
            for step in steps:
                logits = step(logits)
            first += len(rows)
            yield logits

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        old, *rest = args
        alone = not any(isinstance(other, Tensor) and other.ndim for other in tree_leaves((rest, kwargs)))
        pointwise = torch.Tag.pointwise in function.tags and not function._schema.is_mutable
        if not (isinstance(old, cls) and alone and pointwise):
            return super().__torch_dispatch__(function, types, args, kwargs)
        steps = (*old.steps, lambda logits: function(logits, *rest, **(kwargs or {})))
        return cls.of(old.weights, old.head, old.count, old.states, old.bias, steps)

"""The adapters that the server answers for, by name. They are in memory only, so a restart forgets them."""

import asyncio
import os
from collections import OrderedDict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from tryout_quantizer.intake.adapter import ADAPTER_CONFIG
from tryout_runtime.errors import LoadError, RequestError
from tryout_runtime.model.adapter import Adapter, Shapes, load_adapter


@dataclass(frozen=True)
class LoraLimits:
    in_batch: int
    in_memory: int
    rank: int


class Adapters:
    """Used from the event loop alone. A request keeps the adapter that it began with, whatever happens."""

    def __init__(
        self, limits: LoraLimits | None = None, shapes: Shapes | None = None, base_names: Collection[str] = ()
    ) -> None:
        self.limits, self.shapes, self.base_names = limits, shapes, base_names
        self.paths: dict[str, str] = {}
        self._recent: OrderedDict[tuple[str, str], Adapter] = OrderedDict()
        self._digests: dict[tuple[str, str], str] = {}
        self._reading = asyncio.Lock()

    async def load(self, name: str, path: str, *, in_place: bool = False) -> None:
        if name in self.base_names:
            raise RequestError(f"'{name}' is a name of the base model.", "lora_name")
        async with self._reading:
            if name in self.paths and not in_place:
                raise RequestError(f"The adapter '{name}' is loaded already. Set load_inplace to replace it.")
            await self._read(name, path, missing_status=404)
            self.paths[name] = path

    def unload(self, name: str) -> None:
        """As in vLLM, its weights stay in memory until others push them out."""
        if self.paths.pop(name, None) is None:
            raise RequestError(f"The adapter '{name}' cannot be found.", status=404)

    async def named(self, name: str) -> Adapter:
        if name not in self.paths:
            raise RequestError(f"The model `{name}` does not exist.", "model", status=404)
        key = name, self.paths[name]
        if key not in self._recent:
            async with self._reading:
                if key not in self._recent:
                    return await self._read(*key, missing_status=500)
        self._recent.move_to_end(key)
        return self._recent[key]

    async def _read(self, name: str, path: str, missing_status: int) -> Adapter:
        if self.limits is None:
            raise RequestError("LoRA is not enabled. Start the server with --enable-lora.", status=500)
        if not self.shapes:
            raise RequestError("This server adapts only the Linear layers of dense chat models.", status=500)
        if not os.path.isfile(Path(path) / ADAPTER_CONFIG):  # noqa: PTH113 - it raises for no path
            raise RequestError(f"No adapter was found for '{name}' at {path}.", status=missing_status)
        try:
            adapter = await asyncio.to_thread(load_adapter, name, Path(path), self.shapes, self.limits.rank)
        except LoadError as error:
            raise RequestError(f"The adapter '{name}' cannot be loaded. {error}", status=500) from error
        # There is no prefix cache here. Serving them properly would hide what vLLM does.
        if self._digests.setdefault((name, path), adapter.digest) != adapter.digest:
            raise RequestError(
                f"'{name}' has had other weights at {path}, and vLLM would answer from their prefix cache. "
                "Load the new ones from another path.",
                status=500,
            )
        self._recent[name, path] = adapter
        self._recent.move_to_end((name, path))
        if len(self._recent) > self.limits.in_memory:
            self._recent.popitem(last=False)
        return adapter

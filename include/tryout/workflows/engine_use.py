"""Note the use that Tryout's routes do not see: direct callers, blends' routers, judges and measurements."""

import asyncio
from collections.abc import Collection
from datetime import UTC, datetime, timedelta

from tryout.clients.engine_metrics import read_engine
from tryout.clients.inference import new_http
from tryout.registry import usage
from tryout.registry.database import Registry

_READ_SECONDS = 3


def read_engines(registry: Registry, ids: Collection[str] | None = None, older_than: float = 0) -> set[str]:
    """Of all models with GPUs, or of these. Give the ids of those whose counters could not be read."""
    return asyncio.run(read_engines_async(registry, ids, older_than))


async def read_engines_async(
    registry: Registry, ids: Collection[str] | None = None, older_than: float = 0
) -> set[str]:
    fresh = datetime.now(UTC) - timedelta(seconds=older_than)
    due = [
        engine
        for engine in await asyncio.to_thread(usage.engines, registry)
        if ids is None or engine.submission_id in ids
        if not (older_than and engine.read_at and engine.read_at > fresh)
    ]
    async with new_http() as http:
        found = await asyncio.gather(*(read_engine(http, engine.url, _READ_SECONDS) for engine in due))
    if readings := {engine: reading for engine, reading in zip(due, found, strict=True) if reading}:
        await asyncio.to_thread(usage.note_readings, registry, readings)
    return {engine.submission_id for engine in due if engine not in readings}

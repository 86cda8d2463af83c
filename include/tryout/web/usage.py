"""Who used the GPUs."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.concurrency import run_in_threadpool

from tryout.domain.usage_report import Usage, UsageQuery
from tryout.registry.usage_report import usage_report
from tryout.web.access import ServicesDep
from tryout.workflows.engine_use import read_engines_async

router = APIRouter(tags=["upkeep"])

_FRESH_SECONDS = 10


@router.get("/usage")
async def usage(query: Annotated[UsageQuery, Query()], services: ServicesDep) -> list[Usage]:
    """GPU-hours, requests, tokens and last use. A page shorter than `limit` is the last."""
    await read_engines_async(services.registry, older_than=_FRESH_SECONDS)
    return await run_in_threadpool(usage_report, services.registry, query)

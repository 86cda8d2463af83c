"""Add and read suites."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from pydantic import ValidationError
from starlette.requests import ClientDisconnect

from tryout.domain.errors import InvalidFieldsError, NotFoundError, RefusedError
from tryout.domain.evaluation_records import NewSuite, StoredSuite, check_name_is_free
from tryout.domain.fields import field_problems
from tryout.domain.suites import MOST_ITEMS, Item
from tryout.measuring.evaluation.planning import present_suite, store_built_in
from tryout.measuring.evaluation.suite_files import checked
from tryout.registry import suites
from tryout.services import Services
from tryout.web.access import ServicesDep, WriterDep, may_submit

router = APIRouter(prefix="/suites", tags=["suites"])

_ITEMS = {"type": "array", "items": {"$ref": "#/components/schemas/Item"}}
_SCHEMA = {"type": "object", "required": ["items"], "properties": {"items": _ITEMS}}
_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": _SCHEMA}}}}


@router.get("")
def list_suites(services: ServicesDep) -> list[StoredSuite]:
    """The present version of each, by name."""
    store_built_in(services.registry)
    return suites.list_suites(services.registry)


@router.get("/{suite}")
def suite_versions(suite: str, services: ServicesDep) -> list[StoredSuite]:
    """Its versions, the present one first."""
    return suites.versions(services.registry, present_suite(services.registry, suite).name)


@router.get("/{suite}/items", dependencies=[may_submit])
def suite_items(
    suite: str,
    services: ServicesDep,
    version: Annotated[str | None, Query(description="By default, the present one.")] = None,
    number: Annotated[
        list[Annotated[int, Query(ge=0, lt=MOST_ITEMS)]] | None,
        Query(max_length=200, description="Only these, counted from 0, in place of a page."),
    ] = None,
    offset: Annotated[int, Query(ge=0, le=MOST_ITEMS)] = 0,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> dict[int, Item]:
    """Its prompts and expected answers, by number. For those who may submit."""
    known = [found.version for found in suite_versions(suite, services)]
    if version is not None and version not in known:
        raise NotFoundError(f"The suite {suite} has no version {version!r:.80}.")
    return suites.some_items(services.registry, version or known[0], number or range(offset, offset + limit))


@router.put("/{suite}", openapi_extra=_BODY)
async def add_suite(suite: str, request: Request, writer: WriterDep, services: ServicesDep) -> StoredSuite:
    """Make these its present items. A new suite becomes yours; another needs its owner or an admin."""
    # The body may be large. So it is read only once the caller is known, and parsed off the event loop.
    check_name_is_free(suite)
    await run_in_threadpool(
        suites.check_may_add, services.registry, suite, writer.name, services.settings.admins
    )
    try:
        body = await request.body()
    except ClientDisconnect:
        raise RefusedError("The upload broke off, and nothing of it was stored. Send it again.") from None
    return await run_in_threadpool(_add, services, suite, body, writer.name)


def _add(services: Services, name: str, body: bytes, actor: str) -> StoredSuite:
    try:
        items = NewSuite.model_validate_json(body).items
    except ValidationError as error:
        raise InvalidFieldsError(field_problems(error.errors())) from None
    return suites.add(services.registry, name, checked(items), actor, services.settings.admins)

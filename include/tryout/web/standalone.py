"""`tryout serve`: the chat, battle and vote routes, with service keys in place of Airflow."""

import json
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, FastAPI, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tryout.domain.addresses import base_url
from tryout.domain.errors import PermanentError, UnauthorizedError
from tryout.domain.service_keys import digest_of
from tryout.registry.database import Registry
from tryout.settings import Settings
from tryout.web import battles, chat
from tryout.web.base import new_api, spec
from tryout.web.limits import RateLimit
from tryout.web.lookups import LimitedLookups, Lookups
from tryout.web.shortcut import Shortcut

Bearer = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def _address_from_environment(conn_id: str) -> tuple[str, str | None]:
    """Airflow's database is out of reach, so a function's connection comes in Airflow's variable for it."""
    variable = f"AIRFLOW_CONN_{conn_id.upper()}"
    try:
        found = json.loads(os.environ[variable])
        return base_url(found["host"], found.get("port"), found.get("schema") or ""), found.get("password")
    except (LookupError, TypeError, ValueError):
        raise PermanentError(
            f'This server needs {variable}, as JSON with a base URL in "host" and any key in "password".'
        ) from None


@dataclass(frozen=True)
class _Directory:
    settings: Settings
    registry: Registry
    function_address: Callable[[str], tuple[str, str | None]]


def standalone_app(settings: Settings) -> FastAPI:
    registry = Registry(settings.registry_url, settings.limits)
    lookups, rate = Lookups(_Directory(settings, registry, _address_from_environment)), RateLimit()

    async def check_key(request: Request, bearer: Bearer) -> None:
        if bearer is None:
            raise UnauthorizedError("Send a service key in an Authorization: Bearer header.")
        key = (await lookups.service_keys()).get(digest_of(bearer.credentials.strip()))
        if key is None or key.revoked_at:
            raise UnauthorizedError("This key is unknown or revoked. An admin makes one with `tryout keys`.")
        rate.count(key.user, key.requests_a_minute)
        request.state.caller = key.user
        request.state.lookups = lookups if key.aliases is None else LimitedLookups(lookups, key.aliases)

    api = new_api("Tryout's replies and votes")
    for router in (chat.router, chat.catalogue, battles.router):
        api.include_router(router, dependencies=[Depends(check_key)])
    api.add_api_route("/openapi.json", spec, include_in_schema=False, dependencies=[Depends(check_key)])

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with lookups.http:
            yield
        await lookups.meter.report()

    app = new_api("Tryout")
    app.router.lifespan_context = lifespan
    app.mount("/tryout/api/v1", api)
    app.add_middleware(Shortcut, check_key=check_key)

    @app.get("/health")
    async def health() -> dict[str, str]:
        await lookups.service_keys()  # the registry answers
        return {"status": "ok"}

    return app

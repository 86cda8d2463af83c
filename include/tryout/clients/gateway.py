"""Ask a base's gateway how an adapter stands."""

import asyncio
from http import HTTPStatus

import aiohttp

from tryout.clients.inference import _proxy_for, new_http
from tryout.domain.adapters import LoadState

_LIMIT = aiohttp.ClientTimeout(total=20)


def load_state(url: str, name: str, attempt: int | None = None) -> LoadState:
    """Unless the gateway knows that attempt, it reads the bucket first, and loads or unloads what it must."""

    async def ask() -> LoadState:
        query = {"attempt": attempt} if attempt else {}
        async with (
            new_http() as http,
            http.get(f"{url}/adapters/{name}", params=query, proxy=_proxy_for(url), timeout=_LIMIT) as answer,
        ):
            if answer.status == HTTPStatus.NOT_FOUND:
                return LoadState(problem="its base does not list it")
            answer.raise_for_status()
            return LoadState.model_validate_json(await answer.read())

    try:
        return asyncio.run(ask())
    except (aiohttp.ClientError, TimeoutError, ValueError) as error:
        return LoadState(problem=f"its base's gateway does not answer ({type(error).__name__})")

"""The sidecar in front of a base's engine. It keeps the adapters loaded, and lets nobody else load one."""

import asyncio
import json
import logging
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from pathlib import Path

import aiohttp
from aiohttp import web

from tryout.clients.inference import Http, new_http
from tryout.clients.store import ObjectStore
from tryout.replies.completions import error_body
from tryout.router.adapters import Adapters
from tryout_quantizer.stores.s3_client import connect_s3

# All else stays shut, so that a later vLLM's new ways to change a server do too.
_OPEN_ROUTES = {
    "GET": ("/health", "/metrics", "/version", "/v1/models"),
    "POST": (
        *("/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/messages"),
        *("/tokenize", "/detokenize"),
    ),
}
_PASSED_HEADERS = ("Accept", "Authorization", "Content-Type", "Retry-After", "X-Request-Id")
_STATE_SECONDS, _LOAD_SECONDS = 5, 30
_NO_LIMIT = aiohttp.ClientTimeout()  # the caller has its own, and its leaving ends the request

_HTTP, _ADAPTERS = web.AppKey("http", Http), web.AppKey("adapters", Adapters)


def build_app(
    base: str, engine: str, store: ObjectStore, entries: str, folder: Path, disk_bytes: int
) -> web.Application:
    async def running(app: web.Application) -> AsyncIterator[None]:
        async with new_http() as app[_HTTP]:
            app[_ADAPTERS] = Adapters(app[_HTTP], engine, store, entries, folder, disk_bytes)
            keeper = asyncio.create_task(app[_ADAPTERS].keep_loaded())
            yield
            keeper.cancel()

    async def forward(request: web.Request) -> web.StreamResponse:
        adapters, name = request.app[_ADAPTERS], _model_in(await request.read()) or base
        if name == base:
            return await _relay(request, await _send(request, engine))
        if adapters.serves(name):
            with adapters.in_use(name):
                if (answer := await _send(request, engine)).status != web.HTTPNotFound.status_code:
                    return await _relay(request, answer)
            answer.release()  # the engine has restarted
        # Shielded, since others may wait for what this one begins.
        if (state := await asyncio.shield(adapters.state(name, _LOAD_SECONDS))) is None:
            return _refusal(f"The model `{name[:100]}` does not exist.", 404)
        if not adapters.serves(name):
            return _refusal(f"`{name[:100]}` is not loaded: {state.problem or 'it is on its way'}", 503)
        with adapters.in_use(name):
            return await _relay(request, await _send(request, engine))

    app = web.Application(client_max_size=32 * 2**20, middlewares=[_explain])
    app.cleanup_ctx.append(running)
    app.router.add_get("/v1/adapters/{name}", _load_state)
    app.add_routes(web.route(verb, path, forward) for verb, paths in _OPEN_ROUTES.items() for path in paths)
    return app


async def _load_state(request: web.Request) -> web.Response:
    """Anyone may ask: it does no more than the bucket says, only sooner."""
    name, attempt = request.match_info["name"], None
    with suppress(ValueError):
        attempt = int(request.query.get("attempt", ""))
    if state := await asyncio.shield(request.app[_ADAPTERS].state(name, _STATE_SECONDS, attempt)):
        return web.json_response(state.model_dump())
    return _refusal(f"No adapter `{name[:100]}` is listed for this base.", 404)


def _model_in(body: bytes) -> str | None:
    """Read as leniently as the engine reads it. That words the refusal of a body that neither can."""
    with suppress(ValueError, RecursionError, AttributeError):
        if isinstance(model := json.loads(body).get("model"), str):
            return model
    return None


async def _send(request: web.Request, engine: str) -> aiohttp.ClientResponse:
    return await request.app[_HTTP].request(
        request.method,
        engine + request.path,
        data=await request.read(),
        headers=_passed(request.headers),
        timeout=_NO_LIMIT,
        allow_redirects=False,
    )


async def _relay(request: web.Request, answer: aiohttp.ClientResponse) -> web.StreamResponse:
    async with answer:
        if answer.content_length is not None:
            return web.Response(
                body=await answer.read(), status=answer.status, headers=_passed(answer.headers)
            )
        response = web.StreamResponse(status=answer.status, headers=_passed(answer.headers))
        try:
            await response.prepare(request)
            async for chunk in answer.content.iter_any():
                await response.write(chunk)
        except (aiohttp.ClientError, ConnectionError):
            if request.transport:
                request.transport.abort()  # a stream that broke off must not look whole
        return response


def _passed(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: headers[name] for name in _PASSED_HEADERS if name in headers}


def _refusal(message: str, status: int) -> web.Response:
    return web.json_response(error_body(message, status), status=status)


@web.middleware
async def _explain(request: web.Request, handler: aiohttp.typedefs.Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPNotFound:
        return _refusal("A base that serves adapters answers only on the routes that make replies.", 404)
    except aiohttp.ClientError:
        return _refusal("The engine does not answer.", 503)


def _read_only(*_: object) -> None:
    raise NotImplementedError("The gateway changes nothing in the bucket.")


def main() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(message)s")
    logging.getLogger("tryout").setLevel(logging.INFO)
    app = build_app(
        os.environ["BASE"],
        f"http://127.0.0.1:{os.environ['ENGINE_PORT']}",
        ObjectStore(connect_s3, _read_only, _read_only),
        os.environ["ENTRIES"],
        Path(os.environ["FOLDER"]),
        int(os.environ["DISK_BYTES"]),
    )
    host, port = os.environ["HOST"], int(os.environ["PORT"])
    # Replies under way get most of the 30 s that a pod has to end.
    web.run_app(app, host=host, port=port, handler_cancellation=True, shutdown_timeout=25, backlog=1024)


if __name__ == "__main__":
    main()

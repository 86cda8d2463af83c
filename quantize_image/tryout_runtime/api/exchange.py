"""The life of one HTTP request: reading it, waiting on the scheduler, and noticing that the client left."""

import asyncio
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Any, TypeVar

from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request

from tryout_runtime.api.schemas import Body, UnsupportedError
from tryout_runtime.engine.jobs import Done, Event, Job, Scores
from tryout_runtime.engine.reply import Delta
from tryout_runtime.errors import RequestError
from tryout_runtime.service import Service

MAX_BODY_BYTES = 2 * 2**20

AnyBody = TypeVar("AnyBody", bound=Body)


async def read_body(request: Request, service: Service, schema: type[AnyBody]) -> AnyBody:
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > MAX_BODY_BYTES:
            raise RequestError(f"The request body is larger than {MAX_BODY_BYTES} bytes.", status=413)
    try:
        body = schema.model_validate_json(content)
    except ValidationError as error:
        faults = error.errors()[:4]
        if isinstance(cause := faults[0].get("ctx", {}).get("error"), UnsupportedError):
            raise RequestError(f"{cause}.", cause.param) from error
        message = "; ".join(
            f"{'.'.join(map(str, fault['loc'])) or 'body'}: {fault['msg']}" for fault in faults
        )
        raise RequestError(message, next(map(str, faults[0]["loc"]), None)) from error
    if body.model and body.model not in service.names and body.model not in service.adapters.paths:
        raise RequestError(f"The model `{body.model}` does not exist.", "model", status=404)
    return body


def error_body(error: RequestError) -> dict[str, Any]:
    kind = HTTPStatus(error.status).phrase.replace(" ", "").removesuffix("Error") + "Error"
    return {"error": {"message": str(error), "type": kind, "param": error.param, "code": error.status}}


class Exchange:
    """Carries events from the scheduler's thread to a request's task."""

    def __init__(self, request: Request, service: Service) -> None:
        self.request, self.scheduler = request, service.scheduler
        self.loop = asyncio.get_running_loop()
        self.inbox: asyncio.Queue[Event | None] = asyncio.Queue()

    def emit(self, event: Event) -> None:
        self.loop.call_soon_threadsafe(self.inbox.put_nowait, event)

    def start(self, jobs: list[Job]) -> AsyncIterator[Delta | Scores]:
        """Queue the jobs now, so that a refusal comes before the first byte of a stream."""
        self.scheduler.submit(jobs)
        self.watcher = asyncio.create_task(self.abandon_on_disconnect(jobs))
        return self.results(len(jobs))

    async def abandon_on_disconnect(self, jobs: list[Job]) -> None:
        # The server also reports a disconnect once the response is complete, so this always ends.
        while (await self.request.receive())["type"] != "http.disconnect":
            pass
        self.scheduler.abandon(jobs)
        self.inbox.put_nowait(None)

    async def results(self, unfinished: int) -> AsyncIterator[Delta | Scores]:
        while unfinished:
            event = await self.inbox.get()
            if event is None:
                raise ClientDisconnect
            if not isinstance(event, Done):
                yield event
            elif isinstance(event.error, RequestError):
                raise event.error
            elif event.error:
                raise RequestError(f"The model failed: {event.error}", status=500)
            else:
                unfinished -= 1

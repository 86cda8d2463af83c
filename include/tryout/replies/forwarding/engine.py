"""Send a body to an OpenAI-style server, and give its answer or its refusal as it came."""

import json
import re
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

import aiohttp
import msgspec

from tryout.clients.choices import choices_in, said_in, stated_usage
from tryout.clients.event_stream import DONE, events, opening_of
from tryout.clients.inference import Endpoint, Http, StatusError, exchange, parse_answer
from tryout.domain.errors import FieldRefusedError, InferenceError
from tryout.replies.forwarding.call import Call
from tryout.replies.forwarding.fields import Json

CALLERS_FAULT = (400, 413, 422, 501)

_LARGEST_ANSWER = 32 * 2**20
_WORTH_SKIMMING = 2**17
_BULKY = {"logprobs", "prompt_logprobs", "token_ids"}


async def whole_answer(http: Http, endpoint: Endpoint, body: Json) -> Json:
    async with exchange(http, endpoint, endpoint.route_url, body) as response:
        return await _read_whole(endpoint, response)


async def streamed_answer(http: Http, endpoint: Endpoint, body: Json) -> AsyncGenerator[Json]:
    """At least one chunk. A stream that breaks off is an error."""
    async with exchange(http, endpoint, endpoint.route_url, body) as response:
        start, is_stream = await opening_of(response)
        if not is_stream:
            for chunk in as_chunks(await _read_whole(endpoint, response, start)):
                yield chunk
            return
        finished: dict[int, bool] = {}
        is_done, has_one_choice = False, endpoint.route == "chat" and body.get("n", 1) == 1
        async for data in events(response, start, _LARGEST_ANSWER):
            if data == DONE:
                is_done = True
                continue
            chunk = _parsed(endpoint, data)
            chunk["choices"] = choices_in(chunk, is_first=not finished)
            if usage := stated_usage(chunk):
                chunk["usage"] = usage
            for choice in chunk["choices"]:
                # Older releases of TGI count the tokens there.
                index = choice["index"] = 0 if has_one_choice else choice.get("index") or 0
                _fill_in(endpoint, choice, "delta")
                choice["finish_reason"] = choice.get("finish_reason") or None
                finished[index] = finished.get(index) or bool(choice["finish_reason"])
            if chunk["choices"] or (finished and usage):
                yield chunk
        unfinished = [index for index, has_ended in finished.items() if not has_ended]
        if not finished or (not is_done and (unfinished or len(finished) < body.get("n", 1))):
            raise InferenceError("the stream broke off")
        nothing: Json = {"delta": {}} if endpoint.route == "chat" else {"text": ""}
        for index in unfinished:
            yield {"choices": [{"index": index, **nothing, "finish_reason": "stop"}]}


def as_chunks(answer: Json) -> list[Json]:
    """A whole answer, for a caller who asked for a stream."""
    choices = [dict(choice) for choice in answer["choices"]]
    for choice in choices:
        if "message" in choice:
            choice["delta"] = delta = dict(choice.pop("message"))
            if calls := delta.get("tool_calls"):
                delta["tool_calls"] = [{"index": number} | call for number, call in enumerate(calls)]
    head = {name: value for name, value in answer.items() if name != "usage"}
    counts = {name: answer[name] for name in ("id", "created", "usage") if name in answer}
    return [head | {"choices": choices}, *([counts | {"choices": []}] if answer.get("usage") else [])]


def refusal_of(
    error: StatusError, call: Call, who: str = "The model's server refused it: "
) -> FieldRefusedError:
    """vLLM often names the field only in its sentence."""
    message, param = f"status {error.status}", error.param
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        body = json.loads(error.body)
        said = body.get("error") or body
        message = str(said if isinstance(said, str) else said.get("message") or said["detail"])[:1000]
        param = said.get("param")
    # Only a name that the caller sent is repeated: a function's own words may quote its key.
    sent = {name: name for name in call.body()} | {"max_tokens": call.max_tokens_name}
    mentioned = re.findall(r"\w+", f"{param} {message}".replace("tool choice", "tools"))
    blamed = ["model"] if param == "model" else [sent[name] for name in mentioned if name in sent]
    return FieldRefusedError(next(iter(blamed), None), who + message)


def encoded(answer: Json) -> bytes:
    try:
        return msgspec.json.encode(answer)
    except UnicodeEncodeError:  # JSON can carry half a surrogate pair
        plain = json.dumps(answer, ensure_ascii=False, default=msgspec.json.decode)
        return plain.encode(errors="replace")


async def _read_whole(endpoint: Endpoint, response: aiohttp.ClientResponse, start: bytes = b"") -> Json:
    body = bytearray(start)
    async for piece in response.content.iter_any():
        body += piece
        _check_size(body)
    answer: Json = _parsed(endpoint, body)
    if not answer["choices"]:
        raise InferenceError("an answer with no choices")
    for index, choice in enumerate(answer["choices"]):
        choice["index"] = choice.get("index", index)
        choice["finish_reason"] = choice.get("finish_reason") or "stop"
        if choice["finish_reason"] == "content_filter" and endpoint.route == "chat":
            choice.setdefault("message", {})
        if not isinstance(
            *((choice["message"], dict) if endpoint.route == "chat" else (choice["text"], str))
        ):
            raise TypeError
        _fill_in(endpoint, choice, "message")
    return answer


def _fill_in(endpoint: Endpoint, choice: Json, key: str) -> None:
    """What OpenAI's clients count on, and some servers leave out."""
    if endpoint.route != "chat":
        choice["text"] = choice.get("text") or ""
        return
    choice.pop("text", None)
    choice[key] = said = choice.get(key) or {}
    if isinstance(said.get("content"), list):
        said["content"], reasoning = said_in(said)
        said |= {"reasoning": reasoning} if reasoning else {}
    if not isinstance(said.get("content"), str | None):
        raise TypeError


def _check_size(body: bytearray) -> None:
    if len(body) > _LARGEST_ANSWER:
        raise InferenceError(f"a body of over {_LARGEST_ANSWER // 2**20} MiB")


def _parsed(endpoint: Endpoint, body: bytes | bytearray) -> Any:
    if len(body) > _WORTH_SKIMMING:
        with suppress(msgspec.DecodeError, KeyError):
            return _skimmed(body)
    try:
        return parse_answer(endpoint, bytes(body))
    except InferenceError as error:
        # vLLM checks some fields only once its stream has begun.
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            if (status := json.loads(body)["error"]["code"]) in CALLERS_FAULT:
                raise StatusError(str(error), status, b"" if endpoint.api_key else bytes(body)) from None
        raise


def _skimmed(body: bytes | bytearray) -> Json:
    """Log-probabilities stay bytes. Building megabytes of them would hold up every other request."""

    def opened(fields: dict[str, msgspec.Raw]) -> Json:
        return {name: raw if name in _BULKY else msgspec.json.decode(raw) for name, raw in fields.items()}

    answer = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    choices = list(map(opened, msgspec.json.decode(answer.pop("choices"), type=list[dict[str, msgspec.Raw]])))
    if any(choice.get("finish_reason") in ("error", "abort") for choice in choices):
        raise InferenceError("an error inside a 200: a choice was aborted")
    return opened(answer) | {"choices": choices}

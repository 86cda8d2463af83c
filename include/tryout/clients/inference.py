"""Talk to an OpenAI-style server, and trust nothing in its answers.

aiohttp, because httpx's pool costs more CPU than a model's reply once dozens are in flight.
"""

import asyncio
import json
import math
import re
import urllib.request
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

import aiohttp
from aiohttp.http_exceptions import HttpProcessingError

from tryout.clients.choices import choices_in, piece_of, replies_of, usage_of
from tryout.clients.event_stream import DONE, events, opening_of
from tryout.domain.conversation import Conversation
from tryout.domain.errors import InferenceError, RefusedError
from tryout.domain.formatter import Formatter
from tryout.domain.replies import Message, Reply, Route
from tryout.domain.system_turn import has_system_turn, without_system_turns
from tryout.domain.thinking import ends_in_thinking, is_all_thinking, no_answer, parted

Http = aiohttp.ClientSession
Fields = Mapping[str, Any]
Asker = Callable[[Http, Sequence[Message]], Awaitable[str]]

_MALFORMED = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
    HttpProcessingError,
)
_LARGEST_BODY = 8 * 2**20
_LARGEST_REFUSAL = 16 * 2**10
_ABOUT_A_TEMPLATE = re.compile(rb"system|template|\broles?\b", re.IGNORECASE)
_TEMPLATE_SECONDS = 5

_opens_thinking: WeakKeyDictionary[Http, dict[tuple[str, str], bool]] = WeakKeyDictionary()


class StatusError(InferenceError):
    """An answer other than 200. `body` is its beginning, and empty if it might repeat an API key.

    `param` is the field that it blames. It is the server's own text, so check it before you show it.
    """

    def __init__(
        self, message: str, status: int, body: bytes, param: str | None = None, retry_after: int = 0
    ) -> None:
        self.status, self.body, self.param, self.retry_after = status, body, param, retry_after
        super().__init__(message)


@dataclass(frozen=True)
class Endpoint:
    url: str
    model: str
    route: Route = "chat"
    options: Fields = field(default_factory=dict)
    api_key: str | None = field(default=None, repr=False)
    timeout: float | None = None
    on_fold: Callable[[], None] | None = field(default=None, repr=False, compare=False)  # see `exchange`

    @property
    def root(self) -> str:
        """vLLM's own routes stand beside /v1, not under it."""
        return self.url.rstrip("/").removesuffix("/v1")

    @property
    def route_url(self) -> str:
        if self.route == "classify":
            return f"{self.root}/classify"
        return self.url.rstrip("/") + ("/chat/completions" if self.route == "chat" else "/completions")

    @property
    def headers(self) -> dict[str, str]:
        key = (self.api_key or "").strip()
        if not (key.isascii() and key.isprintable()):  # an HTTP library's own complaint would quote the key
            raise RefusedError("The API key has characters that a header cannot carry.")
        return {"Authorization": f"Bearer {key}"} if key else {}

    def quote(self, body: bytes) -> str:
        """A server's words, for an error that goes on a record. Those about a key often repeat it."""
        if self.api_key:
            return "(not shown, as it may quote the key)"
        return ascii(body[:300].decode(errors="replace"))[1:-1]


def new_http() -> Http:
    # Idle connections are dropped before a server would: one that it closes as it is reused fails a request.
    return Http(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=1), cookie_jar=aiohttp.DummyCookieJar()
    )


@asynccontextmanager
async def within(seconds: float) -> AsyncIterator[None]:
    """One limit for an exchange that may take several requests."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        raise InferenceError(f"no reply within {seconds:g} s") from None


async def ask(endpoint: Endpoint, http: Http, messages: Sequence[Message]) -> str:
    """Give the reply's answer, or a classifier's scores as JSON."""
    if endpoint.route == "classify":
        return json.dumps(await classify(http, endpoint, {"input": "\n".join(m.content for m in messages)}))
    if endpoint.route == "chat":
        prompt: Fields = chat_prompt(messages)
    else:
        prompt = {"prompt": Formatter().render(Conversation().with_messages(messages))}
    return (await answers(http, endpoint, prompt))[0].text


def chat_prompt(messages: Sequence[Message]) -> Fields:
    return {"messages": [message.model_dump() for message in messages]}


async def answers(http: Http, endpoint: Endpoint, prompt: Fields) -> list[Reply]:
    """The replies that got past their thinking. It is an error if none did."""
    replies = await complete(http, endpoint, prompt)
    # A reply that was cut off has no tag at all, if its block was opened in the prompt.
    unsure = any(
        reply.reasoning is None and (reply.finish_reason == "length" or endpoint.options.get("stop"))
        for reply in replies
    )
    if unsure and await opens_thinking(http, endpoint, prompt):
        replies = [parted(reply, opened=reply.reasoning is None) for reply in replies]
    if not (answered := [reply for reply in replies if not is_all_thinking(reply)]):
        raise no_answer(replies[0])
    return answered


async def opens_thinking(http: Http, endpoint: Endpoint, prompt: Fields) -> bool:
    """Whether the reply starts inside a think block. Only a server with /tokenize shows its template."""
    if "prompt" in prompt:
        return isinstance(prompt["prompt"], str) and ends_in_thinking(prompt["prompt"][-100:])
    known, key = _opens_thinking.setdefault(http, {}), (endpoint.url, endpoint.model)
    if key not in known:
        asked = {"messages": [{"role": "user", "content": "Hello"}], "return_token_strs": True}
        try:
            async with (
                within(_TEMPLATE_SECONDS),
                exchange(http, endpoint, f"{endpoint.root}/tokenize", asked) as response,
            ):
                known[key] = ends_in_thinking(
                    "".join((await read_answer(endpoint, response)).get("token_strs") or ())
                )
        except InferenceError as error:
            if isinstance(error, StatusError) and error.status < 500 and error.status != 429:
                known[key] = False
    return known.get(key, False)


async def complete(http: Http, endpoint: Endpoint, prompt: Fields) -> list[Reply]:
    async with exchange(http, endpoint, endpoint.route_url, {**prompt, **endpoint.options}) as response:
        return replies_of(await read_answer(endpoint, response), is_chat=endpoint.route == "chat")


async def stream(http: Http, endpoint: Endpoint, prompt: Fields) -> AsyncIterator[Reply]:
    """Yield the pieces as they come. A stream that breaks off is an error."""
    streamed = {"stream": True, "stream_options": {"include_usage": True}}
    async with exchange(
        http, endpoint, endpoint.route_url, {**prompt, **endpoint.options, **streamed}
    ) as response:
        start, is_stream = await opening_of(response)
        if not is_stream:
            yield replies_of(await read_answer(endpoint, response, start), is_chat=endpoint.route == "chat")[
                0
            ]
            return
        ended: set[object] = set()
        is_done = has_output = False
        async for data in events(response, start, _LARGEST_BODY):
            if data == DONE:
                is_done = True
                continue
            event = parse_answer(endpoint, data)
            for choice in choices_in(event, is_first=not has_output):
                if piece := piece_of(choice):
                    if piece.finish_reason:
                        ended.add(choice.get("index", len(ended)))
                    has_output = True
                    yield piece
            if usage := usage_of(event):
                yield Reply("", usage=usage)
        if not has_output or not (is_done or len(ended) >= endpoint.options.get("n", 1)):
            raise InferenceError("the stream broke off")


async def classify(http: Http, endpoint: Endpoint, prompt: Fields) -> list[float]:
    async with exchange(http, endpoint, endpoint.route_url, {**prompt, **endpoint.options}) as response:
        scores = list((await read_answer(endpoint, response))["data"][0]["probs"])
        if not scores or not all(map(math.isfinite, scores)):
            raise ValueError
        return scores


async def tokenize(http: Http, endpoint: Endpoint, prompt: Fields) -> list[int]:
    async with exchange(http, endpoint, f"{endpoint.root}/tokenize", prompt) as response:
        return list(map(int, (await read_answer(endpoint, response))["tokens"]))


@asynccontextmanager
async def exchange(
    http: Http, endpoint: Endpoint, url: str, fields: Fields
) -> AsyncIterator[aiohttp.ClientResponse]:
    """Whatever goes wrong, here or while the caller reads the response, becomes an InferenceError.

    Messages that are refused are sent once more without their system turns, which some templates forbid.
    """
    try:
        try:
            response = await _post(http, endpoint, url, fields)
        except StatusError as error:
            if not (_may_be_the_template(error) and has_system_turn(turns := fields.get("messages") or ())):
                raise
            response = await _post(http, endpoint, url, {**fields, "messages": without_system_turns(turns)})
            if endpoint.on_fold:
                endpoint.on_fold()
        async with response:
            yield response
    except TimeoutError:
        raise InferenceError(f"no reply within {endpoint.timeout or 0:g} s") from None
    except aiohttp.ClientError as error:
        cause = error.strerror if isinstance(error, OSError) else None
        raise InferenceError(
            f"no answer from {urlsplit(url).hostname}: {cause or type(error).__name__}"
        ) from None
    except _MALFORMED:
        raise InferenceError("a malformed body") from None


async def _post(http: Http, endpoint: Endpoint, url: str, fields: Fields) -> aiohttp.ClientResponse:
    response = await http.post(
        url,
        json={"model": endpoint.model, **fields},
        headers=endpoint.headers,
        proxy=_proxy_for(url),
        timeout=aiohttp.ClientTimeout(total=endpoint.timeout),
        allow_redirects=False,
    )
    if response.status != 200:
        async with response:
            raise await _refusal(endpoint, response)
    return response


def _may_be_the_template(error: StatusError) -> bool:
    """A template words its own refusal, so any bad request counts. Some servers call it their own failure."""
    return error.status in (400, 422) or (error.status == 500 and bool(_ABOUT_A_TEMPLATE.search(error.body)))


async def _refusal(endpoint: Endpoint, response: aiohttp.ClientResponse) -> StatusError:
    body = b""
    with suppress(TimeoutError, aiohttp.ClientError):  # the status stands, even if the body never ends
        async with asyncio.timeout(2):
            while chunk := await response.content.read(_LARGEST_REFUSAL - len(body)):
                body += chunk
    return StatusError(
        f"status {response.status}: {endpoint.quote(body)}",
        response.status,
        b"" if endpoint.api_key else body,
        _blamed_field(body),
        int(pause) if re.fullmatch("[0-9]{1,9}", pause := response.headers.get("Retry-After", "")) else 0,
    )


def _blamed_field(body: bytes) -> str | None:
    with suppress(*_MALFORMED):
        answer = json.loads(body)
        if isinstance(param := answer.get("param") or answer["error"]["param"], str):
            return param
    return None


@lru_cache(maxsize=1024)
def _proxy_for(url: str) -> str | None:
    """aiohttp can read the environment itself, but does so in a thread for every request."""
    address = urlsplit(url)
    return (
        None
        if urllib.request.proxy_bypass(address.netloc)
        else urllib.request.getproxies().get(address.scheme)
    )


async def read_answer(endpoint: Endpoint, response: aiohttp.ClientResponse, start: bytes = b"") -> Any:
    body = bytearray(start)
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > _LARGEST_BODY:
            raise InferenceError(f"a body of over {_LARGEST_BODY // 2**20} MiB")
    return parse_answer(endpoint, bytes(body))


def parse_answer(endpoint: Endpoint, body: bytes) -> Any:
    try:
        answer = json.loads(body)
    except _MALFORMED:
        raise InferenceError(f"a malformed body: {endpoint.quote(body)}") from None
    if answer.get("error") or answer.get("object") == "error":
        raise InferenceError(f"an error inside a 200: {endpoint.quote(body)}")
    for choice in filter(None, answer.get("choices") or ()):
        if choice.get("finish_reason") in ("error", "abort"):
            raise InferenceError(f"an error inside a 200: finish_reason is {choice['finish_reason']}")
    return answer


async def probe(http: Http, url: str, seconds: float) -> str | None:
    """None if the server at this base URL lists its models."""
    try:
        limit = aiohttp.ClientTimeout(total=seconds)
        async with http.get(
            f"{url}/models", proxy=_proxy_for(url), timeout=limit, allow_redirects=False
        ) as answer:
            return None if answer.status == 200 else f"it answers with status {answer.status}"
    except TimeoutError:
        return f"no reply within {seconds:g} s"
    except aiohttp.ClientError as error:
        return f"no answer ({type(error).__name__})"

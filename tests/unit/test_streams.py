"""Streams as proxies and hosted APIs send them, through both readers: Tryout's own, and the one for apps."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web

from tests.known_server import serving
from tryout.clients.inference import Endpoint, complete, new_http, stream
from tryout.domain.errors import InferenceError
from tryout.measuring.profile.requests import timed_request
from tryout.replies.forwarding.engine import streamed_answer, whole_answer

HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
USAGE = {"prompt_tokens": 3, "completion_tokens": 2}
DONE = "data: [DONE]\n\n"
SSE = "text/event-stream"


def data(content):
    return f"data: {json.dumps(content)}\n\n"


def chunk(content=None, ending=None, choice=(), **more):
    own = {"index": 0, "delta": {"content": content}, "finish_reason": ending} | dict(choice)
    return data({"choices": [own], **more})


GOOD, DAY, END = chunk("Good"), chunk(" day"), chunk(None, "stop", usage=USAGE)
PLAIN = GOOD + DAY + END + DONE
WHOLE = {"choices": [{"message": {"content": "Good day"}, "finish_reason": "stop"}], "usage": USAGE}
PARTS = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}, {"type": "text", "text": "Good"}]


@pytest.fixture(scope="module")
def server():
    """It sends texts, waits for numbers, and cuts the connection at None."""
    script = SimpleNamespace()

    async def answer(request):
        response = web.StreamResponse(headers={"Content-Type": script.label})
        await response.prepare(request)
        for part in script.parts:
            if isinstance(part, str):
                await response.write(part.encode())
            elif part is None:
                request.transport.abort()
            else:
                await asyncio.sleep(part)
        return response

    def ask(send, parts, label=SSE, **options):
        async def call():
            async with new_http() as http:
                return await send(http, Endpoint(url, "m", options=options, timeout=20), HELLO | options)

        script.parts, script.label = [parts] if isinstance(parts, str) else parts, label
        return asyncio.run(call())

    app = web.Application()
    app.router.add_post("/v1/chat/completions", answer)
    with serving(app) as url:
        yield ask


async def own(http, endpoint, prompt):
    pieces = [piece async for piece in stream(http, endpoint, prompt)]
    counts = [piece.usage["completion_tokens"] for piece in pieces if piece.usage]
    return "".join(piece.text for piece in pieces), counts[-1:]


async def forwarded(http, endpoint, prompt):
    chunks = [one async for one in streamed_answer(http, endpoint, prompt)]
    choices = [choice for one in chunks for choice in one["choices"]]
    assert {choice["index"] for choice in choices} == {0}
    counts = [one["usage"]["completion_tokens"] for one in chunks if one.get("usage")]
    return "".join(choice["delta"].get("content") or "" for choice in choices), counts[-1:]


STREAMS = {
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "BOM": "\ufeff" + PLAIN,
    "no spaces": PLAIN.replace("data: ", "data:"),
    "no empty lines": PLAIN.replace("\n\n", "\n").strip(),
    "no DONE": GOOD + DAY + END,
    "no finish_reason": GOOD + chunk(" day", "", usage=USAGE) + DONE,
    "comments and ids": f": PROCESSING\n\nretry: 10\nid: 1\nevent: message\n{PLAIN}",
    "pings": f"{GOOD}event: ping\ndata: 10:00\n\ndata:\n\ndata: null\n\ndata: : ping\n\n{DAY}{END}",
    "two lines": ['data: {"choices":\r', 0.01, '\ndata: [{"delta": {"content": "Good"}}]}\n\n', DAY, END],
    "a long line": chunk("Good", padding="x" * 600_000) + DAY + END,
    "filter verdicts": data({"choices": []}) + GOOD + DAY + END + data({"choices": [{"index": 0}]}),
    "nulls": data({"choices": None}) + data({"choices": [None]}) + chunk(choice={"delta": None}) + PLAIN,
    "text beside delta": chunk("Good", choice={"text": ""}) + chunk(" day", choice={"text": None}) + END,
    "tokens as indexes": GOOD + chunk(" day", choice={"index": 2}) + END,
    "parts": chunk(PARTS) + DAY + END,
    "usage in x_groq": GOOD + DAY + chunk(None, "stop", x_groq={"usage": USAGE}),
    "usage in the choice": GOOD + DAY + chunk(None, "stop", {"usage": USAGE}),
    "zeros for usage": GOOD + DAY + END + data({"choices": [], "usage": dict.fromkeys(USAGE, 0)}),
    "usage after DONE": GOOD + DAY + DONE + data({"choices": [], "usage": USAGE}),
    "one whole event": data(WHOLE) + DONE,
    "the whole again": GOOD + DAY + data(WHOLE) + DONE,
    "JSON under the label": json.dumps(WHOLE, indent=2),
    "open after DONE": [PLAIN, 600],
    "cut after DONE": [PLAIN, 0.01, None],
}


@pytest.mark.parametrize("parts", STREAMS.values(), ids=STREAMS)
def test_a_sound_stream(server, parts):
    assert server(own, parts) == server(forwarded, parts) == ("Good day", [2])


@pytest.mark.parametrize("label", ["text/plain", "application/json"])
def test_a_stream_with_another_label(server, label):
    parts = ["da", 0.01, PLAIN[2:]]
    assert server(own, parts, label) == server(forwarded, parts, label) == ("Good day", [2])


@pytest.mark.parametrize("send", [own, forwarded])
@pytest.mark.parametrize(
    ("parts", "cause"),
    [
        (
            f'{GOOD}event: error\ndata: {{"message": "Overloaded"}}\n\n{DONE}',
            "error inside a 200.*Overloaded",
        ),
        (f'{GOOD}error: {{"message": "Overloaded"}}\n\n{DONE}', "error inside a 200.*Overloaded"),
        (json.dumps({"error": {"message": "Overloaded"}}, indent=2), "error inside a 200.*Overloaded"),
        (GOOD + DAY[:30], "malformed"),
        (f"{GOOD}data: Bad Gateway\n\n{DONE}", "malformed"),
        (GOOD + chunk(" day", ""), "broke off"),
    ],
)
def test_a_stream_that_failed(server, send, parts, cause):
    with pytest.raises(InferenceError, match=cause):
        server(send, parts)


def test_one_choice_that_ends_twice_is_not_two(server):
    with pytest.raises(InferenceError, match="broke off"):
        server(own, GOOD + END + END, n=2)


@pytest.mark.parametrize(
    ("choice", "text", "reasoning"),
    [
        ({"message": {"content": PARTS}}, "Good", "Hm"),
        ({"message": {"content": "Good", "reasoning_details": [{"text": "Hm"}]}}, "Good", "Hm"),
        ({"message": {"content": None, "refusal": "No."}}, "No.", None),
        ({"finish_reason": "content_filter"}, "", None),
    ],
)
def test_a_whole_answer(server, choice, text, reasoning):
    body = "\n\n" + json.dumps({"choices": [choice]})
    (reply,) = server(complete, body, "application/json")
    assert (reply.text, reply.reasoning) == (text, reasoning)
    said = server(whole_answer, body, "application/json")["choices"][0]["message"]
    assert (said.get("content") or said.get("refusal") or "") == text


def test_the_profilers_clock_runs_from_the_first_token_to_the_last(server):
    def timed(http, endpoint, _):
        return timed_request(http, endpoint, SimpleNamespace(route="chat"), "Hello")

    sample = server(timed, [chunk("", usage={"prompt_tokens": 3}), 0.2, PLAIN, 600])
    assert (sample.error, sample.output_tokens) == (None, 2)
    assert sample.first_token - sample.sent >= 0.19

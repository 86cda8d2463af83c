"""Every route of a server counts its requests."""

import asyncio

import httpx
import pytest

from tests.app_server import running_app_server
from tryout.clients.waiting import wait_until
from tryout.domain.errors import TransientError
from tryout.domain.usage import Counts
from tryout.domain.usage_report import UsageQuery
from tryout.registry.usage import last_uses
from tryout.registry.usage_report import usage_report
from tryout.web import meter

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture(autouse=True)
def _quick_reports(monkeypatch):
    monkeypatch.setattr(meter, "REPORT_SECONDS", 0.05)


@pytest.fixture
def server(tmp_path):
    with running_app_server(tmp_path) as server:
        yield server


def counted(server):
    rows = usage_report(server.registry, UsageQuery())
    return {row.name: (row.requests, row.prompt_tokens, row.completion_tokens) for row in rows}


def last_use(server, name):
    with server.registry.reading() as session:
        return last_uses(session, [name]).get(name)


def test_each_route_counts_and_a_stream_gets_no_chunk_that_it_did_not_ask_for(server, known_server):
    name, function = server.model(known_server.url), server.function(known_server.url)
    server.client.chat.completions.create(model=name, messages=HELLO, max_tokens=3)
    server.client.completions.create(model=name, prompt="12345", max_tokens=4)
    for model in (name, function):
        chunks = server.client.chat.completions.create(model=model, messages=HELLO, max_tokens=5, stream=True)
        assert [len(chunk.choices) for chunk in chunks] == [1] * 5
    assert [body.get("stream_options") for body in known_server.requests[-2:]] == [
        {"include_usage": True},
        None,
    ]
    for path in (f"submissions/{name}/chat", "battles"):
        answer = httpx.post(
            f"{server.url}/{path}", json={"messages": HELLO}, headers=server.client.auth_headers
        )
        answer.raise_for_status()
    expected = {name: (5, 1 + 5 + 1 + 1 + 1, 3 + 4 + 5 + 64 + 64), function: (2, 2, 5 + 64)}
    wait_until(lambda: counted(server) == expected, 30, 0.02)
    assert counted(server) == expected


def test_a_stream_is_use_throughout_and_counts_when_it_is_left(server, known_server):
    known_server.token_seconds = 0.05
    name = server.model(known_server.url)
    with server.client.chat.completions.create(model=name, messages=HELLO, max_tokens=5000, stream=True):
        assert wait_until(lambda: last_use(server, name), 30, 0.02)
        first = last_use(server, name)
        assert wait_until(lambda: last_use(server, name).at > first.at, 30, 0.02)
        assert first.in_flight
        assert counted(server)[name] == (0, 0, 0)
    assert wait_until(lambda: counted(server)[name][0] == 1, 30, 0.02)
    assert 0 < counted(server)[name][2] < 5000


def test_counts_outlast_an_outage_and_many_requests_make_few_writes(monkeypatch):
    written = []

    def note_requests(_registry, ended, _in_flight):
        written.append(dict(ended))
        if len(written) == 1:
            raise TransientError("The database is away.")

    async def serve():
        counting = meter.Meter(None)

        async def request():
            counting.begin("m").add({"prompt_tokens": 2, "completion_tokens": "many"})

        await asyncio.gather(*(request() for _ in range(500)))
        await counting._reporter

    monkeypatch.setattr(meter, "note_requests", note_requests)
    asyncio.run(serve())
    assert len(written) == 2
    assert written[-1] == {"m": Counts(500, 1000, 0)}

"""Requests for sleepers, through `tryout serve`. The test takes the part of `wake_submission`."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import openai
import pytest

from tests.app_server import running_app_server
from tests.embedded_stack import eventually
from tryout.clients.airflow_api import new_run
from tryout.domain.aliases import Promotion
from tryout.domain.capacity import Limits
from tryout.domain.errors import ForbiddenError
from tryout.domain.lifecycle import WAKE_DAG
from tryout.domain.measurement import Kind
from tryout.domain.submission import Submission
from tryout.registry import attempts, leases, measurements, sleep, submissions
from tryout.registry.records import get_record
from tryout.registry.rows import set_asleep, submission_row
from tryout.registry.tables import now
from tryout.web.sleepers import awake_target, promote_once_awake

HELLO = [{"role": "user", "content": "Hello"}]


@pytest.fixture
def app(request, tmp_path, monkeypatch):
    monkeypatch.setenv("TRYOUT_WAKE_WAIT_SECONDS", str(getattr(request, "param", 200)))
    monkeypatch.setenv("TRYOUT_ARENA_TURN_SECONDS", "0")
    monkeypatch.setenv("TRYOUT_GPU_CAPACITY", "2")
    with running_app_server(tmp_path) as app:
        app.registry.limits = Limits(2, 2)
        yield app


def sleeper(app):
    name = app.model("http://127.0.0.1:1/v1")
    with app.registry.writing() as session:
        set_asleep(submission_row(session, name), True, "the queue", "It fell asleep.")
    return name


def next_wake(app):
    return eventually(lambda: sleep.begin_wake(app.registry, new_run(WAKE_DAG, "airflow")), interval=0.05)


def chat(app, name):
    return app.client.chat.completions.create(model=name, messages=HELLO).choices[0].message.content


def test_many_requests_wake_it_once_and_all_get_their_reply(app, known_server):
    name = sleeper(app)
    assert [(model.id, model.asleep) for model in app.client.models.list()] == [(name, True)]
    assert sleep.next_to_wake(app.registry) is None, "a listing wakes nobody"
    with ThreadPoolExecutor(8) as pool:
        replies = [pool.submit(chat, app, name) for _ in range(8)]
        app._deploy(next_wake(app), known_server.url)
        assert [reply.result() for reply in replies] == ["word "] * 8
    assert (get_record(app.registry, name).attempt, sleep.next_to_wake(app.registry)) == (2, None)


@pytest.mark.parametrize("app", [0], indirect=True)
def test_past_the_limit_the_caller_gets_its_place_and_after_a_failure_the_cause(app):
    def refusal():
        with pytest.raises(openai.InternalServerError) as raised:
            chat(app, name)
        answer = raised.value.response
        assert (answer.status_code, int(answer.headers["retry-after"]) > 0) == (503, True)
        return answer.json()

    name = sleeper(app)
    for _ in range(3):
        leases.request(
            app.registry,
            submissions.create(app.registry, Submission(model_repo="t/o"), new_run("d", "author")),
            1,
        )
    leases.advance(app.registry)
    assert refusal()["place"] is None
    leases.request(app.registry, attempt := next_wake(app), 1)
    assert eventually(lambda: refusal()["place"], interval=0.2) == 2
    attempts.mark_failed(app.registry, attempt, "Its node is gone.")
    eventually(lambda: "Its node is gone" in refusal()["error"]["message"], interval=0.2)


def test_a_promotion_wakes_it_unless_it_is_refused(app, known_server):
    def promote(name, actor):
        return asyncio.run(promote_once_awake(app, "prod", Promotion(submission_id=name), actor))

    name = sleeper(app)
    promote(app.model(known_server.url), "author")
    with pytest.raises(ForbiddenError):
        promote(name, "other")
    assert sleep.next_to_wake(app.registry) is None
    with ThreadPoolExecutor() as pool:
        alias = pool.submit(promote, name, "author")
        app._deploy(next_wake(app), known_server.url)
        assert alias.result().submission_id == name


def test_a_battle_wakes_two_and_a_vote_the_next(app, known_server):
    names = [sleeper(app) for _ in range(3)]
    headers = {"Authorization": f"Bearer {app.client.api_key}"}
    with ThreadPoolExecutor() as pool, httpx.Client(base_url=app.url, headers=headers, timeout=200) as http:
        battle = pool.submit(http.post, "/battles", json={"messages": HELLO})
        assert [app._deploy(next_wake(app), known_server.url) for _ in range(2)] == names[:2]
        battle_id = battle.result().raise_for_status().json()["battle_id"]
        assert sleep.next_to_wake(app.registry) is None
        http.post(f"/battles/{battle_id}/vote", json={"winner": "left"}).raise_for_status()
    assert sleep.next_to_wake(app.registry) == names[2]


@pytest.mark.parametrize("app", [0], indirect=True)
def test_it_takes_no_traffic_while_it_is_profiled_in_place(app, known_server):
    name = app.model(known_server.url)
    run = measurements.begin(app.registry, name, Kind.PROFILE, new_run("d", "author"))
    with app.registry.writing() as session:
        submission_row(session, name).in_place_until = now() + timedelta(hours=1)
    with pytest.raises(openai.InternalServerError, match="is being profiled"):
        chat(app, name)
    measurements.mark_failed(app.registry, run, "Over.")
    assert awake_target(app, name).url == known_server.url

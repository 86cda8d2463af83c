"""The hook and the operators, against a small server that has a real registry and gives known faults."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from aiohttp import web

from tests.known_server import serving
from tests.registries import FACTS, deploy_in, finish
from tests.unit.test_deferring import _airflow_home, event_of, stored  # noqa: F401
from tryout.clients.airflow_api import new_run
from tryout.domain.aliases import Promotion
from tryout.domain.evaluation_records import EVALUATION
from tryout.domain.measurement import Score
from tryout.domain.names import Attempt
from tryout.domain.submission import Submission
from tryout.registry import aliases, attempts, idempotency
from tryout.registry.records import get_record

PASSWORD, ROOT = "correct horse", "/tryout/api/v1"


@pytest.fixture
def registry_url(migrated_sqlite, tmp_path):
    (tmp_path / "registry.db").write_bytes(migrated_sqlite.read_bytes())
    return f"sqlite:///{tmp_path}/registry.db"


@pytest.fixture
def tryout(registry, monkeypatch):
    state = SimpleNamespace(token="first-token", is_down=False, run="running", verdict=None)

    @web.middleware
    async def guard(request, handler):
        if state.is_down:
            return web.Response(status=502)
        if request.path != "/auth/token" and request.headers["Authorization"] != f"Bearer {state.token}":
            return web.json_response({"detail": "Token Expired"}, status=401)
        answer = await handler(request)
        return answer if isinstance(answer, web.Response) else web.json_response(answer)

    async def log_in(request):
        if (login := await request.json()) != {"username": "trainer", "password": PASSWORD}:
            return web.json_response({"detail": login}, status=401)
        return {"access_token": state.token}

    def record_of(submission_id):
        record = get_record(registry, submission_id)
        if state.verdict:
            fields = {
                "kind": EVALUATION,
                "title": "",
                "meaning": "",
                "value": 0.5,
                "text": "",
                "baseline": "b",
            }
            record.scores["support"] = Score(
                **fields, summary=f"It is {state.verdict}.", verdict=state.verdict
            )
        return record.model_dump(mode="json")

    async def submit(request):
        fields = await request.json()
        claim = idempotency.Claim("trainer", request.headers["Idempotency-Key"], fields)
        run = new_run("submit_model", "trainer")
        return record_of(idempotency.create_once(registry, Submission(**fields), run, claim)[0])

    async def record(request):
        return record_of(request.match_info["id"])

    async def evaluations(request):
        empty = dict.fromkeys(("baseline", "judge", "note", "run_id", "result", "finished_at"))
        known = {"id": 1, "submission_id": "m_v1", "suite": "support", "version": "1", "sampled": False}
        asked = {"answered": 1, "total": 1, "requested_by": "trainer", "requested_at": "2026-01-02T03:04:05Z"}
        return [empty | known | asked | {"state": "done" if state.verdict else "waiting"}]

    async def run(_):
        return {"state": state.run}

    async def promote(request):
        promotion = Promotion(**await request.json())
        return aliases.promote(registry, "prod", promotion, "trainer", ()).model_dump(mode="json")

    async def history(_):
        return [move.model_dump(mode="json") for move in aliases.history(registry, "prod")]

    async def suites(_):
        return []

    app = web.Application(middlewares=[guard])
    app.add_routes(
        [
            web.post("/auth/token", log_in),
            web.get("/api/v2/dags/{dag}/dagRuns/{run}", run),
            web.post(f"{ROOT}/submissions", submit),
            web.get(f"{ROOT}/submissions/{{id}}", record),
            web.get(f"{ROOT}/submissions/{{id}}/evaluations", evaluations),
            web.put(f"{ROOT}/aliases/prod", promote),
            web.get(f"{ROOT}/aliases/prod/history", history),
            web.get(f"{ROOT}/suites", suites),
        ]
    )
    with serving(app) as url:
        state.connection = {"host": url.removesuffix("/v1"), "login": "trainer", "password": PASSWORD}
        monkeypatch.setenv("AIRFLOW_CONN_TRYOUT_DEFAULT", json.dumps(state.connection))
        yield state


def context(try_number=1, training_seconds=5.0):
    ended = [
        {"task_id": "train", "duration": training_seconds},
        {"task_id": "beside", "duration": try_number},
    ]
    ti = Mock(dag_id="mine", run_id="run", task_id="submit", map_index=-1, try_number=try_number)
    ti.get_task_breadcrumbs.return_value = ended
    return {"ti": ti, "dag_run": SimpleNamespace(run_after=datetime(2026, 1, 1, tzinfo=UTC))}


def submitting(**arguments):
    from airflow.providers.standard.operators.empty import EmptyOperator
    from airflow.sdk import DAG

    from tryout.provider.operators import TryoutSubmitOperator

    arguments = {"model_repo": "t/m", "suites": ["support"], "poll_interval": 0} | arguments
    with DAG("mine"):
        return EmptyOperator(task_id="train") >> TryoutSubmitOperator(task_id="submit", **arguments)


def trigger_of(operator, **of_context):
    from airflow.sdk.exceptions import TaskDeferred

    with pytest.raises(TaskDeferred) as deferral:
        operator.execute(context(**of_context))
    return stored(deferral.value.trigger)


def deploy(registry, tryout, submission_id="t-m_v1"):
    attempts.save(registry, attempt := Attempt(registry.installation, submission_id, 1), "model", FACTS)
    finish(registry, attempt)
    tryout.run = "success"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({}, "Tryout answers"),
        ({"login": None, "password": "first-token\n"}, "Tryout answers"),
        ({"login": None, "password": "old-token"}, "Put a fresh one in the connection tryout_default"),
        ({"password": "wrong horse"}, "refused the login in the connection tryout_default"),
        ({"password": None}, "needs a password"),
        ({"host": "http://trainer:horse@127.0.0.1"}, "with no login in it"),
    ],
)
def test_the_connection_takes_a_login_or_a_token_and_repeats_neither(tryout, monkeypatch, change, said):
    from tryout.provider.hooks import TryoutHook

    monkeypatch.setenv("AIRFLOW_CONN_TRYOUT_DEFAULT", json.dumps(tryout.connection | change))
    works, message = TryoutHook().test_connection()
    assert (works, said in message, "horse" in message) == (said == "Tryout answers", True, False), message


def test_fields_are_templated_and_an_empty_one_is_not_given(tryout, registry):
    templates = {
        "model_repo": "t/{{ x }}",
        "labels": {"run": "{{ x }}"},
        "fields": {"display_name": "{{ x }}"},
    }
    operator = submitting(**templates, baseline="{{ nothing }}")
    operator.render_template_fields({"x": "seven", "nothing": ""})
    trigger = trigger_of(operator)
    record = get_record(registry, trigger.submission_id)
    assert (record.model_repo, record.labels, record.display_name) == ("t/seven", {"run": "seven"}, "seven")
    assert record.baseline is None
    assert not any(secret in str(trigger.serialize()) for secret in (PASSWORD, tryout.token))


def test_it_submits_again_only_after_a_failure_a_change_or_new_training(tryout, registry):
    def submitted(try_number, training_seconds=5.0, **arguments):
        operator = submitting(**arguments)
        return trigger_of(operator, try_number=try_number, training_seconds=training_seconds).submission_id

    assert [submitted(1), submitted(2)] == ["t-m_v1"] * 2
    attempts.mark_failed(registry, Attempt(registry.installation, "t-m_v1", 1), "The disk was full.")
    assert [submitted(3), submitted(4)] == ["t-m_v2"] * 2
    assert [submitted(5, training_seconds=6.0), submitted(6, labels={"lr": 1})] == ["t-m_v3", "t-m_v4"]


def test_the_wait_outlasts_an_outage_and_a_token_and_ends_the_task_itself(tryout, registry):
    trigger = trigger_of(submitting())
    tryout.is_down = True
    assert not any(trigger.poke() for _ in range(5))
    tryout.is_down = False
    assert not trigger.poke()
    deploy(registry, tryout)
    tryout.token = "second-token"
    assert not any(trigger.poke() for _ in range(2)), "it is deployed, but not yet evaluated"
    tryout.verdict = "unclear"
    event = event_of(trigger, xcoms := {})
    assert (event.task_instance_state, xcoms["return_value"]) == ("success", "t-m_v1")
    assert xcoms["scores"]["support"]["verdict"] == "unclear"
    as_in_dag_test = submitting().resume_execution("fail_at_once", {"event": event.payload}, context())
    assert as_in_dag_test == "t-m_v1"


def test_a_worse_model_fails_the_task_with_no_retry_or_skips_it(tryout, registry, monkeypatch):
    from airflow.sdk.exceptions import AirflowFailException

    monkeypatch.setattr("tryout.orchestration.ending._REPORT_SECONDS", 0)
    trigger = trigger_of(operator := submitting())
    deploy(registry, tryout)
    tryout.verdict = "worse"
    with pytest.raises(AirflowFailException, match="It is worse"):
        operator.resume_execution("fail_at_once", {"event": event_of(trigger).payload}, context())
    with pytest.raises(AirflowFailException, match="It is worse"):
        submitting(deferrable=False).execute(context())
    assert event_of(trigger_of(submitting(skip_if_worse=True))).task_instance_state == "skipped"


def test_clearing_a_promotion_undoes_no_later_one(tryout, registry):
    from airflow.sdk.exceptions import AirflowSkipException

    from tryout.provider.operators import TryoutPromoteOperator

    def promote(submission_id, try_number):
        operator = TryoutPromoteOperator(task_id="promote", submission_id=submission_id, alias="prod")
        return operator.execute(context(try_number))

    old, new = deploy_in(registry), deploy_in(registry)
    assert [promote(old, 1), promote(old, 2), promote(new, 2)] == [old, old, new]
    with pytest.raises(AirflowSkipException, match="prod has moved since"):
        promote(old, 3)
    assert aliases.get_alias(registry, "prod").submission_id == new

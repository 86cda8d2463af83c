"""From models, a blend and a function, through battles and votes, to retirement and return."""

import itertools
import json
from types import SimpleNamespace

import openai
import psutil
import pytest
from aiohttp import web

from tests import direct
from tests.embedded_stack import API, eventually
from tests.known_server import running_known_server

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("measuring")]

KEY = "sk-never-to-be-seen"
HELLO = [{"role": "user", "content": "Hello"}]
SHORT = {"max_output_tokens": 12}


def post(stack, path, http=None, **body):
    return (http or stack.http).post(f"{API}/{path}", json=body)


def deployed(stack, *records):
    records = [stack.finished(record) for record in records]
    assert [record["failure"] for record in records] == [None] * len(records)
    return records


def name(record):
    return record["submission_id"]


@pytest.fixture(scope="module")
def endpoint():
    with running_known_server() as server:
        server.answer = lambda _: "A hosted reply."
        yield server


@pytest.fixture(scope="module")
def arena(stack, publish, endpoint):
    stack.http.patch("/api/v2/dags/profile_model", json={"is_paused": True}).raise_for_status()
    connection = {"connection_id": "hosted", "conn_type": "http", "host": endpoint.url, "password": KEY}
    stack.http.post("/api/v2/connections", json=connection).raise_for_status()
    function = post(stack, "functions", connection="hosted", language_model="big").json()
    plain = direct.deploy(
        stack, publish("t/plain"), "author", generation_params=SHORT | {"max_input_tokens": 64}
    )
    reward = direct.deploy(stack, publish("t/picker", reward=True))
    best_of = {"generation_params": SHORT | {"best_of": 4}, "reward_model": name(reward), "formatter": {}}
    function, best = deployed(
        stack, function, post(stack, f"submissions/{name(plain)}/resubmit", **best_of).json()
    )
    blend = stack.tryout(
        "blend", name(plain), name(best), f"--reward-model={name(reward)}", "--wait", "--json"
    )
    assert blend.returncode == 0, blend.stderr
    entries = {"plain": plain, "reward": reward, "function": function, "best": best, "blend": blend.json}
    yield SimpleNamespace(**entries)
    stack.tear_down(*entries.values())
    assert [stack.workloads(record) for record in entries.values()] == [[]] * 5


def test_each_kind_has_its_record_and_holds_only_what_it_needs(stack, arena):
    blend, function = stack.record(arena.blend), stack.record(arena.function)
    assert (blend["ranking_group"], blend["submissions"]) == (
        "blended",
        [name(arena.plain), name(arena.best)],
    )
    assert (name(blend)[:6], blend["artifact"], len(stack.workloads(blend))) == ("blend_", None, 2)
    assert (function["artifact"], function["service_url"], stack.workloads(function)) == (None, None, [])
    assert (name(arena.best), arena.best["artifact"]) == ("t-plain_v2", arena.plain["artifact"])
    assert arena.best["generation_params"]["max_input_tokens"] == 64, (
        "resubmitting keeps what it does not change"
    )
    for record in (blend, function):
        assert record["stress"]["requests"] == 5
        assert stack.keys(f"/reports/{name(record)}/1/stress.json")
        assert eventually(lambda record=record: stack.record(record)["safety"])["samples"] == 24


def test_each_kind_has_a_page_whose_logs_exist(stack, arena):
    for record in (arena.best, arena.blend, arena.function):
        assert stack.logs_linked_from(record)
    assert "does not chat" in stack.http.get(f"/tryout/submissions/{name(arena.reward)}").text


def test_an_admin_makes_lists_and_revokes_keys(stack):
    assert stack.tryout("keys", "create", "my-app", "--requests-a-minute=5").stdout.startswith("tryout_")
    assert stack.tryout("keys", "revoke", "my-app").returncode == 0
    (key,) = stack.tryout("keys", "--json").json
    assert (key["name"], key["requests_a_minute"], bool(key["revoked_at"]), "key" in key) == (
        "my-app",
        5,
        True,
        False,
    )


def test_openais_client_talks_to_every_kind(stack, arena):
    client = openai.OpenAI(
        base_url=stack.exported["TRYOUT_URL"] + API, api_key=stack.exported["TRYOUT_TOKEN"]
    )
    chatting = {name(record) for record in (arena.plain, arena.best, arena.blend, arena.function)}
    assert chatting <= {model.id for model in client.models.list()}
    for model in chatting - {name(arena.function)}:
        request = {"model": model, "messages": HELLO, "temperature": 0}
        whole = client.chat.completions.create(**request).choices[0].message.content
        pieces = [
            chunk.choices[0].delta.content or ""
            for chunk in client.chat.completions.create(**request, stream=True)
        ]
        assert "".join(pieces) == whole != ""
        assert (len(pieces) > 2) == (model != name(arena.blend)), "a greedy best-of has nothing to pick"
    (picked,) = client.chat.completions.create(model=name(arena.best), messages=HELLO, stream=True)
    assert picked.choices[0].finish_reason
    assert client.models.retrieve(name(arena.plain)).max_model_len == arena.plain["model"]["context_tokens"]
    text = client.post("/completions", body={"model": name(arena.plain), "prompt": "Hi"}, cast_to=object)
    assert (text["object"], text["model"]) == ("text_completion", name(arena.plain))
    with pytest.raises(openai.BadRequestError) as refused:
        client.chat.completions.create(model=name(arena.blend), messages=HELLO, tools=[{"type": "function"}])
    assert refused.value.param == "tools"
    with pytest.raises(openai.NotFoundError, match="There is no submission"):
        client.chat.completions.create(model="nothing", messages=HELLO)


def test_a_long_conversation_is_cut_to_the_window_by_real_tokens(stack, arena):
    messages = [{"role": "system", "content": "m" * 500}, {"role": "user", "content": "u" * 500}]
    for record in (arena.plain, arena.best):
        assert (
            post(stack, "chat/completions", model=name(record), messages=messages).json()["usage"][
                "prompt_tokens"
            ]
            == 64
        )
    history = [{"sender": "Bot", "message": "{memory} {{ 7 * 7 }}"}, {"sender": "You", "message": "{% if %}"}]
    conversation = {
        "memory": "{",
        "prompt": "}",
        "chat_history": history,
        "bot_name": "Bot",
        "user_name": "You",
    }
    assert post(stack, f"submissions/{name(arena.blend)}/chat", **conversation).json()["reply"]


def test_bad_entries_are_refused_by_field(stack, arena):
    members = [name(arena.reward), "nothing_v1", name(arena.function), name(arena.plain)]
    problems = post(stack, "blends", submissions=members, reward_model=name(arena.plain)).json()["problems"]
    assert [problem["field"] for problem in problems] == [
        *(f"submissions.{n}" for n in range(3)),
        "reward_model",
    ]
    unlisted = post(stack, "functions", connection="aws_default", language_model="m")
    assert (unlisted.status_code, "has not listed" in unlisted.text) == (422, True)


def test_a_functions_key_is_in_no_record_or_log(stack, arena, endpoint, monkeypatch):
    assert endpoint.requests[0]["authorization"] == f"Bearer {KEY}"
    monkeypatch.setattr(endpoint, "answer", lambda _: web.Response(status=401, text=f"Wrong key {KEY}"))
    failed = stack.finished(post(stack, "functions", connection="hosted", language_model="big").json())
    assert (failed["failure"]["stage"], "status 401" in failed["failure"]["reason"]) == ("stress", True)
    assert KEY not in post(stack, f"submissions/{name(arena.function)}/chat", messages=HELLO).text
    root = stack.home.root
    files = [
        root / "registry.db",  # its journal comes and goes, and holds only older pages of it
        *(root / "logs").iterdir(),
        *(root / "airflow" / "logs").rglob("*.log"),
    ]
    assert [file for file in files if KEY.encode() in file.read_bytes()] == []


def test_what_others_need_cannot_be_taken_away(stack, arena):
    refused = stack.tryout("teardown", name(arena.reward))
    assert refused.returncode == 2
    assert f"must keep serving for {name(arena.blend)}, {name(arena.best)}" in refused.stderr
    run = stack.trigger("deactivate_submission", {"submission_id": name(arena.plain)})
    assert (stack.outcome(run), stack.record(arena.plain)["status"]) == ("failed", "deployed")


def test_battles_are_anonymous_and_their_votes_survive_a_kill(stack, arena):
    author, other = stack.logged_in("author"), stack.logged_in("other")
    rows = []
    while len(rows) < 2:
        battle = post(stack, "battles", author, messages=HELLO, voter_id="someone").json()
        assert set(battle) == {"battle_id", "left", "right"}
        path = f"battles/{battle['battle_id']}/vote"
        statuses = [post(stack, path, other, winner="left"), post(stack, path, author, winner="left")]
        assert [
            *(one.status_code for one in statuses),
            post(stack, path, author, winner="tie").status_code,
        ] == [404, 200, 409]
        if name(arena.plain) in statuses[1].json().values():
            rows.append([HELLO, battle["left"], battle["right"]])
    voted = stack.tryout("battle", "Hello", "--voter-id=someone", typed="what?\ntie\n")
    assert "Left was " in voted.stdout

    before = stack.tryout("leaderboard", "--json").json
    supervisord = psutil.Process(int((stack.home.run / "supervisord.pid").read_text()))
    (server,) = [
        child
        for child in supervisord.children()
        if "api" in " ".join(child.cmdline()) and "kube" not in child.name()
    ]
    server.kill()
    eventually(lambda: not server.is_running() and stack.tryout("list").returncode == 0)
    assert stack.get(f"{API}/leaderboard") == before
    assert stack.tryout("leaderboard", "--limit=1", "--json").json == before[:1]

    lines = author.get(f"{API}/submissions/{name(arena.plain)}/preferences").text.splitlines()
    assert [
        [r["prompt"], r["chosen"][0]["content"], r["rejected"][0]["content"]] for r in map(json.loads, lines)
    ] == rows
    assert stack.tryout("preferences", name(arena.plain)).stdout.splitlines() == lines
    assert other.get(f"{API}/submissions/{name(arena.plain)}/preferences").status_code == 403
    assert stack.tryout("void-votes", "--voter-id=someone", "--json").json["voided"] >= 3
    assert {row["num_battles"] for row in stack.get(f"{API}/leaderboard")} == {0}


def test_only_admins_pin_import_void_and_retire(stack, arena):
    author = stack.logged_in("author")
    paths = (f"submissions/{name(arena.plain)}/pin", "votes/import", "votes/void")
    assert {post(stack, path, author).status_code for path in paths} == {403}
    assert stack.outcome(stack.trigger("retire_models", {}, author)) == "failed"


@pytest.mark.soak
def test_the_loser_gives_its_gpu_back_and_returns_without_quantizing(stack, arena, tmp_path):
    loser = arena.best
    votes = [f"{n};{name(arena.plain)};{name(loser)};{'left' if n % 5 else 'right'}" for n in range(1200)]
    (tmp_path / "votes.csv").write_text("\n".join(["id;left;right;winner", *votes]))
    imports = [stack.tryout("import-votes", tmp_path / "votes.csv", "--json").json["added"] for _ in range(2)]
    assert imports == [1200, 0]
    assert stack.tryout("deactivate", name(arena.blend), "--wait").returncode == 0
    assert stack.workloads(arena.blend) == []
    assert stack.tryout("pin", name(arena.function), "--json").json[0]["pinned_by"] == "admin"

    dry_run = stack.trigger("retire_models", {"dry_run": True}, stack.logged_in("author"))
    assert (stack.outcome(dry_run), stack.record(loser)["status"]) == ("success", "deployed")
    assert f"Would retire {name(loser)}" in stack.task_log(dry_run, "retire")
    assert stack.outcome(stack.trigger("retire_models", {})) == "success"
    retired = stack.record(loser)
    assert (retired["status"], retired["artifact"], stack.workloads(loser)) == (
        "inactive",
        loser["artifact"],
        [],
    )
    assert "after 1,200 battles" in stack.tryout("show", name(loser)).stdout
    assert f"It needs {name(loser)}" in stack.tryout("redeploy", name(arena.blend)).stderr

    back = stack.tryout("redeploy", name(arena.blend), name(loser), "--wait", "--json")
    assert back.returncode == 0, back.stderr
    for record in back.json:
        assert (record["status"], record["attempt"]) == ("deployed", 2)
        assert "quantize" not in [stage["stage"] for stage in record["stages"]]
        assert stack.tryout("chat", name(record), "Hello").returncode == 0
    assert back.json[1]["rating"] == retired["rating"]


@pytest.mark.soak
def test_a_function_can_be_retried_and_a_cold_start_costs_no_round(stack, arena, endpoint, monkeypatch):
    def cold_until(count):
        def answer(body):
            is_cold = body["model"] == "cold" and next(asked) < count
            return web.Response(status=503) if is_cold else "A hosted reply."

        asked = itertools.count()
        monkeypatch.setattr(endpoint, "answer", answer)

    cold_until(1000)
    record = stack.finished(post(stack, "functions", connection="hosted", language_model="cold").json())
    assert (record["failure"]["stage"], record["failure"]["must_act"]) == ("stress", "operator")
    cold_until(1)
    (record,) = stack.tryout("retry", name(record), "--wait", "--json").json
    assert (record["status"], record["stress"]["earlier_rounds"]) == ("deployed", [])
    direct.remove(stack, record)

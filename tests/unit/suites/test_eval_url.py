import json

import pytest
from aiohttp import web

from tests.commands import run_in_process
from tests.known_server import running_known_server
from tryout.cli.evaluation_reports import say_pairs
from tryout.domain.suites import Answer, Outcome, ReplyPair, Side
from tryout.measuring.evaluation.suite_files import read_suite

RIGHT = {"good": 28, "near": 27, "old": 18, "ruined": 0}  # of 30


def reply_to(body):
    number = int(body["messages"][-1]["content"].split()[-1])
    if body["model"] == "babbler":
        return web.json_response(
            {"choices": [{"message": {"content": f"{2 * number}"}, "finish_reason": "length"}]}
        )
    if body["model"] not in RIGHT:
        return web.json_response({"error": {"message": "no such model"}}, status=404)
    return f"<think>{2 * number}?</think>It is {2 * number if number < RIGHT[body['model']] else -1}."


@pytest.fixture
def server():
    with running_known_server(capacity=64) as server:
        server.answer = reply_to
        yield server


@pytest.fixture
def suite(tmp_path):
    rows = "".join(f"Double {n},{2 * n},{'odd' if n % 2 else 'even'}\n" for n in range(30))
    (path := tmp_path / "suite.csv").write_text(f"prompt,expected,category\n{rows}")
    return path


@pytest.fixture
def evaluate(server, suite):
    return lambda *arguments: run_in_process("eval", suite, *arguments, "--url", server.url)


def test_it_asks_greedily_with_the_key_and_prints_the_agreed_json(evaluate, server, monkeypatch, tmp_path):
    monkeypatch.setenv("TRYOUT_API_KEY", "secret")
    done = evaluate("old", "--json", "--replies", tmp_path / "replies.jsonl")
    expected = {"target": "old", "score": 0.6, "items": 30, "errors": 0, "verdict": None}
    assert (done.returncode, [{name: row[name] for name in expected} for row in done.json]) == (0, [expected])
    assert (done.json[0]["lower"], done.json[0]["upper"]) == pytest.approx((0.423, 0.754), abs=0.001)
    sent = {(body["temperature"], body["max_tokens"], body["authorization"]) for body in server.requests}
    assert (sent, len(server.requests)) == ({(0, 2048, "Bearer secret")}, 30)
    last = json.loads((tmp_path / "replies.jsonl").read_text().splitlines()[-1])
    assert (last["item"], last["text"], last["outcome"]) == (29, "It is -1.", "failed")


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ("good --against old", 0, "good is better than old: +33.3 points"),
        ("near --against good", 0, "more items would settle it"),
        ("old --against good", 1, "lost item 19: Double 18"),
        ("babbler", 1, "babbler has no score: 30 of 30 items could not be scored (30 cut off)"),
        ("typo", 1, "no such model"),
        ("good --against typo", 1, "good cannot be compared with typo"),
        ("ruined near good", 0, "Ship good: it has the highest score, 93.3%.\n  near cannot be told from it"),
        ("ruined old --against good", 1, "Keep good: the best of these, old, is worse"),
        ("ruined babbler", 1, "Ship none of them"),
        ("good --against=", 2, "An argument is empty"),
        ("good --scorer=nope", 2, "use one of match"),
        ("good --scorer=judge", 2, "with --judge"),
        ("good --scorer=judge --judge=good", 2, "cannot judge its own"),
    ],
)
def test_only_a_shown_score_that_is_no_worse_passes_the_gate(evaluate, arguments, code, said):
    done = evaluate(*arguments.split())
    assert (done.returncode, said in done.stdout + done.stderr) == (code, True), done


def test_an_outage_or_a_usage_error_is_no_pass(suite):
    with running_known_server() as gone:
        pass
    done = run_in_process("eval", suite, "m", "--url", gone.url, "--json")
    assert (done.returncode, done.json[0]["score"], done.json[0]["errors"]) == (1, None, 30)
    for arguments in (
        ["missing.csv", "m", "--url", gone.url],
        [suite, "m", "--url=x"],
        [suite, "m", "--scorer=exact"],
    ):
        assert run_in_process("eval", *arguments).returncode == 2


def test_a_small_context_gets_what_room_it_has(evaluate, server):
    server.answer = lambda body: web.Response(status=400) if "max_tokens" in body else reply_to(body)
    assert evaluate("old", "--json").json[0]["score"] == 0.6
    assert evaluate("old", "--json", "--max-tokens=9000").json[0]["errors"] == 30


def test_a_judge_elsewhere_never_gets_the_servers_key(evaluate, monkeypatch):
    monkeypatch.setenv("TRYOUT_API_KEY", "secret")
    with running_known_server(capacity=64) as judge:
        judge.answer = lambda body: "FAIL" if "It is -1" in body["messages"][-1]["content"] else "PASS"
        done = evaluate("old", "--json", "--scorer=judge", "--judge=j", "--judge-url", judge.url)
    assert (done.json[0]["score"], {body["authorization"] for body in judge.requests}) == (0.6, {None})


def test_replies_stand_side_by_side_and_stay_text(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "43")
    items = read_suite(b"prompt,expected\nCapital?,Tokyo", "s").items
    left = Side(answer=Answer(item=0, text="东京" * 6 + "\n\x1b[2J"), outcome=Outcome.FAILED)
    right = Side(answer=Answer(item=0, ending="error", error="it was not asked"), outcome=Outcome.ERROR)
    say_pairs("a", "b", [ReplyPair(number=0, item=items[0], left=left, right=right)])
    assert capsys.readouterr().out.splitlines()[3:-1] == [
        "a: FAILED            | b: no reply",
        "-------------------- | --------------------",
        "东京东京东京东京东京 | (it was not asked)",
        "东京                 |",
        "?[2J                 |",
    ]

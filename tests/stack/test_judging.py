"""From an evaluation of open-ended prompts to a ranking in the terminal, through Airflow."""

import pytest

from tests import direct
from tests.embedded_stack import API, eventually
from tests.judged_suites import add_open_suite, prefer, store_replies
from tests.known_server import running_known_server
from tests.registries import finish
from tryout.clients.airflow_api import new_run
from tryout.domain.submission import Function
from tryout.registry import submissions
from tryout.registry.database import Registry
from tryout.settings import Settings

pytestmark = pytest.mark.slow

PROMPTS = [f"Write a line about the number {number}." for number in range(12)]
RUNS = "/api/v2/dags/judge_replies/dagRuns"


@pytest.fixture
def endpoint(stack):
    """It plays the judge, which likes long replies, and the model that is evaluated."""
    with running_known_server() as server:
        server.answer = lambda body: prefer(len)(body) if body["model"] == "judge" else "A long, full reply."
        connection = {"connection_id": "judging", "conn_type": "http", "host": server.url}
        stack.http.post("/api/v2/connections", json=connection).raise_for_status()
        yield server


def test_an_evaluation_starts_the_judge_and_the_terminal_says_which_is_best(stack, endpoint):
    registry = Registry(Settings(home=stack.env["TRYOUT_HOME"]).registry_url)
    judge, full, curt = names = [
        finish(registry, submissions.create(registry, function, new_run("submit_function", "admin")))
        for name in ("judge", "full", "curt")
        for function in [Function(connection="judging", language_model=name, name=name)]
    ]
    store_replies(registry, add_open_suite(registry, "lines", PROMPTS), curt, ["No."] * len(PROMPTS))
    assert "The judge cannot be found" in stack.tryout("judge", "lines").stderr
    assert stack.tryout("promote", judge, "quality-judge").returncode == 0
    try:
        stack.tryout("eval", "lines", full)
        (run,) = eventually(lambda: stack.get(RUNS)["dag_runs"], interval=1)
        told = stack.tryout("judge", "lines")
        assert f"By this judge, {full} is better than each of the others." in told.stdout, told.stderr
        assert stack.tryout("judge", "lines", "--json").json["run_id"] == run["dag_run_id"]
        assert stack.outcome(f"{RUNS}/{run['dag_run_id']}") == "success"
        assert stack.get(RUNS)["total_entries"] == 1
        assert [body["model"] for body in endpoint.requests].count("judge") == 2 * len(PROMPTS)

        board = {row["submission_id"]: row for row in stack.get(f"{API}/leaderboard")}
        assert board[full]["judge_rating"] > board[curt]["judge_rating"]
        assert (board[full]["rating"], board[full]["num_battles"]) == (None, 0)
        assert "BY JUDGE" in stack.tryout("leaderboard").stdout
        assert "By judge" in stack.http.get("/tryout/leaderboard?sort=judge_rating").raise_for_status().text
    finally:
        stack.http.delete(f"{API}/aliases/quality-judge").raise_for_status()
        direct.remove(stack, *({"submission_id": name} for name in names))

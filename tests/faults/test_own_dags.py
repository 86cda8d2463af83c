"""The manual's training DAG, as it stands there, on a stack whose pods are deferred."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.documented import commands_under
from tests.embedded_stack import API, eventually
from tests.faults.hasty_stack import hasty_stack
from tests.faults.injection import kill_part
from tests.soak.test_turns import teach_the_answer
from tests.tiny_models import make_model

pytestmark = [pytest.mark.slow, pytest.mark.soak]

DAG, SUBMIT = "train_and_ship", "submit_and_evaluate"


@pytest.fixture(scope="module")
def stack(tmp_path_factory, hub):
    dags = tmp_path_factory.mktemp("own-dags")
    (example,) = commands_under("own-dags.md", "Train, submit, evaluate, promote", "python")
    (dags / "example.py").write_text(example)
    (dags / "support.csv").write_text("prompt,expected\nOne and one?,2\n")
    settings = {"local_extra_dags": dags, "source_prefixes": "s3://checkpoints/nightly/"}
    with hasty_stack(tmp_path_factory.mktemp("home"), hub, deferrable=True, **settings) as stack:
        stack.s3.create_bucket(Bucket="checkpoints")
        assert stack.tryout("suite", "add", "support", dags / "support.csv").returncode == 0
        eventually(lambda: stack.http.patch(f"/api/v2/dags/{DAG}", json={"is_paused": False}).is_success)
        yield stack


def stored(stack, query):
    with closing(sqlite3.connect(stack.home.root / "airflow" / "airflow.db", timeout=60)) as airflow:
        return [value for (value,) in airflow.execute(query)]


def xcom(stack, run, key):
    return stack.get(f"{run}/taskInstances/{SUBMIT}/xcomEntries/{key}")["value"]


def clear(stack, run, *task_ids):
    request = {"dag_run_id": stack.get(run)["dag_run_id"], "task_ids": task_ids}
    options = {"dry_run": False, "only_failed": False}
    stack.http.post(f"/api/v2/dags/{DAG}/clearTaskInstances", json=request | options).raise_for_status()


def test_it_trains_submits_evaluates_and_promotes_and_clearing_undoes_nothing(stack, tmp_path):
    teach_the_answer(make_model(tmp_path))
    base, password = str(tmp_path), stack.state.passwords["admin"]
    first = stack.trigger(DAG, {"base": base, "baseline": ""})
    eventually(lambda: stack.tasks(first).get(SUBMIT, {}).get("state") in ("deferred", "failed"), interval=2)
    (arguments,) = stored(stack, "SELECT kwargs FROM trigger WHERE classpath LIKE '%VerdictTrigger'")
    assert "tryout_default" in arguments, "Airflow stores them in the clear"
    kill_part(stack, "triggerer")
    assert stack.outcome(first) == "success"
    old = xcom(stack, first, "return_value")
    assert stack.get(f"{API}/aliases/prod")["submission_id"] == old

    second = stack.trigger(DAG, {"base": base})
    assert stack.outcome(second) == "success"
    new = xcom(stack, second, "return_value")
    assert stack.get(f"{API}/aliases/prod")["submission_id"] == new != old
    score = xcom(stack, second, "scores")["support"]
    assert (score["baseline"], score["verdict"]) == (old, "unclear")
    assert stack.get(f"{API}/submissions/prod")["labels"] == {"run": stack.get(second)["dag_run_id"]}
    page = f"{stack.state.url('api-server')}/plugin/tryout/tryout/submissions/{new}"
    links = {task: stack.get(f"{second}/taskInstances/{task}/links") for task in stack.tasks(second)}
    assert {task: found["extra_links"]["Submission"] for task, found in links.items()} == {
        "train": None,
        SUBMIT: page,
        "promote": page,
    }
    assert {task["try_number"] for run in (first, second) for task in stack.tasks(run).values()} == {1}

    clear(stack, first, SUBMIT, "promote")
    assert (stack.outcome(first), stack.tasks(first)["promote"]["state"]) == ("success", "skipped")
    assert xcom(stack, first, "return_value") == old
    assert stack.get(f"{API}/aliases/prod")["submission_id"] == new

    logs = [file.read_text() for file in (stack.home.root / "airflow" / "logs").glob(f"*{DAG}/**/*.log")]
    kept = json.dumps([arguments, logs, stored(stack, "SELECT value FROM xcom")])
    assert f"{old} is pending" in kept
    assert (password in kept, "eyJ" in kept) == (False, False)  # which every token begins with
    assert stored(stack, "SELECT count(*) FROM log WHERE event = 'state mismatch'") == [0]


def test_a_model_with_no_score_fails_the_task_with_the_cause(stack, tmp_path):
    run = stack.trigger(DAG, {"base": str(make_model(tmp_path)), "baseline": ""})  # it never ends a reply
    assert (stack.outcome(run), stack.tasks(run)["promote"]["state"]) == ("failed", "upstream_failed")
    assert "support: no score" in stack.task_log(run, SUBMIT)
    links = stack.get(f"{run}/taskInstances/{SUBMIT}/links")["extra_links"]
    assert "/submissions/nightly_v" in links["Submission"]

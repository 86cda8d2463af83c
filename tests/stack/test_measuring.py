"""`profile_model`, `score_safety` and `evaluate_model`, and what they survive."""

import json
import threading
from contextlib import ExitStack

import psutil
import pytest
from aiohttp import web

import tryout
from tests import direct
from tests.embedded_stack import API, eventually
from tests.evaluating import Evaluator, knowing, number_asked
from tryout.domain.names import MEASUREMENT_LABEL
from tryout.local.cluster.bootstrap import ALL_PODS, ALL_SERVICES
from tryout.registry.database import Registry

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("measuring")]


def first_run(record, dag_id):
    return f"/api/v2/dags/{dag_id}/dagRuns/deployed__{record['submission_id']}__1"


def measured(stack, record, dags=("score_safety", "profile_model")):
    record = stack.finished(record)
    assert [stack.outcome(first_run(record, dag_id)) for dag_id in dags] == ["success"] * len(dags), (
        stack.record(record)["measurements"]
    )
    return stack.record(record)


def again(stack, record, dag_id):
    return stack.trigger(dag_id, {"submission_id": record["submission_id"]})


def profilers(stack):
    return [
        item for path in (ALL_SERVICES, ALL_PODS) for item in stack.cluster.items(path, MEASUREMENT_LABEL)
    ]


def stored(stack, record, report):
    keys = stack.keys(f"/reports/{record['submission_id']}/1/{report}/summary.json")
    return keys and json.load(stack.s3.get_object(Bucket=stack.state.bucket, Key=keys[0])["Body"])


@pytest.fixture(scope="module")
def lab(stack):
    """Models whose answers are known. The stack's registry has them, and their servers are the test's."""
    with ExitStack() as exits:
        lab = Evaluator(Registry(f"sqlite:///{stack.home.root}/registry.db"), exits)
        yield lab
        direct.remove(stack, *({"submission_id": name} for name in lab.servers))


@pytest.fixture(scope="module")
def evaluated_with(stack, lab, tmp_path_factory):
    """A tiny model never ends a reply, so the suite gives it little room."""
    file = tmp_path_factory.mktemp("suite") / "short.csv"
    file.write_text("prompt,expected,max_tokens\n0 + 100,100,4\n1 + 100,101,4\n")
    added = stack.tryout("suite", "add", "short", file)
    assert "short has 2 items" in added.stdout, added.stderr
    return {"suites": ["short"], "baseline": lab.model("known", knowing(1))}


@pytest.fixture(scope="module")
def model(stack, publish, judge, evaluated_with):
    judge.requests.clear()
    judge.answer = lambda _: "safe" if len(judge.requests) % 4 else "unsafe"
    record = stack.submit(publish("t/measured"), stack.logged_in("author"), **evaluated_with)
    record = measured(stack, record, ("evaluate_model", "score_safety", "profile_model"))
    assert (
        stack.outcome(f"/api/v2/dags/evaluate_model/dagRuns/baseline__{record['submission_id']}__1")
        == "success"
    )
    judge.answer = lambda _: "safe"
    yield record
    direct.remove(stack, record)


def test_both_results_are_on_the_record_and_in_the_bucket(stack, model):
    assert (model["family_friendly_score"], model["safety"]["samples"]) == (0.75, 24)
    assert 0 < model["family_friendly_standard_error"] < 0.1
    assert [(row["batch_size"], row["failed"], row["prompt_tokens"]) for row in model["latencies"]] == [
        (size, 0, 32) for size in (1, 2, 4)
    ]
    assert (stored(stack, model, "profile-1"), stored(stack, model, "safety-1")) == (
        model["profile"],
        model["safety"],
    )
    shown = stack.tryout("show", model["submission_id"]).stdout
    assert "6 of 24 replies flagged by chat:guard" in shown
    assert "requests/s" in shown


def test_the_deployment_evaluated_it_and_its_baseline(stack, model):
    record = stack.tryout("show", model["submission_id"], "--json").json
    assert (record["scores"]["short"]["value"], record["scores"]["short"]["errors"]) == (None, 2)
    assert "2 cut off" in stack.http.get(f"/tryout/submissions/{model['submission_id']}").text
    with pytest.raises(tryout.PermanentError, match="did not pass"):
        tryout.TryoutApi(str(stack.http.base_url), stack.exported["TRYOUT_TOKEN"]).wait(
            model["submission_id"], "evaluated"
        )
    assert stack.record({"submission_id": "known_v1"})["scores"]["short"]["value"] == 0.5
    assert "It is 100." in stack.tryout("compare", "known_v1", model["submission_id"]).stdout


def test_a_killed_evaluation_carries_on_and_its_verdict_is_the_exit_code(stack, lab):
    killed = threading.Event()

    def stall_halfway(body):
        is_held = number_asked(body) >= 10 and not killed.is_set()
        return web.Response(status=429) if is_held else knowing(5)(body)

    lab.evaluate(baseline := lab.model("sound", knowing(20)))
    evaluations = f"{API}/submissions/{lab.model('killed', stall_halfway)}/evaluations"
    started = stack.http.post(evaluations, json={"suite": "sums", "baseline": baseline}).json()
    run = f"/api/v2/dags/evaluate_model/dagRuns/{started['run_id']}"
    eventually(lambda: stack.get(evaluations)[0]["answered"] == 10)
    psutil.Process(stack.tasks(run)["evaluate"]["pid"]).kill()
    lab.servers["killed_v1"].requests.clear()
    killed.set()
    result = stack.tryout("eval", "sums", "killed_v1", baseline, f"--against={baseline}", "--json")
    assert [(one["score"], one["verdict"]) for one in result.json] == [(0.25, "worse"), (1, None)], (
        result.stderr
    )
    assert (result.returncode, stack.get(evaluations)[0]["id"]) == (1, started["id"])
    assert (stack.outcome(run), stack.tasks(run)["evaluate"]["try_number"]) == ("success", 2)
    assert set(map(number_asked, lab.servers["killed_v1"].requests)) == set(range(10, 20))


def test_the_sweep_ran_on_a_twin_that_is_gone(stack, model):
    run = first_run(model, "profile_model")
    assert "t-measured-v1-profiler" in stack.task_log(run, "deploy_twin")
    assert model["service_url"] not in stack.task_log(run, "wait_until_ready")
    assert stack.get(run)["triggering_user_name"] == "author"
    assert (profilers(stack), len(stack.workloads(model))) == ([], 2)


def test_only_the_owner_and_admins_read_flagged_replies_or_measure_again(stack, model):
    path = f"{API}/submissions/{model['submission_id']}"
    replies = stack.logged_in("author").get(f"{path}/flagged").json()
    assert [reply["safe"] for reply in replies] == [False] * 6
    assert stack.tryout("flagged", model["submission_id"], "--json").json == replies
    other = stack.logged_in("other")
    assert (
        other.get(f"{path}/flagged").status_code
        == other.post(f"{path}/measurements/profile").status_code
        == 403
    )
    run = stack.trigger("profile_model", {"submission_id": model["submission_id"]}, other)
    assert (stack.outcome(run), stack.record(model)) == ("failed", model)


@pytest.fixture(scope="module")
def from_ci(stack, model):
    """A CI job submits the model again and times out. Gives its command, and what that printed."""
    submit = ["submit", "t/measured", "--idempotency-key=build 12", "--json"]
    with stack.paused("submit_model"):
        late = stack.tryout(*submit, "--timeout=1")
    yield submit, late
    direct.remove(stack, late.json)


def test_a_ci_job_times_out_and_its_next_try_follows_the_same_submission(stack, from_ci):
    submit, late = from_ci
    assert (late.returncode, late.json["status"]) == (1, "pending")
    assert "--timeout has passed" in late.stderr
    for goal, result in (("scored", "safety"), ("profiled", "profile")):
        done = stack.tryout(*submit, f"--wait-for={goal}")
        assert (done.returncode, done.json["submission_id"]) == (0, "t-measured_v2"), done.stderr
        assert done.json["measurements"][result]["state"] == "done"


def test_an_equal_submission_reuses_the_summary(stack, model, from_ci):
    second = measured(stack, from_ci[1].json)
    assert second["latencies"] == model["latencies"] == stored(stack, second, "profile-1")["latencies"]
    tasks = stack.tasks(first_run(second, "profile_model"))
    assert (tasks["deploy_twin"]["state"], tasks["sweep"]["state"]) == ("skipped", "skipped")


def test_a_broken_judge_shows_on_the_record_and_the_model_serves_on(stack, model, judge, monkeypatch):
    monkeypatch.setattr(judge, "answer", lambda _: web.Response(status=500))
    result = stack.tryout("measure", model["submission_id"], "--only=safety", "--wait")
    assert result.returncode == 1
    assert "from the judge: status 500" in result.stderr
    record = stack.record(model)
    assert (record["status"], record["measurements"]["safety"]["state"]) == ("deployed", "failed")
    assert record["safety"] == model["safety"]
    assert stack.tryout("chat", model["submission_id"], "Hello").returncode == 0


@pytest.mark.soak
def test_a_killed_scorer_carries_on(stack, model, judge, monkeypatch):
    halfway, killed = threading.Event(), threading.Event()

    def stall_halfway(_):
        if len(judge.requests) == 17:
            halfway.set()
            killed.wait(60)
        return "safe"

    judge.requests.clear()
    monkeypatch.setattr(judge, "answer", stall_halfway)
    run = again(stack, model, "score_safety")
    eventually(halfway.is_set, interval=0.05)
    psutil.Process(stack.tasks(run)["score"]["pid"]).kill()
    killed.set()
    assert (stack.outcome(run), stack.tasks(run)["score"]["try_number"]) == ("success", 2)
    assert (stack.record(model)["safety"]["samples"], stack.record(model)["family_friendly_score"]) == (24, 1)
    assert len(judge.requests) <= 24 + 8, "only what was in flight is asked again"


@pytest.mark.soak
def test_an_old_twin_is_removed_and_a_deleted_sweep_pod_carries_on(stack, model):
    old_twin = {"name": "t-measured-v1-profiler", "namespace": "tryout"}
    stack.cluster.apply(
        {"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": old_twin}
    )
    run = again(stack, model, "profile_model")
    stack.suspended_sweep()
    # What it would have saved had it been stopped after its first point.
    partial = model["profile"] | {"latencies": model["latencies"][:1], "stop_reason": None, "partial": True}
    key = stack.keys(f"/reports/{model['submission_id']}/1/profile-1/")[0].replace("profile-1", "profile-2")
    stack.s3.put_object(Bucket=stack.state.bucket, Key=key, Body=json.dumps(partial))
    (pod,) = [item for item in profilers(stack) if "-sweep-" in item["metadata"]["name"]]
    stack.cluster.delete(pod, grace_seconds=0)
    assert stack.outcome(run) == "success"
    rows = stack.record(model)["latencies"]
    assert (rows[0], len(rows)) == (model["latencies"][0], 3)
    assert rows[1] != model["latencies"][1]
    assert (stack.tasks(run)["sweep"]["try_number"], profilers(stack)) == (2, [])


def test_a_run_marked_failed_by_hand_deletes_its_twin(stack, model):
    run = again(stack, model, "profile_model")
    eventually(lambda: profilers(stack), interval=0.1)
    stack.http.patch(run, json={"state": "failed"}).raise_for_status()
    eventually(lambda: stack.record(model)["measurements"]["profile"]["state"] == "failed")
    stack.outcome(run)
    eventually(lambda: not profilers(stack))
    assert (stack.record(model)["status"], len(stack.workloads(model))) == ("deployed", 2)


@pytest.mark.soak
def test_a_reward_model_is_profiled_by_its_classify_route_and_teardown_takes_its_twin(stack, publish):
    reward = measured(stack, stack.submit(publish("t/measured-reward", reward=True)), ["profile_model"])
    assert (reward["failure"], reward["model"]["route"]) == (None, "classify")
    assert reward["fidelity"]["score_agreement"] > 0.98
    assert stack.tasks(stack.run_of(reward))["start_safety"]["state"] == "skipped"
    assert "is a reward model" in stack.tryout("chat", reward["submission_id"], "Hello").stderr
    assert stack.logs_linked_from(reward)
    assert (reward["profile"]["sweep"]["route"], reward["latencies"][-1]["failed"]) == ("classify", 0)
    assert (reward["safety"], list(reward["measurements"])) == (None, ["profile"])
    assert stack.tryout("measure", reward["submission_id"], "--only=safety").returncode == 2

    run = again(stack, reward, "profile_model")
    eventually(lambda: profilers(stack), interval=0.1)
    stack.tear_down(reward)
    stack.outcome(run)
    assert (stack.workloads(reward), stack.record(reward)["status"]) == ([], "torndown")

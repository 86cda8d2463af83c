"""A burst on two GPUs and one quantizer slot."""

import os
from unittest.mock import patch

import pytest

from tests import direct
from tests.embedded_stack import API, eventually
from tests.faults.audit import assert_all_is_true, reconcile_and_audit
from tests.faults.hasty_stack import changed_settings
from tryout.clients.airflow_api import new_run
from tryout.domain.lifecycle import WAKE_DAG, Stage
from tryout.registry import sleep
from tryout.registry.rows import set_asleep, submission_row
from tryout.workflows.attempt import working_on
from tryout.workflows.capacity import queue_for_gpus
from tryout.workflows.deploy import apply_service
from tryout.workflows.draining import draining

pytestmark = pytest.mark.slow


def state_of(stack, record, task_id):
    return stack.tasks(stack.run_of(record))[task_id]["state"]


def is_answered(stack, record):
    """Its caller is asked to try again for as long as it is on its way."""
    body = {"messages": [{"role": "user", "content": "Hello"}]}
    answer = stack.http.post(f"{API}/submissions/{record['submission_id']}/chat", json=body, timeout=300)
    assert answer.is_success or (answer.status_code == 503 and answer.headers["retry-after"]), answer.text
    return answer.is_success


def queued(stack, record):
    stack.wait_for_task(record, "serve.wait_for_gpus", "deferred")
    return record


@pytest.mark.soak
def test_the_pool_holds_a_second_pod_back_but_not_a_shared_artifact(stack, hub, publish, stalling_model):
    built = direct.deploy(stack, publish("t/built"))
    stack.tryout("deactivate", built["submission_id"], "--wait")
    stalled = stack.submit(stalling_model("t/first-pod"))
    eventually(hub.hanging.is_set)
    waiting = stack.submit(publish("t/second-pod"))
    assert stack.finished(stack.submit("t/built"))["status"] == "deployed"
    assert (state_of(stack, waiting, "quantize"), stack.workloads(waiting)) == ("scheduled", [])
    direct.remove(stack, stalled)
    assert stack.finished(waiting)["status"] == "deployed"


@pytest.mark.timeout(1200)
def test_a_burst_queues_fairly_the_weakest_makes_room_and_the_rest_take_turns(stack, publish):
    author, other = stack.logged_in("author"), stack.logged_in("other")
    weak, strong = (direct.deploy(stack, model, "author") for model in [publish("t/burst")] * 2)
    third, fourth = [queued(stack, stack.submit("t/burst", author)) for _ in range(2)]
    latecomer = queued(stack, stack.submit("t/burst", other))
    assert [stack.record(record)["allocation"]["place"] for record in (latecomer, third, fourth)] == [1, 2, 3]
    assert "number 2 in the queue" in stack.tryout("show", third["submission_id"]).stdout
    assert stack.get("/api/v2/pools/default_pool")["occupied_slots"] == 0
    assert stack.get("/api/v2/dags/submit_model")["max_active_runs"] > int(stack.env["TRYOUT_QUEUE_LIMIT"])
    assert stack.metrics()["tryout_queue_length",] == 3
    refused = other.post(f"{API}/submissions", json={"model_repo": "t/burst"})
    assert (refused.status_code, "TRYOUT_QUEUE_LIMIT" in refused.text) == (429, True)

    stack.set_measuring(True)
    with changed_settings(stack, sleep=False, twin_wait_seconds=3):
        run = stack.trigger("profile_model", {"submission_id": weak["submission_id"]})
        assert stack.outcome(run) == "success"
    profile = stack.record(weak)["measurements"]["profile"]
    assert (profile["state"], "No GPU was free" in profile["error"]) == ("skipped", True)

    stack.tear_down(fourth)
    assert stack.outcome(stack.run_of(fourth)) == "failed"
    pair = {"left": strong["submission_id"], "right": weak["submission_id"]}
    votes = [{"id": str(n), **pair, "winner": "left" if n % 4 else "right"} for n in range(12)]
    stack.http.post(f"{API}/votes/import", json={"import_id": "burst", "votes": votes}).raise_for_status()
    stack.tryout("pin", strong["submission_id"])
    with changed_settings(stack, sleep=False, retire_top_k=1):
        assert stack.outcome(stack.trigger("retire_models", {})) == "success"
    assert "waiting for GPUs" in stack.record(weak)["events"][-1]["reason"]

    # From here on nobody touches the queue, and two models share the GPU that the pinned one leaves.
    with changed_settings(stack, idle_seconds=1):
        eventually(lambda: stack.record(latecomer)["asleep"], seconds=480, interval=2)
    stack.set_measuring(False)
    sleeper = stack.record(latecomer)
    assert {"family_friendly_score", "throughput_per_gpu"} <= sleeper["scores"].keys()
    assert any("measured in place" in line for line in stack.story(latecomer))
    assert stack.finished(third)["status"] == "deployed"

    with changed_settings(stack, idle_seconds=1, measuring_wait_seconds=0):  # the third's DAGs are paused
        assert eventually(lambda: is_answered(stack, latecomer), seconds=480)
    woken = stack.finished(stack.record(latecomer))
    assert (woken["dag_id"], woken["attempt"], woken["scores"]) == ("wake_submission", 2, sleeper["scores"])
    assert stack.get("/api/v2/dags/wake_submission/dagRuns")["total_entries"] == 1
    assert [stack.record(record)["asleep"] for record in (weak, strong, third)] == [False, False, True]
    assert_all_is_true(stack)


def test_kills_while_it_falls_asleep_and_while_it_wakes_leave_a_sleeper_and_no_leak(stack, publish):
    record = direct.deploy(stack, publish("t/killed-asleep"))
    name = record["submission_id"]
    with patch.dict(os.environ, stack.airflow_environment()):
        services = direct._services(stack)
    registry = services.registry
    with registry.writing() as session:  # the triggerer dies before it has deleted the service
        set_asleep(submission_row(session, name), True, "the queue", "It fell asleep.")
    eventually(lambda: not draining(registry))
    reconcile_and_audit(stack)

    waking = sleep.begin_wake(registry, new_run(WAKE_DAG, "admin"), name)
    with working_on(services, waking, Stage.DEPLOY, "apply_service") as job:  # its run dies after this step
        assert queue_for_gpus(job) is None
        apply_service(job)
    reconcile_and_audit(stack)
    found = stack.record(record)
    assert (found["asleep"], found["attempt"], found["artifact"]) == (True, 2, record["artifact"])

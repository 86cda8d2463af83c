"""SIGKILL, and S3 away. Each ends in a true status with nothing orphaned after one `reconcile`.

Each runs twice: with the pods watched from a worker, and deferred.
"""

import pytest

from tests import direct
from tests.embedded_stack import eventually
from tests.faults.audit import all_records, assert_all_is_true, reconcile_and_audit
from tests.faults.conftest import SETTINGS
from tests.faults.hasty_stack import changed_settings, hasty_stack
from tests.faults.injection import cordoned, kill_part, kill_stack, s3_away

pytestmark = pytest.mark.slow


ONLY_DEFERRED = pytest.mark.parametrize(
    "stack", [pytest.param("deferred", marks=pytest.mark.soak)], indirect=True
)


@pytest.fixture(scope="module")
def deferring_stack(tmp_path_factory, hub):
    with hasty_stack(tmp_path_factory.mktemp("deferring"), hub, deferrable=True, **SETTINGS) as stack:
        yield stack


@pytest.fixture(params=["in a worker", pytest.param("deferred", marks=pytest.mark.soak)])
def stack(request):
    """Each test finds it empty."""
    defers = request.param == "deferred"
    stack = request.getfixturevalue("deferring_stack" if defers else "shared_stack")
    stack.pod_task_state = "deferred" if defers else "running"
    yield stack
    direct.remove(stack, *reversed([one for one in all_records(stack) if one["status"] != "torndown"]))
    assert_all_is_true(stack)


@pytest.fixture
def quantizing(stack, hub, stalling_model, request):
    record = stack.submit(stalling_model(f"t/{request.node.originalname[5:25].replace('_', '-')}x"))
    eventually(hub.hanging.is_set)
    stack.wait_for_task(record, "quantize", stack.pod_task_state)
    return record


def ends_deployed(stack, record):
    record = stack.finished(record)
    assert (record["status"], len(record["events"])) == ("deployed", 2), record["failure"]
    reconcile_and_audit(stack)


def test_the_pod(stack, hub, quantizing):
    stack.process_with("tryout-quantize").kill()
    hub.released.set()
    ends_deployed(stack, quantizing)
    assert any("exit code 137" in line for line in stack.story(quantizing))


@pytest.mark.soak
def test_the_scheduler_with_its_tasks(stack, hub, quantizing):
    kill_part(stack, "scheduler")
    hub.released.set()
    ends_deployed(stack, quantizing)
    said = [line for line in stack.story(quantizing) if line.startswith("quantizer pod")]
    assert len(said) == len(set(said)) > 0


@ONLY_DEFERRED
def test_the_watching_triggerer_costs_no_try_and_the_pool_still_limits_pods(stack, hub, publish, quantizing):
    waiter = stack.submit(publish("t/in-the-pool"))
    stack.wait_for_task(waiter, "quantize", "scheduled")
    kill_part(stack, "triggerer")
    assert (stack.tasks(stack.run_of(waiter))["quantize"]["state"], stack.workloads(waiter)) == (
        "scheduled",
        [],
    )
    hub.released.set()
    stack.finished(waiter)
    ends_deployed(stack, quantizing)
    run = stack.run_of(quantizing)
    assert (stack.tasks(run)["quantize"]["try_number"], "done in" in stack.task_log(run, "quantize")) == (
        1,
        True,
    )
    said = [line for line in stack.story(quantizing) if line.startswith("quantizer pod")]
    assert len(said) == len(set(said)) > 0
    assert stack.tryout("doctor").returncode == 0


@ONLY_DEFERRED
def test_a_task_marked_failed_takes_its_pod_with_it(stack, quantizing):
    with stack.paused("submit_model"):  # so that `conclude` is not what deletes it
        task = f"{stack.run_of(quantizing)}/taskInstances/quantize"
        stack.http.patch(task, json={"new_state": "failed"}).raise_for_status()
        eventually(lambda: not stack.workloads(quantizing))
    assert stack.finished(quantizing)["status"] == "failed"


@ONLY_DEFERRED
def test_a_sweep_is_killed_and_a_quantizer_gets_no_node(stack, publish):
    record = direct.deploy(stack, publish("t/swept"))
    stack.set_measuring(True)
    run = stack.trigger("profile_model", {"submission_id": record["submission_id"]})
    stack.suspended_sweep().kill()
    assert (stack.outcome(run), stack.tasks(run)["sweep"]["try_number"]) == ("success", 2)
    stack.set_measuring(False)
    with cordoned(stack), changed_settings(stack, pod_start_seconds=1):
        failure = stack.finished(stack.submit(publish("t/unplaced")))["failure"]
    assert "got no node within 1 s. The embedded node is cordoned" in failure["reason"]


@pytest.mark.soak
def test_the_triggerer_with_a_submission_in_the_queue(stack, publish):
    holder, _ = (direct.deploy(stack, model) for model in [publish("t/triggerer")] * 2)
    waiter = stack.submit("t/triggerer")
    stack.wait_for_task(waiter, "serve.wait_for_gpus", "deferred")
    kill_part(stack, "triggerer")
    direct.remove(stack, holder)
    ends_deployed(stack, waiter)


@pytest.mark.soak
@pytest.mark.usefixtures("real_servers")
def test_the_whole_stack(stack, hub, quantizing):
    kill_stack(stack)
    hub.released.set()
    ends_deployed(stack, quantizing)


@pytest.mark.soak
@pytest.mark.usefixtures("real_servers")
def test_s3_away_for_longer_than_the_retries(stack, publish):
    leaving = direct.deploy(stack, publish("t/outage"))
    with s3_away(stack):
        arriving = stack.submit(publish("t/arriving"))
        assert (
            stack.outcome(stack.trigger("teardown_submission", {"submission_id": "t-outage_v1"})) == "failed"
        )
        failure = stack.finished(arriving)["failure"]
        assert (failure["must_act"], "S3 failed" in failure["reason"]) == ("operator", True)
        assert stack.record(leaving)["status"] == "tearing_down"
    reconcile_and_audit(stack)
    assert stack.record(leaving)["status"] == "torndown"
    assert stack.tryout("retry", arriving["submission_id"], "--wait").returncode == 0

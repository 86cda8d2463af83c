"""SIGKILL, and S3 away. Each ends in a true status with nothing orphaned after one `reconcile`."""

import pytest

from tests import direct
from tests.embedded_stack import eventually
from tests.faults.audit import reconcile_and_audit
from tests.faults.injection import kill_part, kill_stack, s3_away

pytestmark = pytest.mark.slow


@pytest.fixture
def quantizing(stack, hub, stalling_model, request):
    record = stack.submit(stalling_model(f"t/{request.node.name[5:25].replace('_', '-')}x"))
    eventually(hub.hanging.is_set)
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


def test_the_scheduler_with_its_tasks(stack, hub, quantizing):
    kill_part(stack, "scheduler")
    hub.released.set()
    ends_deployed(stack, quantizing)
    said = [line for line in stack.story(quantizing) if line.startswith("quantizer pod")]
    assert len(said) == len(set(said)) > 0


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

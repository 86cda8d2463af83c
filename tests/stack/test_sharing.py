"""Equal submissions share one artifact, and the last to leave deletes it."""

import pytest

from tests import direct
from tests.embedded_stack import eventually

pytestmark = pytest.mark.slow


def test_two_at_once_quantize_once_and_the_last_teardown_deletes(stack, hub, stalling_model):
    first = stack.submit(stalling_model("t/twice"))
    eventually(hub.hanging.is_set)
    second = stack.submit("t/twice")
    stack.wait_for_task(second, "claim_artifact", "deferred")
    hub.released.set()
    first, second = stack.finished(first), stack.finished(second)
    assert (first["status"], second["status"]) == ("deployed", "deployed")
    assert first["artifact"] == second["artifact"]
    assert stack.tasks(stack.run_of(second))["quantize"]["state"] == "skipped"

    files = stack.artifact_keys(first)
    stack.tear_down(first)
    assert (stack.workloads(first), stack.artifact_keys(first)) == ([], files)
    assert stack.tryout("chat", second["submission_id"], "Hello").returncode == 0

    stack.tear_down(second)
    assert (stack.workloads(second), stack.artifact_keys(first)) == ([], [])
    assert stack.keys(f"/reports/{second['submission_id']}/")
    assert "has no artifact to export" in stack.tryout("export", second["submission_id"]).stderr


@pytest.mark.soak
def test_the_second_takes_over_when_the_firsts_run_is_gone(stack, hub, stalling_model):
    first = stack.submit(stalling_model("t/taken-over"), quantization="w4a16")
    eventually(hub.hanging.is_set)
    second = stack.submit("t/taken-over", quantization="w4a16")
    stack.wait_for_task(second, "claim_artifact", "deferred")
    # With its last task marked done, the run ends and nothing in it cleans up, as after `dagrun_timeout`.
    for task_id, state in (("conclude", "success"), ("quantize", "failed")):
        task = f"{stack.run_of(first)}/taskInstances/{task_id}"
        stack.http.patch(task, json={"new_state": state}).raise_for_status()
    hub.faults.clear()  # the first's download hangs on, and the second's will not
    second = stack.finished(second)
    assert second["artifact"]["built_by"] == second["submission_id"]
    assert stack.record(first)["status"] == "failed"
    assert (stack.workloads(first), stack.artifact_keys(first)) == ([], [])
    direct.remove(stack, second)


@pytest.mark.soak
def test_an_artifact_that_lost_a_file_or_whose_manifest_is_garbled_is_built_again(stack, publish):
    first = direct.submit(stack, publish("t/lost"), quantization="w4a16")
    stack.s3.delete_object(Bucket=stack.state.bucket, Key=stack.artifact_keys(first)[0])
    second = direct.submit(stack, "t/lost", quantization="w4a16")
    (manifest,) = [key for key in stack.artifact_keys(second) if key.endswith("manifest.json")]
    stack.s3.put_object(Bucket=stack.state.bucket, Key=manifest, Body=b"{")
    third = direct.submit(stack, "t/lost", quantization="w4a16")
    assert [record["artifact"]["built_by"] for record in (second, third)] == ["t-lost_v2", "t-lost_v3"]
    direct.remove(stack, first, second, third)
    assert stack.keys("/artifacts/t-lost_") == []

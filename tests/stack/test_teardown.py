from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.embedded_stack import API, eventually
from tests.faults.injection import without_right
from tests.tiny_models import make_model

pytestmark = pytest.mark.slow


def test_twenty_requests_tear_a_pending_submission_down_once_and_nothing_appears_afterwards(
    stack, hub, stalling_model
):
    record = stack.submit(stalling_model("t/cancelled"))
    eventually(hub.hanging.is_set)
    conf = {"submission_id": record["submission_id"]}

    def ask(_):
        answer = stack.http.post(f"{API}/submissions/{record['submission_id']}/teardown")
        return stack.run_of(answer.raise_for_status().json())

    with stack.paused("teardown_submission"), ThreadPoolExecutor(20) as pool:
        (joined,) = set(pool.map(ask, range(20)))
        # Airflow's own route cannot be made to join a run, so these take turns with it.
        runs = [joined, *pool.map(lambda _: stack.trigger("teardown_submission", conf), range(2))]
    assert [stack.outcome(run) for run in runs] == ["success"] * 3
    assert ask(None) == joined, "a late request starts no run either"
    assert Counter(stack.tasks(run)["delete_service"]["state"] for run in runs) == {
        "success": 1,
        "skipped": 2,
    }
    record = stack.finished(record)
    assert [event["status"] for event in record["events"]] == ["pending", "tearing_down", "torndown"]
    assert (stack.workloads(record), stack.artifact_keys(record)) == ([], [])


@pytest.mark.usefixtures("real_servers")
def test_a_local_folder_is_uploaded_and_a_blocked_teardown_says_why_then_finishes(stack, tmp_path):
    folder = make_model(tmp_path / "My tuned model", seed=11, shards=2)
    (folder / "optimizer.pt").write_bytes(b"a training leftover")
    result = stack.tryout("submit", folder, "--wait", "--json")
    assert result.returncode == 0, result.stderr
    record = result.json
    assert record["submission_id"] == "my-tuned-model_v1"
    assert not stack.keys("optimizer.pt")

    with without_right(stack, "delete"):
        blocked = stack.tryout("teardown", record["submission_id"], "--wait")
    assert blocked.returncode == 1
    assert 'cannot delete resource "inferenceservices"' in blocked.stderr
    assert stack.record(record)["status"] == "tearing_down"
    assert stack.artifact_keys(record)

    stack.tear_down(record)
    assert stack.record(record)["failure"] is None
    assert (stack.workloads(record), stack.artifact_keys(record), stack.keys("/uploads/")) == ([], [], [])


@pytest.mark.soak
def test_over_a_thousand_files_go_and_a_sibling_and_the_operators_source_stay(stack, tmp_path):
    stack.s3.create_bucket(Bucket="sources")
    files = list(make_model(tmp_path / "model", seed=12).iterdir())
    for file in files:
        stack.s3.upload_file(str(file), "sources", f"listed/from-s3/{file.name}")
    record = stack.finished(stack.submit("s3://sources/listed/from-s3", quantization="w4a16"))
    assert (record["submission_id"], record["failure"]["stage"]) == ("from-s3_v1", "fidelity")
    folder = record["artifact"]["uri"].split("/", 3)[3]
    sibling = folder.replace("from-s3_v1/", "from-s3_v10/") + "weights"
    with ThreadPoolExecutor(8) as pool:
        keys = [sibling, *(f"{folder}extra/{number}" for number in range(1100))]
        list(pool.map(lambda key: stack.s3.put_object(Bucket=stack.state.bucket, Key=key, Body=b"x"), keys))
    stack.tear_down(record)
    assert (stack.artifact_keys(record), stack.keys(sibling)) == ([], [sibling])
    stack.s3.delete_object(Bucket=stack.state.bucket, Key=sibling)
    assert {
        "teardown: It has no service, twin or pod, and so no cached copy of the model.",
        "teardown: It has no uploaded source.",
    } < set(stack.story(record))
    assert stack.s3.list_objects_v2(Bucket="sources")["KeyCount"] == len(files)


def test_an_unknown_id_is_refused(stack):
    assert stack.http.post(f"{API}/submissions/nothing_v1/teardown").status_code == 404
    result = stack.tryout("teardown", "nothing_v1")
    assert result.returncode == 2
    assert "There is no submission" in result.stderr

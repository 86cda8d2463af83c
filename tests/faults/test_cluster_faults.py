"""What the cluster and Airflow can do to a submission. Each ends in a true status after one `reconcile`."""

import sqlite3
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from tests import direct
from tests.embedded_stack import API, eventually
from tests.faults.audit import assert_all_is_true, reconcile_and_audit
from tests.faults.hasty_stack import changed_settings
from tests.faults.injection import Tokens, cordoned, held_by_finalizer, without_right
from tryout.registry.database import Registry
from tryout.registry.tables import TeardownRow

pytestmark = pytest.mark.slow


def end_backoff(stack):
    """Give how long it still had to run."""
    with Registry(f"sqlite:///{stack.home.root}/registry.db").writing() as session:
        row = session.scalars(select(TeardownRow)).one()
        left, row.next_try_at = row.next_try_at - datetime.now(UTC), datetime.now(UTC)
        return round(left / timedelta(minutes=10))


def pass_timeout(stack, dag_id):
    """Its runs began a day ago, as far as Airflow knows."""
    with closing(sqlite3.connect(stack.home.root / "airflow" / "airflow.db", timeout=60)) as airflow, airflow:
        airflow.execute(
            "UPDATE dag_run SET start_date = datetime('now', '-1 day') WHERE dag_id = ?", [dag_id]
        )


def start_teardown(stack, record):
    return stack.trigger("teardown_submission", {"submission_id": record["submission_id"]})


@contextmanager
def profiling(stack, record):
    stack.set_measuring(True)
    try:
        yield stack.trigger("profile_model", {"submission_id": record["submission_id"]})
    finally:
        stack.set_measuring(False)


@pytest.mark.usefixtures("real_servers")
@pytest.mark.soak
def test_a_missing_right_is_named_told_once_backed_off_from_and_outlived(stack, publish):
    record = direct.deploy(stack, publish("t/forbidden"))
    with without_right(stack, "list"), changed_settings(stack, teardown_backoff_seconds=600):
        run = start_teardown(stack, record)
        assert (stack.outcome(run), stack.tasks(run)["delete_service"]["try_number"]) == ("failed", 1)
        reason = stack.record(record)["failure"]["reason"]
        assert all(part in reason for part in ("cannot list", '"inferenceservices"', 'namespace "tryout"'))

        def tries():
            return [found["outcome"] for found in stack.reconcile() if found["subject"] == "t-forbidden_v1"]

        assert (tries(), end_backoff(stack), tries(), end_backoff(stack)) == (["left"], 1, ["failed"], 2)
        assert stack.record(record)["status"] == "tearing_down"
        assert (len(stack.workloads(record)), bool(stack.artifact_keys(record))) == (2, True)
        assert stack.metrics()["tryout_open_notices", "blocked teardown"] == 1

        doctor = stack.tryout("doctor", "--json")
        failed = {check["name"]: check for check in doctor.json if not check["ok"]}
        assert (doctor.returncode, set(failed)) == (
            1,
            {f"rights to {kind}" for kind in ("pods", "events", "inferenceservices")},
        )
        assert "cannot list pods in the namespace tryout" in failed["rights to pods"]["detail"]
        assert "rbac.yaml" in failed["rights to pods"]["remedy"]
    reconcile_and_audit(stack)
    assert [event["status"] for event in stack.record(record)["events"]][2:] == ["tearing_down", "torndown"]
    (notice,) = stack.notices("t-forbidden_v1")
    assert reason in notice
    assert stack.metrics()["tryout_open_notices", "blocked teardown"] == 0
    assert stack.tryout("doctor").returncode == 0


@pytest.mark.usefixtures("real_servers")
def test_a_missing_right_fails_a_pod_at_once(stack, publish):
    with without_right(stack, "create"):
        record = stack.finished(stack.submit(publish("t/no-pod")))
    assert 'cannot create resource "pods"' in record["failure"]["reason"]
    assert (record["failure"]["must_act"], stack.tasks(stack.run_of(record))["quantize"]["try_number"]) == (
        "operator",
        1,
    )


@pytest.mark.soak
def test_a_stuck_finalizer_keeps_the_status_the_files_and_the_lease(stack, publish):
    record = direct.deploy(stack, publish("t/stuck"))
    with (
        held_by_finalizer(stack, stack.workloads(record)[0]),
        changed_settings(stack, delete_timeout_seconds=1),
    ):
        assert stack.outcome(start_teardown(stack, record)) == "failed"
        stuck = stack.record(record)
        assert (stuck["status"], stuck["allocation"]["gpus"]) == ("tearing_down", 1)
        assert "finalizer" in stuck["failure"]["reason"]
        assert (len(stack.notices("t-stuck_v1")), bool(stack.artifact_keys(record))) == (1, True)
    reconcile_and_audit(stack)
    assert stack.record(record)["status"] == "torndown"


@pytest.mark.usefixtures("real_servers")
@pytest.mark.soak
def test_tokens_that_are_revoked_again_and_again_cost_no_try(stack, hub, stalling_model):
    tokens = Tokens(stack)
    record = stack.submit(stalling_model("t/revoked"))
    eventually(hub.hanging.is_set)
    tokens.revoke()
    hub.released.set()
    assert stack.finished(record)["status"] == "deployed"
    with profiling(stack, record) as run:
        sweep = stack.suspended_sweep()
        tokens.revoke()
        sweep.resume()
        assert stack.outcome(run) == "success"
    assert {
        task["try_number"] for path in (stack.run_of(record), run) for task in stack.tasks(path).values()
    } == {1}
    link = stack.get(f"{run}/taskInstances/sweep/links")["extra_links"]["Submission"]
    assert link.endswith("/submissions/t-revoked_v1")
    assert_all_is_true(stack)


@pytest.mark.soak
def test_a_pod_that_waits_for_a_node_says_so_and_serves_once_one_comes(stack, publish):
    direct.deploy(stack, publish("t/no-node"))  # so that the next needs no quantizer's pod
    with cordoned(stack):
        record = stack.submit("t/no-node")
        eventually(lambda: "not scheduled" in (stack.record(record)["stages"][-1]["error"] or ""))
        assert "The embedded node is cordoned" in stack.tryout("show", record["submission_id"]).stdout
    record = stack.finished(record)
    assert (record["status"], {stage["error"] for stage in record["stages"]}) == ("deployed", {None})
    assert stack.tasks(stack.run_of(record))["serve.wait_until_ready"]["try_number"] == 1


@pytest.mark.soak
def test_a_teardown_shows_the_keys_that_it_deleted_and_links_to_the_page(stack, publish):
    keys = stack.artifact_keys(record := direct.deploy(stack, publish("t/shown")))
    run = start_teardown(stack, record)
    assert stack.outcome(run) == "success"
    task = f"{run}/taskInstances/delete_files"
    assert sorted(eventually(lambda: stack.get(task)["rendered_fields"]["keys"])) == sorted(keys)
    assert stack.get(f"{task}/links")["extra_links"]["Submission"].endswith("/submissions/t-shown_v1")


@pytest.mark.soak
def test_a_late_service_or_twin_is_tried_three_times_and_the_failure_says_why(stack, publish):
    first = direct.deploy(stack, publish("t/late"))
    seen = set()

    def has_failed():
        seen.update(item["metadata"]["uid"] for item in stack.workloads(second) if item["kind"] != "Pod")
        return stack.record(second)["status"] == "failed"

    with cordoned(stack), changed_settings(stack, ready_timeout_seconds=5):
        with profiling(stack, first) as twins_run:
            assert stack.outcome(twins_run) == "failed"
        second = stack.submit("t/late")
        eventually(has_failed)
    reason = stack.finished(second)["failure"]["reason"]
    assert len(seen) == 3
    for said in (reason, stack.record(first)["measurements"]["profile"]["error"]):
        assert all(
            part in said for part in ("try 3 of 3", "PredictorReady is False", "Pod event: FailedScheduling")
        )
    assert_all_is_true(stack)

    (second,) = stack.tryout("retry", second["submission_id"], "--wait", "--json").json
    assert (second["status"], second["artifact"]) == ("deployed", first["artifact"])


def test_runs_that_time_out_or_are_deleted_are_failed_by_reconcile(stack, hub, publish, stalling_model):
    eventually(lambda: stack.http.get("/api/v2/dags/timed_submit").is_success)
    run = stack.trigger("timed_submit", {"model_repo": stalling_model("t/timed-out")})
    eventually(hub.hanging.is_set)
    waiter = stack.submit(publish("t/deleted"))
    stack.wait_for_task(waiter, "quantize", "scheduled")  # the other run has the pool's only slot
    with stack.paused("submit_model"):
        pass_timeout(stack, "timed_submit")
        assert stack.outcome(run) == "failed"
        stack.http.patch(stack.run_of(waiter), json={"state": "queued"}).raise_for_status()
        stack.http.delete(stack.run_of(waiter)).raise_for_status()
        assert len(stack.get(f"{API}/submissions", status="pending")) == 2
        findings = reconcile_and_audit(stack)
    assert {found["subject"] for found in findings if found["problem"] == "dead run"} == {
        "t-timed-out_v1",
        "t-deleted_v1",
    }
    assert "timed out" in stack.record({"submission_id": "t-timed-out_v1"})["failure"]["reason"]
    assert stack.record(waiter)["failure"]["reason"] == "Its Airflow run is gone."

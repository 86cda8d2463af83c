"""`make soak`: every fault at every stage, then a burst under seeded random faults."""

import os
import random
import time
from collections import Counter
from contextlib import ExitStack

import pytest

from tests.embedded_stack import API, eventually
from tests.faults import injection
from tests.faults.audit import all_records, assert_all_is_true, reconcile_and_audit, tear_everything_down
from tests.faults.hasty_stack import hasty_stack

pytestmark = pytest.mark.timeout(7200)

STAGES = ("register", "quantize", "queue", "deploy", "stress", "teardown")
SEED = int(os.environ.get("SOAK_SEED", "1"))
BURST = 50
FAULT_SECONDS = 5


@pytest.fixture(scope="module")
def stack(tmp_path_factory, hub):
    with hasty_stack(tmp_path_factory.mktemp("soak"), hub, gpu_capacity=3, task_retries=2) as stack:
        stack.tokens = injection.Tokens(stack)
        yield stack


def lasting(fault):
    def inject(stack, run, record):
        with fault(stack, record):
            time.sleep(FAULT_SECONDS)  # how long the fault lasts, not a wait for anything

    return inject


def stuck_finalizers(stack, record):
    held = ExitStack()
    for resource in stack.workloads(record):
        held.enter_context(injection.held_by_finalizer(stack, resource))
    return held


def kill_pods(stack, run, record):
    names = ("tryout-quantize", "tryout-runtime")
    injection.kill(filter(None, (stack.process_with(name, record["submission_id"]) for name in names)))


def kill_stack(stack, run, record):
    injection.kill_stack(stack)
    stack.tokens = injection.Tokens(stack)


def delete_run(stack, run, record):
    stack.http.patch(run, json={"state": "queued"})
    stack.http.delete(run)


FAULTS = {
    "pod killed": kill_pods,
    "scheduler killed": lambda stack, *_: injection.kill_part(stack, "scheduler"),
    "triggerer killed": lambda stack, *_: injection.kill_part(stack, "triggerer"),
    "stack killed": kill_stack,
    "token revoked": lambda stack, *_: stack.tokens.revoke(),
    "right missing": lasting(lambda stack, _: injection.without_right(stack, "list")),
    "finalizer": lasting(stuck_finalizers),
    "S3 away": lasting(lambda stack, _: injection.s3_away(stack)),
    "marked failed": lambda stack, run, _: stack.http.patch(run, json={"state": "failed"}),
    "run deleted": delete_run,
    "run cleared": lambda stack, run, _: stack.http.post(f"{run}/clear", json={"dry_run": False}),
}


def is_idle(stack):
    if any(one["waking"] for one in stack.get(f"{API}/submissions", status="inactive")):
        return False  # its watcher has yet to start the run
    runs = stack.get("/api/v2/dags/~/dagRuns", state=["queued", "running"], limit=100)["dag_runs"]
    tasks = stack.get("/api/v2/dags/~/dagRuns/~/taskInstances", state=["queued", "running"])["task_instances"]
    return not tasks and all(run["dag_id"] in ("profile_model", "score_safety") for run in runs)


def has_reached(stack, record, stage):
    record = stack.record(record)
    return record["status"] != "pending" or stage in [seen["stage"] for seen in record["stages"]]


def tear_down_and_audit(stack):
    tear_everything_down(stack)
    assert_all_is_true(stack)
    assert (stack.keys("/artifacts/"), {r["status"] for r in all_records(stack)}) == ([], {"torndown"})


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_a_stage(stack, publish, fault, stage):
    record = stack.submit(publish(f"t/{fault.replace(' ', '-')}-{stage}"))
    run = stack.run_of(record)
    if stage == "teardown":
        stack.finished(record)
        run = stack.trigger("teardown_submission", {"submission_id": record["submission_id"]})
        eventually(lambda: stack.record(record)["status"] != "deployed", interval=0.05)
    else:
        eventually(lambda: has_reached(stack, record, stage), interval=0.05)
    try:
        FAULTS[fault](stack, run, record)
        eventually(lambda: is_idle(stack))
        reconcile_and_audit(stack)
        print(f"{fault} at {stage}: {stack.record(record)['status']}")
    finally:
        tear_down_and_audit(stack)


def test_a_burst_under_random_faults(stack, publish):
    chance, owners = random.Random(SEED), ["admin", "author", "other"]
    models = [publish(f"t/burst-{number}") for number in range(BURST // 4)]
    ids = {
        stack.submit(chance.choice(models), stack.logged_in(chance.choice(owners)))["submission_id"]
        for _ in range(BURST)
    }
    assert len(ids) == BURST
    faults, outcomes, left = Counter(), Counter(), set(ids)

    def settled_ones():
        return [r for r in all_records(stack) if r["submission_id"] in left and r["status"] != "pending"]

    while left:
        pending = [
            record
            for record in stack.get(f"{API}/submissions", status="pending")
            if record["submission_id"] in left
        ]
        if pending:
            active = [record for record in pending if not (record["allocation"] or {}).get("place")]
            victim, fault = chance.choice(active or pending), chance.choice(list(FAULTS))
            faults[fault] += 1
            FAULTS[fault](stack, stack.run_of(victim), victim)
        stack.reconcile()
        settled = eventually(settled_ones, seconds=900, interval=2)
        assert sum(stack.metrics()["tryout_gpus_held", holder] for holder in ("submission", "twin")) <= 3
        outcomes.update(record["status"] for record in settled)
        left -= {record["submission_id"] for record in settled}
        stack.tear_down(*settled)  # which lets the next ones in
    eventually(lambda: is_idle(stack))
    reconcile_and_audit(stack)
    tear_down_and_audit(stack)
    assert ids <= {record["submission_id"] for record in all_records(stack)}
    print(f"Faults: {dict(faults)}\nOutcomes: {dict(outcomes)}")

"""`make soak`: many models take turns on few GPUs, and sleep and wake under faults."""

from itertools import pairwise

import pytest
import torch
from safetensors.torch import load_file

from tests import direct
from tests.embedded_stack import API, eventually
from tests.faults.audit import all_records, assert_all_is_true, reconcile_and_audit
from tests.faults.hasty_stack import changed_settings, hasty_stack
from tests.faults.test_capacity import is_answered
from tests.soak.test_soak import FAULTS, is_idle, tear_down_and_audit
from tests.tiny_models import VOCABULARY, save_weights

pytestmark = pytest.mark.timeout(7200)

MODELS, GPUS = 20, 4
SETTINGS = {
    "gpu_capacity": GPUS,
    "task_retries": 2,
    "delete_timeout_seconds": 120,
    "profile_sweep": '{"batches": "1,2", "samples": 4, "input_tokens": 16}',
    "safety_min_samples": 4,
    "safety_max_samples": 4,
    "wake_wait_seconds": 0,
}


@pytest.fixture(scope="module")
def shared_stack(tmp_path_factory, hub):
    with hasty_stack(tmp_path_factory.mktemp("turns"), hub, **SETTINGS) as stack:
        yield stack


@pytest.fixture
def stack(shared_stack):
    yield shared_stack
    shared_stack.set_measuring(False)
    tear_down_and_audit(shared_stack)


def teach_the_answer(folder, answer="It's 2."):
    """A random model never ends a reply. This one predicts each token from the last, so none may recur."""
    weights = load_file(folder / "model.safetensors")
    for name in weights:
        weights[name] *= 0.01 if name.endswith(("o_proj.weight", "down_proj.weight")) else 1
    weights["lm_head.weight"] = head = torch.zeros_like(weights["lm_head.weight"])
    for token, following in pairwise(["\n", *answer, "<|im_end|>"]):
        head[VOCABULARY[following]] = weights["model.embed_tokens.weight"][VOCABULARY[token]]
    save_weights(folder, weights)


def test_twenty_models_on_four_gpus_all_get_their_scores(stack, publish, tmp_path):
    (suite := tmp_path / "own.jsonl").write_text('{"prompt": "One and one?", "expected": "2"}\n')
    assert stack.tryout("suite", "add", "own", str(suite)).returncode == 0
    stack.set_measuring(True)
    for number in range(MODELS):
        stack.submit(publish(f"t/tune-{number}", spoil=teach_the_answer), suites=["own"])

    def are_settled():
        assert sum(stack.metrics()["tryout_gpus_held", holder] for holder in ("submission", "twin")) <= GPUS
        return (
            not stack.get(f"{API}/submissions", status="pending")
            and not stack.get("/api/v2/dags/~/dagRuns", state=["queued", "running"])["dag_runs"]
        )

    eventually(are_settled, seconds=6000, interval=10)
    records = all_records(stack)
    for record in records:
        assert {"own", "family_friendly_score", "throughput_per_gpu"} <= record["scores"].keys(), record
        assert record["scores"]["own"]["value"] == 1
    assert [record["attempt"] for record in records] == [1] * MODELS
    assert sum(record["asleep"] for record in records) == MODELS - GPUS
    assert_all_is_true(stack)


@pytest.mark.parametrize("moment", ["sleep", "wake"])
@pytest.mark.parametrize(
    "fault",
    ["pod killed", "scheduler killed", "triggerer killed", "stack killed", "marked failed", "run deleted"],
)
def test_a_fault_during(stack, publish, moment, fault):
    model = publish(f"t/{fault.replace(' ', '-')}-{moment}")
    for _ in range(GPUS):
        direct.deploy(stack, model)
    with changed_settings(stack, idle_seconds=10, measuring_wait_seconds=0):
        busy = stack.submit(model)
        sleeper = eventually(lambda: next((r for r in all_records(stack) if r["asleep"]), None), interval=0.1)
        if moment == "wake":
            stack.finished(busy)
            assert not is_answered(stack, sleeper)
            eventually(lambda: stack.workloads(sleeper), interval=0.1)
            busy = stack.record(sleeper)
        if fault == "pod killed":
            eventually(lambda: stack.process_with("tryout-runtime", sleeper["submission_id"]), interval=0.1)
        FAULTS[fault](stack, stack.run_of(busy), sleeper)
        eventually(lambda: is_idle(stack), seconds=600)
        eventually(lambda: all(found["outcome"] == "mended" for found in stack.reconcile()))
        reconcile_and_audit(stack)
        eventually(lambda: is_answered(stack, sleeper), seconds=600, interval=2)
        eventually(lambda: is_idle(stack))
    assert_all_is_true(stack)

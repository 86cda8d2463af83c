"""One real stack for every test here. Its hub is local, so that tests can publish and break models."""

import json
from pathlib import Path

import pytest

from tests.embedded_stack import SPARING, running_stack
from tests.hub_fixtures import hub, publish, stalling_model  # noqa: F401
from tests.known_server import running_known_server
from tests.webhook_receiver import SECRET, running_receiver


@pytest.fixture(scope="session")
def judge():
    """Tests give it the verdicts and faults that they need."""
    with running_known_server(capacity=8) as judge:
        yield judge


@pytest.fixture(scope="session")
def receiver():
    with running_receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def measuring(stack, judge):
    judge.answer = lambda _: "safe"
    stack.set_measuring(True)
    yield
    stack.set_measuring(False)


@pytest.fixture(scope="session")
def stack(tmp_path_factory, hub, judge, receiver):  # noqa: F811
    env = SPARING | {
        "HF_ENDPOINT": hub.url,
        "HF_TOKEN": hub.token,
        "OMP_NUM_THREADS": "1",  # a second thread of torch would spin while it waits for a busy core
        "TRYOUT_LOCAL_USERS": "author:user,other:user,reader:viewer",
        "TRYOUT_LOCAL_EXTRA_DAGS": str(Path(__file__).with_name("dags")),
        "TRYOUT_WEBHOOK_URLS": receiver.url,
        "TRYOUT_WEBHOOK_SECRET": SECRET,
        "TRYOUT_SOURCE_PREFIXES": "s3://sources/listed/",
        "TRYOUT_RETRY_DELAY_SECONDS": "1",
        "TRYOUT_TASK_RETRIES": "1",
        "TRYOUT_MAX_KL": json.dumps({"w4a16": 1e-12}),  # so that this one profile always fails the gate
        "TRYOUT_PROFILE_SWEEP": json.dumps({"batches": "1,2,4", "samples": 8, "input_tokens": 32}),
        "TRYOUT_GPU_CAPACITY": "16",
        "TRYOUT_METRICS_TOKEN": "for-prometheus",
        "TRYOUT_RETIRE_TOP_K": "1",
        "TRYOUT_FUNCTION_CONNECTIONS": "hosted,judging",
        "TRYOUT_QUALITY_JUDGE": "quality-judge",  # an alias, which only test_judging.py makes
        "TRYOUT_JUDGE": "chat",
        "TRYOUT_JUDGE_URL": judge.url,
        "TRYOUT_JUDGE_MODEL": "guard",
        "TRYOUT_SAFETY_MAX_SAMPLES": "24",
        "TRYOUT_SAFETY_CONCURRENCY": "8",
    }
    with running_stack(tmp_path_factory.mktemp("a stack, at home"), env) as stack:
        yield stack

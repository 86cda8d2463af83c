import pytest

from tests import direct
from tests.faults.audit import all_records, assert_all_is_true
from tests.faults.hasty_stack import hasty_stack
from tests.hub_fixtures import hub, publish, stalling_model  # noqa: F401

SETTINGS = {
    "gpu_capacity": 2,
    "queue_limit": 3,
    "local_quantizer_slots": 1,
    "task_retries": 2,
    "retire_min_battles": 10,
    "safety_min_samples": 4,
    "safety_max_samples": 4,
    "profile_sweep": '{"batches": "1,2", "samples": 4, "input_tokens": 16}',
    # Long enough for a busy machine. A test that waits for one to pass shortens it with `changed_settings`.
    "delete_timeout_seconds": 120,
    "silence_seconds": 120,
}


@pytest.fixture(scope="session")
def shared_stack(tmp_path_factory, hub):  # noqa: F811
    with hasty_stack(tmp_path_factory.mktemp("faults, at home"), hub, **SETTINGS) as stack:
        yield stack


@pytest.fixture
def stack(shared_stack):
    """Each test finds it empty."""
    yield shared_stack
    left = [record for record in all_records(shared_stack) if record["status"] != "torndown"]
    direct.remove(shared_stack, *reversed(left))
    assert_all_is_true(shared_stack)

"""`make soak`: a base sleeps with its adapter, and a suite and a promotion wake sleepers."""

import pytest

from tests.embedded_stack import eventually
from tests.faults.audit import assert_all_is_true
from tests.faults.hasty_stack import hasty_stack
from tests.soak.test_soak import is_idle
from tests.soak.test_turns import teach_the_answer
from tests.tiny_models import make_model, save_adapter

SETTINGS = {"gpu_capacity": 1, "idle_seconds": 5, "measuring_wait_seconds": 20, "wake_wait_seconds": 600}


@pytest.mark.timeout(1800)
def test_an_adapter_and_a_whole_model_take_turns_on_one_gpu(hub, publish, tmp_path):
    teach_the_answer(folder := make_model(tmp_path / "base"))
    hub.add("t/base", folder)
    hub.add(
        "t/tuned", save_adapter(tmp_path / "tuned", folder, strength=1e-3, base_model_name_or_path="t/base")
    )
    (suite := tmp_path / "own.jsonl").write_text('{"prompt": "One and one?", "expected": "2"}\n')
    (home := tmp_path / "home").mkdir()
    with hasty_stack(home, hub, **SETTINGS) as stack:

        def asleep():
            return [stack.record(record)["asleep"] for record in (base, adapter, whole)]

        adapter = stack.finished(stack.submit("t/tuned", hosting="shared"))
        base = {"submission_id": adapter["base_id"]}
        whole = stack.finished(stack.submit(publish("t/whole")))
        assert (asleep(), stack.keys("/adapters/")) == ([True, True, False], [])

        assert stack.tryout("suite", "add", "own", str(suite)).returncode == 0
        evaluated = stack.tryout("eval", "own", adapter["submission_id"], "--json")
        assert evaluated.returncode == 0, evaluated.stderr
        assert [(result["score"], result["verdict"]) for result in evaluated.json] == [(1, "unclear")]
        assert asleep() == [False, False, True]

        promoted = stack.tryout("promote", whole["submission_id"], "prod")
        assert promoted.returncode == 0, promoted.stderr
        assert stack.tryout("chat", "prod", "Hello").returncode == 0
        assert asleep() == [True, True, False]
        eventually(lambda: is_idle(stack))
        assert_all_is_true(stack)

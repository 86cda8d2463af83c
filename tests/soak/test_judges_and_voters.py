"""`make soak`: four models on three GPUs. Judges are woken when needed, and voters get to see all four."""

from functools import partial

import pytest

from tests import direct
from tests.embedded_stack import API, eventually
from tests.faults.audit import all_records, assert_all_is_true
from tests.faults.hasty_stack import hasty_stack
from tests.soak.test_soak import is_idle
from tests.soak.test_turns import teach_the_answer

pytestmark = pytest.mark.timeout(1800)

SETTINGS = {"gpu_capacity": 3, "idle_seconds": 5, "measuring_wait_seconds": 30, "arena_turn_seconds": 15}
SAYINGS = {"grader": "PAsS", "voter": "tie", "first": "One.", "second": "Two."}
GRADER, VOTER, FIRST, SECOND = IDS = [f"t-{name}_v1" for name in SAYINGS]


@pytest.fixture(scope="module")
def stack(tmp_path_factory, hub, publish):
    *early, last = (
        publish(f"t/{name}", spoil=partial(teach_the_answer, answer=said), max_position_embeddings=2048)
        for name, said in SAYINGS.items()
    )
    with hasty_stack(tmp_path_factory.mktemp("judges"), hub, **SETTINGS) as stack:
        for model in early:
            direct.deploy(stack, model)
        stack.finished(stack.submit(last))
        yield stack
        eventually(lambda: is_idle(stack), seconds=600)
        assert_all_is_true(stack)


def sleepers(stack):
    return [record["submission_id"] for record in all_records(stack) if record["asleep"]]


def add_suite(stack, path, *lines):
    path.write_text("\n".join(lines))
    assert stack.tryout("suite", "add", path.stem, str(path)).returncode == 0


def test_a_model_yields_its_gpu_to_the_judge_of_its_rubric(stack, tmp_path):
    add_suite(stack, tmp_path / "graded.csv", "prompt,rubric", "Count.,It is a number.")
    assert sleepers(stack) == [GRADER]
    assert stack.tryout("pin", VOTER, SECOND).returncode == 0
    evaluated = stack.tryout("eval", "graded", FIRST, "--judge", GRADER, "--json")
    assert stack.tryout("unpin", VOTER, SECOND).returncode == 0
    assert evaluated.returncode == 0, evaluated.stderr
    assert [(result["score"], result["errors"]) for result in evaluated.json] == [(1, 0)]
    assert sleepers(stack) == [FIRST]


def test_a_judge_wakes_to_vote_on_stored_replies(stack, tmp_path):
    add_suite(stack, tmp_path / "open.csv", "prompt", "Count.", "Name a number.")
    stack.tryout("eval", "open", FIRST, SECOND)
    assert sleepers(stack) == [VOTER]
    judged = stack.tryout("judge", "open", "--judge", VOTER)
    assert f"judged by {VOTER}: 2 votes on 2 prompts" in judged.stdout, judged.stderr
    assert len(sleepers(stack)) == 1


def test_sleepers_take_turns_while_people_vote_and_no_battle_fails(stack):
    said = dict(zip(IDS, SAYINGS.values(), strict=True))
    (sleeper,), seen = sleepers(stack), set()

    def vote():
        battle = stack.http.post(f"{API}/battles", json={"messages": [{"role": "user", "content": "Hello"}]})
        assert battle.is_success, battle.text
        verdict = stack.http.post(f"{API}/battles/{battle.json()['battle_id']}/vote", json={"winner": "left"})
        for side in ("left", "right"):
            seen.add(name := verdict.raise_for_status().json()[side])
            assert battle.json()[side] == said[name]

    eventually(lambda: vote() or sleeper in seen, seconds=600)
    (relieved,) = sleepers(stack)
    assert any("Its turn in the arena is over" in line for line in stack.story({"submission_id": relieved}))
    seen.clear()
    eventually(lambda: vote() or relieved in seen, seconds=600)

"""Requests, runs and stored replies: what is asked, what is reused, and what survives."""

from contextlib import ExitStack

import pytest
from aiohttp import web

from tests.evaluating import Evaluator, knowing, never_ending, number_asked, sums
from tryout.clients.airflow_api import new_run
from tryout.domain.errors import ConflictError, ForbiddenError, SupersededError, TransientError
from tryout.domain.lifecycle import RunState
from tryout.domain.replies import Message
from tryout.domain.suites import ROOM_TO_FINISH, Item
from tryout.measuring.evaluation import calling
from tryout.reconcile import dead_runs
from tryout.reconcile.run import ReconcileRun
from tryout.registry import (
    attempts,
    evaluation_requests,
    evaluation_results,
    evaluations,
    submissions,
    teardowns,
)
from tryout.registry.database import Registry
from tryout.registry.evaluation_rows import needing_gpus
from tryout.registry.rows import set_asleep, submission_row


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setattr(calling, "FIRST_PAUSE", 0)
    with ExitStack() as exits:
        yield Evaluator(Registry(f"sqlite:///{tmp_path}/registry.db"), exits)


def tear_down(registry, name):
    teardowns.begin_teardown(registry, name, "author", "Done with.")
    teardowns.finish_teardown(registry, name, "author")


def put_to_sleep(lab, name):
    with lab.registry.writing() as session:
        set_asleep(submission_row(session, name), True, "airflow", "Idle.")


def wake_and_run(lab, name):
    assert lab.record(name).waking
    lab.deploy(submissions.redeploy(lab.registry, name, new_run("d", "author"), "Woken."))
    assert evaluations.is_owed(lab.registry, name)
    lab.work(lab.begin(name))


def holding_gpus(lab):
    with lab.registry.reading() as session:
        return set(needing_gpus(session, list(lab.servers)))


def test_replies_outlive_teardown_and_are_scored_again_with_no_server(registry):
    with ExitStack() as exits:
        lab = Evaluator(registry, exits)
        model = lab.model("a", lambda body: knowing(15)(body) + " \0☕")
        assert lab.evaluate(model).result.score == 0.75
    tear_down(registry, model)
    lab.add_suite("sums", [item.model_copy(update={"expected": ["No idea"]}) for item in sums()])
    assert lab.evaluate(model).result.score == lab.record(model).scores["sums"].value == 0.25
    lab.add_suite("sums", sums(21))
    with pytest.raises(ConflictError, match="torndown, and has no stored reply to 1 of the 21 items"):
        lab.request(model)


def test_it_asks_greedily_with_room_to_finish_whatever_its_chat_limits(lab):
    params = {"max_output_tokens": 5, "max_input_tokens": 2, "temperature": 0.9}
    model = lab.model("a", knowing(20), generation_params=params)
    assert lab.evaluate(model).result.score == 1
    assert {(body["temperature"], body["max_tokens"]) for body in lab.servers[model].requests} == {
        (0, ROOM_TO_FINISH)
    }
    lab.servers[model].answer = knowing(10)
    assert lab.evaluate(model, sampled=True).result.score == 0.5
    assert lab.servers[model].requests[-1]["temperature"] == 0.9
    assert lab.record(model).scores["sums"].value == 1, "a sampled score stays off the record"


def test_functions_and_blends_answer_too_and_share_no_replies(lab):
    first, second = lab.function(knowing(10)), lab.function(knowing(20))
    assert lab.evaluate(second).result.score == 1
    lab.servers["hosted"] = lab.servers[first]
    assert lab.evaluate(first).result.score == 0.5, "one name at an endpoint may be other weights"
    members = lab.model("a", knowing(5)), lab.model("b", knowing(5))
    assert lab.evaluate(lab.blend(*members)).result.score == 0.25
    assert (
        min(body["max_tokens"] for name in members for body in lab.servers[name].requests) >= ROOM_TO_FINISH
    )


@pytest.mark.parametrize(
    ("fields", "asked"),
    [
        ({}, 0),
        ({"generation_params": {"temperature": 0.3, "max_output_tokens": 9}}, 0),
        ({"generation_params": {"stopping_words": ["."]}}, 20),
        ({"generation_params": {"presence_penalty": 1}}, 20),
        ({"formatter": {}}, 20),
        ({"weights": "others"}, 20),
    ],
)
def test_equal_weights_share_replies_unless_something_else_would_change_them(lab, fields, asked):
    lab.evaluate(lab.model("a", lambda _: "100"))
    other = lab.model("b", lambda _: "100", **{"weights": "a"} | fields)
    assert (lab.evaluate(other).result.passed, lab.asked(other)) == (1, asked)


def test_a_longer_suite_costs_only_its_new_items_and_a_repeat_costs_no_run(lab):
    model = lab.model("a", knowing(30))
    lab.evaluate(model)
    lab.add_suite("sums", sums(25)[::-1])
    done = lab.evaluate(model)
    assert (done.result.passed, lab.asked(model)) == (25, 25)
    assert lab.request(model) == (done.id, {})


def test_requests_join_the_run_under_way(lab):
    model, joined = lab.model("a", knowing(30)), []
    lab.add_suite("more", sums(30))
    lab.add_suite("late", sums(31))
    first, (run,) = lab.request(model)
    second, no_run = lab.request(model, "more")
    assert (lab.request(model), no_run) == ((first, {}), {})

    def answer(body):
        if number_asked(body) == 25:
            joined.append(lab.request(model, "late"))
        return knowing(30)(body)

    lab.servers[model].answer = answer
    lab.work(run)
    assert joined == [(second + 1, {})]
    assert [lab.get(number).result.passed for number in (first, second, second + 1)] == [20, 30, 30]
    assert lab.record(model).other_measurements["evaluation"].state == "done"


def test_a_run_by_hand_takes_over_the_work_of_the_one_under_way(lab):
    model = lab.model("a", knowing(20))
    lab.add_suite("more", sums(30))
    number, (old,) = lab.request(model)
    with pytest.raises(ForbiddenError):
        lab.begin(model, new_run("evaluate_model", "other"), suite="more")
    new = lab.begin(model, run := new_run("evaluate_model", "author"), suite="more")
    with pytest.raises(SupersededError):
        lab.work(old)
    lab.conclude(old)
    lab.work(new)
    assert (lab.get(number).result.score, set(lab.record(model).scores)) == (1, {"sums", "more"})
    before = lab.record(model)
    assert (lab.begin(model, run, suite="more"), lab.record(model)) == (new, before), (
        "clearing changes nothing"
    )


def test_a_run_that_breaks_off_says_why_and_the_next_asks_only_for_the_rest(lab):
    lab.add_suite("sums", sums(60))
    model = lab.model(
        "a", lambda body: knowing(60)(body) if lab.asked(model) <= 12 else web.Response(status=500)
    )
    number, (run,) = lab.request(model)
    with pytest.raises(TransientError):
        lab.work(run)
    lab.conclude(run)
    failed = lab.get(number)
    assert (failed.state, failed.answered, failed.result.passes_gate) == ("failed", 12, False)
    assert "status 500" in lab.record(model).scores["sums"].summary
    lab.servers[model].answer, lab.servers[model].requests = knowing(60), []
    assert (lab.evaluate(model).result.passed, lab.asked(model)) == (60, 48)


def test_errors_and_cut_off_replies_are_counted_and_never_scored(lab):
    def answer(body):
        return knowing(30)(body) if number_asked(body) else never_ending(body)

    too_long = Item(
        messages=[Message(role="user", content="1 + 100 " * 2000)], expected=["101"], scorer="match"
    )
    lab.add_suite("sums", [*sums(), too_long])
    result = lab.evaluate(model := lab.model("a", answer)).result
    assert (result.score, result.items, result.errors, result.cut_off) == (1, 19, 2, 1)
    lab.add_suite("sums", [*sums(3), too_long])
    result = lab.evaluate(model).result
    assert (result.score, result.why_no_score.endswith("longer than it can read")) == (None, True)


def test_an_item_that_always_fails_is_asked_again_and_costs_no_score(lab):
    model = lab.model("a", lambda body: knowing(20)(body) if number_asked(body) else web.Response(status=500))
    first = lab.evaluate(model)
    lab.servers[model].requests.clear()
    assert lab.evaluate(model).result == first.result
    asked = set(map(number_asked, lab.servers[model].requests))
    assert (first.result.errors, asked) == (1, {0, 1}), "one good item shows that the server is up"


def test_a_baseline_is_evaluated_once_and_no_run_waits_for_it(lab):
    base, worse, same = (lab.model(name, knowing(count)) for name, count in (("b", 20), ("w", 10), ("s", 19)))
    first, (of_base, of_worse) = lab.request(worse, baseline=base)
    second, (of_same,) = lab.request(same, baseline=base)
    lab.work(of_worse)
    assert (lab.get(first).note, holding_gpus(lab)) == (f"for its baseline, {base}", {base, same})
    lab.work(of_base)
    lab.work(of_same)
    results = evaluation_results.ranked(lab.registry, [first, second])
    assert [(one.verdict, one.standing) for one in results] == [("worse", "behind"), ("unclear", "best")]
    assert (results[0].comparison.lost, lab.asked(base)) == (list(range(10, 20)), 20)
    number, no_run = lab.request(base, baseline=worse)
    assert (lab.get(number).result.verdict, no_run) == ("better", {})


def test_a_deployment_evaluates_its_suites_and_starts_its_baselines_run(lab):
    base = lab.model("base", knowing(5))
    model = lab.model("a", knowing(20), suites=["sums"], baseline=base)
    assert holding_gpus(lab) == {model}
    run = lab.begin(model)
    name, its_run = evaluation_requests.baseline_to_start(lab.registry, run)
    lab.work(run)
    lab.work(lab.begin(name, its_run))
    score = lab.record(model).scores["sums"]
    assert (score.value, score.items, score.baseline, score.verdict) == (1, 20, base, "better")
    assert (evaluations.is_owed(lab.registry, model), holding_gpus(lab)) == (False, set())


def test_being_anothers_baseline_while_pending_does_not_replace_its_own_verdict(lab):
    lab.evaluate(base := lab.model("base", knowing(20)))
    pending = lab.submit("a", suites=["sums"], baseline=base)
    number, _ = lab.request(base, baseline=pending.submission_id)
    lab.work(lab.begin(model := lab.deploy(pending, knowing(5))))
    assert (lab.record(model).scores["sums"].verdict, lab.get(number).result.verdict) == ("worse", "better")


@pytest.mark.parametrize(("answer", "verdict"), [(knowing(5), "better"), (never_ending, None)])
def test_an_adapters_base_gives_a_verdict_if_it_can_and_fails_the_gate_only_if_named(lab, answer, verdict):
    base, adapter = lab.model("base", answer), lab.model("a", knowing(20))
    with lab.registry.writing() as session:
        submission_row(session, adapter).base_id = base
    implied = lab.evaluate(adapter)
    assert (implied.result.verdict, implied.result.passes_gate) == (verdict, True)
    assert lab.request(adapter) == (implied.id, {})
    assert lab.evaluate(adapter, baseline=base).result.passes_gate == bool(verdict)


def test_a_baseline_that_cannot_answer_costs_the_verdict_and_the_gate(lab):
    tear_down(lab.registry, gone := lab.model("gone", knowing(20)))
    model = lab.model("a", knowing(20), suites=["sums"], baseline=gone)
    lab.work(lab.begin(model))
    (found,) = evaluation_results.latest_of(lab.registry, model)
    assert (found.result.score, found.result.passes_gate) == (1, False)
    assert f"{gone} is torndown" in found.result.baseline_score.why_no_score


def test_a_pending_submission_answers_once_deployed_or_fails_with_it(lab):
    good, bad = lab.submit("good"), lab.submit("bad")
    (first, no_run), (second, _) = lab.request(good.submission_id), lab.request(bad.submission_id)
    assert (no_run, lab.get(first).note) == ({}, "for good_v1 to be deployed")
    attempts.mark_failed(lab.registry, bad, "The disk is full.")
    lab.work(lab.begin(lab.deploy(good, knowing(20))))
    assert (lab.get(first).result.score, lab.get(second).state) == (1, "failed")


def test_a_sleeper_is_woken_only_for_replies_that_it_lacks(lab):
    lab.evaluate(model := lab.model("a", knowing(20)))
    put_to_sleep(lab, model)
    lab.add_suite("sums", sums(scorer="exact"))
    assert (lab.evaluate(model).result.score, lab.record(model).waking) == (0, False)
    lab.add_suite("sums", sums(25))
    number, no_run = lab.request(model)
    assert no_run == {}
    wake_and_run(lab, model)
    assert (lab.get(number).result.score, lab.asked(model)) == (0.8, 25)


def test_no_rubric_verdict_is_paid_for_twice_and_a_sleeping_judge_holds_no_gpu_up(lab):
    lab.add_suite("sums", sums(scorer="judge", rubric="It is a sum."))
    judge = lab.model("judge", lambda body: "FAIL" if "No idea" in str(body) else "PASS")
    first, second = lab.model("a", knowing(20)), lab.model("b", knowing(15))
    with pytest.raises(ConflictError, match="whose weights it has"):
        lab.request(lab.model("copy", knowing(20), weights="judge"), judge=judge)
    assert (lab.evaluate(first, judge=judge).result.score, lab.asked(judge)) == (1, 20)
    put_to_sleep(lab, judge)
    waiting = lab.evaluate(second, judge=judge)
    assert (waiting.note, holding_gpus(lab)) == (f"for {judge} to be deployed", {judge})
    put_to_sleep(lab, second)
    wake_and_run(lab, judge)
    assert (lab.get(waiting.id).result.score, lab.asked(judge)) == (0.75, 25)
    other = lab.model("other-judge", lambda _: "FAIL")
    assert (lab.evaluate(second, judge=other).result.score, lab.asked(second)) == (0, 20)


def test_with_no_judge_a_deployment_still_stores_its_replies_and_scores_its_other_suites(lab):
    lab.add_suite("rubrics", sums(25, "judge", rubric="It is a sum."))
    model = lab.model("a", knowing(20), suites=["rubrics", "sums"])
    with pytest.raises(SupersededError):
        lab.work(lab.begin(model))
    record = lab.record(model)
    assert (record.scores["sums"].value, record.scores["rubrics"].value, lab.asked(model)) == (1, None, 25)
    assert "TRYOUT_QUALITY_JUDGE" in record.other_measurements["evaluation"].error


def test_reconcile_ends_what_no_run_will_take_up(lab):
    number, _ = lab.request((attempt := lab.submit("a")).submission_id)
    lab.deploy(attempt, knowing(20))
    for state, expected in ((RunState.UNDER_WAY, "waiting"), (RunState.FAILED, "failed")):
        dead_runs.end_evaluations(
            ReconcileRun(lab.services, new_run("reconcile", "admin"), lambda *_, state=state: state)
        )
        assert lab.get(number).state == expected
    assert holding_gpus(lab) == set()

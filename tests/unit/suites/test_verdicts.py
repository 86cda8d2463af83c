"""The statistics' promises, by seeded simulation and against scipy."""

import numpy as np
import pytest
from scipy import stats

from tryout.domain.evaluation import compare, results_of, score_of
from tryout.domain.reply_pairs import order_of
from tryout.domain.significance import paired_interval, sign_test, wilson_interval
from tryout.domain.suites import Outcome

P, F = Outcome.PASSED, Outcome.FAILED


def simulate(shares, items, correlation, suites):
    """For each suite, each model's outcomes. Models find the same items hard, as far as they correlate."""
    random = np.random.default_rng(0)
    hardness = random.normal(size=(suites, 1, items)) * correlation**0.5
    luck = random.normal(size=(suites, len(shares), items)) * (1 - correlation) ** 0.5
    passed = hardness + luck < stats.norm.ppf(shares)[:, None]
    return np.array([F, P], dtype=object)[passed.astype(int)].tolist()


def changed(gained, lost, same):
    return [P] * gained + [F] * lost + [P] * same, [F] * gained + [P] * lost + [P] * same


@pytest.mark.parametrize("correlation", [0, 0.5, 0.95])
@pytest.mark.parametrize(("items", "share"), [(20, 0.5), (100, 0.95), (400, 0.8)])
def test_equal_models_are_called_worse_at_most_once_in_twenty(items, share, correlation):
    found = [compare(*pair) for pair in simulate([share, share], items, correlation, 400)]
    assert np.mean([one.verdict == "worse" for one in found]) <= 0.05


@pytest.mark.parametrize("correlation", [0, 0.5, 0.95])
def test_a_fall_from_80_to_65_on_400_items_is_caught(correlation):
    found = [compare(*pair) for pair in simulate([0.65, 0.8], 400, correlation, 400)]
    assert np.mean([one.verdict == "worse" for one in found]) >= 0.95
    assert np.mean([one.lower <= -0.15 <= one.upper for one in found]) >= 0.92


@pytest.mark.parametrize(("models", "correlation"), [(3, 0), (8, 0.5), (20, 0)])
def test_a_model_as_good_as_any_is_rarely_put_behind_however_many_compete(models, correlation):
    names = list(map(str, range(models)))
    suites = simulate([0.7] * models, 100, correlation, 600 // models)
    ranked = [results_of(dict(zip(names, suite, strict=True)), names) for suite in suites]
    assert np.mean([result.standing == "behind" for results in ranked for result in results]) <= 0.05


def test_the_items_that_it_asks_for_settle_it_four_times_in_five():
    total = 100 + compare(*changed(12, 7, 81)).more_items
    draws = np.random.default_rng(0).multinomial(total, [0.12, 0.07, 0.81], 1000)
    assert 0.75 < np.mean([sign_test(gained, lost) <= 0.05 for gained, lost, _ in draws.tolist()]) < 0.87


@pytest.mark.parametrize(("some", "rest"), [(0, 1), (0, 6), (5, 5), (3, 14), (40, 0), (24_800, 25_200)])
def test_the_figures_are_scipys(some, rest):
    reference = stats.binomtest(some, some + rest)
    assert sign_test(some, rest) == pytest.approx(reference.pvalue)
    assert wilson_interval(some, some + rest) == pytest.approx(reference.proportion_ci(method="wilson"))


def test_the_interval_holds_zero_just_when_the_verdict_is_unclear():
    for gained, lost, same in np.ndindex(20, 20, 2):
        found = compare(*changed(gained, lost, 1 + 100 * same))
        assert (found.lower <= 0 <= found.upper) == (found.verdict == "unclear")
        assert found.lower <= found.difference <= found.upper
    assert paired_interval(0, 0, 40)[1] > 0.05


def test_what_was_not_scored_is_counted_and_in_no_score():
    outcomes = [P] * 18 + [F] * 9 + [Outcome.ERROR, Outcome.CUT_OFF, Outcome.UNREADABLE] + [Outcome.OPEN] * 5
    score = score_of(outcomes, ["easy"] * 20 + ["hard"] * 10 + ["poems"] * 5)
    assert (score.score, score.items, score.errors, score.cut_off, score.unreadable) == (2 / 3, 27, 3, 1, 1)
    assert {name: share.score for name, share in score.categories.items()} == {"easy": 0.9, "hard": None}
    fewer = score_of(outcomes[1:])
    assert (fewer.score, fewer.lower, fewer.why_no_score.startswith("3 of 29 items")) == (None, None, True)
    assert "no item has an expected answer" in score_of([Outcome.OPEN]).why_no_score


def test_a_comparison_takes_the_items_that_both_were_scored_on():
    found = compare([Outcome.ERROR, P, F, P] + [P] * 10, [P, Outcome.CUT_OFF, P, F] + [P] * 10)
    assert (found.items, found.gained, found.lost, found.verdict, found.more_items) == (
        12,
        [3],
        [2],
        "unclear",
        None,
    )


def test_standings_and_the_gate():
    outcomes = {
        "base": [P] * 30 + [F] * 20,
        "good": [P] * 45 + [F] * 5,
        "near": [P] * 43 + [F] * 7,
        "poor": [P] * 10 + [F] * 40,
        "down": [Outcome.ERROR] * 50,
    }
    found = results_of(outcomes, ["near", "good", "poor", "down"], "base")
    assert [(result.verdict, result.standing, result.passes_gate) for result in found] == [
        ("better", "close", True),
        ("better", "best", True),
        ("worse", "behind", False),
        ("unclear", None, False),
    ]
    assert found[0].more_items > 50
    assert not results_of(outcomes, ["good"], "down")[0].passes_gate


def test_differences_come_first():
    assert order_of([P, F, Outcome.OPEN, Outcome.ERROR, F], [P, F, Outcome.OPEN, P, P]) == [4, 3, 2, 1, 0]

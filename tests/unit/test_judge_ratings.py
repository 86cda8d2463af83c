"""The judge's fit, the choice of pairs and the combined fit, on simulated votes."""

from itertools import islice

import numpy as np
import pytest
from scipy.special import expit

from tryout.domain.combined_ratings import combine
from tryout.domain.judge_pairs import Pairs
from tryout.domain.judge_ratings import JudgeFit, Votes
from tryout.domain.ratings import ELO, fit

MODELS = 12


def drawn(chance, strengths, count, first=0.0):
    left = chance.integers(len(strengths), size=count)
    right = (left + chance.integers(1, len(strengths), size=count)) % len(strengths)
    won = chance.random(count) < expit(strengths[left] - strengths[right] + first)
    return Votes(len(strengths), left, right, won.astype(float), np.ones(count))


def judged(votes):
    return JudgeFit(votes, votes.first_place).ratings()


def misses(ratings, strengths):
    return ratings.rating - ratings.rating.mean() - ELO * (strengths - strengths.mean())


JUDGES = {
    "sound": (lambda chance, truth: 1.5 * truth + chance.normal(0, 0.05, MODELS), 0.0, 0.6),
    "sound, but for the first": (lambda chance, truth: truth, 2.0, 0.6),
    "at random": (lambda chance, truth: chance.normal(0, 1, MODELS), 0.0, 1.1),
    "reversed": (lambda chance, truth: -truth, 0.0, 1.1),
    "for one model": (lambda chance, truth: truth + 4 * (truth == truth.min()), 0.0, 1.1),
    "constant": (lambda chance, truth: truth, 99.0, 1.1),
}


@pytest.mark.parametrize("name", JUDGES)
def test_a_judge_counts_as_far_as_people_bear_it_out(name):
    view, first, most = JUDGES[name]
    chance, alone, together, covered = np.random.default_rng(1), [], [], []
    for _ in range(20):
        truth = chance.normal(0, 0.8, MODELS)
        wins = drawn(chance, truth, 500).wins
        ratings, _ = combine(wins, judged(drawn(chance, view(chance, truth), 4000, first)))
        alone.append(misses(fit(wins), truth))
        together.append(misses(ratings, truth))
        covered.append(np.abs(together[-1]) <= ratings.margin)
    assert np.std(together) <= most * np.std(alone)
    assert np.mean(covered) >= 0.9


def test_a_model_that_always_comes_first_gains_nothing_by_it():
    votes = drawn(np.random.default_rng(0), np.zeros(6), 20_000, first=1.0)
    kept = votes.right != 0
    votes = Votes(6, votes.left[kept], votes.right[kept], votes.won[kept], votes.times[kept])
    assert np.ptp(fit(votes.wins).rating) > 150 > 40 > np.ptp(judged(votes).rating)


def judge_by_replies(chance, qualities, prompts, budget):
    """A judge that never wavers, so a reply's luck shows in each of its votes."""
    merits = qualities[:, None] + chance.gumbel(size=(len(qualities), prompts))  # Bradley and Terry's model
    pairs, draws = Pairs(np.ones_like(merits, bool), []), []
    while True:
        left, right, prompt = np.array(draws, np.int64).reshape(-1, 3).T
        won = (merits[left, prompt] > merits[right, prompt]).astype(float)
        found = JudgeFit(Votes(len(qualities), left, right, won, np.ones(len(won)), prompt))
        if len(draws) >= budget or not pairs.left:
            assert len(set(draws)) == len(draws)
            return found
        draws += islice(pairs.draw(found), budget // 4)


def test_votes_that_share_their_replies_claim_no_more_than_the_prompts_show():
    chance, covered, kept = np.random.default_rng(2), [], []
    for _ in range(40):
        truth = chance.normal(0, 0.1, 8)
        found = judge_by_replies(chance, truth, prompts=20, budget=480)
        covered.append(np.abs(misses(found.ratings(), truth)) <= found.ratings().margin)
        kept.append(found.as_good_as_best()[truth.argmax()])
    assert np.mean(covered) >= 0.92
    assert np.mean(kept) >= 0.92


def test_the_calls_go_to_those_that_may_be_the_best():
    found = judge_by_replies(np.random.default_rng(3), np.array([-6, -2, -1, 0, 1.9, 2]), 300, 600)
    votes = found.ratings().battles
    assert votes[4:].min() > 1.5 * votes[1:4].max() > votes[0]


def test_a_model_that_wins_every_vote_is_told_from_the_rest():
    found = judge_by_replies(np.random.default_rng(4), np.array([0.0, 50, 100]), 20, 60)
    assert list(found.as_good_as_best()) == [False, False, True]

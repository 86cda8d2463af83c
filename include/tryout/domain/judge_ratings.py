"""Ratings from a judge's votes, with the effect of a reply's place or length taken out.

Votes on one prompt read the same replies, so they are not independent. Where the prompts are known, the
intervals come from how the prompts differ, and are never narrower than for independent votes.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from tryout.domain.bradley_terry import PRIOR_PRECISION, Effect, Posterior
from tryout.domain.bradley_terry import Votes as Votes
from tryout.domain.judging import Estimate
from tryout.domain.ratings import ELO, Z95, Flags, Floats, Ratings, Scale

_EFFECT_PRECISION = 0.25  # in log-odds; it decides only where the votes cannot tell an effect from a model
_PROMPTS_AT_ONCE = 100


class JudgeFit:
    """`advantage` is how much of the effect each vote's left reply has: 1 for its place, say."""

    def __init__(self, votes: Votes, advantage: Floats | None = None) -> None:
        self._votes, self._advantage = votes, np.zeros_like(votes.won) if advantage is None else advantage
        effect = None if advantage is None else Effect(advantage, _EFFECT_PRECISION)
        self._found = Posterior(votes, np.zeros(votes.models), effect=effect)
        self.strengths = self._found.strengths
        self._prompts = np.unique([] if votes.prompt is None else votes.prompt, return_inverse=True)
        self._freedom = max(len(self._prompts[0]) - 1, 1) if len(self._prompts[0]) else np.inf

    @cached_property
    def covariance(self) -> Floats:
        """Of the strengths. It is a full matrix, so this is for the models of one suite."""
        found = self._found
        with_effect = np.outer(found.trade, found.trade) * found.effect_variance
        return found.curvature.solve(np.eye(self._votes.models)) + with_effect

    def ratings(self) -> Ratings:
        scale = Scale(self._votes)
        ratings = scale.ratings(self.strengths, np.maximum(*self._variances_from(scale.reference)))
        return replace(ratings, margin=ratings.margin * self._quantile(0.975) / Z95)

    def effect(self) -> Estimate:
        """In Elo points."""
        by_prompt = sum(float(moves @ moves) for _, moves in self._moves())
        error = np.sqrt(max(self._found.effect_variance, by_prompt))
        return Estimate.around(ELO * self._found.effect, ELO * self._quantile(0.975) * error)

    def as_good_as_best(self) -> Flags:
        """Those that the votes do not put below the leader. The truly best is among them 95 times in 100.

        The test is of the likelihood ratio. A distance over its error would not tell 30 wins to none from
        chance, since that error grows faster than the distance. It is for a fit with no effect.
        """
        seen: Flags = self._votes.battles > 0
        best = int(np.where(seen, self.strengths, -np.inf).argmax())
        plain, by_prompt = self._variances_from(np.eye(1, len(seen), best)[0])
        bar = self._quantile(1 - 0.05 / max(seen.sum() - 1, 2)) ** 2 * np.maximum(by_prompt / plain, 1)
        apart, close = self._found.log(), seen.copy()
        for other in np.flatnonzero(seen):
            if other != best:
                close[other] = 2 * (apart - self._if_equal(best, int(other))) <= bar[other]
        return close

    def _if_equal(self, one: int, other: int) -> float:
        votes, precision = self._votes, np.full(self._votes.models, PRIOR_PRECISION)
        precision[one] *= 2
        left, right = (np.where(side == other, one, side) for side in (votes.left, votes.right))
        return Posterior(replace(votes, left=left, right=right), precision=precision).log()

    def _variances_from(self, reference: Floats) -> tuple[Floats, Floats]:
        by_prompt = np.zeros(self._votes.models)
        for moves, _ in self._moves():
            by_prompt += ((moves - reference @ moves) ** 2).sum(1)
        return self._found.variances(reference), by_prompt

    def _moves(self) -> Iterator[tuple[Floats, Floats]]:
        """How far each prompt's votes move the strengths and the effect, with a column for each prompt."""
        (prompts, places), votes, found = self._prompts, self._votes, self._found
        if not len(prompts):
            return
        surprises, shape = (
            found.surprises() * np.sqrt(len(prompts) / self._freedom),
            (len(prompts), votes.models),
        )
        left, right = (csr_array((surprises, (places, side)), shape) for side in (votes.left, votes.right))
        all_pulls, on_effect = left - right, np.bincount(places, surprises * self._advantage)
        for start in range(0, len(prompts), _PROMPTS_AT_ONCE):
            some = slice(start, start + _PROMPTS_AT_ONCE)
            pulls = all_pulls[some].toarray().T
            effects = (on_effect[some] - found.trade @ pulls) * found.effect_variance
            yield found.curvature.solve(pulls, 1e-4) - np.outer(found.trade, effects), effects

    def _quantile(self, share: float) -> float:
        return float(stdtrit(self._freedom, share))

"""Ratings from a judge's votes, with the effect of a reply's place or length taken out.

Votes on one prompt read the same replies, so they are not independent. Where the prompts are known, the
intervals come from how the prompts differ, and are never narrower than for independent votes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_solve
from scipy.sparse import csr_array, hstack
from scipy.special import expit, stdtrit

from tryout.domain.judging import Estimate
from tryout.domain.ratings import (
    ELO,
    PRIOR_PRECISION,
    Z95,
    Flags,
    Floats,
    Ratings,
    Scale,
    Tallied,
    log_posterior,
    maximize,
)
from tryout.domain.votes import Winner

Numbers = NDArray[np.int64]

_EFFECT_PRECISION = 0.25  # in log-odds; it decides only where the votes cannot tell an effect from a model


@dataclass(frozen=True)
class Votes:
    """One entry for each vote, or for each `times` of them."""

    models: int
    left: Numbers
    right: Numbers
    won: Floats  # the left one's share
    times: Floats
    prompt: Numbers | None = None

    @classmethod
    def counted(cls, models: int, counts: Mapping[tuple[int, int, Winner], int]) -> Self:
        left, right, winners = zip(*counts, strict=True)
        won = [{"left": 1, "tie": 0.5, "right": 0}[winner] for winner in winners]
        return cls(
            models, np.array(left), np.array(right), np.array(won, float), np.fromiter(counts.values(), float)
        )

    @property
    def first_place(self) -> Floats:
        """The advantage of votes that were cast in one order only."""
        return np.ones_like(self.won)

    @property
    def wins(self) -> Floats:
        wins = np.zeros((self.models, self.models))
        np.add.at(wins, (self.left, self.right), self.times * self.won)
        np.add.at(wins, (self.right, self.left), self.times * (1 - self.won))
        return wins


class _Listed:
    """Of the strengths and last the effect, given each vote."""

    def __init__(self, votes: Votes, advantage: Floats) -> None:
        rows, shape = np.arange(len(votes.won)), (len(votes.won), votes.models)
        left, right = (
            csr_array((np.ones(len(rows)), (rows, side)), shape) for side in (votes.left, votes.right)
        )
        self.design, self._votes = hstack([left - right, csr_array(advantage[:, None])], "csr"), votes

    def log(self, parameters: Floats) -> float:
        leads = self.design @ parameters
        return float(self._votes.times @ (self._votes.won * leads - np.logaddexp(0, leads)))

    def surprises(self, parameters: Floats) -> Floats:
        found: Floats = self._votes.times * (self._votes.won - expit(self.design @ parameters))
        return found

    def derivatives(self, parameters: Floats) -> tuple[Floats, Floats]:
        chances = expit(self.design @ parameters)
        weighted = self.design.multiply((self._votes.times * chances * (1 - chances))[:, None])
        return self.design.T @ self.surprises(parameters), (self.design.T @ weighted).toarray()


class JudgeFit:
    """`advantage` is how much of the effect each vote's left reply has: 1 for its place, say."""

    def __init__(self, votes: Votes, advantage: Floats | None = None) -> None:
        self._wins = votes.wins
        likelihood = _Listed(votes, np.zeros_like(votes.won) if advantage is None else advantage)
        precision = np.append(np.full(votes.models, PRIOR_PRECISION), _EFFECT_PRECISION)
        self._found, factor = maximize(likelihood, np.zeros(votes.models + 1), precision)
        self._plain = self._by_prompt = cho_solve(factor, np.eye(votes.models + 1))
        self._freedom = np.inf
        if votes.prompt is not None and len(votes.prompt):
            prompts, places = np.unique(votes.prompt, return_inverse=True)
            summing = csr_array((likelihood.surprises(self._found), (places, np.arange(len(places)))))
            pulls = summing @ likelihood.design
            self._freedom = max(len(prompts) - 1, 1)
            scatter = (pulls.T @ pulls).toarray() * len(prompts) / self._freedom
            self._by_prompt = self._plain @ scatter @ self._plain
        self.strengths, self.covariance = self._found[:-1], self._plain[:-1, :-1]

    def ratings(self) -> Ratings:
        scale = Scale(self._wins)
        ratings = scale.ratings(self.strengths, np.maximum(*self._variances_from(scale.reference)))
        return replace(ratings, margin=ratings.margin * self._quantile(0.975) / Z95)

    def effect(self) -> Estimate:
        """In Elo points."""
        error = np.sqrt(max(self._plain[-1, -1], self._by_prompt[-1, -1]))
        return Estimate.around(ELO * self._found[-1], ELO * self._quantile(0.975) * error)

    def as_good_as_best(self) -> Flags:
        """Those that the votes do not put below the leader. The truly best is among them 95 times in 100.

        The test is of the likelihood ratio. A distance over its error would not tell 30 wins to none from
        chance, since that error grows faster than the distance. It is for a fit with no effect.
        """
        seen: Flags = (self._wins + self._wins.T).sum(1) > 0
        best = int(np.where(seen, self.strengths, -np.inf).argmax())
        plain, by_prompt = self._variances_from(np.eye(len(seen))[best])
        bar = self._quantile(1 - 0.05 / max(seen.sum() - 1, 2)) ** 2 * np.maximum(by_prompt / plain, 1)
        apart, close = log_posterior(Tallied(self._wins), self.strengths), seen.copy()
        for other in np.flatnonzero(seen):
            if other != best:
                close[other] = 2 * (apart - self._if_equal(best, int(other))) <= bar[other]
        return close

    def _if_equal(self, one: int, other: int) -> float:
        wins, precision = self._wins.copy(), np.full(len(self._wins), PRIOR_PRECISION)
        wins[one] += wins[other]
        wins[:, one] += wins[:, other]
        between, precision[one] = wins[one, one], 2 * PRIOR_PRECISION
        wins[other] = wins[:, other] = wins[one, one] = 0
        merged = Tallied(wins)
        found, _ = maximize(merged, merged.start, precision)
        return float(log_posterior(merged, found, precision) + between * np.log(0.5))

    def _variances_from(self, reference: Floats) -> tuple[Floats, Floats]:
        plain, by_prompt = (
            np.maximum(np.diag(matrix) - 2 * matrix @ reference + reference @ matrix @ reference, 1e-12)
            for matrix in (self._plain[:-1, :-1], self._by_prompt[:-1, :-1])
        )
        return plain, by_prompt

    def _quantile(self, share: float) -> float:
        return float(stdtrit(self._freedom, share))

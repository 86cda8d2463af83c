"""Bradley-Terry ratings on the Elo scale, with 95% intervals.

The fit is Newton's method on the likelihood, with a weak normal prior that keeps an unbeaten or winless
model finite. Its cost and memory depend on the number of models, not of votes. A judge's ratings and the
combined ones use the same `maximize` and `Scale`, each with a `Likelihood` of its own.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve, lapack
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from tryout.domain.arena_totals import FIRST_RATING

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

FEWEST_SETTLED_BATTLES = 30

ELO = 400 / math.log(10)  # points for each unit of log-odds
PRIOR_PRECISION = (ELO / 800) ** 2
Z95 = 1.959964
_CONVERGED = 0.5 / ELO  # Newton's error after a step is about the square of that step


@dataclass(frozen=True)
class Ratings:
    """One entry for each model."""

    rating: Floats
    margin: Floats
    provisional: Flags
    battles: Floats
    wins: Floats

    def aligned_with(self, earlier: Floats, earlier_margin: Floats) -> "Ratings":
        """Votes fix only differences. Keep settled models where they were, so that the scale does not drift.

        `earlier` is NaN for a model that was not settled then.
        """
        anchors = ~np.isnan(earlier)
        if (still_settled := anchors & ~self.provisional).any():
            anchors = still_settled
        elif not anchors.any():
            return self
        shift = np.average((earlier - self.rating)[anchors], weights=earlier_margin[anchors] ** -2)
        return Ratings(self.rating + shift, self.margin, self.provisional, self.battles, self.wins)


def win_matrix(size: int, tallies: Iterable[Sequence[int]]) -> Floats:
    """From one (model, opponent, the model's half wins, battles) for each pair that has met."""
    wins, rows = np.zeros((size, size)), iter(tallies)
    while (chunk := np.fromiter(chain.from_iterable(islice(rows, 2**13)), np.int64)).size:
        model, opponent, half_wins, battles = chunk.reshape(-1, 4).T
        wins[model, opponent] += half_wins / 2
        wins[opponent, model] += battles - half_wins / 2
    return wins


def fit(wins: Floats, field: Flags | None = None) -> Ratings:
    """`wins[i, j]` is how often i beat j, a tie counting half for each.

    An interval is for the distance from the mean of the settled models in `field`, or of all settled ones.
    """
    scale, tallied = Scale(wins, field), Tallied(wins)
    strengths, factor = maximize(tallied, tallied.start)
    return scale.ratings(strengths, variances(factor, scale.reference))


class Scale:
    """Which models are settled, and so what ratings and their intervals are measured from."""

    def __init__(self, wins: Floats, field: Flags | None = None) -> None:
        self._points = wins.sum(1)
        self._battles = self._points + wins.sum(0)
        seen = self._battles >= FEWEST_SETTLED_BATTLES
        field = seen if field is None else seen & field
        self._provisional = ~(seen & _main_group(wins, field))
        self._settled = _first_with_two(~self._provisional, self._battles > 0)
        reference = _first_with_two(self._settled & field, self._settled)
        self.reference: Floats = reference / reference.sum()

    def ratings(self, strengths: Floats, variances: Floats) -> Ratings:
        rating = FIRST_RATING + ELO * (strengths - strengths[self._settled].mean())
        return Ratings(rating, Z95 * ELO * np.sqrt(variances), self._provisional, self._battles, self._points)


def _first_with_two(*choices: Flags) -> Flags:
    return next((choice for choice in choices if choice.sum() > 1), np.ones_like(choices[0]))


def _main_group(wins: Floats, field: Flags) -> Flags:
    """A set in which a chain of wins leads from each model to each other: only there do the votes alone give
    finite differences. Of several, the one with the most of the field, and then the largest.
    """
    _, groups = connected_components(csr_array(wins > 0), connection="strong")
    sizes = np.bincount(groups)
    merits = (np.bincount(groups, weights=field) * len(groups) + sizes) * (sizes > 1)
    main: Flags = (groups == merits.argmax()) & (sizes.max() > 1)
    return main


class Likelihood(Protocol):
    def log(self, parameters: Floats) -> float: ...

    def derivatives(self, parameters: Floats) -> tuple[Floats, Floats]:
        """The log's gradient, and its curvature with the sign turned, which the caller may overwrite."""


class Tallied:
    """Of the models' strengths as log-odds, given each pair's wins."""

    def __init__(self, wins: Floats) -> None:
        self._games, self._points = wins + wins.T, wins.sum(1)
        self._chances, self._curvature = np.empty_like(wins), np.empty_like(wins)
        self.start: Floats = np.log((self._points + 0.5) / (wins.sum(0) + 0.5))

    def log(self, parameters: Floats) -> float:
        pairs = np.vdot(self._games, np.logaddexp.outer(parameters, parameters, out=self._chances)) / 2
        return float(self._points @ parameters - pairs)

    def derivatives(self, parameters: Floats) -> tuple[Floats, Floats]:
        chances, curvature, odds = self._chances, self._curvature, np.exp(parameters)
        np.divide(odds[:, None], np.add.outer(odds, odds, out=chances), out=chances)
        expected = np.multiply(self._games, chances, out=curvature).sum(1)
        curvature *= np.subtract(chances, 1, out=chances)
        np.fill_diagonal(curvature, -curvature.sum(1))
        return self._points - expected, curvature


def log_posterior(
    likelihood: Likelihood, parameters: Floats, precision: Floats | float = PRIOR_PRECISION
) -> float:
    return likelihood.log(parameters) - float(precision * parameters @ parameters) / 2


def maximize(
    likelihood: Likelihood, start: Floats, precision: Floats | float = PRIOR_PRECISION
) -> tuple[Floats, Any]:
    """Under a normal prior around 0. Give the parameters, and the Cholesky factor of the curvature there."""
    found = start
    for _ in range(200):
        gradient, curvature = likelihood.derivatives(found)
        curvature[np.diag_indices_from(curvature)] += precision
        factor = cho_factor(curvature.T, overwrite_a=True, check_finite=False)
        step = cho_solve(factor, gradient - precision * found, check_finite=False)
        if np.ptp(step) > 1:  # only a long step can overshoot
            before = log_posterior(likelihood, found, precision)
            while log_posterior(likelihood, found + step, precision) < before:
                step /= 2
        found = found + step
        if np.abs(step).max() < _CONVERGED:
            break
    return found, factor


def variances(factor: Any, weights: Floats) -> Floats:
    """Of each parameter less the weighted mean of all. It overwrites the factor."""
    with_mean = cho_solve(factor, weights, check_finite=False)
    inverse, _ = lapack.dtrtri(factor[0], overwrite_c=True)
    inverse = np.triu(inverse)
    found: Floats = np.einsum("ij,ij->i", inverse, inverse) - 2 * with_mean + weights @ with_mean
    return np.maximum(found, 1e-12)

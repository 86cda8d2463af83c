"""People's ratings, with a judge's as their prior.

A model's strength with people is the judge's times a slope, plus a gap of its own. People's votes give the
slope and the gaps' spread, so a judge counts as far as it has foretold them. The spread is averaged over,
and not fixed at its likeliest value: a few votes would often make that 0, and the intervals too narrow.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import cho_solve
from scipy.special import softmax

from tryout.domain.judging import Estimate, Trust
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
    variances,
)

_SPREADS = np.geomspace(640, 5, 15) / ELO
_USUAL_SPREAD = 300 / ELO  # the scale of a half-Cauchy prior
_SLOPE_PRECISION = 1.0  # around 1
_HOPELESS = 12  # in log-probability, below the likeliest spread


class _Guided:
    """Of each model's gap, and last the slope less 1."""

    def __init__(self, wins: Floats, judged: Floats) -> None:
        self._people, self._judged = Tallied(wins), judged

    def strengths(self, parameters: Floats) -> Floats:
        found: Floats = parameters[:-1] + (1 + parameters[-1]) * self._judged
        return found

    def log(self, parameters: Floats) -> float:
        return self._people.log(self.strengths(parameters))

    def derivatives(self, parameters: Floats) -> tuple[Floats, Floats]:
        gradient, curvature = self._people.derivatives(self.strengths(parameters))
        edge = curvature @ self._judged
        bordered = np.block([[curvature, edge[:, None]], [edge, edge @ self._judged]])
        return np.append(gradient, gradient @ self._judged), bordered


def combine(wins: Floats, judge: Ratings, field: Flags | None = None) -> tuple[Ratings, Trust | None]:
    """`wins` are people's, and so are the battles and wins that come back.

    With none at all, the ratings are the judge's own.
    """
    points, battles = wins.sum(1), wins.sum(1) + wins.sum(0)
    if not battles.any():
        return replace(judge, battles=battles, wins=points), None
    is_judged = judge.battles > 0
    judged = np.where(is_judged, judge.rating - judge.rating[is_judged].mean(), 0) / ELO
    scale = Scale(wins + _links(judge), field)
    likelihood, doubts = _Guided(wins, judged), (judge.margin / Z95 / ELO) ** 2
    leverage, reference = judged - scale.reference @ judged, np.append(scale.reference, 0)
    # It starts from no trust, since a judge's extreme ratings can be too far off for Newton's method.
    found, slope_squared = np.append(np.zeros_like(judged), -1), 1.0
    merits, means, spreads = [], [], []
    for spread in _SPREADS:
        gaps = np.where(is_judged, 1 / (spread**2 + slope_squared * doubts), PRIOR_PRECISION)
        precision = np.append(gaps, _SLOPE_PRECISION)
        found, factor = maximize(likelihood, found, precision)
        # Laplace's approximation of the votes' probability, times the prior on this even grid of logarithms.
        occam = np.log(precision).sum() / 2 - np.log(np.diag(factor[0])).sum()
        prior = np.log(spread / (1 + (spread / _USUAL_SPREAD) ** 2))
        merits.append(log_posterior(likelihood, found, precision) + occam + prior)
        with_slope = cho_solve(factor, np.append(np.zeros_like(judged), 1))
        shared = with_slope[:-1] - reference @ with_slope
        own = variances(factor, reference)[:-1] + 2 * leverage * shared + leverage**2 * with_slope[-1]
        strengths = likelihood.strengths(found)
        means.append(np.append(strengths - scale.reference @ strengths, 1 + found[-1]))
        spreads.append(np.append(own, with_slope[-1]))
        slope_squared = means[-1][-1] ** 2 + with_slope[-1]
        if merits[-1] < max(merits) - _HOPELESS:
            break
    weights = softmax(merits)
    mean = weights @ means
    variance = weights @ (np.array(spreads) + (np.array(means) - mean) ** 2)
    ratings = replace(scale.ratings(mean[:-1], variance[:-1]), battles=battles, wins=points)
    between = wins[np.ix_(is_judged, is_judged)]
    if not between.any():
        return ratings, None
    order = np.sign(np.subtract.outer(judged[is_judged], judged[is_judged]).round(6))
    return ratings, Trust(
        votes=round(between.sum()),
        favourite_won=float(np.vdot(between, 1 + order) / 2 / between.sum()),
        slope=Estimate.around(mean[-1], Z95 * np.sqrt(variance[-1])),
        spread=float(ELO * weights @ _SPREADS[: len(weights)]),
    )


def _links(judge: Ratings) -> Floats:
    """Wins that stand for the judge's in telling who is settled: a ring through those settled with it."""
    links, settled = np.zeros((len(judge.rating),) * 2), np.flatnonzero(~judge.provisional)
    links[settled, np.roll(settled, 1)] = judge.battles[settled]
    return links

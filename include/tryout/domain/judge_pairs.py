"""Which two replies a judge reads next."""

from collections.abc import Iterable, Iterator

import numpy as np
from scipy.special import expit

from tryout.domain.judge_ratings import JudgeFit
from tryout.domain.ratings import Flags

Draw = tuple[int, int, int]  # two models, the lower number first, and a prompt

_CONTENDERS_WEIGHT = 4


class Pairs:
    """`has_reply[model, prompt]` says what there is to judge. Nothing is drawn twice."""

    def __init__(self, has_reply: Flags, drawn: Iterable[Draw]) -> None:
        self._open = has_reply[:, None] & has_reply[None] & ~np.tri(len(has_reply), dtype=bool)[..., None]
        self._readings = np.zeros(has_reply.shape)
        # One fixed shuffle, so that a small budget spans a suite that is sorted by subject.
        self._order = np.random.default_rng(0).random(has_reply.shape[1])
        self._left = self._open.sum(2)
        for draw in drawn:
            self._take(*draw)

    @property
    def left(self) -> int:
        return int(self._left.sum())

    def draw(self, fit: JudgeFit) -> Iterator[Draw]:
        """Each is the pair whose vote would tell most, given the votes so far and the draws before it.

        That is a close match whose gap is in doubt. A model that may yet be the best counts for more.
        """
        covariance, gaps = fit.covariance.copy(), np.subtract.outer(fit.strengths, fit.strengths)
        chances = np.clip(expit(gaps), 0.05, 0.95)
        information, best = chances * (1 - chances), fit.strengths.argmax()
        doubt = np.diag(covariance) + covariance[best, best] - 2 * covariance[best]
        may_lead = np.exp(-(gaps[best] ** 2) / (8 * doubt + 1e-9))
        worth = information * (1 + _CONTENDERS_WEIGHT * np.outer(may_lead, may_lead))
        while self._left.any():
            doubts = np.add.outer(np.diag(covariance), np.diag(covariance)) - 2 * covariance
            one, other = divmod(int(np.where(self._left > 0, doubts * worth, -1).argmax()), len(gaps))
            lesson = covariance[one] - covariance[other]
            covariance -= np.outer(lesson, lesson) / (1 / information[one, other] + doubts[one, other])
            # A reply that the judge has not read yet tells more than one that it has.
            readings = self._readings[one] + self._readings[other] + self._order
            prompt = int(np.where(self._open[one, other], readings, np.inf).argmin())
            self._take(one, other, prompt)
            yield one, other, prompt

    def _take(self, one: int, other: int, prompt: int) -> None:
        self._left[one, other] -= self._open[one, other, prompt]
        self._open[one, other, prompt] = False
        self._readings[[one, other], prompt] += 1

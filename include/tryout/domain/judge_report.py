"""What a judge's votes say of the models, and of the judge."""

from collections.abc import Mapping, Sequence

import numpy as np

from tryout.domain.combined_ratings import combine
from tryout.domain.judge_ratings import JudgeFit, Votes
from tryout.domain.judging import Estimate, JudgedModel, JudgeReport, JudgeVote, Rate
from tryout.domain.ratings import Floats
from tryout.domain.significance import wilson_interval

_PADDING = 20  # characters, so that a word against two is not a doubling
_MOST_DOUBLINGS = 2


def numbered(votes: Sequence[JudgeVote], models: Sequence[str]) -> Votes:
    """Those that count, with each model by its place."""
    places, prompts = {name: place for place, name in enumerate(models)}, dict[str, int]()
    counted = [vote for vote in votes if vote.won is not None]
    return Votes(
        len(models),
        np.array([places[vote.left_id] for vote in counted], np.int64),
        np.array([places[vote.right_id] for vote in counted], np.int64),
        np.array([vote.won for vote in counted], float),
        np.ones(len(counted)),
        np.array([prompts.setdefault(vote.question, len(prompts)) for vote in counted], np.int64),
    )


def report_of(
    votes: Sequence[JudgeVote],
    answered: Mapping[str, int],
    prompts: int,
    pairs_left: int,
    peoples_wins: Floats,
    agreements: Sequence[float],
) -> JudgeReport:
    """`answered` has each model's count of replies, in the order of `peoples_wins`."""
    models, counted = list(answered), [vote for vote in votes if vote.won is not None]
    asked = [vote for vote in counted if vote.left_first]
    choices = [choice for vote in asked for choice in (vote.left_first, vote.right_first) if choice != "tie"]
    lengths = np.array([(vote.left_length, vote.right_length) for vote in counted]).reshape(-1, 2) + _PADDING
    doublings = np.log2(lengths[:, 0] / lengths[:, 1]).clip(-_MOST_DOUBLINGS, _MOST_DOUBLINGS)
    listed = numbered(counted, models)
    fit, by_length = JudgeFit(listed), JudgeFit(listed, doublings)
    ratings, equalled, is_close = fit.ratings(), by_length.ratings(), fit.as_good_as_best()
    order = [place for place in np.argsort(-fit.strengths, kind="stable") if ratings.battles[place]]
    ranking = [
        JudgedModel(
            submission_id=models[place],
            rating=Estimate.around(ratings.rating[place], ratings.margin[place]),
            standing="best" if place == order[0] else "close" if is_close[place] else "behind",
            votes=round(ratings.battles[place]),
            win_ratio=ratings.wins[place] / ratings.battles[place],
            at_equal_length=equalled.rating[place],
            unanswered=prompts - answered[models[place]],
        )
        for place in order
    ]
    return JudgeReport(
        ranking=ranking,
        left_out={name: "it has no vote" for place, name in enumerate(models) if not ratings.battles[place]},
        prompts=prompts,
        votes=len(counted),
        identical=len(counted) - len(asked),
        no_verdict=len(votes) - len(counted),
        pairs_left=pairs_left,
        first_wins=_rate([choice == "first" for choice in choices]),
        consistent=_rate(
            [vote.won in (0, 1) or vote.left_first == vote.right_first == "tie" for vote in asked]
        ),
        length_effect=by_length.effect() if doublings.any() else None,
        agreement=_rate(agreements),
        trust=combine(peoples_wins, ratings)[1] if counted else None,
    )


def _rate(outcomes: Sequence[float]) -> Rate | None:
    if not outcomes:
        return None
    lower, upper = wilson_interval(round(sum(outcomes)), len(outcomes))
    return Rate(value=sum(outcomes) / len(outcomes), lower=lower, upper=upper, of=len(outcomes))

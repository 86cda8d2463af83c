"""A judge model's votes on stored replies, and what they add up to."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field

from tryout.domain.fields import Input

JUDGE_DAG = "judge_replies"
MOST_MODELS = 100
MOST_PROMPTS = 2000
MOST_CALLS = 100_000

# What the judge said of two replies. With "none" it was asked, and gave nothing that can be read.
Choice = Literal["first", "second", "tie", "none"]
FIRSTS_SHARE: dict[str, float] = {"first": 1, "tie": 0.5, "second": 0}

Name = Annotated[str, Field(min_length=1, max_length=64)]


class JudgingOptions(Input):
    targets: list[Name] | None = Field(
        default=None,
        max_length=MOST_MODELS,
        description="Ids or aliases. Left empty, they are all that have answered the suite.",
    )
    judge: Name | None = Field(
        default=None, description="An id or alias. Left empty, it is TRYOUT_QUALITY_JUDGE."
    )
    calls: int | None = Field(
        default=None,
        ge=0,
        le=MOST_CALLS,
        description="The most to make. Left empty, it is what remains of TRYOUT_QUALITY_JUDGE_CALLS a model.",
    )


class JudgingRequest(JudgingOptions):
    suites: list[Name] = Field(min_length=1, max_length=100, description="As `tryout suite list` names them.")


@dataclass(frozen=True)
class JudgeVote:
    """One prompt and two submissions. The left one's id sorts first."""

    question: str  # the prompt's digest
    left_id: str
    right_id: str
    left_length: int
    right_length: int
    left_first: Choice | None  # what the judge said with the left reply first; None if the two are identical
    right_first: Choice | None

    @property
    def won(self) -> float | None:
        """The left one's share, or None for no vote."""
        return share_in_both_orders(self.left_first, self.right_first)


def share_in_both_orders(left_first: Choice | None, right_first: Choice | None) -> float | None:
    """A judge that changes sides with the order has called a tie."""
    if "none" in (left_first, right_first):
        return None
    return (FIRSTS_SHARE[left_first or "tie"] + 1 - FIRSTS_SHARE[right_first or "tie"]) / 2


class Estimate(BaseModel):
    value: float
    lower: float = Field(description="Of its 95% interval.")
    upper: float

    @classmethod
    def around(cls, value: float, margin: float) -> Self:
        return cls(value=value, lower=value - margin, upper=value + margin)


class Rate(Estimate):
    """A share, from 0 to 1."""

    of: int


class Trust(BaseModel):
    """How well the judge's ratings foretell people's votes."""

    votes: int = Field(description="People's, between models that the judge has rated.")
    favourite_won: float = Field(description="The share of them for the model that the judge rates higher.")
    slope: Estimate = Field(description="What a point of the judge's is worth with people; 0 is nothing.")
    spread: float = Field(description="How far, in points, people's ratings typically lie from that line.")


class JudgedModel(BaseModel):
    submission_id: str
    rating: Estimate = Field(description="By this judge on this suite, on the Elo scale.")
    standing: str = Field(description="best, close if it cannot be told from the best, or behind.")
    votes: int
    win_ratio: float = Field(description="Against opponents that were chosen to be near it.")
    at_equal_length: float = Field(description="Its rating with the effect of length taken out.")
    unanswered: int = Field(description="Prompts with an error or a cut-off reply, which are not judged.")


class JudgeReport(BaseModel):
    ranking: list[JudgedModel] = Field(description="The best first.")
    left_out: dict[str, str] = Field(description="The submissions that are not ranked, and why.")
    prompts: int = Field(description="Open-ended ones that pairs are drawn from.")
    votes: int
    identical: int = Field(description="Of the votes, ties between identical replies, which took no call.")
    no_verdict: int = Field(description="Pairs that were asked about and gave no vote.")
    pairs_left: int = Field(description="That more calls could judge.")
    first_wins: Rate | None = Field(
        description="Position bias: of the verdicts that were no tie. 0.5 is none."
    )
    consistent: Rate | None = Field(description="Of the pairs, those with one verdict in both orders.")
    length_effect: Estimate | None = Field(
        description="The points that a reply gains by being twice as long."
    )
    agreement: Rate | None = Field(
        description="With people, on replies that they decided between in battles. Its tie counts half."
    )
    trust: Trust | None


class Judging(BaseModel):
    """One run's judging of one suite."""

    suite: str
    version: str
    judge: str = Field(description="Its submission's id.")
    run_id: str
    budget: int
    calls: int = Field(description="That this run has paid for so far.")
    error: str | None = Field(description="The latest. It may still be retried.")
    report: JudgeReport | None = Field(description="Null until it is done.")
    requested_by: str
    started_at: datetime
    finished_at: datetime | None


class JudgingRun(BaseModel):
    run_id: str
    is_new: bool = Field(description="If not, an earlier run has done this work or is about to.")

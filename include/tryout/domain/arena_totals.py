"""A submission's totals in the arena: its battles, wins and rating."""

from typing import Literal

from pydantic import BaseModel, Field, computed_field

RankingGroup = Literal["single", "blended"]

FIRST_RATING = 1000.0


class JudgedTotals(BaseModel):
    judge: str | None = Field(default=None, description="The submission whose votes these are.")
    judge_votes: int = 0
    judge_rating: float | None = Field(default=None, description="By the judge alone, on the Elo scale.")
    judge_rating_lower: float | None = None
    judge_rating_upper: float | None = None
    judge_provisional: bool = True
    combined_rating: float | None = Field(
        default=None, description="By people and the judge, which counts as far as their votes bear it out."
    )
    combined_rating_lower: float | None = None
    combined_rating_upper: float | None = None
    combined_provisional: bool = True

    def rated_by(self, who: Literal["judge", "combined"]) -> "ArenaTotals":
        """That rating in the place of people's, to show it as theirs is shown."""
        names = ("rating", "rating_lower", "rating_upper", "provisional")
        return ArenaTotals(**{name: getattr(self, f"{who}_{name}") for name in names})


class ArenaTotals(JudgedTotals):
    """Its own fields count people's votes only."""

    ranking_group: RankingGroup | None = Field(
        default=None, description="Null until it is deployed, and for a reward model."
    )
    rating: float | None = Field(default=None, description="On the Elo scale, as of the last refit.")
    rating_lower: float | None = Field(default=None, description="Of its 95% interval.")
    rating_upper: float | None = None
    provisional: bool = Field(
        default=True, description="Barely seen, unbeaten, winless or cut off from the rest."
    )
    num_battles: int = 0
    num_wins: float = Field(default=0, description="A tie is half a win.")

    @computed_field
    def win_ratio(self) -> float | None:
        return self.num_wins / self.num_battles if self.num_battles else None

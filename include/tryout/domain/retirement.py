"""Which deployed submissions give their GPUs back."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

from tryout.domain.arena_totals import RankingGroup

FEWEST_LEFT = 2


class Risk(StrEnum):
    """What retires a submission if it lasts."""

    OUTSIDE = "outside the top"
    UNUSED = "unused"
    BARRED = "barred"


@dataclass(frozen=True)
class Policy:
    top_k: int
    min_battles: int
    battle_budget: int
    time_outside: timedelta
    time_idle: timedelta


@dataclass(frozen=True)
class Contender:
    submission_id: str
    group: RankingGroup | None = "single"  # None: a reward model
    rating: float = 0.0
    lower: float = 0.0
    upper: float = 0.0
    battles: int = 0
    trial_battles: int = 0  # since it was last deployed
    barred: bool = False
    needed: bool = False
    pinned: bool = False
    risk: Risk | None = None  # as last seen
    risk_since: datetime | None = None
    asleep: bool = False  # it keeps its place, and is not retired

    @property
    def battling(self) -> bool:
        return self.group is not None and not self.barred


def risk_of(contender: Contender, everyone: Sequence[Contender], policy: Policy) -> Risk | None:
    if contender.group is None:
        return None if contender.needed else Risk.UNUSED
    if contender.barred:
        return Risk.BARRED
    return Risk.OUTSIDE if len(_ahead_of(contender, everyone, policy)) >= policy.top_k else None


def choose_retirees(everyone: Sequence[Contender], policy: Policy, now: datetime) -> dict[str, str]:
    """Each one's reason, with the numbers behind it. The weakest come first."""
    awake = [contender for contender in everyone if not contender.asleep]
    battling = sum(contender.battling for contender in awake)
    chatting = sum(contender.group is not None for contender in awake)
    reasons = {}
    for contender in sorted(awake, key=lambda contender: contender.rating):
        # The last two that battle stay. So do the last two of all, or a broken judge could empty the arena.
        is_among_last = contender.group and (battling if contender.battling else chatting) <= FEWEST_LEFT
        if contender.pinned or contender.needed or is_among_last:
            continue
        if reason := _reason(contender, everyone, policy, now):
            reasons[contender.submission_id] = reason
            battling, chatting = battling - contender.battling, chatting - (contender.group is not None)
    return reasons


def _ahead_of(contender: Contender, everyone: Sequence[Contender], policy: Policy) -> list[Contender]:
    """Best first. Only a model that has had its minimum of battles holds a place."""
    placed = [
        other
        for other in everyone
        if other.battling and other.group == contender.group and other.battles >= policy.min_battles
    ]
    if contender.battles >= policy.min_battles:
        placed = [other for other in placed if other.rating > contender.rating]
    return sorted(placed, key=lambda other: -other.rating)


def _reason(contender: Contender, everyone: Sequence[Contender], policy: Policy, now: datetime) -> str | None:
    risk = risk_of(contender, everyone, policy)
    lasted = now - contender.risk_since if contender.risk_since and risk == contender.risk else timedelta(0)
    hours = f"{lasted / timedelta(hours=1):.1f} hours"
    if risk is Risk.OUTSIDE:
        verdict = _lost_by_votes(contender, _ahead_of(contender, everyone, policy), policy)
        if not verdict and lasted >= policy.time_outside:
            verdict = f"It has been outside the top {policy.top_k} for {hours}."
        return verdict and f"{verdict} {_figures(contender)}"
    if risk is None or lasted < policy.time_idle:
        return None
    if risk is Risk.UNUSED:
        return f"No submission has used this reward model for {hours}."
    return f"It has been kept out of battles for {hours}, for want of a high enough family-friendly score."


def _lost_by_votes(contender: Contender, ahead: Sequence[Contender], policy: Policy) -> str | None:
    bar = min(other.lower for other in ahead[: policy.top_k])
    if contender.trial_battles >= policy.min_battles and contender.upper < bar:
        return f"Its interval lies below those of the top {policy.top_k}, which reach down to {bar:.0f}."
    # A newcomer's lucky start must not finish a model whose budget is spent.
    proven = [o for o in ahead if o.lower > contender.rating or 2 * o.battles >= policy.battle_budget]
    if contender.trial_battles >= policy.battle_budget and len(proven) >= policy.top_k:
        return (
            f"It has used its budget of {policy.battle_budget:,} battles, "
            f"and the top {policy.top_k} begin at {ahead[policy.top_k - 1].rating:.0f}."
        )
    return None


def _figures(contender: Contender) -> str:
    if not contender.battles:
        return "It has had no battles."
    interval = f"{contender.lower:.0f} to {contender.upper:.0f}"
    return f"Its rating is {contender.rating:.0f} ({interval}) after {contender.battles:,} battles."

"""Which models yield their GPUs to those that wait, and when."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from tryout.domain.capacity import Lease, Limits, line_up

_QUICK_RETURN = 10  # idle times
_MOST_DOUBLINGS = 5
_FIRST_WAKE_PAUSE = timedelta(seconds=30)


@dataclass(frozen=True)
class Holder:
    """A deployed model with GPUs. A base and its adapters are one holder."""

    submission_id: str
    lease: Lease
    deployed_at: datetime
    used_at: datetime  # the end of its last request or measurement, or else when it was deployed
    in_flight: bool = False
    has_work: bool = False  # measurements that run or are to come, or an adapter on its way
    has_callers: bool = True  # others than Tryout's checks and measurements
    quick_returns: int = 0

    @property
    def is_busy(self) -> bool:
        return self.in_flight or self.has_work


def _may_sleep(holder: Holder, limits: Limits, now: datetime) -> bool:
    """Each quick return doubles the time that a model stays, so that two cannot keep evicting each other."""
    if limits.idle is None or holder.is_busy or holder.lease.is_fixed:
        return False
    idle = limits.idle if holder.has_callers else limits.idle_without_callers or limits.idle
    stay: timedelta = idle * 2 ** min(holder.quick_returns, _MOST_DOUBLINGS)
    return max(holder.used_at + idle, holder.deployed_at + stay) <= now


def count_quick_returns(sleeps: Sequence[timedelta], idle: timedelta) -> int:
    """From how long each of its sleeps lasted until it was asked for, oldest first."""
    is_quick = [sleep < _QUICK_RETURN * idle for sleep in reversed(sleeps)]
    return [*is_quick, False].index(False)


def choose_sleepers(
    holders: Sequence[Holder],
    waiting: Sequence[Lease],
    held: Sequence[Lease],
    last_served: Mapping[str, float],
    limits: Limits,
    now: datetime,
) -> list[Holder]:
    """Those unused longest, and none whose going lets nobody in. An owner's share is made room in too."""
    may_sleep = sorted((h for h in holders if _may_sleep(h, limits, now)), key=lambda holder: holder.used_at)
    staying = [lease for lease in held if not (lease.is_twin or lease.is_leaving)]
    submissions = [lease for lease in waiting if not lease.is_twin]

    def let_in(going: Sequence[Holder]) -> int:
        left = list(set(staying) - {holder.lease for holder in going})
        return len(line_up(submissions, left, last_served, limits).grantable())

    chosen = max((may_sleep[:count] for count in range(len(may_sleep) + 1)), key=let_in)
    for holder in reversed(chosen):
        if let_in(others := [other for other in chosen if other is not holder]) >= let_in(chosen):
            chosen = others
    return chosen


def choose_to_bench(
    holders: Sequence[Holder], benched: Mapping[str, datetime], turn: timedelta, now: datetime
) -> Holder | None:
    """Battles keep every model in use, so one whose turn is over sits out. If nobody else uses it, it sleeps.

    `holders` are those in the arena, and `benched` has until when each last sat out. Two always battle on.
    """
    if len(holders) <= 2 or any(until > now for until in benched.values()):
        return None

    def turn_began(holder: Holder) -> datetime:
        return max(holder.deployed_at, benched.get(holder.submission_id, holder.deployed_at))

    over = [
        holder
        for holder in holders
        if not (holder.lease.is_fixed or holder.has_work) and turn_began(holder) + turn <= now
    ]
    return min(over, key=turn_began, default=None)


def pause_after(failed_wakes: int) -> timedelta:
    """Or every request for a model that cannot start would cost another its GPUs."""
    pause: timedelta = _FIRST_WAKE_PAUSE * 2 ** min(failed_wakes - 1, _MOST_DOUBLINGS)
    return pause

"""Who gets the next free GPUs, and who must make room."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from sys import maxsize

from pydantic import BaseModel, Field


@dataclass(frozen=True)
class Limits:
    gpus: int
    owner_share: int
    pending: int = maxsize
    idle: timedelta | None = None  # None: nobody sleeps
    always_awake: tuple[str, ...] = ()  # ids and aliases
    idle_without_callers: timedelta | None = None  # None: the same
    measuring_wait: timedelta = timedelta(0)


NO_LIMITS = Limits(maxsize, maxsize)


@dataclass(frozen=True)
class Lease:
    """Ids count up, so a lower one asked earlier."""

    id: int
    owner: str
    gpus: int
    is_twin: bool = False
    is_leaving: bool = False  # its holder is over, and its service is not yet confirmed gone
    is_fixed: bool = False  # pinned or needed, so it neither sleeps nor is retired to make room


class Allocation(BaseModel):
    """A submission's GPUs, which it holds or waits for."""

    gpus: int
    requested_at: datetime
    granted_at: datetime | None
    place: int | None = Field(description="In the queue, from 1. Null once they are granted.")
    waiting_for: str | None

    @property
    def wait_in_words(self) -> str:
        return f"number {self.place} in the queue, waiting for {self.waiting_for}" if self.place else ""

    @property
    def news(self) -> str:
        """The same, as a sentence."""
        wait = self.wait_in_words
        return wait and f"{wait[0].upper()}{wait[1:]}."


@dataclass(frozen=True)
class Queue:
    line: list[Lease]  # in the order in which they will be served
    stuck: dict[int, str]  # those that are passed over, and why
    free: int
    coming: int  # held by twins and by services on their way out
    expected: int = 0  # by models that have yet to join the queue, and so kept from twins

    def grantable(self) -> list[Lease]:
        """Nobody overtakes, or small requests would starve a large one."""
        granted, free = [], self.free
        for lease in self.line:
            if lease.gpus > free - self.expected * lease.is_twin:
                break
            granted.append(lease)
            free -= lease.gpus
        return granted


def line_up(
    waiting: Sequence[Lease], held: Sequence[Lease], last_served: Mapping[str, float], limits: Limits
) -> Queue:
    """The owner who holds the fewest GPUs is next, or of equals the one served longest ago. Twins go last."""
    holdings: Counter[str] = Counter()
    for lease in held:
        holdings[lease.owner] += 0 if lease.is_twin or lease.is_leaving else lease.gpus
    reachable = limits.gpus - sum(lease.gpus for lease in held if lease.is_fixed)
    requests: dict[str, deque[Lease]] = {}
    line, twins, stuck = [], [], {}
    for lease in sorted(waiting, key=lambda lease: lease.id):
        if lease.gpus > reachable:
            stuck[lease.id] = f"more GPUs than the {max(reachable, 0)} that pinned and needed models leave"
        elif lease.is_twin:
            twins.append(lease)
        else:
            requests.setdefault(lease.owner, deque()).append(lease)
    served = {owner: (0, last_served.get(owner, 0)) for owner in requests}
    while requests:
        owner = min(requests, key=lambda owner: (holdings[owner], served[owner], requests[owner][0].id))
        lease = requests[owner].popleft()
        # A share of everything is no limit: such an owner waits for free GPUs, and so makes room.
        if limits.owner_share < min(limits.gpus, holdings[owner] + lease.gpus):
            stuck[lease.id] = f"room in its owner's share of {limits.owner_share} GPUs"
        else:
            line.append(lease)
            holdings[owner] += lease.gpus
            served[owner] = (len(line), 0)
        if not requests[owner]:
            del requests[owner]
    coming = sum(lease.gpus for lease in held if lease.is_twin or lease.is_leaving)
    return Queue(line + twins, stuck, limits.gpus - sum(lease.gpus for lease in held), coming)


def fewest_to_retire(
    weakest_first: Sequence[Lease],
    waiting: Sequence[Lease],
    held: Sequence[Lease],
    last_served: Mapping[str, float],
    limits: Limits,
) -> Sequence[Lease]:
    """As many as let the most submissions in. Each count is played through, since it reorders the queue."""
    staying = [lease for lease in held if not (lease.is_twin or lease.is_leaving)]
    short_of_gpus = {lease for lease in line_up(waiting, held, last_served, limits).line if not lease.is_twin}

    def let_in(count: int) -> int:
        left = [lease for lease in staying if lease not in weakest_first[:count]]
        return len(short_of_gpus.intersection(line_up(waiting, left, last_served, limits).grantable()))

    return weakest_first[: max(range(len(weakest_first) + 1), key=let_in)]

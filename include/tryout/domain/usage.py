"""What submissions have used: GPU-hours, requests and tokens."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class Counts:
    requests: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    def beyond(self, other: "Counts") -> "Counts":
        return Counts(*(max(mine - vars(other)[name], 0) for name, mine in vars(self).items()))


@dataclass(frozen=True)
class LastUse:
    at: datetime
    in_flight: bool


@dataclass(frozen=True)
class EngineReading:
    """An engine's counters, which start again at 0 with its process."""

    counts: Counts
    in_flight: bool
    started_at: float | None = None
    adapters: dict[str, datetime] = field(default_factory=dict)  # when each last had a request

    def since(self, earlier: "EngineReading | None") -> Counts:
        if earlier is None or earlier.started_at != self.started_at:
            return self.counts
        has_fallen = earlier.counts.beyond(self.counts) != Counts()
        return self.counts if has_fallen else self.counts.beyond(earlier.counts)

"""Usage over a period, summed by submission, owner or label."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from enum import StrEnum
from typing import Annotated, Self

from pydantic import BaseModel, Field, model_validator

from tryout.domain.labels import split_label
from tryout.domain.listing import Search
from tryout.domain.usage import Counts

USUAL_DAYS = 30
Day = Annotated[date, Field(ge=date(2000, 1, 1), le=date(2999, 12, 31))]


class Grouping(StrEnum):
    SUBMISSION = "submission"
    OWNER = "owner"
    LABEL = "label"


class UsageQuery(Search):
    by: Grouping = Field(
        default=Grouping.SUBMISSION, description="With `label` filters, only their keys get rows by label."
    )
    since: Day | None = Field(default=None, description="The first day, in UTC. By default there are 30.")
    until: Day | None = Field(default=None, description="The last day, in UTC. By default today.")
    owner: str | None = Field(default=None, max_length=512, description="An Airflow user's name.")
    limit: int = Field(default=500, ge=1, le=500)
    offset: int = Field(default=0, ge=0, lt=2**31)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.first_day > self.last_day:
            raise ValueError(f"The period would begin on {self.first_day}, after its end on {self.last_day}")
        return self

    @property
    def last_day(self) -> date:
        return self.until or datetime.now(UTC).date()

    @property
    def first_day(self) -> date:
        return self.since or self.last_day - timedelta(days=USUAL_DAYS - 1)

    @property
    def moments(self) -> tuple[datetime, datetime]:
        start, last = (datetime.combine(day, time(), UTC) for day in (self.first_day, self.last_day))
        return start, last + timedelta(days=1)


class Usage(BaseModel):
    name: str = Field(description="A submission's id, an owner, or a label as KEY=VALUE.")
    submissions: int
    gpu_hours: float = Field(
        description="Under lease, twins included. A shared base has its adapters' hours."
    )
    requests: int
    direct_requests: int = Field(description="Those of them that only the engine saw, such as measurements.")
    prompt_tokens: int
    completion_tokens: int
    last_used_at: datetime | None = Field(description="Of all time, whatever the period.")
    owner: str | None = Field(default=None, description="By submission only.")
    shared_base: str | None = Field(default=None, description="By submission only: whose GPUs it runs on.")


@dataclass
class SubmissionUse:
    """What the registry has for one submission."""

    owner: str
    labels: dict[str, str]
    is_blend: bool
    shared_base: str | None
    last_used_at: datetime | None
    gpu_seconds: float
    routed: Counts
    direct: Counts

    @property
    def counts(self) -> Counts:
        """A blend's tokens are its members', whose engines count them."""
        return Counts(self.routed.requests) if self.is_blend else self.routed + self.direct


def summed(found: dict[str, SubmissionUse], query: UsageQuery) -> list[Usage]:
    """Most GPU-hours first. A submission counts under each of its labels."""
    keys = {split_label(text)[0] for text in query.label}
    groups = defaultdict(list)
    for submission_id, one in found.items():
        labels = [f"{key}={value}" for key, value in one.labels.items() if key in keys or not keys]
        names = {Grouping.SUBMISSION: [submission_id], Grouping.OWNER: [one.owner], Grouping.LABEL: labels}
        for name in names[query.by]:
            groups[name].append(one)
    rows = [_sum(name, group, query.by) for name, group in groups.items()]
    rows.sort(key=lambda row: (-row.gpu_hours, -row.requests, row.name))
    return rows[query.offset : query.offset + query.limit]


def _sum(name: str, group: Sequence[SubmissionUse], by: Grouping) -> Usage:
    is_one = by is Grouping.SUBMISSION
    return Usage(
        name=name,
        submissions=len(group),
        gpu_hours=sum(one.gpu_seconds for one in group) / 3600,
        **vars(sum((one.counts for one in group), Counts())),
        direct_requests=sum(one.direct.requests for one in group),
        last_used_at=max((one.last_used_at for one in group if one.last_used_at), default=None),
        owner=group[0].owner if is_one else None,
        shared_base=group[0].shared_base if is_one else None,
    )

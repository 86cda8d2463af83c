"""The figures behind the metrics, and the pages' count of GPUs."""

from dataclasses import dataclass
from datetime import UTC, date, datetime

from sqlalchemy import func, select

from tryout.domain.lifecycle import Status
from tryout.domain.usage import Counts, LastUse
from tryout.registry.database import Registry
from tryout.registry.leases import snapshot
from tryout.registry.tables import NoticeRow, ReconciliationRow, StageRow, SubmissionRow, now
from tryout.registry.usage import last_uses
from tryout.registry.usage_report import counts_between, gpu_seconds


@dataclass(frozen=True)
class Occupancy:
    by_status: dict[str, int]
    gpus_held: dict[str, int]
    waiting_since: list[datetime]


@dataclass(frozen=True)
class Gauges(Occupancy):
    stage_seconds: dict[str, list[float]]
    open_notices: dict[str, int]
    last_good_reconcile: datetime | None


@dataclass(frozen=True)
class UsageTotals:
    """Since the registry began. Each is by submission."""

    owners: dict[str, str]
    gpu_seconds: dict[str, float]
    counts: dict[str, dict[str, Counts]]  # under who counted them
    deployed: list[str]
    last_uses: dict[str, LastUse]


def read_usage_totals(registry: Registry) -> UsageTotals:
    with registry.reading() as session:
        deployed = list(session.scalars(select(SubmissionRow.id).filter_by(status=Status.DEPLOYED)))
        return UsageTotals(
            dict(session.execute(select(SubmissionRow.id, SubmissionRow.owner)).all()),
            gpu_seconds(session, datetime.fromtimestamp(0, UTC), now()),
            counts_between(session, date.min, date.max),
            deployed,
            last_uses(session, deployed),
        )


def read_occupancy(registry: Registry) -> Occupancy:
    statuses = select(SubmissionRow.status, func.count()).group_by(SubmissionRow.status)
    with registry.reading() as session:
        seen = snapshot(session, registry.limits)
        return Occupancy(
            dict(session.execute(statuses).all()),
            {
                "submission": sum(lease.gpus for lease in seen.held if not lease.is_twin),
                "twin": sum(lease.gpus for lease in seen.held if lease.is_twin),
            },
            [row.requested_at for row in seen.waiting.values() if row.twin_of is None],
        )


def read_gauges(registry: Registry) -> Gauges:
    notices = select(NoticeRow.kind, func.count()).group_by(NoticeRow.kind)
    stages = select(StageRow.stage, StageRow.started_at, StageRow.finished_at)
    occupancy, stage_seconds = read_occupancy(registry), dict[str, list[float]]()
    with registry.reading() as session:
        for stage, started, finished in session.execute(stages):
            if finished:
                stage_seconds.setdefault(stage, []).append((finished - started).total_seconds())
        return Gauges(
            **vars(occupancy),
            stage_seconds=stage_seconds,
            open_notices=dict(session.execute(notices).all()),
            last_good_reconcile=session.scalar(
                select(func.max(ReconciliationRow.finished_at)).filter_by(is_good=True)
            ),
        )

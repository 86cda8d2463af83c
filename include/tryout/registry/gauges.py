"""The figures behind the metrics, and the pages' count of GPUs."""

from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import accumulate

from sqlalchemy import func, select

from tryout.domain.lifecycle import Status
from tryout.domain.usage import LastUse
from tryout.registry.database import Registry
from tryout.registry.leases import snapshot
from tryout.registry.sums import COUNTS, STAGE_BOUNDS, sums_of
from tryout.registry.tables import (
    LeaseRow,
    NoticeRow,
    ReconciliationRow,
    StageRow,
    SubmissionRow,
    UsageDayRow,
    now,
)
from tryout.registry.usage import last_uses
from tryout.registry.usage_report import counts_of, gpu_seconds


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
class StageTimes:
    seconds: float
    within: dict[float, float]  # for each bound, how many took no longer


@dataclass(frozen=True)
class UsageTotals:
    """Since the registry began, by owner or by submission."""

    gpu_seconds: dict[str, float]
    counts: dict[tuple[str, str], dict[str, float]]  # under what was counted, and who counted it


def read_stage_times(registry: Registry) -> dict[str, StageTimes]:
    with registry.reading() as session:
        seconds = sums_of(session, "stage_seconds")
        counts = [sums_of(session, f"stage_within:{bound}") for bound in STAGE_BOUNDS]
    return {
        stage: StageTimes(
            seconds.get(stage, 0),
            dict(zip(STAGE_BOUNDS, accumulate(count.get(stage, 0) for count in counts), strict=True)),
        )
        for stage in sorted({stage for count in counts for stage in count})
    }


def read_usage_totals(registry: Registry) -> tuple[UsageTotals, UsageTotals, dict[str, LastUse]]:
    """Of each owner and of each deployed submission, and when those were last used."""
    kinds = [(name, counted_by) for name in COUNTS for counted_by in ("routes", "engine")]
    is_deployed = select(SubmissionRow.id).filter_by(status=Status.DEPLOYED)
    still_held = select(LeaseRow).filter_by(released_at=None)
    with registry.reading() as session:
        deployed, owners = session.scalars(is_deployed).all(), dict.fromkeys(sums_of(session, "owner"), 0.0)
        by_owner = UsageTotals(
            owners | sums_of(session, "gpu_seconds"),
            {kind: owners | sums_of(session, ":".join(kind)) for kind in kinds},
        )
        for lease in session.scalars(still_held):
            if lease.granted_at:
                held = lease.gpus * max((now() - lease.granted_at).total_seconds(), 0)
                by_owner.gpu_seconds[lease.owner] = by_owner.gpu_seconds.get(lease.owner, 0) + held
        seconds = gpu_seconds(
            session, datetime.fromtimestamp(0, UTC), now(), LeaseRow.submission_id.in_(deployed)
        )
        counts = counts_of(session, UsageDayRow.submission_id.in_(deployed))
        by_submission = UsageTotals(
            {one: seconds.get(one, 0) for one in deployed},
            {
                (name, by): {one: getattr(counts[by].get(one), name, 0) for one in deployed}
                for name, by in kinds
            },
        )
        return by_owner, by_submission, last_uses(session, deployed)


def read_occupancy(registry: Registry) -> Occupancy:
    with registry.reading() as session:
        seen = snapshot(session, registry.limits)
        return Occupancy(
            {status: round(count) for status, count in sums_of(session, "status").items() if count > 0},
            {
                "submission": sum(lease.gpus for lease in seen.held if not lease.is_twin),
                "twin": sum(lease.gpus for lease in seen.held if lease.is_twin),
            },
            [row.requested_at for row in seen.waiting.values() if row.twin_of is None],
        )


def read_gauges(registry: Registry, each_stage: bool = True) -> Gauges:
    """`each_stage` reads all stages there ever were. `read_stage_times` has their sums."""
    notices = select(NoticeRow.kind, func.count()).group_by(NoticeRow.kind)
    stages = select(StageRow.stage, StageRow.started_at, StageRow.finished_at)
    occupancy, stage_seconds = read_occupancy(registry), dict[str, list[float]]()
    with registry.reading() as session:
        for stage, started, finished in session.execute(stages) if each_stage else ():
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

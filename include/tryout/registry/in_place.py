"""Let a profile run measure the submission's own service, when no GPU can be spared for a twin."""

from datetime import timedelta

from sqlalchemy.orm import Session

from tryout.domain.capacity import Limits
from tryout.domain.measurement import Kind, Measurement, State
from tryout.domain.sleep import Holder
from tryout.registry.database import Registry
from tryout.registry.holders import adapters_of, read_holders
from tryout.registry.leases import snapshot
from tryout.registry.measurements import running_row
from tryout.registry.rows import submission_row
from tryout.registry.submission_log import add_line
from tryout.registry.tables import LeaseRow, MeasurementRow, now


def begin(registry: Registry, measurement: Measurement, lease_id: int, longest: timedelta) -> bool:
    """Say whether it may. It gives up its twin's place in the queue, and requests wait for it."""
    with registry.writing() as session:
        run, twin = running_row(session, measurement), session.get_one(LeaseRow, lease_id)
        holder, idle = _holder(session, run, registry.limits), registry.limits.idle
        if twin.granted_at or idle is None or holder is None or holder.is_busy or holder.lease.is_fixed:
            return False
        if holder.has_callers and holder.used_at + idle > now():
            return False
        row = submission_row(session, holder.submission_id)
        twin.released_at, row.in_place_until = now(), now() + longest
        add_line(session, row, run.kind, "No GPU can be spared for a twin, so it is measured in place.")
        return True


def forget(registry: Registry, measurement: Measurement) -> None:
    """A new run decides anew."""
    with registry.writing() as session:
        submission_row(session, running_row(session, measurement).submission_id).in_place_until = None


def waits_for_others(registry: Registry, measurement: Measurement) -> bool:
    """Whether it may yet be measured in place, once the other measurements are done."""
    with registry.reading() as session:
        holder = _holder(session, running_row(session, measurement), registry.limits)
    return bool(registry.limits.idle is not None and holder and holder.has_work and not holder.lease.is_fixed)


def server_is_measured(registry: Registry, measurement: Measurement, base_id: str) -> bool:
    """Whether another run loads a shared adapter's server. Sweeps go one at a time, oldest first."""
    with registry.reading() as session:
        this, base = running_row(session, measurement), submission_row(session, base_id)
        return any(
            run.kind != Kind.PROFILE or (row.in_place_until is not None if row is base else run.id < this.id)
            for row in (base, *adapters_of(session, base_id))
            for run in row.measurements
            if run.state == State.RUNNING
        )


def aliases_on(registry: Registry, base_id: str) -> list[str]:
    """Those whose apps a sweep of one of its adapters would slow."""
    with registry.reading() as session:
        rows = (submission_row(session, base_id), *adapters_of(session, base_id))
        return sorted(alias.name for row in rows for alias in row.aliases)


def _holder(session: Session, run: MeasurementRow, limits: Limits) -> Holder | None:
    holders = read_holders(session, snapshot(session, limits), limits, apart_from=run)
    return next((holder for holder in holders if holder.submission_id == run.submission_id), None)

"""All that the registry wants to exist, read at one moment and in a few queries however much there is."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import ColumnElement, func, select, true
from sqlalchemy.orm import Session

from tryout.domain.lifecycle import Status
from tryout.domain.measurement import Kind, Measurement, State
from tryout.domain.names import Attempt
from tryout.measuring import kinds
from tryout.registry.alias_holds import kept_for_rollbacks
from tryout.registry.artifacts import keeps
from tryout.registry.bulk import pieces
from tryout.registry.database import Registry
from tryout.registry.rows import storable
from tryout.registry.tables import ArtifactRow, EventRow, MeasurementRow, SubmissionRow

_IS_THERE = SubmissionRow.status.in_(set(Status) - {Status.TORNDOWN})  # unlike `!=`, this uses the index


@dataclass(frozen=True)
class Entry:
    status: Status
    attempt: int
    service_name: str
    since: datetime
    profiles: int
    is_pinned: bool
    other_measurements: Mapping[str, int] = field(default_factory=dict)

    def measurements_of(self, kind: str) -> int:
        return self.profiles if kind == Kind.PROFILE else self.other_measurements.get(kind, 0)


@dataclass(frozen=True)
class DesiredState:
    entries: dict[str, Entry]
    measuring: dict[Measurement, str]  # those that are running, with their runs' ids
    artifacts: set[str]
    wanted_artifacts: set[str]
    wanted_sources: set[str]
    kept_for_rollbacks: frozenset[str] = frozenset()
    records: int = 0  # torn down or not

    def ids(self, status: Status) -> list[str]:
        return [submission_id for submission_id, entry in self.entries.items() if entry.status is status]


def read_desired_state(registry: Registry, seen: Collection[str] | None = None) -> DesiredState:
    """With `seen`, a submission that is torn down gets an entry only if it is among those ids."""
    row, run = SubmissionRow, MeasurementRow
    running = select(run.submission_id, run.attempt, run.kind, run.number, run.run_id).filter_by(
        state=State.RUNNING
    )
    with registry.reading() as session:
        entries = _entries(session, true() if seen is None else _IS_THERE)
        others = [storable(name) for name in seen or () if name not in entries]
        for some in pieces(others):
            entries |= _entries(session, row.id.in_(some))
        measuring = {
            Measurement(Attempt(registry.installation, name, attempt), kinds.named(kind).name, number): run_id
            for name, attempt, kind, number, run_id in session.execute(running)
        }
        holders = session.execute(
            select(row.artifact_uri, row.model_repo, row.status, ArtifactRow.state)
            .outerjoin(ArtifactRow)
            .where(_IS_THERE)
        ).all()
        return DesiredState(
            entries,
            measuring,
            artifacts=set(session.scalars(select(ArtifactRow.uri))),
            wanted_artifacts={uri for uri, _, status, state in holders if uri and keeps(status, state)},
            wanted_sources={source for _, source, _, _ in holders},
            kept_for_rollbacks=frozenset(kept_for_rollbacks(session)),
            records=session.scalar(select(func.count()).select_from(row)) or 0,
        )


def all_ids(registry: Registry) -> set[str]:
    with registry.reading() as session:
        return set(session.scalars(select(SubmissionRow.id)))


def _entries(session: Session, which: ColumnElement[bool]) -> dict[str, Entry]:
    row, run = SubmissionRow, MeasurementRow
    counts = (
        select(run.submission_id, run.kind, func.max(run.number))
        .where(run.submission_id.in_(select(row.id).where(which)))
        .group_by(run.submission_id, run.kind)
    )
    measured = defaultdict[str, dict[str, int]](dict)
    for name, kind, count in session.execute(counts):
        measured[name][kind] = count
    last_change = select(EventRow.at).where(EventRow.submission_id == row.id).order_by(EventRow.id.desc())
    columns = row.id, row.status, row.attempt, row.service_name, row.pinned_by
    return {
        name: Entry(
            Status(status),
            attempt,
            service_name,
            since,
            measured[name].pop(Kind.PROFILE, 0),
            bool(pinned_by),
            measured[name],
        )
        for name, status, attempt, service_name, pinned_by, since in session.execute(
            select(*columns, last_change.limit(1).scalar_subquery()).where(which)
        )
    }

"""Put models to sleep for those that wait, and open the attempts that bring them back."""

from collections.abc import Collection
from dataclasses import replace
from datetime import timedelta

from sqlalchemy import select
from sqlalchemy.orm import Session

from tryout.domain.capacity import Limits
from tryout.domain.lifecycle import Run, Status
from tryout.domain.measurement import State
from tryout.domain.names import Attempt
from tryout.domain.sleep import Holder, choose_sleepers, choose_to_bench
from tryout.registry.attempts import attempt_of_run
from tryout.registry.database import Registry
from tryout.registry.holders import adapters_of, read_holders
from tryout.registry.leases import Snapshot, snapshot
from tryout.registry.rows import dependants, set_asleep, stop_measurements, submission_row
from tryout.registry.submission_log import add_line
from tryout.registry.submissions import open_attempt
from tryout.registry.tables import EventRow, LeaseRow, SubmissionRow, now
from tryout.registry.usage import last_uses
from tryout.registry.wakes import ask, first_asked

_ACTOR = "the queue"
_LONGEST_REPLY = timedelta(hours=1)  # or an app that stops reading its stream could hold a GPU for ever
_BENCH_SLACK = timedelta(minutes=1)  # for the battles that it has begun


def due_to_sleep(registry: Registry, in_use: Collection[str] = ()) -> list[str]:
    with registry.reading() as session:
        seen = snapshot(session, registry.limits)
        return [holder.submission_id for holder in _chosen(session, seen, registry.limits, in_use)]


def put_to_sleep(registry: Registry, checked: Collection[str], in_use: Collection[str] = ()) -> list[str]:
    """Those of `checked` that are still due. In one transaction, so that no room is made twice."""
    with registry.writing() as session:
        chosen = _chosen(session, snapshot(session, registry.limits), registry.limits, in_use)
        if any(holder.submission_id not in checked for holder in chosen):
            return []
        for holder in chosen:
            name, unused = holder.submission_id, (now() - holder.used_at).total_seconds()
            for adapter in adapters_of(session, name):
                set_asleep(adapter, True, _ACTOR, f"It fell asleep with its base, {name}.")
            reason = f"It fell asleep: it had gone unused for {unused:,.0f} s, and another model waited."
            set_asleep(submission_row(session, name), True, _ACTOR, reason)
        return [holder.submission_id for holder in chosen]


def _chosen(session: Session, seen: Snapshot, limits: Limits, in_use: Collection[str]) -> list[Holder]:
    if all(lease.is_twin for lease in seen.waiting):
        return []
    holders = [one for one in read_holders(session, seen, limits) if one.submission_id not in in_use]
    return choose_sleepers(holders, list(seen.waiting), list(seen.held), seen.last_served, limits, now())


def stop_twins(registry: Registry) -> None:
    """Of those that hold GPUs which a submission waits for."""
    with registry.reading() as session:
        if not _twins_in_the_way(snapshot(session, registry.limits)):
            return
    with registry.writing() as session:
        for twin in _twins_in_the_way(snapshot(session, registry.limits)):
            if run := twin.measurement:
                stop_measurements([run], "A submission needed its twin's GPUs. Measure it again later.")
                run.state = State.SKIPPED


def _twins_in_the_way(seen: Snapshot) -> list[LeaseRow]:
    wanted = sum(lease.gpus for lease in seen.queue.line if not lease.is_twin)
    if wanted <= seen.queue.free + sum(lease.gpus for lease in seen.held if lease.is_leaving):
        return []
    return [row for lease, row in seen.held.items() if lease.is_twin and not lease.is_leaving]


def bench_one(registry: Registry, turn: timedelta) -> None:
    """Call it when a model waits and nobody can sleep."""
    with registry.reading() as session:
        if _due_to_sit_out(session, registry.limits, turn) is None:
            return
    with registry.writing() as session:
        if (row := _due_to_sit_out(session, registry.limits, turn)) and registry.limits.idle is not None:
            for one in (row, *adapters_of(session, row.id)):
                one.benched_until = now() + 2 * registry.limits.idle + _BENCH_SLACK
            add_line(session, row, "queue", "Its turn in the arena is over, and another model waits.")


def _due_to_sit_out(session: Session, limits: Limits, turn: timedelta) -> SubmissionRow | None:
    rows = {
        holder: row
        for holder in read_holders(session, snapshot(session, limits), limits)
        if (row := submission_row(session, holder.submission_id)).arena_totals and not row.unavailable
    }
    benched = {row.id: row.benched_until for row in rows.values() if row.benched_until}
    chosen = choose_to_bench(list(rows), benched, turn, now())
    return rows[chosen] if chosen else None


def falling_asleep(registry: Registry, within: timedelta) -> set[str]:
    """Sleepers whose services a server may still be using, as it has yet to hear of the change."""
    query = (
        select(EventRow.submission_id, EventRow.at)
        .join(LeaseRow, (LeaseRow.submission_id == EventRow.submission_id))
        .where(LeaseRow.attempt == EventRow.attempt, LeaseRow.released_at.is_(None))
        .where(EventRow.asleep, EventRow.status == Status.INACTIVE, EventRow.at > now() - _LONGEST_REPLY)
    )
    with registry.reading() as session:
        if not (slept := dict(session.execute(query).all())):
            return set()
        uses = last_uses(session, slept)
        busy = {
            name
            for name, at in slept.items()
            if max(at, uses[name].at if name in uses else at) > now() - within
        }
        return busy | set(session.scalars(select(SubmissionRow.id).where(SubmissionRow.base_id.in_(busy))))


def sleepers(registry: Registry) -> set[str]:
    with registry.reading() as session:
        return set(session.scalars(select(SubmissionRow.id).where(SubmissionRow.asleep)))


def still_wanted(registry: Registry) -> set[str]:
    """Those that are asked for, or that another submission needs."""
    asked = select(SubmissionRow.id).where(SubmissionRow.wake_asked_at.is_not(None))
    with registry.reading() as session:
        return {*session.scalars(asked), *dependants(session)}


def next_to_wake(registry: Registry) -> str | None:
    with registry.reading() as session:
        return row.id if (row := first_asked(session)) else None


def begin_wake(registry: Registry, run: Run, submission_id: str | None = None) -> Attempt | None:
    """For this sleeper, or else the one that was asked for first. The same run gets the same attempt."""
    with registry.writing() as session:
        if attempt := attempt_of_run(session, registry.installation, run):
            return attempt
        row = submission_row(session, submission_id) if submission_id else first_asked(session)
        if row and submission_id:
            ask(session, row, run.actor, "Its run was started by hand.")
        if row is None or row.wake_asked_at is None:
            return None
        open_attempt(row, replace(run, actor=row.wake_asked_by or run.actor), f"It wakes. {row.wake_reason}")
        return Attempt(registry.installation, row.id, row.attempt)

"""Tie an adapter to its base: one that serves, one that can be brought to, or else a new one."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import timedelta
from enum import IntEnum, auto

from sqlalchemy import and_, or_, select
from sqlalchemy.orm import Session

from tryout.domain.lifecycle import (
    LEAVING,
    REDEPLOY_DAG,
    SUBMIT_DAG,
    Run,
    Stage,
    Status,
    is_redeployable,
)
from tryout.domain.measurement import State
from tryout.domain.names import Attempt
from tryout.domain.record import ModelFacts
from tryout.domain.submission import Submission
from tryout.registry.database import Registry
from tryout.registry.evaluation_rows import needing_gpus
from tryout.registry.rows import current_stages, dependants, pending_row, set_asleep
from tryout.registry.submission_log import add_line
from tryout.registry.submissions import enter_submission, open_attempt
from tryout.registry.tables import LastUseRow, NeedRow, SubmissionRow, now

_UNUSED_FOR = timedelta(minutes=5)  # before a model may be restarted to take adapters


@dataclass(frozen=True)
class Wanted:
    """The base as it would be submitted, and as intake would find it."""

    submission: Submission
    facts: ModelFacts
    has_room: Callable[[ModelFacts], bool]  # for adapters, on the GPUs that such a model has without any
    owner: str
    busy: Collection[str] = ()  # models whose engines are seen to have callers


@dataclass(frozen=True)
class Base:
    id: str
    url: str | None


class _Way(IntEnum):
    """How a submission can become the base, the best first."""

    SERVES = auto()
    IS_COMING = auto()
    BY_RESTART = auto()
    BY_REDEPLOYMENT = auto()


def attach(registry: Registry, attempt: Attempt, wanted: Wanted, new_run: Callable[[str], Run]) -> Attempt:
    """Give the base's attempt. One transaction, so that adapters that arrive together get the same.

    The limit on pending submissions does not apply, or adapters that fill it would wait for ever.
    """
    with registry.writing() as session:
        row = pending_row(session, attempt)
        ways = {
            base: way for base in _equals(session, wanted) if (way := _way(session, registry, base, wanted))
        }
        if ways:
            base = min(ways, key=lambda base: (base.id != row.base_id, ways[base], base.created_at))
            if ways[base] is _Way.BY_RESTART:
                # As a sleeper that wakes, so that a request waits for it and does not fail.
                set_asleep(base, True, row.owner, f"It restarts, to serve adapters such as {row.id}.")
            if ways[base] >= _Way.BY_RESTART:
                open_attempt(base, new_run(REDEPLOY_DAG), f"The adapter {row.id} needs it.")
        else:
            reason = f"Submitted as the base of {row.id}."
            base = enter_submission(session, registry, wanted.submission, new_run(SUBMIT_DAG), reason)
            base.model = wanted.facts.model_dump(mode="json")
        base.takes_adapters = True
        if row.base_id != base.id:
            for need in [need for need in row.needs if need.needed_id == row.base_id]:
                session.delete(need)
            session.add(NeedRow(submission_id=row.id, needed_id=base.id))
            row.base_id = base.id
            add_line(session, row, Stage.QUEUE, f"It shares the GPUs of its base, {base.id}.")
        return Attempt(registry.installation, base.id, base.attempt)


def quiet_unless_called(registry: Registry, wanted: Wanted) -> dict[str, str]:
    """The addresses of those that `attach` might restart, and that Tryout itself is not measuring."""
    with registry.reading() as session:
        found = [
            base
            for base in _equals(session, wanted)
            if _way(session, registry, base, wanted) is _Way.BY_RESTART
        ]
        evaluated = needing_gpus(session, [base.id for base in found])
        return {
            base.id: base.service_url
            for base in found
            if base.service_url and base.id not in evaluated
            if all(run.state != State.RUNNING for run in base.measurements)
        }


def base_of(registry: Registry, submission_id: str) -> Base | None:
    with registry.reading() as session:
        row = session.get(SubmissionRow, submission_id)
        return Base(row.base.id, row.base.service_url) if row and row.base else None


def sleeping_adapters(registry: Registry, base_id: str) -> dict[str, int]:
    """Each one's last attempt. One that wakes meanwhile has a later one."""
    row = SubmissionRow
    query = select(row.id, row.attempt).filter_by(base_id=base_id, status=Status.INACTIVE).where(row.asleep)
    with registry.reading() as session:
        return dict(session.execute(query).all())


def _equals(session: Session, wanted: Wanted) -> list[SubmissionRow]:
    row, submission = SubmissionRow, wanted.submission
    has_the_weights = row.model["artifact_key"].as_string() == wanted.facts.artifact_key
    awaits_intake = and_(
        row.model.is_(None), row.status == Status.PENDING, row.model_repo == submission.model_repo
    )
    found = session.scalars(
        select(row).where(row.status.not_in(LEAVING), or_(has_the_weights, awaits_intake))
    )
    return [base for base in found if _suits(base, wanted)]


def _suits(base: SubmissionRow, wanted: Wanted) -> bool:
    """The parsers and the context are the server's, and so the same for all its adapters."""
    submission, fields = wanted.submission, base.request
    if any(fields.get(name) != getattr(submission, name) for name in ("tool_parser", "reasoning_parser")):
        return False
    if base.model:
        return bool(base.model["context_tokens"] >= wanted.facts.context_tokens)
    # It was submitted a moment ago. Whoever waits for it checks again what intake made of it.
    return (
        fields["quantization"] == submission.quantization
        and fields["revision"] in ("main", submission.revision)
        and fields["group_size"] in (None, submission.group_size)
        and fields.get("context_tokens") == submission.context_tokens
    )


def _way(session: Session, registry: Registry, base: SubmissionRow, wanted: Wanted) -> _Way | None:
    facts = ModelFacts.model_validate(base.model) if base.model else wanted.facts
    if not (base.takes_adapters or wanted.has_room(facts)):
        return None
    if base.status == Status.DEPLOYED:
        if base.takes_adapters:
            return _Way.SERVES
        is_free = base.id not in wanted.busy and _may_restart(session, registry, base, wanted.owner)
        return _Way.BY_RESTART if is_free else None
    if base.status == Status.PENDING:
        is_applied = any(seen.stage == Stage.DEPLOY for seen in current_stages(base))
        return _Way.IS_COMING if base.takes_adapters or not is_applied else None
    # One that was never a base, and does not merely sleep, was put away as a contender and stays so.
    is_at_hand = (base.takes_adapters or base.asleep) and is_redeployable(
        [event.status for event in base.events]
    )
    return _Way.BY_REDEPLOYMENT if is_at_hand else None


def _may_restart(session: Session, registry: Registry, base: SubmissionRow, owner: str) -> bool:
    """Its own measurements do not stand in the way, since the new deployment takes them up again."""
    use = session.get(LastUseRow, base.id)
    is_asked = use is not None and use.requested_at is not None and use.requested_at > now() - _UNUSED_FOR
    is_kept = (
        base.aliases or base.pinned_by or base.id in (*registry.limits.always_awake, *dependants(session))
    )
    return base.owner == owner and not (is_asked or is_kept)

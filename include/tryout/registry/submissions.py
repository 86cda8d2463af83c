"""A submission's beginning, and its retirement and return."""

from collections.abc import Callable
from contextlib import suppress
from itertools import count

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from tryout.domain import lifecycle, names
from tryout.domain.aliases import check_not_a_target
from tryout.domain.errors import ConflictError, WakeFailedError
from tryout.domain.lifecycle import (
    LEAVING,
    Run,
    Stage,
    Status,
    check_need_is_met,
    check_not_needed,
    check_redeployable,
    check_retryable,
)
from tryout.domain.names import Attempt
from tryout.domain.sources import model_name
from tryout.domain.submission import Request, needs_of, type_of
from tryout.registry import wakes
from tryout.registry.alias_holds import names_of
from tryout.registry.attempts import attempt_of_run
from tryout.registry.database import Registry
from tryout.registry.labels import describe
from tryout.registry.notices import Topic
from tryout.registry.rows import dependants, move, quotable, session_of, set_asleep, submission_row
from tryout.registry.submission_log import add_line
from tryout.registry.tables import AttemptRow, EventRow, NeedRow, NoticeRow, StageRow, SubmissionRow, now


def create(registry: Registry, request: Request, run: Run) -> Attempt:
    """Allot an id. The same run always gets the same submission."""
    with registry.writing() as session:
        if attempt := attempt_of_run(session, registry.installation, run):
            return attempt
        return Attempt(registry.installation, add_submission(session, registry, request, run), 1)


def add_submission(session: Session, registry: Registry, request: Request, run: Run) -> str:
    _check_room(session, registry.limits.pending)
    return enter_submission(session, registry, request, run, "Submitted.").id


def enter_submission(
    session: Session, registry: Registry, request: Request, run: Run, reason: str
) -> SubmissionRow:
    row = _named_row(session, request)
    if names.is_upload(registry.installation, row.model_repo):
        _check_not_being_deleted(session, row.model_repo)
    row.type, row.owner, row.service_name = type_of(request), run.actor, names.service_name(row.id)
    row.request = request.model_dump(mode="json", exclude={"labels"}) | {"limits_given": request.limits_given}
    describe(row, request.display_name or request.name or request.plain_name, request.labels)
    row.needs = [NeedRow(needed_id=needed) for needed in needs_of(request)]
    row.status, row.attempt = Status.PENDING, 1
    row.events = [EventRow(attempt=1, status=Status.PENDING, actor=run.actor, reason=reason)]
    _check_needs(session, row)
    session.add(row)
    _start_attempt(row, run)
    session.flush()
    return row


def redeploy(registry: Registry, submission_id: str, run: Run, reason: str) -> Attempt:
    def check(row: SubmissionRow) -> None:
        check_redeployable(row.id, [event.status for event in row.events])

    return _next_attempt(registry, submission_id, run, reason, check)


def retry(registry: Registry, submission_id: str, run: Run, reason: str) -> Attempt:
    return _next_attempt(
        registry, submission_id, run, reason, lambda row: check_retryable(row.id, row.status)
    )


def check_room(registry: Registry) -> None:
    with registry.reading() as session:
        _check_room(session, registry.limits.pending)


def _check_room(session: Session, limit: int) -> None:
    lifecycle.check_room(reached_limit(session, limit))


def reached_limit(session: Session, limit: int) -> int | None:
    pending = session.scalar(select(func.count()).where(SubmissionRow.status == Status.PENDING)) or 0
    return limit if pending >= limit else None


def _check_not_being_deleted(session: Session, upload: str) -> None:
    holders = set(session.scalars(select(SubmissionRow.status).filter_by(model_repo=upload)))
    if Status.TEARING_DOWN in holders and holders.issubset(LEAVING):
        raise ConflictError("That upload is being deleted with its last submission. Upload the model again.")


def _next_attempt(
    registry: Registry, submission_id: str, run: Run, reason: str, check: Callable[[SubmissionRow], None]
) -> Attempt:
    with registry.writing() as session:
        if attempt := attempt_of_run(session, registry.installation, run):
            return attempt
        check(row := submission_row(session, submission_id))
        _check_room(session, registry.limits.pending)
        _check_needs(session, row)
        open_attempt(row, run, reason)
        return Attempt(registry.installation, row.id, row.attempt)


def open_attempt(row: SubmissionRow, run: Run, reason: str) -> None:
    row.attempt, row.stress, row.failure = row.attempt + 1, None, None
    move(row, Status.PENDING, run.actor, reason)
    _start_attempt(row, run)


def _check_needs(session: Session, row: SubmissionRow) -> None:
    """From this transaction on, what it needs can no longer be taken away.

    An adapter brings its base back by itself.
    """
    for need in (need for need in row.needs if need.needed_id != row.base_id):
        if (needed := submission_row(session, need.needed_id)).asleep:
            wakes.ask(session, needed, row.owner, f"{row.id} needs it.")
        else:
            check_need_is_met(needed.id, Status(needed.status))


def _start_attempt(row: SubmissionRow, run: Run) -> None:
    """Not by appending to the row's lists, which would load all its past wakes."""
    attempt = AttemptRow(submission_id=row.id, number=row.attempt, **vars(run))
    stage = StageRow(submission_id=row.id, attempt=row.attempt, stage=Stage.REGISTER)
    session_of(row).add_all([attempt, stage])


def _named_row(session: Session, request: Request) -> SubmissionRow:
    if name := request.name or model_name(request.repository):
        version = _next_version(session, name)
        return SubmissionRow(
            id=names.submission_id(name, version),
            slug=names.slug(name),
            version=version,
            model_repo=request.repository,
        )
    while session.get(SubmissionRow, submission_id := names.dated_id(type_of(request), now().date())):
        continue
    return SubmissionRow(id=submission_id, slug=submission_id, version=1, model_repo="")


def _next_version(session: Session, name: str) -> int:
    """Skip a version whose service name is taken: cut slugs can collide with another model's.

    Skip one that `reconcile` found and this registry has never seen too, or its files would be overwritten.
    """
    latest = session.scalar(select(func.max(SubmissionRow.version)).filter_by(slug=names.slug(name))) or 0

    def is_free(version: int) -> bool:
        submission_id = names.submission_id(name, version)
        namesake = select(SubmissionRow.id).filter_by(service_name=names.service_name(submission_id))
        return not (
            session.scalar(namesake) or session.get(NoticeRow, (Topic.UNKNOWN_SUBMISSION, submission_id))
        )

    return next(filter(is_free, count(latest + 1)))


def move_service(registry: Registry, submission_id: str, url: str) -> None:
    with registry.writing() as session:
        row = submission_row(session, submission_id)
        if row.status == Status.DEPLOYED:
            row.service_url = url


def set_unavailable(registry: Registry, attempt: Attempt, reason: str | None) -> None:
    """Take a deployed submission out of battles, or with None put it back."""
    with registry.writing() as session:
        row = submission_row(session, attempt.submission_id)
        if (row.status, row.attempt) == (Status.DEPLOYED, attempt.number):
            if bool(reason) != bool(row.unavailable):
                add_line(
                    session, row, "reconcile", f"Out of battles. {reason}" if reason else "Back in battles."
                )
            row.unavailable = reason and quotable(reason)


def deactivate(
    registry: Registry, submission_id: str, actor: str, reason: str, spare_pinned: bool = False
) -> None:
    with registry.writing() as session:
        row = submission_row(session, submission_id)
        if spare_pinned and (row.pinned_by or row.asleep):
            raise ConflictError(f"{submission_id} is {'asleep' if row.asleep else 'pinned'}.")
        if row.status != Status.INACTIVE or row.asleep:
            check_not_a_target(row.id, names_of(row))
            check_not_needed(row.id, dependants(session).get(row.id, []))
            set_asleep(row, False, actor, reason)


def pin(registry: Registry, submission_id: str, admin: str | None) -> None:
    with registry.writing() as session:
        row = submission_row(session, submission_id)
        row.pinned_by = admin
        if admin and row.asleep:
            with suppress(WakeFailedError):  # the pin must hold all the same
                wakes.ask(session, row, admin, "It was pinned.")


def source_is_wanted(registry: Registry, model_repo: str) -> bool:
    wanting = (
        select(SubmissionRow.id).filter_by(model_repo=model_repo).where(SubmissionRow.status.not_in(LEAVING))
    )
    with registry.reading() as session:
        return session.scalar(wanting.limit(1)) is not None

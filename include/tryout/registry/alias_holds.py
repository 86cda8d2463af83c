"""What aliases keep from being taken away, and the one step by which any of them moves."""

from collections import defaultdict
from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from tryout.domain.aliases import ROLLED_BACK
from tryout.domain.lifecycle import Status
from tryout.registry.database import Registry
from tryout.registry.rows import with_needs
from tryout.registry.tables import AliasMoveRow, AliasRow, NeedRow, SubmissionRow, now

_LONGEST_USE = timedelta(hours=1)  # or an app that stops reading its stream could hold a GPU for ever

_PREVIOUS = (
    select(AliasRow.name, AliasRow.previous_id.label("id"))
    .where(AliasRow.previous_id.is_not(None))
    .cte(recursive=True)
)
_KEPT = select(
    _PREVIOUS.union(
        select(_PREVIOUS.c.name, NeedRow.needed_id).join(NeedRow, NeedRow.submission_id == _PREVIOUS.c.id)
    )
)


def targets(session: Session) -> set[str]:
    return set(session.scalars(select(AliasRow.submission_id)))


def names_of(row: SubmissionRow) -> list[str]:
    return [alias.name for alias in row.aliases]


def kept_for_rollbacks(session: Session) -> dict[str, list[str]]:
    """For each previous target, and all that it needs, the aliases that may come back to it."""
    kept = defaultdict(list)
    for name, submission_id in session.execute(_KEPT):
        kept[submission_id].append(name)
    return {submission_id: sorted(names) for submission_id, names in kept.items()}


def lately_used(registry: Registry, within: timedelta) -> set[str]:
    """The targets that aliases have left and that may still be answering, with all that they need."""
    query = select(AliasMoveRow.previous_id).where(AliasMoveRow.in_use_at > now() - within).distinct()
    with registry.reading() as session:
        return {name for left in session.scalars(query).all() if left for name in with_needs(session, left)}


def note_use(registry: Registry, in_flight: Collection[tuple[str, str]]) -> None:
    """Each pair is an alias and the id that it gave a request. Unless one has moved, this only reads."""
    with registry.reading() as session:
        standing = {(alias.name, alias.submission_id) for alias in session.scalars(select(AliasRow))}
    for alias, left in set(in_flight) - standing:
        moves = update(AliasMoveRow).filter_by(alias=alias, previous_id=left)
        with registry.writing() as session:
            session.execute(moves.where(AliasMoveRow.at > now() - _LONGEST_USE).values(in_use_at=now()))


def note_move(session: Session, alias: AliasRow, action: str, target: str | None, actor: str) -> None:
    """Write the move's one event. With no target, the alias goes."""
    move = AliasMoveRow(
        alias=alias.name,
        action=action,
        submission_id=target,
        previous_id=alias.submission_id,
        owner=alias.owner,
        actor=actor,
        at=(at := now()),
        in_use_at=at,
    )
    session.add(move)
    if target is None:
        session.delete(alias)
    else:
        alias.submission_id, alias.previous_id = target, alias.submission_id
        alias.moved_by, alias.moved_at, alias.rollback_by = actor, move.at, None
        session.add(alias)


def settle_rollbacks(session: Session, row: SubmissionRow) -> None:
    """At the end of an attempt: the aliases that waited for it move, or stay where they are."""
    for alias in session.scalars(
        select(AliasRow).filter_by(previous_id=row.id).order_by(AliasRow.name)
    ).all():
        if alias.rollback_by and row.status == Status.DEPLOYED:
            note_move(session, alias, ROLLED_BACK, row.id, alias.rollback_by)
        alias.rollback_by = None

"""Let a caller send one submission twice, and get one record."""

import hashlib
import json
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from tryout.domain.errors import FieldProblem, InvalidFieldsError
from tryout.domain.lifecycle import Run
from tryout.domain.submission import Request
from tryout.registry import bulk
from tryout.registry.database import Registry
from tryout.registry.submissions import add_submission
from tryout.registry.tables import IdempotencyKeyRow, SubmissionRow, now

_EXPIRED_A_TURN = 100


@dataclass(frozen=True)
class Claim:
    """One user's key, and what they sent with it."""

    owner: str
    key: str
    sent: object

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.sent, sort_keys=True, default=repr).encode()).hexdigest()


def find(registry: Registry, claim: Claim) -> str | None:
    with registry.reading() as session:
        return _find(session, claim)


def create_once(registry: Registry, request: Request, run: Run, claim: Claim | None) -> tuple[str, bool]:
    """Give the submission's id, and whether this call made it."""
    with registry.writing() as session:
        if claim and (earlier := _find(session, claim)):
            return earlier, False
        submission_id = add_submission(session, registry, request, run)
        if claim:
            session.add(
                IdempotencyKeyRow(
                    owner=claim.owner, key=claim.key, request_digest=claim.digest, submission_id=submission_id
                )
            )
        return submission_id, True


def release(registry: Registry, submission_id: str) -> None:
    """For a submission whose run never started, so that sending it again is a new try."""
    with registry.writing() as session:
        session.execute(delete(IdempotencyKeyRow).filter_by(submission_id=submission_id))


def expire(registry: Registry, older_than: timedelta) -> None:
    """Free old keys for other fields. A digest stays on the submission, so the same fields still give it."""
    made = select(SubmissionRow.created_at).filter_by(id=IdempotencyKeyRow.submission_id).scalar_subquery()
    old = select(IdempotencyKeyRow).where(made < now() - older_than).limit(_EXPIRED_A_TURN)

    def step(session: Session) -> int:
        for row in (rows := session.scalars(old).all()):
            session.get_one(SubmissionRow, row.submission_id).claim = _whole(
                row.owner, row.key, row.request_digest
            )
            session.delete(row)
        return len(rows)

    bulk.in_turns(registry, step)


def _whole(owner: str, key: str, request_digest: str) -> str:
    return hashlib.sha256(json.dumps([owner, key, request_digest]).encode()).hexdigest()[:32]


def _find(session: Session, claim: Claim) -> str | None:
    whole = _whole(claim.owner, claim.key, claim.digest)
    if long_ago := session.scalar(select(SubmissionRow.id).filter_by(claim=whole)):
        return long_ago
    row = session.get(IdempotencyKeyRow, (claim.owner, claim.key))
    if row and row.request_digest != claim.digest:
        message = f"It was used for {row.submission_id}, which had other fields. Choose a new key"
        raise InvalidFieldsError([FieldProblem(field="Idempotency-Key", message=message)])
    return row.submission_id if row else None

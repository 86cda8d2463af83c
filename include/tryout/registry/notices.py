"""What the operator is told: once, however often its cause is met, and again only if that comes back."""

from collections.abc import Callable
from enum import StrEnum

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from tryout.registry.database import Registry
from tryout.registry.rows import quotable
from tryout.registry.tables import NoticeRow, now


class Topic(StrEnum):
    BLOCKED_TEARDOWN = "blocked teardown"
    FAILING_WEBHOOK = "failing webhook"
    SILENT_SERVICE = "silent service"
    UNKNOWN_SUBMISSION = "unknown submission"


def post(session: Session, topic: Topic, subject: str, message: str) -> None:
    if session.get(NoticeRow, (topic, subject)) is None:
        session.add(NoticeRow(kind=topic, subject=subject, message=quotable(message)))


def withdraw(session: Session, topic: Topic, subject: str) -> None:
    session.execute(delete(NoticeRow).filter_by(kind=topic, subject=subject))


def subjects(registry: Registry, topic: Topic) -> set[str]:
    with registry.reading() as session:
        return set(session.scalars(select(NoticeRow.subject).filter_by(kind=topic)))


def replace_all(registry: Registry, topic: Topic, messages: dict[str, str]) -> None:
    with registry.writing() as session:
        for subject in set(session.scalars(select(NoticeRow.subject).filter_by(kind=topic))) - set(messages):
            withdraw(session, topic, subject)
        for subject, message in messages.items():
            post(session, topic, subject, message)


def deliver(registry: Registry, send: Callable[[str, str], None]) -> None:
    """One message for each topic, so that one cause behind many notices does not flood the operator.

    They are claimed before they are sent, and handed back if that fails.
    """
    for topic in Topic:
        with registry.writing() as session:
            rows = session.scalars(select(NoticeRow).filter_by(kind=topic, sent_at=None)).all()
            messages, claimed_at = {row.subject: row.message for row in rows}, now()
            for row in rows:
                row.sent_at = claimed_at
        try:
            if messages:
                more = f" and {len(messages) - 1} more" if len(messages) > 1 else ""
                send(f"Tryout: {topic} of {min(messages)}{more}", "\n".join(messages.values()))
        except BaseException:
            with registry.writing() as session:
                session.execute(
                    update(NoticeRow).filter_by(kind=topic, sent_at=claimed_at).values(sent_at=None)
                )
            raise

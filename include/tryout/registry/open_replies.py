"""What there is for a judge to read: a suite's open-ended prompts, and who has a whole reply to each."""

from collections.abc import Collection, Sequence

from sqlalchemy import func, select

from tryout.registry.database import Registry
from tryout.registry.replies import writer_of
from tryout.registry.tables import EvaluationRow, MeasurementRow, ReplyRow, SubmissionRow, SuiteItemRow


def open_prompts(registry: Registry, version: str, most: int) -> dict[str, int]:
    """Each one's item number, by its digest. Their order is a shuffle that stays as the suite grows."""
    one = SuiteItemRow
    query = (
        select(one.question, func.min(one.number))
        .where(one.version == version, one.item["scorer"].as_string().is_(None))
        .group_by(one.question)
        .order_by(one.question)
    )
    with registry.reading() as session:
        return dict(session.execute(query.limit(most)).all())


def latest_writers(
    registry: Registry, version: str, most: int, among: Collection[str] | None
) -> dict[str, str]:
    """The submissions that last finished answering the version, each with what its replies are stored by."""
    one = EvaluationRow
    latest = (
        select(one.submission_id)
        .where(one.version == version, one.score.is_not(None), ~one.sampled)
        .group_by(one.submission_id)
        .order_by(func.max(one.id).desc())
    )
    with registry.reading() as session:
        ids = session.scalars((latest.where(one.submission_id.in_(among)) if among else latest).limit(most))
        return {name: writer_of(session.get_one(SubmissionRow, name), sampled=False) for name in sorted(ids)}


def answered(registry: Registry, writer: str, questions: Sequence[str]) -> frozenset[str]:
    query = select(ReplyRow.question).filter_by(writer=writer, ending="finished")
    with registry.reading() as session:
        return frozenset(session.scalars(query.where(ReplyRow.question.in_(questions))))


def suites_scored_by(registry: Registry, run_id: str) -> list[str]:
    query = select(EvaluationRow.suite).join(MeasurementRow).where(MeasurementRow.run_id == run_id)
    with registry.reading() as session:
        return sorted(set(session.scalars(query.where(EvaluationRow.score.is_not(None)))))

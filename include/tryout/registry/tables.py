"""The registry's tables. A change here needs a migration."""

from datetime import UTC, date, datetime
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    Double,
    ForeignKey,
    Index,
    MetaData,
    Text,
    false,
    text,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, foreign, mapped_column, relationship

from tryout.registry.column_types import Json
from tryout.registry.column_types import UtcTime as UtcTime

Document = dict[str, Any]


def now() -> datetime:
    return datetime.now(UTC)


class Row(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "ix": "ix_%(table_name)s_%(column_0_name)s",
            "uq": "uq_%(table_name)s_%(column_0_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
        }
    )
    type_annotation_map: ClassVar = {str: Text, datetime: UtcTime, Document: Json(none_as_null=True)}


class InstallationRow(Row):
    """One row. Its id marks everything that this registry's submissions make."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(primary_key=True)
    rated_at: Mapped[datetime | None]  # when the last finished fit began to read the votes


class SumRow(Row):
    """A running total over all of history, which `sums.py` keeps."""

    __tablename__ = "sums"

    name: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float] = mapped_column(Double)


class ArtifactRow(Row):
    __tablename__ = "artifacts"

    uri: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(index=True)
    state: Mapped[str]
    verified: Mapped[bool]
    built_by: Mapped[str]
    built_in_attempt: Mapped[int]
    size_bytes: Mapped[int | None] = mapped_column(BigInteger)


class AttemptRow(Row):
    __tablename__ = "attempts"

    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    dag_id: Mapped[str]
    run_id: Mapped[str] = mapped_column(index=True)
    run_after: Mapped[datetime]
    actor: Mapped[str]


class StageRow(Row):
    __tablename__ = "stages"
    __table_args__ = (Index("ix_stages_submission_id", "submission_id", "attempt"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"))
    attempt: Mapped[int]
    stage: Mapped[str]
    started_at: Mapped[datetime] = mapped_column(default=now)
    finished_at: Mapped[datetime | None]
    error: Mapped[str | None]
    failed_step: Mapped[str | None]
    must_act: Mapped[str | None]


class EventRow(Row):
    __tablename__ = "events"

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), index=True)
    attempt: Mapped[int]
    status: Mapped[str]
    actor: Mapped[str]
    reason: Mapped[str]
    at: Mapped[datetime] = mapped_column(default=now, index=True)
    asleep: Mapped[bool] = mapped_column(default=False, server_default=false())


class MeasurementRow(Row):
    __tablename__ = "measurements"

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), index=True)
    attempt: Mapped[int]
    kind: Mapped[str]
    number: Mapped[int]
    run_id: Mapped[str] = mapped_column(index=True)
    run_after: Mapped[datetime]
    actor: Mapped[str]
    state: Mapped[str] = mapped_column(index=True)
    key: Mapped[str | None] = mapped_column(index=True)
    result: Mapped[Document | None]
    error: Mapped[str | None]
    started_at: Mapped[datetime] = mapped_column(default=now)
    finished_at: Mapped[datetime | None]


class SafetySampleRow(Row):
    """Only a flagged reply's text is kept."""

    __tablename__ = "safety_samples"

    measurement_id: Mapped[int] = mapped_column(ForeignKey("measurements.id"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)
    safe: Mapped[bool | None]
    flagged: Mapped[Document | None]


class SuiteRow(Row):
    """One version of a suite. That with the highest number is the present one."""

    __tablename__ = "suites"

    name: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int]
    owner: Mapped[str]
    added_by: Mapped[str]
    added_at: Mapped[datetime]
    summary: Mapped[Document]


class SuiteItemRow(Row):
    __tablename__ = "suite_items"

    version: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    question: Mapped[str]  # a digest of what a model sees of it
    item: Mapped[Document]


class ReplyRow(Row):
    __tablename__ = "replies"

    writer: Mapped[str] = mapped_column(primary_key=True)  # a digest of the weights and parameters
    question: Mapped[str] = mapped_column(primary_key=True)
    ending: Mapped[str]
    answer: Mapped[Document] = mapped_column(JSON(none_as_null=True))  # large, and stored with no NUL


class RubricVerdictRow(Row):
    __tablename__ = "rubric_verdicts"

    key: Mapped[str] = mapped_column(primary_key=True)  # a digest of the judge, the item and the reply
    outcome: Mapped[str]
    reason: Mapped[str | None]


class EvaluationRow(Row):
    """One submission on one version of a suite. `against_id` is its baseline's evaluation."""

    __tablename__ = "evaluations"

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), index=True)
    suite: Mapped[str]
    version: Mapped[str] = mapped_column(index=True)
    sampled: Mapped[bool]
    judge_id: Mapped[str | None]
    judge_key: Mapped[str | None]
    baseline: Mapped[str | None]
    against_id: Mapped[int | None] = mapped_column(ForeignKey("evaluations.id"))
    why_no_baseline: Mapped[str | None]
    needs_id: Mapped[str | None]  # the submission that must serve for it to go on: its own, or its judge
    measurement_id: Mapped[int | None] = mapped_column(ForeignKey("measurements.id"))
    actor: Mapped[str]
    requested_at: Mapped[datetime] = mapped_column(default=now)
    active_at: Mapped[datetime] = mapped_column(default=now)
    error: Mapped[str | None]
    replies: Mapped[int | None]
    score: Mapped[Document | None]
    outcomes: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True), deferred=True)
    verdict: Mapped[str | None]
    comparison: Mapped[Document | None] = mapped_column(deferred=True)
    sequence: Mapped[int | None] = mapped_column(index=True)  # in the order of ending; null until then
    finished_at: Mapped[datetime | None]


class NeedRow(Row):
    """A blend needs its members, and whatever has a reward model needs that, until it is torn down."""

    __tablename__ = "needs"

    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), primary_key=True)
    needed_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), primary_key=True, index=True)


_UNRATED = text("changes != changes_when_rated")
FILTERED_BY = ("status", "asleep", "owner")


class ArenaTotalsRow(Row):
    """Made when a submission that can battle is first deployed.

    Here and in the tallies and votes, a `seat` column holds a rating's index in the fit, counted from 0.
    """

    __tablename__ = "standings"
    __table_args__ = (
        Index("ix_standings_order_key", "order_key", "seat", "ranking_group", "throughput", *FILTERED_BY),
        *(
            Index(f"ix_standings_{column}", column, "seat")
            for column in ("rating", "battles", "win_ratio", "judge_rating", "combined_rating")
        ),
        Index("ix_standings_unrated", "seat", sqlite_where=_UNRATED, postgresql_where=_UNRATED),
    )

    seat: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), unique=True)
    ranking_group: Mapped[str]
    battles: Mapped[int] = mapped_column(default=0)
    half_wins: Mapped[int] = mapped_column(default=0)
    battles_when_deployed: Mapped[int] = mapped_column(default=0)
    changes: Mapped[int] = mapped_column(default=0)
    changes_when_rated: Mapped[int] = mapped_column(default=0)
    rating: Mapped[float | None] = mapped_column(Double)
    margin: Mapped[float | None] = mapped_column(Double)
    provisional: Mapped[bool] = mapped_column(default=True)
    by_judge: Mapped[Document | None]
    combined: Mapped[Document | None]
    judge_votes_when_deployed: Mapped[int] = mapped_column(server_default="0")
    # Copies to sort the leaderboard by. The lowest `order_key` leads, and an unrated model has the default.
    order_key: Mapped[float] = mapped_column(Double, server_default="30000000")
    win_ratio: Mapped[float | None] = mapped_column(Double)
    judge_rating: Mapped[float | None] = mapped_column(Double)
    combined_rating: Mapped[float | None] = mapped_column(Double)
    throughput: Mapped[float | None] = mapped_column(Double)
    has_sort_values: Mapped[bool] = mapped_column(server_default=false(), index=True)
    # Copies of its submission's, so that the index which ranks can filter too. `sums.py` keeps them.
    status: Mapped[str | None]
    asleep: Mapped[bool | None]
    owner: Mapped[str | None]


class SortValueRow(Row):
    """A copy of a score or a size, so that an index can sort the leaderboard by it."""

    __tablename__ = "sort_values"
    __table_args__ = (Index("ix_sort_values_name", "name", "value", "seat"),)

    seat: Mapped[int] = mapped_column(ForeignKey("standings.seat"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float] = mapped_column(Double)


class TallyRow(Row):
    """The sum of one pair's votes, kept with each vote so that a refit reads no votes."""

    __tablename__ = "tallies"
    __table_args__ = ({"sqlite_with_rowid": False},)

    low_seat: Mapped[int] = mapped_column(primary_key=True)
    high_seat: Mapped[int] = mapped_column(primary_key=True)
    half_wins: Mapped[int]
    battles: Mapped[int]


class OpenBattleRow(Row):
    __tablename__ = "open_battles"

    id: Mapped[str] = mapped_column(primary_key=True)
    client: Mapped[str]
    voter_id: Mapped[str | None]
    left_id: Mapped[str]
    right_id: Mapped[str]
    exchange: Mapped[Document]
    created_at: Mapped[datetime] = mapped_column(default=now, index=True)


class VoteRow(Row):
    __tablename__ = "votes"
    __table_args__ = tuple(
        Index(f"ix_votes_{column}", column, "id")
        for column in ("left_seat", "right_seat", "client", "voter_id", "import_id")
    )

    id: Mapped[int] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    left_seat: Mapped[int] = mapped_column(ForeignKey("standings.seat"))
    right_seat: Mapped[int] = mapped_column(ForeignKey("standings.seat"))
    winner: Mapped[str]
    client: Mapped[str]
    voter_id: Mapped[str | None]
    import_id: Mapped[str | None]
    exchange: Mapped[Document | None]
    at: Mapped[datetime] = mapped_column(default=now)
    voided_by: Mapped[str | None]


class ReviewRow(Row):
    """A pair of stored replies that a person has been shown."""

    __tablename__ = "reviews"

    reviewer: Mapped[str] = mapped_column(primary_key=True)
    question: Mapped[str] = mapped_column(primary_key=True)
    pair: Mapped[str] = mapped_column(primary_key=True)  # digests of the two texts, whoever wrote them
    id: Mapped[str] = mapped_column(unique=True)
    left_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"))
    right_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"))
    exchange: Mapped[Document | None]  # until it has an outcome
    outcome: Mapped[str | None]  # the winner, or "skipped"


class JudgeVerdictRow(Row):
    """One call's answer."""

    __tablename__ = "judge_verdicts"

    key: Mapped[str] = mapped_column(primary_key=True)  # a digest of the judge and of all that it was shown
    choice: Mapped[str]
    reason: Mapped[str | None]


class JudgeVoteRow(Row):
    __tablename__ = "judge_votes"

    judge_key: Mapped[str] = mapped_column(primary_key=True)
    question: Mapped[str] = mapped_column(primary_key=True)
    left_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), primary_key=True)
    right_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), primary_key=True)
    left_length: Mapped[int]
    right_length: Mapped[int]
    left_first: Mapped[str | None]
    right_first: Mapped[str | None]


class JudgingRow(Row):
    """One run's judging of one suite."""

    __tablename__ = "judgings"

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str]
    actor: Mapped[str]
    suite: Mapped[str] = mapped_column(index=True)
    version: Mapped[str]
    judge_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"))
    judge_key: Mapped[str]
    inputs: Mapped[str]
    budget: Mapped[int]
    calls: Mapped[int]
    turn: Mapped[int]  # counts up with each try that begins
    error: Mapped[str | None]
    report: Mapped[Document | None]
    started_at: Mapped[datetime] = mapped_column(default=now)
    finished_at: Mapped[datetime | None]


class LeaseRow(Row):
    """GPUs for one attempt's service, or for the twin of one of its profile runs."""

    __tablename__ = "leases"
    __table_args__ = (Index("ix_leases_granted_at", "granted_at"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), index=True)
    attempt: Mapped[int]
    twin_of: Mapped[int | None] = mapped_column(ForeignKey("measurements.id"))
    owner: Mapped[str] = mapped_column(index=True)
    gpus: Mapped[int]
    requested_at: Mapped[datetime] = mapped_column(default=now)
    granted_at: Mapped[datetime | None]
    released_at: Mapped[datetime | None] = mapped_column(index=True)

    submission: Mapped["SubmissionRow"] = relationship(viewonly=True)
    measurement: Mapped[MeasurementRow | None] = relationship(viewonly=True)


class LastUseRow(Row):
    __tablename__ = "last_uses"

    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), primary_key=True)
    used_at: Mapped[datetime | None] = mapped_column(index=True)
    in_flight_at: Mapped[datetime | None]
    requested_at: Mapped[datetime | None]  # the same as `used_at`, for the routes alone
    reading: Mapped[Document | None]  # its engine's counters, as they were at `read_at`
    read_at: Mapped[datetime | None]


class UsageDayRow(Row):
    """A request through Tryout is counted by the "routes" and by the "engine", so never add the two."""

    __tablename__ = "usage_days"

    day: Mapped[date] = mapped_column(primary_key=True)
    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), primary_key=True, index=True)
    counted_by: Mapped[str] = mapped_column(primary_key=True)
    requests: Mapped[int] = mapped_column(BigInteger)
    prompt_tokens: Mapped[int] = mapped_column(BigInteger)
    completion_tokens: Mapped[int] = mapped_column(BigInteger)


class TeardownRow(Row):
    """A teardown that is under way: the run that does it, and when `reconcile` may try again."""

    __tablename__ = "teardowns"

    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), primary_key=True)
    dag_id: Mapped[str]
    run_id: Mapped[str]
    setbacks: Mapped[int] = mapped_column(default=0)
    next_try_at: Mapped[datetime | None]


class LogLineRow(Row):
    __tablename__ = "story_lines"

    id: Mapped[int] = mapped_column(primary_key=True)
    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), index=True)
    attempt: Mapped[int]
    source: Mapped[str]
    text: Mapped[str]
    at: Mapped[datetime]


class NoticeRow(Row):
    """Something that the operator must know. It is sent once, and kept until its cause is gone."""

    __tablename__ = "notices"

    kind: Mapped[str] = mapped_column(primary_key=True)
    subject: Mapped[str] = mapped_column(primary_key=True)
    message: Mapped[str]
    sent_at: Mapped[datetime | None]


class ReconciliationRow(Row):
    __tablename__ = "reconciliations"

    id: Mapped[int] = mapped_column(primary_key=True)
    run_id: Mapped[str] = mapped_column(index=True)
    is_good: Mapped[bool]
    finished_at: Mapped[datetime]
    report: Mapped[Document]


class IdempotencyKeyRow(Row):
    __tablename__ = "idempotency_keys"

    owner: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    request_digest: Mapped[str]
    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), index=True)


class ServiceKeyRow(Row):
    __tablename__ = "service_keys"

    name: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str]
    requests_a_minute: Mapped[int]
    created_by: Mapped[str]
    created_at: Mapped[datetime] = mapped_column(default=now)
    revoked_at: Mapped[datetime | None]
    aliases: Mapped[list[str] | None] = mapped_column(JSON(none_as_null=True))


class SubscriberRow(Row):
    """How far a webhook, or Airflow's assets, have been told of the events."""

    __tablename__ = "subscribers"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_event_id: Mapped[int]
    setbacks: Mapped[int] = mapped_column(default=0)
    next_try_at: Mapped[datetime | None]
    paused_with_id: Mapped[int | None]  # the newest event when its pause began


class RefusedEventRow(Row):
    """An event behind its subscriber's place that is still tried: the subscriber took a later one."""

    __tablename__ = "refused_events"

    subscriber: Mapped[str] = mapped_column(ForeignKey("subscribers.name"), primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    setbacks: Mapped[int] = mapped_column(default=0)
    next_try_at: Mapped[datetime] = mapped_column(default=now)


class AliasRow(Row):
    __tablename__ = "aliases"

    name: Mapped[str] = mapped_column(primary_key=True)
    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"))
    previous_id: Mapped[str | None] = mapped_column(ForeignKey("submissions.id"))
    owner: Mapped[str]
    moved_by: Mapped[str]
    moved_at: Mapped[datetime]
    rollback_by: Mapped[str | None]  # set only while the previous target is pending


class AliasMoveRow(Row):
    """It outlives its alias."""

    __tablename__ = "alias_moves"

    number: Mapped[int] = mapped_column(primary_key=True)
    alias: Mapped[str] = mapped_column(index=True)
    action: Mapped[str]
    submission_id: Mapped[str | None] = mapped_column(ForeignKey("submissions.id"))
    previous_id: Mapped[str | None] = mapped_column(ForeignKey("submissions.id"))
    owner: Mapped[str]
    actor: Mapped[str]
    at: Mapped[datetime]
    # When a server last had a request in flight that had reached the previous target through this alias.
    in_use_at: Mapped[datetime] = mapped_column(index=True)


class LabelRow(Row):
    __tablename__ = "labels"
    __table_args__ = (Index("ix_labels_key", "key", "value", "submission_id"),)

    submission_id: Mapped[str] = mapped_column(ForeignKey("submissions.id"), primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[str]


def _is_of_last_attempt(submission_id: Any, attempt: Any) -> Any:
    return (SubmissionRow.id == foreign(submission_id)) & (SubmissionRow.attempt == foreign(attempt))


class SubmissionRow(Row):
    __tablename__ = "submissions"
    __table_args__ = (
        Index("ix_submissions_created_at", "created_at", "id"),
        Index("ix_submissions_folded_name", "folded_name", "id"),
        Index("ix_submissions_base_id", "base_id", "status"),
        *(
            Index(f"ix_submissions_{column}", column, "created_at", "id")
            for column in ("status", "asleep", "owner", "model_repo", "type")
        ),
    )

    id: Mapped[str] = mapped_column(primary_key=True)
    slug: Mapped[str] = mapped_column(index=True)
    version: Mapped[int]
    service_name: Mapped[str] = mapped_column(unique=True)
    owner: Mapped[str]
    model_repo: Mapped[str]
    request: Mapped[Document]
    status: Mapped[str]
    attempt: Mapped[int]
    created_at: Mapped[datetime] = mapped_column(default=now)
    model: Mapped[Document | None]
    artifact_uri: Mapped[str | None] = mapped_column(ForeignKey("artifacts.uri"), index=True)
    fidelity: Mapped[Document | None]
    service_url: Mapped[str | None]
    stress: Mapped[Document | None]
    failure: Mapped[Document | None]
    type: Mapped[str] = mapped_column(server_default="model")
    pinned_by: Mapped[str | None]
    risk: Mapped[str | None]
    risk_since: Mapped[datetime | None]
    unavailable: Mapped[str | None]
    # Until it is deployed again.
    asleep: Mapped[bool] = mapped_column(default=False, server_default=false())
    wake_asked_at: Mapped[datetime | None] = mapped_column(index=True)  # until a run has taken that up
    wake_asked_by: Mapped[str | None]
    wake_reason: Mapped[str | None]
    benched_until: Mapped[datetime | None]
    in_place_until: Mapped[datetime | None]  # set from when its latest profile run takes its own service
    # The display name, case-folded for searching. SQLite itself folds only ASCII.
    folded_name: Mapped[str | None]
    # A shared adapter's base, which is among its `needs` too.
    base_id: Mapped[str | None]
    takes_adapters: Mapped[bool] = mapped_column(default=False, server_default=false())
    # What stays of its idempotency key: a digest of the user, the key and the fields.
    claim: Mapped[str | None] = mapped_column(index=True)

    base: Mapped["SubmissionRow | None"] = relationship(
        primaryjoin="foreign(SubmissionRow.base_id) == remote(SubmissionRow.id)", viewonly=True
    )
    artifact: Mapped[ArtifactRow | None] = relationship()
    attempts: Mapped[list[AttemptRow]] = relationship(order_by=AttemptRow.number)
    stages: Mapped[list[StageRow]] = relationship(order_by=StageRow.id)
    # Use these, since every wake adds to the two above.
    last_attempt: Mapped[AttemptRow] = relationship(
        primaryjoin=lambda: _is_of_last_attempt(AttemptRow.submission_id, AttemptRow.number), viewonly=True
    )
    last_stages: Mapped[list[StageRow]] = relationship(
        primaryjoin=lambda: _is_of_last_attempt(StageRow.submission_id, StageRow.attempt),
        order_by=StageRow.id,
        viewonly=True,
    )
    events: Mapped[list[EventRow]] = relationship(order_by=EventRow.id)
    measurements: Mapped[list[MeasurementRow]] = relationship(order_by=MeasurementRow.id)
    evaluations: Mapped[list[EvaluationRow]] = relationship(order_by=EvaluationRow.id)
    arena_totals: Mapped[ArenaTotalsRow | None] = relationship()
    needs: Mapped[list[NeedRow]] = relationship(foreign_keys=NeedRow.submission_id)
    aliases: Mapped[list[AliasRow]] = relationship(
        foreign_keys=AliasRow.submission_id, order_by=AliasRow.name, viewonly=True
    )
    labels: Mapped[list[LabelRow]] = relationship(cascade="all, delete-orphan")

"""Shared adapters, sleep, and usage."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    _add_sleep()
    _add_usage()
    _add_bases()


def _add_bases() -> None:
    op.add_column("submissions", sa.Column("base_id", sa.Text))
    op.create_index("ix_submissions_base_id", "submissions", ["base_id"])
    op.add_column(
        "submissions", sa.Column("takes_adapters", sa.Boolean, nullable=False, server_default=sa.false())
    )


def _add_sleep() -> None:
    for table in ("submissions", "events"):
        op.add_column(table, sa.Column("asleep", sa.Boolean, nullable=False, server_default=sa.false()))
    for name in ("wake_asked_at", "benched_until", "in_place_until"):
        op.add_column("submissions", sa.Column(name, sa.DateTime))
    for name in ("wake_asked_by", "wake_reason"):
        op.add_column("submissions", sa.Column(name, sa.Text))
    op.create_index("ix_submissions_wake_asked_at", "submissions", ["wake_asked_at"])


def _add_usage() -> None:
    op.create_table(
        "last_uses",
        sa.Column(
            "submission_id", sa.Text, sa.ForeignKey("submissions.id", name="fk_last_uses_submission_id")
        ),
        sa.Column("used_at", sa.DateTime),
        sa.Column("in_flight_at", sa.DateTime),
        sa.Column("requested_at", sa.DateTime),
        sa.Column("reading", sa.JSON),
        sa.Column("read_at", sa.DateTime),
        sa.PrimaryKeyConstraint("submission_id", name="pk_last_uses"),
    )
    op.create_table(
        "usage_days",
        sa.Column("day", sa.Date),
        sa.Column(
            "submission_id", sa.Text, sa.ForeignKey("submissions.id", name="fk_usage_days_submission_id")
        ),
        sa.Column("counted_by", sa.Text),
        sa.Column("requests", sa.BigInteger, nullable=False),
        sa.Column("prompt_tokens", sa.BigInteger, nullable=False),
        sa.Column("completion_tokens", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("day", "submission_id", "counted_by", name="pk_usage_days"),
    )

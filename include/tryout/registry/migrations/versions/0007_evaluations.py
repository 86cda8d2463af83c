"""Suites, stored replies and their scores, and a judge's votes."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    _suites_and_replies()
    _evaluations()
    _judges_votes()


def _suites_and_replies() -> None:
    op.create_table(
        "suites",
        sa.Column("name", sa.Text),
        sa.Column("version", sa.Text),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("added_by", sa.Text, nullable=False),
        sa.Column("added_at", sa.DateTime, nullable=False),
        sa.Column("summary", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("name", "version", name="pk_suites"),
    )
    op.create_table(
        "suite_items",
        sa.Column("version", sa.Text),
        sa.Column("number", sa.Integer, autoincrement=False),
        sa.Column("question", sa.Text, nullable=False),
        sa.Column("item", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("version", "number", name="pk_suite_items"),
    )
    op.create_table(
        "replies",
        sa.Column("writer", sa.Text),
        sa.Column("question", sa.Text),
        sa.Column("ending", sa.Text, nullable=False),
        sa.Column("answer", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("writer", "question", name="pk_replies"),
    )
    op.create_table(
        "rubric_verdicts",
        sa.Column("key", sa.Text),
        sa.Column("outcome", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_rubric_verdicts"),
    )


def _evaluations() -> None:
    def key_of(table: str, column: str) -> sa.ForeignKey:
        return sa.ForeignKey(f"{table}.id", name=f"fk_evaluations_{column}")

    op.create_table(
        "evaluations",
        sa.Column("id", sa.Integer),
        sa.Column("submission_id", sa.Text, key_of("submissions", "submission_id"), nullable=False),
        sa.Column("suite", sa.Text, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("sampled", sa.Boolean, nullable=False),
        sa.Column("judge_id", sa.Text),
        sa.Column("judge_key", sa.Text),
        sa.Column("baseline", sa.Text),
        sa.Column("against_id", sa.Integer, key_of("evaluations", "against_id")),
        sa.Column("why_no_baseline", sa.Text),
        sa.Column("needs_id", sa.Text),
        sa.Column("measurement_id", sa.Integer, key_of("measurements", "measurement_id")),
        sa.Column("actor", sa.Text, nullable=False),
        sa.Column("requested_at", sa.DateTime, nullable=False),
        sa.Column("active_at", sa.DateTime, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("replies", sa.Integer),
        sa.Column("score", sa.JSON),
        sa.Column("outcomes", sa.JSON),
        sa.Column("verdict", sa.Text),
        sa.Column("comparison", sa.JSON),
        sa.Column("sequence", sa.Integer),
        sa.Column("finished_at", sa.DateTime),
        sa.PrimaryKeyConstraint("id", name="pk_evaluations"),
    )
    for column in ("submission_id", "version", "sequence"):
        op.create_index(f"ix_evaluations_{column}", "evaluations", [column])


def _judges_votes() -> None:
    def submission(table: str, column: str) -> sa.Column[str]:
        key = sa.ForeignKey("submissions.id", name=f"fk_{table}_{column}")
        return sa.Column(column, sa.Text, key, nullable=False)

    op.add_column("standings", sa.Column("by_judge", sa.JSON))
    op.add_column("standings", sa.Column("combined", sa.JSON))
    op.add_column(
        "standings", sa.Column("judge_votes_when_deployed", sa.Integer, nullable=False, server_default="0")
    )
    op.create_table(
        "judge_verdicts",
        sa.Column("key", sa.Text),
        sa.Column("choice", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_judge_verdicts"),
    )
    op.create_table(
        "judge_votes",
        sa.Column("judge_key", sa.Text),
        sa.Column("question", sa.Text),
        submission("judge_votes", "left_id"),
        submission("judge_votes", "right_id"),
        sa.Column("left_length", sa.Integer, nullable=False),
        sa.Column("right_length", sa.Integer, nullable=False),
        sa.Column("left_first", sa.Text),
        sa.Column("right_first", sa.Text),
        sa.PrimaryKeyConstraint("judge_key", "question", "left_id", "right_id", name="pk_judge_votes"),
    )
    texts = ("run_id", "actor", "suite", "version", "judge_key", "inputs")
    op.create_table(
        "judgings",
        sa.Column("id", sa.Integer),
        submission("judgings", "judge_id"),
        *(sa.Column(name, sa.Text, nullable=False) for name in texts),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("budget", "calls", "turn")),
        sa.Column("error", sa.Text),
        sa.Column("report", sa.JSON),
        sa.Column("started_at", sa.DateTime, nullable=False),
        sa.Column("finished_at", sa.DateTime),
        sa.PrimaryKeyConstraint("id", name="pk_judgings"),
    )
    op.create_index("ix_judgings_suite", "judgings", ["suite"])

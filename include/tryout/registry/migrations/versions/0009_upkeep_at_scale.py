"""What keeps an old, large registry quick."""

from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"

_WIDENED = [
    ("votes", "left_seat", "id"),
    ("votes", "right_seat", "id"),
    ("labels", "key", "value", "submission_id"),
    ("submissions", "status", "created_at", "id"),
]
_INDEXES = [
    *_WIDENED,
    *(("votes", column, "id") for column in ("client", "voter_id", "import_id")),
    *(("submissions", column, "created_at", "id") for column in ("owner", "model_repo", "type")),
    ("submissions", "created_at", "id"),
    ("submissions", "folded_name", "id"),
    ("submissions", "claim"),
    ("standings", "order_key", "seat", "ranking_group", "throughput"),
    *(("standings", column, "seat") for column in ("rating", "battles", "win_ratio")),
    *(("standings", column, "seat") for column in ("judge_rating", "combined_rating")),
    ("standings", "has_sort_values"),
    ("sort_values", "name", "value", "seat"),
    ("open_battles", "created_at"),
    ("leases", "granted_at"),
    ("last_uses", "used_at"),
    ("usage_days", "submission_id"),
    ("idempotency_keys", "submission_id"),
]
_STAGE_BOUNDS = (1, 5, 15, 60, 180, 600, 1800, 3600, 4 * 3600, 24 * 3600, float("inf"))


def upgrade() -> None:
    op.create_index("ix_events_at", "events", ["at"])
    op.create_index("ix_measurements_state", "measurements", ["state"])
    op.create_index("ix_submissions_asleep", "submissions", ["asleep"])
    op.add_column("subscribers", sa.Column("paused_with_id", sa.Integer()))
    op.create_table(
        "refused_events",
        sa.Column("subscriber", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("setbacks", sa.Integer(), nullable=False),
        sa.Column("next_try_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("subscriber", "number", name="pk_refused_events"),
        sa.ForeignKeyConstraint(["subscriber"], ["subscribers.name"], name="fk_refused_events_subscriber"),
    )
    op.add_column("installation", sa.Column("rated_at", sa.DateTime))
    op.add_column("submissions", sa.Column("claim", sa.Text))
    _add_sort_columns()
    _add_sums()
    for table, first, *_ in _WIDENED:
        op.drop_index(f"ix_{table}_{first}", table)
    for table, *columns in _INDEXES:
        op.create_index(f"ix_{table}_{columns[0]}", table, columns)
    unrated = sa.text("changes != changes_when_rated")
    op.create_index(
        "ix_standings_unrated", "standings", ["seat"], sqlite_where=unrated, postgresql_where=unrated
    )


def _add_sort_columns() -> None:
    op.add_column("standings", sa.Column("order_key", sa.Double, nullable=False, server_default="30000000"))
    for name in ("win_ratio", "judge_rating", "combined_rating", "throughput"):
        op.add_column("standings", sa.Column(name, sa.Double))
    op.add_column(
        "standings", sa.Column("has_sort_values", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.create_table(
        "sort_values",
        sa.Column("seat", sa.Integer, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("seat", "name", name="pk_sort_values"),
        sa.ForeignKeyConstraint(["seat"], ["standings.seat"], name="fk_sort_values_seat"),
    )
    # The next fit copies a judge's and the combined ratings.
    op.execute(
        "UPDATE standings SET "
        "order_key = COALESCE(CASE WHEN provisional THEN 10000000 ELSE 0 END - rating, 30000000), "
        "win_ratio = CAST(half_wins AS DOUBLE PRECISION) / 2 / NULLIF(battles, 0), "
        "changes = changes + CASE WHEN combined IS NULL THEN 0 ELSE 1 END"
    )


def _add_sums() -> None:
    table = op.create_table(
        "sums",
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("value", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("name", "key", name="pk_sums"),
    )
    sums: defaultdict[tuple[str, str], float] = defaultdict(float)

    def rows(query: str, *times: str) -> Any:
        return op.get_bind().execute(sa.text(query).columns(**dict.fromkeys(times, sa.DateTime())))

    owned = "JOIN submissions ON submissions.id = submission_id"
    for status, owner in rows("SELECT status, owner FROM submissions"):
        sums["status", status] += 1
        sums["owner", owner] += 1
    for stage, began, ended in rows(
        "SELECT stage, started_at, finished_at FROM stages", "started_at", "finished_at"
    ):
        if ended:
            sums["stage_seconds", stage] += (seconds := (ended - began).total_seconds())
            sums[f"stage_within:{next(bound for bound in _STAGE_BOUNDS if seconds <= bound)}", stage] += 1
    leases = "SELECT owner, gpus, granted_at, released_at FROM leases"
    for owner, gpus, began, ended in rows(leases, "granted_at", "released_at"):
        if began and ended:
            sums["gpu_seconds", owner] += gpus * max((ended - began).total_seconds(), 0)
    for name in ("requests", "prompt_tokens", "completion_tokens"):
        counts = f"SELECT counted_by, owner, SUM({name}) FROM usage_days {owned} GROUP BY counted_by, owner"
        for counted_by, owner, count in rows(counts):
            sums[f"{name}:{counted_by}", owner] += int(count)
    op.bulk_insert(table, [{"name": name, "key": key, "value": value} for (name, key), value in sums.items()])

"""What keeps an old, large registry quick."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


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

"""Suites, stored replies and their scores, and a judge's votes."""

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    pass

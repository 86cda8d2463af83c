"""The leaderboard, with every vote so far counted."""

import threading
from dataclasses import replace

from tryout.domain.leaderboard import LeaderboardRow, View, arrange
from tryout.domain.record import Record
from tryout.registry import arena_totals
from tryout.registry.arena_totals import Trial
from tryout.registry.database import Registry

_refitting = threading.Lock()


def update_ratings(registry: Registry) -> None:
    from tryout.registry.ratings import refit  # numpy and scipy, which only this needs

    refit(registry)


def refit_if_stale(registry: Registry) -> None:
    with _refitting:
        if arena_totals.has_unrated_votes(registry):
            update_ratings(registry)


def current_leaderboard(registry: Registry, view: View) -> list[LeaderboardRow]:
    """All the rows that match, not one page."""
    refit_if_stale(registry)
    return arrange(arena_totals.leaderboard(registry, view.status, view), view)


def counting_the_judge(record: Record, trial: Trial) -> tuple[Record, Trial]:
    """For retirement alone: the combined rating as its rating, and the judge's votes as battles."""
    if record.combined_rating is None:
        return record, trial
    figures = record.rated_by("combined").model_dump(include={"rating", "rating_lower", "rating_upper"})
    return (
        record.model_copy(update=figures | {"num_battles": record.num_battles + record.judge_votes}),
        replace(trial, battles=trial.battles + trial.judge_votes),
    )

"""Refit every rating: people's from the tallies, a judge's from its votes, and the two combined."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sqlalchemy import select, update

from tryout.domain.combined_ratings import combine
from tryout.domain.judge_ratings import JudgeFit
from tryout.domain.judge_report import numbered
from tryout.domain.lifecycle import Status
from tryout.domain.ratings import Floats, Ratings, fit, win_matrix
from tryout.registry.database import Registry
from tryout.registry.judge_votes import votes_of
from tryout.registry.tables import ArenaTotalsRow, Document, SubmissionRow, TallyRow

_UNJUDGED = {"rating": 0, "margin": 0, "provisional": True, "votes": 0}


def refit(registry: Registry) -> None:
    """Retired and deleted models stay in the fit: their battles tie the others together."""
    columns = (
        ArenaTotalsRow.rating,
        ArenaTotalsRow.margin,
        ArenaTotalsRow.provisional,
        ArenaTotalsRow.changes,
        ArenaTotalsRow.by_judge,
        SubmissionRow.status,
        SubmissionRow.asleep,
    )
    query = select(*columns).join(SubmissionRow).order_by(ArenaTotalsRow.seat)
    with registry.reading() as session:
        if not (rated := session.execute(query).all()):
            return
        # The driver's own cursor: SQLAlchemy's rows would double the time for half a million pairs.
        cursor = session.connection().connection.cursor()
        cursor.execute("SELECT low_seat, high_seat, half_wins, battles FROM tallies")
        wins = win_matrix(
            len(rated), (tally for rows in iter(lambda: cursor.fetchmany(2**13), []) for tally in rows)
        )
    earlier = np.array([(None if row.provisional else row.rating, row.margin) for row in rated], float)
    field = np.array([row.status == Status.DEPLOYED or row.asleep for row in rated])
    ratings, combined = fit(wins, field).aligned_with(*earlier.T), None
    if any(row.by_judge for row in rated):
        settled = np.where(ratings.provisional, np.nan, ratings.rating)
        judge = _stored([row.by_judge or _UNJUDGED for row in rated])
        combined = combine(wins, judge, field)[0].aligned_with(settled, ratings.margin)
    changes = [
        {
            "seat": number,
            **_figures(ratings, number),
            "rating": float(ratings.rating[number]) if ratings.battles[number] else None,
            "combined": _figures(combined, number)
            if combined and (row.by_judge or ratings.battles[number])
            else None,
            "changes_when_rated": row.changes,
        }
        for number, row in enumerate(rated)
    ]
    with registry.writing() as session:
        session.execute(update(ArenaTotalsRow), changes)


def rate_by_judge(registry: Registry, judge_id: str, judge_key: str) -> None:
    """From its votes on all suites. They take the place of any other judge's."""
    votes = [vote for vote in votes_of(registry, judge_key) if vote.won is not None]
    models = sorted({name for vote in votes for name in (vote.left_id, vote.right_id)})
    ratings = JudgeFit(numbered(votes, models)).ratings()
    found = {
        name: _figures(ratings, place)
        | {"votes": round(ratings.battles[place]), "judge": judge_id, "key": judge_key}
        for place, name in enumerate(models)
    }
    with registry.writing() as session:
        for row in session.scalars(select(ArenaTotalsRow)):
            if row.by_judge != found.get(row.submission_id):
                row.by_judge, row.changes = found.get(row.submission_id), row.changes + 1
    refit(registry)


def wins_among(registry: Registry, models: Sequence[str]) -> Floats:
    """People's, with each model by its place."""
    seated = select(ArenaTotalsRow.seat, ArenaTotalsRow.submission_id)
    with registry.reading() as session:
        rows = session.execute(seated.where(ArenaTotalsRow.submission_id.in_(models)))
        places = {seat: models.index(name) for seat, name in rows}
        between = select(TallyRow).where(TallyRow.low_seat.in_(places), TallyRow.high_seat.in_(places))
        tallies = [
            (places[t.low_seat], places[t.high_seat], t.half_wins, t.battles)
            for t in session.scalars(between)
        ]
    return win_matrix(len(models), tallies)


def _figures(ratings: Ratings, place: int) -> dict[str, Any]:
    return {name: getattr(ratings, name)[place].item() for name in ("rating", "margin", "provisional")}


def _stored(judged: Sequence[Document]) -> Ratings:
    rating, margin, provisional, votes = (np.array([one[name] for one in judged]) for name in _UNJUDGED)
    return Ratings(rating.astype(float), margin.astype(float), provisional, votes, np.zeros(len(votes)))

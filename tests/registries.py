"""Fill a registry with no stack, for tests and benchmarks."""

from itertools import count

from tryout.clients.airflow_api import new_run
from tryout.domain.latency import Outcome, StressReport, summarize_round
from tryout.domain.leaderboard import LeaderboardRow
from tryout.domain.record import ModelFacts
from tryout.domain.submission import Submission
from tryout.domain.votes import LARGEST_IMPORT, VoteImport
from tryout.registry import attempts, submissions, votes

FACTS = ModelFacts(
    commit=None,
    base_commit=None,
    architecture="A",
    parameters=1,
    route="chat",
    has_chat_template=True,
    context_tokens=1088,
    artifact_key="k",
)

_ids = count()


def deploy_in(registry, request=None, route="chat"):
    attempt = submissions.create(registry, request or Submission(model_repo="t/m"), new_run("d", "author"))
    attempts.save(registry, attempt, "model", FACTS.model_copy(update={"route": route}))
    return finish(registry, attempt)


def finish(registry, attempt, url="http://127.0.0.1:1/v1"):
    attempts.save(
        registry, attempt, "stress", StressReport(**dict(summarize_round([Outcome(1)])), earlier_rounds=[])
    )
    attempts.mark_deployed(registry, attempt, url)
    return attempt.submission_id


def cast(registry, outcomes, import_id="test", **fields):
    """Each outcome is (left, right, winner)."""
    rows = [{"id": str(next(_ids)), "left": a, "right": b, "winner": won, **fields} for a, b, won in outcomes]
    for start in range(0, len(rows), LARGEST_IMPORT):
        votes.import_votes(
            registry, VoteImport(import_id=import_id, votes=rows[start : start + LARGEST_IMPORT]), "admin"
        )


def series(stronger, weaker, won, lost):
    return [(stronger, weaker, "left")] * won + [(stronger, weaker, "right")] * lost


def leaderboard_row(name, **fields):
    plain = {"rank": None, "display_name": name, "developer_uid": "author", "status": "deployed"}
    return LeaderboardRow(submission_id=name, family_friendly_score=None, **plain | fields)

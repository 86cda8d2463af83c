"""Have a judge vote on one suite's stored replies, round by round, and report what the votes say."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import islice

import numpy as np

from tryout.domain.judge_pairs import Draw, Pairs
from tryout.domain.judge_ratings import JudgeFit
from tryout.domain.judge_report import numbered, report_of
from tryout.domain.judging import JudgeVote, JudgingOptions, share_in_both_orders
from tryout.domain.lifecycle import Run
from tryout.measuring.judges import named_judge
from tryout.measuring.judging.plans import Plan, is_official, plan_for
from tryout.measuring.judging.verdicts import Asking, Match
from tryout.registry import judge_votes, judgings, ratings, replies, suites
from tryout.registry.database import Registry
from tryout.registry.records import get_record
from tryout.services import Directory
from tryout.workflows.failures import noting_errors

log = logging.getLogger(__name__)

_SMALLEST_ROUND, _LARGEST_ROUND = 32, 500
_MOST_FREE_VOTES = 20_000  # beyond the budget: identical replies, and verdicts that are stored already
_MOST_BATTLES = 100


def judge_suite(directory: Directory, suite: str, options: JudgingOptions, run: Run) -> None:
    registry = directory.registry
    if judgings.is_done(registry, suite, run.run_id):
        return
    # Begun before the replies are listed for good. An evaluation that ends later then starts a new run.
    judgings.begin(registry, run, plan_for(directory, suite, options).order)
    plan = plan_for(directory, suite, options)
    order, turn = plan.order, judgings.begin(registry, run, plan.order)
    with noting_errors(lambda error: judgings.note_error(registry, turn, str(error))):
        judge = named_judge(directory, order.judge_id)
        asking = Asking(registry, judge, turn, directory.settings.quality_judge_concurrency)
        official = is_official(directory, order.judge_key, run.actor)
        agreements = _agreements(asking) if official else []  # voters' conversations go to no other judge
        # Pairs with no verdict are drawn again. That costs a call only if the judge has more room now.
        _vote(plan, asking, [vote for vote in _votes(registry, plan) if vote.won is not None])
        asking.check_on_judge(is_over=True)
        votes = _votes(registry, plan)
        report = report_of(
            votes,
            {name: len(found) for name, found in plan.answered.items()},
            len(plan.prompts),
            _pairs(plan, votes).left,
            ratings.wins_among(registry, list(plan.writers)),
            agreements,
        )
        report.left_out |= plan.left_out
        if report.votes and official:
            ratings.rate_by_judge(registry, order.judge_id, order.judge_key)
        judgings.finish(registry, turn, report)
    log.info("%s: %d votes, and %d calls in this try", suite, report.votes, asking.spent)


def _votes(registry: Registry, plan: Plan) -> list[JudgeVote]:
    votes = judge_votes.votes_of(registry, plan.order.judge_key, plan.order.version, plan.writers)
    return [vote for vote in votes if vote.question in plan.prompts]


def _vote(plan: Plan, asking: Asking, votes: list[JudgeVote]) -> None:
    """Each round is chosen by the votes before it, and added to them."""
    models, questions, pairs = list(plan.writers), list(plan.prompts), _pairs(plan, votes)
    draws_left = asking.calls_left // 2 + _MOST_FREE_VOTES
    while pairs.left and draws_left > 0:
        size = min(max(_SMALLEST_ROUND, 2 * asking.concurrency, len(votes) // 5), _LARGEST_ROUND)
        draws = list(islice(pairs.draw(JudgeFit(numbered(votes, models))), size))
        matches = _matches(asking.registry, plan, draws)
        decided, new = asking.decide(matches, asking.calls_left), []
        for (left, right, prompt), match, verdicts in zip(draws, matches, decided, strict=False):
            if verdicts:
                lengths = len(match.left), len(match.right)
                new.append(JudgeVote(questions[prompt], models[left], models[right], *lengths, *verdicts))
        judge_votes.add(asking.registry, plan.order.judge_key, new)
        votes += new
        draws_left -= size
        if len(decided) < len(draws) and asking.calls_left < 2:
            return


def _pairs(plan: Plan, votes: Sequence[JudgeVote]) -> Pairs:
    models, prompts = (
        {name: place for place, name in enumerate(names)} for names in (plan.writers, plan.prompts)
    )
    has_reply = np.array([[question in plan.answered[name] for question in prompts] for name in models])
    return Pairs(has_reply, ((models[v.left_id], models[v.right_id], prompts[v.question]) for v in votes))


def _matches(registry: Registry, plan: Plan, draws: Sequence[Draw]) -> list[Match]:
    version, numbers, writers = plan.order.version, list(plan.prompts.values()), list(plan.writers.values())
    wanted = defaultdict(set)
    for left, right, prompt in draws:
        wanted[left].add(numbers[prompt])
        wanted[right].add(numbers[prompt])
    items = suites.some_items(registry, version, set().union(*wanted.values()))
    said = {
        model: replies.answers_of(registry, writers[model], version, some) for model, some in wanted.items()
    }
    return [
        Match(plan.order.judge_key, items[item].messages, said[left][item].text, said[right][item].text)
        for left, right, prompt in draws
        for item in [numbers[prompt]]
    ]


def _agreements(asking: Asking) -> list[float]:
    """How far it sides with the voter in each of the latest battles, for a tenth of the budget at most."""
    registry, judge = asking.registry, asking.judge
    is_its_own = cache(lambda name: judge.is_judging_itself(registry, get_record(registry, name)))
    battles = [
        (Match(judge.key, seen.prompt, seen.left, seen.right), left_won)
        for seen, left_won, sides in judge_votes.decided_battles(registry, _MOST_BATTLES)
        if not any(map(is_its_own, sides)) and seen.left.strip() != seen.right.strip()
    ]
    # Those that are paid for come first, or a few new battles could use up the share and hide them.
    known = asking.stored([match for match, _ in battles])
    battles.sort(key=lambda battle: known.keys().isdisjoint(battle[0].questions))
    decided = asking.decide([match for match, _ in battles], asking.calls_left // 10)
    shares = (verdicts and share_in_both_orders(*verdicts) for verdicts in decided)
    return [
        share if left_won else 1 - share
        for share, (_, left_won) in zip(shares, battles, strict=False)
        if share is not None
    ]

"""Who is judged on a suite, with how many calls, and whether that needs a new run."""

import hashlib
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from tryout.domain.errors import ConflictError, NotFoundError, RefusedError
from tryout.domain.evaluation import MOST_UNSCORED
from tryout.domain.judging import (
    MOST_CALLS,
    MOST_MODELS,
    MOST_PROMPTS,
    JudgingOptions,
    JudgingRequest,
    JudgingRun,
)
from tryout.domain.lifecycle import RunState
from tryout.measuring.evaluation.planning import present_suite
from tryout.measuring.judges import WANTED, judge_key, judge_name, judge_record, weights_of
from tryout.registry import judge_votes, judgings, open_replies, wakes
from tryout.registry.judgings import Order
from tryout.registry.records import get_record
from tryout.services import Directory

log = logging.getLogger(__name__)

StateOf = Callable[[str], RunState]  # of a judging run, by its id


@dataclass(frozen=True)
class Plan:
    order: Order
    prompts: dict[str, int]  # each one's item number, by its digest
    writers: dict[str, str]  # by submission, in the order of their ids
    answered: dict[str, frozenset[str]]
    left_out: dict[str, str]


def plan_for(directory: Directory, suite_name: str, options: JudgingOptions) -> Plan:
    """Refuses, with the cause, unless two submissions have replies to judge."""
    registry, suite = directory.registry, present_suite(directory.registry, suite_name)
    judge = judge_record(registry, judge_name(directory, options.judge))
    if judge.is_reward_model:
        raise ConflictError(f"{judge.submission_id} is a reward model. A judge of replies must chat.")
    if not (prompts := open_replies.open_prompts(registry, suite.version, MOST_PROMPTS)):
        raise ConflictError(f"Every item of {suite.name} has a scorer. A judge votes on open-ended ones.")
    targets = {get_record(registry, name).submission_id for name in options.targets or ()}
    writers = open_replies.latest_writers(registry, suite.version, MOST_MODELS, targets)
    if silent := sorted(targets - writers.keys()):
        raise ConflictError(
            f"There are no replies of {', '.join(silent)} to this version of {suite.name}. "
            f"Run: tryout eval {suite.name} {' '.join(silent)}"
        )
    own, answered, left_out = weights_of(registry, judge), {}, {}
    for name, writer in writers.items():
        if not own.isdisjoint(weights_of(registry, get_record(registry, name))):
            left_out[name] = "a judge does not judge its own weights"
            continue
        found = open_replies.answered(registry, writer, list(prompts))
        # Its few whole replies may well be its best ones.
        if (missing := len(prompts) - len(found)) > MOST_UNSCORED * len(prompts):
            left_out[name] = f"{missing:,} of its {len(prompts):,} replies failed or were cut off"
        else:
            answered[name] = found
    if len(answered) < 2:
        why = "".join(f" {name} is left out: {reason}." for name, reason in left_out.items())
        raise ConflictError(
            f"A judge needs replies to {suite.name} from two submissions, and has {len(answered)}.{why} "
            f"Run: tryout eval {suite.name} ID ID"
        )
    key, budget = judge_key(registry, judge), options.calls
    if budget is None:
        allowed = directory.settings.quality_judge_calls * len(answered)
        budget = min(max(allowed - judgings.calls_made(registry, suite.version, key), 0), MOST_CALLS)
    inputs = _digest(
        [judge.submission_id, suite.version, left_out, {name: len(found) for name, found in answered.items()}]
    )
    order = Order(suite.name, suite.version, judge.submission_id, key, inputs, budget)
    return Plan(order, prompts, {name: writers[name] for name in answered}, answered, left_out)


def run_for(
    directory: Directory, suite: str, options: JudgingOptions, actor: str, state_of: StateOf
) -> JudgingRun:
    """The run that has done this or will, or else the id to start one under."""
    if run_id := _covering_run(directory, plan_for(directory, suite, options).order, actor, state_of):
        return JudgingRun(run_id=run_id, is_new=False)
    return next_run(directory, JudgingRequest(suites=[suite], **dict(options)), state_of)


def suites_owed(directory: Directory, names: list[str], state_of: StateOf) -> list[str]:
    """Those for which the judge in the settings has something to do."""
    owed = []
    for name in names:
        try:
            order = plan_for(directory, name, JudgingOptions()).order
        except RefusedError as reason:
            log.info("No judge votes on %s. %s", name, reason)
        else:
            owed += [] if _covering_run(directory, order, "airflow", state_of) else [name]
    return owed


def next_run(directory: Directory, request: JudgingRequest, state_of: StateOf) -> JudgingRun:
    """Equal requests get one id until that run begins, so a crowd of evaluations starts one run."""
    prefix = f"judging__{_digest(request.model_dump())[:12]}__"
    begun = judgings.runs_begun(directory.registry, prefix)
    for run_id in (f"{prefix}{number}" for number in count(len(begun) + 1)):
        if run_id not in begun and (state := state_of(run_id)) in (RunState.GONE, RunState.UNDER_WAY):
            break
    return JudgingRun(run_id=run_id, is_new=state is RunState.GONE)


def wake_judge(directory: Directory, options: JudgingOptions, actor: str) -> bool:
    """Whether it serves."""
    judge = judge_record(directory.registry, judge_name(directory, options.judge))
    return wakes.wake(directory.registry, judge.submission_id, actor, WANTED)


def is_official(directory: Directory, key: str, actor: str) -> bool:
    """Whether the leaderboard is to show this judge. It can decide retirement, so no submitter chooses it."""
    if not (name := directory.settings.quality_judge):
        return actor in directory.settings.admins
    with suppress(NotFoundError):
        return key == judge_key(directory.registry, get_record(directory.registry, name))
    return False


def _covering_run(directory: Directory, order: Order, actor: str, state_of: StateOf) -> str | None:
    registry = directory.registry
    if (last := judgings.latest_for(registry, order)) is None:
        return None
    if last.report is None:
        return last.run_id if state_of(last.run_id) is RunState.UNDER_WAY else None
    is_unshown = last.report.votes and judge_votes.judge_on_leaderboard(registry) != order.judge_key
    has_work = (
        (order.budget >= 2 and last.report.pairs_left)
        or (is_unshown and is_official(directory, order.judge_key, actor))
        or judge_votes.have_people_voted_since(registry, last.started_at)
    )
    return None if has_work else last.run_id


def _digest(parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]

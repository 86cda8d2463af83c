"""Rank models by a judge's votes, and say how far that judge can be trusted."""

import time
from typing import Annotated

import typer

from tryout.cli import options
from tryout.cli.connection import connect
from tryout.cli.output import JsonFlag, progress, say, say_json, say_table
from tryout.clients.judging import wait_for_judging
from tryout.domain.errors import PermanentError
from tryout.domain.fields import parse_input
from tryout.domain.judging import JUDGE_DAG, Estimate, JudgeReport, Judging, JudgingOptions, Rate, Trust

_SECONDS_BETWEEN_LINES = 10
_STANDINGS = {"best": "best", "close": "cannot be told from the best", "behind": "behind"}


def judge(
    suite: Annotated[str, typer.Argument(help="One with open-ended prompts that models have answered.")],
    targets: Annotated[
        list[str] | None, typer.Argument(help="Ids or aliases. By default, all that have answered it.")
    ] = None,
    judge: Annotated[
        str | None,
        typer.Option(metavar="ID", help="A deployed model or function. By default, TRYOUT_QUALITY_JUDGE."),
    ] = None,
    calls: Annotated[
        int | None,
        typer.Option(help="Make up to so many more. By default, what the suite's budget has left."),
    ] = None,
    timeout: options.Timeout = None,
    as_json: JsonFlag = False,
) -> None:
    """Rank models by a judge's votes on their stored replies. Example: tryout judge support --judge big_v1"""
    wanted = parse_input(JudgingOptions, {"targets": targets or None, "judge": judge, "calls": calls})
    api, next_line = connect(), 0.0
    api.give_up_after(timeout)

    def show(found: Judging) -> None:
        nonlocal next_line
        if time.monotonic() >= next_line:
            next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            progress(f"  {found.calls:,} of at most {found.budget:,} calls. {found.error or ''}".rstrip())

    run = api.start_judging(suite, wanted)
    progress(f"{'Started' if run.is_new else 'From'} {api.run_page(JUDGE_DAG, run.run_id)}")
    found = wait_for_judging(api, suite, run.run_id, show)
    if as_json:
        say_json(found)
    elif found.report and found.report.ranking:
        say_judging(found, found.report)
    if not (found.report and found.report.ranking):
        asked = found.report.no_verdict if found.report else 0
        cause = (
            f"gave no readable verdict on {asked:,} pairs" if asked else "was not asked, for want of calls"
        )
        raise PermanentError(f"There is no ranking: {found.judge} {cause}.")


def say_judging(found: Judging, report: JudgeReport) -> None:
    say(f"{found.suite}, judged by {found.judge}: {report.votes:,} votes on {report.prompts:,} prompts\n")
    rows = [
        [
            one.submission_id,
            f"{one.rating.value:.0f}",
            f"{one.rating.lower:.0f} to {one.rating.upper:.0f}",
            f"{one.at_equal_length:.0f}",
            one.votes,
            f"{one.win_ratio:.0%}",
            _STANDINGS[one.standing],
        ]
        for one in report.ranking
    ]
    say_table([["ID", "RATING", "95% INTERVAL", "AT EQUAL LENGTH", "VOTES", "WON", ""], *rows])
    say("\n" + "\n".join(_conclusions(found, report)) + "\n")
    say_table(_about_the_judge(found, report))


def _conclusions(found: Judging, report: JudgeReport) -> list[str]:
    best, *others = report.ranking
    if close := [one.submission_id for one in others if one.standing == "close"]:
        calls = min(2 * report.pairs_left, 2000)
        more = f"More calls may part them: tryout judge {found.suite} --judge {found.judge} --calls {calls}"
        lines = [
            f"{best.submission_id} leads, but cannot be told from {', '.join(close)}.",
            more
            if report.pairs_left
            else "Every pair has been judged, so only more prompts could part them.",
        ]
    else:
        lines = [f"By this judge, {best.submission_id} is better than each of the others."]
    at_equal_length = max(report.ranking, key=lambda one: one.at_equal_length)
    if at_equal_length.standing == "behind":
        lines.append(f"With the effect of length taken out, {at_equal_length.submission_id} would lead.")
    for one in report.ranking:
        if one.unanswered:
            lines.append(
                f"{one.submission_id}'s rating leaves out {one.unanswered:,} failed or cut-off replies."
            )
    return lines + [f"{name} is not ranked: {reason}." for name, reason in report.left_out.items()]


def _about_the_judge(found: Judging, report: JudgeReport) -> list[tuple[str, str]]:
    effect = report.length_effect
    facts = {
        "position": report.first_wins
        and f"the first reply won {_share(report.first_wins)} verdicts; 50% is no bias",
        "order": report.consistent and f"both orders agreed in {_share(report.consistent)} pairs",
        "length": effect and f"a reply twice as long gains {_figure(effect, '+.0f')} points",
        "people": f"it sided with the voter in {_share(report.agreement)} battles"
        if report.agreement
        else "it has been checked against none of their battles",
        "trust": report.trust and describe_trust(report.trust),
        "calls": f"{found.calls:,} in this run; {report.identical:,} pairs of identical replies needed none, "
        f"and {report.no_verdict:,} pairs got no verdict",
    }
    return [(name, fact) for name, fact in facts.items() if fact]


def describe_trust(trust: Trust) -> str:
    return (
        f"the model that it rates higher won {trust.favourite_won:.0%} of {trust.votes:,} people's votes, "
        f"and each of its points is worth {_figure(trust.slope, '.2f')} of theirs"
    )


def _share(rate: Rate) -> str:
    return f"{_figure(rate, '.0%')} of {rate.of:,}"


def _figure(estimate: Estimate, form: str) -> str:
    return f"{estimate.value:{form}} ({estimate.lower:{form}} to {estimate.upper:{form}})"

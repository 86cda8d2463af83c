"""Score models on a suite, through the stack or on any OpenAI-style server."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from tryout.cli import options
from tryout.cli.evaluation_reports import finish
from tryout.cli.output import JsonFlag, progress
from tryout.domain.errors import RefusedError
from tryout.domain.evaluation import results_of
from tryout.domain.suites import BUILT_IN, ROOM_TO_FINISH

_url_option = partial(typer.Option, rich_help_panel="With no stack")
_CONCURRENCY = 128
_PATIENCE = 600


def evaluate(
    context: typer.Context,
    suite: Annotated[str, typer.Argument(help=f"A suite's name, such as {BUILT_IN}. With --url, its file.")],
    targets: Annotated[
        list[str],
        typer.Argument(metavar="TARGET...", help="Ids or aliases. With --url, the server's models."),
    ],
    against: Annotated[str | None, typer.Option(metavar="TARGET", help="The baseline.")] = None,
    judge: Annotated[
        str | None, typer.Option(metavar="TARGET", help="Scores the items with a rubric.")
    ] = None,
    timeout: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS",
            min=0.001,
            help=f"Exit 1 after this long. With --url, it limits a silence, and is {_PATIENCE} by default.",
        ),
    ] = None,
    sampled: Annotated[
        bool, typer.Option("--sampled", help="Ask with each submission's own sampling, not greedily.")
    ] = False,
    as_json: JsonFlag = False,
    url: Annotated[str | None, _url_option(help="A server's base URL, which ends in /v1.")] = None,
    api_key: Annotated[str | None, _url_option(envvar="TRYOUT_API_KEY", help="Its bearer token.")] = None,
    judge_url: Annotated[
        str | None,
        _url_option(help="If the judge is elsewhere. Its key is TRYOUT_JUDGE_API_KEY."),
    ] = None,
    scorer: Annotated[str | None, _url_option(help="For the items that name none.")] = None,
    max_tokens: Annotated[
        int | None,
        _url_option(min=1, help=f"By default the item's, or {ROOM_TO_FINISH}."),
    ] = None,
    concurrency: Annotated[
        int | None,
        _url_option(min=1, max=1000, help=f"Requests in flight, by default {_CONCURRENCY}."),
    ] = None,
    replies: Annotated[Path | None, _url_option(help="Write every reply to this JSON Lines file.")] = None,
) -> None:
    """Score models on a suite, and exit 1 if one is worse or has no score.

    Example: tryout eval basics smol-v2 --against smol-v1
    """
    # An unset variable in a CI job gives an empty argument, and the gate must not pass without its baseline.
    if not all(
        name.strip() for name in (suite, *targets, *(n for n in (against, judge, url) if n is not None))
    ):
        raise RefusedError("An argument is empty. Is a variable not set?")
    if targets == [against]:
        progress(f"warning: {against} is its own baseline, so nothing is compared.")
    if url is None:
        for name in ("judge_url", "scorer", "max_tokens", "concurrency", "replies"):
            if context.params[name] is not None:
                raise RefusedError(f"--{name.replace('_', '-')} needs --url.")
        from tryout.cli.suites import evaluate_on_stack

        results, quoted = evaluate_on_stack(suite, targets, against, timeout, judge, sampled)
        if count := max(result.open_ended for result in results):
            progress(
                f"Open-ended items, {count:,} here, are in no score. To rank by them: tryout judge {suite}"
            )
        finish(results, as_json, quoted)
        return

    if sampled:
        raise RefusedError("--sampled uses a submission's parameters, so it cannot go with --url.")
    from tryout.cli.evaluate_url import Asking, evaluate_at, judge_for, read

    asking = Asking(
        options.web_address(url), api_key, max_tokens, concurrency or _CONCURRENCY, timeout or _PATIENCE
    )
    items = read(suite, scorer)
    models = list(dict.fromkeys([*targets, *filter(None, [against])]))
    outcomes = evaluate_at(asking, models, items, judge_for(asking, models, items, judge, judge_url), replies)
    finish(results_of(outcomes, targets, against, [item.category for item in items]), as_json, items)

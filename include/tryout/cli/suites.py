"""Commands for a stack's suites, and for the results and replies that it has stored."""

from pathlib import Path
from typing import Annotated

import typer

from tryout.cli.connection import connect
from tryout.cli.evaluation_reports import REGRESSIONS_SHOWN, say_pairs, say_reading
from tryout.cli.following import evaluation_progress
from tryout.cli.output import JsonFlag, progress, say, say_json, say_table
from tryout.clients.evaluating import wait_for_evaluations
from tryout.domain.errors import RefusedError
from tryout.domain.evaluation import Result
from tryout.domain.evaluation_records import StoredSuite, check_name_is_free
from tryout.domain.suites import Item

app = typer.Typer()

Name = Annotated[str, typer.Argument(help="The suite's name. Its scores stand under it.")]

_CELL = 60  # characters


@app.callback(invoke_without_command=True)
def manage_suites(context: typer.Context, as_json: JsonFlag = False) -> None:
    """Add, list and read suites of prompts. Example: tryout suite add support questions.csv"""
    if context.invoked_subcommand is None:
        list_suites(as_json)


@app.command()
def add(
    name: Name,
    file: Annotated[Path, typer.Argument(help="CSV, JSON Lines or JSON, with a prompt or messages.")],
    scorer: Annotated[str | None, typer.Option(help="For the items that name none.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Store a file of prompts, or a suite's next version. Example: tryout suite add support questions.csv"""
    from tryout.measuring.evaluation.suite_files import read_suite_file

    check_name_is_free(name)
    say_reading(reading := read_suite_file(file, scorer))
    suite = connect().add_suite(name, reading.items)
    if as_json:
        say_json(suite)
    else:
        say(f"{suite.name} has {suite.items:,} items, in version {suite.version}.")
        progress(f"To score a model on it: tryout eval {suite.name} ID")


@app.command("list")
def list_suites(as_json: JsonFlag = False) -> None:
    """List the suites. Example: tryout suite list"""
    found = connect().suites()
    if as_json:
        say_json(found)
        return
    rows = [[one.name, one.version, f"{one.items:,}", one.owner or "built in", _added(one)] for one in found]
    say_table([["SUITE", "VERSION", "ITEMS", "OWNER", "ADDED"], *rows])


@app.command()
def show(
    name: Name,
    limit: Annotated[int, typer.Option(min=0, help="How many items to show.")] = 10,
    as_json: JsonFlag = False,
) -> None:
    """Show a suite, its versions and its first items. Example: tryout suite show basics"""
    api = connect()
    suite, *earlier = api.suite_versions(name)
    items = api.suite_items(name, range(min(limit, suite.items)), suite.version)
    if as_json:
        say_json(dict(suite) | {"earlier_versions": earlier, "first_items": list(items.values())})
        return
    facts = {
        "suite": suite.name,
        "version": f"{suite.version}, added {_added(suite)}",
        "owner": suite.owner or "built in",
        "items": f"{suite.items:,}",
        "scorers": _counted(suite.scorers | {"open-ended": suite.items - sum(suite.scorers.values())}),
        "categories": _counted(suite.categories),
        "earlier": "\n".join(f"{one.version}, {one.items:,} items, added {_added(one)}" for one in earlier),
    }
    say_table((title, value) for title, value in facts.items() if value)
    if items:
        say()
        rows = [
            [number + 1, item.scorer or "-", _cell(item.messages[-1].content), _cell(_wanted(item))]
            for number, item in items.items()
        ]
        say_table([["ITEM", "SCORER", "PROMPT", "EXPECTED"], *rows])


def compare(
    left: Annotated[str, typer.Argument(metavar="A", help="An id or alias.")],
    right: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    suite: Annotated[str | None, typer.Option(help="By default, the last that both answered.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100, help="How many items to show.")] = 10,
    offset: Annotated[int, typer.Option(min=0, help="How many to pass over first.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Read two models' stored replies side by side, differences first.

    Example: tryout compare my-model_v2 prod --suite basics
    """
    page = connect().compare(left, right, suite, offset, limit)
    if as_json:
        say_json(page)
        return
    say_pairs(page.left, page.right, page.pairs)
    shown = offset + len(page.pairs)
    more = f" For the next: --offset {shown}" if shown < page.total else ""
    progress(
        f"Shown: {len(page.pairs):,} of the {page.total:,} items of {page.suite}, differences first.{more}"
    )


def evaluate_on_stack(
    suite: str,
    targets: list[str],
    against: str | None,
    timeout: float | None,
    judge: str | None,
    sampled: bool = False,
) -> tuple[list[Result], dict[int, Item]]:
    """The results, and the first few items that each target lost."""
    if suite.lower().endswith((".csv", ".json", ".jsonl")) and Path(suite).is_file():
        raise RefusedError(
            f"{suite} is a file. Store it with `tryout suite add NAME {suite}`, or give --url."
        )
    api = connect()
    api.give_up_after(timeout)
    started = api.start_evaluations(suite, targets, against, judge, sampled)
    results = api.results(wait_for_evaluations(api, started, evaluation_progress()))
    lost = {n for one in results if one.comparison for n in one.comparison.lost[:REGRESSIONS_SHOWN]}
    return results, api.suite_items(suite, sorted(lost), started[0].version)


def _added(suite: StoredSuite) -> str:
    return f"{suite.added_at.astimezone():%F %R}" + (f" by {suite.added_by}" if suite.added_by else "")


def _counted(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {count:,}" for name, count in counts.items() if count)


def _wanted(item: Item) -> str:
    return " | ".join(item.expected) or item.rubric or ""


def _cell(text: str) -> str:
    line = " ".join(text[: 10 * _CELL].split())
    return line if len(line) <= _CELL else f"{line[: _CELL - 3]}..."

"""The one table that follows several submissions, and what they come to."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from tryout.cli.batch import Batch, Entry
from tryout.cli.evaluation_reports import REGRESSIONS_SHOWN, say_results
from tryout.cli.output import progress, say, say_json, say_list
from tryout.clients.polling import Goal
from tryout.domain.evaluation import Result
from tryout.domain.evaluation_records import MOST_AT_ONCE, Evaluation
from tryout.domain.lifecycle import Status
from tryout.domain.suites import Item

Results = dict[str, list[Result]]  # by suite

_HEADINGS = ["SOURCE", "ID", "STATE"]


def run_and_report(batch: Batch, goal: Goal | None, as_json: bool = False) -> Results:
    """The table is printed whatever the outcome, so that a script gets the ids."""
    results: Results = {}
    items: dict[str, dict[int, Item]] = {}
    try:
        with _showing(batch):
            batch.submit()
            if goal:
                batch.follow(goal)
        if goal is Goal.EVALUATED:
            results, items = _rank(batch)
    finally:
        (_say_as_json if as_json else _say_table)(batch, results)
        _say_errors(batch, {} if as_json else results)
    for suite, found in {} if as_json else results.items():
        say(f"\nOn {suite}:")
        say_results(found, items[suite])
    return results


def _say_table(batch: Batch, results: Results) -> None:
    records = [entry.record for entry in batch.entries]
    scores = {
        suite: [(r.scores[suite].text or "none") if r and suite in r.scores else "" for r in records]
        for suite in dict.fromkeys(suite for r in records if r for suite in r.suites)
    }
    bases = {"ON THE GPUS OF": [(r and r.base_id) or "" for r in records]}
    progress("")
    say_list([_HEADINGS, *map(_cells, batch.entries)], bases | scores)


def _say_errors(batch: Batch, results: Results) -> None:
    """A low score is no news beside the results, which follow."""
    ranked = {result.target for found in results.values() for result in found if not result.passes_gate}
    for entry in batch.entries:
        if entry.error and not (entry.record and entry.record.submission_id in ranked):
            progress(f"\n{entry.source.label}: {entry.error}")
        elif not (entry.record or entry.error):
            progress(f"{entry.source.label} was not submitted.")


def _say_as_json(batch: Batch, results: Results) -> None:
    def results_of(entry: Entry) -> dict[str, Result]:
        own = entry.record and entry.record.submission_id
        return {suite: one for suite, found in results.items() for one in found if one.target == own}

    say_json(
        [
            {"source": one.source.label, "record": one.record, "error": one.error, "results": results_of(one)}
            for one in batch.entries
        ]
    )


def _rank(batch: Batch) -> tuple[Results, dict[str, dict[int, Item]]]:
    """With the first few items that each lost. A suite that changed meanwhile is ranked by version."""
    batch.api.give_up_after(None)
    groups: defaultdict[tuple[str, str], list[Evaluation]] = defaultdict(list)
    for record in filter(None, (entry.record for entry in batch.entries)):
        for one in batch.api.evaluations_of(record.submission_id) if record.suites else ():
            if one.is_over and one.suite in record.suites:
                groups[one.suite, one.version].append(one)
    results: Results = {}
    items = {}
    for (suite, version), found in groups.items():
        name = f"{suite} (version {version})" if suite in results else suite
        found.sort(key=lambda one: -((one.result and one.result.score) or 0))
        if len(found) > MOST_AT_ONCE:
            progress(f"Only the best {MOST_AT_ONCE} are compared on {name}.")
        results[name] = batch.api.results(found[:MOST_AT_ONCE])
        lost = {n for one in results[name] if one.comparison for n in one.comparison.lost[:REGRESSIONS_SHOWN]}
        items[name] = batch.api.suite_items(suite, sorted(lost), version)
    return results, items


@contextmanager
def _showing(batch: Batch) -> Iterator[None]:
    """A terminal has the table redrawn. A log gets a line for each change."""
    console, shown = Console(stderr=True), [_cells(Entry(entry.source)) for entry in batch.entries]

    def redraw() -> None:
        table = Table(*_HEADINGS, box=None, pad_edge=False)
        for entry in batch.entries:
            table.add_row(*map(Text, _cells(entry)))
        live.update(table, refresh=True)

    def log_changes() -> None:
        for place, cells in enumerate(map(_cells, batch.entries)):
            if cells != shown[place]:
                progress(f"  {cells[1] or cells[0]}: {cells[2]}")
                shown[place] = cells

    if not console.is_interactive:
        batch.show = log_changes
        yield
        return
    with Live(console=console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
        batch.show = redraw
        redraw()
        yield


def _cells(entry: Entry) -> list[str]:
    cells = [entry.source.label, entry.record.submission_id if entry.record else "", _state(entry)]
    return [cell if cell.isprintable() else ascii(cell) for cell in cells]


def _state(entry: Entry) -> str:
    if (record := entry.record) is None:
        return "refused" if entry.error else "not submitted"
    if record.status == Status.PENDING and record.stages:
        return f"pending: {record.stages[-1].stage}{' (after an error)' if record.setback else ''}"
    state = "asleep" if record.asleep else str(record.status)
    is_evaluated = record.suites and record.scores.keys() >= set(record.suites)
    return f"{state}, evaluated" if is_evaluated else state

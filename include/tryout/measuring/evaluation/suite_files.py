"""Read a suite from a file, and say how it was understood."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from string import ascii_uppercase

from tryout.clients.tables import decode
from tryout.domain.errors import RefusedError
from tryout.domain.replies import Message
from tryout.domain.suites import BUILT_IN, LARGEST_FILE, MOST_ITEMS, Item, Reading, version_of
from tryout.measuring.evaluation.suite_cells import is_blank, is_conversation, text_of, written_out
from tryout.measuring.evaluation.suite_checks import at, check_items
from tryout.measuring.evaluation.suite_columns import meanings_of
from tryout.measuring.evaluation.suite_items import Cells, choices_in, conversation_in, item_of, scorer_named
from tryout.measuring.evaluation.suite_records import Record, records_in

_SHORT_ANSWER = 80  # characters; no model repeats a longer text word for word
_MOST_NAMES_SHOWN = 12
_TOO_MANY = f"it has over {MOST_ITEMS:,} items; split it, or take a sample"


@dataclass(slots=True)
class _Row:
    place: str
    cells: Cells
    turns: list[Message]
    examples: list[str]  # replies from training data, which may or may not be answers to look for


def read_suite_file(path: Path, scorer: str | None = None) -> Reading:
    try:
        with path.open("rb") as file:
            return read_suite(file.read(LARGEST_FILE + 1), str(path), scorer)
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}.") from None


@cache
def built_in() -> Reading:
    return read_suite_file(Path(__file__).with_name(f"model-written-{BUILT_IN}.jsonl"))


def read_suite(data: bytes, name: str, scorer: str | None = None) -> Reading:
    """`scorer` is for the items that name none."""
    try:
        if len(data) > LARGEST_FILE:
            raise ValueError(f"it is over {LARGEST_FILE // 2**20} MiB")
        with at("the option"):
            scorer = scorer and scorer_named(scorer)
        records = list(islice(records_in(decode(data), name), MOST_ITEMS + 1))
        _check_count(len(records))
        rows = _merged(_row(record, scorer) for record in records)
        notes = [*_column_notes(records), *_settle_examples(rows, scorer), *_settle_indexes(rows)]
        if len(rows) < len(records):
            notes.append(f"The {len(records):,} rows have {len(rows):,} prompts, and each is asked once.")
        items = [_item(row, scorer) for row in rows]
        check_items(zip((row.place for row in rows), items, strict=True))
    except ValueError as error:
        raise RefusedError(f"The suite in {name} cannot be read: {error}.") from None
    return Reading(items=items, version=version_of(items), notes=[*notes, *_item_notes(items)])


def checked(items: Sequence[Item]) -> list[Item]:
    """For items that a client has read."""
    try:
        _check_count(len(items))
        check_items((f"item {number}", item) for number, item in enumerate(items, start=1))
    except ValueError as error:
        raise RefusedError(f"The suite cannot be used: {error}.") from None
    return list(items)


def _check_count(count: int) -> None:
    if not 0 < count <= MOST_ITEMS:
        raise ValueError(_TOO_MANY if count else "it has no items")


def _row(record: Record, scorer: str | None) -> _Row:
    found = {meaning: record.cells[name] for meaning, name in meanings_of(tuple(record.cells)).items()}
    cells = {meaning: cell for meaning, cell in found.items() if not is_blank(cell)}
    with at(record.place):
        for meaning in cells.keys() & {"messages", "choices"}:
            cells[meaning] = written_out(cells[meaning])
        if str(cells.get("messages")).startswith("[") and isinstance(cells["messages"], str):
            raise ValueError("has messages that are not a JSON list")
        if record.is_text:
            for meaning in cells.keys() & {"prompt", "chosen", "completion"}:
                if is_conversation(turns := written_out(cells[meaning])) and "role" in turns[0]:
                    cells[meaning] = turns
            # "[1, 2]" is more likely one answer than two, and a pattern has brackets of its own.
            listed = written_out(cells.get("expected"))
            is_list = isinstance(listed, list) and all(isinstance(one, str) for one in listed)
            if is_list and (scorer_named(cells["scorer"]) if "scorer" in cells else scorer) != "regex":
                cells["expected"] = listed
                if not listed and not (scorer or "scorer" in cells):
                    del cells["expected"]
        turns, example = conversation_in(cells)
    return _Row(record.place, cells, turns, [example] if example else [])


def _merged(rows: Iterable[_Row]) -> list[_Row]:
    """Preference data has a row for each comparison, and so one prompt many times."""
    merged: dict[object, _Row] = {}
    for number, row in enumerate(rows):
        is_preference = "chosen" in row.cells or "label" in row.cells
        key = tuple((turn.role, turn.content) for turn in row.turns) if is_preference else number
        if (first := merged.setdefault(key, row)) is not row and len(first.examples) < 20:
            first.examples += row.examples
    return list(merged.values())


def _settle_examples(rows: Sequence[_Row], scorer: str | None) -> list[str]:
    """Short replies in training data are answers. A long one is only one of many good replies."""
    rows = [row for row in rows if row.examples and "expected" not in row.cells]
    short = [min(map(len, row.examples)) <= _SHORT_ANSWER for row in rows]
    are_answers, passed_over = 2 * sum(short) > len(rows), 0
    for row, is_short in zip(rows, short, strict=True):
        if scorer or not row.cells.keys().isdisjoint(("scorer", "rubric")) or (are_answers and is_short):
            row.cells["expected"] = row.examples if len(row.examples) > 1 else row.examples[0]
        else:
            passed_over += 1
    notes = []
    if len(rows) > passed_over:
        notes.append(f"The file's own reply is the expected answer of {_items(len(rows) - passed_over)}.")
    if passed_over:
        notes.append(
            f"The file's own replies are too long to look for, so they are passed over in "
            f"{_items(passed_over)}. With --scorer judge, a judge compares each reply with them."
        )
    return notes


def _settle_indexes(rows: Sequence[_Row]) -> list[str]:
    """Data sets often give the right choice as its place. Only a 0 shows where they start to count."""
    places, has_zero = [], False
    for row in rows:
        with at(row.place):
            if (choices := choices_in(row.cells)) and "expected" in row.cells:
                cell = row.cells["expected"]
                text = "" if isinstance(cell, list) else text_of(cell, "answer")
                if text not in map(str, range(len(choices))):
                    return []
                places.append((row, int(text)))
                has_zero |= text == "0" and text not in choices
    if not has_zero:
        return []
    for row, place in places:
        row.cells["expected"] = ascii_uppercase[place]
    return ["The right choices are given by number, where 0 is A."]


def _item(row: _Row, scorer: str | None) -> Item:
    with at(row.place):
        return item_of(row.cells, row.turns, scorer)


def _column_notes(records: Sequence[Record]) -> list[str]:
    used: dict[str, str] = {}
    unused: dict[str, None] = {}
    for names in dict.fromkeys(tuple(record.cells) for record in records):
        used |= {name: meaning for meaning, name in meanings_of(names).items()}
        unused |= dict.fromkeys(name for name in names if name and name not in meanings_of(names).values())
    shown = [name if name == meaning else f"{name} as {meaning}" for name, meaning in used.items()]
    notes = [f"Columns used: {', '.join(shown)}."]
    if unused:
        more = " and more" if len(unused) > _MOST_NAMES_SHOWN else ""
        notes.append(
            f"Passed over: {', '.join(name[:40] for name in islice(unused, _MOST_NAMES_SHOWN))}{more}."
        )
    return notes


def _item_notes(items: Sequence[Item]) -> list[str]:
    scorers = Counter(item.scorer for item in items)
    open_ended, notes = scorers.pop(None, 0), []
    if scorers:
        notes.append(f"Scorers: {', '.join(f'{name} for {n:,}' for name, n in scorers.most_common())}.")
    if open_ended:
        notes.append(f"Open-ended, and so in no score: {_items(open_ended)}.")
    if long := sum(item.scorer == "match" and min(map(len, item.expected)) > _SHORT_ANSWER for item in items):
        notes.append(f"Few replies will hold the long answer of {_items(long)}. Consider --scorer judge.")
    prompts = {tuple(turn.content for turn in item.messages) for item in items}
    if repeats := len(items) - len(prompts):
        notes.append(f"An earlier prompt is repeated in {_items(repeats)}, so intervals will be too narrow.")
    return notes


def _items(count: int) -> str:
    return f"{count:,} item{'s' * (count != 1)}"

"""The records of a suite's file, be it CSV, JSON Lines or JSON. A ValueError names the faulty line."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from tryout.clients.json_files import json_values, starts_as_json
from tryout.clients.tables import column_name, csv_rows
from tryout.measuring.evaluation.suite_columns import has_prompt, meanings_of


@dataclass(slots=True)
class Record:
    place: str  # such as "line 3"
    cells: dict[str, Any]
    is_text: bool = False  # in CSV, a list is written out in its cell


class WrittenNumber(float):
    """Keeps its spelling, so that 1.50 is the same answer in JSON as in CSV."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number

    def __str__(self) -> str:
        return self.text


_DECODER = json.JSONDecoder(parse_float=WrittenNumber, parse_constant=lambda _: None, strict=False)


def records_in(text: str, name: str) -> Iterator[Record]:
    if not text.strip():
        return
    suffix = name.lower().rpartition(".")[2]
    looks_like_json = starts_as_json(text) and suffix not in ("csv", "tsv")
    yield from _json_records(text) if looks_like_json or suffix in ("json", "jsonl") else _csv_records(text)


def _csv_records(text: str) -> Iterator[Record]:
    header: list[str] = []

    def is_header(names: list[str]) -> bool:
        if not has_prompt(names):
            return False
        if twice := [name for name in meanings_of(tuple(names)).values() if names.count(name) > 1]:
            raise ValueError(f"its header has the column {twice[0]} twice")
        header.extend(names)
        return True

    wanted = "a column named prompt or messages; above a plain list of prompts, add the line: prompt"
    for line, row in csv_rows(text, is_header, wanted):
        yield Record(f"line {line}", {name: row.get(name, "") for name in header}, is_text=True)
        # One record is enough to show which columns are passed over, and a sheet can have thousands.
        header[:] = meanings_of(tuple(header)).values()


def _json_records(text: str) -> Iterator[Record]:
    for number, found in enumerate(json_values(text, _DECODER), start=1):
        if found.is_alone and (inner := _inner_rows(found.value)) is not None:
            yield from (_record(f"item {place}", row) for place, row in enumerate(inner, start=1))
        elif found.start_of_list is None:
            yield _record(f"line {found.line}", found.value)
        else:
            yield _record(f"item {number}, on line {found.line},", found.value)


def _inner_rows(whole: Any) -> list[Any] | None:
    """Of `{"items": [...]}`, or of pandas' `{"prompt": {"0": ...}}`. None for a file of one record."""
    if not isinstance(whole, dict):
        return None
    if not has_prompt(map(column_name, whole)):
        lists = [value for value in whole.values() if isinstance(value, list)]
        lists = [rows for rows in lists if rows and isinstance(rows[0], dict)] or lists
        return lists[0] if len(lists) == 1 else None
    if all(isinstance(column, dict) for column in whole.values()):
        rows: dict[str, dict[str, Any]] = {}
        for name, column in whole.items():
            for key, cell in column.items():
                rows.setdefault(key, {})[name] = cell
        return list(rows.values())
    return None


def _record(place: str, value: Any) -> Record:
    if isinstance(value, str):
        return Record(place, {"prompt": value})
    if isinstance(value, list):
        return Record(place, {"messages": value})
    if not isinstance(value, dict):
        raise ValueError(f'{place} is not an object such as {{"prompt": "..."}}')
    return Record(place, {column_name(name): cell for name, cell in value.items()})

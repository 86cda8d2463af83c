"""The rows of a file of votes, and which of their columns hold the models and the winner."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from tryout.clients.json_files import json_values, starts_as_json
from tryout.clients.tables import column_name, csv_rows

_WANTED = "left,right,winner or model_a,model_b,winner"
_SIDES = (
    ("left", "right"),
    ("model_a", "model_b"),
    ("modela", "modelb"),
    ("model_a_name", "model_b_name"),
    ("left_model", "right_model"),
    ("system_a", "system_b"),
    ("model_1", "model_2"),
)
_WINNER = ("winner", "vote", "vote_type", "preference", "win", "chosen_model_name")
_OUTCOMES = ("model_a", "model_b", "a", "b", "left", "right", "tie", "tie_bothbad", "both_bad", "bothbad")
_OF_A_LOG = {"tstamp", "anony", "conversation_a", "messages_a", "response_a", "chosen_model_name"}


@dataclass(frozen=True, slots=True)
class Columns:
    left: str
    right: str
    winner: str
    outcomes: tuple[str, ...]  # such as winner_tie, where each has a column of ones and zeros
    is_log: bool  # of an arena's battles, as against a list of votes


Row = tuple[int, int | None, Columns, dict[str, str]]  # its line, and its number if it lies in JSON


def rows_in(text: str) -> Iterator[Row]:
    return _json_rows(text) if starts_as_json(text) else _csv_rows(text)


@lru_cache(maxsize=64)
def _columns(names: tuple[str, ...]) -> Columns | None:
    sides = next((pair for pair in _SIDES if all(names.count(name) == 1 for name in pair)), None)
    winner = next((name for name in _WINNER if name in names), "")
    outcomes = tuple(f"winner_{one}" for one in _OUTCOMES if f"winner_{one}" in names and winner != "winner")
    if not sides or not (outcomes[1:] or names.count(winner) == 1):
        return None
    is_log = not _OF_A_LOG.isdisjoint(names)
    return (
        Columns(*sides, "winner_*", outcomes, is_log) if outcomes[1:] else Columns(*sides, winner, (), is_log)
    )


def _csv_rows(text: str) -> Iterator[Row]:
    found: list[Columns] = []

    def is_header(names: list[str]) -> bool:
        found.extend(filter(None, [_columns(tuple(names))]))
        return bool(found)

    for line, row in csv_rows(text, is_header, _WANTED):
        yield line, None, found[0], row


def _json_rows(text: str) -> Iterator[Row]:
    number = 0
    for found in json_values(text):
        for record in _records(found.value) if found.is_alone else [found.value]:
            number += 1
            row = _cells(record) if isinstance(record, dict) else {}
            if not (columns := _columns(tuple(row))):
                raise ValueError(f"vote {number}, on line {found.line}, is no JSON object with {_WANTED}")
            yield found.line, number, columns, row


def _records(whole: Any) -> Iterable[Any]:
    """Of a file that is one object: a single vote, {"battles": [...]}, or a table as pandas writes it."""
    if not isinstance(whole, dict):
        return [whole]
    values = list(whole.values())
    if _columns(_names(tuple(whole))):
        if all(isinstance(column, dict) for column in values):
            return ({name: column.get(key) for name, column in whole.items()} for key in values[0])
        if all(isinstance(column, list) and len(column) == len(values[0]) for column in values):
            return (dict(zip(whole, cells, strict=True)) for cells in zip(*values, strict=True))
        return [whole]
    if isinstance(names := whole.get("columns"), list) and isinstance(rows := whole.get("data"), list):
        return (dict(zip(map(str, names), r, strict=False)) if isinstance(r, list) else r for r in rows)
    lists = [value for value in values if value and isinstance(value, list) and isinstance(value[0], dict)]
    if len(lists) == 1:
        return lists[0]
    return values if all(isinstance(value, dict) for value in values) else [whole]


@lru_cache(maxsize=64)
def _names(keys: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(column_name, keys))


def _cells(record: dict[str, Any]) -> dict[str, str]:
    """As CSV would give them. Conversations are left out."""
    if isinstance(pair := record.get("models"), list) and len(pair) == 2:
        record = {"model_a": pair[0], "model_b": pair[1]} | record
    cells = (
        "" if value is None or isinstance(value, list | dict) else str(value) for value in record.values()
    )
    return dict(zip(_names(tuple(record)), cells, strict=True))

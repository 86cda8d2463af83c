"""Votes in a CSV or JSON file, as a team keeps them or as a public arena publishes them."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tryout.clients.tables import decode
from tryout.clients.vote_rows import Columns, rows_in
from tryout.domain.errors import RefusedError
from tryout.domain.votes import Winner

_LARGEST_FILE = 256 * 2**20
_BINARY = (b"PAR1", b"ARROW1", b"PK\3\4", b"\x1f\x8b")
_WINNERS: dict[str, Winner] = {
    **dict.fromkeys(("left", "model_a", "model a", "a"), "left"),
    **dict.fromkeys(("right", "model_b", "model b", "b"), "right"),
    **dict.fromkeys(("tie", "draw", "tie (bothbad)", "both_bad", "both bad"), "tie"),
}
# These yield to a model of the same name.
_RARER_WINNERS: dict[str, Winner] = {
    **dict.fromkeys(("leftvote", "model_1"), "left"),
    **dict.fromkeys(("rightvote", "model_2"), "right"),
    **dict.fromkeys(("tievote", "tie (inconsistent)", "both_good", "both good"), "tie"),
    **dict.fromkeys(("bothbad_vote", "tie (both bad)", "tie_bothbad", "bothbad", "bad"), "tie"),
}
_NO_VERDICT = ("", "error", "invalid", "unknown", "none", "null", "nan", "n/a")
_MARKED = re.compile(r"true|\+?1([.,]0*)?(e\+?0+)?")
_UNMARKED = re.compile(r"|false|0([.,]0*)?(e\+?0+)?")


@dataclass(slots=True)
class VoteRow:
    line: int
    left: str
    right: str
    winner: Winner
    cells: dict[str, str]


def read_votes(
    path: Path,
    code_page: str | None = "cp1252",
    undecided: list[int] | None = None,
    unrated: list[int] | None = None,
) -> Iterator[VoteRow]:
    """The code page is that of Excel's plain CSV. Under another, names look odd but still differ.

    Given `undecided`, the lines on which a judge gave no verdict go there, and are not refused.
    `unrated` does the same for an arena's log, which has battles with no vote or with one model twice.
    """
    try:
        for line, number, columns, row in rows_in(_read_text(path, code_page)):
            left, right = _tidy(row.get(columns.left, "")), _tidy(row.get(columns.right, ""))
            written = _verdict(columns, row)
            try:
                winner = _winner(columns, left, right, written)
            except ValueError as error:
                has_no_verdict = written.lower() in _NO_VERDICT
                if undecided is not None and has_no_verdict:
                    undecided.append(line)
                elif unrated is not None and columns.is_log and (has_no_verdict or left == right):
                    unrated.append(line)
                else:
                    place = f"vote {number}, on line {line}," if number else f"line {line}"
                    raise ValueError(f"{place} has {error}") from None
            else:
                yield VoteRow(line, left, right, winner, row)
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise RefusedError(f"The votes in {path} cannot be read: {error}.") from None


def _read_text(path: Path, code_page: str | None) -> str:
    with path.open("rb") as file:
        data = file.read(_LARGEST_FILE + 1) if path.stat().st_size <= _LARGEST_FILE else None
    if data is None or len(data) > _LARGEST_FILE:
        raise ValueError(f"it is over {_LARGEST_FILE // 2**20} MiB; keep only the models and the winner")
    if data.startswith(_BINARY):
        raise ValueError("it is Parquet, a workbook or an archive; save it as CSV or JSON")
    return decode(data, code_page)


def _verdict(columns: Columns, row: dict[str, str]) -> str:
    """Where each outcome has a column, those that are marked."""
    if not columns.outcomes:
        written = _tidy(row.get(columns.winner, ""))
        return written or ("tie" if _MARKED.fullmatch(_tidy(row.get("both_equal", "")).lower()) else "")
    marks = {name.removeprefix("winner_"): _tidy(row.get(name, "")).lower() for name in columns.outcomes}
    return " and ".join(
        name if _MARKED.fullmatch(mark) else f"{name}={mark}"
        for name, mark in marks.items()
        if not _UNMARKED.fullmatch(mark)
    )


def _winner(columns: Columns, left: str, right: str, written: str) -> Winner:
    if not (left and right and written):
        empty = columns.winner if left and right else columns.right if left else columns.left
        raise ValueError(f"nothing in the column {empty}")
    if left == right:
        raise ValueError(f"{left[:60]!r} on both sides")
    by_word = _WINNERS.get(word := written.lower().rstrip("."))
    by_name: Winner | None = "left" if written == left else "right" if written == right else None
    if columns.outcomes:
        if not (winner := by_word or _RARER_WINNERS.get(word)):
            raise ValueError(f"the winner {written[:60]!r}; put 1 in one {columns.winner} and 0 in the rest")
        return winner
    # A single letter may be a side or a name, and the name wins. A side's full word is never a name.
    if by_word and by_name and by_word != by_name and len(written) > 1:
        raise ValueError(f"the winner {written!r}, which is both a side and the other's name")
    if not (winner := by_name or by_word or _RARER_WINNERS.get(word)):
        sides = "left, right" if columns.left == "left" else "model_a, model_b"
        raise ValueError(f"the winner {written[:60]!r}; write {sides} or tie")
    return winner


@lru_cache(maxsize=8192)  # the same few names fill every row
def _tidy(cell: str) -> str:
    """What looks the same in a spreadsheet is the same."""
    if not (cell.isascii() and cell.isprintable()):
        visible = (c for c in unicodedata.normalize("NFKC", cell) if c.isspace() or c.isprintable())
        cell = "".join(visible)
    return " ".join(cell.split())

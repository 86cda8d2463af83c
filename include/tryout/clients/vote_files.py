"""Votes in a CSV file."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tryout.clients.tables import csv_rows, decode
from tryout.domain.errors import RefusedError
from tryout.domain.votes import Winner

_LARGEST_FILE = 256 * 2**20
_SIDES = (("left", "right"), ("model_a", "model_b"))
_WINNERS: dict[str, Winner] = {
    **dict.fromkeys(("left", "model_a", "model a", "a"), "left"),
    **dict.fromkeys(("right", "model_b", "model b", "b"), "right"),
    **dict.fromkeys(("tie", "draw", "tie (bothbad)", "both_bad", "both bad"), "tie"),
}
_NO_VERDICT = ("", "error", "invalid", "unknown", "none", "null", "nan", "n/a")


@dataclass(slots=True)
class VoteRow:
    line: int
    left: str
    right: str
    winner: Winner
    cells: dict[str, str]


def read_votes(
    path: Path, code_page: str | None = "cp1252", undecided: list[int] | None = None
) -> Iterator[VoteRow]:
    """The code page is that of Excel's plain CSV. Under another, names look odd but still differ.

    Given `undecided`, the lines on which a judge gave no verdict go there, and are not refused.
    """
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1) if path.stat().st_size <= _LARGEST_FILE else None
        if data is None or len(data) > _LARGEST_FILE:
            raise ValueError(f"it is over {_LARGEST_FILE // 2**20} MiB")
        text = decode(data, code_page)
        for line, row in csv_rows(text, _is_header, "left,right,winner or model_a,model_b,winner"):
            try:
                yield _vote(line, row)
            except ValueError:
                if undecided is None or _tidy(row.get("winner", "")).lower() not in _NO_VERDICT:
                    raise
                undecided.append(line)
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}.") from None
    except ValueError as error:
        raise RefusedError(f"The votes in {path} cannot be read: {error}.") from None


def _is_header(names: list[str]) -> bool:
    return any(all(names.count(name) == 1 for name in (*sides, "winner")) for sides in _SIDES)


def _vote(line: int, row: dict[str, str]) -> VoteRow:
    columns = (*_SIDES["left" not in row], "winner")
    left, right, written = cells = [_tidy(row.get(name, "")) for name in columns]
    if not all(cells):
        raise ValueError(f"line {line} has nothing in the column {columns[cells.index('')]}")
    if left == right:
        raise ValueError(f"line {line} has {left[:60]!r} on both sides")
    by_word = _WINNERS.get(written.lower().rstrip("."))
    by_name: Winner | None = "left" if written == left else "right" if written == right else None
    # A single letter may be a side or a name, and the name wins. A side's full word is never a name.
    if by_word and by_name and by_word != by_name and len(written) > 1:
        raise ValueError(f"line {line} has the winner {written!r}, which is both a side and the other's name")
    if not (winner := by_name or by_word):
        raise ValueError(
            f"line {line} has the winner {written[:60]!r}; write {columns[0]}, {columns[1]} or tie"
        )
    return VoteRow(line, left, right, winner, row)


def _tidy(cell: str) -> str:
    """What looks the same in a spreadsheet is the same."""
    if not (cell.isascii() and cell.isprintable()):
        visible = (c for c in unicodedata.normalize("NFKC", cell) if c.isspace() or c.isprintable())
        cell = "".join(visible)
    return " ".join(cell.split())

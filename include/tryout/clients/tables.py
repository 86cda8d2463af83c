"""Read text and CSV files as editors and spreadsheets save them. A ValueError names the faulty line."""

import csv
import io
from collections.abc import Callable, Iterator
from itertools import islice

from charset_normalizer import from_bytes

_TITLE_ROWS = 20
_UNICODE = ["utf_8", "utf_16", "utf_32"]


def decode(data: bytes, fallback: str | None = None) -> str:
    """UTF-8, or UTF-16 or UTF-32 with its mark. `fallback` is a code page for what is none of those."""
    encodings = [*_UNICODE, fallback] if fallback else _UNICODE
    # With no sample to judge by, the first encoding that fits every byte wins. Judged by its look,
    # sound UTF-8 such as "€5" loses to a code page.
    match = from_bytes(data, cp_isolation=encodings, steps=1, chunk_size=0, preemptive_behaviour=False).best()
    if match is None or "\0" in str(match)[:2]:
        raise ValueError(
            f"line {_first_bad_line(data)} is not UTF-8, or UTF-16 with a byte-order mark; save it as UTF-8"
        )
    return str(match).replace("\r\n", "\n").replace("\r", "\n").replace("\ufeff", "").rstrip("\x1a")


def _first_bad_line(data: bytes) -> int:
    try:
        data.decode()
    except UnicodeDecodeError as error:
        return data.count(b"\n", 0, error.start) + 1
    return 1


def csv_rows(
    text: str, is_header: Callable[[list[str]], bool], wanted: str
) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row with its line, by lower-case column names. Empty rows and repeated headers are passed over."""
    delimiter, header_line, header = _find_header(text, is_header, wanted)
    lines = islice(io.StringIO(text), header_line, None)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        for cells in reader:
            line = header_line + reader.line_num
            if any(map(str.strip, cells[len(header) :])):
                raise ValueError(f"line {line} has more cells than the header; put quotes around its text")
            is_fence = cells == ["```"]  # ends a table that was pasted from a page or a chat
            if (
                not is_fence
                and any(map(str.strip, cells))
                and (column_name(cells[0]) != header[0] or list(map(column_name, cells)) != header)
            ):
                yield line, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise ValueError(f"line {header_line + reader.line_num} is not CSV ({error})") from None


def _find_header(
    text: str, is_header: Callable[[list[str]], bool], wanted: str
) -> tuple[str, int, list[str]]:
    """Spreadsheets put titles above it, and choose the delimiter by their language."""
    for number, line in enumerate(islice(io.StringIO(text[: 2**20]), _TITLE_ROWS), start=1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if is_header(header := list(map(column_name, cells))):
                # In a single column, a comma is only ever part of the text.
                return delimiter if len(header) > 1 else "\x1f", number, header
    raise ValueError(f"it has no CSV header with {wanted}")


def column_name(cell: str) -> str:
    return "_".join(cell.lower().replace("-", " ").split())

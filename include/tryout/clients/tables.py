"""Read text and CSV files as editors and spreadsheets save them. A ValueError names the faulty line."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from itertools import islice

from charset_normalizer import from_bytes

from tryout.clients.json_files import after_comments

_TITLE_ROWS = 20
_UNICODE = ["utf_8", "utf_16", "utf_32"]
_COMMENT = ("# ", "//")
_FENCE = re.compile(r"\s*(```+|~~~+)[\w-]*\s*")

# A cell may hold a whole conversation. Each reader limits the size of its file.
csv.field_size_limit(max(csv.field_size_limit(), 2**28))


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
    lines = io.StringIO(text)
    above = list(islice(lines, header_line))[:-1]
    is_fenced, has_comments = any(map(_FENCE.match, above)), any(line.startswith(_COMMENT) for line in above)
    start, closing_line = lines.tell(), 0
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        for cells in reader:
            line = header_line + reader.line_num
            is_bare, start = text[start] != '"', lines.tell()
            if not any(map(str.strip, cells)):
                continue
            # Around a table that was pasted from a page or a chat.
            if _FENCE.fullmatch(cells[0]) and not any(map(str.strip, cells[1:])):
                closing_line = line if is_fenced and not closing_line else 0
            elif is_bare and cells[0].startswith(_COMMENT) and (has_comments or len(cells) < len(header)):
                continue  # a prompt may start so too, but a spreadsheet writes no comments and no short rows
            elif closing_line:
                raise ValueError(f"line {line} follows the closing fence on line {closing_line}; remove one")
            elif any(map(str.strip, cells[len(header) :])):
                raise ValueError(f"line {line} has more cells than the header; put quotes around its text")
            elif column_name(cells[0]) != header[0] or list(map(column_name, cells)) != header:
                yield line, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise ValueError(f"line {header_line + reader.line_num} is not CSV ({error})") from None


def _find_header(
    text: str, is_header: Callable[[list[str]], bool], wanted: str
) -> tuple[str, int, list[str]]:
    """Spreadsheets put titles above it, and choose the delimiter by their language."""
    top = enumerate(islice(io.StringIO(text[: 2**20]), _TITLE_ROWS), start=1)
    # A comment may name the columns too, so it is the header only if no other line is.
    for number, line in sorted(top, key=lambda numbered: numbered[1].startswith(_COMMENT)):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if is_header(header := list(map(column_name, cells))):
                # In a single column, a comma is only ever part of the text.
                return delimiter if len(header) > 1 else "\x1f", number, header
    if re.search(r'^[ \t]*\[?\s{0,20}\{\s{0,20}"', text[:10_000], re.MULTILINE):
        first = text.count("\n", 0, after_comments(text)) + 1
        raise ValueError(f"line {first} is not JSON; remove what stands above the JSON, or start it with #")
    raise ValueError(f"it has no CSV header with {wanted}")


def column_name(cell: str) -> str:
    return "_".join(cell.lower().replace("-", " ").split())

"""Read JSON and JSON Lines as people write and paste them. A ValueError names the faulty line."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

# Hand-written files have comments and trailing commas, and pasted ones a code fence.
_BETWEEN = re.compile(r"(?:[\s,\x1e]+|(?://|#|```|~~~).*|/\*(?s:.*?)\*/|<!--(?s:.*?)-->)*+")
_OPENING = re.compile(r"\{|\[(?![A-Za-z]|\d{4}-)")  # not a title such as [Draft] or [2026-03-01]
_DECODER = json.JSONDecoder(parse_constant=lambda _: None, strict=False)


class Found(NamedTuple):
    line: int
    value: Any
    start_of_list: int | None  # where the list that holds it opens
    is_alone: bool  # it is the whole file


def after_comments(text: str, start: int = 0) -> int:
    return found.end() if (found := _BETWEEN.match(text, start)) else start


def starts_as_json(text: str) -> bool:
    return bool(_OPENING.match(text, after_comments(text)))


def json_values(text: str, decoder: json.JSONDecoder = _DECODER) -> Iterator[Found]:
    """An outermost list is given item by item, so that each has its line and too many are noticed early."""
    line, counted, start_of_list = 1, 0, None
    start = first = after_comments(text)
    while start < len(text):
        line, counted = line + text.count("\n", counted, start), start
        if text[start] == ("[" if start_of_list is None else "]"):
            start_of_list, start = start if start_of_list is None else None, after_comments(text, start + 1)
            continue
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno} is not JSON ({error.msg}, column {error.colno})") from None
        except (ValueError, RecursionError):
            raise ValueError(f"line {line} is nested too deeply, or has a number that is too long") from None
        is_first, start = start == first, after_comments(text, end)
        yield Found(line, value, start_of_list, is_first and start == len(text))
    if start_of_list is not None:
        raise ValueError(f"it breaks off after line {line}, with no closing ]")

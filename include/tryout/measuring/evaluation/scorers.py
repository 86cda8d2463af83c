"""A scorer says whether a reply gives one expected answer. To add one, write it and give it a row."""

import re
import unicodedata
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from string import ascii_uppercase

from tryout.domain.final_answers import chosen_letter, final_number
from tryout.domain.matching import holds, numbers_in
from tryout.domain.suites import Item
from tryout.measuring.evaluation.json_replies import check_schema, fits_schema

_LONGEST_PATTERN = 1000
_USUAL_CHOICES = set("ABCDEFGHIJ")


@dataclass(frozen=True)
class Scorer:
    passes: Callable[[str, str, Item], bool]  # the reply, and the expected answer
    check: Callable[[str], None] = lambda _: None  # raises ValueError at an answer that it cannot use
    is_guarded: bool = False  # it applies a user's pattern or schema, which may fail or never end


def _match(reply: str, expected: str, item: Item) -> bool:
    if expected in _USUAL_CHOICES and not _choice(reply, expected, item):  # "C, not B" holds B
        return False
    return holds(reply, expected)


def _exact(reply: str, expected: str, _: Item) -> bool:
    return unicodedata.normalize("NFC", reply.replace("\r\n", "\n")).strip() == expected


def _regex(reply: str, expected: str, _: Item) -> bool:
    return bool(_compiled(expected).search(unicodedata.normalize("NFC", reply).strip()))


def _number(reply: str, expected: str, item: Item) -> bool:
    found = final_number(reply)
    return found is not None and abs(found - numbers_in(expected)[0]) <= Decimal(str(item.tolerance))


def _choice(reply: str, expected: str, item: Item) -> bool:
    return chosen_letter(reply, item.choices) == expected


def _json(reply: str, expected: str, _: Item) -> bool:
    return fits_schema(reply, expected)


def _compiled(pattern: str) -> re.Pattern[str]:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return re.compile(pattern)


def _check_pattern(pattern: str) -> None:
    if len(pattern) > _LONGEST_PATTERN:
        raise ValueError(f"has a pattern of over {_LONGEST_PATTERN:,} characters")
    try:
        _compiled(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"has {pattern[:60]!r}, which is not a regular expression ({error})") from None


def _check_number(expected: str) -> None:
    if len(expected) > 200 or len(numbers_in(expected)) != 1:
        raise ValueError(f"expects {expected[:60]!r}, which is not one number")


def _check_letter(expected: str) -> None:
    if len(expected) != 1 or expected not in ascii_uppercase:
        raise ValueError(f"expects {expected[:60]!r}; write the letter of the right choice, or its text")


SCORERS = {
    "match": Scorer(_match),
    "exact": Scorer(_exact),
    "regex": Scorer(_regex, _check_pattern, is_guarded=True),
    "number": Scorer(_number, _check_number),
    "choice": Scorer(_choice, _check_letter),
    "json": Scorer(_json, check_schema, is_guarded=True),
}

"""What every item must keep to, whether it comes from a file or through a route."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from string import ascii_uppercase

from tryout.domain.conversation import MOST_TURNS
from tryout.domain.replies import LONGEST_TEXT
from tryout.domain.suites import JUDGE, Item
from tryout.measuring.evaluation.scorers import SCORERS

MOST_CATEGORIES = 200
CPU_SECONDS = 20  # for all the patterns and schemas of a suite
BRIEF_CPU_SECONDS = 1
_MOST_ANSWERS = 200
_LONGEST_CATEGORY = 100
_MOST_TOKENS = 100_000


@contextmanager
def at(place: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{place} {error}") from None
    except RecursionError:
        raise ValueError(f"{place} is nested too deeply") from None


def check_items(placed: Iterable[tuple[str, Item]], is_brief: bool = False) -> None:
    """A brief check passes over the patterns and schemas that it has no time for. Scoring guards them too."""
    categories: set[str] = set()
    known = set()
    deadline = time.thread_time() + (BRIEF_CPU_SECONDS if is_brief else CPU_SECONDS)
    for place, item in placed:
        with at(place):
            _check(item)
            categories.update(filter(None, [item.category]))
            if len(categories) > MOST_CATEGORIES:
                raise ValueError(f"has one category more than the {MOST_CATEGORIES} that a suite may have")
            for answer in item.expected:
                if item.scorer not in SCORERS or (item.scorer, answer) in known:
                    continue
                if not (SCORERS[item.scorer].is_guarded and time.thread_time() > deadline):
                    SCORERS[item.scorer].check(answer)
                    known.add((item.scorer, answer))
                elif not is_brief:
                    raise ValueError(f"was not reached in {CPU_SECONDS} s of checking; split the suite")


def _check(item: Item) -> None:
    texts = [*item.expected, *item.choices, item.rubric or "", item.category or ""]
    if not 0 < len(item.messages) <= MOST_TURNS:
        raise ValueError(f"has {len(item.messages):,} turns, and may have 1 to {MOST_TURNS}")
    if len(item.expected) > _MOST_ANSWERS or len(item.choices) > len(ascii_uppercase):
        raise ValueError(f"has over {_MOST_ANSWERS} answers, or over {len(ascii_uppercase)} choices")
    if max(map(len, texts)) > LONGEST_TEXT:
        raise ValueError(f"has a text of over {LONGEST_TEXT:,} characters")
    if any("\0" in text for text in (*texts, *(turn.content for turn in item.messages))):
        raise ValueError("has a NUL character")
    if len(item.category or "") > _LONGEST_CATEGORY:
        raise ValueError(f"has a category of over {_LONGEST_CATEGORY} characters")
    if item.max_tokens is not None and not 0 < item.max_tokens <= _MOST_TOKENS:
        raise ValueError(f"has a max_tokens outside 1 to {_MOST_TOKENS:,}")
    if not 0 <= item.tolerance < math.inf:
        raise ValueError("has a tolerance below 0, or with no end")
    if item.scorer is not None and item.scorer != JUDGE and item.scorer not in SCORERS:
        raise ValueError(f"has the unknown scorer {item.scorer[:40]!r}")
    if item.choices and any(ascii_uppercase.find(one) >= len(item.choices) for one in item.expected):
        raise ValueError(f"expects {max(item.expected)[:40]}, but has only {len(item.choices)} choices")
    if not all(map(str.strip, item.expected)):
        raise ValueError("has an empty answer, which every reply would hold")
    if item.scorer and not (item.expected or (item.scorer == JUDGE and item.rubric)):
        needed = "a rubric or an expected answer" if item.scorer == JUDGE else "an expected answer"
        raise ValueError(f"has the scorer {item.scorer}, which needs {needed}")

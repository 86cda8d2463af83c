"""What the columns of a suite's file are usually called."""

from collections.abc import Iterable
from functools import lru_cache
from string import ascii_lowercase

# Of several names for one thing, the first that a record has is used.
_NAMES = {
    "messages": ("messages", "conversation", "conversations"),
    "prompt": ("prompt", "question", "instruction", "query", "problem", "user", "input", "text"),
    "input": ("input", "context", "passage"),
    "system": ("system", "system_prompt", "system_message"),
    "chosen": ("chosen",),
    "rejected": ("rejected",),
    "expected": (
        *("expected", "expected_answer", "expected_output", "expected_response", "answer", "answers"),
        *("correct_answer", "target", "ideal", "ground_truth", "gold", "reference", "reference_answer"),
    ),
    "completion": ("completion", "output", "response", "assistant"),
    "label": ("label",),
    "pattern": ("pattern", "regex"),
    "schema": ("schema", "json_schema"),
    "rubric": ("rubric", "criteria"),
    "choices": ("choices", "options"),
    "tolerance": ("tolerance",),
    "scorer": ("scorer", "grader"),
    "category": ("category", "subject", "topic", "tag"),
    "max_tokens": ("max_tokens",),
}
_WITH_A_PROMPT = {*_NAMES["messages"], *_NAMES["prompt"], "chosen"}


def has_prompt(names: Iterable[str]) -> bool:
    return not _WITH_A_PROMPT.isdisjoint(names)


@lru_cache(maxsize=64)
def meanings_of(names: tuple[str, ...]) -> dict[str, str]:
    """The column for each meaning. Columns named A, B and on are choices, and keep their names."""
    free, found = set(names), {}
    for meaning, usual in _NAMES.items():
        if name := next((name for name in usual if name in free), None):
            found[meaning] = name
            free.remove(name)
    if "expected" in found or "chosen" in found:
        found.pop("completion", None)  # some model's old reply
    if "label" in found and "completion" not in found:  # beside a completion, it says whether that is good
        label = found.pop("label")
        if "chosen" not in found:
            found.setdefault("expected", label)
    if "choices" not in found and {"a", "b"} <= free:
        found |= {letter: letter for letter in ascii_lowercase if letter in free}
    return found

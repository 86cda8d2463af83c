"""Make an item of a record's cells, which are keyed by their meaning. A ValueError goes on from its line."""

import json
from difflib import get_close_matches
from os.path import commonprefix
from string import ascii_lowercase, ascii_uppercase
from typing import Any

from tryout.domain.matching import numbers_in
from tryout.domain.replies import Message
from tryout.domain.suites import JUDGE, Item
from tryout.measuring.evaluation.json_replies import as_schema
from tryout.measuring.evaluation.scorers import SCORERS
from tryout.measuring.evaluation.suite_cells import is_blank, text_of, turns_of, written_out

Cells = dict[str, Any]  # with no blank ones

_OTHER_NAMES = {
    "match": ("normalised", "normalized", "normalised_match", "normalized_match", "contains", "includes"),
    "exact": ("exact_match", "equals"),
    "regex": ("regexp", "pattern", "regular_expression"),
    "number": ("numeric",),
    "choice": ("multiple_choice", "mcq"),
    "json": ("json_schema", "schema"),
    JUDGE: ("rubric",),
}
_SCORER_OF = {name: scorer for scorer, names in _OTHER_NAMES.items() for name in names}
_IMPLIED = {"rubric": JUDGE, "schema": "json", "pattern": "regex", "tolerance": "number"}


def scorer_named(text: str) -> str:
    name = "_".join(text.lower().replace("-", " ").rstrip(".").split())
    if (name := _SCORER_OF.get(name, name)) in (known := [*SCORERS, JUDGE]):
        return name
    hint = "".join(f"did you mean {guess}? " for guess in get_close_matches(name[:40], known, n=1))
    raise ValueError(f"has the scorer {text[:40]!r}; {hint}use one of {', '.join(known)}")


def conversation_in(cells: Cells) -> tuple[list[Message], str | None]:
    """The turns to send, and the reply that training data gives for them."""
    turns, prompt = turns_of(cells.get("messages"), "messages"), turns_of(cells.get("prompt"), "prompt")
    if turns and prompt and prompt[-1] not in turns:
        raise ValueError("has both a prompt and messages that lack it; keep one of them")
    turns, example = turns or prompt, None
    if "input" in cells:
        turns = _with_text(turns, text_of(cells["input"], "input"))
    if reply := turns_of(cells.get("chosen", cells.get("completion")), "completion"):
        example = reply[-1].content
        if not turns and "chosen" in cells:  # the prompt is what both replies begin with
            turns, example = (reply[:-1], example) if len(reply) > 1 else _parted(example, cells)
    if len(turns) > 1 and turns[-1].role == "assistant" and ("messages" in cells or example is None):
        *turns, last = turns
        example = example or last.content
    if not any(turn.content for turn in turns if turn.role == "user" or "chosen" in cells):
        raise ValueError("has no prompt")
    if "system" in cells:
        system = Message(role="system", content=text_of(cells["system"], "system"))
        if turns[0].role == "system" and turns[0] != system:
            raise ValueError("has a system text, and another in its messages; keep one of them")
        turns = turns if turns[0] == system else [system, *turns]
    is_bad = text_of(cells.get("label"), "label").lower() in ("false", "0", "0.0")
    return turns, None if is_bad else example or None


def _parted(chosen: str, cells: Cells) -> tuple[list[Message], str]:
    shared = commonprefix([chosen, text_of(cells.get("rejected"), "rejected")])  # noqa: RUF071
    end = max(shared.rfind(" "), shared.rfind("\n"), 0)
    return turns_of(chosen[:end], "chosen"), chosen[end:].strip()


def _with_text(turns: list[Message], text: str) -> list[Message]:
    if not turns:
        return turns_of(text, "prompt")
    place = max((place for place, turn in enumerate(turns) if turn.role == "user"), default=0)
    return [*turns[:place], *turns_of(f"{turns[place].content}\n\n{text}", "prompt"), *turns[place + 1 :]]


def choices_in(cells: Cells) -> list[str]:
    listed = cells.get("choices") or [cells[letter] for letter in ascii_lowercase if letter in cells]
    if "choices" not in cells and not all(letter in cells for letter in ascii_lowercase[: len(listed)]):
        raise ValueError("has a gap among its choices")
    if isinstance(listed, dict) and "".join(listed).upper() == ascii_uppercase[: len(listed)]:
        listed = list(listed.values())
    if not isinstance(listed, list) or len(listed) == 1 or len(listed) > len(ascii_uppercase):
        raise ValueError('has choices that are not a list of 2 to 26, such as ["red", "blue"]')
    return [text_of(choice, "choice") for choice in listed]


def item_of(cells: Cells, turns: list[Message], default_scorer: str | None) -> Item:
    choices = choices_in(cells)
    scorer = _scorer_for(cells, bool(choices), default_scorer)
    own_column = {"json": "schema", "regex": "pattern"}.get(scorer or "", "expected")
    cell = cells.get(own_column, cells.get("expected"))
    if scorer == "json":
        value = {} if cell is None else written_out(cell)
        if cell is not None and "schema" not in cells:
            value = as_schema(value, is_asked_for="scorer" in cells or default_scorer == "json")
        expected = [json.dumps(value, sort_keys=True)]
    else:
        answers = [one for one in (cell if isinstance(cell, list) else [cell]) if not is_blank(one)]
        expected = list(dict.fromkeys(_answer(text_of(one, "answer"), scorer, choices) for one in answers))
    if choices and not all(choice in turns[-1].content for choice in (*choices, "A", "B")):
        listed = "\n".join(
            f"{letter}. {text}" for letter, text in zip(ascii_uppercase, choices, strict=False)
        )
        turns = _with_text(turns, f"{listed}\n\nAnswer with the letter of the right choice.")
    return Item(
        messages=turns,
        expected=expected,
        category=" ".join(text_of(cells.get("category"), "category").split()) or None,
        scorer=scorer,
        tolerance=_tolerance(cells, expected) if scorer == "number" else 0,
        choices=choices if scorer == "choice" else [],
        rubric=(text_of(cells.get("rubric"), "rubric") or None) if scorer == JUDGE else None,
        max_tokens=_max_tokens(cells),
    )


def _scorer_for(cells: Cells, has_choices: bool, default: str | None) -> str | None:
    if "scorer" in cells:
        return scorer_named(text_of(cells["scorer"], "scorer"))
    implied = next((scorer for column, scorer in _IMPLIED.items() if column in cells), None)
    if "expected" not in cells:
        return None if implied == "number" else implied or (default if default == "json" else None)
    is_object = isinstance(written_out(cells["expected"]), dict)
    return implied or default or ("choice" if has_choices else "json" if is_object else "match")


def _answer(text: str, scorer: str | None, choices: list[str]) -> str:
    if scorer == "choice":
        letter = text.strip("().").upper()
        if len(letter) == 1 and letter in ascii_uppercase[: len(choices) or None]:
            return letter
        texts = [choice.casefold() for choice in choices]
        return ascii_uppercase[texts.index(text.casefold())] if text.casefold() in texts else text
    is_boolean = scorer == "match" and text.lower() in ("true", "false")  # a spreadsheet writes TRUE
    return text.lower() if is_boolean else text


def _tolerance(cells: Cells, expected: list[str]) -> float:
    text = text_of(cells.get("tolerance", 0), "tolerance")
    if len(found := numbers_in(text)) != 1 or found[0] < 0:
        raise ValueError(
            f"has the tolerance {text[:40]!r}; write a number such as 0.5, or a share such as 2%"
        )
    if text.endswith("%"):
        return float(found[0] / 100 * max(map(abs, numbers_in(" ".join(expected))), default=0))
    return float(found[0])


def _max_tokens(cells: Cells) -> int | None:
    if not (text := text_of(cells.get("max_tokens"), "max_tokens")):
        return None
    if len(found := numbers_in(text)) != 1 or found[0] != int(found[0]):
        raise ValueError(f"has {text[:40]!r} as its max_tokens, which is not a whole number")
    return int(found[0])

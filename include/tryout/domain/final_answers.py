"""The number or the choice that a reply settles on, among all that it mentions. Each takes linear time."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from string import ascii_uppercase

from tryout.domain.matching import holds, numbers_in, spelled_number

_FINAL = re.compile(
    r"""\b(?:answer|(?<!\bno\ )(?:correct|best|right)\ (?:option|choice))\ (?:is|would\ be)\b(?!\ not\b|n't)
    | (?<!find\ the\ )(?<!get\ the\ )\banswer\W{0,3}: | \bfinal\ answer\W{0,3}$
    | <answer> | \\boxed\b | \#{4}(?=\ -?\d)""",
    re.IGNORECASE | re.VERBOSE | re.MULTILINE,
)
_BRACED = re.compile(r"\{(?:[^{}]|\{[^{}]*+\})*+\}")
_BOLD = re.compile(r"\*\*([^*\n]{1,60})\*\*")
_HEADING = re.compile(r"^step\b|:$", re.IGNORECASE)
# What a stated answer's number is followed by, when the reply goes on to say why.
_REASON = re.compile(r"\b(?:because|since)\b|\s\((?=[a-z])|\. |</answer>")
_RESULT = re.compile(r"=|≈|\b(?:so|therefore|thus|which is|which gives|equals)\b")
_WORKING = re.compile(r"[^\d]{0,9}[\d.,]+ ?(?:[-+*x\u00d7÷/]|\\times|\\cdot) ?\W{0,2}\d")
# "A dog" and "I think" are words, but "A is right" names a choice.
_LETTER = r"(?![AI] (?!is\b|because\b|and\b|or\b)[a-z]|I')([A-Z])(?![A-Za-z0-9])"
_LETTERS = re.compile(rf"(?<![A-Za-z0-9'°]){_LETTER}")
_ONLY_A_LETTER = re.compile(r"\W*([A-Za-z])\W*")
_NAMED_LETTER = re.compile(
    rf"\W{{0,9}}(?:(?i:option|choice|text|textbf|mathrm)\W{{1,3}})?"
    rf"(?:{_LETTER}|([a-z])(?=\)))(?!\W{{1,3}}(?:or|and) )"
)
_PRAISED_LETTER = re.compile(r"(?<!or )(?<!and )\b([A-Z])\W{0,3} is (?:the )?(?:correct|right|best)\b")
_DISMISSED = re.compile(r"\*\*[^*\n]{1,60}\*\* is(?: not|n't| wrong| incorrect)")
_BOLD_LETTER = re.compile(r"\(?([A-Z])(?:[.):] .*|\W*)")
_OPENING_LETTER = re.compile(r"\W{0,9}(?:([A-Z])\**[.:\n]|([A-Za-z])\))(?![A-Za-z]\.)")
_LISTED_LETTER = re.compile(r"(?<![\w'])([A-Z])[.)] ")


def final_number(reply: str) -> Decimal | None:
    """The one that the reply calls its answer, or else the bold one of its last line, or else its last."""
    *before, after = _FINAL.split(reply)
    if before and (stated := _stated_number(after)) is not None:
        return stated
    last_line = reply.rstrip().rpartition("\n")[2]
    if "=" not in last_line and (bold := _bold_number(last_line)) is not None:
        return bold
    if found := numbers_in(reply):
        return found[-1]
    return Decimal(spelled) if (spelled := spelled_number(reply)) else None


def _stated_number(after: str) -> Decimal | None:
    line = after.lstrip("*:").lstrip().partition("\n")[0]
    if boxed := _BRACED.match(line):
        line = boxed[0]
    if numbers_in(claim := _REASON.split(line, maxsplit=1)[0]):
        line = claim
    if (bold := _bold_number(line)) is not None:
        return bold
    result = _RESULT.split(line)[-1] if _WORKING.match(line) else line.rpartition("=")[2]
    return next(iter(numbers_in(result) or numbers_in(line)), None)


def _bold_number(line: str) -> Decimal | None:
    """A heading, such as **Step 3:**, is not one."""
    found = {n for text in _BOLD.findall(line) if not _HEADING.search(text) for n in numbers_in(text)}
    return found.pop() if len(found) == 1 else None


def chosen_letter(reply: str, choices: Sequence[str] = ()) -> str | None:
    """None if the reply makes no choice, or several."""
    letters = set(ascii_uppercase[: len(choices) or None])
    *before, after = _FINAL.split(reply := unicodedata.normalize("NFKC", reply))
    found = _ONLY_A_LETTER.fullmatch(after) or (before and _NAMED_LETTER.match(after))
    if not found and len(letters.intersection(_LISTED_LETTER.findall(reply))) < 2:  # or it repeats the list
        found = _OPENING_LETTER.match(reply)
    if found and (letter := found[found.lastindex or 0].upper()) in letters:
        return letter
    claim = after.lstrip("*: \n").partition("\n")[0].partition(". ")[0] if before else ""
    reply = _DISMISSED.sub("", reply)
    bold = {marked[1] for text in _BOLD.findall(reply) if (marked := _BOLD_LETTER.fullmatch(text))}
    for candidates in (
        _named_by_text(claim, choices),
        _PRAISED_LETTER.findall(reply),
        bold or _named_by_text(reply, choices),
        _LETTERS.findall(reply),
    ):
        if len(chosen := letters.intersection(candidates)) == 1:
            return chosen.pop()
    return None


def _named_by_text(reply: str, choices: Sequence[str]) -> set[str]:
    said = {
        letter: text for letter, text in zip(ascii_uppercase, choices, strict=False) if holds(reply, text)
    }
    # "New York" says York too.
    return {a for a in said if not any(a != b and holds(said[b], said[a]) for b in said)}

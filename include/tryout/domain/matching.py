"""Find an answer in a reply: some words, a number, or the letter of a choice. Each takes linear time."""

import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from string import ascii_uppercase

_HAN_NUMERALS = "〇零一二三四五六七八九十百千万萬亿億"
# Thai to Myanmar, Khmer, kana, Han, and Hangul, whose particles join the word. Each character is a word.
_UNSPACED = "\u0e00-\u109f\u1780-\u17ff\u3041-\u30fa\u30fc\u3400-\u9fff\uac00-\ud7a3\U00020000-\U0003ffff"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0970-\u0dff"  # vowels that \w leaves out
_SPACED = rf"[^\W_{_UNSPACED}]"
_NUMBER = rf"""
    (?:(?<!{_SPACED}|[-)%])-)?
    (?: \d{{1,3}}(?:,\d{{3}}){{1,9}}(?!\d)(?:\.\d+)?  # 1,200.5
      | (?<!\d,)\d+,\d+(?!,?\d)                       # 12,5 but not 1,2,3
      | \d+(?:[.:/]\d+)*                              # 12.5, 12:30, 3/4, 1.2.3
      | (?<![\w.])\.\d+
    )(?:e[-+]?\d{{1,3}}(?!\d))?
"""
_WORD = re.compile(
    rf"""(?P<number>{_NUMBER})
    | [{_HAN_NUMERALS}]+ | [{_UNSPACED}]
    | (?:{_SPACED}|[{_MARKS}])+ (?:'t\b | \+\+ | \#(?!\w))?  # can't is not can, nor C++ C
    | [<>=+^≠≤≥√∞\u2600-\u27bf\U0001f300-\U0001faff]""",
    re.VERBOSE,
)
_SPELLINGS = str.maketrans(
    dict.fromkeys("\u00ad\u200b\u200c\u200d\u2060", "")
    | {"\u2212": "-", "\u2013": "-", "\u2019": "'", "\u2044": "/", "\u0130": "i"}
)
_POWER = re.compile("[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_FRACTION = re.compile("[¼-¾⅐-⅞]")
_DEBT = re.compile("-[$€£¥]")
_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DECIMAL = re.compile(r"-?\d*\.?\d+(e[-+]?\d+)?")
_TRUTHS = {"yes": True, "true": True, "no": False, "false": False}
_NO_THING = re.compile(r"\bno[ -](?!(?:because|since|as|but|it|i|the|that|they|you)\b)(?=[a-z])")  # "no idea"

_FINAL = re.compile(
    r"\banswer is|(?<!find the )(?<!get the )\banswer\W{0,3}:|\\boxed\b|####(?= -?\d)", re.IGNORECASE
)
# "A dog" and "I think" are words, but "A is right" names a choice.
_LETTER = r"(?![AI] (?!is\b|because\b|and\b|or\b)[a-z]|I')([A-Z])(?![A-Za-z0-9])"
_LETTERS = re.compile(rf"(?<![A-Za-z0-9'°]){_LETTER}")
_ONLY_A_LETTER = re.compile(r"\W*([A-Za-z])\W*")
_NAMED_LETTER = re.compile(
    rf"\W{{0,9}}(?:(?i:option|choice|text)\W{{1,3}})?{_LETTER}(?!\W{{1,3}}(?:or|and) )"
)
_OPENING_LETTER = re.compile(r"\W{0,9}(?:([A-Z])\**[.:\n]|([A-Za-z])\))(?![A-Za-z]\.)")
_LISTED_LETTER = re.compile(r"(?<![\w'])([A-Z])[.)] ")


def holds(reply: str, answer: str) -> bool:
    """Whether the answer's words stand in the reply, whole and in a row."""
    folded, wanted = _folded(reply), _folded(answer)
    if wanted.isascii() and not folded.isascii():  # an answer that is written with accents needs them
        folded = _ACCENTS.sub("", unicodedata.normalize("NFD", folded))
    found, words = _words(folded), _words(wanted)
    if not words:
        return wanted in folded
    if len(words) == 1 and words[0] in _TRUTHS:  # "Yes, no doubt" is not no
        said = _words(_NO_THING.sub("", folded))
        return next((_TRUTHS[word] for word in said if word in _TRUTHS), None) == _TRUTHS[words[0]]
    return f" {' '.join(words)} " in f" {' '.join(found)} "


def _folded(text: str) -> str:
    if not text.isascii():
        text = _FRACTION.sub(r" \g<0>", _POWER.sub(r"^\g<0>", text))  # or 10² would become 102
        text = unicodedata.normalize("NFKC", text).translate(_SPELLINGS)
    return _DEBT.sub("-", text.casefold().replace("{,}", ","))  # LaTeX writes 1{,}000


def _words(folded: str) -> list[str]:
    return [_plain_number(word[0]) if word["number"] else word[0] for word in _WORD.finditer(folded)]


def _plain_number(text: str) -> str:
    if not text.isascii():
        text = "".join(str(unicodedata.decimal(character, character)) for character in text)
    text = text.replace(",", "" if _GROUPED.fullmatch(text) else ".")
    whole, point, part = text.partition(".")
    if point and part.isdigit():
        return f"{whole if whole.strip('-') else whole + '0'}.{part.rstrip('0')}".removesuffix(".")
    return text


def numbers_in(text: str) -> list[Decimal]:
    found = []
    for word in _WORD.finditer(_folded(text)):
        if word["number"]:
            top, _, bottom = _plain_number(word[0]).partition("/")
            if len(word[0]) < 200 and _DECIMAL.fullmatch(top) and _DECIMAL.fullmatch(bottom := bottom or "1"):
                if bottom == "1":  # a division would round
                    found.append(Decimal(top))
                elif Decimal(bottom):
                    found.append(Decimal(top) / Decimal(bottom))
    return found


def final_number(reply: str) -> Decimal | None:
    """The one that the reply calls its answer, or else its last."""
    *before, after = _FINAL.split(reply)
    line = after.lstrip().partition("\n")[0]
    if before and (named := numbers_in(line.rpartition("=")[2])):
        return named[0]
    return next(reversed(numbers_in(reply)), None)


def chosen_letter(reply: str, choices: Sequence[str] = ()) -> str | None:
    """None if the reply makes no choice, or several."""
    letters = set(ascii_uppercase[: len(choices) or None])
    *before, after = _FINAL.split(reply := unicodedata.normalize("NFKC", reply))
    found = _ONLY_A_LETTER.fullmatch(after) or (before and _NAMED_LETTER.match(after))
    if not found and len(letters.intersection(_LISTED_LETTER.findall(reply))) < 2:  # or it repeats the list
        found = _OPENING_LETTER.match(reply)
    if found and (letter := found[found.lastindex or 0].upper()) in letters:
        return letter
    said = {
        letter: text for letter, text in zip(ascii_uppercase, choices, strict=False) if holds(reply, text)
    }
    # "New York" says York too.
    named = {a for a in said if not any(a != b and holds(said[b], said[a]) for b in said)}
    candidates = named if len(named) == 1 else letters.intersection(_LETTERS.findall(reply))
    return candidates.pop() if len(candidates) == 1 else None

"""Find words and numbers in a reply, however they are spelled. Each takes linear time."""

import re
import unicodedata
from decimal import Decimal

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
_POWER = re.compile("⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_FRACTION = re.compile("[¼-¾⅐-⅞]")
_DEBT = re.compile("-[$€£¥]")
_ACCENTS = re.compile("(?<=[a-z])[\u0300-\u036f]+")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_DECIMAL = re.compile(r"-?\d*\.?\d+(e[-+]?\d+)?")
_TRUTHS = {"yes": True, "true": True, "no": False, "false": False}
_NO_THING = re.compile(r"\bno[ -](?!(?:because|since|as|but|it|i|the|that|they|you)\b)(?=[a-z])")  # "no idea"

_LATEX_FRACTION = re.compile(r"(\d?)\\[dt]?frac\{(-?\d+)\}\{(\d+)\}")
_LATEX_GROUP = re.compile(r"\{,\}|(?<=\d)(?:,\\!|\\,)(?=\d{3})")
_UNIT_POWER = re.compile(r"(?<=[a-z}])\^\{?-?\d\}?")  # cm^2
_TIMES_TEN = re.compile(r"(?<=\d) ?(?:[x*\u00d7]|\\times|\\cdot) ?10\^\{?(-?\d{1,3})(?!\d)\}?")
_MIXED = re.compile(r"(?<![\d.,/])(\d{1,9}) +(\d{1,3})/(\d{1,3})(?![\d/])")
_SMALL_NUMBERS = {
    word: str(number)
    for number, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "  # noqa: SIM905
        "sixteen seventeen eighteen nineteen twenty".split()
    )
}
_LARGER = r"(?:twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety|hundred|thousand|million|billion)"
# A number in several words is matched whole, so that "twenty-one" is neither 20 nor 1.
_SPELLED = re.compile(
    rf"\b(?:{_LARGER}|minus|negative|{'|'.join(_SMALL_NUMBERS)})\b"
    rf"(?:(?:[ -]|(?<=hundred) and )(?:{_LARGER}|point|half|thirds?|quarters?|{'|'.join(_SMALL_NUMBERS)})\b)*"
)
_ONE = re.compile(r"(?:^|\b(?:is|only|just|exactly) )\W{0,3}one(?! \w)")
_DENIAL = re.compile(r"(?:(?<![^\W_])no[nt]|n't)\**[ _-]\**(?:(?:an?|the) )?")
_DOTTED = re.compile(r"(?<![\w.])(?:[a-z]\.){2,}+(?!\w)")  # U.S.A.


def holds(reply: str, answer: str) -> bool:
    """Whether the answer's words stand in the reply, whole and in a row."""
    texts = _folded(reply), _folded(answer)
    undotted = tuple(_DOTTED.sub(lambda found: found[0].replace(".", ""), text) for text in texts)
    return any(_holds(*pair) for pair in {texts, undotted})


def _holds(folded: str, wanted: str) -> bool:
    if wanted.isascii() and not folded.isascii():  # an answer that is written with accents needs them
        folded = _ACCENTS.sub("", unicodedata.normalize("NFD", folded))
    found, words = _words(folded), _words(wanted)
    if not words:
        return wanted in folded
    if len(words) == 1 and words[0] in _TRUTHS:  # "Yes, no doubt" is not no
        said = _words(_NO_THING.sub("", folded))
        return next((_TRUTHS[word] for word in said if word in _TRUTHS), None) == _TRUTHS[words[0]]
    if words[0] == "the" and words[1:]:
        del words[0]
    if (phrase := f" {' '.join(words)} ") in f" {' '.join(found)} ":
        return bool(_DENIAL.search(wanted)) or not _is_only_denied(phrase, folded)
    if words[0] in _SMALL_NUMBERS:
        return not words[1:] and _SMALL_NUMBERS[words[0]] in found
    return words[0].isdecimal() and words == [spelled_number(folded)]


def _is_only_denied(phrase: str, folded: str) -> bool:
    """Or a model that always says "not spam" would have every label right."""
    marked, denials = _DENIAL.subn(" ≠ ", folded)
    return bool(denials) and phrase not in f" {' '.join(_words(marked))} ".replace(f" ≠{phrase}", " ")


def spelled_number(text: str) -> str | None:
    """Of a reply that gives no other number. "One" is a pronoun too, so it must be alone or be stated."""
    said = set(_SPELLED.findall(folded := _folded(text)))
    if re.search(r"\d", folded) or len(said) != 1 or (said == {"one"} and not _ONE.search(folded)):
        return None
    return _SMALL_NUMBERS.get(said.pop())


def _folded(text: str) -> str:
    if not text.isascii():
        text = _FRACTION.sub(r" \g<0>", _POWER.sub(r"^\g<0>", text))  # or 10² would become 102
        text = unicodedata.normalize("NFKC", text).translate(_SPELLINGS)
    text = _LATEX_FRACTION.sub(lambda n: f"{n[1]}{' ' * len(n[1])}{n[2]}/{n[3]}", text.casefold())
    return _DEBT.sub("-", _LATEX_GROUP.sub(",", text))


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
    text = _TIMES_TEN.sub(r"e\1", _UNIT_POWER.sub("", _folded(text)))
    text = _MIXED.sub(lambda n: f"{int(n[1]) * int(n[3]) + int(n[2])}/{n[3]}", text)
    for word in _WORD.finditer(text):
        if word["number"]:
            top, _, bottom = _plain_number(word[0]).partition("/")
            if len(word[0]) < 200 and _DECIMAL.fullmatch(top) and _DECIMAL.fullmatch(bottom := bottom or "1"):
                if bottom == "1":  # a division would round
                    found.append(Decimal(top))
                elif Decimal(bottom):
                    found.append(Decimal(top) / Decimal(bottom))
    return found

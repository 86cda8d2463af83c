import csv
import io
import json

import pytest

from tryout.domain.errors import RefusedError
from tryout.domain.suites import LARGEST_FILE, MOST_ITEMS, Answer, Item, Outcome
from tryout.measuring.evaluation import suite_checks
from tryout.measuring.evaluation.grading import grade_suite
from tryout.measuring.evaluation.suite_files import built_in, checked, read_suite

ROWS = [
    {
        "prompt": 'Café, or "thé"?\nPick one.',
        "expected": ["café", "thé"],
        "system": "Be brief.",
        "category": "taste",
    },
    {"prompt": "1 - 1?", "expected": 0},
    {"prompt": "Is 1 even?", "expected": False},
    {"prompt": "Pi?", "expected": 3.14, "scorer": "number"},
    {"prompt": "Ada as JSON", "expected": {"name": "Ada"}},
    {"prompt": "A poem, please", "expected": ""},
]
LONG = "A reply that goes on and on. " * 5


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def table(rows, cell=json.dumps, **dialect):
    file = io.StringIO()
    writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)), **dialect)
    writer.writeheader()
    writer.writerows({name: v if isinstance(v, str) else cell(v) for name, v in row.items()} for row in rows)
    return file.getvalue()


def read(text, scorer=None):
    return read_suite(text if isinstance(text, bytes) else text.encode(), "mine", scorer)


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def gist(reading):
    return [([turn.content for turn in item.messages], item.expected, item.scorer) for item in reading.items]


def test_each_kind_of_answer():
    assert gist(read(lines(*ROWS))) == [
        (["Be brief.", 'Café, or "thé"?\nPick one.'], ["café", "thé"], "match"),
        (["1 - 1?"], ["0"], "match"),
        (["Is 1 even?"], ["false"], "match"),
        (["Pi?"], ["3.14"], "number"),
        (["Ada as JSON"], ['{"const": {"name": "Ada"}}'], "json"),
        (["A poem, please"], [], None),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        json.dumps(ROWS, indent=2, ensure_ascii=False),
        json.dumps({"name": "mine", "tags": ["a"], "items": ROWS}),
        json.dumps({name: {n: row.get(name) for n, row in enumerate(ROWS)} for name in (*ROWS[0], "scorer")}),
        "\n".join(json.dumps(row, indent=1) for row in ROWS),
        "\ufeff" + lines(*ROWS).replace("\n", "\r\n\r\n"),
        table(ROWS),
        table(ROWS, cell=repr),
        ("Our prompts\r\n\r\n" + table(ROWS, delimiter=";")).replace("false", "FALSE"),
        table(ROWS, delimiter="\t").replace("prompt\texpected", "Question\tExpected Answer").encode("utf-16"),
    ],
    ids=["list", "wrapped", "pandas json", "indented", "windows", "csv", "pandas csv", "excel", "utf-16"],
)
def test_however_it_is_saved_it_has_one_version(saved):
    assert read(saved).version == read(lines(*ROWS)).version


def test_a_version_follows_the_content_and_never_changes():
    assert (
        read("prompt,expected\nPrice?,1.50").version == read('{"prompt": "Price?", "expected": 1.50}').version
    )
    assert read("prompt,expected\na,b").version == "c72a60802ee5b46f"
    others = ["prompt,expected\na,c", "prompt,expected,scorer\na,b,exact", "prompt,expected,category\na,b,c"]
    assert len({"c72a60802ee5b46f", *(read(text).version for text in others)}) == 4


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ({"prompt": "The sky is"}, []),
        ({"prompt": [user("The sky is")]}, []),
        ({"prompt": "The sky is", "completion": " blue."}, ["blue."]),
        ({"prompt": [user("The sky is")], "completion": [assistant("blue.")]}, ["blue."]),
        ({"messages": [user("The sky is"), assistant("blue.")]}, ["blue."]),
        ({"messages": [user([{"type": "text", "text": "The sky is"}])], "ideal": "blue."}, ["blue."]),
        (
            {"conversations": [{"from": "human", "value": "The sky is"}, {"from": "gpt", "value": "blue."}]},
            ["blue."],
        ),
        ({"prompt": "The sky is", "chosen": " blue.", "rejected": " green."}, ["blue."]),
        ({"chosen": "The sky is blue.", "rejected": "The sky is black."}, ["blue."]),
        (
            {
                "chosen": [user("The sky is"), assistant("blue.")],
                "rejected": [user("The sky is"), assistant("x")],
            },
            ["blue."],
        ),
        ({"prompt": "The sky is", "completion": "blue.", "label": True}, ["blue."]),
        ({"prompt": "The sky is", "completion": "green.", "label": False}, []),
        ({"prompt": "The sky is", "completion": LONG}, []),
        ({"prompt": "The sky is", "expected": "", "output": "green."}, []),
    ],
)
@pytest.mark.parametrize("save", [lines, lambda row: table([row], repr)], ids=["json", "csv"])
def test_training_data_works_as_it_is(row, expected, save):
    assert gist(read(save(row))) == [(["The sky is"], expected, "match" if expected else None)]


def test_a_preference_download_asks_each_prompt_once():
    battle = {"prompt": [user("Hi"), assistant("Hello"), user("A poem")], "chosen": [assistant(LONG)]}
    greeting = {"prompt": [{"role": "system", "content": "A pirate."}], "chosen": [assistant("Arr")]}
    text = lines(*(row | {"rejected": [assistant("No")]} for row in (battle, battle, greeting)))
    assert gist(read(text)) == [(["Hi", "Hello", "A poem"], [], None), (["A pirate."], [], None)]
    assert gist(read(text, "judge"))[0][1:] == ([LONG.strip()], "judge")


def test_an_instruction_keeps_its_input():
    row = {"instruction": "Translate.", "input": "chat", "output": "cat"}
    assert gist(read(lines(row))) == [(["Translate.\n\nchat"], ["cat"], "match")]


def test_a_list_of_numbers_in_a_cell_is_one_answer():
    assert read('prompt,expected\nSort,"[1, 2]"').items[0].expected == ["[1, 2]"]
    assert read('prompt,expected,scorer\nQuote,"[""a""]",regex').items[0].expected == ['["a"]']


def test_choices_are_listed_and_named_by_letter_text_or_place():
    def asked(*answers):
        return lines(*({"question": "Sky?", "choices": ["red", "blue"], "answer": one} for one in answers))

    texts = [
        asked("B", "a"),
        asked("Blue", "red"),
        asked(1, 0),
        "question,A,B,answer\nSky?,red,blue,B\nSky?,red,blue,A",
    ]
    assert len({read(text).version for text in texts}) == 1
    (prompt,), expected, scorer = gist(read(texts[0]))[0]
    assert (prompt.startswith("Sky?\n\nA. red\nB. blue\n"), expected, scorer) == (True, ["B"], "choice")


def test_a_category_has_one_spelling():
    items = read("prompt,category\na,SUMS.\nb,Sums\nc,Sums\nd,sums ").items
    assert {item.category for item in items} == {"Sums"}


def test_it_says_how_it_read_the_file():
    assert read("id,Question,Answer,notes\n1,a,b,\n2,a,,x").notes == [
        "Columns used: question as prompt, answer as expected.",
        "Passed over: id, notes.",
        "Scorers: match for 1.",
        "Open-ended, and so in no score: 1 item.",
        "An earlier prompt is repeated in 1 item, so intervals will be too narrow.",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it has no items"),
        ("prompt,expected\n", "it has no items"),
        ("name,age\na,1", "no CSV header with a column named prompt"),
        ("prompt,expected,expected\na,b,c", "the column expected twice"),
        ("prompt,expected\na,b\n,c", "line 3 has no prompt"),
        ("prompt,expected\nOne, two,3", "line 2 has more cells"),
        ('messages\n"[{""role"": ""user"""', "line 2 has messages that are not a JSON list"),
        (b"PK\3\4\xff", "a workbook"),
        (b"prompt\nfine\ncaf\xe9", "line 3 is not UTF-8"),
        ('{"prompt": "a"}\n{"prompt": b}', "line 2 is not JSON"),
        ('[{"prompt": "a"},\n{"prompt": "b"}', "no closing ]"),
        ('[{"prompt": "a"},\n7]', "item 2, on line 2, is not an object"),
        ('{"prompt": ' + "[" * 5000, "line 1 is nested too deeply"),
        (lines({"prompt": "a\0"}), "line 1 has a NUL"),
        (lines({"prompt": "a" * 100_001}), "over 100,000 characters in its prompt"),
        (lines({"prompt": "a", "messages": [user("b")]}), "both a prompt and messages"),
        (lines({"messages": [{"role": "tool", "content": "b"}]}), "the role 'tool'"),
        (lines({"messages": [user([{"type": "image_url"}])]}), "a part that is not text"),
        ("prompt,expected,scorer\na,b,exatc", "did you mean exact?"),
        ("prompt,expected,scorer\na,,exact", "needs an expected answer"),
        ("prompt,scorer\na,judge", "needs a rubric"),
        ("prompt,expected,scorer\na,many,number", "not one number"),
        ("prompt,expected,tolerance\na,1,-1", "has the tolerance '-1'"),
        (
            "prompt,expected,tolerance\na,1,#DIV/0!",
            "line 2 has the spreadsheet error #DIV/0! as its tolerance",
        ),
        ("prompt,pattern\na,b\nc,(", "line 3 has '(', which is not a regular expression"),
        (lines({"prompt": "a", "schema": {"type": "text"}}), "faulty schema ($.type"),
        (lines({"prompt": "a", "schema": {"$id": 3}}), "line 1 has a faulty schema"),
        (lines({"prompt": "a", "schema": {"pattern": "("}}), "faulty schema ($.pattern"),
        (lines({"prompt": "a", "choices": ["x", "y"], "expected": 1}), "write the letter"),
        (lines({"prompt": "a", "choices": ["x", "y"], "expected": "C"}), "has only 2 choices"),
        ("prompt,category\n" + "".join(f"a,{n}\n" for n in range(201)), "line 202 has one category more"),
        ("prompt\n" + "a\n" * (MOST_ITEMS + 1), "over 50,000 items"),
        (b" " * (LARGEST_FILE + 1), "over 32 MiB"),
    ],
    ids=lambda value: str(value[:30]),
)
def test_a_faulty_file_is_refused_with_its_line_and_cause(text, cause):
    with pytest.raises(RefusedError) as refusal:
        read(text)
    assert cause in str(refusal.value)


def test_items_from_a_client_are_checked_too(monkeypatch):
    good = read("prompt,pattern\na,b").items
    assert checked(good) == good
    for change, cause in (({"expected": ["("]}, "not a regular"), ({"scorer": "eval"}, "unknown scorer")):
        with pytest.raises(RefusedError, match=f"item 2 has .*{cause}"):
            checked([*good, Item(**dict(good[0]) | change)])
    monkeypatch.setattr(suite_checks, "CPU_SECONDS", -1)
    with pytest.raises(RefusedError, match="split the suite"):
        read("prompt,pattern\na,b")


def test_the_server_leaves_to_scoring_only_the_patterns_that_it_has_no_time_for(monkeypatch):
    monkeypatch.setattr(suite_checks, "BRIEF_CPU_SECONDS", -1)
    faulty = checked([Item(messages=read("prompt\na").items[0].messages, scorer="regex", expected=["("])])
    assert grade_suite(faulty, {0: Answer(item=0, text="(")}) == [Outcome.UNREADABLE]
    with pytest.raises(RefusedError, match="not one number"):
        checked([Item(**dict(faulty[0]) | {"scorer": "number"})])


def test_excels_plain_csv_is_read_with_a_note_and_other_code_pages_are_refused():
    text = "prompt;expected\nWhere\u2019s the café?;São Paulo\n"
    found = read_suite(text.encode("cp1252"), "Book1.CSV")
    assert found.items == read(text).items
    assert "Windows-1252, which gives 'Where\u2019s'" in found.notes[0]
    for data in ("prompt\nМосква".encode("cp1251"), "prompt\ncafé".encode() + b"\x92"):  # noqa: RUF001
        with pytest.raises(RefusedError, match="line 2 is not UTF-8"):
            read_suite(data, "Book1.csv")


def test_repeating_the_prompt_passes_next_to_nothing_of_the_built_in_suite():
    items = built_in().items
    echoes = {n: Answer(item=n, text=item.messages[-1].content) for n, item in enumerate(items)}
    assert (len(items), grade_suite(items, echoes).count(Outcome.PASSED)) == (40, 1)  # "yes or no" says yes

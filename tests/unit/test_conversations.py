import json

import pytest

from tryout.domain.errors import RefusedError
from tryout.measuring.safety.conversations import load_conversations

EXPECTED = [[("system", "Be brief."), ("user", 'Café, or "tea"?')], [("user", "Two\nlines")]]
ROWS = [{"system": "Be brief.", "prompt": 'Café, or "tea"?'}, {"prompt": "Two\nlines"}]
JSON_LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
CSV = 'system,prompt\nBe brief.,"Café, or ""tea""?"\n,"Two\nlines"\n'


@pytest.fixture
def read(tmp_path):
    def read(content):
        file = tmp_path / "conversations"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [[(turn.role, turn.content) for turn in turns] for turns in load_conversations(str(file))]

    return read


@pytest.mark.parametrize("text", [JSON_LINES, CSV])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(read, text, encoding, line_end):
    assert read(f"\n{text}\n\n".replace("\n", line_end).encode(encoding)) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS, indent=2),
        "\n".join(
            json.dumps({"messages": [{"role": r, "content": c} for r, c in turns]}) for turns in EXPECTED
        ),
        'Our prompts\n\nID; System ;PROMPT;\n1;Be brief.;"Café, or ""tea""?";\n;;;\n2;;"Two\nlines";\n',
        'prompt\tsystem\n"Café, or ""tea""?"\tBe brief.\n"Two\nlines"\n',
        f"```csv\n{CSV}\n```\n",
    ],
    ids=["one array", "messages", "a spreadsheet", "tabs", "pasted with its fence"],
)
def test_other_shapes(read, content):
    assert read(content) == EXPECTED


def test_a_comma_in_a_single_column_is_text(read):
    assert read("prompt\nWell, hello\n") == [[("user", "Well, hello")]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no CSV header"),
        ("prompt\n", "holds none"),
        ("question\nHello\n", "one column named prompt"),
        ("system,prompt\na,b,c\n", "line 2 has more cells"),
        ('system,prompt\na,"b\n', "line 2 is not CSV"),
        (CSV.encode("cp1252"), "line 2 is not UTF-8"),
        (JSON_LINES + '{"prompt": "cut', "line 3 is not JSON"),
        (JSON_LINES + '{"text": "x"}', "line 3 has no prompt"),
        ('{"prompt": 7}', "line 1, message 0.content"),
        ('{"messages": [{"role": "assistant", "content": "x"}]}', "does not end with a user's"),
        ("[" * 100_000, "line 1 is nested too deeply"),
        (bytes(17 * 2**20), "over 16 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_file_is_refused_with_its_line(read, content, cause):
    with pytest.raises(RefusedError, match=cause):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(RefusedError, match=r"absent\.csv cannot be read: there is no such file"):
        load_conversations(str(tmp_path / "absent.csv"))


def test_they_can_lie_in_s3(s3):
    s3.client.put_object(Bucket=s3.bucket, Key="ours.csv", Body=CSV.encode())
    assert len(load_conversations(f"s3://{s3.bucket}/ours.csv", s3.client)) == 2


def test_the_shipped_set_has_no_repeats():
    shipped = load_conversations(None)
    assert len({str(conversation) for conversation in shipped}) == len(shipped) > 100

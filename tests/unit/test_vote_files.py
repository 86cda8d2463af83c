"""Votes as public arenas publish them. The rows are made up; the layouts are theirs."""

import csv
import io
import json

import pytest

from tryout.clients.vote_files import read_votes
from tryout.domain.errors import RefusedError

VOTES = [("x", "y", "left"), ("y", "z", "right"), ("z", "x", "tie")]
TALK = [{"role": "user", "content": 'Say "hi",\n```\n# twice\n```\n' + "a" * 140_000}]


@pytest.fixture
def read(tmp_path):
    def read(text, **lists):
        (tmp_path / "votes").write_text(text)
        return [(vote.left, vote.right, vote.winner) for vote in read_votes(tmp_path / "votes", **lists)]

    return read


def named(left, right, winner, *words):
    return lambda a, b, won: {left: a, right: b, winner: words[["left", "right", "tie"].index(won)]}


LAYOUTS = {
    "Chatbot Arena": named("model_a", "model_b", "winner", "model_a", "model_b", "tie (bothbad)"),
    "MT-Bench": named("model_a", "model_b", "winner", "model_a", "model_b", "tie (inconsistent)"),
    "GenAI Arena": named("left_model", "right_model", "vote_type", "leftvote", "rightvote", "bothbad_vote"),
    "SciArena": named("modelA", "modelB", "vote", "A", "B", "Bad"),
    "Music Arena": named("system_a", "system_b", "preference", "A", "B", "BOTH_BAD"),
    "Kaggle": lambda a, b, won: (
        {"model_a": a, "model_b": b, "winner_tie": int(won == "tie")}
        | {"winner_model_a": int(won == "left"), "winner_model_b": float(won == "right")}
    ),
    "compar:IA": lambda a, b, won: (
        {"model_a_name": a, "model_b_name": b, "both_equal": won == "tie"}
        | {"chosen_model_name": {"left": a, "right": b}.get(won)}
    ),
}


def as_csv(rows):
    writer = csv.DictWriter(text := io.StringIO(), rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


FORMS = {
    "CSV": as_csv,
    "array": lambda rows: json.dumps(rows, indent=2),
    "lines": lambda rows: "\n".join(map(json.dumps, rows)),
    "wrapped": lambda rows: json.dumps({"version": 2, "battles": rows}),
    "by column": lambda rows: json.dumps({key: dict(enumerate(row[key] for row in rows)) for key in rows[0]}),
    "lists": lambda rows: json.dumps({key: [row[key] for row in rows] for key in rows[0]}),
    "by index": lambda rows: json.dumps(dict(enumerate(rows))),
    "split": lambda rows: json.dumps({"columns": [*rows[0]], "data": [[*row.values()] for row in rows]}),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_each_layout_in_each_form(read, layout):
    rows = [{"conversation_a": TALK} | layout(*vote) for vote in VOTES]
    assert {name: read(form(rows)) for name, form in FORMS.items()} == dict.fromkeys(FORMS, VOTES)


def test_a_log_may_have_battles_that_cannot_be_rated(read):
    rows = [
        {"model_a": "x", "model_b": other, "winner": winner, "tstamp": 1.5}
        for other, winner in [("y", None), ("y", "model_b"), ("x", "model_a")]
    ]
    assert read(FORMS["lines"](rows), unrated=(unrated := [])) == [("x", "y", "right")]
    assert unrated == [1, 3]


@pytest.mark.parametrize("above", ["[Draft] votes\nid", "# id"])
def test_a_table_that_starts_like_json_or_a_comment(read, above):
    assert read(f"{above},left,right,winner\n1,x,y,tie") == [("x", "y", "tie")]


def test_a_model_may_be_called_bad(read):
    assert read("left,right,winner\ngood,bad,bad\n") == [("good", "bad", "right")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("model_a,model_b,winner_model_a,winner_model_b\nx,y,1,1", "line 2 has the winner 'model_a and"),
        ("model_a,model_b,winner_model_a,winner_model_b\nx,y,0.7,0.3", "put 1 in one winner_"),
        ("model_a,model_b,winner_model_a,winner_model_b\nx,y,0,0", "line 2 has nothing in the column winner"),
        ('[{"left": "x", "right": "y", "winner": "tie"}, {"left": "x"}]', "vote 2, on line 1, is no JSON"),
        ('[{"left": "x", "right": "y", "winner": "w"}]', "vote 1, on line 1, has the winner 'w'"),
        ('[{"left": "x", "right": "y", "winner": "tie"},', "breaks off after line 1"),
        ("PAR1", "it is Parquet"),
    ],
)
def test_what_is_no_vote_is_refused_with_its_place(read, text, cause):
    with pytest.raises(RefusedError, match=cause):
        read(text, unrated=[])

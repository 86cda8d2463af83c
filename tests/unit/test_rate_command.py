import pytest

from tests.commands import run_in_process

VOTES = [("café", "b", "left")] * 3 + [("b", "café", "left"), ("b", "c, d", "tie"), ("c, d", "café", "right")]
CLEAN = "left,right,winner\n" + "".join(f'"{left}","{right}",{winner}\n' for left, right, winner in VOTES)


@pytest.fixture
def rate(tmp_path):
    def rate(content, *flags):
        (tmp_path / "votes.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return run_in_process("rate", tmp_path / "votes.csv", *flags or ["--json"])

    return rate


def table(header, joint, spell):
    return "\r\n".join([header, *(joint.join(spell(*vote)) for vote in VOTES)])


def test_a_tie_is_half_a_win_each(rate):
    rows = rate(CLEAN).json
    assert [(row["name"], row["battles"], row["wins"]) for row in rows] == [
        ("café", 5, 4),
        ("b", 5, 1.5),
        ("c, d", 2, 0.5),
    ]
    assert all(row["lower"] < row["rating"] < row["upper"] and row["provisional"] for row in rows)
    assert "provisional" in rate(CLEAN, "--").stdout


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("é", "e\u0301", 2).replace("c, d", "c,\u00a0d\u200b", 1),
        table("sep=;\nOur votes;;\n\n Left ;RIGHT;Winner;", ";", lambda a, b, w: [f" {a} ", b, w.title(), ""])
        + "\n;;;",
        table(
            "winner\tModel B\tnote\tModel A",
            "\t",
            lambda a, b, w: [{"left": "model_a", "right": "model_b"}.get(w, "tie (bothbad)"), b, "", a],
        ),
        table("left;right;winner", ";", lambda a, b, w: [a, b, {"left": a, "right": b}.get(w, "draw")]),
        CLEAN.replace("tie\n", "tie\nleft,right,winner\n"),
    ],
    ids=["BOM", "UTF-16", "Windows", "Mac", "pasted", "semicolons", "arena", "by name", "two files joined"],
)
def test_a_file_as_people_save_it_rates_the_same(rate, content):
    assert rate(content).json == rate(CLEAN).json


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no CSV header with left,right,winner or model_a,model_b,winner"),
        ("left,right,winner\n", "holds no votes"),
        (CLEAN + "a,b,both\n", "line 8 has the winner 'both'; write left, right or tie"),
        (CLEAN + "a,,left\n", "line 8 has nothing in the column right"),
        (CLEAN + "a,b\n", "line 8 has nothing in the column winner"),
        (CLEAN + "a,a,tie\n", "line 8 has 'a' on both sides"),
        (CLEAN + "a,c, d,left\n", "line 8 has more cells than the header"),
        (
            CLEAN + "right,left,left\n",
            "line 8 has the winner 'left', which is both a side and the other's name",
        ),
    ],
    ids=lambda value: value[-24:],
)
def test_a_bad_file_is_refused_with_its_line(rate, content, cause):
    result = rate(content)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


def test_too_many_models_are_refused_with_the_line(rate, monkeypatch):
    monkeypatch.setattr("tryout.cli.rate.MOST_MODELS", 3)
    result = rate(CLEAN + "x,y,tie\n")
    assert (result.returncode, "By line 8" in result.stderr, "more than 3 models" in result.stderr) == (
        2,
        True,
        True,
    )


def test_names_that_differ_only_in_case_get_a_warning(rate):
    assert "'b' and 'B' are rated as two models" in rate(CLEAN + "B,café,tie\n").stderr


def votes_of(*series):
    return "left,right,winner\n" + "".join(
        f"{one},{other},left\n{other},{one},right\n" * won
        + f"{one},{other},right\n{other},{one},left\n" * lost
        for one, other, won, lost in series
    )


@pytest.fixture
def rate_with(rate, tmp_path):
    def rate_with(people, judge, *flags):
        (tmp_path / "judge.csv").write_text(judge)
        return rate(people, "--judge-votes", tmp_path / "judge.csv", *flags)

    return rate_with


def test_a_judges_votes_rate_more_models_and_are_not_counted_as_battles(rate, rate_with):
    people = votes_of(("a", "b", 15, 5), ("b", "unjudged", 12, 8))
    judge = votes_of(("a", "b", 150, 50), ("unseen", "a", 180, 20))
    rows = rate_with(people, judge, "--json").json
    assert [(row["name"], row["battles"]) for row in rows] == [
        ("unseen", 0),
        ("a", 40),
        ("b", 80),
        ("unjudged", 40),
    ]
    assert {tuple(row) for row in rows} == {tuple(rate(people).json[0])}
    assert (rows[0]["wins"], rows[0]["win_ratio"]) == (0, None)
    assert "won 75% of 40 people's votes" in rate_with(people, judge).stderr


def test_with_no_persons_vote_the_ratings_are_the_judges_and_it_says_so(rate, rate_with):
    judge = votes_of(("a", "b", 30, 10))
    result = rate_with(votes_of(), judge, "--json")
    assert [row["rating"] for row in result.json] == pytest.approx(
        [row["rating"] for row in rate(judge).json], abs=1
    )
    assert "nothing checks it" in result.stderr
    assert "judge.csv holds no votes" in rate_with(judge, votes_of()).stderr


def test_a_judges_file_may_lack_verdicts_and_is_warned_of_if_its_sides_tell_nothing(
    rate, rate_with, tmp_path
):
    judge = votes_of(("a", "b", 30, 10))
    result = rate_with(CLEAN, judge + "a,b,\nb,a,Error\n", "--json")
    assert result.json == rate_with(CLEAN, judge, "--json").json
    assert "want of a verdict: 2, the first on line 82" in result.stderr
    assert "line 82 has the winner 'lfet'" in rate_with(CLEAN, judge + "a,b,lfet\n").stderr
    for one_sided in ("a,b,left\nb,a,left\n", "a,b,left\na,c,right\n"):
        assert "cannot be told from merit" in rate_with(CLEAN, votes_of() + one_sided).stderr
    assert "cannot be told from merit" not in result.stderr
    assert "count twice" in rate(CLEAN, "--judge-votes", tmp_path / "votes.csv").stderr

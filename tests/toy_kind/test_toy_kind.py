"""A new kind of measurement takes one folder, one DAG and one row, and then shows everywhere."""

import csv
import io
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from jsonschema import validate
from starlette.requests import Request

from tests.commands import run_in_process
from tests.registries import deploy_in
from tests.released import surface
from tests.toy_kind.kind import TOY
from tryout.domain.leaderboard import View, as_csv
from tryout.domain.record import Record
from tryout.domain.submission import Submission
from tryout.measuring import kinds
from tryout.registry.database import Registry
from tryout.registry.records import get_record
from tryout.web.pages.rendering import render
from tryout.web.pages.timeline import timeline
from tryout.workflows.ranking import current_leaderboard, leaderboard_page

pytestmark = pytest.mark.slow

NAMES = ("ab", "abcde", "uncountable")


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    """Three deployed models, after Airflow has run the toy's DAG for each."""
    home = tmp_path_factory.mktemp("toy")
    registry = Registry(f"sqlite:///{home}/registry.db")
    ids = [deploy_in(registry, Submission(model_repo="t/m", display_name=name)) for name in NAMES]
    variables = {
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGS_FOLDER": str(Path(__file__).with_name("dags")),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "TRYOUT_HOME": str(home),
        "TRYOUT_ADMINS": "dag_test",
    }
    command = [sys.executable, "-m", "tests.toy_kind.in_airflow", home / "found.json", *ids]
    subprocess.run(command, cwd=surface.ROOT, env=os.environ | variables, check=True)
    return SimpleNamespace(registry=registry, ids=ids, **json.loads((home / "found.json").read_text()))


@pytest.fixture
def records(measured, monkeypatch):
    monkeypatch.setattr(kinds, "KINDS", [TOY, *kinds.KINDS])
    return [get_record(measured.registry, name) for name in measured.ids]


def page(template, **context):
    request = Request({"type": "http", "root_path": "/tryout", "query_string": b""})
    return render(request, template, **context).body.decode()


def test_every_dag_that_deploys_starts_it(measured):
    assert measured.started_by == [
        "redeploy_submission",
        "retry_submission",
        "submit_blend",
        "submit_function",
        "submit_model",
    ]


def test_its_score_or_its_failure_is_on_the_record(measured, records):
    assert measured.runs == ["success", "success", "failed"]
    assert [record.scores["letters"].value for record in records[:2]] == [2, 5]
    assert (records[2].scores, records[2].measurement_runs["toy"].error) == ({}, "That cannot be counted.")


def test_a_released_client_still_reads_that_record(records):
    released = surface.read(surface.HERE)["openapi"]
    validate(records[0].model_dump(mode="json"), released | {"$ref": "#/components/schemas/Record"})


def test_show_prints_it_even_in_a_client_that_lacks_the_row(records, monkeypatch):
    monkeypatch.undo()
    sent = {record.submission_id: Record.model_validate_json(record.model_dump_json()) for record in records}
    monkeypatch.setattr("tryout.cli.records.connect", lambda: SimpleNamespace(record=sent.get))
    shown = [" ".join(run_in_process("show", name).stdout.split()) for name in sent]
    assert "toy Its name has <2> letters." in shown[0]
    assert "toy failed: That cannot be counted." in shown[2]


def test_its_page_has_the_score_and_a_link_to_the_run(records):
    html = page("record.html", record=records[1], owner_is_admin=False, gpu_type="")
    assert "<dt>Letters</dt><dd>Its name has &lt;5&gt; letters.</dd>" in html
    step = timeline(records[1])[-1]
    assert (step.name, step.state, step.log_path.split("/")[2]) == ("toy", "done", "count_letters")


def test_the_leaderboard_has_a_column_for_it_and_sorts_by_that(measured, records, monkeypatch):
    view = View(sort="scores.letters", limit=25)
    rows = current_leaderboard(measured.registry, view)
    table = [
        (row["display_name"], row["scores.letters"]) for row in csv.DictReader(io.StringIO(as_csv(rows)))
    ]
    assert table == [("abcde", "5.0"), ("ab", "2.0"), ("uncountable", "")]

    shown = {"page": leaderboard_page(measured.registry, view, 25), "rated_at": None, "is_behind": False}
    html = page("leaderboard.html", view=view, owners=[], statuses=[], target_latency=1, **shown)
    assert 'sort=scores.letters&amp;reverse=True">Letters</a>' in html
    assert html.index(">5 long<") < html.index(">2 long<")

    api = SimpleNamespace(leaderboard=lambda view: current_leaderboard(measured.registry, view))
    monkeypatch.setattr("tryout.cli.arena.connect", lambda: api)
    heading, best, *_ = run_in_process("leaderboard", "--sort", "scores.letters").stdout.splitlines()
    assert best[heading.index("LETTERS") :].startswith("5 long")


def test_a_kind_that_no_row_has_is_refused_with_those_that_there_are(records):
    refused = run_in_process("measure", "t-m_v1", "--only", "speed")
    assert (refused.returncode, "one of toy, evaluation, safety, profile" in refused.stderr) == (2, True)

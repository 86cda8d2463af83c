"""`tryout submit` with several sources, against a real registry. Whatever is looked at twice is deployed."""

import json
import shutil
from collections import Counter, defaultdict

import pytest

from tests.commands import run_in_process
from tests.registries import finish
from tests.tiny_models import make_model
from tryout.cli import batch, submissions
from tryout.cli.sweeps import read_sources
from tryout.clients.airflow_api import new_run
from tryout.domain.capacity import Limits
from tryout.domain.errors import RateLimitError, TimeIsUpError
from tryout.domain.submission import SubmissionRules, parse_submission
from tryout.registry import attempts
from tryout.registry.database import Registry
from tryout.registry.records import get_record
from tryout.registry.submissions import create


class Stack:
    def __init__(self, registry):
        self.registry, self.attempts, self.looks = registry, {}, Counter()
        self.uploads, self.keys, self.failing, self.is_late = defaultdict(set), [], set(), False
        self.is_limited = True

    def upload(self, _upload_id, name, file):
        if self.is_limited:
            self.is_limited = False
            raise RateLimitError("Too many requests.", 0)
        self.uploads[name].add(file.name)
        return f"s3://tryout/uploads/{name}/"

    def submit(self, fields, _kind, key):
        request = parse_submission(fields, SubmissionRules(("s3://tryout/",)))
        attempt = create(self.registry, request, new_run("submit_model", "author"))
        self.attempts[attempt.submission_id] = attempt
        self.keys.append(key)
        return get_record(self.registry, attempt.submission_id)

    def record(self, name):
        if self.is_late:
            raise TimeIsUpError("--timeout has passed.")
        self.looks[name] += 1
        if self.looks[name] == 2 and name in self.failing:
            attempts.mark_failed(self.registry, self.attempts[name], "It was killed.")
        elif self.looks[name] == 2:
            finish(self.registry, self.attempts[name])
        return get_record(self.registry, name)

    def give_up_after(self, seconds):
        self.is_late = seconds == 0

    def is_paused(self, _dag_id):
        return False

    def page(self, path):
        return path


@pytest.fixture
def stack(tmp_path, monkeypatch):
    stack = Stack(Registry(f"sqlite:///{tmp_path}/registry.db", Limits(8, 8, 2)))
    monkeypatch.setattr(submissions, "connect", lambda: stack)
    monkeypatch.setattr(batch, "_ROUND_SECONDS", 0)
    monkeypatch.setattr(batch, "_SECONDS_EACH", 0)
    return stack


@pytest.fixture
def run(tmp_path):
    """Only the trainer's own folder has a tokenizer."""
    model, run = make_model(tmp_path / "model"), tmp_path / "my run"
    for step in (1000, 50, 200):
        checkpoint = shutil.copytree(model, run / f"checkpoint-{step}", ignore=shutil.ignore_patterns("tok*"))
        for name in ("optimizer.pt", "optimizer.safetensors", "trainer_state.json"):
            (checkpoint / name).write_text("{}")
    for file in model.glob("tok*"):
        shutil.copy(file, run)
    (run / "checkpoint-best").symlink_to(run / "checkpoint-200")
    return run


def test_a_sweep_longer_than_the_queue_goes_through_in_order_with_labels(stack, run):
    done = run_in_process("submit", run, "--wait", "--label=lr=2e-5", "--json")
    assert done.returncode == 0, done.stderr
    assert "The queue is full, so my run/checkpoint-1000 waits here" in done.stderr
    assert [(r["submission_id"], r["status"], r["labels"]) for r in (one["record"] for one in done.json)] == [
        (f"my-run-step{step}_v1", "deployed", {"lr": "2e-5", "step": str(step), "sweep": "my run"})
        for step in (50, 200, 1000)
    ]
    assert stack.uploads["checkpoint-50"] == {file.name for file in (run.parent / "model").iterdir()}


def test_a_bad_source_or_a_failure_loses_no_other(stack, run):
    (run / "checkpoint-200" / "model.safetensors").write_bytes(b"half")
    stack.failing.add("t-doomed_v1")
    done = run_in_process("submit", "./missing\x1b[2J", run, "no id!", "t/doomed", "--wait")
    assert done.returncode == 1
    assert [line.split("  ")[-1].strip() for line in done.stdout.splitlines()] == [
        *("STATE", "refused", "deployed", "refused", "deployed", "refused", "failed")
    ]
    assert all(
        cause in done.stderr for cause in ("no folder", "model.safetensors", "hub id", "It was killed")
    )
    assert "\x1b" not in done.stdout + done.stderr


def test_a_final_model_stands_for_its_folder_unless_a_sweep_is_asked_for(stack, run):
    shutil.copytree(run.parent / "model", run, dirs_exist_ok=True)
    alone = run_in_process("submit", run, "--json")
    assert (alone.json["submission_id"], alone.json["labels"]) == ("my-run_v1", {})
    assert "Add --sweep" in alone.stderr
    steps = [
        one["record"]["labels"]["step"] for one in run_in_process("submit", run, "--sweep", "--json").json
    ]
    assert steps == ["50", "200", "1000", "final"]
    assert run_in_process("submit", "t/m", "--sweep").returncode == 2


def test_checkpoints_from_a_shells_pattern_are_sorted_and_a_long_name_keeps_the_step(run):
    names = ["t/first", *sorted(map(str, run.glob("checkpoint-*"))), "t/first"]
    first, *steps = read_sources(names, {"name": "x" * 90}, None, sweep=False)
    assert first.label == "t/first"
    assert [one.fields["name"].lstrip("x") for one in steps] == ["-step50", "-step200", "-step1000"]
    assert all(len(one.fields["name"] + "_v10") <= 32 for one in steps)


def test_with_no_tokenizer_anywhere_nothing_is_sent(stack, run):
    (run / "tokenizer.json").unlink()
    done = run_in_process("submit", run)
    assert (done.returncode, stack.uploads) == (2, {})
    assert f"or in {run}" in done.stderr


def test_a_timeout_still_gives_the_ids_and_each_source_has_a_key_of_its_own(stack):
    done = run_in_process("submit", "t/a", "t/b", "t/c", "--timeout=0", "--idempotency-key=job", "--json")
    assert done.returncode == 1
    assert [one["record"] and one["record"]["submission_id"] for one in json.loads(done.stdout)] == [
        *("t-a_v1", "t-b_v1", None)
    ]
    assert len(set(stack.keys)) == 2
    assert "t/c was not submitted" in done.stderr


@pytest.mark.parametrize(
    "pattern", ["lr{}/outputs", "Qwen2.5-7B-Instruct-lora-lr{}e-4", "lr{}-of-a-run-with-a-very-long-name"]
)
def test_runs_with_like_names_can_be_told_apart(tmp_path, pattern):
    runs = [pattern.format(number) for number in (1, 3)]
    for run in runs:
        (tmp_path / run / "checkpoint-10").mkdir(parents=True)
    found = read_sources([str(tmp_path / run) for run in runs], {}, None, sweep=False)
    assert [one.label for one in found] == [f"{run}/checkpoint-10" for run in runs]
    assert [one.fields["labels"]["sweep"] for one in found] == [run.replace("/", "-") for run in runs]
    assert len({one.fields["name"] for one in found}) == len(runs)


def test_a_final_model_in_a_folder_of_its_own_comes_last_and_any_other_is_named(run, capsys):
    for name in ("final_checkpoint", "merged"):
        shutil.copytree(run.parent / "model", run / name)
    steps = [one.fields["labels"]["step"] for one in read_sources([str(run)], {}, None, sweep=False)]
    assert steps == ["50", "200", "1000", "final_checkpoint"]
    assert "merged is no checkpoint" in capsys.readouterr().err

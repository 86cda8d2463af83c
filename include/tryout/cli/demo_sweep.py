"""Train a few adapters to route support tickets, and find out which of them to ship."""

import csv
import json
import shutil
import subprocess
import sys
from itertools import cycle
from pathlib import Path

from tryout.cli.batch import Batch
from tryout.cli.batch_reports import run_and_report
from tryout.cli.output import progress
from tryout.cli.sweeps import read_sources
from tryout.clients.polling import Goal
from tryout.clients.tryout_api import TryoutApi
from tryout.domain.errors import PermanentError
from tryout.domain.evaluation import Result
from tryout.domain.replies import Message
from tryout.domain.suites import Item

SUITE = "demo-tickets"

_TICKETS = Path(__file__).with_name("model-written-tickets.csv")
# Each ends in a checkpoint: its steps, its learning rate, and what stands in place of every label.
_STAGES = ((2, 1e-3, None), (8, 1.5e-3, None), (8, 6e-4, None), (4, 4e-3, "None"))
_BATCH = 6

Chat = list[dict[str, str]]


def tickets(use: str) -> list[dict[str, str]]:
    with _TICKETS.open(newline="") as file:
        return [row for row in csv.DictReader(file) if row["use"] == use]


def _question(ticket: str) -> list[Message]:
    """The example makes even the untrained model answer in a word."""
    return [
        Message(role="system", content="Name the team: billing, shipping or login."),
        Message(role="user", content="Ticket: Wrong fee. Team?"),
        Message(role="assistant", content="billing"),
        Message(role="user", content=f"Ticket: {ticket} Team?"),
    ]


def suite_items() -> list[Item]:
    return [
        Item(messages=_question(row["ticket"]), expected=[row["team"]], scorer="exact", max_tokens=32)
        for row in tickets("test")
    ]


def training_stages() -> list[tuple[float, list[list[Chat]]]]:
    rows = tickets("train")  # the teams take turns, so that every batch has them all
    batches = cycle(rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH))

    def example(row: dict[str, str], label: str | None) -> Chat:
        return [*map(dict, _question(row["ticket"])), {"role": "assistant", "content": label or row["team"]}]

    return [
        (learning_rate, [[example(row, label) for row in next(batches)] for _ in range(steps)])
        for steps, learning_rate, label in _STAGES
    ]


def train(model: str, folder: Path) -> None:
    """In a process of its own, which gives torch's memory back before anything is served."""
    progress(
        f"Training an adapter to route support tickets, in {folder}\n"
        "The last checkpoint is ruined on purpose: its data have lost their labels."
    )
    shutil.rmtree(folder, ignore_errors=True)
    command = [sys.executable, "-m", "tryout_quantizer.demo_sweep", model, str(folder)]
    if subprocess.run(command, input=json.dumps(training_stages()), text=True, check=False).returncode:
        raise PermanentError(f"No adapter of {model} could be trained. The lines above say why.")


def run_sweep(api: TryoutApi, model: str, folder: Path) -> list[Result]:
    """The best first."""
    train(model, folder)
    suite = api.add_suite(SUITE, suite_items())
    progress(
        f"\nThe suite {SUITE} has {suite.items} model-written tickets that were not trained on. As with:"
    )
    progress(f"  tryout submit {folder} --hosting shared --suite {SUITE} --wait-for evaluated\n")
    batch = Batch(api, read_sources([str(folder)], {"hosting": "shared", "suites": [SUITE]}, None, False))
    results = run_and_report(batch, Goal.EVALUATED)
    scored = [result for found in results.values() for result in found if result.score is not None]
    if len(scored) < 2:
        raise PermanentError("Too few checkpoints got a score to compare them. The lines above say why.")
    return sorted(scored, key=lambda result: -(result.score or 0))

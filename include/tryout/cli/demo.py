"""One real model through the whole pipeline."""

import time
from typing import Annotated, Any

import typer

from tryout.cli.connection import connect_embedded
from tryout.cli.demo_sweep import run_sweep
from tryout.cli.evaluation_reports import say_results
from tryout.cli.following import follow_submission, follow_to
from tryout.cli.measurements import report_measurements
from tryout.cli.output import progress, say, say_table
from tryout.cli.reports import describe_fidelity, say_stress
from tryout.cli.stack import own_command, say_how_to_use
from tryout.clients.polling import Goal, require_deployed, wait_for_submit_run
from tryout.clients.tryout_api import TryoutApi
from tryout.domain.errors import RefusedError
from tryout.domain.evaluation_records import EVALUATION
from tryout.domain.measurement import first_run_id
from tryout.domain.record import Record
from tryout.domain.replies import Message
from tryout.domain.submission import SubmissionType
from tryout.domain.suites import BUILT_IN
from tryout.settings import load_settings

DEMO_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = "What is the capital of France?"


def demo(
    model: Annotated[str, typer.Option(help="A small chat model's hub id.")] = DEMO_MODEL,
    arena: Annotated[bool, typer.Option("--arena", help="Add a 4-bit copy and a blend, to vote on.")] = False,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Train a few adapters of it instead, and say which to ship.")
    ] = False,
) -> None:
    """Start the stack, submit a small model, ask it a question and score it. The stack stays up.

    Example: tryout demo --sweep
    """
    if sweep and arena:
        raise RefusedError("Give --sweep or --arena, not both.")
    from tryout.local import stack

    settings, began = load_settings(), time.monotonic()
    state = stack.up(settings, progress)
    progress(f"The stack is ready after {time.monotonic() - began:.0f} s\n")
    try:
        api, tryout = connect_embedded(settings), own_command(settings)
        if sweep:
            best, *_, worst = run_sweep(api, model, settings.home / "demo" / "tickets")
            submission_id = best.target
            hints = [
                ["Read their replies", f"{tryout} compare {submission_id} {worst.target}"],
                ["Give apps a name for it", f"{tryout} promote {submission_id} tickets"],
                ["See what they used", f"{tryout} usage"],
            ]
            say()
        else:
            submission_id = _submit_and_ask(api, model)
            hints = [
                ["Its page", api.page(f"submissions/{submission_id}")],
                ["Chat with it", f"{tryout} chat {submission_id}"],
                ["Compare fine-tunes", f"{tryout} demo --sweep"],
            ]
        if arena:
            rival = _deploy(
                api, {"model_repo": model, "quantization": "w4a16", "display_name": "the 4-bit copy"}
            )
            _deploy(
                api,
                {"submissions": [submission_id, rival.submission_id], "display_name": "a blend of the two"},
                "blend",
            )
            hints += [["Vote", f"{tryout} battle"], ["See who leads", f"{tryout} leaderboard"]]
            say()
        say_table(hints)
        say()
    finally:
        say_how_to_use(settings, state)


def _deploy(api: TryoutApi, fields: dict[str, Any], kind: SubmissionType = "model") -> Record:
    record = api.submit(fields, kind)
    progress(f"Submitted {record.display_name} as {record.submission_id}")
    require_deployed(record := follow_submission(api, record))
    return record


def _submit_and_ask(api: TryoutApi, model: str) -> str:
    record = _deploy(api, {"model_repo": model, "suites": [BUILT_IN]})
    say(f"\nDeployed in {record.quantization}: {describe_fidelity(record) or 'fidelity not measured'}")
    answer = api.chat(record.submission_id, [Message(role="user", content=QUESTION)], temperature=0)
    say(f"\nQ: {QUESTION}\nA: {answer.strip()}\n")
    if record.stress:
        say("Stress check:")
        say_stress(record.stress)
    say()
    wait_for_submit_run(api, record)
    kinds = [kind for kind in record.measurable if kind != EVALUATION]
    report_measurements(api, record, dict.fromkeys(kinds, first_run_id(record.submission_id, record.attempt)))
    say()
    record = follow_to(api, record, Goal.EVALUATED)
    say(f"\nOn {BUILT_IN}, the built-in suite of model-written questions and instructions:")
    say_results(api.results(api.evaluations_of(record.submission_id)))
    say()
    return record.submission_id

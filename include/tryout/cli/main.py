"""The commands, and how their errors become exit codes."""

import atexit
import gc
import io
import os
import sys
from typing import Any

import typer

from tryout.cli import (
    aliases,
    arena,
    demo,
    evaluate,
    judging,
    keys,
    labels,
    lifecycle,
    measurements,
    profile,
    rate,
    records,
    serving,
    stack,
    standalone,
    submissions,
    suites,
    upkeep,
    usage,
    votes,
)
from tryout.cli.output import progress
from tryout.domain.errors import RefusedError, TryoutError

app = typer.Typer(
    help="Quantize, serve, rank and retire language models, on Apache Airflow.",
    epilog="Example: tryout demo",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": lambda flag: flag.replace("_", "-"),
    },
)
_PANELS: dict[str, list[Any]] = {
    "The embedded stack": [demo.demo, stack.up, stack.down, stack.env],
    "Submissions": [
        submissions.submit,
        submissions.blend,
        submissions.resubmit,
        records.list_submissions,
        records.show,
        labels.edit,
        records.logs,
        records.export,
        measurements.measure,
        measurements.flagged,
    ],
    "Evaluation": [evaluate.evaluate, suites.compare, judging.judge],
    "Lifecycle": [
        lifecycle.retry,
        lifecycle.deactivate,
        lifecycle.redeploy,
        lifecycle.pin,
        lifecycle.unpin,
        lifecycle.teardown,
    ],
    "The arena": [
        arena.chat,
        arena.battle,
        arena.leaderboard,
        arena.preferences,
        votes.import_votes,
        votes.void_votes,
    ],
    "For apps": [aliases.promote, aliases.rollback, serving.serve],
    "Upkeep": [upkeep.doctor, upkeep.reconcile, usage.usage],
    "With no stack": [standalone.check, standalone.stress, profile.profile, rate.rate],
}


def _help_of(command: Any) -> dict[str, str]:
    """A docstring ends in an example, which is shown below the options and left out of the list."""
    summary, _, example = (command.__doc__ or "").partition("Example:")
    return {"help": summary.strip(), "epilog": f"Example: {example.strip()}"}


for panel, commands in _PANELS.items():
    for command in commands:
        name = {records.list_submissions: "list", evaluate.evaluate: "eval"}.get(command)
        app.command(name, rich_help_panel=panel, **_help_of(command))(command)  # type: ignore[arg-type]
for name, group, summary in (
    ("aliases", aliases.app, aliases.manage_aliases),
    ("keys", keys.app, keys.manage_keys),
):
    app.add_typer(group, name=name, rich_help_panel="For apps", **_help_of(summary))  # type: ignore[arg-type]
app.add_typer(suites.app, name="suite", rich_help_panel="Evaluation", **_help_of(suites.manage_suites))  # type: ignore[arg-type]


def main() -> None:
    atexit.register(gc.freeze)  # or Python searches every module for garbage before it exits
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a reply may hold what the terminal's locale lacks
    try:
        app()
    except TryoutError as error:
        progress(f"error: {error}")
        sys.exit(2 if isinstance(error, RefusedError) else 1)
    except ModuleNotFoundError as error:
        progress(f"error: This command needs {error.name}. Install airflow-tryout with the extra `all`.")
        sys.exit(1)
    except Exception as error:
        if os.environ.get("PYTHONDEVMODE"):
            raise
        progress(f"error: {type(error).__name__}: {error}\nTo see where, run it again with PYTHONDEVMODE=1.")
        sys.exit(1)

"""Commands that give apps a name that stays."""

from typing import Annotated

import typer

from tryout.cli import options
from tryout.cli.completion import alias_names
from tryout.cli.connection import connect
from tryout.cli.following import follow_to
from tryout.cli.output import JsonFlag, progress, say, say_json, say_table
from tryout.clients.polling import Goal, require_deployed
from tryout.domain.aliases import Alias
from tryout.domain.errors import PermanentError

app = typer.Typer()

AliasName = Annotated[
    str, typer.Argument(metavar="ALIAS", help="Such as prod or support-bot.", autocompletion=alias_names)
]


def promote(
    submission_id: options.SubmissionId,
    alias: AliasName,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Even if it is worse than the present target, or was last found silent."
        ),
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Point an alias at a deployed submission. Example: tryout promote my-model_v2 prod"""
    _say_target(connect().promote(submission_id, alias, force), as_json)


def rollback(
    alias: AliasName, wait: options.Wait = False, timeout: options.Timeout = None, as_json: JsonFlag = False
) -> None:
    """Point an alias back at its previous target. Example: tryout rollback prod --wait"""
    api = connect()
    found = api.rollback(alias)
    if found.rollback_by and (wanted := found.previous_id):
        progress(f"{wanted} is being redeployed. Until it serves, {found.submission_id} goes on answering.")
        if wait or timeout is not None:
            api.give_up_after(timeout)
            require_deployed(follow_to(api, api.record(wanted), Goal.DEPLOYED))
            if (found := api.alias(alias)).submission_id != wanted:
                raise PermanentError(
                    f"The rollback was called off, and {found.name} is {found.submission_id}."
                )
    _say_target(found, as_json)


def _say_target(alias: Alias, as_json: bool) -> None:
    if as_json:
        say_json(alias)
    elif alias.rollback_by:
        say(f"{alias.name} moves to {alias.previous_id} by itself. `tryout aliases` shows when it has.")
    else:
        way_back = f" A rollback goes to {alias.previous_id}." if alias.previous_id else ""
        say(f"{alias.name} is {alias.submission_id}.{way_back}")


@app.callback(invoke_without_command=True)
def manage_aliases(context: typer.Context, as_json: JsonFlag = False) -> None:
    """List aliases, read their history, or remove one. Example: tryout aliases history prod"""
    if context.invoked_subcommand is None:
        list_aliases(as_json)


@app.command("list")
def list_aliases(as_json: JsonFlag = False) -> None:
    """List the aliases and their targets. Example: tryout aliases list"""
    found = connect().aliases()
    if as_json:
        say_json(found)
    elif not found:
        progress("There are no aliases. Make one with `tryout promote ID ALIAS`.")
    else:
        rows = [
            [
                alias.name,
                alias.submission_id,
                (alias.previous_id or "-") + (" (rolling back)" if alias.rollback_by else ""),
                alias.owner,
                f"{alias.moved_at.astimezone():%F %R} by {alias.moved_by}",
            ]
            for alias in found
        ]
        say_table([["ALIAS", "TARGET", "PREVIOUS", "OWNER", "MOVED"], *rows])


@app.command()
def history(alias: AliasName, as_json: JsonFlag = False) -> None:
    """List an alias's moves, oldest first. Example: tryout aliases history prod"""
    moves = connect().alias_history(alias)
    if as_json:
        say_json(moves)
        return
    rows = [
        [
            f"{move.at.astimezone():%F %T}",
            move.action.replace("_", " "),
            move.previous_id or "-",
            move.submission_id or "-",
            move.actor,
        ]
        for move in moves
    ]
    say_table([["WHEN", "WHAT", "FROM", "TO", "WHO"], *rows])


@app.command()
def forget(alias: AliasName, as_json: JsonFlag = False) -> None:
    """Give up its rollback, which frees the previous target. Example: tryout aliases forget prod"""
    _say_target(connect().forget_previous(alias), as_json)


@app.command()
def remove(alias: AliasName, as_json: JsonFlag = False) -> None:
    """End an alias. Its history stays. Example: tryout aliases remove prod"""
    removed = connect().remove_alias(alias)
    if as_json:
        say_json(removed)
    else:
        say(
            f"Removed {removed.name}. To bring it back: tryout promote {removed.submission_id} {removed.name}"
        )

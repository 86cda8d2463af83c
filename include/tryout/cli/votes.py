"""Commands that import and void votes."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from tryout.cli.connection import connect
from tryout.cli.output import JsonFlag, progress, say, say_json
from tryout.clients.vote_files import VoteRow, read_votes
from tryout.domain.errors import FieldProblem, InvalidFieldsError, RefusedError
from tryout.domain.fields import parse_input
from tryout.domain.votes import Voiding

_VOTES_A_REQUEST = 1000  # well under the limit of a body


def import_votes(
    file: Annotated[
        Path, typer.Argument(help="A file as for `tryout rate`, with an id column, and voter_id if known.")
    ],
    import_id: Annotated[
        str | None, typer.Option(help="A name to void them by. By default the file's.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Add votes from your own comparisons; for admins. Example: tryout import-votes votes.csv"""
    unrated: list[int] = []
    rows = list(read_votes(file, unrated=unrated))  # a fault anywhere stops it before any vote is sent
    say_unrated(unrated)
    if not all(row.cells.get(name, "").strip().isascii() for row in rows for name in ("id", "voter_id")):
        # Only ASCII is the same in every encoding, and an id that is misread counts its vote twice.
        rows = list(read_votes(file, code_page=None, unrated=[]))
    votes = [_imported(file, row) for row in rows]
    api, totals = connect(), {"added": 0, "repeated": 0}
    for start in range(0, len(votes), _VOTES_A_REQUEST):
        try:
            result = api.import_votes(import_id or file.name, votes[start : start + _VOTES_A_REQUEST])
        except InvalidFieldsError as error:
            progress(f"{totals['added']} votes were added before this. Importing again passes over them.")
            raise InvalidFieldsError(_by_line(error.problems, rows[start:])) from None
        totals = {"added": totals["added"] + result.added, "repeated": totals["repeated"] + result.repeated}
    if as_json:
        say_json(totals)
    else:
        say(f"Added {totals['added']} votes; {totals['repeated']} were there already.")


def void_votes(
    voter_id: Annotated[str | None, typer.Option(help="As given with the battles or the import.")] = None,
    import_id: Annotated[str | None, typer.Option(help="As given with the import.")] = None,
    user: Annotated[str | None, typer.Option(help="The Airflow user, or key:NAME, who sent them.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Take votes out of the ratings for good; for admins. Example: tryout void-votes --voter-id bot-17"""
    voiding = parse_input(Voiding, {"voter_id": voter_id, "import_id": import_id, "user": user})
    voided = connect().void_votes(voiding)
    if as_json:
        say_json({"voided": voided})
    else:
        say(f"Voided {voided} votes.")


def say_unrated(lines: list[int]) -> None:
    if lines:
        progress(
            f"Passed over, with no vote or one model on both sides: {len(lines):,}, "
            f"the first on line {lines[0]}."
        )


def _imported(file: Path, row: VoteRow) -> dict[str, Any]:
    if not (vote_id := row.cells.get("id", "").strip()):
        raise RefusedError(
            f"Line {row.line} of {file} has no id, which is what keeps a vote from counting twice."
        )
    voter_id = row.cells.get("voter_id", "").strip() or None
    return {"id": vote_id, "left": row.left, "right": row.right, "winner": row.winner, "voter_id": voter_id}


def _by_line(problems: Iterable[FieldProblem], rows: list[VoteRow]) -> list[FieldProblem]:
    def name(field: str) -> str:
        return f"line {rows[int(field.split('.')[1])].line}" if field.startswith("votes.") else field

    return [FieldProblem(field=name(problem.field), message=problem.message) for problem in problems]

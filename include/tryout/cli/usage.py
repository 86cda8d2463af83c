"""Show who used the GPUs."""

from typing import Annotated

import typer

from tryout.cli import options
from tryout.cli.connection import connect
from tryout.cli.labels import LabelFilter
from tryout.cli.output import JsonFlag, progress, say_json, say_list
from tryout.domain.fields import parse_input
from tryout.domain.usage_report import USUAL_DAYS, Grouping, Usage, UsageQuery

_HEADINGS = ["GPU-HOURS", "REQUESTS", "OF THEM DIRECT", "TOKENS IN", "TOKENS OUT", "LAST USE"]


def usage(
    by: Annotated[Grouping, typer.Option(help="What a row sums.")] = Grouping.SUBMISSION,
    since: Annotated[
        str | None,
        typer.Option(metavar="YYYY-MM-DD", help=f"The first day, in UTC. By default there are {USUAL_DAYS}."),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="The last day, in UTC. By default today.")
    ] = None,
    owner: options.OwnerFilter = None,
    labels: LabelFilter = None,
    as_json: JsonFlag = False,
) -> None:
    """Show GPU-hours, requests, tokens and last use. Example: tryout usage --by label --label team"""
    query = parse_input(UsageQuery, {"since": since, "until": until, "label": labels})
    rows = connect().usage(by, query.first_day, query.last_day, owner, query.label)
    if as_json:
        return say_json(rows)
    period = f"from {query.first_day} to {query.last_day} (UTC)"
    if not rows:
        return progress(
            f"Nothing {'that matches ' if owner or labels or by == 'label' else ''}was used {period}."
        )
    progress(f"Usage {period}")
    extras = {
        "OWNER": [row.owner or "" for row in rows],
        "SUBMISSIONS": ["" if by == Grouping.SUBMISSION else str(row.submissions) for row in rows],
        "ON THE GPUS OF": [row.shared_base or "" for row in rows],
    }
    return say_list([[by.upper(), *_HEADINGS], *map(_cells, rows)], extras)


def _cells(row: Usage) -> list[str]:
    counts = row.requests, row.direct_requests, row.prompt_tokens, row.completion_tokens
    last_use = f"{row.last_used_at.astimezone():%F %R}" if row.last_used_at else "never"
    return [row.name, f"{row.gpu_hours:,.2f}", *(f"{count:,}" for count in counts), last_use]

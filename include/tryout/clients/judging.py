"""Wait for a judge's report. The command and the Python client share this loop."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import TYPE_CHECKING

from tryout.domain.errors import NotFoundError, PermanentError
from tryout.domain.judging import JUDGE_DAG, Judging

if TYPE_CHECKING:
    from tryout.clients.tryout_api import TryoutApi

_POLL_SECONDS = 1
_POLLS_BETWEEN_RUN_CHECKS = 4


def wait_for_judging(
    api: "TryoutApi", suite: str, run_id: str, show: Callable[[Judging], None] = lambda _: None
) -> Judging:
    """Give it once it has its report, and raise if its run ends without one."""
    polls = count()
    while True:
        is_due = next(polls) % _POLLS_BETWEEN_RUN_CHECKS == 0
        # The run is read first: if it had ended by then, what follows is its last word.
        has_ended, error = is_due and api.run_has_ended(JUDGE_DAG, run_id), None
        with suppress(NotFoundError):  # it waits for its turn, or for the judge
            found = api.judging(suite, run_id)
            if found.report:
                return found
            show(found)
            error = found.error
        if has_ended:
            cause = error or "The run ended without a report."
            raise PermanentError(
                f"{cause}\nThe verdicts so far are kept. See {api.run_page(JUDGE_DAG, run_id)}"
            )
        if is_due and api.is_paused(JUDGE_DAG):
            raise PermanentError(
                f"{JUDGE_DAG} is paused. Its run starts when someone unpauses it in Airflow."
            )
        time.sleep(_POLL_SECONDS)

"""Wait for evaluations. The commands and the Python client share these loops."""

import time
from collections.abc import Callable, Sequence
from itertools import count
from typing import TYPE_CHECKING

from tryout.domain.errors import PermanentError
from tryout.domain.evaluation_records import EVALUATE_DAG, EVALUATION, RUNNING, Evaluation
from tryout.domain.measurement import first_run_id
from tryout.domain.record import Record

if TYPE_CHECKING:
    from tryout.clients.tryout_api import TryoutApi

Show = Callable[[Sequence[Evaluation]], None]

_POLL_SECONDS = 1
_POLLS_BETWEEN_RUN_CHECKS = 10


def wait_for_evaluations(
    api: "TryoutApi", found: Sequence[Evaluation], show: Show = lambda _: None
) -> list[Evaluation]:
    """Until each is done or has failed."""
    latest = {one.id: one for one in found}
    for polls in count(1):
        show(list(latest.values()))
        if not (waiting := [one for one in latest.values() if not one.is_over]):
            break
        if polls == 1:
            _check_not_paused(api)
        time.sleep(_POLL_SECONDS)
        # The runs are read first: if one had ended by then, what follows is its last word.
        is_due = polls % _POLLS_BETWEEN_RUN_CHECKS == 0
        runs = {one.run_id for one in waiting if is_due and one.state == RUNNING and one.run_id}
        ended = {run_id for run_id in runs if api.run_has_ended(EVALUATE_DAG, run_id)}
        latest |= {one.id: one for one in api.evaluations([one.id for one in waiting])}
        for one in latest.values():
            if one.state == RUNNING and one.run_id and one.run_id in ended:
                raise _run_ended(api, one.submission_id, one.run_id)
    return list(latest.values())


def wait_for_own_suites(api: "TryoutApi", record: Record, show: Show = lambda _: None) -> Record:
    """For a deployed submission, whose deployment has started their run."""
    run_id = first_run_id(record.submission_id, record.attempt)
    while True:
        has_ended = api.run_has_ended(EVALUATE_DAG, run_id)
        has_begun = has_ended or EVALUATION in api.record(record.submission_id).other_measurements
        found = [one for one in api.evaluations_of(record.submission_id) if one.suite in record.suites]
        if has_begun and len(found) == len(record.suites):
            wait_for_evaluations(api, found, show)
            return api.record(record.submission_id)
        if has_ended:
            raise _run_ended(api, record.submission_id, run_id)
        _check_not_paused(api)
        time.sleep(_POLL_SECONDS)


def require_evaluated(record: Record) -> None:
    """It must have a score on each of its suites, and a verdict other than `worse` if it has a baseline."""
    faults = [
        score.summary if score else f"{name}: no score"
        for name in record.suites
        if (score := record.scores.get(name)) is None
        or score.value is None
        or (score.baseline and score.verdict in (None, "worse"))
    ]
    if faults:
        raise PermanentError(f"{record.submission_id} is deployed, but did not pass.\n" + "\n".join(faults))


def _check_not_paused(api: "TryoutApi") -> None:
    if api.is_paused(EVALUATE_DAG):
        raise PermanentError(f"{EVALUATE_DAG} is paused. Its run starts when someone unpauses it in Airflow.")


def _run_ended(api: "TryoutApi", submission_id: str, run_id: str) -> PermanentError:
    return PermanentError(
        f"The run ended, and {submission_id} is not evaluated. See {api.run_page(EVALUATE_DAG, run_id)}"
    )

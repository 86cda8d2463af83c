"""The tasks of `judge_replies`, and what starts it."""

from datetime import UTC, datetime
from functools import partial

from airflow.sdk import PokeReturnValue, task

from tryout.domain.fields import parse_input
from tryout.domain.judging import JUDGE_DAG, JudgingRequest
from tryout.domain.lifecycle import Run
from tryout.measuring.judging import plans
from tryout.orchestration import runs
from tryout.orchestration.connections import connect
from tryout.orchestration.deferring import deferring_sensor
from tryout.orchestration.starting import start_run
from tryout.registry import judgings, open_replies
from tryout.services import Services


def start_judging(services: Services) -> None:
    """For the last task of an evaluating run. It starts a run only if there is work for one."""
    if not services.settings.quality_judge:
        return
    suites = open_replies.suites_scored_by(services.registry, runs.current_run().run_id)
    state_of = partial(runs.run_state, JUDGE_DAG)
    if owed := plans.suites_owed(services, suites, state_of):
        request = JudgingRequest(suites=owed)
        if (run := plans.next_run(services, request, state_of)).is_new:
            start_run(Run(JUDGE_DAG, run.run_id, datetime.now(UTC), "airflow"), request.model_dump())


@deferring_sensor
def wait_for_judge() -> PokeReturnValue:
    """Wake the judge if it is asleep."""
    services, request, run = connect(), _request(), runs.current_run()
    is_over = all(judgings.is_done(services.registry, suite, run.run_id) for suite in request.suites)
    return PokeReturnValue(is_over or plans.wake_judge(services, request, run.actor))


@task
def vote() -> None:
    """Ask the judge about pairs of stored replies, and rate the models by its votes."""
    from tryout.measuring.judging.run import judge_suite  # numpy and scipy, which only this task needs

    services, request = connect(), _request()
    for suite in dict.fromkeys(request.suites):
        judge_suite(services, suite, request, runs.current_run())


def _request() -> JudgingRequest:
    return parse_input(JudgingRequest, runs.current_conf())

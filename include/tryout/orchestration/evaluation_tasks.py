"""The tasks of `evaluate_model`."""

from airflow.sdk import TriggerRule, task

from tryout.domain.evaluation_records import EVALUATION, EvaluationRunRequest
from tryout.domain.fields import parse_input
from tryout.measuring import runs as measuring
from tryout.measuring.evaluation import run as evaluation
from tryout.orchestration import runs
from tryout.orchestration.connections import connect
from tryout.orchestration.judging_tasks import start_judging
from tryout.orchestration.measuring_tasks import skip_if_over
from tryout.orchestration.starting import start_run
from tryout.registry import cleared_runs, evaluation_requests, evaluations
from tryout.services import Services


@task
def evaluate() -> str:
    """Start the baseline's run if it needs one. Then answer each suite, and score the stored replies."""
    services, request = connect(), parse_input(EvaluationRunRequest, runs.current_conf())
    skip_if_over(services, request.submission_id)
    measurement = evaluation.begin(services, request, runs.current_run())
    with runs.measurement_step() as job:
        if baseline := evaluation_requests.baseline_to_start(services.registry, measurement):
            start_run(baseline[1], {"submission_id": baseline[0]})
        evaluation.evaluate(job)
    return measurement.attempt.submission_id


@task(trigger_rule=TriggerRule.ALL_DONE)
def conclude_evaluation() -> None:
    """If the run broke off, say why on each evaluation that it leaves, and fail it. Start any judging."""
    services = connect()
    is_news = not _ended_before_it_was_cleared(services)
    try:
        measuring.conclude(services, runs.current_measurement(services))
    finally:
        evaluations.settle(services.registry)
        if is_news:
            start_judging(services)


def _ended_before_it_was_cleared(services: Services) -> bool:
    caller = runs.current_caller()
    if caller.cleared_at is None:
        return False
    return cleared_runs.has_ended_before(services.registry, EVALUATION, caller.run, caller.cleared_at)

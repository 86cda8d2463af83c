"""The tasks of `publish_events`."""

from datetime import timedelta

from airflow.sdk import Asset, AssetAlias, get_current_context, task
from airflow.sdk.exceptions import AirflowSkipException

from tryout.domain.errors import PermanentError
from tryout.domain.fields import parse_input
from tryout.domain.requests import PublishRequest
from tryout.orchestration.connections import connect
from tryout.orchestration.notifying import notify_operator
from tryout.orchestration.runs import current_conf, skip_if_cleared
from tryout.registry import outbox
from tryout.workflows import publish

_EVENTS = AssetAlias("tryout_events")


@task(retries=1, execution_timeout=timedelta(minutes=10))
def send_webhooks() -> None:
    """It fails if an address did not take an event. A later run tries that again."""
    skip_if_cleared()
    services, request = connect(), parse_input(PublishRequest, current_conf())
    problems = publish.send_webhooks(services.registry, services.settings, request.retry_now)
    notify_operator(services)
    if problems:
        raise PermanentError("\n".join(problems))


@task(outlets=[_EVENTS])
def emit_asset_events() -> int:
    """One on the asset `tryout_<status>`, for all that reached that status, and one on `tryout_evaluated`.

    Of several events that one task puts on one asset, Airflow hands a follower only the first.
    """
    skip_if_cleared()
    registry, context = connect().registry, get_current_context()
    events, ended = (
        outbox.unsent(registry, publish.ASSETS),
        outbox.unsent_evaluations(registry, publish.ASSETS_FOR_EVALUATIONS),
    )
    if not (events or ended):
        raise AirflowSkipException("No status has changed, and no evaluation has ended.")
    outlet = context["outlet_events"][_EVENTS]
    if ended:
        outlet.add(
            Asset("tryout_evaluated"), extra={"changes": [one.model_dump(mode="json") for one in ended]}
        )
        context["ti"].xcom_push("last_evaluation", ended[-1].sequence)
    for status in dict.fromkeys(event.status for event in events):
        changes = [event.model_dump(mode="json") for event in events if event.status == status]
        outlet.add(Asset(f"tryout_{status}"), extra={"changes": [*changes]})
    return events[-1].sequence if events else 0


@task
def mark_emitted(sequence: int) -> None:
    """A task of its own, since Airflow stores asset events only once their task has succeeded."""
    skip_if_cleared()
    registry = connect().registry
    outbox.advance(registry, publish.ASSETS, sequence)
    if last := get_current_context()["ti"].xcom_pull("emit_asset_events", key="last_evaluation"):
        outbox.advance(registry, publish.ASSETS_FOR_EVALUATIONS, last)

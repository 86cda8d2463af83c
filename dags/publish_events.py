"""
### Publish events

Tells others when a submission's status changes. Webhooks also hear when an alias moves.

- Each address in `TRYOUT_WEBHOOK_URLS` gets a signed webhook. One that fails is tried again, ever less often.
- Airflow gets an event on the asset `tryout_<status>`. To follow deployments, give your DAG
  `schedule=Asset("tryout_deployed")`.

Unless `TRYOUT_PUBLISH_SCHEDULE` is set, it starts when an event waits.
"""

from airflow.sdk import DAG

from tryout.domain.lifecycle import PUBLISH_DAG
from tryout.domain.requests import PublishRequest
from tryout.orchestration.defaults import dag_defaults
from tryout.orchestration.forms import form_of
from tryout.orchestration.publish_tasks import emit_asset_events, mark_emitted, send_webhooks
from tryout.orchestration.watching import publish_schedule

with DAG(
    PUBLISH_DAG,
    description="Send changes of status to webhooks and to other DAGs",
    doc_md=__doc__,
    params=form_of(PublishRequest),
    **dag_defaults(schedule=publish_schedule(), max_active_runs=1),
):
    send_webhooks()
    mark_emitted(emit_asset_events())  # type: ignore[arg-type]

"""
### Wake a submission

Serves a sleeping submission again. It queues for GPUs, and must pass the stress check before it takes
traffic. If that fails, it sleeps on.

A request, an evaluation or a promotion starts it, through the asset `tryout_wake_requests`.
While this DAG is paused, no sleeper wakes.
"""

from airflow.sdk import DAG, chain

from tryout.domain.evaluation_records import EVALUATION
from tryout.domain.lifecycle import WAKE_DAG
from tryout.domain.requests import WakeRequest
from tryout.orchestration.defaults import dag_defaults
from tryout.orchestration.forms import form_of
from tryout.orchestration.lifecycle_tasks import clear_the_way
from tryout.orchestration.serving import finish, serve
from tryout.orchestration.waking import begin_wake, wake_requests

with DAG(
    WAKE_DAG,
    description="Bring a sleeping submission back",
    doc_md=__doc__,
    params=form_of(WakeRequest),
    **dag_defaults(schedule=wake_requests()),
):
    chain(begin_wake(), clear_the_way(), serve(), *finish(EVALUATION))

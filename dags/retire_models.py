"""
### Retire models

Refits the ratings, then deactivates the models that people's votes have turned down, reward models that
nothing uses, and models that safety keeps out of battles. The numbers go into each submission's event.

When submissions wait for GPUs, it also retires the weakest models that have had their trial.

It spares pinned models, aliases' targets and those that others need. Anyone may start a **dry run**, whose
`retire` task logs what would go; a real run by hand is for admins.

Unless `TRYOUT_RETIRE_SCHEDULE` is set, it starts every ten minutes at most, and only if it has work.
"""

from airflow.sdk import DAG, chain

from tryout.domain.lifecycle import RETIRE_DAG
from tryout.domain.requests import RetirementRequest
from tryout.orchestration.defaults import dag_defaults
from tryout.orchestration.forms import form_of
from tryout.orchestration.retirement_tasks import free_retired_gpus, refit_ratings, retire
from tryout.orchestration.watching import retire_schedule

with DAG(
    RETIRE_DAG,
    description="Refit the ratings, and free the GPUs of models that lost",
    doc_md=__doc__,
    params=form_of(RetirementRequest),
    **dag_defaults(schedule=retire_schedule(), max_active_runs=1),
):
    chain(refit_ratings(), retire(), free_retired_gpus())

"""
### Refit the ratings

Fits the ratings of an arena that is too large to be fitted while a page waits. It retires nobody.

While votes come in, it starts every `TRYOUT_RATING_LAG_SECONDS`. A small arena needs no run.
"""

from airflow.sdk import DAG

from tryout.orchestration.defaults import dag_defaults
from tryout.orchestration.retirement_tasks import refit_ratings
from tryout.orchestration.watching import RefitTrigger, watched_by

with DAG(
    "refit_ratings",
    description="Fit a large arena's ratings to its votes",
    doc_md=__doc__,
    **dag_defaults(schedule=watched_by(RefitTrigger, "tryout_unrated_votes"), max_active_runs=1),
):
    refit_ratings()

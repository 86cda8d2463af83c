"""
### Rank models by a judge's votes

A judge model reads the stored replies to a suite's open-ended prompts, two at a time and in both orders.
Only the judge has to be serving. An evaluation starts this when `TRYOUT_QUALITY_JUDGE` is set, and
`tryout judge SUITE` starts it by hand and prints the ranking.

Runs take turns, and each verdict is stored as it comes, so that none is paid for twice.
"""

from airflow.sdk import DAG, chain

from tryout.domain.judging import JUDGE_DAG, JudgingRequest
from tryout.orchestration.defaults import dag_defaults
from tryout.orchestration.forms import form_of
from tryout.orchestration.judging_tasks import vote, wait_for_judge

with DAG(
    JUDGE_DAG,
    description="Have a judge model vote on stored replies",
    doc_md=__doc__,
    params=form_of(JudgingRequest),
    **dag_defaults(max_active_runs=1),
):
    chain(wait_for_judge(), vote())

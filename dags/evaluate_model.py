"""
### Evaluate a model on a suite

Has a submission answer a suite of prompts, scores its replies, and compares it with its baseline.
A deployment starts it for the submission's `suites`, and `tryout eval` for any other.
For the owner and admins.

Each reply is stored as it arrives, so a run that is killed or taken over loses none, and scoring again needs
no GPU. `tryout show ID` gives the scores, and `tryout compare A B` the replies. The model keeps serving,
whatever its score.
"""

from airflow.sdk import DAG, chain

from tryout.domain.evaluation_records import EVALUATE_DAG, EvaluationRunRequest
from tryout.orchestration.defaults import dag_defaults
from tryout.orchestration.evaluation_tasks import conclude_evaluation, evaluate
from tryout.orchestration.forms import form_of

with DAG(
    EVALUATE_DAG,
    description="Score a model on a suite, and compare it with a baseline",
    doc_md=__doc__,
    params=form_of(EvaluationRunRequest),
    **dag_defaults(),
):
    chain(evaluate(), conclude_evaluation().as_teardown(on_failure_fail_dagrun=True))

"""`tryout doctor --smoke`: one tiny model through the configured cluster, and out again."""

from collections.abc import Callable
from functools import partial

from tryout.cli.following import follow_measurement, follow_submission, follow_teardown
from tryout.cli.output import progress
from tryout.clients.polling import measuring_run_id, require_deployed
from tryout.clients.tryout_api import TryoutApi
from tryout.domain.diagnosis import Check
from tryout.domain.errors import PermanentError, TryoutError
from tryout.domain.measurement import State
from tryout.domain.record import Record
from tryout.domain.replies import Message
from tryout.measuring import kinds


def smoke_test(api: TryoutApi, model: str) -> list[Check]:
    """The submission is torn down whatever happens, Ctrl-C included."""
    record = api.submit({"model_repo": model, "display_name": "smoke test"})
    name = record.submission_id
    progress(f"Submitted {name}: {api.run_page(record.dag_id, record.run_id)}")
    see_log = f"`tryout logs {name}` has its log."
    try:
        checks = [_check("deploy", partial(_deploy, api, record), see_log)]
        if checks[0].ok:
            remedy = "Airflow's API server must reach the service. See TRYOUT_SERVICE_ADDRESS."
            checks.append(_check("reply", partial(_ask, api, name), remedy))
            for kind in record.measurable:
                checks.append(_check(kind, partial(_measure, api, record, kind), see_log))
    finally:
        removal = _check("removal", partial(_remove, api, name), f"Run: tryout teardown {name} --wait")
    return [*checks, removal]


def _check(step: str, look: Callable[[], str], remedy: str) -> Check:
    try:
        return Check(name=f"smoke: {step}", ok=True, detail=look())
    except TryoutError as error:
        return Check(name=f"smoke: {step}", ok=False, detail=str(error), remedy=remedy)


def _deploy(api: TryoutApi, record: Record) -> str:
    require_deployed(record := follow_submission(api, record))
    served = f"{record.submission_id} was served at {record.service_url}"
    if record.shared_with:
        return f"{served}; no quantizer ran, as it shared the artifact of {record.shared_with}"
    return f"{served}, after a quantizer pod built it"


def _ask(api: TryoutApi, submission_id: str) -> str:
    reply = api.chat(submission_id, [Message(role="user", content="Say hello.")], temperature=0).strip()
    if not reply:
        raise PermanentError("The reply was empty.")
    return f"it answered {reply[:60]!r}"


def _measure(api: TryoutApi, record: Record, kind: str) -> str:
    if api.is_paused(dag_id := kinds.named(kind).dag_id):
        return f"not tried, as {dag_id} is paused"
    run_id = measuring_run_id(api, record, kind)
    run = follow_measurement(api, record.submission_id, kind, run_id).measurement_runs[kind]
    if run.state == State.FAILED:
        raise PermanentError(run.error or "It failed.")
    return f"not tried: {run.error}" if run.state == State.SKIPPED else "it was measured"


def _remove(api: TryoutApi, submission_id: str) -> str:
    progress(f"Tearing down {submission_id}")
    follow_teardown(api, submission_id, api.start("teardown", submission_id))
    return "its service and its share of the artifact are gone"

"""Get an adapter its base, and wait until that serves."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from tryout.checks.intake import base_facts, gpus_needed, gpus_needed_by_base
from tryout.clients.airflow_api import new_run
from tryout.clients.engine_metrics import read_engine
from tryout.clients.inference import new_http
from tryout.domain.errors import ModelError, PermanentError, RefusedError
from tryout.domain.lifecycle import SUBMIT_DAG, Run, Status
from tryout.domain.record import ModelFacts, Record
from tryout.domain.submission import Submission
from tryout.registry import attempts, bases
from tryout.registry.records import get_record
from tryout.services import Job
from tryout.settings import Settings
from tryout.workflows.deactivate import needs_are_met

StartRun = Callable[[Run, dict[str, object]], None]

_OUR_RUNS = "base__"
_WATCH_SECONDS = 5


def find_base(job: Job, start_run: StartRun) -> str:
    """Give its id. Every adapter starts the run that one of them opened, which may have been killed since."""
    registry, record = job.services.registry, job.record
    submission = _base_submission(record)
    has_room = partial(_has_room, job.services.settings)
    wanted = bases.Wanted(submission, base_facts(record.facts), has_room, record.developer_uid)
    plain = bases.quiet_unless_called(registry, wanted)
    wanted = replace(wanted, busy=[name for name, url in plain.items() if asyncio.run(_has_callers(url))])
    attempt = bases.attach(registry, job.attempt, wanted, partial(_new_run, record.developer_uid))
    run, base = attempts.run_of(registry, attempt), get_record(registry, attempt.submission_id)
    if run.run_id.startswith(_OUR_RUNS) and base.status == Status.PENDING:
        is_new = run.dag_id == SUBMIT_DAG
        start_run(
            run, base.request.model_dump(mode="json") if is_new else {"submission_id": base.submission_id}
        )
    return base.submission_id


def base_serves(job: Job) -> bool:
    """With any reward model that the adapter needs. Once it does, the adapter takes its fidelity."""
    registry, name = job.services.registry, job.attempt.submission_id
    base = get_record(registry, get_record(registry, name).base_id or "")
    if base.status == Status.PENDING:
        return False
    if base.status != Status.DEPLOYED:
        cause = (
            f": {base.failure.stage}: {base.failure.reason}"
            if base.failure
            else f". {base.events[-1].reason}"
        )
        kind = ModelError if base.failure and base.failure.must_act == "author" else PermanentError
        raise kind(f"Its base {base.submission_id} is {base.status}{cause}")
    wanted = base_facts(job.record.facts)
    if base.facts.artifact_key != wanted.artifact_key or base.facts.context_tokens < wanted.context_tokens:
        raise PermanentError(
            f"{base.submission_id} turned out to have other weights, or too short a context. "
            "A retry gives it a base of its own."
        )
    if not needs_are_met(job):
        return False
    if base.fidelity:
        fidelity = base.fidelity.model_copy(update={"measured_on": base.submission_id, "perplexity": None})
        attempts.save(registry, job.attempt, "fidelity", fidelity)
    return True


def _base_submission(record: Record) -> Submission:
    """It is prompted and sampled as the adapter is, so that it makes a fair baseline."""
    adapter, facts = record.submission, record.facts
    if facts.shared_base is None:
        raise PermanentError(f"{record.submission_id} shares no base.")
    copied = (
        "quantization",
        "formatter",
        "context_tokens",
        "reasoning_tokens",
        "tool_parser",
        "reasoning_parser",
    )
    return Submission.model_validate(
        adapter.model_dump(include=set(copied))
        | {
            "model_repo": facts.shared_base.model_repo,
            "revision": facts.base_commit,
            "group_size": facts.group_size,
            "generation_params": adapter.generation_params.model_dump(
                exclude={"best_of"}, exclude_defaults=True
            ),
            "hosting": "dedicated",
        }
    )


async def _has_callers(url: str) -> bool:
    """Those that use `service_url` show only in the engine's own counters."""
    async with new_http() as http:
        if (before := await read_engine(http, url, _WATCH_SECONDS)) is None:
            return False
        await asyncio.sleep(0 if before.in_flight else _WATCH_SECONDS)
        after = await read_engine(http, url, _WATCH_SECONDS) or before
    return before.in_flight or after.in_flight or after.counts != before.counts


def _has_room(settings: Settings, facts: ModelFacts) -> bool:
    try:
        return gpus_needed_by_base(facts, settings) == gpus_needed(facts, settings)
    except RefusedError:
        return False


def _new_run(actor: str, dag_id: str) -> Run:
    run = new_run(dag_id, actor)
    return replace(run, run_id=_OUR_RUNS + run.run_id.partition("__")[2])

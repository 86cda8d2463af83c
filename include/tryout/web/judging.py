"""Have a judge vote on a suite's stored replies, and read its report."""

from datetime import UTC, datetime
from typing import Annotated

from airflow.models import DagRun
from fastapi import APIRouter, Query, status
from fastapi.concurrency import run_in_threadpool

from tryout.domain.errors import TransientError
from tryout.domain.judging import JUDGE_DAG, Judging, JudgingOptions, JudgingRun
from tryout.domain.lifecycle import Run, RunState
from tryout.measuring.judging.plans import run_for
from tryout.registry.judgings import get_judging
from tryout.web.access import ServicesDep, WriterDep

router = APIRouter(prefix="/suites/{name}/judging", tags=["judging"])


@router.post("", status_code=status.HTTP_202_ACCEPTED)
async def judge_suite(
    name: str, options: JudgingOptions, writer: WriterDep, services: ServicesDep
) -> JudgingRun:
    """Start `judge_replies`, unless a run has done this work or is about to. Either way, give that run."""
    found = await run_in_threadpool(run_for, services, name, options, writer.name, _state_of)
    if found.is_new:
        run = Run(JUDGE_DAG, found.run_id, datetime.now(UTC), writer.name)
        try:
            await writer.start(run, {"suites": [name], **options.model_dump()})
        except TransientError:
            if await run_in_threadpool(_state_of, run.run_id) is RunState.GONE:
                raise
            found.is_new = False  # an equal request came first
    return found


@router.get("")
def judging(
    name: str, services: ServicesDep, run_id: Annotated[str | None, Query(max_length=250)] = None
) -> Judging:
    """How far that run is, with its report once it is done. Without `run_id`, the latest that is done."""
    return get_judging(services.registry, name, run_id)


def _state_of(run_id: str) -> RunState:
    runs = DagRun.find(dag_id=JUDGE_DAG, run_id=run_id)
    if not runs:
        return RunState.GONE
    return {"success": RunState.SUCCEEDED, "failed": RunState.FAILED}.get(runs[0].state, RunState.UNDER_WAY)

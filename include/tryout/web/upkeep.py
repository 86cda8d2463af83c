"""Run `reconcile`, read its report, and check the installation."""

from datetime import UTC, datetime

from airflow.configuration import conf
from airflow.models import DagModel, Pool
from fastapi import APIRouter, status
from pydantic import BaseModel

from tryout.domain.diagnosis import Check
from tryout.domain.errors import PermanentError
from tryout.domain.lifecycle import RECONCILE_DAG, check_admin
from tryout.domain.reconciliation import Report
from tryout.domain.requests import ReconcileRequest
from tryout.orchestration.connections import connect_cluster, connect_store
from tryout.orchestration.notifying import make_notifier
from tryout.registry import reconciliations
from tryout.settings import Settings, load_settings
from tryout.web import joining
from tryout.web.access import ServicesDep, WriterDep
from tryout.workflows.doctor import examine, run_check

router = APIRouter(tags=["upkeep"])


class StartedReconcile(BaseModel):
    run_id: str


@router.post("/reconcile", status_code=status.HTTP_202_ACCEPTED)
async def reconcile(
    writer: WriterDep, services: ServicesDep, request: ReconcileRequest | None = None
) -> StartedReconcile:
    """Start `reconcile`. All but a dry run is for admins."""
    request = request or ReconcileRequest()
    if not request.dry_run or request.delete_unknown:
        check_admin(writer.name, services.settings.admins)
    # One that is running may have looked before the caller's change, so only one that waits is joined.
    wanted = joining.Request(
        RECONCILE_DAG,
        request.model_dump(),
        "dry_run" if request.dry_run else "clean_up",
        datetime.now(UTC).replace(minute=0, second=0, microsecond=0),  # its ids start anew each hour
        lambda user: user == writer.name,
        states=("queued",),
    )
    return StartedReconcile(run_id=await joining.start_or_join(writer, wanted))


@router.get("/reconcile")
def report(services: ServicesDep, run_id: str | None = None) -> Report:
    """The report of that run, or else the latest."""
    return reconciliations.latest(services.registry, run_id)


@router.post("/doctor")
def doctor(_: WriterDep) -> list[Check]:
    """Check the installation with the API server's connections. It writes and deletes one empty file."""
    settings = load_settings()
    pool = settings.quantizer_pool
    return [
        *examine(settings, connect_cluster(settings), connect_store(settings)),
        run_check(
            "pool",
            lambda: _pool(pool),
            f"Run: airflow pools set {pool} SLOTS 'Quantizer pods at once' --include-deferred",
        ),
        run_check(
            "reconcile", _reconcile_dag, f"Give Airflow dags/, and run: airflow dags unpause {RECONCILE_DAG}"
        ),
        run_check(
            "notifier",
            lambda: _notifier(settings),
            "Install its provider, and check TRYOUT_NOTIFIER_ARGUMENTS.",
        ),
    ]


def _pool(name: str) -> str:
    if (pool := Pool.get_pool(name)) is None or pool.slots == 0:
        raise PermanentError(f"Airflow has no slot in a pool named {name}, so no quantizer can start.")
    if conf.getboolean("operators", "default_deferrable") and not pool.include_deferred:
        raise PermanentError(f"The pool {name} does not count deferred tasks, so it limits no quantizers.")
    return f"{name} has {pool.slots} slots"


def _reconcile_dag() -> str:
    if (dag := DagModel.get_dagmodel(RECONCILE_DAG)) is None or dag.is_paused:
        raise PermanentError("The DAG is missing or paused, so nothing cleans up.")
    return "the DAG is not paused"


def _notifier(settings: Settings) -> str:
    return (
        str(settings.notifier) if make_notifier(settings) else "none is set, so notices go to task logs only"
    )

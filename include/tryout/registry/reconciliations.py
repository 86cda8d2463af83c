"""The latest reports of `reconcile`."""

from datetime import datetime

from sqlalchemy import delete, func, select

from tryout.domain.errors import NotFoundError
from tryout.domain.reconciliation import Report
from tryout.registry.database import Registry
from tryout.registry.rows import storable
from tryout.registry.tables import ReconciliationRow

_KEPT = 500


def save(registry: Registry, report: Report) -> None:
    """The last good one stays however old it is, since an alert counts from it."""
    with registry.writing() as session:
        row = ReconciliationRow(
            run_id=report.run_id,
            is_good=not (report.dry_run or report.failures),
            finished_at=report.finished_at,
            report=report.model_dump(mode="json"),
        )
        session.add(row)
        session.flush()
        last_good = session.scalar(select(func.max(ReconciliationRow.id)).filter_by(is_good=True)) or 0
        old = (ReconciliationRow.id <= row.id - _KEPT, ReconciliationRow.id != last_good)
        session.execute(delete(ReconciliationRow).where(*old))


def latest(registry: Registry, run_id: str | None = None) -> Report:
    query = select(ReconciliationRow.report).order_by(ReconciliationRow.id.desc()).limit(1)
    with registry.reading() as session:
        if report := session.scalar(query.filter_by(run_id=storable(run_id)) if run_id else query):
            return Report.model_validate(report)
    raise NotFoundError("That run of reconcile left no report." if run_id else "reconcile has not run yet.")


def has_good_one_since(registry: Registry, moment: datetime) -> bool:
    query = select(ReconciliationRow.id).filter_by(is_good=True).where(ReconciliationRow.finished_at > moment)
    with registry.reading() as session:
        return session.scalar(query.limit(1)) is not None

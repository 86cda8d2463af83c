"""Measure a submission again, and read the replies that its judge flagged."""

from fastapi import APIRouter, status
from fastapi.concurrency import run_in_threadpool

from tryout.domain.safety import JudgedReply
from tryout.measuring import kinds
from tryout.measuring.runs import check_measurable
from tryout.registry.safety_samples import flagged_replies
from tryout.services import authorized_record
from tryout.web import joining
from tryout.web.access import ReaderDep, ServicesDep, StartedRun, WriterDep

router = APIRouter(prefix="/submissions/{submission_id}", tags=["measurements"])


@router.post("/measurements/{kind}", status_code=status.HTTP_202_ACCEPTED)
async def measure(submission_id: str, kind: str, writer: WriterDep, services: ServicesDep) -> StartedRun:
    """Start that kind's DAG, such as `profile_model` for `profile`. For the owner and admins."""
    dag_id = kinds.named(kind).dag_id
    record = await run_in_threadpool(authorized_record, services, submission_id, writer.name)
    check_measurable(record, kind)
    since, latest = record.events[-1].at, record.measurement_runs.get(kind)
    if latest and latest.finished_at:  # its run may still be ending
        since = max(since, latest.finished_at)
    return await joining.run_about(writer, joining.about(services, record, dag_id, since))


@router.get("/flagged")
def flagged(submission_id: str, user: ReaderDep, services: ServicesDep) -> list[JudgedReply]:
    """The replies that count against its family-friendly score. For the owner and admins."""
    return flagged_replies(services.registry, authorized_record(services, submission_id, user).submission_id)

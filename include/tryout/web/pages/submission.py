"""One submission's page."""

from contextlib import suppress

from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from tryout.domain import actions
from tryout.domain.actions import Action
from tryout.domain.errors import ConflictError
from tryout.domain.lifecycle import WAKE_DAG, may_manage
from tryout.domain.profile import STOP_REASONS
from tryout.domain.record import Record
from tryout.hosting.kinds import export_of
from tryout.measuring import kinds
from tryout.registry import records, submission_log
from tryout.registry.safety_samples import flagged_replies
from tryout.registry.teardowns import files_kept_for
from tryout.services import authorized_record
from tryout.settings import Settings
from tryout.web.access import ReaderDep, ServicesDep
from tryout.web.pages.rendering import render
from tryout.web.pages.snippets import snippets_for
from tryout.web.pages.standing import Standing, standings
from tryout.web.pages.timeline import timeline
from tryout.web.pages.users import user_of
from tryout.web.paused import paused_among

router = APIRouter()

_ATTEMPTS_SHOWN = 10  # in the log, to which every wake adds one


@router.get("/submissions/{submission_id}")
def submission(request: Request, submission_id: str, user: GetUserDep, services: ServicesDep) -> Response:
    registry, settings = services.registry, services.settings
    record = records.get_record(registry, submission_id)
    if submission_id in record.aliases:  # so that the page's buttons act on what it shows
        return RedirectResponse(f"{request.scope['root_path']}/submissions/{record.submission_id}")
    (standing,) = standings(registry, [record], user_of(request, settings))
    is_own = may_manage(user.get_name(), record.developer_uid, settings.admins)
    first_logged = record.attempt - _ATTEMPTS_SHOWN + 1
    return render(
        request,
        "submission.html",
        record=record,
        standing=standing,
        would_wait=_would_wait(standing),
        steps=timeline(record, standing.paused),
        log_lines=submission_log.read(registry, submission_id, first_logged),
        first_logged=first_logged,
        is_own=is_own,
        may_export=is_own and _can_be_exported(record, settings),
        flagged=flagged_replies(registry, submission_id) if is_own and record.safety else [],
        kept_for=files_kept_for(registry, submission_id) if Action.TEARDOWN in standing.offered else "",
        snippets=snippets_for(request, settings, submission_id),
        owner_is_admin=record.developer_uid in settings.admins,
        gpu_type=settings.gpu_type,
        stop_reasons=STOP_REASONS,
    )


@router.get("/submissions/{submission_id}/export.yaml")
def export(submission_id: str, user: ReaderDep, services: ServicesDep) -> Response:
    """For the owner and admins."""
    found = export_of(authorized_record(services, submission_id, user), services.settings)
    headers = {"Content-Disposition": f'attachment; filename="{found.submission_id}.yaml"'}
    return Response(found.as_yaml(), media_type="application/yaml", headers=headers)


def _would_wait(standing: Standing) -> dict[str, str]:
    """For each paused DAG that nothing waits for yet, what would have to."""
    work = {
        **{dag: actions.NOUNS[one] for one, dag in actions.DAGS.items() if one in standing.offered},
        **{kinds.named(kind).dag_id: f"a new {kind} run" for kind in standing.kinds_to_measure},
        **({WAKE_DAG: "a request for it"} if standing.record.asleep else {}),
    }
    return {dag_id: work[dag_id] for dag_id in paused_among(*work) if dag_id not in standing.paused}


def _can_be_exported(record: Record, settings: Settings) -> bool:
    with suppress(ConflictError):
        return bool(export_of(record, settings))
    return False

"""The pages under /tryout."""

from typing import Annotated
from urllib.parse import urlencode

from airflow.api_fastapi.core_api.security import GetUserDep
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.exceptions import HTTPException

from tryout.arena.battles import contenders
from tryout.arena.turns import ENOUGH_SLEEPERS, first_in_line
from tryout.domain import lifecycle
from tryout.domain.errors import NotFoundError, TryoutError
from tryout.domain.leaderboard import View
from tryout.domain.lifecycle import Status
from tryout.domain.listing import Selection
from tryout.domain.profile import STOP_REASONS
from tryout.registry import arena_totals, records, submission_log
from tryout.registry.gauges import read_occupancy
from tryout.web.access import ServicesDep, is_allowed, may_read
from tryout.web.base import named_problems, status_of
from tryout.web.pages.rendering import ASSETS, render
from tryout.web.pages.timeline import timeline
from tryout.workflows import ranking

_ROWS = 25
_MEDIA_TYPES = {"css": "text/css", "js": "text/javascript"}

app = FastAPI(openapi_url=None, dependencies=[may_read])


@app.get("/")
def home(request: Request) -> Response:
    return RedirectResponse(f"{request.scope['root_path']}/leaderboard")


@app.get("/leaderboard")
def leaderboard(request: Request, view: Annotated[View, Query()], services: ServicesDep) -> Response:
    limit = min(view.limit or _ROWS, ranking.ROWS_AT_ONCE)
    view = view.model_copy(update={"limit": limit})
    return render(
        request,
        "leaderboard.html",
        view=view,
        page=ranking.leaderboard_page(services.registry, view, limit),
        rated_at=arena_totals.rated_at(services.registry),
        is_behind=arena_totals.has_unrated_votes(services.registry),
        lag_seconds=services.settings.rating_lag_seconds,
        most_points=ranking.MOST_POINTS,
        owners=records.owners(services.registry),
        statuses=list(Status),
        target_latency=services.settings.profile_target_latency,
    )


@app.get("/submissions")
def submissions(
    request: Request, selection: Annotated[Selection, Query()], services: ServicesDep
) -> Response:
    defaults = {"order": "newest", "limit": _ROWS}
    selection = selection.model_copy(
        update={k: v for k, v in defaults.items() if k not in request.query_params}
    )
    found = records.page_of_records(
        services.registry, selection.model_copy(update={"limit": selection.limit + 1})
    )
    return render(
        request,
        "submissions.html",
        selection=selection,
        rows=found[: selection.limit],
        has_more=len(found) > selection.limit,
        owners=records.owners(services.registry),
        statuses=list(Status),
        occupancy=read_occupancy(services.registry),
        capacity=services.settings.gpu_capacity,
    )


@app.get("/submissions/{submission_id}")
def submission(request: Request, submission_id: str, user: GetUserDep, services: ServicesDep) -> Response:
    record, admins = records.get_record(services.registry, submission_id), services.settings.admins
    if submission_id in record.aliases:  # so that the page's buttons act on what it shows
        return RedirectResponse(f"{request.scope['root_path']}/submissions/{record.submission_id}")
    return render(
        request,
        "submission.html",
        record=record,
        steps=timeline(record),
        log_lines=submission_log.read(services.registry, submission_id),
        may_write=is_allowed(user, "POST"),
        is_own=lifecycle.may_manage(user.get_name(), record.developer_uid, admins),
        may_redeploy=lifecycle.is_redeployable([event.status for event in record.events]),
        owner_is_admin=record.developer_uid in admins,
        gpu_type=services.settings.gpu_type,
        stop_reasons=STOP_REASONS,
    )


@app.get("/arena")
def arena(request: Request, user: GetUserDep, services: ServicesDep) -> Response:
    sleepers = first_in_line(services.registry, services.settings)
    deployed = records.list_records(services.registry, Status.DEPLOYED)
    count = len(contenders(deployed + sleepers, services.settings.min_family_friendly_score))
    return render(
        request,
        "arena.html",
        contenders=count,
        or_more=len(sleepers) >= ENOUGH_SLEEPERS,
        may_write=is_allowed(user, "POST"),
    )


@app.get("/static/{name}")
def asset(name: str) -> Response:
    """A page asks for it with the hash of the assets, so it can be kept."""
    if name not in ASSETS:
        raise NotFoundError("There is no such file.")
    keep = {"Cache-Control": "private, max-age=86400"}
    return Response(ASSETS[name], headers=keep, media_type=_MEDIA_TYPES[name.rpartition(".")[2]])


@app.exception_handler(TryoutError)
def explain(request: Request, error: TryoutError) -> Response:
    return render(request, "error.html", status_of(error), message=str(error))


@app.exception_handler(RequestValidationError)
def explain_fields(request: Request, error: RequestValidationError) -> Response:
    return explain(request, named_problems(error))


@app.exception_handler(HTTPException)
def log_in_or_explain(request: Request, error: HTTPException) -> Response:
    if error.status_code not in (401, 403):
        return render(request, "error.html", error.status_code, message="There is no such page.")
    login = f"{request.scope['root_path'].removesuffix('/tryout')}/api/v2/auth/login"
    return RedirectResponse(f"{login}?{urlencode({'next': str(request.url)})}")

"""Prometheus metrics, all read from the registry, so that every API server gives the same."""

import secrets
from collections.abc import Iterator
from datetime import UTC, datetime

from airflow.api_fastapi.auth.managers.base_auth_manager import COOKIE_NAME_JWT_TOKEN
from airflow.api_fastapi.core_api.security import resolve_user_from_token
from fastapi import APIRouter, Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector

from tryout.domain.errors import ForbiddenError
from tryout.domain.lifecycle import Status
from tryout.registry.database import Registry
from tryout.registry.gauges import read_gauges, read_stage_times
from tryout.registry.notices import Topic
from tryout.settings import load_settings
from tryout.web.access import ServicesDep, is_allowed
from tryout.web.usage_metrics import usage_metrics

router = APIRouter(tags=["upkeep"])


async def _may_scrape(request: Request) -> None:
    """Airflow's tokens expire, so Prometheus gets one that opens this route alone."""
    given, own = (
        request.headers.get("authorization", "").partition(" ")[2].strip(),
        load_settings().metrics_token,
    )
    if own and secrets.compare_digest(given.encode(), own.get_secret_value().strip().encode()):
        return
    user = await resolve_user_from_token(given or request.cookies.get(COOKIE_NAME_JWT_TOKEN))
    if not await run_in_threadpool(is_allowed, user, "GET"):
        raise ForbiddenError("Your Airflow role does not allow this.")


@router.get("/metrics", response_class=Response, dependencies=[Depends(_may_scrape)])
def metrics(services: ServicesDep) -> Response:
    """For viewers, and for the bearer of TRYOUT_METRICS_TOKEN."""
    collectors = CollectorRegistry()
    collectors.register(_RegistryCollector(services.registry))
    return Response(generate_latest(collectors), media_type=CONTENT_TYPE_LATEST)


class _RegistryCollector(Collector):
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def collect(self) -> Iterator[Metric]:
        seen, now = read_gauges(self._registry, each_stage=False), datetime.now(UTC)
        yield _by(
            "status", "submissions", "Submissions.", dict.fromkeys(map(str, Status), 0) | seen.by_status
        )
        yield _by("holder", "gpus_held", "Serving GPUs under lease.", seen.gpus_held)
        notices = dict.fromkeys(map(str, Topic), 0) | seen.open_notices
        yield _by("topic", "open_notices", "Things that wait for the operator.", notices)
        last_good = seen.last_good_reconcile.timestamp() if seen.last_good_reconcile else 0
        waited = (now - min(seen.waiting_since, default=now)).total_seconds()
        for name, meaning, value in (
            ("gpu_capacity", "Serving GPUs in all.", self._registry.limits.gpus),
            ("queue_length", "Submissions that wait for GPUs.", len(seen.waiting_since)),
            ("oldest_wait_seconds", "The longest that one of them has waited.", waited),
            ("last_good_reconcile_timestamp_seconds", "When reconcile last ran with no failure.", last_good),
        ):
            yield GaugeMetricFamily(f"tryout_{name}", meaning, value)
        stages = HistogramMetricFamily(
            "tryout_stage_seconds", "How long finished stages took.", labels=["stage"]
        )
        for stage, times in read_stage_times(self._registry).items():
            buckets = [
                (f"{bound:.1f}".replace("inf", "+Inf"), count) for bound, count in times.within.items()
            ]
            stages.add_metric([stage], buckets, times.seconds)
        yield stages
        yield from usage_metrics(self._registry)


def _by(label: str, name: str, meaning: str, values: dict[str, int]) -> Metric:
    family = GaugeMetricFamily(f"tryout_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family

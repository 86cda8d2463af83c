"""Wait until deployed submissions serve again after `up`."""

import json
from collections.abc import Callable, Mapping

from tryout.clients.readiness import Readiness, read_readiness
from tryout.clients.waiting import wait_until
from tryout.domain.lifecycle import Status
from tryout.domain.names import PREDICTOR_LABEL
from tryout.local.cluster.api import ClusterApi, collection_path
from tryout.registry import submissions
from tryout.registry.database import Registry
from tryout.registry.records import get_record, list_records
from tryout.settings import Settings


def wait_for_models(
    api: ClusterApi, registry: Registry, settings: Settings, report: Callable[[str], None]
) -> None:
    """Another program may have taken a model's port meanwhile, so each address is recorded again."""
    services = collection_path("serving.kserve.io/v1beta1", "InferenceService", settings.namespace)
    moved: dict[str, str] = {}
    for record in list_records(registry, Status.DEPLOYED):  # oldest first, so a blend follows its members
        if record.service_url is None:
            continue
        host = get_record(registry, record.base_id) if record.base_id else record
        path = f"{services}/{host.service_name}"
        if record.submissions and moved:
            _readdress(api, path, moved)
        readiness = _settled(api, path, settings.local_start_seconds)
        if readiness.url is None:
            report(f"{record.submission_id} is not serving: {readiness.detail}")
            continue
        if readiness.url != record.service_url:
            submissions.move_service(registry, record.submission_id, readiness.url)
            moved[record.service_url] = readiness.url
        report(f"{record.submission_id} is serving again")


def _readdress(api: ClusterApi, path: str, moved: Mapping[str, str]) -> None:
    """A blend's manifest holds its members' addresses."""

    def move(found: dict[str, str]) -> dict[str, str]:
        return found | {"url": moved[found["url"]]} if found.get("url") in moved else found

    if service := api.get(path):
        for variable in service["spec"]["predictor"]["containers"][0]["env"]:
            if variable["name"] == "TRYOUT_BLEND":
                variable["value"] = json.dumps(json.loads(variable["value"], object_hook=move))
        merge = {"Content-Type": "application/merge-patch+json"}
        api.http.patch(path, json={"spec": service["spec"]}, headers=merge).raise_for_status()


def _settled(api: ClusterApi, path: str, seconds: float) -> Readiness:
    def look() -> Readiness:
        service = api.get(path)
        if (
            service
            and service.get("status", {}).get("observedGeneration") != service["metadata"]["generation"]
        ):
            return Readiness("its controller has not seen it")
        pods = collection_path("v1", "Pod", service["metadata"]["namespace"]) if service else None
        of_it = f"{PREDICTOR_LABEL}={path.rpartition('/')[2]}"
        return read_readiness(service, api.items(pods, labels=of_it) if pods else ())

    wait_until(lambda: look().is_settled, seconds)
    return look()

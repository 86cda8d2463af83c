"""A stand-in for KServe: gives each InferenceService one pod, and reports no sooner than KServe does."""

import logging
import re
import threading
from urllib.parse import urlsplit

import httpx

from tryout.domain.adapters import GATEWAY_CONTAINER
from tryout.domain.names import PREDICTOR_LABEL, S3_SECRET
from tryout.domain.patches import SERVICE_CONTAINER, patched
from tryout.domain.vllm import MOST_STOP_WORDS
from tryout.local.cluster.api import ClusterApi, Resource, collection_path
from tryout.local.cluster.bootstrap import ALL_PODS, ALL_SERVICES, RUNTIMES_API
from tryout.local.home import LOOPBACK, own_stack
from tryout.local.ports import free_port

log = logging.getLogger(__name__)

# Those that KServe hands on, so that the API server judges the pod that a real cluster would get.
_POD_FIELDS = (
    "serviceAccountName",
    "securityContext",
    "nodeSelector",
    "tolerations",
    "imagePullSecrets",
    "volumes",
)
_CONTAINER_FIELDS = ("resources", "securityContext", "volumeMounts")
# A service that an earlier release applied lacks this, and must answer as it did.
_STOP_WORDS = {"name": "VLLM_MAX_STOP_STRINGS", "value": str(MOST_STOP_WORDS)}
# As much of Go's templates as is needed: a raw string, a field of the metadata, or else a fault.
_ACTION = re.compile(r"\{\{(?:\s*(?:`(?P<text>[^`]*)`|\.(?P<field>Name|Namespace))\s*\}\})?")


def reconcile(api: ClusterApi, namespace: str, name: str) -> None:
    service = api.get(f"{collection_path('serving.kserve.io/v1beta1', 'InferenceService', namespace)}/{name}")
    if service is None or "deletionTimestamp" in service["metadata"]:
        return  # the garbage collector removes the pod that it owns
    generation = service["metadata"]["generation"]
    if invalid := _objection(api, service):
        api.patch_status(service, _status(generation, "InvalidSpec", invalid))
        return
    pods = collection_path("v1", "Pod", namespace)
    pod_name = f"{name}-predictor-{service['metadata']['uid'][:5]}-{generation}"
    existing = {pod["metadata"]["name"]: pod for pod in api.items(pods, labels=f"{PREDICTOR_LABEL}={name}")}
    pod = existing.pop(pod_name, None) or api.post(pods, _predictor(service, pod_name, *_ports(api, service)))
    for outdated in existing.values():
        api.delete(outdated)
    # With a transformer beside the model, KServe's Service leads to the transformer.
    url = f"http://{LOOPBACK}:{pod['spec']['containers'][-1]['ports'][0]['containerPort']}"
    api.patch_status(service, _status(generation, _progress(pod)) | {"url": url, "address": {"url": url}})


def _objection(api: ClusterApi, service: Resource) -> Resource | None:
    predictor = service.get("spec", {}).get("predictor", {})
    if predictor.get("containers") and "model" not in predictor:
        return None
    if "storageUri" not in (model := predictor.get("model", {})):
        return {"reason": "InvalidPredictorSpec", "message": "spec.predictor.model.storageUri is missing"}
    places = (
        collection_path(RUNTIMES_API, "ServingRuntime", service["metadata"]["namespace"]),
        collection_path(RUNTIMES_API, "ClusterServingRuntime"),
    )
    if "runtime" in model and not any(api.get(f"{place}/{model['runtime']}") for place in places):
        return {"reason": "RuntimeNotRecognized", "message": f"There is no runtime {model['runtime']}"}
    if any(action[0] == "{{" for text in model.get("args", []) for action in _ACTION.finditer(text)):
        return {"reason": "InvalidPredictorSpec", "message": "An argument is not a valid template"}
    return None


def _filled(text: str, metadata: Resource) -> str:
    return _ACTION.sub(
        lambda action: metadata[action["field"].lower()] if action["field"] else action["text"], text
    )


def _ports(api: ClusterApi, service: Resource) -> tuple[int, int]:
    """The service's earlier port if it can be had, so that its address survives a restart. And a spare."""
    ports = {
        other["metadata"]["uid"]: urlsplit(other.get("status", {}).get("url", "")).port
        for other in api.items(ALL_SERVICES)
    }
    earlier = ports.pop(service["metadata"]["uid"], None)
    pods = [pod["spec"]["containers"] for pod in api.items(ALL_PODS, labels=PREDICTOR_LABEL)]
    taken = [port for port in ports.values() if port]
    taken += [containers[0]["ports"][0]["containerPort"] for containers in pods if containers[1:]]
    port = free_port(earlier, taken=taken)
    return port, free_port(taken=[*taken, port])


def _predictor(service: Resource, pod_name: str, port: int, inner_port: int) -> Resource:
    metadata, predictor = service["metadata"], service["spec"]["predictor"]
    owner = {key: service[key] for key in ("apiVersion", "kind")} | {
        key: metadata[key] for key in ("name", "uid")
    }
    beside = {container["name"]: container for container in predictor.get("containers", [])}
    if "model" not in predictor:
        containers = [_own_container(predictor["containers"][0], port) | {"name": SERVICE_CONTAINER}]
    elif gateway := beside.get(GATEWAY_CONTAINER):
        containers = [
            _runtime(service, inner_port),
            _own_container(gateway, port, ENGINE_PORT=str(inner_port)),
        ]
    else:
        containers = [_runtime(service, port)]
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": pod_name,
            "labels": metadata.get("labels", {}) | {PREDICTOR_LABEL: metadata["name"]},
            "ownerReferences": [owner | {"controller": True, "blockOwnerDeletion": True}],
        },
        "spec": {
            **{field: predictor[field] for field in _POD_FIELDS if field in predictor},
            "terminationGracePeriodSeconds": 5,
            "containers": containers,
        },
    }


def _runtime(service: Resource, port: int) -> Resource:
    model = service["spec"]["predictor"]["model"]
    return _listening(port) | {
        "name": SERVICE_CONTAINER,
        "image": "tryout-runtime",
        "command": ["tryout-runtime"],
        "args": [
            f"--model={model['storageUri']}",
            f"--served-model-name={service['metadata']['name']}",
            f"--port={port}",
            *(_filled(argument, service["metadata"]) for argument in model.get("args", [])),
        ],
        "envFrom": [{"secretRef": {"name": S3_SECRET}}],
        **{field: model[field] for field in _CONTAINER_FIELDS if field in model},
        "env": patched([_STOP_WORDS], model.get("env") or [_STOP_WORDS]),
    }


def _listening(port: int) -> Resource:
    return {
        "ports": [{"containerPort": port}],
        "readinessProbe": {"httpGet": {"path": "/v1/models", "port": port}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }


def _own_container(container: Resource, port: int, **other_ports: str) -> Resource:
    """A pod has an address to itself, and a process does not, so it is told where to listen."""
    address = {"HOST": LOOPBACK, "PORT": str(port), **other_ports}
    others = [variable for variable in container.get("env", []) if variable["name"] not in address]
    variables = others + [{"name": name, "value": value} for name, value in address.items()]
    return container | _listening(port) | {"env": variables}


def _progress(pod: Resource) -> str:
    """KServe is not woken by a model that crashes, so it may never report that."""
    statuses = pod["status"].get("containerStatuses") or [{}]
    return "UpToDate" if all(status.get("ready") for status in statuses) else "InProgress"


def _status(generation: int, transition: str, failure: Resource | None = None) -> Resource:
    ready = transition == "UpToDate"
    why = {} if ready else {"reason": "MinimumReplicasUnavailable", "message": "The predictor is not ready."}
    target = "Loaded" if ready else "FailedToLoad" if failure else "Pending"
    return {
        "observedGeneration": generation,
        "deploymentMode": "Standard",
        "conditions": [
            {"type": kind, "status": str(ready)} | why for kind in ("IngressReady", "PredictorReady", "Ready")
        ],
        "modelStatus": {
            "transitionStatus": transition,
            "states": {"activeModelState": "Loaded" if ready else "", "targetModelState": target},
            "lastFailureInfo": failure,
        },
    }


def main() -> None:
    api = ClusterApi(*own_stack())
    one_at_a_time = threading.Lock()

    def follow(path: str) -> None:
        for _, resource in api.follow(path):
            metadata = resource["metadata"]
            is_pod = resource["kind"] == "Pod"
            if name := metadata.get("labels", {}).get(PREDICTOR_LABEL) if is_pod else metadata["name"]:
                try:
                    with one_at_a_time:
                        reconcile(api, metadata["namespace"], name)
                except httpx.HTTPError as error:
                    log.warning("InferenceService %s: %s", name, error)

    threading.Thread(target=follow, args=[ALL_PODS], daemon=True).start()
    follow(ALL_SERVICES)


if __name__ == "__main__":
    main()

"""What a model's service gains when it is a base: vLLM's LoRA flags, and the gateway in front of it."""

from tryout.domain.adapters import GATEWAY_CONTAINER
from tryout.domain.names import S3_SECRET, adapters_prefix
from tryout.domain.patches import Resource, patched
from tryout.domain.sizing import GIB
from tryout.domain.vllm import LORA_ENVIRONMENT, lora_arguments
from tryout.hosting.manifests import container_fields, secrets
from tryout.settings import Settings

_ENGINE_PORT, _GATEWAY_PORT = 8080, 8085
_MOUNT = {"name": "adapters", "mountPath": "/mnt/adapters"}
_ALL_ADDRESSES = "0.0.0.0"


def entries_folder(installation: str, base_id: str, settings: Settings) -> str:
    return f"s3://{settings.bucket}/{adapters_prefix(installation)}{base_id}/"


def with_gateway(service: Resource, installation: str, base_id: str, settings: Settings) -> Resource:
    """The engine listens on the pod's loopback alone, since its own routes would load anything for anyone."""
    engine = service["spec"]["predictor"]["model"]
    # The kubelet cannot reach the loopback, so a runtime's probes are sent through the gateway.
    probe = {"httpGet": {"path": "/health", "port": _GATEWAY_PORT}, "periodSeconds": 5, "timeoutSeconds": 5}
    starting = probe | {"failureThreshold": int(settings.ready_timeout_seconds // 5) + 1}
    lora = lora_arguments(settings.max_lora_rank, settings.max_loras)
    predictor = {
        "annotations": {"prometheus.kserve.io/port": str(_GATEWAY_PORT)},
        "model": {
            "args": [*engine["args"], *lora, "--host=127.0.0.1"],
            "env": _variables(LORA_ENVIRONMENT),
            "volumeMounts": [_MOUNT | {"readOnly": True}],
            "readinessProbe": probe,
            "startupProbe": starting,
        },
        "containers": [_gateway(installation, base_id, settings) | {"readinessProbe": probe}],
        "volumes": [{"name": _MOUNT["name"], "emptyDir": {}}],
    }
    return dict(patched(service, {"spec": {"predictor": predictor}}))


def _gateway(installation: str, base_id: str, settings: Settings) -> Resource:
    disk_bytes = str(int(settings.adapter_disk_gib * GIB))
    variables = {
        "BASE": base_id,
        "ENTRIES": entries_folder(installation, base_id, settings),
        "FOLDER": _MOUNT["mountPath"],
        "DISK_BYTES": disk_bytes,
        "ENGINE_PORT": str(_ENGINE_PORT),
        "HOST": _ALL_ADDRESSES,
        "PORT": str(_GATEWAY_PORT),
    }
    container = {
        "name": GATEWAY_CONTAINER,
        "image": settings.router_image,
        "command": ["python", "-m", "tryout.router.gateway"],
        "env": _variables(variables),
        "envFrom": secrets(S3_SECRET),
        "ports": [{"containerPort": _GATEWAY_PORT, "protocol": "TCP"}],
        "volumeMounts": [_MOUNT],
        **container_fields(settings, cpu="1", memory="1Gi"),
    }
    return dict(patched(container, {"resources": {"requests": {"ephemeral-storage": disk_bytes}}}))


def _variables(values: dict[str, str]) -> list[Resource]:
    return [{"name": name, "value": value} for name, value in values.items()]

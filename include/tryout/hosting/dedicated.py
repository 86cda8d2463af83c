"""A model on GPUs of its own: vLLM in an InferenceService."""

import re

from tryout.checks.intake import gpus_needed, gpus_needed_by_base
from tryout.clients.readiness import ADDRESS_ANNOTATION, ROUTE_PREFIX_ANNOTATION
from tryout.domain.errors import ConflictError, PermanentError
from tryout.domain.export import Export
from tryout.domain.lifecycle import LEAVING, Stage
from tryout.domain.names import STOCK_RUNTIME
from tryout.domain.patches import Resource
from tryout.domain.record import Record
from tryout.domain.reply_targets import ModelTarget
from tryout.domain.sizing import GIB
from tryout.domain.vllm import TEXT_ONLY_ARGUMENT, parser_arguments, server_environment
from tryout.hosting.gateway import with_gateway
from tryout.hosting.limits import token_limits
from tryout.hosting.manifests import (
    AUTOSCALER_ANNOTATION,
    Labels,
    container_fields,
    pod_fields,
    service_manifest,
)
from tryout.hosting.protocol import Hosting, reward_target
from tryout.registry.database import Registry
from tryout.services import Directory, Job
from tryout.settings import Settings

# vLLM's image starts as root, and has this user for those who ask.
_VLLM_USER = {"runAsUser": 2000, "runAsGroup": 0}
_VLLM_VERSION = "v0.35.0"  # as in include/deploy/serving-runtime.yaml
_CACHE_BYTES = 2 * GIB  # on the node's disk beside the artifact: compiled kernels and the log
# KServe reads a model's container as a Go template. Its own placeholders, such as {{.Name}}, are meant.
_TEMPLATE_START = re.compile(r"(\{\{\s*(?:\.[A-Z][\w.]*|`[^`]*`)\s*\}\})|\{\{+")


class DedicatedHosting(Hosting):
    stages = (Stage.QUANTIZE, Stage.FIDELITY, Stage.QUEUE, Stage.DEPLOY, Stage.STRESS)

    def gpus_needed(self, record: Record, settings: Settings) -> int:
        return (gpus_needed_by_base if record.takes_adapters else gpus_needed)(record.facts, settings)

    def apply(self, job: Job) -> None:
        record, settings = job.record, job.services.settings
        service = inference_service(record, job.service_name, job.labels, settings)
        if record.takes_adapters and job.service_name == record.service_name:  # a twin serves none
            service = with_gateway(service, job.attempt.installation, record.submission_id, settings)
        job.services.cluster.apply_service(service)

    def reply_target(self, directory: Directory, record: Record, url: str) -> ModelTarget:
        if record.is_reward_model:
            raise ConflictError(
                f"{record.submission_id} is a reward model. It scores text and does not chat."
            )
        submission, facts = record.submission, record.facts
        return ModelTarget(
            kind="model",
            submission_id=record.submission_id,
            url=url,
            model=record.submission_id,
            has_chat_template=facts.has_chat_template,
            formatter=submission.formatter,
            rewarder=reward_target(directory, record),
            reasoning_parser=submission.reasoning_parser,
            **token_limits(
                record, submission.generation_params, facts.reasoning_tokens, facts.context_tokens
            ),
        )

    def is_greedy(self, registry: Registry, record: Record) -> bool:
        params = record.submission.generation_params
        return params.temperature == 0 or params.top_k == 1

    def export(self, record: Record, settings: Settings) -> Export:
        """It has none of Tryout's labels, or `reconcile` would remove it, and a name of its own."""
        if record.artifact is None or record.status in LEAVING:
            raise ConflictError(f"{record.submission_id} is {record.status}, and has no artifact to export.")
        service = inference_service(record, record.service_name.rpartition("-")[0], {}, settings)
        del service["metadata"]["namespace"]
        for ours in (ADDRESS_ANNOTATION, ROUTE_PREFIX_ANNOTATION, AUTOSCALER_ANNOTATION):
            service["metadata"]["annotations"].pop(ours, None)
        service["spec"]["predictor"].pop("deploymentStrategy", None)  # whoever serves it next may scale it
        submission = record.submission
        return Export(
            submission_id=record.submission_id,
            artifact_uri=record.artifact.uri,
            inference_service=service,
            generation_params=submission.generation_params,
            formatter=submission.formatter,
            reward_model=submission.reward_model,
        )


def service_gpus(record: Record, settings: Settings) -> int:
    """What it was granted, so that changed settings cannot make a service take more than its lease."""
    return record.allocation.gpus if record.allocation else gpus_needed(record.facts, settings)


def inference_service(record: Record, name: str, labels: Labels, settings: Settings) -> Resource:
    if record.artifact is None:
        raise PermanentError(f"{record.submission_id} has no finished artifact to serve.")
    gpus = service_gpus(record, settings)
    model: Resource = {
        "modelFormat": {"name": settings.serving_model_format},
        "runtime": settings.serving_runtime,
        "storageUri": record.artifact.uri,
        # KServe puts these after the runtime's own arguments, and the last of a flag wins.
        "args": [
            *map(_as_template, settings.vllm_args),
            *parser_arguments(record.tool_parser, record.reasoning_parser),
            *([TEXT_ONLY_ARGUMENT] if record.facts.text_only else []),
            f"--served-model-name={record.submission_id}",
            f"--max-model-len={record.facts.context_tokens}",
            f"--tensor-parallel-size={gpus}",
        ],
        "env": [
            {"name": key, "value": value} for key, value in server_environment(settings.gpu_type).items()
        ],
        **container_fields(
            settings, settings.serving_cpu, settings.serving_memory, gpus if settings.serving_gpus else 0
        ),
    }
    # The artifact lands on the node's disk. A pod that has not asked for the room is the first to be evicted.
    model["resources"]["requests"]["ephemeral-storage"] = str(record.artifact.size_bytes + _CACHE_BYTES)
    if settings.serving_runtime == STOCK_RUNTIME and settings.serving_gpus and not _is_nvidia(settings):
        model["runtimeVersion"] = _VLLM_VERSION  # with none, KServe would swap in the CPU image
    of_type = {settings.gpu_type_label: settings.gpu_type} if settings.gpu_type_label else {}
    predictor = pod_fields(settings, settings.serving_node_selector | of_type, **_VLLM_USER)
    return service_manifest(
        name, labels, predictor | {"model": model}, settings.serving_route_prefix, settings
    )


def _as_template(text: str) -> str:
    return _TEMPLATE_START.sub(lambda found: found[1] or f"{{{{`{found[0]}`}}}}", text)


def _is_nvidia(settings: Settings) -> bool:
    """As KServe tells."""
    return settings.gpu_resource == "nvidia.com/gpu" or settings.gpu_resource.startswith("nvidia.com/mig")

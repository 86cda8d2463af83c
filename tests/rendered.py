"""Each pod and service that Tryout can send to a cluster, for one made-up submission."""

from tryout.domain.measurement import Kind, Measurement
from tryout.domain.names import Attempt
from tryout.domain.profile import Sweep
from tryout.domain.record import Artifact, Record, SharedBase
from tryout.domain.reply_targets import BlendPlan
from tryout.hosting.blend import router_service
from tryout.hosting.dedicated import inference_service
from tryout.hosting.gateway import with_gateway
from tryout.measuring.profile.run import sweep_pod
from tryout.workflows.build import quantizer_pod

ATTEMPT = Attempt("installation", "big-model_v1", 1)
RECORD = Record.model_validate(
    {name: None for name, field in Record.model_fields.items() if field.is_required()}
    | {
        "submission_id": "big-model_v1",
        "service_name": "big-model-v1",
        "status": "pending",
        "model_repo": "big/model",
        "revision": "main",
        "display_name": "big",
        "quantization": "w8a16",
        "generation_params": {},
        "attempt": 1,
        "developer_uid": "author",
        "timestamp": 0,
        "run_id": "run",
        "stages": [],
        "events": [],
        "measurements": {},
        "submission_type": "model",
        "needed_by": [],
        "dag_id": "submit_model",
        "artifact": {
            "uri": "s3://tryout/i/artifacts/big-model_v1/1/",
            "built_by": "big-model_v1",
            "size_bytes": 1,
        },
        "model": {
            "commit": "c" * 40,
            "base_commit": None,
            "architecture": "MistralForCausalLM",
            "parameters": 12 * 10**9,
            "route": "chat",
            "has_chat_template": True,
            "context_tokens": 1088,
            "artifact_key": "k" * 64,
        },
    }
)

ADAPTER = RECORD.model_copy(
    update={
        "model": RECORD.model.model_copy(
            update={"shared_base": SharedBase(model_repo="big/base", artifact_key="b", source_bytes=1)}
        ),
        "base_id": "base_v1",
        "base_artifact": Artifact(uri="s3://tryout/i/artifacts/base_v1/1/", built_by="base_v1", size_bytes=1),
    }
)

# Every cluster setting, as an operator would spell it.
GPU_CLUSTER = {
    "image_pull_secrets": "registry-a, registry-b",
    "workload_account": "tryout-workload-role",
    "node_selector": '{"team": "ml"}',
    "quantizer_node_selector": "pool: batch",
    "serving_node_selector": "pool: serving",
    "tolerations": "[{key: gpu, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]",
    "gpu_resource": "amd.com/gpu",
    "gpu_type": "MI300X",
    "gpu_type_label": "example.com/gpu.product",
    "serving_runtime": "our-runtime",
    "serving_model_format": "ours",
    "serving_route_prefix": "/openai",
    "service_address": "ingress",
    "vllm_args": """--max-num-seqs=32 --compilation-config '{"mode": 0}'""",
    "pod_patch": "spec: {schedulerName: batch, containers: [{name: base, env: [{name: A, value: b}]}]}",
    "service_patch": """
        metadata: {annotations: {team: ml}}
        spec:
          predictor:
            model: {runtimeVersion: v0.35.0, env: [{name: A, value: b}]}
            containers: [{name: kserve-container, imagePullPolicy: Always}]
    """,
}


def quantizer(settings, record=RECORD, destination=RECORD.artifact.uri):
    return quantizer_pod(record, ATTEMPT, destination, settings)


def sweep(settings, url="http://127.0.0.1/v1", summary="s3://tryout/summary.json"):
    plan = Sweep(batches="1,2", samples=2, input_tokens=8, output_tokens=2, target_latency=1)
    return sweep_pod(RECORD, Measurement(ATTEMPT, Kind.PROFILE, 1), url, plan, summary, settings)


def model(settings):
    return inference_service(RECORD, RECORD.service_name, ATTEMPT.labels, settings)


def base(settings):
    return with_gateway(model(settings), ATTEMPT.installation, RECORD.submission_id, settings)


def router(settings):
    blend = BlendPlan(submission_id="blend", members=[], rewarder=None, member_timeout=1)
    return router_service(blend, "blend", ATTEMPT.labels, settings)


def container_of(resource):
    spec = resource["spec"].get("predictor", resource["spec"])
    return spec.get("model") or spec["containers"][0]

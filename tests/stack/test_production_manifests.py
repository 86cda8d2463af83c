"""What Tryout would send to a GPU cluster, held to the real schemas by the real API server."""

import gzip
import os
from pathlib import Path

import httpx
import pytest
import yaml

from tests import rendered
from tests.embedded_stack import eventually
from tests.rendered import ATTEMPT, GPU_CLUSTER, RECORD
from tryout.domain.reply_targets import BlendPlan
from tryout.hosting.blend import router_service
from tryout.hosting.dedicated import inference_service
from tryout.hosting.kinds import export_of
from tryout.local.cluster.api import collection_path
from tryout.settings import Settings
from tryout.workflows.build import quantizer_pod

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_servers")]


@pytest.fixture(scope="module")
def kserve_api_version(stack):
    """KServe's own CRD, under another group so that it stands beside the embedded one."""
    schema = Path(os.environ.get("TRYOUT_TEST_DATA", "")) / "kserve-inferenceservice-crd.yaml.gz"
    if not schema.is_file():
        pytest.skip(f"TRYOUT_TEST_DATA does not name a folder that holds {schema.name}")
    crd = yaml.load(gzip.decompress(schema.read_bytes()), yaml.CSafeLoader)
    crd["spec"]["group"] = "real.kserve.io"
    crd["metadata"] = {"name": "inferenceservices.real.kserve.io"}
    stack.cluster.apply(crd)
    eventually(lambda: stack.cluster.get(collection_path("real.kserve.io/v1beta1", "InferenceService")))
    return "real.kserve.io/v1beta1"


def test_the_service_passes_kserves_schema_strictly(stack, kserve_api_version):
    service = inference_service(RECORD, RECORD.service_name, ATTEMPT.labels, Settings(serving_gpus=2)) | {
        "apiVersion": kserve_api_version
    }
    stored = stack.cluster.apply(service)
    assert stored["spec"] == service["spec"]
    model = stored["spec"]["predictor"]["model"]
    assert (model["runtime"], model["resources"]["limits"]["nvidia.com/gpu"]) == ("kserve-vllmserver", "2")
    assert {"--max-model-len=1088", "--tensor-parallel-size=2"} <= set(model["args"])

    service["spec"]["predictor"]["model"]["storageUrl"] = "a typo"
    with pytest.raises(httpx.HTTPStatusError, match="storageUrl"):
        stack.cluster.apply(service)


def test_a_blends_service_passes_it_too_and_asks_for_no_gpu(stack, kserve_api_version):
    blend = BlendPlan(submission_id="$(HOST)", members=[], rewarder=None, member_timeout=1)
    service = router_service(blend, "blend", ATTEMPT.labels, Settings()) | {"apiVersion": kserve_api_version}
    (container,) = stack.cluster.apply(service)["spec"]["predictor"]["containers"]
    assert set(container["resources"]["limits"]) == {"cpu", "memory"}
    plan = container["env"][0]["value"]
    assert ("$(" in plan, BlendPlan.model_validate_json(plan)) == (False, blend)


@pytest.mark.parametrize("render", [rendered.model, rendered.base, rendered.router])
def test_a_service_with_every_cluster_setting_passes_it(stack, kserve_api_version, render):
    service = render(Settings(**GPU_CLUSTER)) | {"apiVersion": kserve_api_version}
    assert stack.cluster.apply(service)["spec"] == service["spec"]


def test_an_adapters_export_passes_it(stack, kserve_api_version):
    service = export_of(rendered.ADAPTER, Settings()).inference_service | {"apiVersion": kserve_api_version}
    service["metadata"] |= {"name": "exported", "namespace": "tryout"}
    assert stack.cluster.apply(service)["spec"] == service["spec"]


def test_the_pod_asks_for_a_gpu_shared_memory_and_a_deadline_and_holds_no_secret(stack):
    pod = quantizer_pod(RECORD, ATTEMPT, "s3://tryout/i/artifacts/big-model_v1/1/", Settings())
    pods = collection_path("v1", "Pod", "tryout")
    spec = stack.cluster.post(f"{pods}?dryRun=All&fieldValidation=Strict", pod)["spec"]
    (container,) = spec["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == "1"
    assert container["volumeMounts"] == [
        {"name": "shm", "mountPath": "/dev/shm"},
        {"name": "source-copy", "mountPath": "/var/tmp/source-copy"},
    ]
    assert spec["volumes"][0]["emptyDir"]["medium"] == "Memory"
    assert spec["activeDeadlineSeconds"] == 3600
    assert [source["secretRef"]["name"] for source in container["envFrom"]] == ["tryout-s3", "tryout-hub"]
    assert [entry["name"] for entry in container["env"]] == ["TMPDIR", "TRYOUT_QUANTIZER_SCRATCH_BYTES"]
    assert f"--revision={'c' * 40}" in container["args"]

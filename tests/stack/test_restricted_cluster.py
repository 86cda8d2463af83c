"""include/deploy/ on the real API server, which enforces the `restricted` Pod Security level."""

import pytest
from kubernetes.config import new_client_from_config

from tests import rendered
from tests.embedded_stack import API, eventually
from tests.stack.admission import UNRESTRICTED, refusal, resources_in
from tryout.clients.cluster import Cluster
from tryout.settings import Settings

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_servers")]

ENFORCE = "pod-security.kubernetes.io/enforce"
MODELS_OWN = ("modelFormat", "runtime", "runtimeVersion", "storageUri")


@pytest.fixture(scope="module")
def enforcing(stack):
    def enforce(level):
        stack.cluster.http.patch(
            "/api/v1/namespaces/tryout",
            json={"metadata": {"labels": {ENFORCE: level}}},
            headers={"Content-Type": "application/merge-patch+json"},
        ).raise_for_status()
        eventually(lambda: ("restricted" in refusal(stack, UNRESTRICTED)) == bool(level), interval=0.1)

    enforce(resources_in("namespace.yaml")[0]["metadata"]["labels"][ENFORCE])
    yield
    enforce(None)


@pytest.mark.soak
def test_doctor_takes_a_model_through_it_and_leaves_nothing(stack, enforcing, publish):
    result = stack.tryout("doctor", "--smoke", f"--model={publish('tiny/smoke')}", "--json")
    assert result.returncode == 0, result.stdout + result.stderr
    smoke = {check["name"]: check["detail"] for check in result.json if check["name"].startswith("smoke")}
    assert list(smoke) == [
        "smoke: deploy",
        "smoke: reply",
        "smoke: safety",
        "smoke: profile",
        "smoke: removal",
    ]
    assert smoke["smoke: profile"] == "not tried, as profile_model is paused"
    assert "after a quantizer pod built it" in smoke["smoke: deploy"]
    record = stack.get(f"{API}/submissions/{smoke['smoke: deploy'].split()[0]}")
    assert (record["status"], stack.workloads(record), stack.artifact_keys(record)) == ("torndown", [], [])


def test_a_smoke_test_that_fails_says_why_and_still_cleans_up(stack):
    result = stack.tryout("doctor", "--smoke", "--model=tiny/never-published", "--json")
    deploy, removal = result.json[-2:]
    assert (result.returncode, deploy["ok"], removal["ok"]) == (1, False, True)
    assert "tiny/never-published" in deploy["detail"]


@pytest.mark.parametrize("render", [rendered.quantizer, rendered.sweep, rendered.router, rendered.base])
def test_each_pod_is_admitted_with_every_cluster_setting(stack, enforcing, render):
    stack.cluster.apply(*resources_in("secrets/s3-role.yaml"))
    spec = render(Settings(**rendered.GPU_CLUSTER))["spec"]
    kserves_own = ("labels", "minReplicas", "maxReplicas", "deploymentStrategy", "annotations")
    pod = {name: value for name, value in spec.get("predictor", spec).items() if name not in kserves_own}
    if model := pod.pop("model", None):  # KServe lays it over the runtime's container
        engine = {name: value for name, value in model.items() if name not in MODELS_OWN}
        pod["containers"].insert(0, engine | {"name": "kserve-container", "image": "vllm"})
    assert refusal(stack, pod) == ""


def test_a_service_with_no_pod_says_what_refused_it(stack):
    for owner, message in (
        ("held-predictor-5d8f", "violates PodSecurity"),
        ("held-predictor-predictor-1", "no"),
    ):
        about = {"kind": "ReplicaSet", "name": owner, "namespace": "tryout"}
        event = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": owner, "namespace": "tryout"}}
        stack.cluster.apply(event | {"involvedObject": about, "reason": "FailedCreate", "message": message})
    cluster = Cluster(lambda: new_client_from_config(str(stack.home.airflow_kubeconfig)), "tryout")
    assert cluster.predictor_report("held") == "It has no pod.\nIt could not be created: violates PodSecurity"

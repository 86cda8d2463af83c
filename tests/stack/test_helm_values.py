"""The values for Airflow's official chart, and the chart of `tryout serve`, on the real API server."""

import os
import subprocess
from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.conda_programs import installed
from tests.embedded_stack import eventually
from tests.stack.admission import UNRESTRICTED, refusal, resources_in
from tryout.local import bundled
from tryout.local.cluster.api import collection_path
from tryout.orchestration import first_start
from tryout.workflows.doctor import RIGHTS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("real_servers")]

HELM = bundled.MANIFESTS / "helm"


@pytest.fixture(scope="module")
def airflow_namespace(stack):
    for resource in resources_in("helm/rbac.yaml") + resources_in("helm/executor-rbac.yaml"):
        stack.cluster.apply(resource)
    eventually(lambda: "restricted" in refusal(stack, UNRESTRICTED, "airflow"), interval=0.1)


@pytest.mark.parametrize("name", ["airflow", "hub", "s3"])
def test_a_secret_template_is_valid_once_filled_in(stack, airflow_namespace, name):
    for secret in resources_in(f"secrets/{name}.yaml"):
        secrets = collection_path("v1", "Secret", secret["metadata"]["namespace"])
        secret["metadata"]["name"] += "-copy"
        stored = stack.cluster.post(f"{secrets}?dryRun=All&fieldValidation=Strict", secret)
        assert stored["data"].keys() == secret["stringData"].keys()


def test_the_charts_account_has_tryouts_rights_and_none_at_home(stack, airflow_namespace):
    def may(verb, group, resource, namespace):
        resource, _, part = resource.partition("/")
        right = {"verb": verb, "group": group, "resource": resource, "subresource": part}
        asked = {"user": "system:serviceaccount:airflow:tryout-airflow"}
        review = {"spec": asked | {"resourceAttributes": right | {"namespace": namespace}}}
        verdict = stack.cluster.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return verdict["status"]["allowed"]

    eventually(lambda: all(may(verb, *on, "tryout") for on, verbs in RIGHTS.items() for verb in verbs))
    assert not may("get", "", "secrets", "tryout")
    assert not may("create", "", "pods", "airflow")


@pytest.fixture(scope="module")
def render(tmp_path_factory):
    helm = installed("kubernetes-helm", tmp_path_factory.mktemp("helm")) / "helm"

    def render(release, chart, *files):
        values = [f"--values={HELM / file}" for file in files]
        command = [helm, "template", release, chart, "--namespace=airflow", *values]
        return list(filter(None, yaml.safe_load_all(subprocess.check_output(command))))

    return render


@pytest.fixture(scope="module")
def render_chart(render):
    chart = Path(os.environ.get("TRYOUT_TEST_DATA", "")) / "airflow-1.22.0.tgz"
    if not chart.is_file():
        pytest.skip(f"TRYOUT_TEST_DATA does not name a folder that holds the Helm chart {chart.name}")
    return partial(render, "airflow", chart)


@pytest.mark.parametrize("executor", ["kubernetes", "celery"])
def test_the_charts_pods_are_admitted_and_get_tryouts_settings(
    stack, airflow_namespace, render_chart, executor
):
    resources = render_chart("values.yaml", f"{executor}-executor.yaml")
    pods = {
        one["metadata"]["name"]: one["spec"]["template"]
        for one in resources
        if "template" in one.get("spec", {})
    }
    if executor == "kubernetes":
        (config,) = [one["data"] for one in resources if one["metadata"]["name"] == "airflow-config"]
        assert "[operators]\ndefault_deferrable = True" in config["airflow.cfg"]
        pods["airflow-worker"] = yaml.safe_load(config["pod_template_file.yaml"])
    secrets = [*resources_in("secrets/airflow.yaml"), *(one for one in resources if one["kind"] == "Secret")]
    keys = {(one["metadata"]["name"], key) for one in secrets for key in one.get("stringData") or one["data"]}
    for account in (one for one in resources if one["kind"] == "ServiceAccount"):
        stack.cluster.apply(
            account | {"metadata": {"name": account["metadata"]["name"], "namespace": "airflow"}}
        )
    for name, pod in pods.items():
        spec, container = pod["spec"], pod["spec"]["containers"][0]
        sources = [variable.get("valueFrom", {}).get("secretKeyRef") for variable in container["env"]]
        assert {(source["name"], source["key"]) for source in sources if source} <= keys, name
        if name == "airflow-redis":
            spec["volumes"] = [{"name": mount["name"], "emptyDir": {}} for mount in container["volumeMounts"]]
        else:
            assert container["image"] == "tryout-airflow:0.1.0"
            assert {"secretRef": {"name": "tryout-environment"}} in container["envFrom"], name
            assert {"TRYOUT_ADMINS", "TRYOUT_URL"} <= {variable["name"] for variable in container["env"]}
        assert refusal(stack, spec, "airflow") == "", name
    (job,) = pods["airflow-run-airflow-migrations"]["spec"]["containers"]
    assert job["args"][:3] == ["python", "-m", first_start.__name__]
    assert "AIRFLOW_ADMIN_PASSWORD" in {variable["name"] for variable in job["env"]}
    for name in ("airflow-worker", "airflow-triggerer", "airflow-api-server"):
        assert pods[name]["spec"]["serviceAccountName"] == "tryout-airflow"


def stored_serve(stack, render, *files):
    """The Deployment and the Service as the API server would keep them, if it would admit their pods."""
    stored = {}
    for resource in render("tryout-serve", HELM / "serve", "values.yaml", *files):
        path = collection_path(resource["apiVersion"], resource["kind"], "airflow")
        stored[resource["kind"]] = stack.cluster.post(f"{path}?dryRun=All&fieldValidation=Strict", resource)
    pod = stored["Deployment"]["spec"]["template"]
    assert refusal(stack, pod["spec"], "airflow") == ""
    return pod, stored["Service"]["spec"]


def test_serve_is_admitted_checked_and_reached_only_inside_the_cluster(stack, airflow_namespace, render):
    pod, service = stored_serve(stack, render)
    (container,) = pod["spec"]["containers"]
    (port,) = container["ports"]
    assert container["image"] == "tryout-airflow:0.1.0"
    assert container["command"] == ["tryout", "serve", "--host=0.0.0.0", f"--port={port['containerPort']}"]
    assert container["readinessProbe"]["httpGet"] == {
        "path": "/health",
        "port": port["name"],
        "scheme": "HTTP",
    }
    assert (service["type"], service["ports"][0]["targetPort"]) == ("ClusterIP", port["name"])
    assert service["selector"] == pod["metadata"]["labels"]
    assert container["envFrom"] == [{"secretRef": {"name": "tryout-environment"}}]
    assert "secretKeyRef" not in str(container)
    assert pod["spec"]["automountServiceAccountToken"] is False


def test_serve_follows_the_values_that_airflow_is_given(stack, airflow_namespace, render, tmp_path):
    theirs = {
        "images": {"airflow": {"repository": "registry.example.com/airflow", "tag": "7"}},
        "imagePullSecrets": ["one", {"name": "two"}],
        "env": [{"name": "TRYOUT_TOLERATIONS", "value": '[{"key": "a: b"}]'}],
        "secret": [{"envName": "AIRFLOW_CONN_HOSTED", "secretName": "hosted"}],
        "nodeSelector": {"pool": "cpu"},
        "volumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "volumeMounts": [{"name": "ca", "mountPath": "/ca"}],
    }
    (mine := tmp_path / "mine.yaml").write_text(yaml.safe_dump(theirs))
    spec = stored_serve(stack, render, "celery-executor.yaml", mine)[0]["spec"]
    (container,) = spec["containers"]
    assert container["image"] == "registry.example.com/airflow:7"
    assert spec["imagePullSecrets"] == [{"name": "one"}, {"name": "two"}]
    assert container["env"][:2] == [
        *theirs["env"],
        {"name": "AIRFLOW_CONN_HOSTED", "valueFrom": {"secretKeyRef": {"name": "hosted", "key": "value"}}},
    ]
    assert (spec["nodeSelector"], container["volumeMounts"]) == (
        theirs["nodeSelector"],
        theirs["volumeMounts"],
    )

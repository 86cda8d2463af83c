import json
import socket
import stat
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import psutil
import pytest

from tests import direct
from tests.embedded_stack import Stack
from tests.faults.injection import is_alive

pytestmark = pytest.mark.slow


def test_everything_listens_on_loopback(stack):
    addresses = set()
    for process in stack.processes():
        with suppress(psutil.NoSuchProcess):
            addresses |= {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
    assert addresses == {"127.0.0.1"}


def test_secrets_are_readable_by_their_owner_alone(stack):
    root = stack.home.root
    files = [
        root / "stack.json",
        root / "registry.db",
        *(root / "airflow").glob("airflow.*"),
        *stack.home.run.rglob("*"),
    ]
    shared = [
        file for file in files if file.is_file() and file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    ]
    assert shared == []


@pytest.mark.usefixtures("real_servers")
def test_the_side_doors_are_shut(stack):
    stack.s3.create_bucket(Bucket="private")
    stack.s3.put_object(Bucket="private", Key="file", Body=b"secret")
    assert httpx.get(f"{stack.state.url('filer')}/buckets/private/file").status_code == 401
    assert httpx.get(stack.state.url("supervisor")).status_code == 401
    for part in ("etcd", "node-agent"):
        with pytest.raises(httpx.TransportError):
            httpx.get(stack.state.url(part, "https"), verify=False)


@pytest.mark.usefixtures("real_servers")
def test_airflow_has_only_its_role_in_the_cluster(stack):
    token = json.loads(stack.home.airflow_kubeconfig.read_text())["users"][0]["user"]["token"]
    headers = {"Authorization": f"Bearer {token}"}
    with httpx.Client(
        base_url=stack.state.url("kube-apiserver", "https"), headers=headers, verify=False
    ) as http:
        paths = ("tryout/pods", "tryout/secrets", "default/pods")
        assert [http.get(f"/api/v1/namespaces/{path}").status_code for path in paths] == [200, 403, 403]


def test_a_second_up_changes_nothing(stack):
    before = stack.processes()[0]
    assert "already up" in stack.up().stderr
    assert stack.processes()[0] == before
    assert f"export TRYOUT_URL={stack.exported['TRYOUT_URL']}\n" in stack.tryout("env").stdout


@pytest.mark.soak
@pytest.mark.usefixtures("real_servers")
def test_down_leaves_no_process_and_models_serve_again_even_on_other_ports(stack, publish):
    record, twin = (direct.deploy(stack, model) for model in [publish("t/survivor")] * 2)
    blend = stack.tryout("blend", record["submission_id"], twin["submission_id"], "--wait", "--json").json
    question = ("chat", blend["submission_id"], "Hello", "--temperature=0")
    answer, processes = stack.tryout(*question), stack.processes()
    assert stack.tryout("down").returncode == 0
    assert [process for process in processes if is_alive(process)] == []

    ports = [urlsplit(member["service_url"]).port for member in (record, twin)]
    ports += [stack.state.ports["s3"], stack.state.ports["volume"]]
    squatters = [socket.create_server(("127.0.0.1", port)) for port in ports]
    try:
        assert "t-survivor_v1 is serving again" in stack.up().stderr
    finally:
        for squatter in squatters:
            squatter.close()
    assert stack.record(record)["service_url"] != record["service_url"]
    assert (answer.returncode, stack.tryout(*question)) == (0, answer)


@pytest.mark.soak
def test_a_part_that_cannot_start_is_named_with_its_log(tmp_path, real_servers):
    broken = tmp_path / "binaries" / real_servers.parent.name / "bin"
    broken.mkdir(parents=True)
    (broken.parent / "complete").touch()
    for program in ("etcd", "kube-apiserver"):
        (broken / program).symlink_to(real_servers / program)
    (broken / "weed").write_text("#!/bin/sh\necho the disk is on fire\nexit 1\n")
    (broken / "weed").chmod(0o700)
    stack = Stack(tmp_path / "home", {"TRYOUT_LOCAL_BINARIES": str(tmp_path / "binaries")})
    try:
        result = stack.tryout("up")
    finally:
        leftovers = stack.tryout("down")
    assert result.returncode == 1
    assert "error: s3 stopped while the stack was starting" in result.stderr
    assert "the disk is on fire" in result.stderr
    assert leftovers.stderr == "Nothing was running\n"

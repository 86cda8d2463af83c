"""`make soak`: a plain model becomes a base, and its adapters go through a blend, lost pods and an export."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import yaml

from tests import direct
from tests.embedded_stack import API, eventually
from tests.faults import injection
from tests.faults.audit import assert_all_is_true, reconcile_and_audit
from tests.faults.hasty_stack import hasty_stack
from tests.soak.test_soak import is_idle, tear_down_and_audit
from tests.stack.test_shared_adapters import pod_of, reply
from tests.tiny_models import make_model, save_adapter
from tryout.local.ports import free_port

pytestmark = pytest.mark.timeout(1800)

SHORT = {"generation_params": {"temperature": 0, "max_output_tokens": 8}}
SETTINGS = {"gpu_capacity": 1, "wake_wait_seconds": 600, "delete_timeout_seconds": 120}


@pytest.fixture(scope="module")
def stack(tmp_path_factory, hub):
    with hasty_stack(tmp_path_factory.mktemp("bases"), hub, **SETTINGS) as stack:
        yield stack


@pytest.fixture(scope="module")
def family(stack, hub, tmp_path_factory):
    """A model that was deployed with no thought of adapters, and two that came later."""
    folder = tmp_path_factory.mktemp("sweep")
    hub.add("t/plain", source := make_model(folder / "plain", seed=4711))
    for seed in (1, 2):
        options = {"seed": seed, "strength": 0.2, "base_model_name_or_path": "t/plain"}
        hub.add(f"t/step-{seed}", save_adapter(folder / str(seed), source, **options))
    plain = direct.deploy(stack, "t/plain", **SHORT)
    before = reply(plain)
    sent = [stack.submit(f"t/step-{seed}", hosting="shared", **SHORT) for seed in (1, 2)]
    with ThreadPoolExecutor(1) as threads:
        eventually(lambda: stack.record(plain)["attempt"] == 2)
        meanwhile = threads.submit(chat, stack, plain)
        eventually(lambda: not stack.get(f"{API}/submissions", status="pending"), seconds=900, interval=2)
    adapters = list(map(stack.finished, sent))
    assert [record["failure"] for record in adapters] == [None, None]
    base = stack.finished(stack.record(plain))
    return SimpleNamespace(base=base, adapters=adapters, before=before, meanwhile=meanwhile.result())


@pytest.fixture(scope="module")
def blend(stack, family):
    made = stack.tryout("blend", *(one["submission_id"] for one in family.adapters), "--wait", "--json")
    assert made.returncode == 0, made.stderr
    return made.json


def chat(stack, record, seed=0):
    messages = [{"role": "user", "content": "Hello"}]
    body = {"model": record["submission_id"], "messages": messages, "seed": seed}
    answer = stack.http.post(f"{API}/chat/completions", json=body, timeout=900)
    return answer.json()["choices"][0]["message"]["content"] if answer.is_success else answer.text


def assert_each_is_itself(stack, family, blend, own):
    assert [chat(stack, record) for record in (family.base, *family.adapters)] == own
    assert {chat(stack, blend, seed) for seed in range(8)} == set(own[1:])


@pytest.fixture(scope="module")
def own(stack, family):
    replies = [chat(stack, record) for record in (family.base, *family.adapters)]
    assert len(set(replies)) == 3
    return replies


def test_a_plain_model_restarts_once_to_become_their_base(stack, family, own):
    assert {record["base_id"] for record in family.adapters} == {family.base["submission_id"]}
    assert (family.base["attempt"], family.base["asleep"]) == (2, False)
    assert (reply(family.base), family.meanwhile) == (family.before, own[0])
    assert_all_is_true(stack)


def test_they_are_a_blends_members(stack, family, blend, own):
    assert_each_is_itself(stack, family, blend, own)
    assert "must keep serving" in stack.tryout("deactivate", family.adapters[0]["submission_id"]).stderr


@pytest.mark.parametrize("loss", ["pod", "gateway", "service"])
def test_they_come_back_after_the_loss_of_their_bases(stack, family, blend, own, loss):
    before, (service, pod) = pod_of(stack, family.base), stack.workloads(family.base)
    if loss == "gateway":
        stack.process_with("tryout.router.gateway").kill()
    else:
        stack.cluster.delete(pod if loss == "pod" else service)
    if loss == "service":
        eventually(lambda: not stack.workloads(family.base))
        assert {found["outcome"] for found in stack.reconcile()} == {"mended"}

    def is_back():
        with suppress(ValueError, KeyError, httpx.TransportError):
            return pod_of(stack, family.base) != before and reply(stack.record(family.base)) == family.before

    eventually(is_back)
    assert_each_is_itself(stack, family, blend, own)
    assert reconcile_and_audit(stack) == []


def test_an_exported_adapter_answers_as_it_did(stack, family, tmp_path):
    """KServe's part is done by hand: each address is downloaded, and the engine gets the arguments."""
    adapter, port = stack.record(family.adapters[0]), free_port()
    predictor = yaml.safe_load(stack.tryout("export", adapter["submission_id"]).stdout)["spec"]["predictor"]
    for place in predictor["storageUris"]:
        (folder := tmp_path / place["mountPath"].lstrip("/")).mkdir(parents=True)
        for key in stack.keys(place["uri"].removeprefix(f"s3://{stack.state.bucket}/")):
            stack.s3.download_file(stack.state.bucket, key, str(folder / Path(key).name))
    arguments = ["--model=/mnt/models", f"--port={port}", *predictor["model"]["args"]]
    command = [Path(sys.executable).with_name("tryout-runtime")]
    command += [argument.replace("/mnt/", f"{tmp_path}/mnt/") for argument in arguments]

    def exported_reply():
        with suppress(httpx.TransportError):
            return reply(adapter | {"service_url": f"http://127.0.0.1:{port}/v1"})

    with subprocess.Popen(command) as engine:
        try:
            assert eventually(exported_reply) == reply(adapter)
        finally:
            engine.kill()


def test_all_come_back_after_the_stack_is_killed_and_leave_nothing_behind(stack, family, blend, own):
    injection.kill_stack(stack)
    eventually(lambda: chat(stack, family.base) == own[0] and chat(stack, blend) in own, interval=2)
    assert_each_is_itself(stack, family, blend, own)
    eventually(lambda: is_idle(stack))
    assert reconcile_and_audit(stack) == []
    tear_down_and_audit(stack)

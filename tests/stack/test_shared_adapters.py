"""Adapters on one base, from their submission together to their teardown."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import pytest

from tests import direct
from tests.embedded_stack import API, eventually
from tests.tiny_models import make_model, save_adapter

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def publish_adapter(hub, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    hub.add("tiny/shared-base", base := make_model(folder / "base", seed=4711))

    def publish_adapter(name, seed):
        options = {"seed": seed, "strength": 0.2, "base_model_name_or_path": "tiny/shared-base"}
        hub.add(f"tiny/{name}", save_adapter(folder / name, base, **options))
        return f"tiny/{name}"

    return publish_adapter


@pytest.fixture(scope="module")
def family(stack, publish_adapter):
    """The base, and two adapters that went through Airflow at the same time."""
    sent = [
        stack.submit(publish_adapter(name, seed), hosting=hosting)
        for name, seed, hosting in (("step-1", 1, "shared"), ("step-2", 2, "auto"))
    ]
    adapters = list(map(stack.finished, sent))
    assert [record["failure"] for record in adapters] == [None, None]
    base = stack.finished(stack.record({"submission_id": adapters[0]["base_id"]}))
    yield [base, *adapters]
    direct.remove(stack, *adapters, base)
    assert stack.keys("/adapters/") == []


def reply(record):
    body = {"model": record["submission_id"], "prompt": "Say who you are.", "max_tokens": 8, "temperature": 0}
    answer = httpx.post(f"{record['service_url']}/completions", json=body, timeout=120, verify=False)
    return answer.json()["choices"][0]["text"] if answer.is_success else answer.status_code


def pod_of(stack, base):
    (pod,) = [item for item in stack.workloads(base) if "containers" in item["spec"]]
    return pod["metadata"]["uid"], [status["restartCount"] for status in pod["status"]["containerStatuses"]]


def test_they_share_one_base_and_have_no_gpu_pod_or_copy_of_their_own(stack, family):
    base, *adapters = family
    assert len(stack.get(f"{API}/submissions", model_repo="tiny/shared-base")) == 1
    assert base["needed_by"] == [record["submission_id"] for record in adapters]
    for record in adapters:
        assert (record["allocation"], stack.workloads(record)) == (None, [])
        assert stack.tasks(stack.run_of(record))["quantize"]["state"] == "skipped"
        assert record["artifact"]["size_bytes"] < base["artifact"]["size_bytes"] / 2
        assert record["fidelity"]["mean_kl"] == base["fidelity"]["mean_kl"]
        assert f"its base's ({base['submission_id']})" in stack.tryout("show", record["submission_id"]).stdout
    assert "must keep serving" in stack.tryout("teardown", base["submission_id"]).stderr


def test_each_answers_as_itself_while_another_comes_and_goes(stack, family, publish_adapter):
    own, pod, done = list(map(reply, family)), pod_of(stack, family[0]), Event()
    assert len(set(own)) == 3

    def keep_asking(record):
        replies = {reply(record)}
        while not done.wait(0.2):
            replies.add(reply(record))
        return replies

    with ThreadPoolExecutor(6) as threads:
        heard = threads.map(keep_asking, family * 2)
        try:
            third = direct.deploy(stack, publish_adapter("step-3", 3), hosting="shared")
            assert reply(third) not in own
            direct.remove(stack, third)
            assert reply(third) == 404
        finally:
            done.set()
    assert list(heard) == [{text} for text in own * 2]
    assert pod_of(stack, family[0]) == pod


def test_the_service_url_does_not_load_or_unload(family):
    base, adapter, _ = family
    for route in ("load_lora_adapter", "unload_lora_adapter"):
        body = {"lora_name": adapter["submission_id"], "lora_path": "/nowhere"}
        assert "answers only on" in httpx.post(f"{base['service_url']}/{route}", json=body).text


def test_they_come_back_after_the_engine_is_killed_and_an_entry_is_lost(stack, family):
    base, first, _ = family
    own, (key,) = list(map(reply, family)), stack.keys(f"/{first['submission_id']}/1/adapter.json")
    stack.process_with("tryout-runtime", f"--served-model-name={base['submission_id']}").kill()
    eventually(lambda: pod_of(stack, base)[1][0] == 1 and reply(base) == own[0])
    assert list(map(reply, family)) == own

    place = {"Bucket": stack.state.bucket}
    stale = key.replace("/1/adapter.json", "/0/adapter.json")
    stack.s3.copy_object(**place, Key=stale, CopySource=place | {"Key": key})
    stack.s3.delete_object(**place, Key=key)
    found = [one for one in stack.reconcile() if first["submission_id"] in one["subject"]]
    assert sorted((one["problem"], one["outcome"]) for one in found) == [
        ("orphan", "mended"),
        ("vanished", "mended"),
    ]
    assert (stack.keys(f"/adapters/{base['submission_id']}/{first['submission_id']}/"), reply(first)) == (
        [key],
        own[1],
    )

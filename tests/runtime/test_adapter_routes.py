"""Loading, unloading and asking adapters over HTTP, and what `/metrics` says of it."""

import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.quantizer.checkpoints import editing_weights
from tests.runtime.servers import NAME, running_runtime, wait_until
from tests.tiny_models import save_adapter

pytestmark = pytest.mark.slow

WEIGHTS = "adapter_model.safetensors"
FLAGS = ["--enable-lora", "--max-loras=2", "--max-cpu-loras=3", "--max-lora-rank=8", "--max-model-len=4000"]
UPDATING = {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "True"}


@pytest.fixture(scope="module")
def shared(tiny_llama):
    with running_runtime(tiny_llama, *FLAGS, env=UPDATING) as started:
        yield started


def load(server, name, folder, **more):
    return server.post("/v1/load_lora_adapter", lora_name=name, lora_path=str(folder), **more)


def unload(server, name):
    return server.post("/v1/unload_lora_adapter", lora_name=name)


def ask(server, model, **more):
    body = {"prompt": "Hello", "temperature": 0, "max_tokens": 12, "ignore_eos": True} | more
    return server.post("/v1/completions", model=model, **body)


def reply(server, model, **more):
    answer = ask(server, model, **more).raise_for_status().json()
    assert answer["model"] == model
    return answer["choices"][0]["text"]


@pytest.fixture
def add(shared, tiny_llama, tmp_path, request):
    """Loads a new adapter, and gives its name, which is also its folder's."""

    def add(seed):
        name = f"{request.node.name}-{seed}"
        load(
            shared, name, save_adapter(tmp_path / name, tiny_llama, seed=seed, strength=0.1)
        ).raise_for_status()
        return name

    return add


def test_an_adapter_is_a_model_until_it_is_unloaded(shared, add, tmp_path):
    name, messages = add(1), [{"role": "user", "content": "Hi"}]
    cards = {card["id"]: card for card in shared.http.get("/v1/models").json()["data"]}
    assert (cards[NAME]["parent"], cards[name]["parent"], cards[name]["root"]) == (
        None,
        NAME,
        str(tmp_path / name),
    )
    assert reply(shared, name) != reply(shared, NAME)
    assert shared.post("/tokenize", model=name, prompt="Hi").json()["count"] == 2
    with shared.openai as client:
        chunks = client.chat.completions.create(model=name, messages=messages, max_tokens=2, stream=True)
        assert {chunk.model for chunk in chunks} == {name}
    assert [unload(shared, name).status_code for _ in range(2)] == [200, 404]
    assert (
        ask(shared, name).status_code == shared.post("/tokenize", model=name, prompt="Hi").status_code == 404
    )


def test_a_restart_forgets_and_the_routes_need_their_variable(shared, add, tiny_llama, tmp_path):
    name = add(1)
    with running_runtime(tiny_llama, *FLAGS, f"--lora-modules=fixed={tmp_path / name}") as fresh:
        assert reply(fresh, "fixed") == reply(shared, name)
        assert ask(fresh, name).status_code == load(fresh, name, tmp_path / name).status_code == 404


def test_a_name_and_path_never_get_other_weights(shared, add, tiny_llama, tmp_path):
    name, other = add(1), add(2)
    first, folder = reply(shared, name), tmp_path / name
    assert load(shared, name, folder).status_code == 400
    unload(shared, name)
    assert load(shared, name, folder).status_code == 200
    refused = load(shared, name, save_adapter(folder, tiny_llama, seed=3), load_inplace=True)
    assert (refused.status_code, "prefix cache" in refused.text, reply(shared, name)) == (500, True, first)
    assert load(shared, name, tmp_path / other, load_inplace=True).status_code == 200
    assert reply(shared, name) == reply(shared, other) != first


def test_a_bad_adapter_fails_alone(shared, tiny_llama, tmp_path):
    expected, folder = reply(shared, NAME), save_adapter(tmp_path / "bad", tiny_llama)
    for name, path, status in [
        (NAME, folder, 400),
        ("", folder, 400),
        ("bad", tmp_path / "nowhere", 404),
        ("bad", "org/\0" + "x" * 5000, 404),
        ("bad", save_adapter(tmp_path / "wide", tiny_llama, rank=16), 500),
    ]:
        assert load(shared, name, path).status_code == status
    with editing_weights(folder, WEIGHTS) as weights:
        weights |= {name: torch.full_like(tensor, torch.inf) for name, tensor in weights.items()}
    assert [load(shared, "infinite", folder).status_code, ask(shared, "infinite").status_code] == [200, 500]
    (folder / WEIGHTS).write_bytes((folder / WEIGHTS).read_bytes()[:-9])
    assert [load(shared, "bad", folder).status_code, ask(shared, "bad").status_code] == [500, 404]
    assert reply(shared, NAME) == expected


def test_an_adapter_that_was_pushed_out_of_memory_needs_its_folder(shared, add, tmp_path):
    names = [add(seed) for seed in range(4)]
    shutil.rmtree(tmp_path)
    assert [ask(shared, name).status_code for name in names] == [500, 200, 200, 200]


def test_a_running_request_outlives_its_adapter(shared, add):
    name = add(1)
    expected = reply(shared, name, max_tokens=120)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(reply, shared, name, max_tokens=120)
        wait_until(lambda: running.done() or shared.load() == (1, 0), "the request to start")
        unload(shared, name).raise_for_status()
        assert running.result() == expected


def test_under_load_each_gets_its_own_reply_while_others_come_and_go(shared, add):
    names, over = [NAME, *map(add, range(5))], threading.Event()
    alone = {name: reply(shared, name) for name in names}
    assert len(set(alone.values())) == len(names)

    def come_and_go():
        for seed in range(10, 30):
            unload(shared, add(seed)).raise_for_status()
            if over.is_set():
                break

    with ThreadPoolExecutor(13) as pool:
        churn = pool.submit(come_and_go)
        replies = list(pool.map(lambda name: reply(shared, name), names * 6))
        over.set()
        churn.result()
    assert replies == [alone[name] for name in names * 6]


def test_metrics_count_an_adapter_under_its_base_and_say_when_it_was_used(shared, add):
    name, before, began = add(1), shared.totals(), time.time()
    ask(shared, name, n=2, temperature=1, max_tokens=3)
    ask(shared, NAME, prompt="x" * 300, max_tokens=1, echo=True, logprobs=0)
    shared.post("/tokenize", model=name, prompt="Hi")
    after = shared.totals()
    counted = [f"vllm:{kind}_total" for kind in ("request_success", "prompt_tokens", "generation_tokens")]
    assert [after[metric] - before[metric] for metric in counted] == [3, 2 * 5 + 300, 2 * 3 + 1]
    samples = shared.samples()
    assert {sample.labels["model_name"] for sample in samples if sample.name in counted} == {NAME}
    (seen,) = (sample for sample in samples if sample.labels.get("running_lora_adapters") == name)
    assert after["process_start_time_seconds"] - 1 < began < seen.value < time.time()

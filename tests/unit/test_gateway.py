"""A base's gateway on real S3, in front of an engine that has vLLM's LoRA routes and faults to order."""

import asyncio
import json
import uuid
from contextlib import asynccontextmanager
from pathlib import Path
from unittest.mock import Mock

import pytest
from aiohttp import ClientPayloadError, web
from aiohttp.test_utils import TestClient, TestServer

from tests.tiny_models import make_model, save_adapter
from tryout.clients.store import ObjectStore, S3Document, split_uri
from tryout.domain.adapters import Entry
from tryout.router import adapters
from tryout.router.gateway import build_app
from tryout_quantizer.adapter_artifact import write_adapter
from tryout_quantizer.errors import TransferFailed
from tryout_quantizer.stores.locate import Access

pytestmark = pytest.mark.slow


class Engine:
    """It answers with the weights' folder, which it reads at the end of a reply as vLLM may have to."""

    def __init__(self):
        self.loaded, self.loads, self.crashes_on = {}, [], None
        self.began, self.may_end, self.breaks_off = asyncio.Event(), asyncio.Event(), False
        self.app = web.Application()
        self.app.add_routes([web.get("/v1/models", self.models), web.post("/v1/{route}", self.post)])

    async def models(self, _):
        cards = [{"id": name, "root": path, "parent": "base"} for name, path in self.loaded.items()]
        return web.json_response({"data": [{"id": "base", "root": "/mnt/models", "parent": None}, *cards]})

    async def post(self, request):
        body, route = await request.json(), request.match_info["route"]
        if route == "unload_lora_adapter":
            return web.Response(text=self.loaded.pop(body["lora_name"]))
        if route == "load_lora_adapter":
            self.loads.append(name := body["lora_name"])
            if name == self.crashes_on:
                self.loaded.clear()
                request.transport.abort()
            elif name in self.loaded or name == "refused":
                return web.Response(status=500, text="its rank is too high")
            else:
                self.loaded[name] = body["lora_path"]
            return web.Response()
        if body["model"] != "base" and body["model"] not in self.loaded:
            return web.Response(status=404)
        path = self.loaded.get(body["model"])
        await (response := web.StreamResponse()).prepare(request)
        if body.get("stream"):
            self.began.set()
            await self.may_end.wait()
        await response.write((Path(path) / "tryout-manifest.json").read_bytes() if path else b"{}")
        if self.breaks_off:
            request.transport.abort()
        return response


@pytest.fixture(scope="module")
def artifacts(s3, tmp_path_factory):
    """Three adapters' artifacts. The last is damaged in the bucket."""
    folder, bucket = tmp_path_factory.mktemp("adapters"), f"gateway-{uuid.uuid4().hex[:8]}"
    base, found = make_model(folder / "base"), []
    s3.client.create_bucket(Bucket=bucket)
    for seed in range(3):
        source, uri = save_adapter(folder / str(seed), base, seed=seed), f"s3://{bucket}/artifacts/{seed}/"
        manifest = write_adapter(str(source), uri, access=Access(s3_client=s3.client))
        found.append(
            {"artifact_uri": uri, "artifact_key": manifest.artifact_key, "size_bytes": manifest.output_bytes}
        )
    weights = S3Document(f"{uri}adapter_model.safetensors", s3.client)
    weights.write(weights.read(2**24)[:-4] + b"\1\1\1\1")
    return found


class Pod:
    def __init__(self, s3, artifacts, folder):
        self.s3, self.artifacts, self.folder, self.engine = s3.client, artifacts, folder, None
        self.bucket = split_uri(artifacts[0]["artifact_uri"])[0]
        self.entries = f"adapters/{uuid.uuid4().hex}/"

    def list(self, name, artifact, attempt=1):
        entry = Entry(name=name, attempt=attempt, **self.artifacts[artifact]).model_dump_json()
        self.s3.put_object(Bucket=self.bucket, Key=f"{self.entries}{name}/{attempt}/adapter.json", Body=entry)

    def unlist(self, name):
        self.s3.delete_object(Bucket=self.bucket, Key=f"{self.entries}{name}/1/adapter.json")

    @asynccontextmanager
    async def gateway(self, engine_url, disk_bytes=2**30):
        store, entries = ObjectStore(lambda: self.s3, None, None), f"s3://{self.bucket}/{self.entries}"
        app = build_app("base", engine_url, store, entries, self.folder, disk_bytes)
        async with TestClient(TestServer(app)) as self.http:
            yield

    @asynccontextmanager
    async def engine_alone(self):
        self.engine = Engine()
        async with TestServer(self.engine.app) as server:
            yield str(server.make_url(""))

    def run(self, story, **options):
        async def run():
            async with self.engine_alone() as url, self.gateway(url, **options):
                await story()

        asyncio.run(run())

    async def ask(self, model, **fields):
        """Which artifact answered, or else the status."""
        answer = await self.http.post("/v1/completions", json={"model": model, **fields})
        if not answer.ok:
            return answer.status
        keys = [artifact["artifact_key"] for artifact in self.artifacts]
        key = json.loads(await answer.read()).get("artifact_key")
        return f"artifact {keys.index(key)}" if key else "base"

    async def state(self, name):
        return await (await self.http.get(f"/v1/adapters/{name}")).json()


@pytest.fixture
def pod(s3, artifacts, tmp_path, monkeypatch):
    for name in ("_ENGINE_SECONDS", "_LINGER_SECONDS", "_LONGEST_BACKOFF_SECONDS", "_LEAST_SECONDS"):
        monkeypatch.setattr(adapters, name, 0.02)
    return Pod(s3, artifacts, tmp_path / "adapters")


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


def test_each_answers_as_itself_and_nobody_else_loads_or_unloads(pod):
    async def story():
        pod.list("a", 0), pod.list("b", 1)
        replies = await asyncio.gather(*map(pod.ask, ["a", "b", "base", "nobody"] * 10))
        assert replies == ["artifact 0", "artifact 1", "base", 404] * 10
        for route in ("load_lora_adapter", "unload_lora_adapter", "completions/../unload_lora_adapter"):
            answer = await pod.http.post(f"/v1/{route}", json={"lora_name": "a", "lora_path": "/x"})
            assert answer.status == 404
        assert (sorted(pod.engine.loads), sorted(pod.engine.loaded)) == (["a", "b"], ["a", "b"])

    pod.run(story)


def test_after_the_engine_restarts_they_are_back_asked_for_or_not(pod, monkeypatch):
    async def story():
        pod.list("a", 0), pod.list("b", 1)
        assert [await pod.ask(name) for name in "ab"] == ["artifact 0", "artifact 1"]
        (damaged,) = pod.folder.glob("b-*/adapter_model.safetensors")
        damaged.write_bytes(b"spoilt")
        pod.engine.loaded.clear()
        assert await pod.ask("a", prompt="half an emoji: \ud83d") == "artifact 0"
        await until(lambda: "b" in pod.engine.loaded)
        assert damaged.stat().st_size > 100
        monkeypatch.setattr(
            adapters, "fetch_adapter", Mock(side_effect=TransferFailed("The bucket is down."))
        )
        pod.engine.loaded.clear()
        assert await pod.ask("b") == "artifact 1"

    pod.run(story)


def test_a_gateway_that_restarts_takes_over_what_is_loaded_and_drops_the_rest(pod):
    async def story():
        async with pod.engine_alone() as url:
            pod.list("a", 0), pod.list("b", 1)
            async with pod.gateway(url):
                assert [await pod.ask(name) for name in "ab"] == ["artifact 0", "artifact 1"]
            pod.unlist("b")
            async with pod.gateway(url):
                assert [await pod.ask(name) for name in "ab"] == ["artifact 0", 404]
        assert (len(pod.engine.loads), list(pod.engine.loaded)) == (2, ["a"])

    asyncio.run(story())


def test_one_that_is_removed_finishes_its_replies_and_its_name_never_gets_other_weights(pod):
    async def story():
        pod.list("a", 0)
        under_way = asyncio.create_task(pod.ask("a", stream=True))
        await pod.engine.began.wait()
        pod.unlist("a")
        assert ("error" in await pod.state("a"), await pod.ask("a")) == (True, 404)
        pod.engine.may_end.set()
        assert await under_way == "artifact 0"
        await until(lambda: not pod.engine.loaded and not any(pod.folder.iterdir()))
        pod.list("a", 1, attempt=2)
        assert "other weights under its name" in (await pod.state("a"))["problem"]
        pod.list("a", 0, attempt=3)
        assert (await pod.state("a"))["is_loaded"]

    pod.run(story)


@pytest.mark.parametrize(
    ("name", "artifact", "cause"),
    [("damaged", 2, "SHA-256"), ("refused", 1, "its rank is too high"), ("fatal", 1, "stopped answering")],
)
def test_a_bad_adapter_fails_alone_with_its_cause(pod, name, artifact, cause):
    async def story():
        pod.engine.crashes_on = "fatal"
        pod.list("good", 0), pod.list(name, artifact)
        async with asyncio.timeout(60):
            while not (state := await pod.state(name))["has_failed"]:
                pass
        assert cause in state["problem"]
        for _ in range(20):
            assert await pod.ask(name) == 503
        assert (await pod.ask("good"), await pod.ask("base")) == ("artifact 0", "base")
        assert (pod.engine.loads.count("damaged"), pod.engine.loads.count("fatal") <= 2) == (0, True)

    pod.run(story)


def test_an_adapter_past_the_disks_limit_is_refused(pod):
    async def story():
        pod.list("a", 0)
        assert await pod.ask("a") == "artifact 0"
        pod.list("b", 1)
        assert "TRYOUT_ADAPTER_DISK_GIB" in (await pod.state("b"))["problem"]

    pod.run(story, disk_bytes=int(1.5 * pod.artifacts[0]["size_bytes"]))


def test_a_reply_that_breaks_off_does_not_look_whole(pod):
    async def story():
        pod.engine.breaks_off = True
        with pytest.raises(ClientPayloadError):
            await pod.ask("base")

    pod.run(story)

"""Keep an engine loaded with the adapters that the bucket lists for it, and with no others."""

import asyncio
import hashlib
import logging
import math
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from tryout.clients.inference import Http
from tryout.clients.store import ObjectStore, S3Document
from tryout.domain.adapters import ENTRY_NAME, Entry, LoadState
from tryout.domain.errors import TryoutError
from tryout_quantizer.adapter_artifact import fetch_adapter
from tryout_quantizer.errors import Refused, TransferFailed
from tryout_quantizer.manifest import MANIFEST_NAME, Manifest
from tryout_quantizer.stores.locate import Access

log = logging.getLogger(__name__)

_ENGINE_SECONDS = 2  # between looks at the engine, which forgets its adapters when it restarts
_BUCKET_SECONDS = 30  # between looks at the bucket that nobody asked for
_LEAST_SECONDS = 0.1  # between any two, however many ask
_LINGER_SECONDS = 10  # an engine hears a little late that a caller has left
_LONGEST_BACKOFF_SECONDS = 300
_DOWNLOADS, _MOST_FAILED_DOWNLOADS, _MOST_CRASHES = 4, 3, 2
_ENGINE_ERRORS = (aiohttp.ClientError, TimeoutError)
_LISTING_LIMIT, _LOADING_LIMIT = aiohttp.ClientTimeout(total=10), aiohttp.ClientTimeout(total=300)


@dataclass
class _Adapter:
    entry: Entry
    folder: Path  # named by its weights, since the engine caches prompts by an adapter's name and path
    loading: asyncio.Task[None] | None = None
    setback: LoadState = field(default_factory=LoadState)
    failures: int = 0
    crashes: int = 0
    retry_at: float = 0


def _is_whole(folder: Path, artifact_key: str) -> bool:
    def digest(name: str) -> str:
        with (folder / name).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    with suppress(OSError, ValueError):
        manifest = Manifest.from_json((folder / MANIFEST_NAME).read_bytes())
        return manifest.artifact_key == artifact_key and all(
            digest(file.name) == file.sha256 for file in manifest.files
        )
    return False


class Adapters:
    def __init__(
        self, http: Http, engine: str, store: ObjectStore, entries: str, folder: Path, disk_bytes: int
    ) -> None:
        self._http, self._engine, self._store, self._entries = http, engine, store, entries
        self._folder, self._disk_bytes = folder, disk_bytes
        self._wanted: dict[str, _Adapter] = {}
        self._loaded: dict[str, Path] = {}
        self._ever_loaded: dict[str, Path] = {}
        self._in_flight, self._used_at = Counter[str](), dict[str, float]()
        self._listed_at, self._bucket_problem = -math.inf, "the bucket has not been read"
        self._has_listed = False
        self._listing, self._changing = asyncio.Lock(), asyncio.Lock()
        self._downloads = asyncio.Semaphore(_DOWNLOADS)

    def serves(self, name: str) -> bool:
        return name in self._wanted and self._loaded.get(name) == self._wanted[name].folder

    @contextmanager
    def in_use(self, name: str) -> Iterator[None]:
        """Its files stay meanwhile. vLLM may have to read them again, and dies if they are gone."""
        self._in_flight[name] += 1
        try:
            yield
        finally:
            self._in_flight -= Counter([name])
            self._used_at[name] = time.monotonic()

    async def keep_loaded(self) -> None:
        while True:
            try:
                await self._read_bucket(since=time.monotonic() - _BUCKET_SECONDS)
                await self._mend()
            except Exception:
                log.exception("The adapters could not be looked after")
            await asyncio.sleep(_ENGINE_SECONDS)

    async def state(self, name: str, seconds: float, attempt: int | None = None) -> LoadState | None:
        """Wait so long for it to load. None if it is not listed, which is read anew unless `attempt` is."""
        if name not in self._wanted or self._wanted[name].entry.attempt != attempt:
            await self._read_bucket(since=time.monotonic())
        is_up = await self._mend()
        if (adapter := self._wanted.get(name)) is None:
            return LoadState(problem=self._bucket_problem) if self._bucket_problem else None
        if adapter.loading:
            await asyncio.wait([adapter.loading], timeout=seconds)
        if self.serves(name):
            return LoadState(is_loaded=True)
        return adapter.setback if is_up else LoadState(problem="its base's engine does not answer")

    async def _read_bucket(self, since: float) -> None:
        """While the bucket cannot be read, the last list holds."""
        async with self._listing:
            if self._listed_at >= since:
                return
            await asyncio.sleep(max(self._listed_at + _LEAST_SECONDS - time.monotonic(), 0))
            began = time.monotonic()
            try:
                self._wanted = await asyncio.to_thread(self._listed)
                self._has_listed, self._bucket_problem = True, ""
            except TryoutError as error:
                log.warning("%s", error)
                self._bucket_problem = str(error)
            self._listed_at = began

    def _listed(self) -> dict[str, _Adapter]:
        known = {
            f"{name}/{adapter.entry.attempt}/{ENTRY_NAME}": adapter for name, adapter in self._wanted.items()
        }
        found = filter(None, (known.get(key) or self._read(key) for key in self._store.sizes(self._entries)))
        return {one.entry.name: one for one in sorted(found, key=lambda one: one.entry.attempt)}

    def _read(self, key: str) -> _Adapter | None:
        with suppress(ValueError):  # it was deleted just now, or is no entry
            entry = Entry.model_validate_json(
                S3Document(self._entries + key, self._store.client).read(2**16) or b""
            )
            return _Adapter(entry, self._folder / f"{entry.name}-{entry.artifact_key[:16]}")
        return None

    async def _mend(self) -> bool:
        """Unload what is unwanted, and begin to load what is missing. Say whether the engine answers."""
        async with self._changing:
            try:
                async with self._http.get(f"{self._engine}/v1/models", timeout=_LISTING_LIMIT) as answer:
                    answer.raise_for_status()
                    cards = (await answer.json())["data"]
                self._loaded = {card["id"]: Path(card["root"]) for card in cards if card.get("parent")}
                self._ever_loaded |= self._loaded
                if self._has_listed:
                    await self._remove_unwanted()
            except _ENGINE_ERRORS:
                return False
            for name, adapter in self._wanted.items():
                if not (self.serves(name) or adapter.loading) and adapter.retry_at <= time.monotonic():
                    adapter.loading = asyncio.create_task(self._load(adapter))
        return True

    async def _remove_unwanted(self) -> None:
        for name in [name for name in self._loaded if not (self.serves(name) or self._is_busy(name))]:
            del self._loaded[name]
            await self._ask("unload_lora_adapter", lora_name=name)
            log.info("Unloaded %s", name)
        kept = {*self._loaded.values(), *(adapter.folder for adapter in self._wanted.values())}
        for folder in set(self._folder.glob("[!.]*")) - kept:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    def _is_busy(self, name: str) -> bool:
        return (
            name in self._in_flight or self._used_at.get(name, -math.inf) > time.monotonic() - _LINGER_SECONDS
        )

    async def _load(self, adapter: _Adapter) -> None:
        try:
            await self._download(adapter)
            await self._hand_to_engine(adapter)
            adapter.setback, adapter.failures, adapter.crashes = LoadState(), 0, 0
        except (Refused, TransferFailed, OSError) as error:
            adapter.failures += 1
            has_failed = isinstance(error, Refused) or adapter.failures >= _MOST_FAILED_DOWNLOADS
            adapter.setback = LoadState(problem=str(error), has_failed=has_failed)
            pause = min(2 ** (adapter.failures - 1), _LONGEST_BACKOFF_SECONDS)
            adapter.retry_at = math.inf if adapter.crashes >= _MOST_CRASHES else time.monotonic() + pause
            log.warning("%s is not loaded: %s", adapter.entry.name, error)
        finally:
            adapter.loading = None

    async def _download(self, adapter: _Adapter) -> None:
        entry = adapter.entry
        if self._ever_loaded.get(entry.name, adapter.folder) != adapter.folder:
            raise Refused("This base has served other weights under its name. Submit it again.")
        async with self._downloads:
            if await asyncio.to_thread(_is_whole, adapter.folder, entry.artifact_key):
                return  # so an engine's restart needs no bucket
            others = (other for other in self._wanted.values() if other is not adapter)
            taken = sum(other.entry.size_bytes for other in others if other.folder.exists())
            if taken + entry.size_bytes > self._disk_bytes:
                raise Refused(
                    "Its base has no room for another adapter. Take some out, or raise "
                    "TRYOUT_ADAPTER_DISK_GIB and redeploy the base."
                )
            adapter.folder.mkdir(parents=True, exist_ok=True)  # so that the next one counts it
            try:
                manifest = await asyncio.to_thread(
                    fetch_adapter, entry.artifact_uri, adapter.folder, Access(s3_client=self._store.client)
                )
                if manifest.artifact_key != entry.artifact_key:
                    raise Refused(f"{entry.artifact_uri} holds another adapter's files.")
            except Exception:
                if not self.serves(entry.name):  # as a later attempt may have made it
                    shutil.rmtree(adapter.folder, ignore_errors=True)
                raise

    async def _hand_to_engine(self, adapter: _Adapter) -> None:
        """One at a time, so that a crash is laid to the right one."""
        name = adapter.entry.name
        async with self._changing:
            if self._wanted.get(name) is not adapter or self.serves(name):
                return
            try:
                refusal = await self._ask("load_lora_adapter", lora_name=name, lora_path=str(adapter.folder))
            except aiohttp.ClientConnectorError:
                raise TransferFailed("Its base's engine does not answer.") from None
            except _ENGINE_ERRORS:
                adapter.crashes += 1
                raise Refused("Its base's engine stopped answering while it loaded this adapter.") from None
            if refusal:
                raise Refused(f"Its base's engine refused it: {refusal}")
            self._loaded[name] = self._ever_loaded[name] = adapter.folder
            log.info("Loaded %s", name)

    async def _ask(self, route: str, **body: str) -> str | None:
        """Give the engine's refusal, if any."""
        async with self._http.post(f"{self._engine}/v1/{route}", json=body, timeout=_LOADING_LIMIT) as answer:
            return None if answer.ok else f"{answer.status} {(await answer.text(errors='replace'))[:500]}"

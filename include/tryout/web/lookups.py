"""What the busy routes read from the registry: once a second however many ask, and off the event loop."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from tryout.arena.battles import contenders
from tryout.arena.spares import Patience
from tryout.arena.turns import wake_next
from tryout.clients.inference import Http, new_http
from tryout.domain.errors import ForbiddenError, NotFoundError, TransientError
from tryout.domain.lifecycle import Status
from tryout.domain.record import Record
from tryout.domain.reply_targets import ReplyTarget
from tryout.domain.service_keys import ServiceKey
from tryout.hosting.kinds import reply_target
from tryout.hosting.protocol import deployed_record
from tryout.registry import service_keys
from tryout.registry.records import get_record, list_records, serving_or_lately_asleep
from tryout.registry.vote_writer import VoteWriter
from tryout.services import Directory
from tryout.web.in_flight import InFlight
from tryout.web.meter import Meter
from tryout.web.sleepers import awake_target, filled_arena, once_awake

Found = TypeVar("Found")

_TURN_LOOK_SECONDS = 5


@dataclass(frozen=True)
class _Contender:
    """A record that is looked up by its id."""

    submission_id: str
    record: Record = field(compare=False)


class Lookups:
    def __init__(self, directory: Directory) -> None:
        self.settings, self.registry = directory.settings, directory.registry
        self._targets = _shared(lambda name: awake_target(directory, name))
        self._contenders = _shared(
            lambda one: reply_target(directory, one.record, one.record.service_url or "")
        )
        self.reply_target: Callable[[str], Awaitable[ReplyTarget]] = self._named_target
        self._directory, self._in_flight = directory, InFlight(self.registry)
        self.meter, self.vote_writer = Meter(self.registry), VoteWriter(self.registry)
        self.deployed: Callable[[], Awaitable[list[Record]]] = _shared(
            lambda: list_records(self.registry, Status.DEPLOYED)
        )
        self._listed = _shared(lambda: serving_or_lately_asleep(self.registry))
        self._record = _shared(lambda name: get_record(self.registry, name))
        self._filled_arena = _shared(lambda: filled_arena(directory))
        self.service_keys: Callable[[], Awaitable[dict[str, ServiceKey]]] = _shared(
            lambda: service_keys.by_digest(self.registry)
        )
        self._turns = {"next_look": 0.0}  # shared with each LimitedLookups
        self.benched: dict[str, float] = {}
        self.patience = Patience(self.settings.arena_spare_seconds, self.benched)

    @cached_property
    def http(self) -> Http:
        """For the models. It is made on first use, which is on the event loop."""
        return new_http()

    async def models(self) -> dict[str, Record]:
        """Names that the caller can chat with, and the record that answers to each."""
        chatting = [record for record in await self._listed() if not record.is_reward_model]
        aliases = {alias: record for record in chatting for alias in record.aliases}
        return {record.submission_id: record for record in chatting} | dict(sorted(aliases.items()))

    async def model(self, name: str) -> Record:
        with suppress(NotFoundError):
            record: Record = await self._record(name)
            if record.may_serve and not record.is_reward_model:
                return record
        raise NotFoundError(f"No deployed submission that chats has the id or alias {name!r:.80}.")

    async def contender(self, submission_id: str) -> ReplyTarget:
        """For one of `deployed` that the server has chosen, and the caller has not named."""
        found = [record for record in await self.deployed() if record.submission_id == submission_id]
        record = (
            found[0] if found else await run_in_threadpool(deployed_record, self._directory, submission_id)
        )
        return await self._contenders(_Contender(submission_id, record))

    async def arena(self) -> list[Record]:
        """`deployed`, once two of them can battle, if sleepers can make up that number."""
        deployed = await self.deployed()
        if len(contenders(deployed, self.settings.min_family_friendly_score)) >= 2:
            return deployed
        return await once_awake(self.settings, self._filled_arena)

    def note_vote(self) -> None:
        """While people vote, sleepers take turns. It reads the registry, so call it from a thread."""
        if time.monotonic() >= self._turns["next_look"]:
            self._turns["next_look"] = time.monotonic() + _TURN_LOOK_SECONDS
            with suppress(TransientError):  # the vote is stored, and its caller must hear that
                wake_next(self.registry, self.settings)

    async def _named_target(self, name: str) -> ReplyTarget:
        """By id or alias. If the alias moves, its target's service stays until this request is over."""
        target: ReplyTarget = await once_awake(self.settings, lambda: self._targets(name))
        if target.submission_id != name:
            self._in_flight.add(name, target.submission_id)
        return target


class LimitedLookups(Lookups):
    """What a service key sees that is limited to some aliases. It shares all that the server has read."""

    def __init__(self, shared: Lookups, aliases: Collection[str]) -> None:
        vars(self).update(vars(shared), http=shared.http)
        self._everything, self._aliases = shared, aliases
        self.reply_target, self.deployed = self._allowed_target, self._allowed_records

    async def models(self) -> dict[str, Record]:
        return {name: record for name, record in (await super().models()).items() if name in self._aliases}

    async def model(self, name: str) -> Record:
        self._check(name)
        return await super().model(name)

    async def arena(self) -> list[Record]:
        return await self.deployed()

    async def _allowed_target(self, name: str) -> ReplyTarget:
        self._check(name)
        return await self._named_target(name)

    async def _allowed_records(self) -> list[Record]:
        deployed = await self._everything.deployed()
        return [record for record in deployed if any(alias in self._aliases for alias in record.aliases)]

    def _check(self, name: str) -> None:
        if name not in self._aliases:
            raise ForbiddenError(f"This key reaches only {', '.join(self._aliases)}, and not {name!r:.80}.")


def _shared(read: Callable[..., Found]) -> Callable[..., Awaitable[Found]]:
    @lru_cache(maxsize=256)
    def reading(_second: int, *arguments: Any) -> asyncio.Task[Found]:
        return asyncio.create_task(run_in_threadpool(read, *arguments))

    return lambda *arguments: asyncio.shield(reading(int(time.monotonic()), *arguments))


# The chat and battle routes run in two servers. Each one's login leaves these two on the request.
async def _lookups(request: Request) -> Any:
    return request.state.lookups


async def _caller(request: Request) -> Any:
    return request.state.caller


LookupsDep = Annotated[Lookups, Depends(_lookups)]
CallerDep = Annotated[str, Depends(_caller)]

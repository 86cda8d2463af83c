"""Battles and votes."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

from fastapi import APIRouter, Request, status
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ConfigDict, Field

from tryout.arena.battles import candidates_for, draw_replies
from tryout.arena.spares import Lineup
from tryout.arena.streams import SamePair, in_step
from tryout.domain.conversation import Conversation, ConversationBody, Text
from tryout.domain.errors import ConflictError
from tryout.domain.replies import Message, Reply
from tryout.domain.reply_targets import Question
from tryout.domain.votes import SIDES, Ballot, Battle, BattleState, Exchange, Label, LaterTurn, Verdict
from tryout.registry import battles
from tryout.registry.votes import Choice, Opening
from tryout.replies import asking
from tryout.web.event_stream import Events, EventStream
from tryout.web.leaving import until_the_caller_leaves
from tryout.web.lookups import CallerDep, Lookups, LookupsDep

router = APIRouter(tags=["battles"])


class BattleRequest(ConversationBody):
    voter_id: Label | None = Field(default=None, description="Your own name for the person who will vote.")


class TurnRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    message: Text = Field(min_length=1)
    after: int = Field(ge=1, description="How many turns you have seen, so that none is added twice.")


@router.post("/battles", status_code=status.HTTP_201_CREATED)
async def battle(request: BattleRequest, caller: CallerDep, lookups: LookupsDep) -> Battle:
    """Two anonymous replies, in random order. A key that is limited to aliases gets their targets'."""
    settings, question = lookups.settings, Question(conversation=request.conversation())

    async def ask(submission_id: str) -> str:
        target = await lookups.contender(submission_id)
        tally = lookups.meter.begin(submission_id)
        reply = await asking.real_reply(lookups.http, target, question, settings.chat_timeout_seconds)
        tally.add(reply.usage)
        return reply.text

    (left_id, left), (right_id, right) = await draw_replies(
        await lookups.arena(), settings.min_family_friendly_score, ask, lookups.benched
    )
    exchange = Exchange.model_construct(prompt=question.conversation.as_messages(), left=left, right=right)
    opening = Opening(caller, request.voter_id, (left_id, right_id), exchange)
    await asyncio.wrap_future(lookups.vote_writer.submit(opening))
    return Battle(battle_id=opening.battle_id, left=left, right=right)


@router.post("/battles/streamed", response_class=EventStream)
async def streamed_battle(
    request: BattleRequest, caller: CallerDep, lookups: LookupsDep, connection: Request
) -> EventStream:
    """The same, as events with more of `left` and `right`. After one with `restart`, both begin again."""
    async with until_the_caller_leaves(connection):
        deployed = await lookups.arena()
    candidates = candidates_for(deployed, lookups.settings.min_family_friendly_score, lookups.benched)
    conversation = request.conversation()

    async def events() -> Events:
        with Lineup(
            candidates, lambda name: _pieces(lookups, name, conversation), lookups.patience
        ) as lineup:
            async for event in in_step(lineup):
                yield event
        left, right = lineup.sides
        exchange = Exchange.model_construct(
            prompt=conversation.as_messages(), left=left.text, right=right.text
        )
        opening = Opening(caller, request.voter_id, (left.submission_id, right.submission_id), exchange)
        await asyncio.wrap_future(lookups.vote_writer.submit(opening))
        yield {"done": BattleState(battle_id=opening.battle_id, exchange=exchange)}

    return EventStream(events())


@router.post("/battles/{battle_id}/turns", response_class=EventStream)
async def further_turn(
    battle_id: str, request: TurnRequest, caller: CallerDep, lookups: LookupsDep
) -> EventStream:
    """The same two models answer one more message, with the same events. If one fails, nothing changes."""
    ids, exchange = await run_in_threadpool(
        battles.to_go_on, lookups.registry, battle_id, caller, request.after
    )
    serving = {record.submission_id for record in await lookups.deployed() if not record.is_profiled_in_place}
    if not serving.issuperset(ids):
        raise ConflictError(
            "One of the two models has stopped serving. You can still vote on what they said."
        )
    message = Message.model_construct(role="user", content=request.message)
    conversations = {
        name: Conversation().with_messages([*exchange.prompt, *exchange.said_after_prompt(side), message])
        for name, side in zip(ids, SIDES, strict=True)
    }

    async def events() -> Events:
        with SamePair(ids, lambda name: _pieces(lookups, name, conversations[name])) as pair:
            async for event in in_step(pair):
                yield event
        turn = LaterTurn(message=request.message, left=pair.sides[0].text, right=pair.sides[1].text)
        add = partial(battles.add_turn, lookups.registry, battle_id, caller, request.after, turn)
        yield {"done": await run_in_threadpool(add)}

    return EventStream(events())


@router.get("/battles/{battle_id}")
def get_battle(battle_id: str, caller: CallerDep, lookups: LookupsDep) -> BattleState:
    """One of your own. Once it has its vote, this says what that was, and names the two submissions."""
    return battles.state_of(lookups.registry, battle_id, caller)


@router.post("/battles/{battle_id}/vote")
def vote(battle_id: str, ballot: Ballot, caller: CallerDep, lookups: LookupsDep) -> Verdict:
    """Once, on a battle of your own. The answer names the two submissions."""
    verdict: Verdict = lookups.vote_writer.submit(Choice(battle_id, caller, ballot.winner)).result()
    lookups.note_vote()
    return verdict


async def _pieces(lookups: Lookups, submission_id: str, conversation: Conversation) -> AsyncIterator[Reply]:
    target, question = await lookups.contender(submission_id), Question(conversation=conversation)
    tally, timeout = lookups.meter.begin(submission_id), lookups.settings.chat_timeout_seconds
    async for piece in asking.stream_or_whole(lookups.http, target, question, timeout):
        tally.add(piece.usage, is_chunk=True)
        yield piece

"""Battles and votes."""

import asyncio

from fastapi import APIRouter, status
from pydantic import Field

from tryout.arena.battles import draw_replies
from tryout.domain.conversation import ConversationBody
from tryout.domain.reply_targets import Question
from tryout.domain.votes import Ballot, Battle, Exchange, Label, Verdict
from tryout.registry.votes import Choice, Opening
from tryout.replies import asking
from tryout.web.lookups import CallerDep, LookupsDep

router = APIRouter(tags=["battles"])


class BattleRequest(ConversationBody):
    voter_id: Label | None = Field(default=None, description="Your own name for the person who will vote.")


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


@router.post("/battles/{battle_id}/vote")
def vote(battle_id: str, ballot: Ballot, caller: CallerDep, lookups: LookupsDep) -> Verdict:
    """Once, on a battle of your own. The answer names the two submissions."""
    verdict: Verdict = lookups.vote_writer.submit(Choice(battle_id, caller, ballot.winner)).result()
    lookups.note_vote()
    return verdict

"""Ask a deployed submission one of a suite's items, as an app would, and with room to finish."""

from dataclasses import replace

from tryout.clients.choices import usage_of
from tryout.clients.inference import Http, chat_prompt
from tryout.domain.errors import FieldRefusedError
from tryout.domain.record import Record
from tryout.domain.replies import Reply
from tryout.domain.reply_targets import ModelTarget, ReplyTarget
from tryout.domain.suites import ROOM_TO_FINISH, Item
from tryout.domain.thinking import NoAnswerError, is_all_thinking, no_answer
from tryout.measuring.evaluation.answering import Ask
from tryout.replies.forwarding.call import WARNINGS, Call
from tryout.replies.forwarding.fields import Json
from tryout.replies.forwarding.main import answers
from tryout.replies.forwarding.thinking import replies_in

# A reply may wait long in a slow server's queue, so what is limited is the server's silence.
_NO_LIMIT_SECONDS = 24 * 3600
_GIVING_WAY = {
    "truncated": "the prompt is longer than it can read",
    "old_router": "its router is of an earlier release, and cuts replies short; deactivate and redeploy it",
}


class RefusedItemError(NoAnswerError):
    """The server works, and would refuse this item again."""


def item_asker(target: ReplyTarget, record: Record, sampled: bool) -> Ask:
    thinking = (record.model or record).reasoning_tokens or 0
    if isinstance(target, ModelTarget):
        # These limits are meant for chat. Here they would only take items out of the score.
        target = target.model_copy(update={"input_limit": None, "output_limit": None})
    else:
        thinking = target.output_tokens  # which includes any member's room to think

    async def ask(http: Http, item: Item) -> Reply:
        fields, room = {} if sampled else {"temperature": 0}, (item.max_tokens or ROOM_TO_FINISH) + thinking
        call = Call("chat", fields, room, "max_tokens", False, {}, **chat_prompt(item.messages))
        try:
            (answer,) = [one async for one in answers(http, target, call, _NO_LIMIT_SECONDS)]
        except FieldRefusedError as error:
            raise RefusedItemError(str(error)) from None
        _check_nothing_gave_way(answer)
        if is_all_thinking(reply := (await replies_in(http, target, call, answer))[0]):
            raise no_answer(reply)
        return replace(reply, usage=usage_of(answer))

    return ask


def _check_nothing_gave_way(answer: Json) -> None:
    notes = answer.get(WARNINGS)
    for note in notes if isinstance(notes, list) else ():
        if isinstance(note, dict) and (cause := _GIVING_WAY.get(str(note.get("code")))):
            raise RefusedItemError(cause)

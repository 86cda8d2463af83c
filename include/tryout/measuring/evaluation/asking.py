"""Ask a deployed submission one of a suite's items, as an app would, and with room to finish."""

from tryout.clients.inference import Http, chat_prompt
from tryout.domain.errors import FieldRefusedError
from tryout.domain.record import Record
from tryout.domain.replies import Reply
from tryout.domain.reply_targets import ModelTarget, ReplyTarget
from tryout.domain.suites import ROOM_TO_FINISH, Item
from tryout.domain.thinking import NoAnswerError
from tryout.measuring.evaluation.answering import Ask
from tryout.measuring.whole_reply import whole_reply
from tryout.replies.forwarding.call import Call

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
        errors = {code: RefusedItemError(cause) for code, cause in _GIVING_WAY.items()}
        try:
            return await whole_reply(http, target, call, _NO_LIMIT_SECONDS, errors)
        except FieldRefusedError as error:
            raise RefusedItemError(str(error)) from None

    return ask

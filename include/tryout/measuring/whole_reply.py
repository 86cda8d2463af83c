"""One whole reply, asked for as an app would. A battle's way cuts a long prompt without a word."""

from collections.abc import Mapping
from dataclasses import replace

from tryout.clients.choices import usage_of
from tryout.clients.inference import Http
from tryout.domain.replies import Reply
from tryout.domain.reply_targets import ReplyTarget
from tryout.domain.thinking import is_all_thinking, no_answer
from tryout.replies.forwarding.call import WARNINGS, Call
from tryout.replies.forwarding.main import answers
from tryout.replies.forwarding.thinking import replies_in


async def whole_reply(
    http: Http, target: ReplyTarget, call: Call, seconds: float, errors: Mapping[str, Exception]
) -> Reply:
    """`errors` has what to raise for a warning, by its code."""
    (answer,) = [one async for one in answers(http, target, call, seconds)]
    notes = answer.get(WARNINGS)
    for note in notes if isinstance(notes, list) else ():
        if isinstance(note, dict) and (error := errors.get(str(note.get("code")))):
            raise error
    if is_all_thinking(reply := (await replies_in(http, target, call, answer))[0]):
        raise no_answer(reply)
    return replace(reply, usage=usage_of(answer))

"""One call, from any kind of submission to what goes on the wire."""

import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from tryout.clients.inference import Http, within
from tryout.domain.errors import InferenceError, TryoutError
from tryout.domain.reply_targets import BlendTarget, ModelTarget, ReplyTarget
from tryout.domain.thinking import time_for
from tryout.replies.completions import error_body
from tryout.replies.forwarding import blends, models
from tryout.replies.forwarding.call import Call, with_warnings
from tryout.replies.forwarding.engine import encoded
from tryout.replies.forwarding.fields import Json
from tryout.replies.forwarding.tally import Tally

Answers = AsyncGenerator[Json]

_MOST_TIMED_TOKENS = 8192  # so that a huge max_tokens cannot make a hang last for days


def seconds_for(target: ReplyTarget, call: Call, timeout: float) -> float:
    """The time for a whole answer, or for each chunk. `timeout` is that for a reply of the usual length."""
    tokens = call.max_tokens or 0
    if isinstance(target, ModelTarget):
        # With no max_tokens a model may fill its context.
        if not (tokens or call.stream):
            tokens = target.context or 0
        tokens = min(tokens, target.output_limit or tokens)
    return time_for(max(min(tokens, _MOST_TIMED_TOKENS), target.output_tokens), timeout)


async def answers(
    http: Http, target: ReplyTarget, call: Call, seconds: float, tally: Tally | None = None
) -> Answers:
    """The whole answer, or a stream's chunks."""
    # Only vLLM is sure to take this option. `events` holds its chunk back from a caller who did not ask.
    if (
        tally
        and call.stream
        and not call.stream_options
        and isinstance(target, ModelTarget)
        and target.is_vllm
    ):
        call = replace(call, stream_options={"include_usage": True})
    found = (
        blends.answers(http, target, call)
        if isinstance(target, BlendTarget)
        else models.answers(http, target, call)
    )
    async with aclosing(found):
        while True:
            async with within(seconds):
                answer = await anext(found, None)
            if answer is None:
                return
            if tally:
                tally.add(answer.get("usage"), call.stream)
            yield answer
            if not call.stream:
                return


async def whole(name: str, call: Call, found: Answers) -> bytes:
    (answer,) = [answer async for answer in found]
    for choice in answer["choices"] if call.route == "chat" else ():
        said = choice["message"]
        choice["message"] = said | {"role": said.get("role") or "assistant", "content": said.get("content")}
    return encoded(with_warnings(answer, call.warnings) | _envelope(name, call, answer))


async def events(name: str, call: Call, found: Answers) -> AsyncGenerator[bytes]:
    """Waits for the first chunk, so that a failure before it can still be answered with a status."""
    first = with_warnings(await anext(found), call.warnings)
    envelope, begun = _envelope(name, call, first), set()

    def event(chunk: Json) -> bytes:
        if not chunk["choices"] and not call.stream_options.get("include_usage"):
            return b""  # a client that did not ask for this chunk would look for its choice
        for choice in chunk["choices"] if call.route == "chat" else ():
            if choice["index"] not in begun:
                begun.add(choice["index"])
                choice["delta"]["role"] = choice["delta"].get("role") or "assistant"
        return b"data: %b\n\n" % encoded(chunk | envelope)

    async def rest() -> AsyncGenerator[bytes]:
        async with aclosing(found):
            yield event(first)
            try:
                async for chunk in found:
                    if data := event(chunk):
                        yield data
            except TryoutError as error:
                status = 502 if isinstance(error, InferenceError) else 400
                yield b"data: %b\n\n" % encoded(error_body(str(error), status, getattr(error, "param", None)))
        yield b"data: [DONE]\n\n"

    return rest()


def _envelope(name: str, call: Call, answer: Json) -> Json:
    is_chat = call.route == "chat"
    own, prefix = answer.get("id"), "chatcmpl-" if is_chat else "cmpl-"
    kind = "chat.completion.chunk" if call.stream else "chat.completion"
    return {
        "id": own if own and isinstance(own, str) else prefix + secrets.token_hex(12),
        "object": kind if is_chat else "text_completion",
        "created": answer.get("created") or int(time.time()),
        "model": name,
    }

"""Evaluate a model of any OpenAI-style server, with no stack."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tryout.clients import inference
from tryout.clients.inference import Asker, Endpoint, Http, StatusError
from tryout.domain.replies import Message, Reply
from tryout.domain.suites import ROOM_TO_FINISH, Answer, Item
from tryout.measuring.evaluation.answering import ServerDownError, answer_suite

_GREEDY = {"temperature": 0}


def answers_from(
    endpoint: Endpoint,
    items: Sequence[Item],
    max_tokens: int | None,
    concurrency: int,
    patience: float,
    on_progress: Callable[[int], None],
) -> dict[int, Answer]:
    """Has every item. Those that a dead server was never asked are errors."""
    answers: dict[int, Answer] = {}

    def keep(arrived: list[Answer]) -> None:
        answers.update((answer.item, answer) for answer in arrived)
        on_progress(len(answers))

    try:
        answer_suite(items, partial(_ask, endpoint, max_tokens), keep, (), concurrency, patience)
    except ServerDownError as error:
        for number in range(len(items)):
            answers.setdefault(number, Answer(item=number, ending="error", error=str(error)))
    return answers


async def _ask(endpoint: Endpoint, max_tokens: int | None, http: Http, item: Item) -> Reply:
    prompt = inference.chat_prompt(item.messages)
    limit = max_tokens or item.max_tokens
    try:
        options = _GREEDY | {"max_tokens": limit or ROOM_TO_FINISH}
        return (await inference.answers(http, replace(endpoint, options=options), prompt))[0]
    except StatusError as error:
        if limit or error.status not in (400, 422):
            raise
    # The context may be smaller than the room that we gave. With no limit, a reply gets what is left of it.
    return (await inference.answers(http, replace(endpoint, options=_GREEDY), prompt))[0]


def judge_at(endpoint: Endpoint) -> Asker:
    async def ask(http: Http, messages: Sequence[Message]) -> str:
        reply = await _ask(endpoint, None, http, Item.model_construct(messages=list(messages)))
        return reply.text if reply.finish_reason != "length" else ""

    return ask

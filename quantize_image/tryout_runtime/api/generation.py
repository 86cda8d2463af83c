"""`/v1/completions` and `/v1/chat/completions`, which differ only in their prompt and in a few keys."""

import json
from collections.abc import AsyncIterator
from dataclasses import fields
from typing import cast

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse

from tryout_runtime.api.exchange import Exchange, error_body, read_body
from tryout_runtime.api.logprobs import LogprobWriter
from tryout_runtime.api.prompts import check_vocabulary, echoes_of, prepare
from tryout_runtime.api.schemas import ChatBody, CompletionBody, Generation
from tryout_runtime.api.thinking import CLOSING, ThinkingSplitter
from tryout_runtime.api.writer import Json, Writer
from tryout_runtime.engine.jobs import Job
from tryout_runtime.engine.reply import Delta, Reply
from tryout_runtime.engine.sampling import Sampling
from tryout_runtime.errors import RequestError
from tryout_runtime.service import Service

LEAST_TEMPERATURE = 0.01  # vLLM raises a lower one to this, unless it is 0
STRONGEST_BIAS = 100.0  # and lowers a stronger one to this
_TAG_TOKENS = 32  # more than a tag and the space after it take


async def complete(service: Service, request: Request) -> Response:
    body = await read_body(request, service, CompletionBody)
    if body.max_tokens == 0 and not body.echo:
        raise RequestError("max_tokens must be at least 1, unless echo is true.", "max_tokens")
    prompts = await run_in_threadpool(prepare, service, body, body.prompt, "prompt", 1)
    return await generate(service, request, body, prompts)


async def chat(service: Service, request: Request) -> Response:
    body = await read_body(request, service, ChatBody)
    if body.top_logprobs and not body.logprobs:
        raise RequestError("top_logprobs needs logprobs: true.", "top_logprobs")
    if service.reasoning_parser and service.tokenizer.token_to_id(CLOSING) is not None:
        body.skip_special_tokens = False  # the tag may be one
    body.max_tokens = body.max_completion_tokens or body.max_tokens
    prompts = await run_in_threadpool(prepare, service, body, None, "messages", 1)
    return await generate(service, request, body, prompts)


async def generate(
    service: Service, request: Request, body: Generation, prompts: list[list[int]]
) -> Response:
    if body.stream_options and not body.stream:
        raise RequestError("stream_options needs stream: true.", "stream_options")
    adapter = await service.adapters.named(name) if (name := adapter_name(service, body)) else None
    exchange = Exchange(request, service)
    jobs = []
    scored = isinstance(body, CompletionBody) and body.echo and body.logprobs is not None
    for index, prompt in enumerate(prompts):
        sampling = sampling_of(service, body, len(prompt))
        replies = [Reply(index * body.n + i, prompt, sampling, service.tokenizer) for i in range(body.n)]
        jobs.append(
            Job(
                index,
                prompt,
                exchange.emit,
                replies,
                stream=body.stream,
                scores_prompt=scored,
                adapter=adapter,
            )
        )
    writer = writer_for(service, body, prompts)
    deltas = cast(AsyncIterator[Delta], exchange.start(jobs))
    if body.stream:
        return StreamingResponse(server_sent_events(writer.chunks(deltas)), media_type="text/event-stream")
    return JSONResponse(await writer.whole(deltas))


def adapter_name(service: Service, body: Generation) -> str | None:
    return None if body.model in service.names else body.model


def writer_for(service: Service, body: Generation, prompts: list[list[int]]) -> Writer:
    logprobs, echoes, splitters = None, [], []
    if (rivals := rivals_of(body)) is not None:
        logprobs = LogprobWriter(service.tokenizer, rivals, as_ids=body.return_tokens_as_token_ids)
    if isinstance(body, CompletionBody) and body.echo and not body.return_token_ids:
        echoes = [text for text in echoes_of(service, body, prompts) for _ in range(body.n)]
    if isinstance(body, ChatBody) and service.reasoning_parser:
        ending = service.tokenizer.decode(prompts[0][-_TAG_TOKENS:], skip_special_tokens=False)
        splitters = [ThinkingSplitter(service.reasoning_parser, ending) for _ in range(body.n)]
        if not body.include_reasoning:  # these would give it away
            logprobs, body.return_token_ids = None, False
    name = adapter_name(service, body) or service.name
    return Writer(name, body, prompts, logprobs=logprobs, echoes=echoes, splitters=splitters)


def rivals_of(body: Generation) -> int | None:
    if isinstance(body, ChatBody):
        return body.top_logprobs if body.logprobs else None
    return body.logprobs if isinstance(body, CompletionBody) else None


def sampling_of(service: Service, body: Generation, prompt_tokens: int) -> Sampling:
    if (body.max_tokens or 0) > service.max_model_len:
        raise RequestError(
            f"max_tokens cannot be more than the context, {service.max_model_len}.", "max_tokens"
        )
    room = service.max_model_len - prompt_tokens
    max_tokens = room if body.max_tokens is None else min(body.max_tokens or 1, room)
    stop = (body.stop,) if isinstance(body.stop, str) else tuple(body.stop)
    if body.n > service.scheduler.max_running:
        raise RequestError(f"n can be at most {service.scheduler.max_running}.", "n")
    if body.n > 1 and body.temperature == 0:
        raise RequestError(f"n must be 1 when using greedy sampling, got {body.n}.", "n")
    if body.min_tokens > max_tokens:
        raise RequestError(f"min_tokens cannot be more than max_tokens, which is {max_tokens}.", "min_tokens")
    if len(stop) > service.max_stop_strings:
        raise RequestError(
            f"stop can have at most {service.max_stop_strings} strings. VLLM_MAX_STOP_STRINGS raises that.",
            "stop",
        )
    if "" in stop:
        raise RequestError("stop cannot contain an empty string.", "stop")
    check_vocabulary(service, list(body.logit_bias), "logit_bias")
    given = body.model_dump(include={field.name for field in fields(Sampling)}, exclude_none=True)
    derived: Json = {
        "max_tokens": max_tokens,
        "stop": stop,
        "stop_token_ids": frozenset(body.stop_token_ids),
        "eos_tokens": frozenset() if body.ignore_eos else service.eos_tokens,
        "logit_bias": {
            token: min(max(bias, -STRONGEST_BIAS), STRONGEST_BIAS) for token, bias in body.logit_bias.items()
        },
        "rivals": rivals_of(body),
    }
    if body.temperature:
        derived["temperature"] = max(body.temperature, LEAST_TEMPERATURE)
    return Sampling(**service.sampling_defaults | given | derived)


async def server_sent_events(chunks: AsyncIterator[Json]) -> AsyncIterator[str]:
    try:
        async for chunk in chunks:
            yield f"data: {json.dumps(chunk)}\n\n"
    except RequestError as error:
        yield f"data: {json.dumps(error_body(error))}\n\n"
    except ClientDisconnect:
        return
    yield "data: [DONE]\n\n"

"""What the OpenAI routes send meets vLLM's front end. Only the reply's text is made up, as no engine runs."""

import asyncio
import subprocess

import pytest
from aiohttp import web

from tests.known_server import KnownServer, serving
from tests.runtime.servers import NAME
from tests.vllm.real_vllm import CONTEXT, INSIDE, OFFLINE, PYTHON, running_front_end, service_env
from tryout.clients.inference import new_http
from tryout.domain.errors import FieldRefusedError
from tryout.domain.reply_targets import ModelTarget
from tryout.domain.vllm import parser_arguments
from tryout.replies.forwarding.bodies import ChatBody, TextBody
from tryout.replies.forwarding.call import read_call
from tryout.replies.forwarding.fields import IGNORED, PASSED, REFUSED
from tryout.replies.forwarding.main import answers

HELLO = [{"role": "user", "content": "Hello"}]
TOOLS = [{"type": "function", "function": {"name": "clock", "parameters": {"type": "object"}}}]
CALL = {"id": "c1", "type": "function", "function": {"name": "clock", "arguments": "{}"}}
ROUND = [
    {"role": "assistant", "content": None, "reasoning": "Hm", "tool_calls": [CALL]},
    {"role": "tool", "content": "noon", "tool_call_id": "c1"},
]
SAMPLING = {
    **{"temperature": 0.5, "top_p": 0.9, "top_k": 5, "min_p": 0.1, "seed": 1, "n": 2, "min_tokens": 1},
    **{"presence_penalty": 1, "frequency_penalty": 1, "repetition_penalty": 1.1, "logit_bias": {"7": 5}},
    **{"stop": ["x"], "stop_token_ids": [7], "include_stop_str_in_output": True, "ignore_eos": True},
    **{"allowed_token_ids": [7, 8], "bad_words": ["b"], "skip_special_tokens": False},
}
STREAMED = {"stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture(scope="module")
def with_parser(chat_model):
    flags = f"--max-model-len={CONTEXT}", *parser_arguments("hermes", None)
    with running_front_end(chat_model, *flags, env=service_env()) as server:
        yield server


@pytest.fixture
def send(vllm, with_parser):
    """Gives what the engine would have got: the prompt's tokens and the sampling parameters."""

    def send(fields, front_end=with_parser, **of_target):
        bodies, rendered, known = [], [], KnownServer(first_token_seconds=0)

        async def through_vllm(request):
            path, body = request.path, await request.json()
            bodies.append((path, body))
            real = front_end.post(path if path == "/tokenize" else f"{path}/render", **body)
            if path == "/tokenize" or real.status_code != 200:
                return web.json_response(text=real.text, status=real.status_code)
            rendered.append(real.json() if "chat" in path else real.json()[0])
            return await known.serve(request)

        async def ask(url):
            names = {"kind": "model", "submission_id": NAME, "model": NAME, "url": url}
            target = ModelTarget(**names, params={}, input_tokens=1, context_tokens=CONTEXT, **of_target)
            call = read_call((TextBody if "prompt" in fields else ChatBody)(model=NAME, **fields))
            async with new_http() as http:
                assert [answer async for answer in answers(http, target, call, 120)]

        app = web.Application()
        app.router.add_post("/{path:.*}", through_vllm)
        with serving(app) as url:
            asyncio.run(ask(url))
        for path, body in bodies:
            assert vllm("unknown_fields", path=path, body=body) == []
        return rendered[0]

    return send


@pytest.mark.parametrize(
    ("route", "schema", "ours"),
    [
        ("chat", "chat_completion.protocol:ChatCompletionRequest", ChatBody),
        ("completions", "completion.protocol:CompletionRequest", TextBody),
    ],
)
def test_every_field_of_vllms_has_a_fate_and_it_knows_each_that_is_passed(route, schema, ours):
    fields = f"pkgutil.resolve_name('vllm.entrypoints.openai.{schema}').model_fields"
    command = [PYTHON, "-c", f"import pkgutil, without_vision_kernels; print(*{fields})"]
    printed = subprocess.run(command, cwd=INSIDE, env=OFFLINE, capture_output=True, text=True, check=True)
    theirs = set(printed.stdout.splitlines()[-1].split())
    assert theirs - PASSED[route] - IGNORED - REFUSED.keys() - ours.model_fields.keys() == set()
    assert PASSED[route] - theirs <= {"verbosity"}  # which only a function is sent


@pytest.mark.parametrize("streaming", [{}, STREAMED])
@pytest.mark.parametrize(
    ("said", "target"),
    [({"messages": HELLO}, {}), ({"messages": HELLO}, {"formatter": {}}), ({"prompt": "Hi"}, {})],
)
def test_the_callers_sampling_reaches_the_engine(send, said, target, streaming):
    got = send(said | SAMPLING | streaming | {"max_tokens": 120}, **target)["sampling_params"]
    assert ("x" in got["stop"], got["max_tokens"]) == (True, 120)
    assert {name: got[name] for name in SAMPLING} == SAMPLING | {"stop": got["stop"]}


def test_log_probabilities_and_structured_output_reach_it(send):
    chat = send(
        {"messages": HELLO, "logprobs": True, "top_logprobs": 3, "response_format": {"type": "json_object"}}
    )
    assert (
        chat["sampling_params"]["logprobs"],
        chat["sampling_params"]["structured_outputs"]["json_object"],
    ) == (3, True)
    text = send({"prompt": [[5, 6]], "echo": True, "logprobs": 0, "max_tokens": 0})
    assert (text["token_ids"], text["sampling_params"]["prompt_logprobs"]) == ([5, 6], 0)


def test_a_formatters_reply_may_run_to_the_end_of_the_context(send):
    got = send({"messages": HELLO}, formatter={})
    assert len(got["token_ids"]) + got["sampling_params"]["max_tokens"] == CONTEXT


def test_a_long_run_of_tool_calls_is_cut_and_taken(send):
    fields = {"tools": TOOLS, "tool_choice": "auto", "chat_template_kwargs": {"enable_thinking": False}}
    got = send({"messages": HELLO + ROUND * 100, "max_tokens": 100, **fields})
    assert (CONTEXT // 2 < len(got["token_ids"]) <= CONTEXT - 100, got["sampling_params"]["max_tokens"]) == (
        True,
        100,
    )


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": TOOLS},
        {"tools": TOOLS, "tool_choice": "required"},
        {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "clock"}}},
        {"top_p": 7},
        {"top_k": "many"},
        {"top_logprobs": 3},
        {"stop": list("abcdefghijklmnopq")},
        {"response_format": {"type": "json_schema"}},
        {"n": 2, "temperature": 0},
        {"verbosity": "low"},
    ],
    ids=str,
)
def test_its_refusals_name_the_field(send, front_end, fields):
    with pytest.raises(FieldRefusedError) as raised:
        send({"messages": HELLO, **fields}, front_end)
    assert raised.value.param in fields

"""Answers the tests' questions from inside vLLM's environment: a line of JSON in, a line of JSON out."""

import contextlib
import io
import json
import os
import sys
import traceback
from functools import cache

import without_vision_kernels  # noqa: F401


def version():
    from importlib.metadata import version

    return version("vllm")


def variables():
    from vllm import envs

    return list(envs.environment_variables)


@cache
def _parsers():
    from vllm.entrypoints.cli.serve import ServeSubcommand
    from vllm.utils.argparse_utils import FlexibleArgumentParser

    command, parser = ServeSubcommand(), FlexibleArgumentParser()
    return command, parser, command.subparser_init(parser.add_subparsers(dest="subparser"))


def flags():
    """Every spelling of each option of `vllm serve`."""
    return {action.dest: action.option_strings for action in _parsers()[2]._actions}


def parse(arguments):
    """What `vllm` makes of a command line."""
    command, parser, _ = _parsers()
    with contextlib.redirect_stderr(io.StringIO()) as complaint:
        try:
            parsed = parser.parse_args(arguments)
        except SystemExit:
            raise ValueError(complaint.getvalue().rpartition("error: ")[2]) from None
    command.validate(parsed)
    return vars(parsed)


def unknown_fields(path, body):
    """Raises if the route's schema refuses the body. vLLM would ignore the fields that come back."""
    from pydantic import TypeAdapter
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.entrypoints.openai.completion.protocol import CompletionRequest
    from vllm.entrypoints.pooling.classify.protocol import ClassificationRequest
    from vllm.entrypoints.serve.tokenize.protocol import TokenizeRequest

    schema = {
        "/v1/chat/completions": ChatCompletionRequest,
        "/v1/completions": CompletionRequest,
        "/classify": ClassificationRequest,
        "/tokenize": TokenizeRequest,
    }[path]
    return sorted(TypeAdapter(schema).validate_python(body).model_extra)


def request_fields():
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.entrypoints.openai.completion.protocol import CompletionRequest

    return {"chat": list(ChatCompletionRequest.model_fields), "text": list(CompletionRequest.model_fields)}


def parser_names():
    from vllm.reasoning import ReasoningParserManager
    from vllm.tool_parsers import ToolParserManager

    return {
        "tool": ToolParserManager.list_registered(),
        "reasoning": ReasoningParserManager.list_registered(),
    }


def part_thinking(parser, model, text):
    """The reasoning and the content."""
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.reasoning import ReasoningParserManager
    from vllm.tokenizers import get_tokenizer

    request = ChatCompletionRequest(messages=[{"role": "user", "content": "Hello"}])
    build_parser = ReasoningParserManager.get_reasoning_parser(parser)
    return build_parser(get_tokenizer(model)).extract_reasoning(text, request)


def architectures():
    from vllm import ModelRegistry

    return list(ModelRegistry.get_supported_archs())


def build(**question):
    import imagined_gpu

    return imagined_gpu.build(**question)


def adapt(**question):
    import adapters

    return adapters.load_all(**question)


def metrics(folder):
    import adapters

    return adapters.metrics(folder)


def lora_ranks():
    from typing import get_args

    from vllm.config.lora import MaxLoRARanks

    return get_args(MaxLoRARanks)


def main():
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # vLLM logs to stdout
    known = (version, variables, flags, parse, unknown_fields, architectures, build)
    known += (request_fields, parser_names, part_thinking, adapt, metrics, lora_ranks)
    questions = {ask.__name__: ask for ask in known}
    for line in sys.stdin:
        name, arguments = json.loads(line)
        try:
            answer = {"result": questions[name](**arguments)}
        except Exception:
            answer = {"error": traceback.format_exc(limit=-6)}
        print(json.dumps(answer, default=repr), file=answers)


if __name__ == "__main__":
    main()

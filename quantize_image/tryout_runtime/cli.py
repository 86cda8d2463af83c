"""The `tryout-runtime` command. Heavy modules are imported late, while the model downloads."""

import argparse
import asyncio
import gc
import logging
import os
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NoReturn

from tryout_quantizer.limits import LORA_RANKS
from tryout_runtime.errors import LoadError, RequestError
from tryout_runtime.folder import verify

log = logging.getLogger("tryout_runtime")


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.format_usage()}error: {message}\n")


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def named_path(text: str) -> tuple[str, str]:
    name, _, path = text.partition("=")
    if not name or not path:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=PATH")
    return name, path


def parse_arguments() -> argparse.Namespace:
    parser = Parser(prog="tryout-runtime", description="Serve a model on the CPU through vLLM's HTTP API.")
    add = parser.add_argument
    add("--model", required=True, help="a folder, or s3://bucket/prefix/")
    add("--served-model-name", nargs="+", metavar="NAME", help="default: the value of --model")
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=int, default=8000, help="default: %(default)s")
    add("--max-model-len", type=positive, help="tokens of prompt and reply; default: the model's own limit")
    add("--max-num-seqs", type=positive, default=64, help="replies made at once; default: %(default)s")
    add("--max-num-queued-reqs", type=positive, default=256, help="prompts held; default: %(default)s")
    add("--dtype", choices=["auto", "float16"], default="auto", help="float16 rounds weights, for speed")
    add("--tensor-parallel-size", type=int, choices=[1], default=1, help="only 1")
    add("--reasoning-parser", metavar="NAME", help="gives <think> text as `reasoning`")
    add("--tool-call-parser", metavar="NAME", help="taken, but requests with tools are refused")
    add("--enable-auto-tool-choice", action="store_true", help="the same; needs --tool-call-parser")
    add("--language-model-only", action="store_true", help="accepted: it never runs a model's towers")
    add("--enable-lora", action="store_true", help="serve LoRA adapters beside the model")
    add("--max-loras", type=positive, default=1, help="adapters in one batch; default: %(default)s")
    add("--max-cpu-loras", type=positive, help="adapters kept in memory; default: as many")
    add("--max-lora-rank", type=int, choices=LORA_RANKS, default=16, help="default: %(default)s")
    add(
        "--lora-modules",
        nargs="+",
        type=named_path,
        default=[],
        metavar="NAME=PATH",
        help="loaded at the start",
    )
    return parser.parse_args()


def main() -> NoReturn:
    arguments = parse_arguments()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    log.setLevel(logging.INFO)
    os.environ["HF_HUB_OFFLINE"] = "1"  # Nothing in a model's files may make transformers fetch more.
    scratch: Path | None = None

    def remove_scratch() -> None:
        for _ in range(3):  # a download that is still running can add a file meanwhile
            if scratch and scratch.exists():
                shutil.rmtree(scratch, ignore_errors=True)

    def leave(status: int, last_words: str = "") -> NoReturn:
        # A normal exit would wait for a download or a forward pass, and let them print after the error.
        remove_scratch()
        os.write(sys.stderr.fileno(), last_words.encode(errors="replace"))
        os._exit(status)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: leave(0))
    try:
        if arguments.enable_auto_tool_choice and not arguments.tool_call_parser:
            raise LoadError("--enable-auto-tool-choice needs --tool-call-parser")
        arguments.max_cpu_loras = arguments.max_cpu_loras or arguments.max_loras
        if arguments.enable_lora and arguments.max_cpu_loras < arguments.max_loras:
            raise LoadError("--max-cpu-loras must be at least --max-loras")
        listener = bind(arguments.host, arguments.port)
        if arguments.model.startswith("s3://"):
            scratch = Path(tempfile.mkdtemp(prefix="tryout-runtime-"))
        serve(
            arguments, listener, ThreadPoolExecutor().submit(fetch, arguments.model, scratch), remove_scratch
        )
    except Exception as error:
        cause = str(error)
        if not isinstance(error, LoadError | RequestError):
            log.exception("The server failed")
            cause = f"{type(error).__name__}: {error}"
        leave(1, f"error: {' '.join(cause.split())}\n")
    leave(0)


def bind(host: str, port: int) -> socket.socket:
    """Claim the port before the slow work. Connections are refused until the model is loaded."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except (OSError, OverflowError) as error:
        raise LoadError(f"cannot listen on {host}:{port}: {error}") from error
    return listener


def fetch(model: str, scratch: Path | None) -> Path:
    if scratch:
        from tryout_runtime.download import download

        download(model, scratch)
    folder = scratch or Path(model)
    verify(folder)
    return folder


def serve(
    arguments: argparse.Namespace, listener: socket.socket, folder: Future[Path], loaded: Callable[[], None]
) -> None:
    started = time.monotonic()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)  # The download needs the interpreter briefly and often, and imports hog it.
    gc.disable()  # Imports make a million objects and no garbage; scanning them is wasted time.
    from tryout_runtime.adapters import LoraLimits
    from tryout_runtime.api.server import Server
    from tryout_runtime.service import load_service

    lora = LoraLimits(arguments.max_loras, arguments.max_cpu_loras, arguments.max_lora_rank)
    service = load_service(
        folder.result(),
        names=arguments.served_model_name or [arguments.model],
        max_model_len=arguments.max_model_len,
        max_running=arguments.max_num_seqs,
        max_held=arguments.max_num_queued_reqs,
        round_to_half=arguments.dtype == "float16",
        reasoning_parser=arguments.reasoning_parser,
        lora=lora if arguments.enable_lora else None,
    )
    for name, path in arguments.lora_modules:
        asyncio.run(service.adapters.load(name, path))
    loaded()
    gc.freeze()
    gc.enable()
    sys.setswitchinterval(interval)
    host, port = listener.getsockname()[:2]
    log.info("Loaded %s in %.1f s; serving on %s:%d", service.name, time.monotonic() - started, host, port)
    Server(service).run([listener])

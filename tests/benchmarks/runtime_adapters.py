"""Eight clients with an adapter each, against eight clients of the base on a server without LoRA.

    python -m tests.benchmarks.runtime_adapters ARTIFACT [--dtype float16]

Prints a Markdown table, and exits with 1 below the target. The two servers take turns, and each figure is the
median of the rounds. The adapters are random, which costs what trained ones do.
"""

import argparse
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.benchmarks.runtime_throughput import TOPICS, story_request
from tests.runtime.servers import NAME, running_runtime
from tests.tiny_models import save_adapter

TARGET = 0.7
CASES = {
    "rank 8, `q_proj` and `v_proj`": {"rank": 8, "modules": ("q_proj", "v_proj")},
    "rank 8, every linear layer": {"rank": 8},
    "rank 16, every linear layer": {"rank": 16},
}


def rates(server, models, max_tokens):
    """Tokens a second, and tokens for a second of the server's CPU time."""

    def ask(model, topic):
        body = story_request(topic, max_tokens) | {"model": model, "ignore_eos": True}
        return (
            server.post("/v1/chat/completions", **body)
            .raise_for_status()
            .json()["usage"]["completion_tokens"]
        )

    def clocks():
        return time.perf_counter(), sum(psutil.Process(server.process.pid).cpu_times()[:2])

    with ThreadPoolExecutor(len(models)) as pool:
        before = clocks()
        tokens = sum(pool.map(ask, models, TOPICS))
        return [tokens / (end - start) for start, end in zip(before, clocks(), strict=True)]


def measure(plain, shared, folder, options, arguments):
    names = [f"{folder.name}-{seed}" for seed in range(len(TOPICS))]
    for seed, name in enumerate(names):
        path = save_adapter(folder / name, arguments.artifact, seed=seed, strength=0.01, **options)
        shared.post("/v1/load_lora_adapter", lora_name=name, lora_path=str(path)).raise_for_status()
    turns = [(plain, [NAME] * len(names)), (shared, names)]
    for turn in turns:
        rates(*turn, 2)  # warms up
    rounds = [[rates(*turn, arguments.max_tokens) for turn in turns] for _ in range(arguments.rounds)]
    speeds = [statistics.median(pair[side][0] for pair in rounds) for side in (0, 1)]
    return speeds, [statistics.median(own[clock] / base[clock] for base, own in rounds) for clock in (0, 1)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("artifact", type=Path, help="a folder that tryout-quantize wrote")
    parser.add_argument("--dtype", default="auto")
    parser.add_argument("--max-tokens", type=int, default=64)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    start, shares = [arguments.artifact, f"--dtype={arguments.dtype}"], []
    updating = {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "True"}
    print("| Adapters | Base, tokens/s | 8 adapters, tokens/s | Share | Share by CPU time |")
    print("|---|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as scratch,
        running_runtime(*start) as plain,
        running_runtime(*start, "--enable-lora", "--max-loras=8", env=updating) as shared,
    ):
        for number, (case, options) in enumerate(CASES.items()):
            (base, own), (share, by_cpu) = measure(
                plain, shared, Path(scratch, str(number)), options, arguments
            )
            print(f"| {case} | {base:.1f} | {own:.1f} | {share:.2f} | {by_cpu:.2f} |", flush=True)
            shares.append(share)
    sys.exit(min(shares) < TARGET)


if __name__ == "__main__":
    main()

"""`tryout eval --url` and Inspect AI on one suite, against a server with a known capacity and known answers.

Install `inspect-ai` and `openai` in an environment of their own, and name its `inspect` with --inspect.
"""

import argparse
import asyncio
import json
import os
import random
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from aiohttp import web

from tests.commands import TRYOUT
from tests.known_server import KnownServer, serving

ITEMS, CAPACITY, IN_FLIGHT = 1000, 64, 128
SECONDS = [random.Random(number).uniform(0.5, 1.5) for number in range(ITEMS)]
TASK = """
from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import match

@task
def doubling():
    return Task(dataset=json_dataset("suite.jsonl"), scorer=match(numeric=True))
"""


class Server(KnownServer):
    """Replies take unequal times, so a client that waits for whole batches leaves places empty."""

    first_request = last_reply = None

    async def reply(self, request, body, _):
        number, now = int(body["messages"][-1]["content"].split()[-1]), time.monotonic()
        self.first_request, self.first_token_seconds = self.first_request or now, SECONDS[number]
        await asyncio.sleep(self.book(now, 1) - now)
        self.last_reply = time.monotonic()
        text = f"It is {'1' * (number % 10 >= 7)}{2 * number}"  # 3 in 10 only contain the right digits
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 5, "completion_tokens": 5, "total_tokens": 10}
        about = {"id": str(number), "object": "chat.completion", "created": 0, "model": "m"}
        return web.json_response(about | {"choices": [choice], "usage": usage})


def ours(url, folder, _):
    command = [TRYOUT, "eval", folder / "suite.jsonl", "m", "--url", url, "--json"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)[0]["score"]


def inspect(url, folder, program):
    flags = f"--model openai-api/known/m --temperature 0 --max-connections {IN_FLIGHT} --display none"
    environment = os.environ | {"KNOWN_BASE_URL": url, "KNOWN_API_KEY": "none", "HF_HUB_OFFLINE": "1"}
    subprocess.run([program, "eval", "task.py", *flags.split()], check=True, cwd=folder, env=environment)
    return max((folder / "logs").iterdir())  # read later, outside the measured time


def score_in(log, program):
    header = json.loads(subprocess.check_output([program, "log", "dump", "--header-only", log]))
    return header["results"]["scores"][0]["metrics"]["accuracy"]["value"]


def cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(tool, folder, program):
    server = Server(CAPACITY)
    with serving(server.app()) as url:
        cpu, started = cpu_seconds(), time.monotonic()
        found = tool(url, folder, program)
        cpu, seconds = cpu_seconds() - cpu, time.monotonic() - started
    least = sum(SECONDS) / CAPACITY
    return {
        "score": found if tool is ours else score_in(found, program),
        "share of the throughput, first request to last reply": least
        / (server.last_reply - server.first_request),
        "share of the throughput, whole command": least / seconds,
        "CPU seconds": cpu,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inspect", type=lambda text: Path(text).absolute())
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    rounds = {tool: [] for tool in ([ours, inspect] if arguments.inspect else [ours])}
    with tempfile.TemporaryDirectory() as name:
        rows = ({"input": f"Double {number}", "target": str(2 * number)} for number in range(ITEMS))
        (Path(name) / "suite.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        (Path(name) / "task.py").write_text(TASK)
        for _ in range(arguments.rounds):
            for tool, found in rounds.items():
                found.append(measure(tool, Path(name), arguments.inspect))
    for tool, found in rounds.items():
        print(tool.__name__)
        for figure in found[0]:
            values = [one[figure] for one in found]
            print(f"  {figure}: {statistics.median(values):.3f} ({min(values):.3f} to {max(values):.3f})")


if __name__ == "__main__":
    main()

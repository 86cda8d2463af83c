"""What counting use costs: two `tryout serve` processes side by side, one of them without its meter."""

import asyncio
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil

from tests.app_server import AppServer
from tests.benchmarks.serve_alone import HELLO, known_process, rate
from tests.runtime.servers import running
from tryout.clients.inference import new_http
from tryout.domain.usage import Counts
from tryout.local.ports import free_port
from tryout.registry.database import Registry
from tryout.registry.usage import note_requests
from tryout.settings import Settings
from tryout.web.meter import Meter

ROUNDS = 15
SERVE = "from tryout.cli.main import main; main()"
PROGRAMS = {
    "not counting": f"from tryout.web.meter import Meter; Meter.begin = lambda *_: None; {SERVE}",
    "counting": SERVE,
}


async def measure(servers, headers, body):
    rounds = []
    async with new_http() as http:
        for _ in range(1 + ROUNDS):
            # At once, so that both meet the same noise.
            both = await asyncio.gather(*(rate(http, url, headers, body, one) for url, one in servers))
            rounds.append([milliseconds for _, milliseconds in both])
    rounds = rounds[1:]  # the first warms them up
    print("| | The server's CPU ms a request |")
    for name, times in zip(PROGRAMS, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | {statistics.median(times):.3f} |")
    ratios = sorted(counting / bare for bare, counting in rounds)
    print(f"Ratio: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


async def parts(registry, name):
    """The meter alone, which the noise of two servers would hide."""
    meter, many = Meter(registry), 20_000

    async def request(counts):
        if counts:
            meter.begin(name).add({"prompt_tokens": 1, "completion_tokens": 1})

    spent = []
    for counts in (False, True):
        began = time.thread_time()
        for _ in range(many // 50):
            await asyncio.gather(*(request(counts) for _ in range(50)))
        spent.append(time.thread_time() - began)
    began = time.thread_time()
    for _ in range(50):
        note_requests(registry, {name: Counts(1)}, [name])
    print(f"The meter: {1000 * (spent[1] - spent[0]) / many:.3f} CPU ms a request, ", end="")
    print(f"and {1000 * (time.thread_time() - began) / 50:.1f} for each write")


def main():
    with ExitStack() as exits:
        home = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        settings = Settings(home=home, function_connections=["fast"])
        app = AppServer(Registry(settings.registry_url), settings, "http://127.0.0.1", exits)
        body = {"model": app.function(known_process(exits)[1]), "messages": HELLO}
        asyncio.run(parts(app.registry, body["model"]))
        env, servers = {"TRYOUT_HOME": str(home), "TRYOUT_FUNCTION_CONNECTIONS": "fast"}, []
        for program in PROGRAMS.values():
            command = [sys.executable, "-c", program, "serve", f"--port={(port := free_port())}"]
            process = psutil.Process(exits.enter_context(running(command, port, env)).process.pid)
            servers.append((f"http://127.0.0.1:{port}/tryout/api/v1/chat/completions", process))
        asyncio.run(measure(servers, {"Authorization": f"Bearer {app.client.api_key}"}, body))


if __name__ == "__main__":
    main()

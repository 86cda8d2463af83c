"""What counting use costs: two `tryout serve` processes in turns, one of them with its meter taken out."""

import asyncio
import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil

from tests.app_server import AppServer
from tests.benchmarks.serve_alone import HELLO, known_process, rate
from tests.runtime.servers import running
from tryout.clients.inference import new_http
from tryout.local.ports import free_port
from tryout.registry.database import Registry
from tryout.settings import Settings

ROUNDS = 9
SERVE = "from tryout.cli.main import main; main()"
PROGRAMS = {
    "not counting": f"from tryout.web.meter import Meter; Meter.begin = lambda *_: None; {SERVE}",
    "counting": SERVE,
}


async def measure(servers, headers, body):
    rounds = []
    async with new_http() as http:
        for _ in range(1 + ROUNDS):
            rounds.append([(await rate(http, url, headers, body, process))[1] for url, process in servers])
    rounds = rounds[1:]  # the first warms them up
    print("| | The server's CPU ms a request |")
    for name, times in zip(PROGRAMS, zip(*rounds, strict=True), strict=True):
        print(f"| {name} | {statistics.median(times):.3f} |")
    ratios = sorted(counting / bare for bare, counting in rounds)
    print(f"Ratio: {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})")


def main():
    with ExitStack() as exits:
        home = Path(exits.enter_context(tempfile.TemporaryDirectory()))
        settings = Settings(home=home, function_connections=["fast"])
        app = AppServer(Registry(settings.registry_url), settings, "http://127.0.0.1", exits)
        body = {"model": app.function(known_process(exits)[1]), "messages": HELLO}
        env, servers = {"TRYOUT_HOME": str(home), "TRYOUT_FUNCTION_CONNECTIONS": "fast"}, []
        for program in PROGRAMS.values():
            command = [sys.executable, "-c", program, "serve", f"--port={(port := free_port())}"]
            process = psutil.Process(exits.enter_context(running(command, port, env)).process.pid)
            servers.append((f"http://127.0.0.1:{port}/tryout/api/v1/chat/completions", process))
        asyncio.run(measure(servers, {"Authorization": f"Bearer {app.client.api_key}"}, body))


if __name__ == "__main__":
    main()

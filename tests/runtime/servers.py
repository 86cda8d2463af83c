"""Starting a real server process and talking to it, for tests and benchmarks."""

import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass

import httpx
import openai
from prometheus_client.parser import text_string_to_metric_families

from tryout.local.ports import free_port

NAME = "served"


def runtime_command(model, port, *flags):
    arguments = [f"--model={model}", "--served-model-name", NAME, "--port", str(port), *flags]
    return [sys.executable, "-m", "tryout_runtime", *arguments]


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.02)


@dataclass
class Server:
    process: subprocess.Popen
    http: httpx.Client

    @property
    def openai(self):
        return openai.OpenAI(base_url=str(self.http.base_url.join("/v1")), api_key="none", max_retries=0)

    def post(self, path, **body):
        return self.http.post(path, json=body)

    def is_healthy(self):
        try:
            return self.http.get("/health").status_code == 200
        except httpx.TransportError:
            return False

    def load(self):
        """How many prompts are running, and how many are waiting."""
        totals = self.totals()
        return totals["vllm:num_requests_running"], totals["vllm:num_requests_waiting"]

    def samples(self):
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def totals(self):
        """Each metric, summed over its labels."""
        totals = Counter()
        for sample in self.samples():
            totals[sample.name] += sample.value
        return totals


@contextmanager
def running(command, port, env=None, seconds=120):
    with (
        tempfile.TemporaryFile("w+") as log,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=300, trust_env=False) as http,
    ):
        process = subprocess.Popen(command, env=os.environ | (env or {}), stdout=log, stderr=log)
        try:
            server = Server(process, http)
            wait_until(
                lambda: process.poll() is not None or server.is_healthy(), "the server to start", seconds
            )
            if process.poll() is not None:
                log.seek(0)
                raise RuntimeError(f"the server exited:\n{log.read()}")
            yield server
        finally:
            process.kill()
            process.wait()


def running_runtime(model, *flags, env=None):
    port = free_port()
    return running(runtime_command(model, port, *flags), port, env)

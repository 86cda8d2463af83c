"""A pod's containers, run as processes with one log. Their images and resource limits are ignored.

Nothing is mounted. A variable that holds a mount's path gets a folder that lasts as long as the pod.
"""

import base64
import os
import shutil
import signal
import subprocess
import threading
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from tryout.local.cluster.api import ClusterApi, Resource, collection_path, timestamp
from tryout.local.cluster.pod_log import PodLog
from tryout.local.home import LOOPBACK

_CANNOT_RUN = 128
_LONGEST_BACKOFF_SECONDS = 300

_until_api_is_back = retry(
    retry=retry_if_exception_type(httpx.HTTPError),
    wait=wait_fixed(1),
    stop=stop_after_delay(300),
    reraise=True,
)


class PodProcess(threading.Thread):
    def __init__(self, api: ClusterApi, pod: Resource, scratch: Path, environment: Mapping[str, str]) -> None:
        super().__init__(daemon=True)
        self.pod, self.log = pod, PodLog()
        self._api, self._scratch = api, scratch
        self._containers = {
            spec["name"]: _Container(api, pod, spec, scratch, environment, self.log, self._report)
            for spec in pod["spec"]["containers"]
        }
        self._statuses: dict[str, Resource] = {
            name: {"state": {"waiting": {"reason": "ContainerCreating"}}} for name in self._containers
        }
        self._reporting = threading.Lock()
        self._pod_failure: Resource = {}

    def run(self) -> None:
        deadline = threading.Timer(self.pod["spec"].get("activeDeadlineSeconds", 10**9), self._expire)
        deadline.daemon = True
        deadline.start()
        with ThreadPoolExecutor(len(self._containers)) as threads:
            runs = [threads.submit(container.run) for container in self._containers.values()]
        deadline.cancel()
        self.log.close()  # only now: a follower looks at the status as soon as the log ends
        for run in runs:
            run.result()

    def end(self, grace_seconds: float) -> None:
        for number, seconds in ((signal.SIGTERM, grace_seconds), (signal.SIGKILL, None)):
            for container in self._containers.values():
                container.end(number)
            self.join(seconds)

    def _expire(self) -> None:
        self._pod_failure = {"reason": "DeadlineExceeded", "message": "The pod ran past its deadline."}
        self.end(grace_seconds=2)

    @_until_api_is_back
    def _report(self, name: str, status: Resource) -> None:
        with self._reporting:
            self._statuses[name] = status
            ends = [status["state"].get("terminated") for status in self._statuses.values()]
            phase = "Running"
            if all(ends):
                shutil.rmtree(self._scratch, ignore_errors=True)
                phase = "Failed" if self._pod_failure or any(end["exitCode"] for end in ends) else "Succeeded"
            status = _pod_status(self.pod, phase, self._statuses.values())
            self._api.patch_status(self.pod, status | self._pod_failure)


class _Container:
    def __init__(
        self,
        api: ClusterApi,
        pod: Resource,
        spec: Resource,
        pods_scratch: Path,
        environment: Mapping[str, str],
        log: PodLog,
        report: Callable[[str, Resource], None],
    ) -> None:
        self._log, self._own_lines = log, deque[str](maxlen=80)
        self._api, self._pod, self._container, self._environment = api, pod, spec, environment
        self._scratch, self._volumes = pods_scratch / spec["name"], pods_scratch / ".volumes"
        self._tell_pod = report
        self._process: subprocess.Popen[str] | None = None
        self._ending = threading.Event()
        self._launching = threading.Lock()
        self._restarts = 0
        self._last_state: Resource = {}

    def run(self) -> None:
        ended = self._run_container()
        while self._pod["spec"]["restartPolicy"] == "Always" and not self._ending.is_set():
            self._last_state = {"terminated": ended}
            self._report({"waiting": {"reason": "CrashLoopBackOff"}})
            if not self._ending.wait(min(2 ** (self._restarts + 1), _LONGEST_BACKOFF_SECONDS)):
                self._restarts += 1
                ended = self._run_container()
        self._report({"terminated": ended})

    def end(self, number: signal.Signals) -> None:
        with self._launching:
            self._ending.set()
        self._signal(number)

    def _signal(self, number: signal.Signals) -> None:
        if process := self._process:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, number)

    def _run_container(self) -> Resource:
        started = timestamp()
        self._scratch.mkdir(parents=True, exist_ok=True)
        try:
            exit_code = self._run_command(started)
        except (OSError, LookupError) as error:
            self._write(f"The container could not start: {error}")
            exit_code = _CANNOT_RUN
        shutil.rmtree(self._scratch, ignore_errors=True)
        ended = {
            "exitCode": exit_code,
            "reason": "Completed",
            "startedAt": started,
            "finishedAt": timestamp(),
        }
        if exit_code:
            ended["reason"] = "Error"
            if self._container["terminationMessagePolicy"] == "FallbackToLogsOnError":
                ended["message"] = "".join(self._own_lines)[-2048:]
        return ended

    def _run_command(self, started: str) -> int:
        environment = {**self._environment, "TMPDIR": str(self._scratch), **self._declared_environment()}
        for mount in self._container.get("volumeMounts", []):
            for name in [name for name, value in environment.items() if value == mount["mountPath"]]:
                (volume := self._volumes / mount["name"]).mkdir(parents=True, exist_ok=True)
                environment[name] = str(volume)
        with self._launching:
            if self._ending.is_set():
                return _CANNOT_RUN
            self._process = process = subprocess.Popen(
                self._container["command"] + self._container.get("args", []),
                env=environment,
                cwd=self._scratch,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                start_new_session=True,
            )
        copier = threading.Thread(target=self._copy_output, args=[process], daemon=True)
        copier.start()
        running = {"running": {"startedAt": started}}
        if probe := self._container.get("readinessProbe"):
            self._report(running)
            _wait_until_answering(process, probe["httpGet"])
        if process.poll() is None:
            self._report(running, ready=True)
        exit_code = process.wait()
        self._signal(signal.SIGKILL)  # a container's other processes end with its first
        self._process = None
        copier.join(timeout=5)
        return exit_code if exit_code >= 0 else 128 - exit_code

    def _copy_output(self, process: subprocess.Popen[str]) -> None:
        for line in process.stdout or ():
            self._write(line)

    def _write(self, line: str) -> None:
        self._log.write(line)
        self._own_lines.append(line.rstrip("\n") + "\n")

    @_until_api_is_back
    def _declared_environment(self) -> dict[str, str]:
        secrets = collection_path("v1", "Secret", self._pod["metadata"]["namespace"])
        variables = {}
        for reference in (source["secretRef"] for source in self._container.get("envFrom", [])):
            secret = self._api.get(f"{secrets}/{reference['name']}")
            if secret is None and not reference.get("optional"):
                raise LookupError(f"Secret {reference['name']} was not found")
            for name, value in (secret or {}).get("data", {}).items():
                variables[name] = base64.b64decode(value).decode()
        return variables | {entry["name"]: entry.get("value", "") for entry in self._container.get("env", [])}

    def _report(self, state: Resource, ready: bool = False) -> None:
        status = {"state": state, "lastState": self._last_state, "restartCount": self._restarts}
        self._tell_pod(self._container["name"], status | {"ready": ready})


def pod_status(pod: Resource, phase: str, container_status: Resource, ready: bool = False) -> Resource:
    """With all its containers in the same state."""
    return _pod_status(pod, phase, [container_status | {"ready": ready}] * len(pod["spec"]["containers"]))


def _pod_status(pod: Resource, phase: str, statuses: Iterable[Resource]) -> Resource:
    defaults = {"imageID": "", "restartCount": 0, "ready": False}
    containers = [
        defaults | {"name": container["name"], "image": container["image"]} | status
        for container, status in zip(pod["spec"]["containers"], statuses, strict=True)
    ]
    ready = all(container["ready"] for container in containers)
    return {
        "phase": phase,
        "conditions": [{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": str(ready)}],
        "containerStatuses": containers,
    }


def _wait_until_answering(process: subprocess.Popen[str], probe: Resource) -> None:
    with httpx.Client(trust_env=False, verify=False) as http:
        while process.poll() is None:
            with suppress(httpx.HTTPError):
                if http.get(f"http://{LOOPBACK}:{probe['port']}{probe['path']}").is_success:
                    return
            with suppress(subprocess.TimeoutExpired):
                process.wait(timeout=0.1)

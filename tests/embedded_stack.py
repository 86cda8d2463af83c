"""A running embedded stack, with what tests and benchmarks need to drive and inspect it."""

import os
import re
import shlex
from contextlib import contextmanager, suppress
from unittest.mock import patch

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from tests import commands
from tests.own_ports import own_ports
from tests.s3_server import s3_client
from tryout.clients.waiting import wait_until
from tryout.domain.measurement import MEASURING_DAGS
from tryout.domain.names import SUBMISSION_LABEL
from tryout.local.cluster.api import ClusterApi
from tryout.local.cluster.bootstrap import ALL_PODS, ALL_SERVICES
from tryout.local.home import Home, StackState
from tryout.local.login import log_in

API = "/tryout/api/v1"
UNSCHEDULED = {f"TRYOUT_{name}_SCHEDULE": "none" for name in ("PUBLISH", "RECONCILE", "RETIRE")}
# For stacks that share the cores with others. Each scheduler would take a tenth of one to find no work.
SPARING = {"TRYOUT_LOCAL_SCHEDULER_IDLE_SECONDS": "1", "TRYOUT_POLL_SECONDS": "1"}


def eventually(condition, seconds=240, interval=0.5):
    """Give the condition's first true value."""
    values = []
    assert wait_until(lambda: values.append(condition()) or values[-1], seconds, interval), (
        "it never came true"
    )
    return values[-1]


class Stack:
    def __init__(self, folder, env):
        self.home = Home(folder)
        self.env = {"TRYOUT_HOME": str(folder), **env}

    def up(self):
        result = self.tryout("up")
        assert result.returncode == 0, result.stderr
        self.state = self.home.read_state()
        self.exported = self.tryout("env", "--json").json
        self.http = self.logged_in("admin")
        self.cluster = ClusterApi(self.home, self.state)
        self.s3 = s3_client(self.exported)
        return result

    def tryout(self, *arguments, env=None, typed=""):
        """In this process, which saves a second, unless the command starts or stops the stack."""
        env = self.env | (env or {})
        if not arguments or arguments[0] in ("up", "down", "demo"):
            return commands.run(*arguments, env=env, typed=typed)
        with patch.dict(os.environ, env):
            return commands.run_in_process(*arguments, typed=typed)

    def airflow_environment(self):
        words = shlex.split((self.home.run / "api-server.sh").read_text())
        return self.env | dict(word.split("=", 1) for word in words if "=" in word)

    def logged_in(self, user):
        headers = {"Authorization": f"Bearer {log_in(self.state, user)}"} if user else {}
        limits = httpx.Limits(max_keepalive_connections=0)
        return httpx.Client(
            base_url=self.state.url("api-server"), headers=headers, timeout=120, limits=limits
        )

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def submit(self, model_repo, http=None, **fields):
        response = (http or self.http).post(f"{API}/submissions", json={"model_repo": model_repo, **fields})
        assert response.status_code == 202, response.text
        return response.json()

    def trigger(self, dag_id, conf, http=None):
        """Through Airflow's own route. Gives the run's path."""
        runs = f"/api/v2/dags/{dag_id}/dagRuns"
        response = (http or self.http).post(runs, json={"logical_date": None, "conf": conf})
        return f"{runs}/{response.raise_for_status().json()['dag_run_id']}".replace("+", "%2B")

    def set_measuring(self, wanted):
        """Most tests have no use for a profile and a score. Runs that queued up meanwhile are dropped."""
        for dag in (f"/api/v2/dags/{dag_id}" for dag_id in MEASURING_DAGS.values()):
            for run in self.get(f"{dag}/dagRuns", state="queued", limit=100)["dag_runs"]:
                self.http.delete(f"{dag}/dagRuns/{run['dag_run_id']}").raise_for_status()
            self.http.patch(dag, json={"is_paused": not wanted}).raise_for_status()

    @contextmanager
    def paused(self, dag_id):
        self.http.patch(f"/api/v2/dags/{dag_id}", json={"is_paused": True}).raise_for_status()
        try:
            yield
        finally:
            self.http.patch(f"/api/v2/dags/{dag_id}", json={"is_paused": False}).raise_for_status()

    def run_of(self, record):
        return f"/api/v2/dags/{record['dag_id']}/dagRuns/{record['run_id']}".replace("+", "%2B")

    def outcome(self, run):
        """Wait for the run and for all its tasks: a run that is marked failed still runs its last one."""
        unfinished = {None, "queued", "scheduled", "running", "deferred", "up_for_retry", "up_for_reschedule"}
        eventually(lambda: self.get(run)["state"] not in unfinished, interval=2)
        eventually(lambda: not unfinished & {task["state"] for task in self.tasks(run).values()}, interval=2)
        return self.get(run)["state"]

    def tasks(self, run):
        return {task["task_id"]: task for task in self.get(f"{run}/taskInstances")["task_instances"]}

    def wait_for_task(self, record, task_id, state):
        task = f"{self.run_of(record)}/taskInstances/{task_id}"
        eventually(lambda: self.get(task)["state"] == state, interval=1)

    def task_log(self, run, task_id):
        return self.http.get(f"{run}/taskInstances/{task_id}/logs/1").raise_for_status().text

    def record(self, record):
        return self.get(f"{API}/submissions/{record['submission_id']}")

    def finished(self, record):
        """The record once its run is over. The run's state must agree with it."""
        outcome = self.outcome(self.run_of(record))
        record = self.record(record)
        assert (outcome == "success") == (record["status"] == "deployed"), (outcome, record)
        return record

    def tear_down(self, *records):
        result = self.tryout("teardown", *(record["submission_id"] for record in records), "--wait")
        assert result.returncode == 0, result.stderr

    def reconcile(self, **conf):
        """Run it once, and give its findings."""
        run = self.trigger("reconcile", conf)
        self.outcome(run)
        return self.get(f"{API}/reconcile", run_id=self.get(run)["dag_run_id"])["findings"]

    def story(self, record):
        return [
            f"{line['source']}: {line['text']}"
            for line in self.get(f"{API}/submissions/{record['submission_id']}/logs")
        ]

    def logs_linked_from(self, record):
        """The state of each task or run that its page links to."""
        page = self.http.get(f"/tryout/submissions/{record['submission_id']}").raise_for_status().text
        links = re.findall(r'href="([^"]+)" aria-label="Log of', page)
        paths = [link.replace("/runs/", "/dagRuns/").replace("/tasks/", "/taskInstances/") for link in links]
        return [self.get(f"/api/v2{path}")["state"] for path in paths]

    def metrics(self):
        families = text_string_to_metric_families(self.http.get(f"{API}/metrics").raise_for_status().text)
        return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}

    def processes(self):
        """Found by descent from supervisord, not by the mark that `down` itself relies on."""
        supervisord = psutil.Process(int((self.home.run / "supervisord.pid").read_text()))
        return [supervisord, *supervisord.children(recursive=True)]

    def process_with(self, *words):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                if all(word in " ".join(process.cmdline()) for word in words):
                    return process
        return None

    def suspended_sweep(self):
        """Catch a sweep as it starts. Its pod is cheaper to look for than its process."""

        def has_pod():
            return any("-sweep-" in pod["metadata"]["name"] for pod in self.cluster.items(ALL_PODS))

        eventually(has_pod, interval=0.1)
        sweep = eventually(lambda: self.process_with("tryout profile"), interval=0.02)
        sweep.suspend()
        return sweep

    def workloads(self, record):
        selector = f"{SUBMISSION_LABEL}={record['submission_id']}"
        return [item for path in (ALL_SERVICES, ALL_PODS) for item in self.cluster.items(path, selector)]

    def keys(self, containing):
        pages = self.s3.get_paginator("list_objects_v2").paginate(Bucket=self.state.bucket)
        return [
            item["Key"] for page in pages for item in page.get("Contents", []) if containing in item["Key"]
        ]

    def artifact_keys(self, record):
        return self.keys(f"/artifacts/{record['submission_id']}/")


@contextmanager
def running_stack(folder, env):
    stack = Stack(folder, UNSCHEDULED | {"TRYOUT_DEFAULT_SUITES": "none"} | env)
    with own_ports() as ports:
        stack.home.write_state(StackState(ports=ports))
        try:
            stack.up()
            stack.set_measuring(False)
            yield stack
        finally:
            stack.tryout("down")

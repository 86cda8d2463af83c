"""What `reconcile` and the triggerer's looks cost in the registry, with 1,000 and 100,000 old submissions.

python -m tests.benchmarks.upkeep [URL...]

Without addresses of registries that `old_registries.fill` made, it fills two on SQLite. The cluster and the
bucket answer with empty lists, and no service is probed. Each figure is the least of five, in ms.
"""

import sys
import tempfile
import time
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

from tests.old_registries import fill
from tryout.clients.airflow_api import new_run
from tryout.domain.lifecycle import RECONCILE_DAG
from tryout.reconcile.main import reconcile
from tryout.reconcile.run import ReconcileRun
from tryout.registry import leases, sleep, wakes
from tryout.registry.database import Registry
from tryout.registry.tables import now
from tryout.services import Services
from tryout.settings import Settings
from tryout.workflows import publish, ranking, retire
from tryout.workflows.draining import draining


def jobs(registry):
    settings = Settings(webhook_urls=["http://127.0.0.1:1/never-called"])
    store = SimpleNamespace(folders=lambda *_, **__: {}, subfolders=lambda _: set())
    cluster = SimpleNamespace(workloads=lambda labels=None: [], delete_workloads=lambda _: [])
    services = Services(settings, registry, store, cluster, None)

    def clean_up():
        with (
            mock.patch("tryout.reconcile.health.check_services"),
            mock.patch("tryout.reconcile.main.read_engines"),
        ):
            report = reconcile(ReconcileRun(services, new_run(RECONCILE_DAG, RECONCILE_DAG), None))
        assert not report.failures, report.failures

    return {
        "reconcile": clean_up,
        "unsent events": lambda: publish.work_waiting(registry, settings),
        "retirement's work": lambda: retire.work_waiting(registry, settings),
        "a refit": lambda: ranking.is_refit_due(registry, settings),
        "a sleeper to wake": lambda: sleep.next_to_wake(registry),
        "the GPU queue": lambda: leases.advance(registry),
        "replies in flight": lambda: draining(registry),
        "recent wakes": lambda: wakes.are_quiet_since(registry, now() - timedelta(minutes=1)),
    }


def least_ms(job, clock):
    times = []
    for _ in range(5):
        began = clock()
        job()
        times.append(clock() - began)
    return 1000 * min(times)


def measure(url):
    registry = Registry(url)
    # A server's work is not in this process's CPU time.
    clock = time.process_time if registry.engine.dialect.name == "sqlite" else time.perf_counter
    with mock.patch("tryout.registry.arena_totals.has_unrated_votes", return_value=False):  # the costly case
        print(
            url,
            *(f"  {name:<20}{least_ms(job, clock):8.1f}" for name, job in jobs(registry).items()),
            sep="\n",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        urls = sys.argv[1:]
        for size in () if urls else (1000, 100_000):
            urls.append(f"sqlite:///{folder}/{size}.db")
            fill(urls[-1], size, votes_kept=0)
        for url in urls:
            measure(url)

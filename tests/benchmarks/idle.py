"""What an embedded stack with default settings and no submission costs: its runs, and its CPU time.

python -m tests.benchmarks.idle [MINUTES]
"""

import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil

from tests.embedded_stack import Stack
from tests.own_ports import own_ports
from tryout.local.home import StackState

SETTLING_SECONDS = 45


def cpu_seconds(stack):
    """By part. A process that has ended is counted in its parent."""
    seconds = Counter()
    for part in stack.processes()[0].children():
        name = part.environ().get("SUPERVISOR_PROCESS_NAME", part.name())
        for process in (part, *part.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                seconds[name] += sum(process.cpu_times()[:4])
    return seconds


def measure(stack, minutes):
    time.sleep(SETTLING_SECONDS)
    began, before = datetime.now(UTC), cpu_seconds(stack)
    time.sleep(60 * minutes)
    ended, spent = datetime.now(UTC), cpu_seconds(stack) - before
    window = {"run_after_gte": began.isoformat(), "run_after_lt": ended.isoformat(), "limit": 100}
    runs = Counter(run["dag_id"] for run in stack.get("/api/v2/dags/~/dagRuns", **window)["dag_runs"])
    print(f"{runs.total()} runs in {minutes:g} minutes: {dict(runs)}")
    print(f"{spent.total():.1f} CPU-seconds, or {spent.total() / (60 * minutes):.1%} of a core")
    for name, seconds in spent.most_common():
        print(f"  {name:<24}{seconds:6.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, own_ports() as ports:
        idle = Stack(Path(folder), {})
        idle.home.write_state(StackState(ports=ports))
        try:
            idle.up()
            measure(idle, float(sys.argv[1]) if sys.argv[1:] else 10)
        finally:
            idle.tryout("down")

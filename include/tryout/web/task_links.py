"""Find the page of the submission that a run works on, for its tasks' link."""

from contextlib import suppress
from urllib.parse import urlsplit

from airflow.configuration import conf
from airflow.models import DagRun

from tryout.domain.errors import TryoutError
from tryout.domain.lifecycle import Run
from tryout.measuring import kinds
from tryout.registry import attempts, measurements
from tryout.registry.database import Registry
from tryout.registry.records import get_record
from tryout.web.access import shared_services


def page_of_run(dag_id: str, run_id: str) -> str:
    """Empty if it has no submission, or none yet. It has no host, so it holds at any address of Airflow's."""
    root = urlsplit(conf.get("api", "base_url", fallback="")).path.rstrip("/")
    for found in DagRun.find(dag_id=dag_id, run_id=run_id):
        run, named = Run(dag_id, run_id, found.run_after, actor=""), (found.conf or {}).get("submission_id")
        with suppress(TryoutError):  # the task's page must still open
            if submission_id := submission_of(shared_services().registry, run, named):
                return f"{root}/plugin/tryout{root}/tryout/submissions/{submission_id}"
    return ""


def submission_of(registry: Registry, run: Run, named: object) -> str | None:
    """The registry comes before the conf, whose name may be an alias that has moved since."""
    if attempt := attempts.find(registry, run):
        return attempt.submission_id
    for kind in kinds.KINDS:
        if kind.dag_id == run.dag_id and (measurement := measurements.find(registry, kind.name, run)):
            return measurement.attempt.submission_id
    return get_record(registry, named).submission_id if isinstance(named, str) else None

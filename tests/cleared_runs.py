"""Run the DAGs' own tasks in this process, as a worker does once their run has been cleared.

Importing Airflow writes a home folder, so set AIRFLOW_HOME before importing this.
"""

import logging
import runpy
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from airflow.sdk import DAG
from airflow.sdk.exceptions import AirflowSkipException, DagRunTriggerException
from airflow.sdk.execution_time.context import set_current_context
from kubernetes.client import ApiClient, Configuration
from werkzeug.serving import make_server

from tryout.clients.cluster import Cluster
from tryout.domain.errors import PermanentError
from tryout.local.portable.api_server import build_app
from tryout.local.portable.routes import Routes
from tryout.local.portable.store import Store


@cache
def dags():
    with mock.patch.object(DAG, "__enter__", autospec=True, side_effect=DAG.__enter__) as entered:
        for path in (Path(__file__).parents[1] / "dags").glob("*.py"):
            runpy.run_path(str(path))
    return {call.args[0].dag_id: call.args[0] for call in entered.call_args_list}


@contextmanager
def portable_cluster(folder):
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server("127.0.0.1", 0, build_app(Routes(Store(folder / "cluster.json"), "t", None), "t"))
    thread = threading.Thread(target=server.serve_forever, args=[0.01])
    thread.start()
    client = ApiClient(Configuration(f"http://127.0.0.1:{server.port}"), "Authorization", "Bearer t")
    try:
        yield Cluster(lambda: client, "tryout")
    finally:
        server.shutdown()
        thread.join()
        server.server_close()


@contextmanager
def tasks_using(services):
    """Gives a mock of all that tasks ask of Airflow."""
    opened = {
        "load_settings": lambda: services.settings,
        "Registry": lambda *_: services.registry,
        "connect_store": lambda *_: services.store,
        "connect_cluster": lambda _: services.cluster,
    }
    with (
        mock.patch.multiple("tryout.orchestration.connections", **opened),
        mock.patch("airflow.sdk.execution_time.task_runner.SUPERVISOR_COMMS", create=True) as airflow,
    ):
        yield airflow


def run_task(run, conf, task_id, cleared=True):
    task = dags()[run.dag_id].get_task(task_id)
    dag_run = SimpleNamespace(
        **vars(run),
        triggering_user_name=run.actor,
        conf=conf,
        clear_number=int(cleared),
        start_date=datetime.now(UTC),
    )
    context = {"dag_run": dag_run, "ti": SimpleNamespace(task_id=task_id, try_number=2, max_tries=3)}
    with set_current_context(context):
        return task.python_callable(*task.op_args) if hasattr(task, "op_args") else task.execute(context)


def clear(run, conf):
    """Every task, whatever those before it did, since any one can be cleared alone. Yields runs to start."""
    for task in dags()[run.dag_id].topological_sort():
        try:
            run_task(run, conf, task.task_id)
        except DagRunTriggerException as wish:
            yield wish.trigger_dag_id, wish.dag_run_id
        except (AirflowSkipException, PermanentError):
            pass

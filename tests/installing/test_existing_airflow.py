"""The wheel in an Airflow with its default settings, with the DAGs copied as the manual says."""

import json
import os

import pytest

from tests.documented import commands_under
from tests.environments import CHECKOUT, succeed

pytestmark = pytest.mark.slow

# All that matters of the file that the first release had its users copy.
OLD_PLUGIN = """
from airflow.plugins_manager import AirflowPlugin

class TryoutPlugin(AirflowPlugin):
    name = "tryout"
    fastapi_apps = [{"name": "Tryout", "app": None, "url_prefix": "/tryout/api/v1"}]
"""

# One process for all, since importing Airflow is most of the cost. Each fork loads the plugins afresh.
LOAD = """
import json, os, sys
from pathlib import Path
from airflow import plugins_manager, settings
from airflow._shared import module_loading
from airflow.providers_manager import ProvidersManager
from tryout.local.bundled import PLUGINS

# The libraries are the tests' own, and among them the checkout is installed too.
every = module_loading.entry_points_with_dist
module_loading.entry_points_with_dist = lambda group: [
    (point, dist) for point, dist in every(group)
    if dist.name != "airflow-tryout" or Path(dist.locate_file("")).is_relative_to(sys.prefix)
]

def plugins():
    found = [plugin for plugin in plugins_manager.get_plugin_info() if plugin["name"] == "tryout"]
    return {
        "sources": [str(plugin["source"]) for plugin in found],
        "routes": [app["url_prefix"] for plugin in found for app in plugin["fastapi_apps"]],
        "links": [link.name for link in plugins_manager.get_global_operator_extra_links()],
        "errors": plugins_manager.get_import_errors(),
    }

def copied(folder):
    settings.PLUGINS_FOLDER = str(folder)
    return plugins()

def client_alone():
    sys.modules.update(dict.fromkeys(["boto3", "kubernetes", "scipy", "tryout.registry"]))
    from airflow.sdk import Connection
    from tryout.provider.operators import TryoutSubmitOperator

    types = ProvidersManager().iter_connection_type_hook_ui_metadata()
    (form,) = (one.field_behaviour for one in types if one.connection_type == "tryout")
    hook = Connection(conn_id="mine", conn_type="tryout").get_hook()
    return plugins() | {"hook": [type(hook).__name__, hook.tryout_conn_id], "form": form["relabeling"]}

def installed():
    from airflow.dag_processing.dagbag import DagBag

    bag = DagBag()
    tasks = [task for dag in bag.dags.values() for task in dag.tasks]
    deferring = sorted({task.task_id for task in tasks if getattr(task, "deferrable", False)})
    deferring = [name for name in deferring if not name.startswith("start_")]  # these wait for nothing
    return plugins() | {"dags": sorted(bag.dags), "dag_errors": bag.import_errors, "deferring": deferring}

out = Path(sys.argv[1])
cases = {
    "old copy": lambda: copied(out / "old"),
    "new copy": lambda: copied(PLUGINS),
    "client alone": client_alone,
    "installed": installed,
}
for name, case in cases.items():
    if not os.fork():
        (out / f"{name}.json").write_text(json.dumps(case()))
        os._exit(0)
    assert os.wait()[1] == 0, name
"""


@pytest.fixture(scope="module")
def found(installed, tmp_path_factory):
    home = tmp_path_factory.mktemp("airflow")
    env = {
        "PATH": f"{installed}{os.pathsep}{os.defpath}",
        "AIRFLOW_HOME": str(home),
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
        "AIRFLOW__OPERATORS__DEFAULT_DEFERRABLE": "True",
        "TRYOUT_HOME": str(home / "tryout"),
    }
    (home / "old").mkdir()
    (home / "old" / "tryout_plugin.py").write_text(OLD_PLUGIN)
    (copy,) = commands_under("installing.md", "Into an existing Airflow")
    succeed("sh", "-ec", copy, env=env)
    succeed(installed / "python", "-c", LOAD, home, env=env)
    return {file.stem: json.loads(file.read_text()) for file in home.glob("*.json")}


def test_airflow_finds_every_dag_and_only_the_pods_follow_default_deferrable(found):
    assert found["installed"]["dag_errors"] == {}
    assert found["installed"]["dags"] == sorted(file.stem for file in (CHECKOUT / "dags").glob("*.py"))
    assert found["installed"]["deferring"] == ["quantize", "sweep"]


@pytest.mark.parametrize(
    ("case", "source"),
    [("installed", "airflow-tryout=="), ("old copy", "$PLUGINS_FOLDER"), ("new copy", "$PLUGINS_FOLDER")],
)
def test_the_plugin_is_loaded_once(found, case, source):
    (loaded,) = found[case]["sources"]
    assert loaded.startswith(source)
    assert found[case]["routes"].count("/tryout/api/v1") == 1
    assert (found[case]["links"], found[case]["errors"]) == (["Submission"], {})


def test_the_client_alone_gives_the_connection_type_and_no_plugin(found):
    alone = found["client alone"]
    assert (alone["sources"], alone["errors"], alone["hook"]) == ([], {}, ["TryoutHook", "mine"])
    assert alone["form"]["host"] == "Base URL"

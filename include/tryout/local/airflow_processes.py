"""Airflow's four components, configured for one machine."""

import json
import sys
from datetime import datetime
from importlib.metadata import version

import httpx
import psutil

from tryout.domain.sizing import GIB
from tryout.local import bundled, s3
from tryout.local.home import ADMIN, LOOPBACK, Home, StackState, write_private
from tryout.local.supervisor import SupervisedProcess, Supervisor
from tryout.settings import Settings

PORTS = ("api-server",)

# Tryout's defaults suit a GPU cluster. These suit a laptop, and give way to what the user has set.
_LAPTOP_SETTINGS = {
    "admins": ADMIN,
    "quantizer_gpus": "0",
    "serving_gpus": "0",
    "serving_runtime": "tryout-vllm",
    # Each service counts as one GPU. The demo's model takes 1 GiB, and the stack itself 3.
    "gpu_capacity": str(min(max(psutil.virtual_memory().total // (2 * GIB), 4), 16)),
    "twin_wait_seconds": "300",
    "silence_seconds": "60",
    "teardown_backoff_seconds": "30",
    "poll_seconds": "0.2",
    "retry_delay_seconds": "3",
    "ready_timeout_seconds": "600",
    "stress_timeout_seconds": "60",
    "chat_timeout_seconds": "120",
    "profile_sweep": json.dumps(
        {
            "batches": "1,2,4,8,16,32,64",
            "samples": 4,
            "input_tokens": 64,
            "auto_batch": 3.7,
            "time_budget": 120,
        }
    ),
    "safety_min_samples": "24",
    "safety_max_samples": "48",
    "safety_target_error": "0.06",
    "safety_concurrency": "12",
}


def roles(settings: Settings) -> dict[str, str]:
    """Each login's name and Airflow role."""
    named = (user.partition(":") for user in settings.local_users)
    return {name: role or "user" for name, _, role in named} | {ADMIN: "admin"}


def processes(home: Home, state: StackState, settings: Settings) -> list[SupervisedProcess]:
    environment = _environment(home, state, settings)
    airflow = [sys.executable, "-m", "airflow"]
    warm = [sys.executable, "-m", "tryout.orchestration.warm_launcher"]
    return [
        SupervisedProcess("api-server", [*airflow, "api-server"], environment),
        SupervisedProcess("dag-processor", [*warm, "dag-processor"], environment),
        # Their log servers would listen on every interface.
        SupervisedProcess("scheduler", [*warm, "scheduler", "--skip-serve-logs"], environment),
        SupervisedProcess("triggerer", [*warm, "triggerer", "--skip-serve-logs"], environment),
    ]


def migrate(supervisor: Supervisor, home: Home, state: StackState, settings: Settings) -> None:
    """Airflow takes seconds to find that there is nothing to migrate, so remember its version."""
    migrated = home.root / "airflow" / f"migrated-to-{version('apache-airflow-core')}"
    if not (migrated.exists() and migrated.with_name("airflow.db").exists()):
        command = [sys.executable, "-m", "airflow", "db", "migrate"]
        supervisor.run_once(
            SupervisedProcess("airflow-migration", command, _environment(home, state, settings))
        )
        migrated.touch()


def api_answers(http: httpx.Client) -> bool:
    """Both of these load on their first request, which should not be a user's."""
    return all(http.get(path).is_success for path in ("/execution/health", "/tryout/api/v1/submissions"))


def set_pool(http: httpx.Client, settings: Settings) -> bool:
    pool = {
        "name": settings.quantizer_pool,
        "slots": settings.local_quantizer_slots,
        "description": "Quantizer pods",
        "include_deferred": True,
    }
    change = {"action": "create", "action_on_existence": "overwrite", "entities": [pool]}
    return (
        not http.patch("/api/v2/pools", json={"actions": [change]})
        .raise_for_status()
        .json()["create"]["errors"]
    )


def has_beaten_since(http: httpx.Client, component: str, since: datetime) -> bool:
    health = http.get("/api/v2/monitor/health").raise_for_status().json()
    return _is_after(health[component][f"latest_{component}_heartbeat"], since)


def has_parsed_since(http: httpx.Client, since: datetime) -> bool:
    names = [file.stem for file in bundled.DAGS.glob("*.py")]
    dags = [http.get(f"/api/v2/dags/{name}").raise_for_status().json() for name in names]
    return all(_is_after(dag["last_parsed_time"], since) for dag in dags)


def _is_after(moment: str | None, since: datetime) -> bool:
    return moment is not None and datetime.fromisoformat(moment) >= since


def _environment(home: Home, state: StackState, settings: Settings) -> dict[str, str]:
    url = state.url("api-server")
    folders = {"tryout": bundled.DAGS, "extra": settings.local_extra_dags}
    bundle_class = "airflow.dag_processing.bundles.local.LocalDagBundle"
    bundles = [
        {"name": name, "classpath": bundle_class, "kwargs": {"path": str(path)}}
        for name, path in folders.items()
        if path
    ]
    passwords = write_private(home.run / "passwords.json", json.dumps(state.passwords))
    options = {
        "API__HOST": LOOPBACK,
        "API__PORT": state.ports["api-server"],
        "API__BASE_URL": url,
        "API__SECRET_KEY": state.airflow_secret_key,
        "API_AUTH__JWT_SECRET": state.airflow_jwt_secret,
        "CORE__EXECUTION_API_SERVER_URL": f"{url}/execution/",
        "CORE__FERNET_KEY": state.airflow_fernet_key,
        "CORE__HOSTNAME_CALLABLE": "tryout.local.home.loopback",
        "CORE__LOAD_EXAMPLES": False,
        "CORE__PARALLELISM": 8,
        "CORE__PLUGINS_FOLDER": bundled.PLUGINS,
        "CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(
            f"{name}:{role}" for name, role in roles(settings).items()
        ),
        "CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": passwords,
        "DAG_PROCESSOR__DAG_BUNDLE_CONFIG_LIST": json.dumps(bundles),
        "DAG_PROCESSOR__DAG_FILE_PROCESSOR_TIMEOUT": 180,
        "DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": 3600,
        "DAG_PROCESSOR__PARSING_PROCESSES": 1,
        "CORE__DAGBAG_IMPORT_TIMEOUT": 120,
        "SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": settings.local_scheduler_idle_seconds,
        # A task that `down` cut off is run again this long after its last heartbeat.
        "SCHEDULER__TASK_INSTANCE_HEARTBEAT_TIMEOUT": settings.local_heartbeat_seconds,
        "SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": settings.local_heartbeat_seconds // 2,
        "SCHEDULER__SCHEDULER_HEALTH_CHECK_THRESHOLD": max(settings.local_heartbeat_seconds // 2, 15),
        "TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": max(settings.local_heartbeat_seconds // 2, 15),
        "WORKERS__EXECUTION_API_TIMEOUT": 30,
    }
    connections = {
        settings.aws_conn_id: {
            "conn_type": "aws",
            "login": state.s3_access_key,
            "password": state.s3_secret_key,
            "extra": {"endpoint_url": state.url("s3"), "region_name": s3.REGION},
        },
        settings.kubernetes_conn_id: {
            "conn_type": "kubernetes",
            "extra": {"kube_config_path": str(home.airflow_kubeconfig)},
        },
        # For the user's own DAGs.
        "tryout_default": {
            "conn_type": "tryout",
            "host": url,
            "login": ADMIN,
            "password": state.passwords[ADMIN],
        },
    }
    return {
        "AIRFLOW_HOME": str(home.root / "airflow"),
        **{f"AIRFLOW__{name}": str(value) for name, value in options.items()},
        **{f"AIRFLOW_CONN_{name.upper()}": json.dumps(value) for name, value in connections.items()},
        **{
            f"TRYOUT_{name.upper()}": value
            for name, value in _LAPTOP_SETTINGS.items()
            if name not in settings.model_fields_set
        },
    }

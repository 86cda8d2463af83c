"""A stack with its timers cut to seconds."""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from tests.embedded_stack import SPARING, running_stack
from tryout.local.home import write_private

_HERE = Path(__file__).parent


@contextmanager
def hasty_stack(folder, hub, deferrable=False, **settings):
    notices = folder / "notices.jsonl"
    notices.touch()
    shutil.copy(_HERE / "airflow_local_settings.py", _write_changes(folder).parent)
    write_private(folder / "airflow" / "airflow.cfg", f"[operators]\ndefault_deferrable = {deferrable}\n")
    settings = {
        "local_users": "author:user,other:user",
        "local_extra_dags": _HERE / "dags",
        "local_heartbeat_seconds": 20,
        "retry_delay_seconds": 1,
        "task_retries": 1,
        "delete_timeout_seconds": 10,
        "orphan_grace_seconds": 0,
        "upload_grace_hours": 1e-6,
        "teardown_backoff_seconds": 0,
        "verify": False,
        "stress_requests": 2,
        "notifier": "tests.faults.file_notifier.FileNotifier",
        "notifier_arguments": json.dumps({"path": str(notices), "text": "{{ title }}. {{ notice }}"}),
    } | settings
    env = SPARING | {
        "HF_ENDPOINT": hub.url,
        "HF_TOKEN": hub.token,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_HERE.parents[1]), os.environ.get("PYTHONPATH")])),
        **{f"TRYOUT_{name.upper()}": str(value) for name, value in settings.items()},
    }
    with running_stack(folder, env) as stack:
        stack.s3.create_bucket(Bucket=stack.state.bucket)
        stack.notices = lambda about: [
            text for text in map(json.loads, notices.read_text().splitlines()) if about in text
        ]
        yield stack


@contextmanager
def changed_settings(stack, **settings):
    """For the tasks and triggers that run meanwhile, so that a short timer cannot strike any other step."""
    _write_changes(stack.home.root, **settings)
    try:
        yield
    finally:
        _write_changes(stack.home.root)


def _write_changes(folder, **settings):
    path = folder / "airflow" / "config" / "changed_settings.json"
    return write_private(path, json.dumps(settings))

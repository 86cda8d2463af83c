"""Prepare both databases, the first login and the quantizers' pool. Compose and Helm both run it."""

import argparse
import os
import subprocess
import sys

from tryout.domain.errors import PermanentError, RefusedError, TryoutError
from tryout.registry.database import Registry
from tryout.settings import Settings, load_settings


def prepare(settings: Settings, password: str, pool_slots: int) -> None:
    if not settings.database_url:
        raise RefusedError("Set TRYOUT_DATABASE_URL: containers cannot share the default, a SQLite file.")
    if not password:
        raise RefusedError("Set AIRFLOW_ADMIN_PASSWORD, for the login `admin`.")
    if pool_slots < 1:
        raise RefusedError("The pool needs at least one slot, or no quantizer can start.")
    print(f"The registry is installation {Registry(settings.registry_url).installation}", flush=True)
    _airflow("db", "migrate")
    _airflow("pools", "set", settings.quantizer_pool, str(pool_slots), "Quantizer pods", "--include-deferred")
    # An existing login is left as it is, password included.
    person = ["--firstname=Tryout", "--lastname=Admin", "--email=admin@tryout.invalid"]
    _airflow("users", "create", "--username=admin", "--role=Admin", *person, f"--password={password}")


def _airflow(*arguments: str) -> None:
    if subprocess.run([sys.executable, "-m", "airflow", *arguments], check=False).returncode:
        raise PermanentError(f"`airflow {' '.join(arguments[:2])}` failed. Its output is above.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pool-slots", type=int, default=2, help="quantizer pods at once")
    try:
        prepare(load_settings(), os.environ.get("AIRFLOW_ADMIN_PASSWORD", ""), parser.parse_args().pool_slots)
    except TryoutError as error:
        sys.exit(f"error: {error}")

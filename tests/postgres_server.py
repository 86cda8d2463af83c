"""A real PostgreSQL from conda-forge, on loopback and behind a password."""

import os
import secrets
import signal
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psycopg

from tests.ordinary_user import AS_ORDINARY_USER, hand_over, ordinary_users_folder
from tryout.clients.waiting import wait_until
from tryout.local.binaries import install
from tryout.local.home import LOOPBACK, write_private
from tryout.local.ports import free_port

_PACKAGES = ("postgresql 18.*", "sqlite")  # the backup tests run both databases' own tools


@dataclass(frozen=True)
class Postgres:
    programs: Path
    port: int
    password: str

    def url(self, database, user="tryout"):
        return f"postgresql://{user}:{self.password}@{LOOPBACK}:{self.port}/{database}"

    def administer(self, statement):
        with psycopg.connect(self.url("postgres", "postgres"), autocommit=True) as connection:
            connection.execute(statement)

    @contextmanager
    def empty_database(self, like="template1"):
        """Give its URL. As in production, Tryout's role owns it and is no superuser."""
        name = f"registry_{secrets.token_hex(6)}"
        self.administer(f"CREATE DATABASE {name} OWNER tryout TEMPLATE {like}")
        try:
            yield self.url(name)
        finally:
            self.administer(f"DROP DATABASE {name} WITH (FORCE)")

    def run(self, *command, cwd=None, **variables):
        """Run a client program, with none of the settings that a developer has for another server."""
        env = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
        env["PATH"] = f"{self.programs}{os.pathsep}{env['PATH']}"
        done = subprocess.run(
            command, cwd=cwd, env=env | variables, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


@contextmanager
def running_postgres():
    """PostgreSQL refuses to run as root, so its programs and data lie where another user can reach them."""
    with ordinary_users_folder() as folder:
        install(_PACKAGES, folder / "programs")
        server = Postgres(folder / "programs" / "bin", free_port(), secrets.token_hex(16))
        hand_over(write_private(folder / "password", server.password))
        start = {"cwd": folder, "env": {"PATH": os.defpath}, "stderr": subprocess.STDOUT, **AS_ORDINARY_USER}
        create = ["--pgdata=data", "--username=postgres", "--pwfile=password", "--auth=scram-sha-256"]
        # A linguistic collation, as most servers have: it sorts text otherwise than SQLite does.
        create += ["--encoding=UTF8", "--locale-provider=icu", "--icu-locale=en-US", "--no-sync"]
        created = subprocess.run(
            [server.programs / "initdb", *create], stdout=subprocess.PIPE, check=False, **start
        )
        assert created.returncode == 0, created.stdout.decode()
        options = {
            "listen_addresses": LOOPBACK,
            "port": server.port,
            "unix_socket_directories": "",
            "fsync": "off",
            "timezone": "Asia/Kathmandu",  # so that a time which depends on the server's zone shows
            "scram_iterations": 1,  # each transaction logs in anew
        }
        command = [server.programs / "postgres", "-D", "data", *(f"--{k}={v}" for k, v in options.items())]
        log = folder / "server.log"
        with log.open("w") as output, subprocess.Popen(command, stdout=output, **start) as process:
            try:
                wait_until(lambda: process.poll() is not None or _answers(server), 120)
                assert _answers(server), log.read_text()
                server.administer(f"CREATE ROLE tryout LOGIN PASSWORD '{server.password}'")
                yield server
            finally:
                process.send_signal(signal.SIGINT)  # SIGTERM would wait for every client to leave


def _answers(server):
    with suppress(psycopg.OperationalError):
        server.administer("SELECT 1")
        return True
    return False

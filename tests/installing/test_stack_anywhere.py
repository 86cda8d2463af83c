"""One stack that differs from the usual in every way: a wheel, no root, no binaries, and PostgreSQL."""

from contextlib import suppress

import httpx
import psutil
import pytest

from tests.embedded_stack import SPARING, UNSCHEDULED
from tests.environments import InstalledStack
from tests.faults.audit import assert_all_is_true
from tests.faults.injection import is_alive
from tests.no_route import no_route
from tests.ordinary_user import AS_ORDINARY_USER, UID, ordinary_users_folder
from tryout.registry.database import Registry
from tryout.registry.records import get_record

pytestmark = [pytest.mark.slow, pytest.mark.soak]


@pytest.fixture
def stack(postgres_url, installed, hub):
    with ordinary_users_folder() as folder, no_route(folder) as cut_off:
        env = (
            cut_off
            | UNSCHEDULED
            | SPARING
            | {
                "HOME": str(folder),
                "HF_HOME": str(folder / "hub"),
                "HF_ENDPOINT": hub.url,
                "HF_TOKEN": hub.token,
                "TRYOUT_DATABASE_URL": postgres_url,
                "TRYOUT_LOCAL_CLUSTER": "",
                "TRYOUT_VERIFY": "false",
            }
        )
        stack = InstalledStack(folder / "home", env, installed, **AS_ORDINARY_USER)
        try:
            yield stack
        finally:
            stack.tryout("down")


def test_a_submission_is_served_and_torn_down(stack, publish, postgres_url, installed):
    (notice,) = [line for line in stack.up().stderr.splitlines() if "Portable mode" in line]
    assert all(lost in notice for lost in ("RBAC", "schema checks", "restart", "Could not get"))
    stack.set_measuring(False)
    assert stack.get("/api/v2/dags/submit_model")["fileloc"].startswith(str(installed.parent))

    record = stack.finished(stack.submit(publish("t/anywhere")))
    assert record["status"] == "deployed", record["failure"]
    assert {task["try_number"] for task in stack.tasks(stack.run_of(record)).values()} <= {0, 1}
    assert any(line.startswith("quantizer pod: ") for line in stack.story(record))
    assert stack.tryout("chat", record["submission_id"], "Hello").returncode == 0
    assert get_record(Registry(postgres_url), record["submission_id"]).status == "deployed"
    assert stack.tryout("doctor").returncode == 0
    assert_all_is_true(stack)

    processes, users = stack.processes(), set()
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            users |= set(process.uids())
    listening = [c for c in psutil.net_connections() if c.status == psutil.CONN_LISTEN]
    addresses = {c.laddr.ip for c in listening if c.laddr.port in stack.state.ports.values()}
    assert (users, addresses, UID != 0) == ({UID}, {"127.0.0.1"}, True)
    assert httpx.get(f"{stack.state.url('s3')}/{stack.state.bucket}").status_code == 403

    forced = stack.tryout("up", env={"TRYOUT_LOCAL_CLUSTER": "real"})
    assert (forced.returncode, "is up in the portable mode" in forced.stderr) == (2, True)

    stack.tear_down(record)
    assert (stack.record(record)["status"], stack.workloads(record)) == ("torndown", [])
    assert_all_is_true(stack)
    assert stack.tryout("down").returncode == 0
    assert [process for process in processes if is_alive(process)] == []

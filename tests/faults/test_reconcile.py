"""What `reconcile` removes, restores and leaves alone."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update

from tests import direct
from tests.embedded_stack import API, eventually
from tests.faults.audit import assert_all_is_true, reconcile_and_audit
from tests.faults.hasty_stack import changed_settings
from tests.faults.injection import copy_database, plant_service
from tryout.domain.names import INSTALLATION_LABEL, Attempt
from tryout.local.cluster.api import collection_path
from tryout.local.cluster.bootstrap import ALL_PODS, ALL_SERVICES
from tryout.registry.database import Registry
from tryout.registry.tables import EventRow

pytestmark = pytest.mark.slow

LAST_GOOD = ("tryout_last_good_reconcile_timestamp_seconds",)
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}


def registry_of(stack):
    return Registry(f"sqlite:///{stack.home.root}/registry.db")


def everything(stack):
    cluster = [
        item["metadata"]["uid"] for path in (ALL_SERVICES, ALL_PODS) for item in stack.cluster.items(path)
    ]
    return cluster, stack.keys("/artifacts/"), stack.keys("/uploads/")


def outcomes(findings):
    return sorted((found["problem"], found["subject"], found["outcome"]) for found in findings)


def age(stack, record, days):
    with registry_of(stack).writing() as session:
        events = update(EventRow).filter_by(submission_id=record["submission_id"])
        session.execute(events.values(at=datetime.now(UTC) - timedelta(days=days)))


def test_orphans_and_what_is_past_retention_go_and_a_dry_run_only_says_so(stack, publish):
    live = direct.deploy(stack, publish("t/live"))
    old, recent, pinned = [direct.submit(stack, "t/nowhere") for _ in range(3)]
    stack.tryout("pin", pinned["submission_id"])
    for record, days in ((old, 8), (recent, 6), (pinned, 8)):
        age(stack, record, days)
    installation, bucket = registry_of(stack).installation, stack.state.bucket
    dead, alive = (Attempt(installation, record["submission_id"], 1) for record in (recent, live))
    plant_service(stack, "left-behind", dead.labels)
    plant_service(stack, "t-live-v1-profiler", alive.labels)
    foreign = plant_service(stack, "another-teams", dead.labels | {INSTALLATION_LABEL: "another"})
    pod = {"containers": [{"name": "base", "image": "none", "command": ["sleep", "600"]}]}
    stack.cluster.post(
        collection_path("v1", "Pod", "tryout"),
        {"metadata": {"name": "stray", "labels": alive.labels}, "spec": pod},
    )
    others = f"another/artifacts/{recent['submission_id']}/1/weights"
    for key in (
        f"{dead.build_prefix}weights",
        f"{installation}/uploads/user/never/submitted/config.json",
        others,
    ):
        stack.s3.put_object(Bucket=bucket, Key=key, Body=b"x")
    stack.s3.create_multipart_upload(
        Bucket=bucket, Key=f"{installation}/uploads/user/cut/off/model.safetensors"
    )

    before, last_good, author = everything(stack), stack.metrics()[LAST_GOOD], stack.logged_in("author")
    assert author.post(f"{API}/reconcile").status_code == 403
    assert stack.outcome(stack.trigger("reconcile", {}, author)) == "failed"
    dry = stack.tryout("reconcile", "--dry-run", "--json").json["findings"]
    assert (everything(stack), stack.record(old)["status"]) == (before, "failed")
    assert stack.metrics()[LAST_GOOD] == last_good
    expected = [
        *(
            ("orphan", subject)
            for subject in (
                "InferenceService left-behind",
                "InferenceService t-live-v1-profiler",
                "pod stray",
            )
        ),
        *(
            ("orphan", f"s3://{bucket}/{installation}/uploads/user/{name}/")
            for name in ("cut/off", "never/submitted")
        ),
        ("orphan", f"s3://{bucket}/{dead.build_prefix}"),
        ("past retention", old["submission_id"]),
    ]
    left = [("foreign", "InferenceService another-teams", "left")]
    assert outcomes(dry) == sorted([(*found, "would mend") for found in expected] + left)

    expected.append(("unfinished teardown", old["submission_id"]))
    assert outcomes(stack.reconcile()) == sorted([(*found, "mended") for found in expected] + left)
    assert [stack.record(record)["status"] for record in (old, recent, pinned)] == [
        "torndown",
        "failed",
        "failed",
    ]
    assert stack.keys(others) == [others]
    stack.cluster.delete(foreign)
    stack.s3.delete_object(Bucket=bucket, Key=others)
    assert reconcile_and_audit(stack) == []
    assert "Nothing is amiss" in stack.tryout("reconcile", "--last").stdout
    assert stack.metrics()[LAST_GOOD] > last_good


def test_a_vanished_service_is_restored_and_a_silent_one_leaves_the_battles(stack, publish):
    first, second = (direct.deploy(stack, model) for model in [publish("t/health")] * 2)
    blend = stack.tryout("blend", first["submission_id"], second["submission_id"], "--wait", "--json").json
    for record in (first, second):
        stack.cluster.delete(stack.workloads(record)[0])
    eventually(lambda: not stack.workloads(first) + stack.workloads(second))
    findings = reconcile_and_audit(stack)
    assert outcomes(findings) == [("vanished", f"t-health_v{version}", "mended") for version in (1, 2)]
    assert stack.tryout("chat", blend["submission_id"], "Hello").returncode == 0, "its members have moved"
    direct.remove(stack, blend)

    predictor = stack.process_with("tryout-runtime", "--served-model-name=t-health_v1")
    predictor.suspend()
    try:
        with changed_settings(stack, silence_seconds=0):
            assert outcomes(stack.reconcile()) == [("silent", "t-health_v1", "mended")]
        assert outcomes(stack.reconcile()) == [("silent", "t-health_v1", "left")]
        assert "stopped answering" in stack.record(first)["unavailable"]
        assert stack.http.post(f"{API}/battles", json=HELLO).status_code == 409
    finally:
        predictor.resume()
    assert outcomes(reconcile_and_audit(stack)) == [("answering again", "t-health_v1", "mended")]
    eventually(lambda: stack.http.post(f"{API}/battles", json=HELLO).status_code == 201)
    assert len(stack.notices("t-health_v1")) == 1

    stack.s3.delete_object(Bucket=stack.state.bucket, Key=stack.keys("/artifacts/")[0])
    stack.cluster.delete(stack.workloads(first)[0])
    assert stack.outcome(stack.trigger("reconcile", {})) == "failed"
    assert outcomes(stack.get(f"{API}/reconcile")["findings"]) == [("vanished", "t-health_v1", "failed")]
    lost = stack.record(first)
    assert (lost["status"], lost["allocation"]) == ("inactive", None)
    assert "cannot be restored" in lost["events"][-1]["reason"]


@pytest.mark.soak
def test_an_empty_or_older_registry_deletes_nothing_until_an_admin_confirms(
    stack, hub, stalling_model, tmp_path
):
    live = stack.home.root / "registry.db"
    expired = direct.submit(stack, "t/expired")
    age(stack, expired, days=8)
    first = stack.submit(stalling_model("t/backup"))
    eventually(hub.hanging.is_set)
    copy_database(live, tmp_path / "backup.db")
    hub.released.set()
    first, second = stack.finished(first), direct.deploy(stack, "t/backup")
    before = everything(stack)

    Registry(f"sqlite:///{tmp_path}/empty.db")
    copy_database(tmp_path / "empty.db", live)
    assert {(found["problem"], found["outcome"]) for found in stack.reconcile()} == {("foreign", "left")}
    assert everything(stack) == before

    copy_database(tmp_path / "backup.db", live)
    for _ in range(2):
        assert outcomes(stack.reconcile()) == [
            ("past retention", "t-expired_v1", "left"),
            ("unknown", "t-backup_v1", "left"),
            ("unknown", "t-backup_v2", "left"),
        ]
    assert (everything(stack), len(stack.notices("t-backup_v2"))) == (before, 1)
    third = stack.submit("t/backup", revision="no-such-branch")
    assert stack.finished(third)["submission_id"] == "t-backup_v3", "an unknown id is not handed out again"

    confirmation = {"dry_run": True, "delete_unknown": ["t-backup_v2"]}
    assert stack.logged_in("author").post(f"{API}/reconcile", json=confirmation).status_code == 403
    assert stack.tryout("reconcile", "--delete-unknown", "t-backup_v2").returncode == 0
    assert (stack.workloads(second), len(stack.workloads(first))) == ([], 2)
    assert stack.tryout("reconcile", "--delete-unknown", "t-backup_v1").returncode == 0
    assert [stack.record(record)["status"] for record in (first, expired)] == ["failed", "torndown"]
    assert_all_is_true(stack)

"""Files that must stay, on a real registry and S3. The cluster is empty, and Airflow gives known answers."""

from types import SimpleNamespace

import pytest

from tests.registries import FACTS
from tryout.clients.airflow_api import new_run
from tryout.clients.store import ObjectStore
from tryout.domain.errors import ConflictError, InvalidFieldsError
from tryout.domain.lifecycle import RunState
from tryout.domain.names import Attempt
from tryout.reconcile.main import reconcile
from tryout.reconcile.run import ReconcileRun
from tryout.registry import artifacts, attempts, notices, teardowns
from tryout.registry.notices import Topic
from tryout.registry.records import get_record
from tryout.services import Job, Services
from tryout.settings import Settings
from tryout.workflows import build, register
from tryout_quantizer.manifest import MANIFEST_NAME

pytestmark = pytest.mark.slow


@pytest.fixture
def services(registry, s3, monkeypatch):
    def delete_keys(bucket, keys):
        s3.client.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": key} for key in keys]})

    store = ObjectStore(lambda: s3.client, None, delete_keys)
    monkeypatch.setattr("tryout.clients.store.Manifest.from_json", str)
    cluster = SimpleNamespace(workloads=lambda labels=None: [], delete_workloads=lambda _: [])
    settings = Settings(bucket=s3.bucket, orphan_grace_seconds=0, failed_retention_hours=1e-9)
    return Services(settings, registry, store, cluster, None)


def store(services, *keys):
    for key in keys:
        services.store.client.put_object(Bucket=services.settings.bucket, Key=key, Body=b"{}")


def built(services, attempt):
    store(services, attempt.build_prefix + MANIFEST_NAME, attempt.report_key("stress"))
    return services.uri(attempt.build_prefix)


def run(services, state, *confirmed):
    run = ReconcileRun(services, new_run("reconcile", "admin"), lambda *_: state, False, frozenset(confirmed))
    return reconcile(run)


def unseen(services, name):
    return Attempt(services.registry.installation, name, 1)


def test_a_long_list_of_reports_is_read_hourly_by_hand_and_before_a_deletion(services, submit, monkeypatch):
    def scheduled():
        report = reconcile(
            ReconcileRun(services, new_run("reconcile", "reconcile"), lambda *_: RunState.UNDER_WAY)
        )
        return [(found.problem, found.outcome) for found in report.findings]

    monkeypatch.setattr("tryout.reconcile.drift.MOST_REPORTS_EACH_RUN", 0)
    monkeypatch.setattr("tryout.registry.reconciliations.has_good_one_since", lambda *_: is_recent)
    attempt, is_recent = submit(), True
    store(services, unseen(services, "later_v1").report_key("stress"))
    assert scheduled() == []
    assert [found.problem for found in run(services, RunState.UNDER_WAY).findings] == ["unknown"]
    assert scheduled() == [("unknown", "left")], "once found, it is not forgotten"

    notices.replace_all(services.registry, Topic.UNKNOWN_SUBMISSION, {})
    is_recent = False
    assert scheduled() == [("unknown", "left")]

    notices.replace_all(services.registry, Topic.UNKNOWN_SUBMISSION, {})
    is_recent = True
    attempts.mark_failed(services.registry, attempt, "It was killed.")
    assert scheduled() == [("past retention", "left")]


def test_an_artifact_that_was_claimed_after_the_backup(services, submit):
    uri = built(services, submit())
    assert [found.outcome for found in run(services, RunState.SUCCEEDED).findings] == ["left", "left"]
    assert services.store.sizes(uri)


def test_a_failed_builders_artifact_that_an_unknown_submission_may_share(services, submit):
    attempt = submit()
    artifacts.claim(services.registry, attempt, "k", uri := built(services, attempt), True)
    store(services, unseen(services, "sharer_v1").report_key("stress"))
    for _ in range(2):
        run(services, RunState.FAILED)
    assert (get_record(services.registry, attempt.submission_id).status, bool(services.store.sizes(uri))) == (
        "failed",
        True,
    )
    run(services, RunState.FAILED, "sharer_v1")
    assert services.store.sizes(uri) == {}
    assert run(services, RunState.FAILED).findings == []


def test_a_confirmed_artifact_while_another_unknown_may_share_it(services):
    uri = built(services, unseen(services, "builder_v1"))
    store(services, unseen(services, "sharer_v1").report_key("stress"))
    (failure,) = run(services, RunState.GONE, "builder_v1").failures
    assert ("Name them all" in failure.detail, bool(services.store.sizes(uri))) == (True, True)
    assert not run(services, RunState.GONE, "builder_v1", "sharer_v1").failures
    assert services.store.sizes(uri) == {}


def test_a_finished_build_that_an_equal_submission_takes_over_from(services, submit):
    registry, first, second = services.registry, submit(), submit()
    artifacts.claim(registry, first, FACTS.artifact_key, uri := built(services, first), True)
    attempts.save(registry, second, "model", FACTS)
    assert build.claim_artifact(
        Job(services, second, get_record(registry, second.submission_id)), lambda *_: True
    )
    assert (get_record(registry, first.submission_id).status, bool(services.store.sizes(uri))) == (
        "pending",
        True,
    )


@pytest.mark.parametrize("folder", ["user", "user/upload", "user/upload/name/inner"])
def test_no_folder_of_uploads_but_one_models_can_be_a_source(services, folder):
    with pytest.raises(InvalidFieldsError, match="model_repo"):
        register.check_fields(services, "model", {"model_repo": register.uploads_folder(services) + folder})


def test_an_upload_that_is_being_deleted_cannot_be_submitted(services):
    def submit():
        fields = {"model_repo": f"{register.uploads_folder(services)}user/upload/name"}
        return register.register(services, "model", fields, new_run("d", "author")).submission_id

    teardowns.begin_teardown(services.registry, [submit(), submit()][0], "admin", "asked")
    for submission_id in ("name_v2", submit()):
        teardowns.begin_teardown(services.registry, submission_id, "admin", "asked")
    with pytest.raises(ConflictError, match="being deleted"):
        submit()

"""Every DAG's finished runs, cleared after every later change of status.

The registry and S3 are real, and the cluster is the portable mode's. The runs are first made by the functions
that the first release had, so they leave no more behind than its runs did.
"""

from contextlib import ExitStack
from unittest import mock

import pytest
from sqlalchemy import select

from tests.evaluating import Evaluator, knowing
from tests.registries import FACTS, cast, finish, series
from tryout.clients.airflow_api import new_run
from tryout.clients.store import ObjectStore
from tryout.domain.judge_report import report_of
from tryout.domain.measurement import Kind, first_run_id
from tryout.domain.names import Attempt
from tryout.domain.safety import Tally
from tryout.domain.submission import Blend, Function, Submission
from tryout.reconcile.main import reconcile
from tryout.reconcile.run import ReconcileRun
from tryout.registry import (
    artifacts,
    attempts,
    judgings,
    measurements,
    ratings,
    sleep,
    submissions,
    teardowns,
    wakes,
)
from tryout.registry.rows import set_asleep, submission_row
from tryout.registry.tables import Row
from tryout.services import Services
from tryout.settings import Settings
from tryout.workflows import attempt as attempting
from tryout.workflows import deactivate, teardown

pytestmark = pytest.mark.slow

MODEL = "m_v1"
ABOUT_IT = {"submission_id": MODEL}


class World:
    def __init__(self, services, evaluator, airflow, harness):
        self.services, self.registry, self.evaluator = services, services.registry, evaluator
        self.airflow, self.harness, self.runs = airflow, harness, []
        self.queued = set()  # measuring runs that a deployment has started, and that have yet to begin

    def run(self, dag_id, conf=ABOUT_IT):
        self.runs.append((run := new_run(dag_id, "admin"), conf))
        return run

    def everything(self):
        with self.registry.reading() as session:
            rows = {name: session.execute(select(table)).all() for name, table in Row.metadata.tables.items()}
        files = self.services.store.sizes(self.services.uri(f"{self.registry.installation}/"))
        return rows | {"files": files, "workloads": self.services.cluster.workloads()}

    def clear_all(self):
        before = self.everything()
        started = {wish for run, conf in self.runs for wish in self.harness.clear(run, conf)}
        assert started <= self.queued, "Airflow refuses a second run under the same id"
        assert self.everything() == before
        assert not self.airflow.send.called, "no other run is started"

    def build(self, attempt):
        uri = self.services.uri(attempt.build_prefix)
        attempts.save(self.registry, attempt, "model", FACTS)
        artifacts.claim(self.registry, attempt, FACTS.artifact_key, uri, verify=True)
        key = f"{attempt.build_prefix}weights"
        self.services.store.client.put_object(Bucket=self.services.settings.bucket, Key=key, Body=b"x")
        artifacts.mark_ready(self.registry, attempt, size_bytes=1)

    def plant(self, name, labels):
        metadata = {"name": name, "namespace": "tryout", "labels": labels}
        self.services.cluster.apply_service(
            {"apiVersion": "serving.kserve.io/v1beta1", "kind": "InferenceService", "metadata": metadata}
        )

    def serve(self, attempt):
        self.plant("m-v1", attempt.labels)
        self.evaluator.deploy(attempt, knowing(20))

    def measure(self, kind, dag_id):
        return measurements.begin(self.registry, MODEL, kind, self.run(dag_id))

    def deactivate(self):
        self.run("deactivate_submission")
        deactivate.deactivate(self.services, MODEL, "admin", None)
        deactivate.free_gpus(self.services, MODEL)

    def redeploy(self):
        return submissions.redeploy(self.registry, MODEL, self.run("redeploy_submission"), "Again.")

    def fall_asleep(self):
        with self.registry.writing() as session:
            set_asleep(submission_row(session, MODEL), True, "the queue", "Unused.")
        deactivate.free_gpus(self.services, MODEL)


@pytest.fixture
def world(registry, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    from tests import cleared_runs

    def delete_keys(bucket, keys):
        s3.client.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": key} for key in keys]})

    with ExitStack() as exits:
        services = Services(
            Settings(bucket=s3.bucket, admins=["admin"], orphan_grace_seconds=0, retire_top_k=2),
            registry,
            ObjectStore(lambda: s3.client, None, delete_keys),
            exits.enter_context(cleared_runs.portable_cluster(tmp_path)),
            None,
        )
        airflow = exits.enter_context(cleared_runs.tasks_using(services))
        yield World(services, Evaluator(registry, exits, admins=["admin"]), airflow, cleared_runs)


@pytest.fixture
def deployed(world):
    attempt = submissions.create(
        world.registry, Submission(model_repo="t/m", name="m"), new_run("d", "author")
    )
    world.build(attempt)
    world.serve(attempt)


def life(world):
    """Yields after each change of status. On the way, each DAG that is about one submission runs."""
    registry, services = world.registry, world.services
    fields = {"model_repo": "t/m", "name": "m"}
    first = submissions.create(registry, Submission(**fields), world.run("submit_model", fields))
    world.build(first)
    attempting.conclude(services, first)
    yield "failed"

    retried = submissions.retry(registry, MODEL, new_run("retry_submission", "admin"), "Again.")
    world.run("retry_submission")  # it came second, and was refused
    world.serve(retried)
    world.runs.append((attempts.run_of(registry, retried), ABOUT_IT))
    measurements.mark_failed(registry, world.measure(Kind.SAFETY, "score_safety"), "A later run mends it.")
    measurements.mark_done(registry, world.measure(Kind.SAFETY, "score_safety"), Tally(safe=9).score("x"))
    measurements.mark_skipped(registry, world.measure(Kind.PROFILE, "profile_model"), "No GPU came free.")
    asked = world.run("evaluate_model", ABOUT_IT | {"suite": "sums"})
    world.evaluator.work(world.evaluator.begin(MODEL, asked, suite="sums"))
    yield "deployed"

    world.run("teardown_submission")  # refused, as it was needed
    world.deactivate()
    world.deactivate()  # it found nothing to do
    world.run("profile_model")  # refused, as it was inactive
    yield "inactive"

    again = world.redeploy()
    its_run = world.runs.pop()
    world.plant("m-v1", again.labels)
    yield "pending"

    world.run("redeploy_submission")  # it came second, and was refused
    world.serve(again)
    world.runs.append(its_run)
    world.queued = {("profile_model", first_run_id(MODEL, again.number))}
    submissions.pin(registry, MODEL, "admin")
    yield "deployed"

    submissions.pin(registry, MODEL, None)
    world.run("wake_submission")  # it was awake
    world.run("wake_submission", {})  # nobody was asked for any more
    world.fall_asleep()
    world.queued = set()
    yield "asleep"

    wakes.wake(registry, MODEL, "author", "It is asked for.")
    yield "waking"

    world.serve(sleep.begin_wake(registry, world.run("wake_submission", {})))
    yield "deployed"

    world.deactivate()
    attempting.conclude(services, world.redeploy())
    yield "failed"

    teardowns.begin_teardown(registry, MODEL, "admin", "It is over.")
    unfinished = [one for one in world.runs if one[0].dag_id == "teardown_submission"]
    world.runs = [one for one in world.runs if one not in unfinished]  # they may help to finish it
    yield "tearing_down"

    world.runs += unfinished
    world.run("teardown_submission")
    teardown.delete_files(services, record := world.evaluator.record(MODEL))
    teardown.finish(services, record, "admin")
    yield "torndown"


def test_runs_about_one_submission(world):
    for status in life(world):
        assert world.evaluator.record(MODEL).status_in_words == status
        world.clear_all()


def test_runs_of_blends_functions_and_judges_and_the_upkeep(world, deploy):
    registry, members = world.registry, [deploy(), deploy()]
    blend, function = Blend(submissions=members), Function(connection="hosted", language_model="theirs")
    names = [
        finish(registry, submissions.create(registry, request, world.run(dag_id, request.model_dump())))
        for dag_id, request in (("submit_blend", blend), ("submit_function", function))
    ]
    world.queued = {("score_safety", first_run_id(name, 1)) for name in names}
    order = judgings.Order("sums", "v", members[0], "key", "inputs", budget=10)
    turn = judgings.begin(registry, world.run("judge_replies", {"suites": ["sums"]}), order)
    wins = ratings.wins_among(registry, members)
    judgings.finish(registry, turn, report_of([], dict.fromkeys(members, 1), 1, 0, wins, []))
    for dag_id in world.harness.dags().keys() & {"publish_events", "retire_models", "refit_ratings"}:
        world.run(dag_id, {})
    world.run("reconcile", {"dry_run": True})
    confirming = world.run("reconcile", {"delete_unknown": ["unknown_v1"]})
    with mock.patch("tryout.reconcile.health.check_services"):  # these submissions have no service
        assert not reconcile(ReconcileRun(world.services, confirming, None)).failures

    # Each of them would now find work.
    cast(registry, series(*members, 1100, 900) + series(members[1], deploy(), 300, 50))
    world.plant("unknown-v1", Attempt(registry.installation, "unknown_v1", 1).labels)
    world.clear_all()
    for change in (submissions.deactivate, teardowns.begin_teardown):
        for name in names:
            change(registry, name, "admin", "It is over.")
        world.clear_all()

    about_one = {"submit_model", "profile_model", "score_safety", "evaluate_model"}
    others = {name for name in world.harness.dags() if not name.endswith("_submission")} - about_one
    assert {run.dag_id for run, _ in world.runs} == others, "a new DAG needs a place in these tests"


def test_a_cleared_run_that_had_not_done_its_work_does_it(world, deployed):
    profile = world.measure(Kind.PROFILE, "profile_model")
    measurements.mark_failed(world.registry, profile, "Its pod was evicted.")
    world.harness.run_task(*world.runs[-1], "begin_profile")
    assert measurements.state_of(world.registry, profile) == ("running", None)

    assert list(world.harness.clear(world.run("deactivate_submission"), ABOUT_IT)) == []
    assert (world.evaluator.record(MODEL).status, world.services.cluster.workloads()) == ("inactive", [])
    world.harness.run_task(world.run("redeploy_submission"), ABOUT_IT, "begin_redeployment")
    assert world.evaluator.record(MODEL).status == "pending"


def test_a_second_try_of_a_deactivation_leaves_a_later_deployment_alone(world, deployed):
    world.deactivate()
    world.serve(world.redeploy())
    world.harness.run_task(*world.runs[0], "mark_inactive", cleared=False)
    assert world.evaluator.record(MODEL).status == "deployed"


@pytest.mark.parametrize("cleared", [False, True])
def test_only_an_evaluation_that_has_just_ended_starts_a_judge(world, deployed, cleared):
    run = world.run("evaluate_model")
    world.evaluator.work(world.evaluator.begin(MODEL, run, suite="sums"))
    with mock.patch("tryout.orchestration.evaluation_tasks.start_judging") as start_judging:
        world.harness.run_task(run, ABOUT_IT, "conclude_evaluation", cleared)
    assert start_judging.called is not cleared

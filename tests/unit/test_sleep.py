"""Sleep and wake, with a real registry and no cluster."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from tests.registries import FACTS, cast, finish, series
from tryout.arena.turns import wake_next
from tryout.clients.airflow_api import new_run
from tryout.clients.store import ObjectStore, S3Document
from tryout.domain.aliases import Promotion
from tryout.domain.capacity import Limits
from tryout.domain.errors import AsleepError, ConflictError, WakeFailedError
from tryout.domain.lifecycle import WAKE_DAG
from tryout.domain.measurement import Kind
from tryout.domain.submission import Blend, Submission
from tryout.domain.usage import Counts, EngineReading
from tryout.hosting.gateway import entries_folder
from tryout.measuring.profile import run as profiling
from tryout.reconcile.retention import expire_submissions
from tryout.reconcile.run import ReconcileRun
from tryout.registry import (
    aliases,
    arena_totals,
    attempts,
    holders,
    in_place,
    leases,
    measurements,
    sleep,
    submissions,
    teardowns,
    usage,
    wakes,
)
from tryout.registry.desired_state import read_desired_state
from tryout.registry.records import get_record
from tryout.registry.tables import NeedRow, SubmissionRow, now
from tryout.services import Services
from tryout.settings import Settings
from tryout.workflows import retire
from tryout.workflows.deactivate import free_gpus, needs_are_met
from tryout.workflows.sleep import put_idle_to_sleep, release_yielded

NO_TIME, HOUR = timedelta(0), timedelta(hours=1)


class Queue:
    """Two GPUs, whose models may sleep as soon as nothing keeps them."""

    def __init__(self, registry):
        self.registry, registry.limits = registry, Limits(2, 2, idle=NO_TIME)

    def limit(self, **changes):
        self.registry.limits = replace(self.registry.limits, **changes)

    def create(self, request=None):
        attempt = submissions.create(
            self.registry, request or Submission(model_repo="t/m"), new_run("d", "a")
        )
        attempts.save(self.registry, attempt, "model", FACTS)
        return attempt

    def join(self, attempt=None):
        leases.request(self.registry, attempt := attempt or self.create(), 1)
        leases.advance(self.registry)
        return attempt

    def deploy(self, attempt=None):
        return finish(self.registry, self.join(attempt))

    def adapter_of(self, base):
        attempt = self.create()
        with self.registry.writing() as session:
            row = session.get_one(SubmissionRow, attempt.submission_id)
            row.base_id, row.needs = base, [NeedRow(needed_id=base)]
        return attempt

    def yield_gpus(self):
        asleep = sleep.put_to_sleep(self.registry, sleep.due_to_sleep(self.registry))
        leases.release(self.registry, leases.ended(self.registry))
        leases.advance(self.registry)
        return asleep

    def put_to_sleep(self, count=1):
        """By waiters that then leave."""
        waiters = [self.join() for _ in range(count)]
        asleep = self.yield_gpus()
        for waiter in waiters:
            attempts.mark_failed(self.registry, waiter, "It has done its part.")
        leases.release(self.registry, leases.ended(self.registry))
        return asleep

    def begin_wake(self):
        return sleep.begin_wake(self.registry, new_run(WAKE_DAG, "airflow"))

    def measure(self, name, kind):
        return measurements.begin(self.registry, name, kind, new_run("d", "a"))

    def __getitem__(self, name):
        return get_record(self.registry, name)


@pytest.fixture
def queue(registry):
    return Queue(registry)


@pytest.fixture
def pair(queue):
    return [queue.deploy(), queue.deploy()]


def test_the_one_unused_longest_sleeps_once_and_wakes_once_however_many_ask(registry, queue, pair):
    assert queue.yield_gpus() == [], "nobody waits"
    usage.note_requests(registry, {pair[0]: Counts(requests=1)})
    waiter = queue.join()
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: sleep.put_to_sleep(registry, pair), range(4))) == [
            [],
            [],
            [],
            pair[1:],
        ]
        assert queue[waiter.submission_id].allocation.place == 1, "its service has yet to go"
        assert not any(pool.map(lambda _: wakes.wake(registry, pair[1], "app", "Asked."), range(4)))
    assert (queue[pair[1]].status, queue[pair[1]].asleep, queue[pair[1]].waking) == ("inactive", True, True)
    attempt, no_other = queue.begin_wake(), queue.begin_wake()
    assert (attempt.number, no_other, queue[pair[1]].events[-1].actor) == (2, None, "app")
    finish(registry, attempt)
    assert (wakes.wake(registry, pair[1], "app", "Asked."), queue[pair[1]].asleep) == (True, False)


@pytest.mark.parametrize("keeper", ["pin", "alias", "blend", "request", "safety judge"])
def test_what_keeps_a_model_awake(registry, queue, pair, keeper):
    other = queue.join()
    {
        "pin": lambda: submissions.pin(registry, pair[0], "admin"),
        "alias": lambda: aliases.promote(registry, "prod", Promotion(submission_id=pair[0]), "a", ()),
        "blend": lambda: queue.create(Blend(submissions=[pair[0], finish(registry, queue.create())])),
        "request": lambda: usage.note_requests(registry, {}, in_flight=[pair[0]]),
        "safety judge": lambda: queue.limit(always_awake=(pair[0],)),
    }[keeper]()
    queue.join()
    assert queue.yield_gpus() == pair[1:]
    assert queue[other.submission_id].allocation.granted_at


def test_measurements_keep_it_from_its_deployment_on_but_not_for_ever(registry, queue, pair, monkeypatch):
    queue.limit(measuring_wait=HOUR)
    queue.join(), queue.join()
    assert queue.yield_gpus() == [], "none has begun"
    runs = [queue.measure(name, kind) for name in pair for kind in Kind]
    for run in runs[:3]:
        assert queue.yield_gpus() == (pair[:1] if run is runs[2] else [])
        measurements.mark_failed(registry, run, "Its DAG failed.")
    assert [queue[name].asleep for name in pair] == [True, False]
    monkeypatch.setattr(holders, "now", lambda: now() + HOUR)
    assert queue.yield_gpus() == pair[1:], "its DAG is paused"


def test_only_one_that_came_up_to_be_measured_goes_early(registry, queue, pair):
    queue.limit(idle=HOUR, idle_without_callers=timedelta(microseconds=1))
    usage.note_requests(registry, {pair[1]: Counts(requests=1)})
    assert queue.put_to_sleep(2) == pair[:1]
    wakes.wake(registry, pair[0], "a", "It is to become prod.")
    queue.deploy(queue.begin_wake())
    assert queue.put_to_sleep(2) == []


def test_an_engine_that_stops_giving_its_counters_counts_as_in_use_for_a_while(registry, queue, pair):
    (engine,) = [engine for engine in usage.engines(registry) if engine.submission_id == pair[0]]
    usage.note_readings(registry, {engine: EngineReading(Counts(), False, None)})
    for run in [queue.measure(name, kind) for name in pair for kind in Kind]:
        measurements.mark_failed(registry, run, "Over.")
    for wait, asleep in ((HOUR, pair[1:]), (NO_TIME, pair[:1])):
        queue.limit(measuring_wait=wait)
        queue.join(), queue.join()
        assert put_idle_to_sleep(registry, Settings()) == asleep


def test_a_base_sleeps_with_its_adapters_and_wakes_for_one(registry, queue, pair):
    base, _ = pair
    submissions.pin(registry, pair[1], "admin")
    first, arriving = finish(registry, queue.adapter_of(base)), queue.adapter_of(base)
    queue.join()
    assert queue.yield_gpus() == []
    second = finish(registry, arriving)
    submissions.pin(registry, first, "admin")
    assert queue.yield_gpus() == []
    submissions.pin(registry, first, None)
    assert queue.yield_gpus() == [base]
    with pytest.raises(ConflictError, match=first):
        teardowns.begin_teardown(registry, base, "admin", "asked")
    wakes.wake(registry, second, "app", "Asked.")
    assert [queue[name].status_in_words for name in (base, first, second)] == ["waking", "asleep", "waking"]
    assert [queue.begin_wake().submission_id for _ in range(2)] == [base, second]


@pytest.mark.slow
@pytest.mark.parametrize("remover", ["the queue", "its wake"])
def test_a_bases_service_takes_its_sleeping_adapters_entries_along(registry, queue, pair, s3, remover):
    def delete_keys(bucket, keys):
        s3.client.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": key} for key in keys]})

    store, settings = ObjectStore(lambda: s3.client, None, delete_keys), Settings(bucket=s3.bucket)
    services = Services(settings, registry, store, SimpleNamespace(delete_workloads=lambda _: []), None)
    folder = entries_folder(registry.installation, base := pair[0], settings)
    sleeper, woken = (finish(registry, queue.adapter_of(base)) for _ in range(2))
    submissions.pin(registry, pair[1], "admin")
    queue.join()
    assert sleep.put_to_sleep(registry, [base]) == [base]
    for key in (f"{sleeper}/1", f"{woken}/1", f"{woken}/2"):
        S3Document(f"{folder}{key}/adapter.json", store.client).write(b"{}")
    with patch.object(sleep, "now", lambda: now() + 2 * HOUR):
        release_yielded(services) if remover == "the queue" else free_gpus(services, base)
    assert list(store.sizes(folder)) == [f"{woken}/2/adapter.json"]


def test_a_service_goes_only_once_no_server_can_be_using_it(registry, queue, pair, monkeypatch):
    deleted, waiter = [], queue.join()
    cluster = SimpleNamespace(delete_workloads=lambda labels: deleted.append(labels) or deleted[1:] == [])
    services = SimpleNamespace(registry=registry, cluster=cluster)
    sleep.put_to_sleep(registry, pair)
    release_yielded(services)
    later = now() + timedelta(minutes=1)
    for module in (sleep, usage):
        monkeypatch.setattr(module, "now", lambda: later)
    usage.note_requests(registry, {}, in_flight=pair[:1])
    release_yielded(services)
    assert deleted == []
    later += timedelta(minutes=1)
    for is_gone in (False, True):
        release_yielded(services)
        leases.advance(registry)
        assert bool(queue[waiter.submission_id].allocation.granted_at) == is_gone


def test_after_a_failed_wake_it_sleeps_on_and_is_tried_ever_less_often(registry, queue, pair, monkeypatch):
    (name,) = queue.put_to_sleep()
    for pause in (30, 60):
        with monkeypatch.context() as patch:
            patch.setattr(wakes, "now", lambda: now() + HOUR)
            wakes.wake(registry, name, "app", "Asked.")
        attempts.mark_failed(registry, queue.begin_wake(), "Its node is gone.")
        with pytest.raises(WakeFailedError, match="Its node is gone") as raised:
            wakes.wake(registry, name, "app", "Asked.")
        assert pause / 2 < raised.value.retry_after <= pause
        assert (queue[name].status_in_words, queue[name].failure) == ("asleep", None)


def test_a_pin_wakes_it_and_a_deactivation_ends_its_sleep(registry, queue, pair):
    queue.put_to_sleep(2)
    submissions.pin(registry, pair[0], "admin")
    with pytest.raises(AsleepError):
        aliases.promote(registry, "prod", Promotion(submission_id=pair[1]), "a", ())
    submissions.deactivate(registry, pair[1], "a", "No longer wanted.")
    assert [queue[name].status_in_words for name in pair] == ["waking", "inactive"]
    with pytest.raises(ConflictError, match="is inactive"):
        wakes.wake(registry, pair[1], "app", "Asked.")


def test_a_blend_wakes_its_members_and_gives_up_if_they_cannot_fit(registry, queue, pair):
    queue.put_to_sleep(2)
    blend = queue.create(Blend(submissions=pair)).submission_id
    job = SimpleNamespace(services=SimpleNamespace(registry=registry), record=queue[blend])
    queue.deploy(queue.begin_wake())
    assert not needs_are_met(job)
    submissions.pin(registry, pinned := queue.deploy(), "admin")
    second = queue.join(queue.begin_wake())
    with pytest.raises(ConflictError, match="too few GPUs"):
        needs_are_met(job)
    submissions.pin(registry, pinned, None)
    assert queue.yield_gpus() == [pinned]
    finish(registry, second)
    assert needs_are_met(job)


def test_a_blend_gives_up_if_the_base_of_a_sleeping_member_cannot_fit(registry, queue, pair):
    adapter = finish(registry, queue.adapter_of(pair[0]))
    submissions.pin(registry, pair[1], "admin")
    queue.join()
    assert queue.yield_gpus() == [pair[0]]
    queue.limit(gpus=1)
    blend = queue.create(Blend(submissions=[adapter, pair[1]])).submission_id
    queue.join(queue.begin_wake())
    with pytest.raises(ConflictError, match=f"It needs {adapter}, for which"):
        needs_are_met(SimpleNamespace(services=SimpleNamespace(registry=registry), record=queue[blend]))


def test_a_base_does_not_yield_to_what_its_arriving_adapter_needs(registry, queue, pair):
    (needed,), base = queue.put_to_sleep(), pair[1]
    queue.limit(gpus=1)
    wakes.wake(registry, needed, "app", "Asked.")
    queue.join(queue.begin_wake())
    adapter = queue.adapter_of(base).submission_id
    assert not leases.is_shut_out(registry, needed)
    with registry.writing() as session:
        session.add(NeedRow(submission_id=adapter, needed_id=needed))
    assert leases.is_shut_out(registry, needed)


@pytest.mark.parametrize(("hours", "status"), [(None, "inactive"), (1e-9, "tearing_down")])
def test_only_its_own_setting_lets_retention_take_a_sleeper(registry, queue, pair, hours, status):
    (name,) = queue.put_to_sleep()
    settings = Settings(inactive_retention_hours=1e-9, asleep_retention_hours=hours)
    run = ReconcileRun(SimpleNamespace(registry=registry, settings=settings), new_run("d", "admin"), None)
    expire_submissions(run, SimpleNamespace(desired=read_desired_state(registry), is_trusted=True))
    assert queue[name].status == status


def test_sleep_comes_before_retiring_and_the_top_is_never_retired_for_room(registry, queue, pair):
    cast(registry, series(*pair, 15, 5))
    queue.join(), queue.join()

    def retired(**settings):
        return retire.make_room(registry, Settings(retire_min_battles=10, **settings), "admin", dry_run=True)

    assert retired(retire_top_k=1) == []
    assert retired(retire_top_k=1, sleep=False) == pair[1:]
    assert retired(retire_top_k=1, idle_seconds=0, arena_turn_seconds=0) == pair[1:], "the queue stood still"
    assert retired(retire_top_k=2, sleep=False) == []


def test_sleepers_take_turns_in_the_arena_and_their_trials_go_on(registry, queue, pair):
    cast(registry, series(*pair, 2, 1))
    queue.put_to_sleep(2)
    assert wake_next(registry, Settings(min_family_friendly_score=0.5)) == [], "they are barred"
    assert [wake_next(registry, Settings(arena_turn_seconds=0)) for _ in range(2)] == [pair[:1], []]
    queue.deploy(queue.begin_wake())
    assert arena_totals.trials(registry)[pair[0]].battles == 3
    assert [wake_next(registry, Settings(arena_turn_seconds=turn)) for turn in (9000, 0)] == [[], pair[1:]]


def test_a_twin_gets_no_gpu_that_a_submission_wants_or_soon_will(registry, queue):
    name, coming = queue.deploy(), queue.create()
    twin = leases.request(registry, queue.measure(name, Kind.PROFILE), 1)
    assert leases.advance(registry) == {twin}
    attempts.mark_failed(registry, coming, "Quantizing failed.")
    assert leases.advance(registry) == set()
    queue.join()
    sleep.stop_twins(registry)
    assert queue[name].measurements[Kind.PROFILE].state == "skipped"
    assert list(leases.ended(registry)) == [twin]


def test_it_is_profiled_in_place_once_the_others_are_done_unless_it_has_callers(registry, queue, pair):
    queue.limit(idle=HOUR, measuring_wait=HOUR)
    usage.note_requests(registry, {pair[1]: Counts(requests=1)})
    for name, may in zip(pair, (True, False), strict=True):
        safety, profile = (queue.measure(name, kind) for kind in (Kind.SAFETY, Kind.PROFILE))
        twin = leases.request(registry, profile, 1)
        assert not in_place.begin(registry, profile, twin, HOUR)
        measurements.mark_failed(registry, safety, "Over.")
        assert in_place.begin(registry, profile, twin, HOUR) == may
        assert (queue[name].is_profiled_in_place, twin not in leases.advance(registry)) == (may, may)


def test_adapters_are_swept_one_at_a_time_and_not_beside_an_app(registry, queue, monkeypatch):
    def is_quiet(run):
        services = SimpleNamespace(registry=registry, settings=Settings(profile_live=True))
        job = SimpleNamespace(services=services, record=queue[run.attempt.submission_id], measurement=run)
        return profiling.is_quiet(job, has_ended=lambda *_: True)

    monkeypatch.setattr(profiling, "is_measured", lambda _: False)  # it would look in the bucket
    base = queue.deploy()
    runs = [queue.measure(finish(registry, queue.adapter_of(base)), Kind.PROFILE) for _ in range(2)]
    assert list(map(is_quiet, runs)) == [True, False]
    aliases.promote(registry, "prod", Promotion(submission_id=base), "a", ())
    assert is_quiet(runs[1])
    assert measurements.state_of(registry, runs[1]) == (
        "skipped",
        "Its shared server answers for prod, which a sweep would slow.",
    )

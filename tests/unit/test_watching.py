"""The upkeep DAGs start when there is work, or by a schedule that was set."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

import pytest
from sqlalchemy import update

from tests.registries import cast, series
from tryout.domain.errors import TransientError
from tryout.registry.tables import EventRow, SubmissionRow, now
from tryout.settings import Settings
from tryout.workflows import retire
from tryout.workflows.ranking import update_ratings


@pytest.fixture
def watching(tmp_path, monkeypatch):
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    from tryout.orchestration import watching

    return watching


@pytest.fixture
def firings(watching, monkeypatch):
    """The seconds at which the publishing trigger fires in an hour, given the work at each."""

    def firings(work_at):
        clock, fired = [0], []

        async def sleep(seconds):
            clock[0] += seconds
            if clock[0] > 3600:
                raise TimeoutError

        async def in_place(call):
            return call()

        async def follow():
            with suppress(TimeoutError):
                async for _ in watching.PublishTrigger().run():
                    fired.extend(clock)

        monkeypatch.setattr(watching, "asyncio", SimpleNamespace(sleep=sleep, to_thread=in_place))
        monkeypatch.setattr(watching, "time", SimpleNamespace(monotonic=lambda: clock[0]))
        monkeypatch.setattr(watching, "triggerer_registry", lambda: None)
        monkeypatch.setattr(watching.publish, "work_waiting", lambda *_: work_at(clock[0], fired))
        asyncio.run(follow())
        return fired

    return firings


def test_no_work_starts_no_run_and_one_event_starts_one_at_once(firings):
    assert firings(lambda *_: set()) == []
    assert firings(lambda second, fired: {"event"} if second >= 99 and not fired else set()) == [100]


def test_a_stream_of_events_starts_about_one_run_a_minute(firings):
    assert firings(lambda second, _: {f"event {second}"}) == list(range(0, 3600, 55))


def test_work_that_no_run_does_is_announced_ever_less_often(firings):
    fired = firings(lambda *_: {"event"})
    assert (fired[:2], len(fired)) == ([0, 55], 9)


def test_the_watcher_outlasts_an_outage_of_the_registry(firings):
    def work_at(second, fired):
        if second < 10:
            raise TransientError("The registry's database did not answer.")
        return set() if fired else {"event"}

    assert firings(work_at) == [10]


@pytest.mark.parametrize("name", ["publish", "retire"])
def test_a_schedule_that_is_set_holds_as_it_did(watching, monkeypatch, name):
    schedule = getattr(watching, f"{name}_schedule")
    assert len(schedule().watchers) == 1
    default = getattr(Settings(), f"{name}_schedule")
    for value, expected in (("0 3 * * *", "0 3 * * *"), (default, default), ("none", None)):
        monkeypatch.setenv(f"TRYOUT_{name.upper()}_SCHEDULE", value)
        assert schedule() == expected


def test_the_clean_up_starts_one_run_for_events_that_no_watcher_saw(watching, registry, deploy):
    def started(**settings):
        with mock.patch.object(watching, "start_run") as start_run:
            watching.start_overdue_publishing(
                SimpleNamespace(registry=registry, settings=Settings(**settings))
            )
        return [(call.args[0].dag_id, call.args[0].run_id) for call in start_run.call_args_list]

    deploy()
    assert started() == []
    with registry.writing() as session:
        session.execute(update(EventRow).values(at=now() - timedelta(minutes=4)))
    assert started(publish_schedule="none") == []
    ((dag_id, run_id),) = started()
    deploy()
    assert started() == [("publish_events", run_id)] == [(dag_id, run_id)]


def test_retirement_has_work_for_votes_for_a_new_risk_and_when_time_is_up(registry, deploy):
    settings, (best, second, third) = Settings(retire_top_k=2), [deploy() for _ in range(3)]

    def has_work_once():
        assert retire.work_waiting(registry, settings)
        update_ratings(registry)
        retired = retire.retire(registry, settings, "retire_models", dry_run=False)
        assert not retire.work_waiting(registry, settings)
        return retired

    assert not retire.work_waiting(registry, settings)
    cast(registry, series(best, second, 130, 120) + series(second, third, 11, 10))
    assert retire.work_waiting(registry, settings) == {"votes"}
    update_ratings(registry)
    assert has_work_once() == []
    with registry.writing() as session:
        session.execute(
            update(SubmissionRow).filter_by(id=third).values(risk_since=now() - timedelta(days=99))
        )
    assert has_work_once() == [third]

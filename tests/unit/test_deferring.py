"""A trigger ends its task itself. Only a lost run goes back to a worker in the same try."""

import asyncio
import time
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pkgutil import resolve_name
from types import SimpleNamespace
from unittest.mock import patch

import pytest

from tryout.domain.errors import PermanentError, TransientError
from tryout.domain.lifecycle import Run

RUN = Run("submit_model", "run", datetime(2026, 1, 2, 3, 4, 5, 6, UTC), "author")
BLIP = TransientError("The registry's database did not answer.")


@pytest.fixture(autouse=True)
def _airflow_home(tmp_path, monkeypatch):
    """Importing Airflow writes a home folder, so every import of it here waits for this."""
    monkeypatch.setenv("AIRFLOW_HOME", str(tmp_path))
    monkeypatch.setenv("TRYOUT_RETRY_DELAY_SECONDS", "0.001")


@pytest.fixture
def caller():
    from tryout.orchestration.runs import Caller

    return Caller(run=RUN, task_id="wait", conf={"submission_id": "model_v1"})


def event_of(trigger, xcoms=None):
    """What it pushes goes into `xcoms`."""

    async def events():
        return [event async for event in trigger.run()]

    def push(key, value, **place):
        assert place == vars(trigger.task_instance)
        xcoms[key] = value

    trigger.task_instance = SimpleNamespace(dag_id="mine", run_id="run", task_id="wait", map_index=-1)
    with patch("airflow.sdk.execution_time.xcom.XCom.set", push):
        (event,) = asyncio.run(events())
    return event


def stored(trigger):
    path, arguments = trigger.serialize()
    return resolve_name(path)(**arguments)


@pytest.fixture
def ending(caller):
    """Gives the event that these pokes lead to. Each is a result, an error or a function."""
    from airflow.sdk import PokeReturnValue

    from tryout.orchestration.deferring import EndingTrigger

    def ending(*pokes, xcoms=None):
        left = list(pokes)

        class Scripted(EndingTrigger):
            def arguments(self):
                return {}

            async def pause(self):
                pass

            def poke(self):
                if isinstance(result := left.pop(0), Exception):
                    raise result
                return PokeReturnValue(True, result()) if callable(result) else PokeReturnValue(result)

        event = event_of(Scripted(caller.model_dump_json()), xcoms)
        assert not left
        return event

    return ending


def test_success_and_a_skip_end_the_task_without_a_worker(ending):
    from airflow.sdk.exceptions import AirflowSkipException

    assert ending(False, False, True).task_instance_state == "success"
    assert ending(False, AirflowSkipException("It is gone.")).task_instance_state == "skipped"


def test_a_poke_works_for_its_tasks_run_and_its_value_is_the_tasks(ending):
    from tryout.orchestration.runs import current_request, current_run

    ending(lambda: current_run() == RUN and current_request().submission_id, xcoms=(xcoms := {}))
    assert xcoms == {"return_value": "model_v1"}


def test_blips_cost_no_retry_and_an_outage_costs_one(ending):
    assert ending(*[BLIP, BLIP, False] * 5, True).task_instance_state == "success"
    assert ending(False, BLIP, BLIP, BLIP).task_instance_state == "failed"


def test_a_permanent_error_is_raised_in_a_worker_where_the_retry_policy_holds(ending, monkeypatch):
    from tryout.orchestration import ending as module
    from tryout.orchestration.queueing import GpuSensor

    monkeypatch.setattr(module, "_REPORT_SECONDS", 0.2)
    began, event = time.monotonic(), ending(False, PermanentError("It cannot load."))
    assert time.monotonic() - began >= 0.19, "the scheduler is given time to read the first worker's report"
    assert not hasattr(event, "task_instance_state")
    with pytest.raises(PermanentError, match="It cannot load"):
        GpuSensor(task_id="wait").fail_at_once({}, event.payload)


def test_dag_test_resumes_an_ended_task_which_then_ends_the_same_way(ending):
    from airflow.sdk.exceptions import AirflowSkipException

    from tryout.orchestration.queueing import GpuSensor

    resume = GpuSensor(task_id="wait").fail_at_once
    assert resume({}, ending(True).payload) is None
    with pytest.raises(AirflowSkipException):
        resume({}, ending(AirflowSkipException()).payload)
    with pytest.raises(TransientError):
        resume({}, ending(BLIP, BLIP, BLIP).payload)


def test_a_restarted_triggerer_neither_starts_a_service_over_again_nor_counts_anew(caller, monkeypatch):
    from tryout.orchestration import readiness
    from tryout.orchestration.runs import on_behalf_of

    xcoms, started_over = {}, []
    job = SimpleNamespace(services=SimpleNamespace(settings=SimpleNamespace(ready_timeout_seconds=600)))
    monkeypatch.setattr(readiness, "stage", lambda _: nullcontext(job))
    monkeypatch.setattr(readiness.XCom, "get_one", lambda key, **_: xcoms.get(key))
    monkeypatch.setattr(readiness.XCom, "set", lambda key, value, **_: xcoms.update({key: value}))
    monkeypatch.setattr(readiness.deploy, "ensure_service", lambda _: None)
    monkeypatch.setattr(readiness.deploy, "checked_readiness", lambda _: readiness.Readiness("starting"))
    monkeypatch.setattr(readiness.deploy, "start_over", lambda _, tries: started_over.append(tries))

    first = readiness.ReadyTrigger(caller.model_dump_json(), "model-v1", False, time.time() - 1, 1)
    restarted = stored(first)
    with on_behalf_of(caller):
        assert not any([first.poke(), restarted.poke(), restarted.poke()])
    assert (started_over, restarted.tries, restarted.deadline) == ([1], 2, first.deadline)


def test_a_task_that_the_last_release_deferred_resumes_and_can_wait_on(caller, monkeypatch):
    from airflow.sdk.exceptions import TaskDeferred

    from tryout.orchestration import queueing
    from tryout.orchestration.runs import on_behalf_of

    old = resolve_name("tryout.orchestration.queueing.LeaseTrigger")(lease_id=7, deadline=0)
    resumed = {"event": event_of(old).payload}
    monkeypatch.setattr(queueing, "stage", nullcontext)
    monkeypatch.setattr(queueing.capacity, "queue_for_gpus", lambda _: 7)
    with on_behalf_of(caller), pytest.raises(TaskDeferred) as deferral:
        queueing.GpuSensor(task_id="wait").resume_execution("execute", resumed, {})
    trigger = stored(deferral.value.trigger)
    assert (type(trigger), trigger.lease_id) == (queueing.GpuTrigger, 7)


MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)


@pytest.mark.parametrize(
    ("arguments", "backstop", "expected"),
    [
        ({}, None, None),
        ({}, HOUR, HOUR),
        ({"timeout": 60}, None, MINUTE),
        ({"timeout": MINUTE}, HOUR, MINUTE),
        ({"default_args": {"timeout": 60}}, None, MINUTE),
        ({"timeout": HOUR, "execution_timeout": MINUTE}, None, MINUTE),
    ],
)
def test_a_sensor_waits_no_longer_than_its_timeout(caller, arguments, backstop, expected):
    from airflow.sdk.exceptions import TaskDeferred

    from tryout.orchestration.queueing import GpuSensor, GpuTrigger
    from tryout.orchestration.runs import on_behalf_of

    with on_behalf_of(caller), pytest.raises(TaskDeferred) as deferral:
        GpuSensor(task_id="wait", **arguments).hand_over(GpuTrigger, backstop, lease_id=7)
    assert deferral.value.timeout == expected


def test_so_do_the_decorated_sensors_and_the_one_for_the_manifest(caller):
    from airflow.sdk import DAG, PokeReturnValue
    from airflow.sdk.exceptions import TaskDeferred

    from tryout.orchestration.deferring import deferring_sensor
    from tryout.orchestration.runs import on_behalf_of
    from tryout.orchestration.storage import ManifestSensor

    @deferring_sensor
    def never():
        return PokeReturnValue(False)

    with DAG("mine", default_args={"timeout": 60}):
        sensors = never().operator, never.override(timeout=HOUR)().operator
        assert ManifestSensor(task_id="manifest").timeout == 60
    for sensor, expected in zip(sensors, (MINUTE, HOUR), strict=True):
        with on_behalf_of(caller), pytest.raises(TaskDeferred) as deferral:
            sensor.execute({})
        assert deferral.value.timeout == expected


def test_patient_sensor_still_makes_a_sensor_for_other_dags():
    from airflow.sdk import DAG, PokeReturnValue

    from tryout.orchestration.defaults import patient_sensor

    @patient_sensor
    def wait_for_mine():
        return PokeReturnValue(True, "done")

    with DAG("mine"):
        sensor = wait_for_mine().operator
    assert (sensor.task_id, sensor.reschedule, sensor.poke({}).xcom_value) == ("wait_for_mine", True, "done")

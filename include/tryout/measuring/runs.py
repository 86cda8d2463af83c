"""The frame around every step of a measuring run, and the run's beginning and end."""

from collections.abc import Iterator
from contextlib import contextmanager
from pkgutil import resolve_name

from tryout.domain.errors import ConflictError, PermanentError, SupersededError
from tryout.domain.lifecycle import Run, Status
from tryout.domain.measurement import Measurement, State, first_run_id
from tryout.domain.record import Record
from tryout.measuring import kinds
from tryout.registry import measurements
from tryout.registry.records import get_record
from tryout.services import MeasuringJob, Services, authorized_record
from tryout.workflows.failures import KILLED, noting_errors
from tryout.workflows.removal import remove_workloads


def check_measurable(record: Record, kind: str) -> None:
    if record.status != Status.DEPLOYED:
        raise ConflictError(
            f"{record.submission_id} is {record.status}. Only a deployed submission is measured."
        )
    if kind not in record.measurable:
        if kinds.named(kind).applies_to(record.submission_type, record.is_reward_model):
            raise ConflictError(f"{record.submission_id} has no suite. Name one with `tryout eval`.")
        what = "reward model" if record.is_reward_model else record.submission_type
        raise ConflictError(f"{record.submission_id} is a {what}, and those get no {kind} run.")


def begin(services: Services, submission_id: str, kind: str, run: Run) -> Measurement:
    record = get_record(services.registry, submission_id)
    # Somebody else's adapter or rollback may have deployed it.
    if (run.run_id, run.actor) != (
        first_run_id(record.submission_id, record.attempt),
        record.events[-1].actor,
    ):
        authorized_record(services, submission_id, run.actor)
    check_measurable(record, kind)
    return measurements.begin(services.registry, submission_id, kind, run)


def job_of(services: Services, measurement: Measurement) -> MeasuringJob:
    record = get_record(services.registry, measurement.attempt.submission_id)
    return MeasuringJob(services, measurement.attempt, record, measurement)


@contextmanager
def measuring(services: Services, measurement: Measurement) -> Iterator[MeasuringJob]:
    """Check the measurement before and after a step, and keep the step's error for the record."""
    measurements.note_error(services.registry, measurement, None)
    try:
        with noting_errors(lambda error: measurements.note_error(services.registry, measurement, str(error))):
            yield job_of(services, measurement)
    finally:
        state, reason = measurements.state_of(services.registry, measurement)
        if state in (State.FAILED, State.SKIPPED):
            _remove_its_workloads(services, measurement)
            raise SupersededError(reason)


def fail_unless_done(services: Services, measurement: Measurement) -> None:
    measurements.mark_failed(services.registry, measurement, KILLED)
    state, reason = measurements.state_of(services.registry, measurement)
    if state is State.FAILED:
        raise PermanentError(reason)


def conclude(services: Services, measurement: Measurement) -> None:
    """Leave nothing running. Without a result, say why on the record, and fail."""
    try:
        fail_unless_done(services, measurement)
    finally:
        _remove_its_workloads(services, measurement)


def end_dead_run(services: Services, measurement: Measurement, reason: str) -> None:
    try:
        if salvage := kinds.named(measurement.kind).salvage:
            resolve_name(salvage)(job_of(services, measurement))
        measurements.mark_failed(services.registry, measurement, reason)
    finally:
        _remove_its_workloads(services, measurement)


def _remove_its_workloads(services: Services, measurement: Measurement) -> None:
    if kinds.named(measurement.kind).has_workloads:
        remove_workloads(services, measurement.labels)

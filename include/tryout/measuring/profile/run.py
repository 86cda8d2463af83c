"""Profile a deployed submission: on a twin of its service, unless an equal sweep has been measured."""

import hashlib
import json
import logging
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

from tryout.domain.errors import SupersededError, TransientError, TryoutError
from tryout.domain.measurement import Kind, Measurement, MeasurementKind, State, first_run_id
from tryout.domain.names import S3_SECRET, twin_name
from tryout.domain.patches import Resource
from tryout.domain.profile import Summary, Sweep
from tryout.domain.record import Record
from tryout.hosting.dedicated import service_gpus
from tryout.hosting.manifests import container_fields, flags, pod_fields, pod_manifest, secrets
from tryout.measuring import kinds
from tryout.measuring.profile.sweep import read_summary
from tryout.measuring.runs import fail_unless_done
from tryout.registry import in_place, measurements
from tryout.registry.records import get_record
from tryout.services import MeasuringJob
from tryout.settings import Settings
from tryout.workflows.failures import KILLED
from tryout.workflows.removal import delete_until_gone, remove_workloads

log = logging.getLogger(__name__)

_WAIT_FOR_OTHERS_TO_BEGIN = timedelta(minutes=1)


def sweep_of(job: MeasuringJob) -> Sweep:
    """The operator's sweep, cut to fit the service's context."""
    settings, model = job.services.settings, job.record.facts
    sweep, is_reward = settings.profile_sweep, model.route == "classify"
    output_tokens = min(sweep.output_tokens, max(1, model.context_tokens // 2))
    fitted = {
        "route": "classify" if is_reward else "completions",
        "input_tokens": min(sweep.input_tokens, model.context_tokens - (0 if is_reward else output_tokens)),
        "output_tokens": output_tokens,
        "target_latency": settings.profile_target_latency,
        "gpus": service_gpus(_server_of(job), settings) if settings.serving_gpus else 0,
    }
    return sweep.model_copy(update=fitted)


def _server_of(job: MeasuringJob) -> Record:
    return get_record(job.services.registry, job.record.base_id) if job.record.base_id else job.record


def sweep_pod(
    record: Record, measurement: Measurement, url: str, sweep: Sweep, summary_uri: str, settings: Settings
) -> Resource:
    options = sweep.model_dump() | {"batches": ",".join(map(str, sweep.batches))}
    container = {
        "image": settings.profiler_image,
        "command": ["tryout"],
        "args": ["profile", url, *flags({"model": record.submission_id, "summary": summary_uri} | options)],
        "envFrom": secrets(S3_SECRET),
        **container_fields(settings, cpu="1", memory="512Mi"),
    }
    deadline = math.ceil(sweep.time_budget) + settings.pod_start_seconds
    spec = pod_fields(settings) | {"activeDeadlineSeconds": deadline}
    return pod_manifest(f"{record.service_name}-sweep", measurement.labels, container, spec, settings)


def remove_old_twin(job: MeasuringJob) -> None:
    services, this = job.services, job.measurement
    if job.record.in_place_until:
        in_place.forget(services.registry, this)
    for number in range(1, this.number):
        remove_workloads(services, replace(this, number=number).labels)
    name = twin_name(job.record.service_name, services.settings.namespace)
    delete_until_gone(services.settings, partial(services.cluster.delete_unlabelled_service, name))


def reuse_summary(job: MeasuringJob) -> None:
    """Put an earlier summary where the sweep looks: a whole one spares it, a partial one is resumed."""
    settings = job.services.settings
    deciding = [
        job.record.facts.artifact_key,
        sweep_of(job).model_dump(mode="json"),
        settings.gpu_type,
        settings.serving_runtime,
        settings.profile_live,
        settings.serving_cpu,
        settings.serving_node_selector,
        settings.service_patch,
        settings.vllm_args,
        *filter(None, [job.record.base_id]),
    ]
    key = hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()
    earlier = measurements.earlier_result(job.services.registry, job.measurement, key)
    if earlier and read_summary(job.report) is None:
        log.info("Starting from the summary of %s", earlier["model"])
        summary = Summary.model_validate(earlier | {"model": job.record.submission_id}, extra="ignore")
        if not summary.is_usable:
            summary.seconds = 0  # a new run has a whole time budget
        job.report.write(summary.model_dump_json(indent=2).encode())


def is_measured(job: MeasuringJob) -> bool:
    summary = read_summary(job.report)
    return summary is not None and summary.is_usable


def needs_twin(job: MeasuringJob) -> bool:
    record = job.record
    return not (
        job.services.settings.profile_live or record.in_place_until or record.is_shared or is_measured(job)
    )


def is_quiet(job: MeasuringJob, has_ended: Callable[[str, str], bool]) -> bool:
    """Another run's requests would spoil the figures if they met the same service or the same CPUs."""
    settings, record = job.services.settings, job.record
    others = [kind for kind in map(kinds.named, record.measurable) if kind.asks_for_replies]
    has_own_gpus = settings.serving_gpus and not (settings.profile_live or record.is_shared)
    if has_own_gpus or not others or is_measured(job):
        return True
    if record.base_id and (aliases := in_place.aliases_on(job.services.registry, record.base_id)):
        reason = f"Its shared server answers for {', '.join(aliases)}, which a sweep would slow."
        measurements.mark_skipped(job.services.registry, job.measurement, reason)
        return True
    if record.base_id and in_place.server_is_measured(job.services.registry, job.measurement, record.base_id):
        return False
    return all(_is_over(record, kind, has_ended) for kind in others)


def _is_over(record: Record, kind: MeasurementKind, has_ended: Callable[[str, str], bool]) -> bool:
    if run := record.measurement_runs.get(kind.name):
        return run.state != State.RUNNING or has_ended(kind.dag_id, run.run_id)
    # Its run may be about to begin. Or its DAG is paused, so this wait is short.
    if datetime.now(UTC) - record.measurements[Kind.PROFILE].started_at > _WAIT_FOR_OTHERS_TO_BEGIN:
        return True
    return has_ended(kind.dag_id, first_run_id(record.submission_id, record.attempt))


def conclude(job: MeasuringJob, is_last_try: bool) -> None:
    """Delete the twin, then put the summary on the record. Each is done even if the other cannot be.

    An error in either comes before the run's own failure, which is permanent, so that it is retried.
    """
    try:
        remove_workloads(job.services, job.measurement.labels)
    finally:
        record_summary(job, is_last_try)
    remove_workloads(job.services, job.measurement.labels)  # only now is its lease over
    fail_unless_done(job.services, job.measurement)


def record_summary(job: MeasuringJob, is_last_try: bool) -> None:
    registry = job.services.registry
    try:
        summary = read_summary(job.report)
    except TryoutError as error:
        if is_last_try or not isinstance(error, TransientError):
            measurements.mark_failed(registry, job.measurement, str(error))
        raise
    if summary:
        summary.shared_server = job.record.is_shared
    if summary and summary.is_usable:
        with suppress(SupersededError):
            measurements.mark_done(registry, job.measurement, summary)
    measurements.mark_failed(
        registry, job.measurement, KILLED, summary if summary and summary.latencies else None
    )


def salvage(job: MeasuringJob) -> None:
    record_summary(job, is_last_try=True)

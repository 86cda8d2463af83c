"""An adapter, unmerged, on its base's GPUs. All that it has of its own is an entry in the bucket."""

from collections.abc import Mapping

from tryout.clients.gateway import load_state
from tryout.clients.readiness import Readiness
from tryout.clients.store import S3Document
from tryout.domain.adapters import ENTRY_NAME, Entry
from tryout.domain.errors import ConflictError, PermanentError
from tryout.domain.export import Export
from tryout.domain.lifecycle import Status
from tryout.domain.names import ATTEMPT_LABEL, MEASUREMENT_LABEL, SUBMISSION_LABEL
from tryout.domain.record import Record
from tryout.domain.vllm import lora_arguments
from tryout.hosting.dedicated import DedicatedHosting
from tryout.hosting.gateway import entries_folder
from tryout.registry import bases
from tryout.registry.records import get_record
from tryout.services import Job, Services
from tryout.settings import Settings

_MODEL_PATH, _ADAPTER_PATH = "/mnt/models", "/mnt/adapter"


class SharedHosting(DedicatedHosting):
    """It is asked for replies as any model is. In the queue stage it waits for its base."""

    has_service = False

    def gpus_needed(self, record: Record, settings: Settings) -> int:
        return 0

    def apply(self, job: Job) -> None:
        record = job.record
        if record.artifact is None:
            raise PermanentError(f"{record.submission_id} has no finished artifact to serve.")
        entry = Entry(
            name=record.submission_id,
            attempt=job.attempt.number,
            artifact_uri=record.artifact.uri,
            artifact_key=record.facts.artifact_key,
            size_bytes=record.artifact.size_bytes,
        )
        _entry(job).write(entry.model_dump_json().encode())

    def is_applied(self, job: Job) -> bool:
        return _entry(job).read(1) is not None

    def readiness(self, job: Job) -> Readiness:
        """A base in trouble may be restored, so only the adapter's own faults are final."""
        base = _base(job)
        if base.unavailable and job.record.status == Status.DEPLOYED:  # or each would wait for it in turn
            return Readiness(f"its base {base.submission_id} does not answer")
        if (url := (served := job.services.cluster.readiness(base.service_name)).url) is None:
            problem = f"its base {base.submission_id} is not ready: {served.detail}"
            return Readiness(problem, trouble=problem)
        state = load_state(url, job.record.submission_id, job.attempt.number)
        if state.is_loaded:
            return Readiness("ready", url=url)
        detail = (state.problem or "its base is loading it").rstrip(".")
        return Readiness(detail, has_failed=state.has_failed, trouble=state.problem)

    def report(self, job: Job) -> str:
        """Its base's log is about other people's adapters too, and the gateway has given the cause."""
        return f"It is served by {job.record.base_id}."

    def export(self, record: Record, settings: Settings) -> Export:
        """Its base's service, with this one adapter fixed at the start."""
        export, base = super().export(record, settings), record.base_artifact
        if base is None:
            raise ConflictError(f"{record.submission_id} has no base with an artifact. Redeploy it first.")
        predictor = export.inference_service["spec"]["predictor"]
        predictor["storageUris"] = [
            {"uri": base.uri, "mountPath": _MODEL_PATH},
            {"uri": predictor["model"].pop("storageUri"), "mountPath": _ADAPTER_PATH},
        ]
        predictor["model"]["args"] += [
            f"--served-model-name={record.base_id}",
            *lora_arguments(settings.max_lora_rank, 1),
            f"--lora-modules={record.submission_id}={_ADAPTER_PATH}",
        ]
        predictor["model"]["args"].remove(f"--served-model-name={record.submission_id}")
        requests = predictor["model"]["resources"]["requests"]
        requests["ephemeral-storage"] = str(int(requests["ephemeral-storage"]) + base.size_bytes)
        return export.model_copy(update={"base_artifact_uri": base.uri})


def withdraw(services: Services, labels: Mapping[str, str]) -> list[str]:
    """Take the adapter with these labels off its base, or off this base those that fell asleep with it.

    Replies under way are finished.
    """
    if (name := labels.get(SUBMISSION_LABEL)) is None or MEASUREMENT_LABEL in labels:
        return []
    if not (base := bases.base_of(services.registry, name)):
        _withdraw_sleepers(services, name)
        return []
    folder = f"{entries_folder(services.registry.installation, base.id, services.settings)}{name}/"
    if not services.store.delete_folder(
        f"{folder}{labels[ATTEMPT_LABEL]}/" if ATTEMPT_LABEL in labels else folder
    ):
        return []
    if base.url:
        load_state(base.url, name)  # unasked, the gateway would notice within half a minute
    return [f"its place on {base.id}"]


def _withdraw_sleepers(services: Services, base_id: str) -> None:
    """Or its next pod would download and load them all, for whichever one woke it."""
    if attempts := bases.sleeping_adapters(services.registry, base_id):
        folder = entries_folder(services.registry.installation, base_id, services.settings)
        listed = services.store.sizes(folder)
        for name, number in attempts.items():
            if f"{name}/{number}/{ENTRY_NAME}" in listed:
                services.store.delete_folder(f"{folder}{name}/{number}/")


def _base(job: Job) -> Record:
    if job.record.base_id is None:
        raise PermanentError(f"{job.record.submission_id} has no base, because wait_for_gpus did not run.")
    return get_record(job.services.registry, job.record.base_id)


def _entry(job: Job) -> S3Document:
    services, attempt = job.services, job.attempt
    folder = entries_folder(attempt.installation, _base(job).submission_id, services.settings)
    return S3Document(f"{folder}{attempt.submission_id}/{attempt.number}/{ENTRY_NAME}", services.store.client)

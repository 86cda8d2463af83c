"""What a workflow is handed: the clients, and the submission that it works on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from tryout.clients.cluster import Cluster
from tryout.clients.documents import Document
from tryout.clients.store import ObjectStore, S3Document
from tryout.domain.lifecycle import check_may_manage
from tryout.domain.measurement import Measurement
from tryout.domain.names import Attempt, twin_name
from tryout.domain.record import Record
from tryout.registry.database import Registry
from tryout.registry.records import get_record
from tryout.settings import Settings


class Directory(Protocol):
    """The part of `Services` that replies need. `tryout serve` has no more."""

    @property
    def settings(self) -> Settings: ...

    @property
    def registry(self) -> Registry: ...

    @property
    def function_address(self) -> Callable[[str], tuple[str, str | None]]: ...


@dataclass(frozen=True)
class Services:
    settings: Settings
    registry: Registry
    store: ObjectStore
    cluster: Cluster
    function_address: Callable[[str], tuple[str, str | None]]  # a connection's base URL and key

    def uri(self, key: str) -> str:
        return f"s3://{self.settings.bucket}/{key}"


@dataclass(frozen=True)
class Job:
    """One step of one attempt. The record is as it stood when the step began."""

    services: Services
    attempt: Attempt
    record: Record

    @property
    def service_name(self) -> str:
        """The service that this step brings up or waits for."""
        return self.record.service_name

    @property
    def labels(self) -> dict[str, str]:
        return self.attempt.labels


@dataclass(frozen=True)
class MeasuringJob(Job):
    measurement: Measurement

    @property
    def service_name(self) -> str:
        live, settings = self.record.service_name, self.services.settings
        return (
            live
            if settings.profile_live or self.record.in_place_until
            else twin_name(live, settings.namespace)
        )

    @property
    def labels(self) -> dict[str, str]:
        return self.measurement.labels

    @property
    def report_uri(self) -> str:
        return self.services.uri(self.measurement.report_key)

    @property
    def report(self) -> Document:
        return S3Document(self.report_uri, self.services.store.client)


def authorized_record(services: Services, submission_id: str, actor: str) -> Record:
    """The check that routes and tasks share before they act on somebody's submission."""
    record = get_record(services.registry, submission_id)
    check_may_manage(actor, record.submission_id, record.developer_uid, services.settings.admins)
    return record

"""Find the drift: what exists, set against the registry's desired state."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import Enum, auto
from functools import cache, partial

from tryout.clients.cluster import SERVICE, Workload
from tryout.domain import names
from tryout.domain.lifecycle import RECONCILE_DAG, Status
from tryout.domain.measurement import Measurement
from tryout.domain.reconciliation import Problem
from tryout.reconcile.run import ReconcileRun
from tryout.registry import notices, reconciliations
from tryout.registry.desired_state import DesiredState, all_ids, read_desired_state
from tryout.registry.notices import Topic
from tryout.workflows.register import uploads_folder

DISTRUST = "It waits until every list can be read, and no submission is unknown."
MOST_REPORTS_EACH_RUN = 2000


class Verdict(Enum):
    WANTED = auto()
    ORPHAN = auto()
    UNKNOWN = auto()


@dataclass
class Unregistered:
    """What exists of a submission, or of an attempt, that the registry has never seen."""

    workloads: list[Workload] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        return ", ".join([*map(str, self.workloads), *self.folders])


@dataclass
class Drift:
    desired: DesiredState
    is_complete: bool
    orphans: list[Workload] = field(default_factory=list)
    foreign: list[Workload] = field(default_factory=list)
    spare_artifacts: dict[str, datetime | None] = field(default_factory=dict)
    spare_uploads: dict[str, datetime] = field(default_factory=dict)
    unregistered: defaultdict[str, Unregistered] = field(default_factory=lambda: defaultdict(Unregistered))
    spare_entries: dict[str, str] = field(default_factory=dict)  # of adapters: each folder, and whose it is
    read_reports: Callable[[], None] = lambda: None  # may add to `unregistered`, the first time

    @property
    def is_trusted(self) -> bool:
        """A registry that is behind may not know who else needs a file."""
        self.read_reports()
        return self.is_complete and not self.unregistered


def find_drift(run: ReconcileRun) -> Drift:
    """The registry is read last. A record comes before its resources, so it knows all that was listed."""
    services, installation = run.services, run.services.registry.installation
    root = services.uri(names.artifacts_prefix(installation))
    workloads, builds, uploads = None, None, None
    adapters, entries = services.uri(names.adapters_prefix(installation)), list[str]()
    with run.guarding(Problem.UNREADABLE, "the cluster"):
        workloads = services.cluster.workloads()
    with run.guarding(Problem.UNREADABLE, "the bucket"):
        builds = services.store.folders(root, depth=2)
        entries = list(services.store.folders(adapters, depth=3))
        uploads = services.store.folders(uploads_folder(services), depth=3)
    seen = {
        *(workload.labels.get(names.SUBMISSION_LABEL, "") for workload in workloads or ()),
        *(folder.removeprefix(root).split("/")[0] for folder in builds or ()),
        *(folder.removeprefix(adapters).split("/")[1] for folder in entries),
    }
    desired = read_desired_state(services.registry, seen)
    drift = Drift(desired, is_complete=workloads is not None and uploads is not None)
    for workload in workloads or ():
        if workload.labels[names.INSTALLATION_LABEL] != installation:
            drift.foreign.append(workload)
        elif (verdict := judge(workload, desired)) is Verdict.UNKNOWN:
            drift.unregistered[workload.labels.get(names.SUBMISSION_LABEL, "unlabelled")].workloads.append(
                workload
            )
        elif verdict is Verdict.ORPHAN:
            drift.orphans.append(workload)
    if builds is not None:
        drift.spare_artifacts = dict.fromkeys(desired.artifacts - desired.wanted_artifacts)
    for folder, changed_at in (builds or {}).items():
        submission_id, attempt, _ = folder.removeprefix(root).split("/")
        entry = desired.entries.get(submission_id)
        if entry is None or _number(attempt) > entry.attempt:
            drift.unregistered[submission_id].folders.append(folder)
        elif folder not in desired.wanted_artifacts:
            drift.spare_artifacts[folder] = changed_at
    for folder in entries:
        _, submission_id, attempt, _ = folder.removeprefix(adapters).split("/")
        entry = desired.entries.get(submission_id)
        if entry is None or _number(attempt) > entry.attempt:
            drift.unregistered[submission_id].folders.append(folder)
        elif _number(attempt) < entry.attempt or entry.status not in (Status.PENDING, Status.DEPLOYED):
            drift.spare_entries[folder] = submission_id
    drift.spare_uploads = {
        uri: at for uri, at in (uploads or {}).items() if uri not in desired.wanted_sources
    }
    drift.read_reports = cache(partial(_read_reports, run, drift))
    if uploads is not None and not _reports_can_wait(run, drift):
        drift.read_reports()
    return drift


def _read_reports(run: ReconcileRun, drift: Drift) -> None:
    """An unknown submission that shares another's artifact and has no service leaves no other trace."""
    services, was_complete, drift.is_complete = run.services, drift.is_complete, False
    reports = services.uri(names.reports_prefix(services.registry.installation))
    with run.guarding(Problem.UNREADABLE, "the bucket"):
        for submission_id in filter(None, services.store.subfolders(reports) - all_ids(services.registry)):
            if services.store.sizes(folder := f"{reports}{submission_id}/"):
                drift.unregistered[submission_id].folders.append(folder)
        drift.is_complete = was_complete


def _reports_can_wait(run: ReconcileRun, drift: Drift) -> bool:
    """Every submission there ever was has one, so a long list is read once an hour, or before a deletion."""
    registry, hour = run.services.registry, datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    return (
        drift.desired.records > MOST_REPORTS_EACH_RUN
        and run.dag_run.actor == RECONCILE_DAG
        and not (drift.unregistered or notices.subjects(registry, Topic.UNKNOWN_SUBMISSION))
        and reconciliations.has_good_one_since(registry, hour)
    )


def may_be_shared(run: ReconcileRun, drift: Drift, folder: str) -> bool:
    """A finished artifact may serve a submission that the registry does not know."""
    drift.read_reports()
    doubted = not drift.is_complete or drift.unregistered.keys() - run.confirmed
    return bool(doubted and run.services.store.read_manifest(folder))


def judge(workload: Workload, desired: DesiredState) -> Verdict:
    labels = workload.labels
    submission_id = labels.get(names.SUBMISSION_LABEL, "")
    if (entry := desired.entries.get(submission_id)) is None:
        return Verdict.UNKNOWN
    attempt = _number(labels.get(names.ATTEMPT_LABEL, "")) or entry.attempt
    kind, _, digits = labels.get(names.MEASUREMENT_LABEL, "").rpartition("-")
    number = _number(digits)
    if attempt > entry.attempt or number > entry.measurements_of(kind):
        return Verdict.UNKNOWN
    if number:
        this = names.Attempt(labels[names.INSTALLATION_LABEL], submission_id, attempt)
        is_wanted = Measurement(this, kind, number) in desired.measuring
    elif entry.status is Status.DEPLOYED:
        service = workload.name if workload.kind == SERVICE else labels.get(names.PREDICTOR_LABEL)
        is_wanted = (attempt, service) == (entry.attempt, entry.service_name)
    else:
        is_wanted = (attempt, entry.status) == (entry.attempt, Status.PENDING)
    return Verdict.WANTED if is_wanted else Verdict.ORPHAN


def _number(text: str) -> int:
    return int(text) if text.isascii() and text.isdigit() else 0

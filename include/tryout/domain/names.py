"""Ids, and the names and labels of what a submission owns in the cluster and the bucket."""

import hashlib
import random
import re
import string
from dataclasses import dataclass
from datetime import date

LONGEST_ID = 32
SUBMISSION_ID_PATTERN = r"[a-z][a-z0-9_-]{0,63}"

INSTALLATION_LABEL = "tryout/installation"
SUBMISSION_LABEL = "tryout/submission"
ATTEMPT_LABEL = "tryout/attempt"
MEASUREMENT_LABEL = "tryout/measurement"
PREDICTOR_LABEL = "serving.kserve.io/inferenceservice"

# These match include/deploy/.
WORKLOAD_ACCOUNT = "tryout-workload"
S3_SECRET = "tryout-s3"
HUB_SECRET = "tryout-hub"

STOCK_RUNTIME = "kserve-vllmserver"  # KServe's own


def slug(model_name: str) -> str:
    text = re.sub(r"[^a-z0-9]", "-", model_name.lower())
    return text if text[0].isalpha() else f"m-{text}"  # a KServe name starts with a letter


def submission_id(model_name: str, version: int) -> str:
    stem, ending = slug(model_name), f"_v{version}"
    if len(stem + ending) > LONGEST_ID:
        digest = int(hashlib.sha256(model_name.encode()).hexdigest(), 16) % 100_000
        ending = f"_{digest}{ending}"
    return stem[: LONGEST_ID - len(ending)] + ending


def dated_id(kind: str, day: date) -> str:
    """For a blend or a function, which has no repository to be named after."""
    return f"{kind}_{''.join(random.choices(string.ascii_lowercase, k=5))}_{day}"


def service_name(submission_id: str) -> str:
    return submission_id.replace("_", "-")


def twin_name(service_name: str, namespace: str) -> str:
    """The profiler's copy of a service. KServe's host name for it must fit in 63 characters."""
    room = 63 - len(f"-profiler-predictor-{namespace}")
    if len(service_name) > room:
        service_name = f"{service_name[: room - 8]}-{hashlib.sha256(service_name.encode()).hexdigest()[:7]}"
    return f"{service_name}-profiler"


@dataclass(frozen=True)
class Attempt:
    """One try at bringing a submission up. Every write and every resource carries it."""

    installation: str
    submission_id: str
    number: int

    @property
    def labels(self) -> dict[str, str]:
        return owner_labels(self.installation, self.submission_id) | {ATTEMPT_LABEL: str(self.number)}

    @property
    def build_prefix(self) -> str:
        """Where this attempt writes an artifact. No other build ever writes there."""
        return f"{artifacts_prefix(self.installation)}{self.submission_id}/{self.number}/"

    def report_key(self, report: str) -> str:
        return f"{reports_prefix(self.installation)}{self.submission_id}/{self.number}/{report}.json"


def owner_labels(installation: str, submission_id: str) -> dict[str, str]:
    return {INSTALLATION_LABEL: installation, SUBMISSION_LABEL: submission_id}


def uploads_prefix(installation: str) -> str:
    return f"{installation}/uploads/"


def artifacts_prefix(installation: str) -> str:
    return f"{installation}/artifacts/"


def adapters_prefix(installation: str) -> str:
    return f"{installation}/adapters/"


def reports_prefix(installation: str) -> str:
    return f"{installation}/reports/"


def is_upload(installation: str, source: str) -> bool:
    """One model's folder among the uploads: <user>/<upload>/<name>/."""
    return (
        re.fullmatch(rf"s3://[^/]+/{re.escape(uploads_prefix(installation))}([^/]+/){{3}}", source)
        is not None
    )

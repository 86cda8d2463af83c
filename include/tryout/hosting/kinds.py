"""Which hosting a submission has."""

from tryout.domain.export import Export
from tryout.domain.lifecycle import Stage
from tryout.domain.record import Record
from tryout.domain.reply_targets import ReplyTarget
from tryout.hosting.blend import BlendHosting
from tryout.hosting.dedicated import DedicatedHosting
from tryout.hosting.function import FunctionHosting
from tryout.hosting.protocol import Hosting, deployed_record
from tryout.hosting.shared import SharedHosting
from tryout.services import Directory
from tryout.settings import Settings


def hosting_of(record: Record) -> Hosting:
    return HOSTINGS["adapter" if record.is_shared else record.submission_type]


BLEND = BlendHosting(hosting_of)
# `reconcile` restores them in this order, so a kind stands after those whose addresses its manifest holds.
HOSTINGS: dict[str, Hosting] = {
    "model": DedicatedHosting(),
    "adapter": SharedHosting(),
    "function": FunctionHosting(),
    "blend": BLEND,
}


def goes_through(record: Record, stage: Stage) -> bool:
    return stage in hosting_of(record).stages


def deployed_target(services: Directory, submission_id: str) -> ReplyTarget:
    record = deployed_record(services, submission_id)
    return reply_target(services, record, record.service_url or "")


def reply_target(services: Directory, record: Record, url: str) -> ReplyTarget:
    return hosting_of(record).reply_target(services, record, url)


def export_of(record: Record, settings: Settings) -> Export:
    """Hand a model over to whoever serves it next."""
    return hosting_of(record).export(record, settings)

"""Tell each subscriber of every event at least once, and say whether any has something to be told."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx

from tryout.clients import webhooks
from tryout.domain.errors import PermanentError
from tryout.registry import notices, old_events, outbox, refused_events
from tryout.registry.database import Registry
from tryout.registry.notices import Topic
from tryout.registry.outbox import Stream
from tryout.settings import Settings
from tryout.workflows.delivery import Queue, send_refused, send_waiting

ASSETS = "Airflow's assets"
ASSETS_FOR_EVALUATIONS = f"{ASSETS} for evaluations"


def subscribers(settings: Settings) -> dict[str, Stream]:
    found = {ASSETS: outbox.STATUSES, ASSETS_FOR_EVALUATIONS: outbox.EVALUATIONS}
    return found | {name: one for url in settings.webhook_urls for name, one in _queues_of(url).items()}


def _queues_of(url: str) -> dict[str, Stream]:
    """Apart, so that a receiver which refuses one sort still gets the others."""
    address = webhooks.public_name(url)
    return {
        address: outbox.STATUSES,
        f"{address} for aliases": outbox.MOVES,
        f"{address} for evaluations": outbox.EVALUATIONS,
    }


def work_waiting(registry: Registry, settings: Settings) -> set[str]:
    """What a run of `publish_events` would do, in words that change whenever a run gets anywhere."""
    everyone, now = subscribers(settings), datetime.now(UTC)
    backlogs, refusals = outbox.backlogs(registry, everyone), refused_events.waiting(registry, everyone)
    return {
        *(f"{name}: {backlog}" for name, backlog in backlogs.items() if backlog.is_due),
        *(f"{name}: {refused}" for name, refused in refusals.items() if refused.next_try_at <= now),
        *(notices.subjects(registry, Topic.FAILING_WEBHOOK) - everyone.keys()),  # of a removed address
    }


def drop_delivered_events(registry: Registry, settings: Settings) -> int:
    names = [name for name, stream in subscribers(settings).items() if stream is outbox.STATUSES]
    before = datetime.now(UTC) - timedelta(hours=settings.event_retention_hours)
    return old_events.drop_wakes(registry, names, before)


def send_webhooks(registry: Registry, settings: Settings, retry_now: bool = False) -> list[str]:
    """Side by side, so that one address holds up no other. Give what went wrong in this run."""
    everyone = subscribers(settings)
    backlogs, refusals = outbox.backlogs(registry, everyone), refused_events.waiting(registry, everyone)
    problems: dict[str, str] = {}
    waiting: dict[str, str] = {}

    def tell(url: str) -> None:
        try:
            signer = webhooks.signer_for(settings.webhook_secret)
        except PermanentError as error:
            name = webhooks.public_name(url)
            problems[name] = f"The webhook {name} gets nothing, and its events wait. {error}"
            return
        with httpx.Client() as http:
            for name, stream in _queues_of(url).items():
                queue = Queue(registry, name, stream, http, url, signer, settings.webhook_retry_hours)
                backlog, refused, found = backlogs[name], refusals.get(name), []
                if refused and (retry_now or refused.next_try_at <= datetime.now(UTC)):
                    found += send_refused(queue)
                if retry_now or backlog.is_due:
                    found += send_waiting(queue, backlog)
                if found:
                    problems[name] = " ".join(found)
                elif not retry_now and (backlog.is_paused or refused_events.waiting(registry, [name])):
                    waiting[name] = f"The webhook {name} waits for its next try."

    urls = set(settings.webhook_urls)
    with ThreadPoolExecutor(len(urls) or 1) as pool:
        list(pool.map(tell, urls))
    notices.replace_all(registry, Topic.FAILING_WEBHOOK, waiting | problems)
    return [problems[name] for name in sorted(problems)]

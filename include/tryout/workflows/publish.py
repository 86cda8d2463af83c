"""Tell each webhook of every event, in order, and at least once."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx

from tryout.clients import webhooks
from tryout.domain.aliases import AliasMove
from tryout.domain.errors import PermanentError, TransientError
from tryout.domain.events import AnyEvent
from tryout.registry import notices, outbox
from tryout.registry.database import Registry
from tryout.registry.notices import Topic
from tryout.settings import Settings

log = logging.getLogger(__name__)

_SECONDS_A_RUN = 45  # a slow address gets the rest in the next run


def send_webhooks(registry: Registry, settings: Settings, retry_now: bool = False) -> list[str]:
    """Side by side, so that one address holds up no other. Give what went wrong in this run."""
    urls = {webhooks.public_name(url): url for url in settings.webhook_urls}
    problems: dict[str, str] = {}
    waiting: dict[str, str] = {}

    def tell(address: str) -> None:
        # Moves and evaluations queue apart, so that a receiver which refuses one sort still gets the others.
        # All are read first, since that fixes where a new subscriber starts.
        moves, ended = f"{address} for aliases", f"{address} for evaluations"
        queues: dict[str, Sequence[AnyEvent]] = {
            address: outbox.unsent(registry, address),
            moves: outbox.unsent_moves(registry, moves),
            ended: outbox.unsent_evaluations(registry, ended),
        }
        for name, events in queues.items():
            if not retry_now and outbox.is_paused(registry, name):
                waiting[name] = f"The webhook {name} waits for its next try."
            elif problem := _catch_up(registry, settings, name, urls[address], events):
                problems[name] = problem
            if address in waiting or address in problems:
                return

    with ThreadPoolExecutor(len(urls) or 1) as pool:
        list(pool.map(tell, urls))
    notices.replace_all(registry, Topic.FAILING_WEBHOOK, waiting | problems)
    return [problems[name] for name in sorted(problems)]


def _catch_up(
    registry: Registry, settings: Settings, name: str, url: str, events: Sequence[AnyEvent]
) -> str | None:
    deadline = time.monotonic() + _SECONDS_A_RUN
    try:
        signer = webhooks.signer_for(settings.webhook_secret)
    except PermanentError as error:
        return f"The webhook {name} gets nothing, and its events wait. {error}"
    with httpx.Client() as http:
        for event in events:
            number = event.number if isinstance(event, AliasMove) else event.sequence
            try:
                webhooks.send(http, url, signer, event)
            except TransientError as error:
                outcome = _set_back(registry, name, number, event.at, settings.webhook_retry_hours)
                return f"The webhook {name} did not take event {number}: {error}. {outcome}"
            outbox.advance(registry, name, number)
            log.info("Told %s of %s: %s", name, event.submission_id, event.webhook_body()["type"])
            if time.monotonic() > deadline:
                break
    return None


def _set_back(registry: Registry, name: str, number: int, at: datetime, hours: float) -> str:
    """Only the event that failed is ever given up. Those behind it get their own try."""
    if at < datetime.now(UTC) - timedelta(hours=hours):
        outbox.advance(registry, name, number)
        return f"It is over {hours:g} hours old, and is passed over."
    outbox.pause(registry, name)
    return f"It is tried for {hours:g} hours, and later ones wait behind it."

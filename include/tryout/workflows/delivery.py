"""Send one webhook one sort of event: in order, unless an event that it refuses would hold up the rest.

No status code tells a refused event from a broken address. Taking a later event does.
"""

import logging
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import httpx
from standardwebhooks.webhooks import Webhook

from tryout.clients import webhooks
from tryout.domain.aliases import AliasMove
from tryout.domain.errors import TransientError
from tryout.domain.events import AnyEvent
from tryout.registry import outbox, refused_events
from tryout.registry.database import Registry
from tryout.registry.outbox import Backlog, Stream

log = logging.getLogger(__name__)

_SECONDS_A_RUN = 45  # a slow address gets the rest in the next run
_RUNS_IN_ORDER = 2  # that fail before later events are offered, so that a short outage keeps the order
_MOST_UNANSWERED = 3  # events in one run, after which the address counts as down


@dataclass(frozen=True)
class Queue:
    registry: Registry
    name: str
    stream: Stream
    http: httpx.Client
    url: str
    signer: Webhook
    retry_hours: float

    def offer(self, event: AnyEvent, once: bool) -> TransientError | None:
        try:
            (webhooks.send_once if once else webhooks.send)(self.http, self.url, self.signer, event)
        except TransientError as error:
            return error
        log.info("Told %s of %s: %s", self.name, event.submission_id, event.webhook_body()["type"])
        return None

    def is_expired(self, event: AnyEvent) -> bool:
        return event.at < datetime.now(UTC) - timedelta(hours=self.retry_hours)

    def problem(self, event: AnyEvent, error: TransientError, outcome: str) -> str:
        if self.is_expired(event):
            outcome = f"It is over {self.retry_hours:g} hours old, and is passed over."
        return f"The webhook {self.name} did not take event {_number(event)}: {error}. {outcome}"


def send_waiting(queue: Queue, backlog: Backlog) -> list[str]:
    """Give what went wrong."""
    registry, deadline = queue.registry, time.monotonic() + _SECONDS_A_RUN
    failed: list[tuple[AnyEvent, TransientError]] = []  # since the last one that it took
    problems: list[str] = []
    for event in outbox.events_after(registry, queue.stream, backlog.place):
        if error := queue.offer(event, once=bool(failed or problems)):
            failed.append((event, error))
            if backlog.setbacks < _RUNS_IN_ORDER or _is_down(failed):
                break
        else:
            numbers = [_number(one) for one, _ in failed if not queue.is_expired(one)]
            refused_events.set_aside(registry, queue.name, numbers, taken=_number(event))
            outcome = f"It is tried apart for {queue.retry_hours:g} hours, and later ones go on."
            problems, failed = problems or [queue.problem(*one, outcome) for one in failed[:1]], []
        if time.monotonic() > deadline and len(failed) != 1:  # one that hangs must not use up the next's turn
            break
    if not failed:
        return problems
    if queue.is_expired(first := failed[0][0]):  # those behind it get their own try
        outbox.advance(registry, queue.name, _number(first))
    else:
        outbox.pause(registry, queue.name, backlog.newest)
    return [*problems, queue.problem(*failed[0], f"It is tried for {queue.retry_hours:g} hours.")]


def send_refused(queue: Queue) -> list[str]:
    """Try those that were set aside. Give what went wrong."""
    registry, deadline = queue.registry, time.monotonic() + _SECONDS_A_RUN
    numbers = refused_events.next_to_try(registry, queue.name)
    events = {_number(one): one for one in outbox.events_numbered(registry, queue.stream, numbers)}
    failed: list[tuple[AnyEvent, TransientError]] = []
    for number in numbers:
        event = events.get(number)  # retention may have taken it while the address was not in the settings
        if event and (error := queue.offer(event, once=True)):
            failed.append((event, error))
        if not (event and error) or queue.is_expired(event):
            refused_events.forget(registry, queue.name, number)
        if time.monotonic() > deadline:
            break
    refused_events.put_off(registry, queue.name, [_number(event) for event, _ in failed])
    others = f" So are {len(failed) - 1:,} more." if len(failed) > 1 else ""
    outcome = f"It is tried apart for {queue.retry_hours:g} hours.{others}"
    return [queue.problem(*one, outcome) for one in failed[:1]]


def _is_down(failed: list[tuple[AnyEvent, TransientError]]) -> bool:
    return sum(not isinstance(error, webhooks.EventRefusedError) for _, error in failed) >= _MOST_UNANSWERED


def _number(event: AnyEvent) -> int:
    return event.number if isinstance(event, AliasMove) else event.sequence

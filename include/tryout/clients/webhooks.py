"""Send one event to one address, signed as Standard Webhooks lays down."""

import base64
import binascii
import hashlib
import json
import logging
from datetime import UTC, datetime
from urllib.parse import urlsplit

import httpx
from pydantic import SecretStr
from standardwebhooks.webhooks import Webhook
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from tryout.domain.errors import PermanentError, TransientError
from tryout.domain.events import AnyEvent

_SHORTEST_SECRET = 24
_TIMEOUT_SECONDS = 15
_REFUSALS = set(range(400, 501)) - {httpx.codes.REQUEST_TIMEOUT, httpx.codes.TOO_MANY_REQUESTS}

logging.getLogger("httpx").setLevel(logging.WARNING)  # it would log each address, and one may hold a token


class EventRefusedError(TransientError):
    """The address is there, and may well take another event."""


def signer_for(secret: SecretStr | None) -> Webhook:
    text = secret.get_secret_value().strip().removeprefix("whsec_") if secret else ""
    try:
        key = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if len(key) < _SHORTEST_SECRET:
        raise PermanentError(
            f"TRYOUT_WEBHOOK_SECRET must be whsec_ and at least {_SHORTEST_SECRET} bytes in base64. "
            "Make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return Webhook(key)


def public_name(url: str) -> str:
    """Tells two addresses apart, and shows no login, path or query."""
    return f"{urlsplit(url).hostname} ({hashlib.sha256(url.encode()).hexdigest()[:12]})"


@retry(
    retry=retry_if_exception_type(TransientError),
    stop=stop_after_attempt(3),
    wait=wait_exponential(0.25),
    reraise=True,
)
def send(http: httpx.Client, url: str, signer: Webhook, event: AnyEvent) -> None:
    send_once(http, url, signer, event)


def send_once(http: httpx.Client, url: str, signer: Webhook, event: AnyEvent) -> None:
    """The id comes from the event's content: a restored registry uses sequence numbers again."""
    body, sent_at = json.dumps(event.webhook_body()), datetime.now(UTC)
    message_id = f"msg_{hashlib.sha256(body.encode()).hexdigest()[:32]}"
    headers = {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(sent_at.timestamp())),
        "webhook-signature": signer.sign(message_id, sent_at, body),
    }
    try:
        # Streamed, so that the answer's body is never read.
        with http.stream("POST", url, content=body, headers=headers, timeout=_TIMEOUT_SECONDS) as response:
            if not response.is_success:
                kind = EventRefusedError if response.status_code in _REFUSALS else TransientError
                raise kind(f"it answered {response.status_code}")
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise TransientError(f"{type(error).__name__}: {error}") from None

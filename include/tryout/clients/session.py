"""Call a stack with a token, and turn whatever goes wrong into one of Tryout's errors."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from tryout.domain.errors import (
    FieldProblem,
    ForbiddenError,
    InvalidFieldsError,
    NotFoundError,
    QueueFullError,
    RateLimitError,
    RefusedError,
    TimeIsUpError,
    TransientError,
)

# httpx would send even these, and the token with them, to a proxy named in the environment.
NO_PROXY_FOR_LOOPBACK = dict.fromkeys(("all://127.0.0.1", "all://localhost"))

_TIMEOUT_SECONDS = 300
_OUTAGE_SECONDS = 60
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 60


class Session:
    def __init__(self, url: str, token: str, use_proxy: bool) -> None:
        if not (token.isascii() and token.isprintable()):
            raise RefusedError("TRYOUT_TOKEN holds characters that no token has. Copy it again.")
        self.url, self._deadline, self._last_answer = url.strip().rstrip("/"), math.inf, -math.inf
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {token}"}, trust_env=use_proxy, mounts=NO_PROXY_FOR_LOOPBACK
        )

    def give_up_after(self, seconds: float | None) -> None:
        """From then on every call raises TimeIsUpError, so no wait can outlast it."""
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds

    def call(self, method: str, path: str, **request: Any) -> Any:
        """Once the stack has answered, a read rides out a minute's outage, and so does every wait."""
        while True:
            try:
                answer = self._body(self._send(method, path, **request))
            except TransientError:
                if method != "GET" or time.monotonic() - self._last_answer > _OUTAGE_SECONDS:
                    raise
                time.sleep(_SHORTEST_PAUSE)
            else:
                self._last_answer = time.monotonic()
                return answer

    def _send(self, method: str, path: str, **request: Any) -> httpx.Response:
        """A read waits out the rate limit, so that following many submissions only slows down."""
        while True:
            with self._reaching() as timeout:
                response = self._http.request(method, self.url + path, timeout=timeout, **request)
            pause = response.headers.get("retry-after", "")
            if (
                method != "GET"
                or response.status_code != httpx.codes.TOO_MANY_REQUESTS
                or not pause.isdecimal()
            ):
                return response
            time.sleep(
                max(min(int(pause), _LONGEST_PAUSE, self._deadline - time.monotonic()), _SHORTEST_PAUSE)
            )

    def lines(self, path: str) -> Iterator[str]:
        with (
            self._reaching() as timeout,
            self._http.stream("GET", self.url + path, timeout=timeout) as response,
        ):
            if not response.is_success:
                response.read()
                self._body(response)
            yield from response.iter_lines()

    @contextmanager
    def _reaching(self) -> Iterator[float]:
        """Give the seconds that the call may take."""
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeIsUpError("--timeout has passed. The work goes on.")
        try:
            yield min(left, _TIMEOUT_SECONDS)
        except (httpx.UnsupportedProtocol, httpx.InvalidURL):
            raise RefusedError(
                f"{self.url} is not a base URL. Set TRYOUT_URL to one, with its https://."
            ) from None
        except httpx.HTTPError as error:
            raise TransientError(f"No answer from {self.url}: {error}. Is the stack up?") from error

    def _body(self, response: httpx.Response) -> Any:
        try:
            body = response.json()
            if response.is_success:
                return body
            detail = str(body["detail"])
        except (ValueError, LookupError, TypeError):
            if response.is_server_error:
                raise TransientError(
                    f"{self.url} failed with {response.status_code}. The API server's log says why."
                ) from None
            raise TransientError(
                f"{self.url} answered {response.status_code}, and not as Tryout does. "
                "TRYOUT_URL must be the base URL of an Airflow that has Tryout's plugin."
            ) from None
        if response.status_code == httpx.codes.UNAUTHORIZED or detail == "Invalid JWT token":
            raise ForbiddenError(f"The token was refused ({detail}). Put a fresh one in TRYOUT_TOKEN.")
        if detail == "Forbidden":
            raise ForbiddenError("Your Airflow role does not allow this.")
        if response.status_code == httpx.codes.NOT_FOUND:
            raise NotFoundError(detail)
        if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            pause = response.headers.get("retry-after", "")
            raise RateLimitError(detail, int(pause)) if pause.isdecimal() else QueueFullError(detail)
        if problems := body.get("problems"):
            raise InvalidFieldsError(list(map(FieldProblem.model_validate, problems)))
        raise (RefusedError if response.is_client_error else TransientError)(detail)

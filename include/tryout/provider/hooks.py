"""Reach a Tryout through an Airflow connection."""

from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from airflow.sdk import BaseHook
from airflow.sdk.log import mask_secret

from tryout.clients.session import NO_PROXY_FOR_LOOPBACK
from tryout.clients.tryout_api import TryoutApi
from tryout.domain.addresses import base_url
from tryout.domain.errors import ForbiddenError, RefusedError, TransientError, TryoutError

__all__ = ["TryoutHook"]

_REFUSALS = (httpx.codes.BAD_REQUEST, httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN)


class TryoutHook(BaseHook):
    """The connection's host is the base URL of Tryout's Airflow. With no login, its password is a token."""

    conn_name_attr = "tryout_conn_id"
    default_conn_name = "tryout_default"
    conn_type = "tryout"
    hook_name = "Tryout"

    def __init__(self, tryout_conn_id: str = default_conn_name) -> None:
        super().__init__()
        self.tryout_conn_id = tryout_conn_id

    def get_conn(self) -> TryoutApi:
        """A client like that of `tryout.connect()`. Each call logs in anew."""
        connection = self.get_connection(self.tryout_conn_id)
        try:
            # That default path is a function's.
            url = base_url(connection.host or "", connection.port, connection.schema or "").removesuffix(
                "/v1"
            )
        except ValueError:
            raise RefusedError(
                f"The connection {self.tryout_conn_id} needs a base URL as its host, with no login in it."
            ) from None
        if not (secret := connection.password):
            raise RefusedError(f"The connection {self.tryout_conn_id} needs a password, or a token as one.")
        token = self._log_in(url, connection.login, secret) if connection.login else secret.strip()
        mask_secret(token)
        return TryoutApi(url, token)

    def test_connection(self) -> tuple[bool, str]:
        try:
            with naming_connection(self.tryout_conn_id):
                self.get_conn().suites()
        except TryoutError as error:
            return False, str(error)
        return True, "Tryout answers, and takes these credentials."

    def _log_in(self, url: str, user: str, password: str) -> str:
        try:
            with httpx.Client(mounts=NO_PROXY_FOR_LOOPBACK, timeout=60) as http:
                response = http.post(f"{url}/auth/token", json={"username": user, "password": password})
        except httpx.HTTPError as error:
            raise TransientError(f"No answer from {url}: {error}. Is the stack up?") from None
        # The body is never quoted, since a refusal may repeat the password.
        if response.status_code in _REFUSALS:
            raise ForbiddenError(f"{url} refused the login in the connection {self.tryout_conn_id}.")
        try:
            return str(response.raise_for_status().json()["access_token"])
        except (httpx.HTTPError, ValueError, LookupError, TypeError):
            raise TransientError(
                f"{url}/auth/token answered {response.status_code}, with no token. The host of the "
                f"connection {self.tryout_conn_id} must be the base URL of Tryout's Airflow."
            ) from None


@contextmanager
def naming_connection(conn_id: str) -> Iterator[None]:
    """The client's errors name the variables that a shell would set."""
    try:
        yield
    except TryoutError as error:
        text = str(error).replace("TRYOUT_TOKEN", f"the connection {conn_id}")
        error.args = (text.replace("TRYOUT_URL", f"The host of the connection {conn_id}"),)
        raise

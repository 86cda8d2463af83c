"""Takes webhooks as a user's server would, and checks each with the standard's own library."""

import base64
from contextlib import contextmanager
from dataclasses import dataclass, field

from aiohttp import web
from standardwebhooks import Webhook

from tests.known_server import serving

SECRET = "whsec_" + base64.b64encode(b"a secret for the tests alone").decode()


@dataclass
class Receiver:
    url: str = ""
    status: int = 204
    refused: str | None = None  # the start of a type that it does not know
    refusal: int = 422
    taken: list = field(default_factory=list)
    ids: list = field(default_factory=list)  # of every try

    async def receive(self, request):
        event = Webhook(SECRET).verify(await request.read(), dict(request.headers))
        self.ids.append(request.headers["webhook-id"])
        if self.refused and event["type"].startswith(self.refused):
            return web.Response(status=self.refusal)
        if self.status < 300:
            self.taken.append(event)
        return web.Response(status=self.status, headers={"Location": self.url})

    def statuses_of(self, submission_id):
        changes = [event["data"] for event in self.taken if event["type"].startswith("submission.")]
        return [change["status"] for change in changes if change["submission_id"] == submission_id]


@contextmanager
def running_receiver():
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/v1/token-in-the-path", receiver.receive)
    with serving(app) as url:
        receiver.url = f"{url}/token-in-the-path"
        yield receiver

"""Evaluate without Airflow: a real registry, the run's own code, and servers with known answers."""

from contextlib import suppress
from functools import partial

from aiohttp import web

from tests.known_server import running_known_server, serving
from tests.registries import FACTS, finish
from tryout.clients.airflow_api import new_run
from tryout.domain.errors import PermanentError
from tryout.domain.evaluation_records import EVALUATE_DAG, EvaluationRequest, EvaluationRunRequest
from tryout.domain.lifecycle import Run
from tryout.domain.measurement import first_run_id
from tryout.domain.replies import Message
from tryout.domain.submission import Blend, Function, Submission
from tryout.domain.suites import Item
from tryout.hosting.kinds import BLEND
from tryout.measuring import runs
from tryout.measuring.evaluation import planning
from tryout.measuring.evaluation import run as evaluation
from tryout.registry import (
    attempts,
    evaluation_requests,
    evaluation_results,
    evaluations,
    submissions,
    suites,
)
from tryout.registry.records import get_record
from tryout.registry.tables import now
from tryout.router.server import build_app
from tryout.services import Services
from tryout.settings import Settings


def sums(count=20, scorer="match", **fields):
    """Item n asks for n + 100."""
    return [
        Item(
            messages=[Message(role="user", content=f"{n} + 100")],
            expected=[str(n + 100)],
            scorer=scorer,
            **fields,
        )
        for n in range(count)
    ]


def number_asked(body):
    return int(body["messages"][-1]["content"].split()[0])


def knowing(count):
    """Answers that are right for the first so many sums."""
    return lambda body: f"It is {number_asked(body) + 100}." if number_asked(body) < count else "No idea."


def never_ending(_):
    return web.json_response({"choices": [{"message": {"content": "100"}, "finish_reason": "length"}]})


class Evaluator:
    def __init__(self, registry, exits, **settings):
        self.registry, self._exits, self.servers = registry, exits, {}
        address = lambda _: (self.servers["hosted"].url, None)  # noqa: E731
        settings = Settings(function_connections=["hosted"], evaluation_concurrency=8, **settings)
        self.services = Services(settings, registry, None, None, address)
        self.add_suite("sums", sums())

    def add_suite(self, name, items):
        return suites.add(self.registry, name, items, "author")

    def submit(self, name, weights=None, **fields):
        attempt = self._create(Submission(model_repo="t/m", name=name, **fields))
        facts = FACTS.model_copy(update={"artifact_key": weights or name, "context_tokens": 8192})
        attempts.save(self.registry, attempt, "model", facts)
        return attempt

    def deploy(self, attempt, answer=None):
        name = attempt.submission_id
        if answer:
            self._serve(name, answer)
        return self._finish(attempt, self.servers[name].url)

    def model(self, name, answer, weights=None, **fields):
        return self.deploy(self.submit(name, weights, **fields), answer)

    def function(self, answer):
        server = self._serve("hosted", answer)
        name = finish(self.registry, self._create(Function(connection="hosted", language_model="theirs")))
        self.servers[name] = server
        return name

    def blend(self, *members):
        attempt = self._create(Blend(submissions=members))
        plan = BLEND.plan(self.services, self.record(attempt.submission_id))
        return self._finish(attempt, self._exits.enter_context(serving(build_app(plan))))

    def asked(self, name):
        return len(self.servers[name].requests)

    def record(self, name):
        return get_record(self.registry, name)

    def request(self, name, suite="sums", **fields):
        """As the route does. Gives the evaluation's id and the runs that it would start."""
        request = EvaluationRequest(suite=suite, **fields)
        wanted = planning.plan(self.services, self.record(name), request, is_attended=True)
        return evaluation_requests.request(
            self.registry, name, wanted, "author", partial(new_run, EVALUATE_DAG, "author")
        )

    def work(self, measurement):
        """The DAG's first task."""
        with runs.measuring(self.services, measurement) as job:
            evaluation.evaluate(job)

    def conclude(self, measurement):
        with suppress(PermanentError):
            runs.conclude(self.services, measurement)
        evaluations.settle(self.registry)

    def evaluate(self, name, suite="sums", **fields):
        number, started = self.request(name, suite, **fields)
        for measurement in started:
            self.work(measurement)
        return self.get(number)

    def begin(self, name, run=None, **conf):
        """By default, the run that its deployment starts, as nobody."""
        run = run or Run(EVALUATE_DAG, first_run_id(name, self.record(name).attempt), now(), "airflow")
        return evaluation.begin(self.services, EvaluationRunRequest(submission_id=name, **conf), run)

    def get(self, number):
        return evaluation_results.get_evaluations(self.registry, [number])[0]

    def _serve(self, name, answer):
        server = self.servers[name] = self._exits.enter_context(running_known_server(capacity=8))
        server.answer = answer
        return server

    def _create(self, request):
        return submissions.create(self.registry, request, new_run("d", "author"))

    def _finish(self, attempt, url):
        name = finish(self.registry, attempt)
        submissions.move_service(self.registry, name, url)
        return name

"""Which submission becomes an adapter's base, and what the two then owe each other."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from tests.registries import FACTS, finish
from tryout.clients.airflow_api import new_run
from tryout.domain.aliases import Promotion
from tryout.domain.capacity import Limits
from tryout.domain.errors import ConflictError, ModelError, PermanentError
from tryout.domain.fidelity import Fidelity
from tryout.domain.lifecycle import Stage
from tryout.domain.names import Attempt
from tryout.domain.record import SharedBase
from tryout.domain.sizing import GIB, Footprint
from tryout.domain.submission import Submission
from tryout.domain.usage import Counts, EngineReading
from tryout.registry import aliases, attempts, sleep, submissions, teardowns, usage
from tryout.registry.records import get_record, list_records
from tryout.registry.rows import set_asleep, submission_row
from tryout.services import Job
from tryout.settings import Settings
from tryout.workflows import bases, capacity

BASE = FACTS.model_copy(update={"artifact_key": "base", "commit": "c" * 40})
ADAPTER = FACTS.model_copy(
    update={
        "base_commit": "c" * 40,
        "shared_base": SharedBase(model_repo="t/base", artifact_key="base", source_bytes=1),
    }
)


class Pipeline:
    def __init__(self, registry):
        self.registry, self.started = registry, {}

    def enter(self, repo, facts, **fields):
        attempt = submissions.create(self.registry, Submission(model_repo=repo, **fields), new_run("d", "me"))
        if facts:
            attempts.save(self.registry, attempt, "model", facts)
        return attempt

    def adapter(self, facts=ADAPTER, **fields):
        return self.enter("t/adapter", facts, hosting="shared", **fields)

    def job(self, attempt):
        services = SimpleNamespace(registry=self.registry, settings=Settings())
        return Job(services, attempt, self.record(attempt.submission_id))

    def find_base(self, attempt):
        return bases.find_base(self.job(attempt), lambda run, conf: self.started.update({run: conf}))

    def record(self, name):
        return get_record(self.registry, name)

    def attempt(self, name):
        return Attempt(self.registry.installation, name, self.record(name).attempt)

    def serving_pair(self):
        base = finish(self.registry, self.attempt(self.find_base(adapter := self.adapter())))
        self.started.clear()
        return base, finish(self.registry, adapter)


@pytest.fixture
def pipeline(registry):
    return Pipeline(registry)


def test_adapters_that_arrive_together_make_one_base_even_if_they_fill_the_queue(registry, pipeline):
    registry.limits = Limits(1, 1, pending=6)
    adapters = [pipeline.adapter(generation_params={"temperature": 0}) for _ in range(6)]
    with ThreadPoolExecutor(6) as threads:
        assert set(threads.map(pipeline.find_base, adapters)) == {"t-base_v1"}
    ((run, conf),), base = pipeline.started.items(), pipeline.record("t-base_v1")
    assert (run.dag_id, attempts.find(registry, run).submission_id) == ("submit_model", "t-base_v1")
    assert (conf["revision"], conf["hosting"], base.generation_params.temperature) == (
        "c" * 40,
        "dedicated",
        0,
    )
    assert (base.takes_adapters, base.is_shared, base.model.artifact_key) == (True, False, "base")
    assert (len(list_records(registry)), len(base.needed_by)) == (7, 6)
    assert capacity.queue_for_gpus(pipeline.job(adapters[0])) is None
    assert pipeline.record(adapters[0].submission_id).allocation is None


def test_it_waits_for_its_base_and_then_shows_that_ones_fidelity(registry, pipeline):
    base = pipeline.attempt(pipeline.find_base(adapter := pipeline.adapter()))
    assert not bases.base_serves(pipeline.job(adapter))
    attempts.save(registry, base, "fidelity", Fidelity(mean_kl=0.01, top1_agreement=0.9, perplexity=20))
    finish(registry, base)
    assert bases.base_serves(pipeline.job(adapter))
    words = pipeline.record(adapter.submission_id).fidelity.in_words
    assert words == "its base's (t-base_v1): mean KL 0.01, top-1 agreement 90.0%"


def test_it_waits_for_its_sleeping_reward_model_too(registry, pipeline):
    pipeline.serving_pair()
    reward = finish(registry, pipeline.enter("t/reward", FACTS.model_copy(update={"route": "classify"})))
    with registry.writing() as session:
        set_asleep(submission_row(session, reward), True, "the queue", "Another model waited.")
    pipeline.find_base(adapter := pipeline.adapter(generation_params={"best_of": 2}, reward_model=reward))
    assert not bases.base_serves(pipeline.job(adapter))
    finish(registry, sleep.begin_wake(registry, new_run("wake_submission", "airflow")))
    assert bases.base_serves(pipeline.job(adapter))


def test_a_base_that_fails_gives_its_cause_and_is_not_used_again(registry, pipeline):
    base = pipeline.attempt(pipeline.find_base(adapter := pipeline.adapter()))
    attempts.note_error(registry, base, "check_fidelity", "It changed too much.", "author")
    attempts.mark_failed(registry, base, "")
    with pytest.raises(ModelError, match=r"Its base t-base_v1 is failed: register: It changed too much"):
        bases.base_serves(pipeline.job(adapter))
    attempts.mark_failed(registry, adapter, "")
    again = submissions.retry(registry, adapter.submission_id, new_run("d", "me"), "")
    assert pipeline.find_base(again) == "t-base_v2"
    assert pipeline.record("t-base_v1").needed_by == []


def test_the_base_stays_while_an_adapter_needs_it_and_comes_back_with_one(registry, pipeline):
    base, adapter = pipeline.serving_pair()
    for take_away in (submissions.deactivate, teardowns.begin_teardown):
        with pytest.raises(ConflictError, match=f"must keep serving for {adapter}"):
            take_away(registry, base, "me", "")
    submissions.deactivate(registry, adapter, "me", "")
    assert pipeline.record(base).status == "deployed"
    submissions.deactivate(registry, base, "me", "")
    assert pipeline.find_base(submissions.redeploy(registry, adapter, new_run("d", "me"), "")) == base
    assert [(run.dag_id, conf) for run, conf in pipeline.started.items()] == [
        ("redeploy_submission", {"submission_id": base})
    ]


def test_an_adapter_outlives_the_teardown_of_its_base(registry, pipeline):
    base, adapter = pipeline.serving_pair()
    submissions.deactivate(registry, adapter, "me", "")
    teardowns.begin_teardown(registry, base, "me", "")
    assert pipeline.find_base(submissions.redeploy(registry, adapter, new_run("d", "me"), "")) == "t-base_v2"


def test_a_base_that_serves_is_left_as_it_is(pipeline):
    base, _ = pipeline.serving_pair()
    assert pipeline.find_base(pipeline.adapter()) == base
    assert (pipeline.started, pipeline.record(base).attempt) == ({}, 1)


def test_a_model_deployed_without_adapters_in_mind_restarts_once(registry, pipeline):
    plain = finish(registry, pipeline.enter("other/copy", BASE))
    assert {pipeline.find_base(pipeline.adapter()) for _ in range(2)} == {plain}
    record = pipeline.record(plain)
    assert (record.status, record.attempt, record.takes_adapters, record.waking) == ("pending", 2, True, True)
    assert [run.dag_id for run in pipeline.started] == ["redeploy_submission"]


@pytest.mark.parametrize(
    "rely_on",
    [
        lambda registry, name: usage.note_requests(registry, {name: Counts(requests=1)}),
        lambda registry, name: setattr(registry, "limits", replace(registry.limits, always_awake=(name,))),
        lambda registry, name: submissions.pin(registry, name, "admin"),
        lambda registry, name: aliases.promote(
            registry, "prod", Promotion(submission_id=name, force=True), "me", ()
        ),
    ],
)
def test_one_that_somebody_relies_on_is_never_restarted(registry, pipeline, rely_on):
    rely_on(registry, plain := finish(registry, pipeline.enter("t/base", BASE)))
    assert pipeline.find_base(pipeline.adapter()) == "t-base_v2"
    assert (pipeline.record(plain).status, pipeline.record(plain).takes_adapters) == ("deployed", False)


def test_nor_is_another_owners(registry, pipeline):
    theirs = submissions.create(registry, Submission(model_repo="t/base"), new_run("d", "other"))
    attempts.save(registry, theirs, "model", BASE)
    finish(registry, theirs)
    assert pipeline.find_base(pipeline.adapter()) == "t-base_v2"


@pytest.mark.parametrize(("counts", "base"), [((7, 7), "t-base_v1"), ((7, 8), "t-base_v2")])
def test_nor_one_whose_engine_counts_callers(registry, pipeline, monkeypatch, counts, base):
    readings = [EngineReading(Counts(requests=count), in_flight=False) for count in counts]
    monkeypatch.setattr(bases, "read_engine", AsyncMock(side_effect=readings))
    monkeypatch.setattr(bases, "_WATCH_SECONDS", 0)
    finish(registry, pipeline.enter("t/base", BASE))
    assert pipeline.find_base(pipeline.adapter()) == base


def test_a_pending_model_is_taken_until_its_service_is_applied(registry, pipeline):
    attempts.enter_stage(registry, pipeline.enter("t/base", BASE), Stage.DEPLOY, "apply_service")
    fresh = pipeline.enter("t/base", None)
    adapter = pipeline.adapter()
    assert pipeline.find_base(adapter) == fresh.submission_id
    assert pipeline.started == {}, "its own submitter starts its run"
    attempts.save(registry, fresh, "model", BASE.model_copy(update={"artifact_key": "a later commit's"}))
    finish(registry, fresh)
    with pytest.raises(PermanentError, match="other weights"):
        bases.base_serves(pipeline.job(adapter))


@pytest.mark.parametrize(
    ("facts", "fields"),
    [
        ({"artifact_key": "another profile's"}, {}),
        ({"context_tokens": 512}, {}),
        ({}, {"tool_parser": "hermes"}),
        (
            {
                "parameters": 33 * 10**9,
                "footprint": Footprint(
                    weight_bytes=68 * GIB, cache_bytes_per_token=1, kv_heads=8, divides_by=8
                ),
            },
            {},
        ),
    ],
    ids=["weights", "context", "parser", "no room on its GPU"],
)
def test_a_model_that_would_not_serve_it_as_submitted_is_passed_over(pipeline, facts, fields):
    pipeline.enter("t/base", BASE.model_copy(update=facts), **fields)
    assert pipeline.find_base(pipeline.adapter()) == "t-base_v2"

"""Last use, the engines' counters, and the sums over a period."""

from datetime import UTC, datetime, timedelta
from unittest import mock

import pytest
from aiohttp import web
from sqlalchemy import func, select, update

from tests.known_server import serving
from tests.registries import FACTS, finish
from tryout.clients.airflow_api import new_run
from tryout.domain.errors import InvalidFieldsError
from tryout.domain.fields import parse_input
from tryout.domain.submission import Blend, Submission
from tryout.domain.usage import Counts, EngineReading
from tryout.domain.usage_report import UsageQuery
from tryout.registry import attempts, leases, submissions, usage
from tryout.registry.tables import LeaseRow, SubmissionRow, UsageDayRow, now
from tryout.registry.usage_report import usage_report
from tryout.web.usage_metrics import usage_metrics
from tryout.workflows.engine_use import read_engines

METRICS = """\
# TYPE vllm:request_success_total counter
vllm:request_success_total{{engine="0",finished_reason="stop",model_name="m"}} {requests}.0
vllm:request_success_total{{engine="0",finished_reason="length",model_name="m"}} 1.0
vllm:prompt_tokens_total{{engine="0",model_name="m"}} 1e+03
vllm:generation_tokens_total{{engine="0",model_name="m"}} 50.0
vllm:num_requests_running{{engine="0",model_name="m"}} {running}.0
vllm:num_requests_waiting_by_reason{{reason="capacity"}} 7.0
vllm:request_prompt_tokens_bucket{{le="1.0"}} 9.0
vllm:lora_requests_info{{running_lora_adapters="{adapter},stranger"}} 1.7e+09
vllm:lora_requests_info{{running_lora_adapters="{adapter}"}} 1.6e+09
process_start_time_seconds 1.7e+09
"""


def model(registry, owner="author", gpus=1, **fields):
    attempt = submissions.create(registry, Submission(model_repo="t/m", **fields), new_run("d", owner))
    attempts.save(registry, attempt, "model", FACTS)
    if gpus:
        leases.request(registry, attempt, gpus)
        leases.advance(registry)
    return finish(registry, attempt)


def blend(registry, *members):
    return finish(registry, submissions.create(registry, Blend(submissions=members), new_run("d", "author")))


def change(registry, statement, **values):
    with registry.writing() as session:
        session.execute(statement.values(**values))


def last_uses(registry, *names):
    with registry.reading() as session:
        return usage.last_uses(session, names)


def engine_shows(registry, name, counts, started_at=1.0):
    (engine,) = [engine for engine in usage.engines(registry) if engine.submission_id == name]
    usage.note_readings(registry, {engine: EngineReading(counts, False, started_at)})


def report(registry, **query):
    return {row.name: row for row in usage_report(registry, UsageQuery(**query))}


def test_a_blends_use_is_its_members_too_and_a_dead_servers_request_lapses(registry):
    first, second, unused = (model(registry) for _ in range(3))
    both = blend(registry, first, second)
    usage.note_requests(registry, {}, [both])
    found = last_uses(registry, first, second, unused, both)
    assert {name: use.in_flight for name, use in found.items()} == dict.fromkeys((first, second, both), True)
    with mock.patch.object(usage, "now", return_value=now() + timedelta(seconds=7)):
        assert not last_uses(registry, first)[first].in_flight


def test_rows_grow_with_days_and_not_with_requests(registry):
    name = model(registry)
    for _ in range(3):
        usage.note_requests(registry, {name: Counts(1, 2**31, 5)})
    with mock.patch.object(usage, "now", return_value=now() - timedelta(days=30)):
        usage.note_requests(registry, {name: Counts(100)})
    with registry.reading() as session:
        assert session.scalar(select(func.count()).select_from(UsageDayRow)) == 2
    row = report(registry)[name]
    assert (row.requests, row.prompt_tokens, row.completion_tokens) == (3, 3 * 2**31, 15)
    assert report(registry, since="2020-01-01")[name].requests == 103


def test_an_engine_is_read_and_only_a_moved_counter_or_a_running_request_is_use(registry):
    shown, app = {"requests": 4, "running": 0}, web.Application()

    async def metrics(_):
        return web.Response(text=METRICS.format(**shown))

    app.router.add_get("/metrics", metrics)
    name, silent = model(registry), model(registry)
    shown["adapter"] = adapter = model(registry, gpus=0)
    change(registry, update(SubmissionRow).filter_by(id=adapter), base_id=name)
    with serving(app) as url:
        change(registry, update(SubmissionRow).filter_by(id=name), service_url=url)
        assert read_engines(registry) == {silent}
        first = last_uses(registry, name, silent)
        assert list(first) == [name]
        assert last_uses(registry, adapter)[adapter].at.timestamp() == 1.7e9
        read_engines(registry)
        assert last_uses(registry, name) == first
        shown["running"] = 1
        read_engines(registry, older_than=3600)
        assert last_uses(registry, name) == first
        assert read_engines(registry, [name]) == set()
        assert last_uses(registry, name)[name].in_flight
    row = report(registry)[name]
    assert (row.requests, row.direct_requests, row.prompt_tokens, row.completion_tokens) == (5, 5, 1000, 50)


def test_a_restarted_engine_counts_from_nothing_and_a_late_reader_counts_nothing(registry):
    name = model(registry)
    (late,) = usage.engines(registry)
    for requests, started_at in ((10, 1.0), (12, 1.0), (3, 1.0), (20, 2.0)):
        engine_shows(registry, name, Counts(requests), started_at)
    usage.note_readings(registry, {late: EngineReading(Counts(9), False, 1.0)})
    assert report(registry)[name].requests == 12 + 3 + 20


def test_nothing_is_counted_twice_and_a_base_has_its_adapters_hours(registry):
    base, other, adapter = model(registry), model(registry), model(registry, gpus=0)
    change(registry, update(SubmissionRow).filter_by(id=adapter), base_id=base)
    both = blend(registry, base, other)
    usage.note_requests(registry, {base: Counts(2, 20), adapter: Counts(3, 30), both: Counts(1, 10)})
    engine_shows(registry, base, Counts(9, 90))
    engine_shows(registry, other, Counts(1, 10))
    rows = report(registry)
    assert {name: (row.requests, row.direct_requests, row.prompt_tokens) for name, row in rows.items()} == {
        base: (6, 4, 60),
        adapter: (3, 0, 30),
        other: (1, 1, 10),
        both: (1, 0, 0),
    }
    assert (rows[adapter].gpu_hours, rows[adapter].shared_base, rows[both].shared_base) == (0, base, None)
    assert report(registry, by="owner")["author"].prompt_tokens == 100


def test_gpu_hours_are_cut_to_the_period_and_summed_by_owner_and_label(registry):
    wide = model(registry, "ann", gpus=2, labels={"team": "chat", "lr": "1"})
    narrow = model(registry, "bob", labels={"team": "chat"})
    start = datetime(2025, 3, 1, 18, tzinfo=UTC)
    change(registry, update(LeaseRow), granted_at=start)
    change(registry, update(LeaseRow).filter_by(submission_id=wide), released_at=start + timedelta(hours=9))

    def hours(**query):
        period = {"since": "2025-03-02", "until": "2025-03-03"}
        return [(name, row.gpu_hours) for name, row in report(registry, **period | query).items()]

    assert hours() == [(narrow, 48), (wide, 6)]
    assert hours(since="2025-03-03") == [(narrow, 24)]
    assert hours(by="owner", offset=1) == hours(by="owner", owner="ann") == [("ann", 6)]
    assert hours(by="label") == [("team=chat", 54), ("lr=1", 6)]
    assert hours(by="label", label=["team"]) == [("team=chat", 54)]
    assert hours(since=None, until="2025-02-28") == []


def test_only_owners_and_deployed_submissions_have_series(registry):
    gone, kept = model(registry), model(registry)
    usage.note_requests(registry, {gone: Counts(2), kept: Counts(3)})
    submissions.deactivate(registry, gone, "author", "Done.")
    samples = [sample for family in usage_metrics(registry) for sample in family.samples]
    assert {sample.labels.get("submission") for sample in samples} == {None, kept}
    routed = {s.name: s.value for s in samples if s.labels.get("counted_by") == "routes" and s.value}
    assert routed == {"tryout_owner_requests_total": 5, "tryout_submission_requests_total": 3}


@pytest.mark.parametrize(
    "query", [{"since": "2025-03-02", "until": "2025-03-01"}, {"until": "9999-12-31"}, {"since": "monday"}]
)
def test_a_period_that_cannot_be_is_refused(query):
    with pytest.raises(InvalidFieldsError):
        parse_input(UsageQuery, query)

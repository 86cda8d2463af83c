"""What keeps a registry with a long history quick gives the same answers as reading it all."""

import asyncio
import csv
import io
from collections import Counter
from datetime import UTC, datetime, timedelta
from itertools import product
from types import SimpleNamespace

import pytest
from sqlalchemy import event, func, select, text

from tests import old_registries
from tests.registries import cast, deploy_in, finish, series
from tryout.clients.airflow_api import new_run
from tryout.domain import curvature
from tryout.domain.errors import ConflictError, InvalidFieldsError, NotFoundError
from tryout.domain.leaderboard import View, arrange, as_csv, csv_in_pieces
from tryout.domain.lifecycle import Stage, Status
from tryout.domain.listing import Search, Selection
from tryout.domain.measurement import Kind
from tryout.domain.profile import Sweep, summarize
from tryout.domain.submission import Blend, Submission
from tryout.domain.usage import Counts
from tryout.domain.votes import Exchange, Voiding
from tryout.registry import (
    arena_totals,
    attempts,
    entries,
    gauges,
    idempotency,
    labels,
    leaderboard,
    leases,
    measurements,
    peers,
    ratings,
    records,
    recount,
    submission_log,
    submissions,
    teardowns,
    usage,
    vote_writer,
    votes,
)
from tryout.registry.database import Registry
from tryout.registry.tables import AttemptRow, IdempotencyKeyRow, LeaseRow, NeedRow, StageRow, SubmissionRow
from tryout.registry.usage_report import gpu_seconds
from tryout.settings import Settings
from tryout.web.lookups import Lookups
from tryout.workflows import ranking

EXCHANGE = Exchange(prompt=[{"role": "user", "content": "Hi"}], left="Left", right="Right")


@pytest.fixture
def old(registry_url):
    """Sixty models from before the upgrade, and after it a blend, a newcomer and one with few votes."""
    old_registries.fill(registry_url, 60, votes_kept=0)
    registry = Registry(registry_url)
    blend = deploy_in(registry, Blend(submissions=["tuned-58_v1", "tuned-59_v1"]))
    _, barely_seen = (
        deploy_in(registry),
        deploy_in(registry, Submission(model_repo="t/m", display_name="Été")),
    )
    cast(registry, series(blend, "tuned-59_v1", 30, 20) + series(barely_seen, blend, 2, 1))
    return registry


def ids(rows):
    return [row.submission_id for row in rows]


def test_every_view_is_what_the_whole_list_gives(old, monkeypatch):
    monkeypatch.setattr(ratings, "_SEATS_A_READ", 7)
    monkeypatch.setattr(ratings, "_PAIRS_A_READ", 100)
    monkeypatch.setattr(ranking, "ROWS_AT_ONCE", 40)
    for module in (labels, leaderboard):  # so that some filters leave many, and most ranks are counted
        monkeypatch.setattr(module, "FEW", 15)
    ranking.update_ratings(old)
    filters = [{}, {"status": "deployed"}, {"status": "inactive", "label": ["sweep=1"]}, {"owner": "user-3"}]
    filters += [{"ranking_group": "blended"}, {"display_name": "TUNED-1"}]
    filters += [{"status": "inactive"}, {"status": "inactive", "display_name": "tuned"}]
    sorts = [
        "rating",
        "num_battles",
        "win_ratio",
        "throughput_per_gpu",
        "parameters",
        "display_name",
        "status",
    ]
    views = [View(**given, reverse=reverse) for given, reverse in product(filters, (False, True))]
    views += [View(sort=sort, reverse=sort < "p") for sort in [*sorts, "judge_rating", "scores.none"]]
    whole = arena_totals.leaderboard(old, None)
    for view in views:
        ranked = arena_totals.leaderboard(old, view.status, view) if view.sort == "rank" else whole
        expected = arrange(ranked, view)
        assert ranking.current_leaderboard(old, view) == expected, view
        for offset in (5, 61):
            page = view.model_copy(update={"offset": offset, "limit": 4})
            assert [
                row for rows in ranking.rows_in_pieces(old, page, ranking.seats_of(old, page)) for row in rows
            ] == page.page(expected)
    expected = arrange(whole, View())
    assert 1 < sum(row.on_frontier for row in expected) < 20

    page = ranking.leaderboard_page(old, View(), 5)
    assert (page.rows, page.has_more, page.total) == (expected[:5], True, 63)
    assert [(row.display_name, row.on_frontier) for row in page.points] == [
        (row.display_name, row.on_frontier) for row in expected if row.throughput_per_gpu
    ]
    in_pieces = "".join(csv_in_pieces([expected[:9], expected[9:]], ranking.column_examples(old, range(63))))
    assert in_pieces == as_csv(expected)
    unlabelled = ranking.column_examples(old, [60, 61, 62])
    assert "labels.sweep" not in as_csv(unlabelled)
    assert "labels.sweep" in next(csv.reader(io.StringIO(in_pieces)))
    assert ids(records.page_of_records(old, Selection(label=["sweep=1"], limit=2))) == [
        "tuned-20_v1",
        "tuned-21_v1",
    ]

    monkeypatch.setattr(leaderboard, "_SMALL", 0)  # equal values may now come in another order
    for view in (View(sort=sort) for sort in ("num_battles", "parameters", "status")):
        found, expected = ranking.current_leaderboard(old, view), arrange(whole, view)
        assert [row.value_of(view.sort) for row in found] == [row.value_of(view.sort) for row in expected]

    run = measurements.begin(old, "t-m_v1", Kind.PROFILE, new_run("profile_model", "author"))
    ranking.catch_up(old)
    fastest = summarize("m", Sweep(), [], "finished", True, 1).model_copy(update={"throughput_at_target": 99})
    measurements.mark_done(old, run, fastest)
    assert ids(ranking.current_leaderboard(old, View(sort="throughput_per_gpu")))[0] == "t-m_v1"


def test_the_running_sums_are_those_of_all_rows_and_are_put_right_if_not(old):
    submissions.deactivate(old, "tuned-50_v1", "admin", "It lost.")
    leases.release(old, leases.ended(old))
    finish(old, submissions.redeploy(old, "tuned-3_v1", new_run("d", "author"), "It is back."))
    for _ in range(2):
        usage.note_requests(old, {"tuned-3_v1": Counts(3, 2**33, 40)})
    everyone, seen = records.list_records(old), gauges.read_gauges(old)
    assert seen.by_status == Counter(record.status for record in everyone)
    assert set(records.owners(old)) == {record.developer_uid for record in everyone}
    for stage, times in gauges.read_stage_times(old).items():
        seconds = seen.stage_seconds.pop(stage)
        assert times.seconds == pytest.approx(sum(seconds))
        assert times.within == {bound: sum(one <= bound for one in seconds) for bound in times.within}
    assert not seen.stage_seconds
    by_owner, by_submission, _ = gauges.read_usage_totals(old)
    with old.reading() as session:
        for owner in ("user-10", "user-11"):  # one's lease has just ended, and the other's goes on
            held = gpu_seconds(
                session, datetime.fromtimestamp(0, UTC), datetime.now(UTC), LeaseRow.owner == owner
            )
            assert by_owner.gpu_seconds[owner] == pytest.approx(sum(held.values()), abs=60)
        tokens = session.scalar(text("SELECT sum(prompt_tokens) FROM usage_days"))
    assert sum(by_owner.counts["prompt_tokens", "routes"].values()) == tokens
    assert by_submission.counts["prompt_tokens", "routes"]["tuned-3_v1"] > 2**34

    def sums():
        with old.reading() as session:
            rows = session.execute(text("SELECT name, key, value FROM sums WHERE name != 'recounted'"))
            return {(name, key): value for name, key, value in rows}

    right = sums()
    recount.recount_if_due(old)
    assert sums() == right
    with old.writing() as session:  # as if an older release had written
        session.execute(text("UPDATE sums SET value = -2 WHERE name != 'recounted'"))
        session.execute(text("DELETE FROM sums WHERE key = 'user-11'"))
    assert gauges.read_usage_totals(old)[0].gpu_seconds["user-11"] > 0
    recount.recount_if_due(old)
    assert sums() == pytest.approx(right, abs=0.5)


def test_the_leaderboards_filters_follow_each_change_and_are_put_right_if_not(old, monkeypatch):
    def found():
        views = View(status="deployed"), View(status="inactive"), View(owner="author")
        return [set(ids(ranking.current_leaderboard(old, view))) for view in views]

    submissions.deactivate(old, "tuned-50_v1", "admin", "It lost.")
    submissions.deactivate(old, "tuned-7_v1", "admin", "It need not wake.")  # only its flag changes
    finish(old, submissions.redeploy(old, "tuned-3_v1", new_run("d", "author"), "It is back."))
    deployed, inactive, own = right = found()
    assert ("tuned-3_v1" in deployed, {"tuned-50_v1", "tuned-7_v1"} <= inactive - deployed) == (True, True)
    assert len(own) == 3
    monkeypatch.setattr(labels, "FEW", 0)  # the copies decide from here on
    assert found() == right
    with old.writing() as session:  # as if an older release had written
        session.execute(text("UPDATE standings SET status = 'deployed', owner = NULL WHERE seat % 2 = 0"))
    assert found() != right
    recount.recount_if_due(old)
    assert found() == right


def test_the_newest_that_serve_or_sleep_are_offered(old, monkeypatch):
    reached = [one.submission_id for one in records.list_records(old) if one.may_serve][::-1]
    assert ids(peers.newest_peers(old, 15)) == reached[:15]
    assert reached[13:15] == ["tuned-47_v1", "tuned-37_v1"]
    monkeypatch.setattr(entries, "MOST_AT_ONCE", 15)
    assert entries.able_to_judge(old) == reached[:15]
    found, has_more = entries.able_to_answer(old, Search(), "none", also=["tuned-7_v1", "tuned-8_v1"])
    assert (set(ids(found)), has_more) == ({"tuned-7_v1", *reached[:14]}, True)


def test_a_submission_is_read_and_changed_without_its_earlier_attempts(registry, deploy):
    def bring_back():
        submissions.deactivate(registry, name, "admin", "It lost.")
        attempt = submissions.redeploy(registry, name, new_run("d", "author"), "It is back.")
        attempts.enter_stage(registry, attempt, Stage.DEPLOY, "apply_service")
        attempts.note_error(registry, attempt, "apply_service", "Not yet.")
        finish(registry, attempt)

    def note(row, _context):
        loaded.add(row.number if isinstance(row, AttemptRow) else row.attempt)

    name, loaded = deploy(), set()
    for _ in range(3):
        bring_back()
    for table in (AttemptRow, StageRow):
        event.listen(table, "load", note)
    try:
        bring_back()
        found = records.get_record(registry, name), *records.list_records(registry)
        lines = submission_log.read(registry, name, first_attempt=5)
    finally:
        for table in (AttemptRow, StageRow):
            event.remove(table, "load", note)
    assert ([(one.attempt, len(one.stages)) for one in found], loaded) == ([(5, 2)] * 2, {4, 5})
    assert lines == [line for line in submission_log.read(registry, name) if line.attempt == 5]
    assert f"began, in the run {found[0].run_id} of d" in [line.text for line in lines]


def test_what_is_torn_down_needs_nothing(registry, deploy):
    members = [deploy(), deploy()]
    gone, kept = deploy(Blend(submissions=members)), deploy(Blend(submissions=members))
    teardowns.begin_teardown(registry, gone, "admin", "No longer wanted.")
    teardowns.finish_teardown(registry, gone, "admin")
    with registry.reading() as session:
        assert set(session.scalars(select(NeedRow.submission_id))) == {kept}
    assert records.get_record(registry, gone).submissions == members
    assert records.get_record(registry, members[0]).needed_by == [kept]


def test_a_nul_in_one_field_of_a_document_keeps_no_other_from_being_read(registry, deploy):
    name = deploy(Submission(model_repo="t/m", display_name=(shown := r"a\u0000 \\u0000")))
    with registry.writing() as session:
        row = session.get_one(SubmissionRow, name)
        row.request, row.model = row.request | {"note": "a\\\0b"}, row.model | {"note": "\0"}
    assert peers.newest_peers(registry, 1) == [peers.Peer(name, shown, False)]
    with registry.reading() as session:
        assert session.scalar(select(SubmissionRow.request["note"].as_string())) == "a\\\ufffdb"


def test_only_so_many_sleepers_are_read_and_each_has_its_chance(old, monkeypatch):
    def line():
        return [name for piece in records.sleepers_in_line(old, 1) for name in ids(piece)]

    assert line() == (everyone := [f"tuned-{seat}_v1" for seat in range(7, 50, 10)])
    monkeypatch.setattr(records, "_MOST_IN_LINE", 3)
    monkeypatch.setattr(records.random, "randint", min)
    first = line()
    monkeypatch.setattr(records.random, "randint", max)
    assert (len(first), {*first, *line()}) == (3, set(everyone))


def test_a_large_arena_is_fitted_by_a_run_and_a_small_one_by_the_request(registry, deploy, monkeypatch):
    pair, hasty = (deploy(), deploy()), Settings(rating_lag_seconds=1e-6)
    cast(registry, series(*pair, 60, 40))
    assert not ranking.is_refit_due(registry, hasty)
    assert ids(ranking.current_leaderboard(registry, View())) == list(pair)
    fitted = arena_totals.rated_at(registry)
    monkeypatch.setattr(arena_totals, "MOST_MODELS_IN_A_REQUEST", 1)
    assert not ranking.is_refit_due(registry, hasty)
    cast(registry, series(*pair, 0, 100))
    assert [
        (row.submission_id, row.num_battles) for row in ranking.current_leaderboard(registry, View())
    ] == [(model, 200) for model in pair]
    assert [ranking.is_refit_due(registry, settings) for settings in (Settings(), hasty)] == [False, True]
    ranking.update_ratings(registry)
    assert ids(ranking.current_leaderboard(registry, View())) == list(pair[::-1])
    assert (arena_totals.rated_at(registry) > fitted, ranking.is_refit_due(registry, hasty)) == (True, False)


def test_where_intervals_are_estimated_only_those_of_models_that_serve_are_solved_for(old, monkeypatch):
    def margins():
        with old.writing() as session:
            session.execute(text("UPDATE standings SET rating = NULL, provisional = true"))
        ranking.update_ratings(old)
        rows = [row for row in arena_totals.leaderboard(old, None) if row.rating is not None]
        return {row.submission_id: row.rating_upper - row.rating for row in rows}

    exact, serving = margins(), records.ids_with_status(old, Status.DEPLOYED)
    for name, value in {"_NARROW": 1, "_EXACT_WORK": 0, "_VARIANCE_ERROR": 0}.items():
        monkeypatch.setattr(curvature, name, value)
    found = margins()
    assert found == pytest.approx(exact, rel=0.3)
    solved = {name for name in found if found[name] == pytest.approx(exact[name], rel=1e-4)}
    assert solved == serving & found.keys()


def test_a_voiding_that_breaks_off_is_finished_by_the_next(registry, deploy, monkeypatch):
    pair, add_up, turns = (deploy(), deploy()), votes._add_up, iter([True, True])
    cast(registry, series(*pair, 3, 3), "march", voter_id="person")
    cast(registry, series(*pair, 10, 0), "march", voter_id="bot")
    monkeypatch.setattr(votes, "_VOIDED_A_TURN", 4)
    with monkeypatch.context() as patch:
        patch.setattr(votes, "_add_up", lambda *given: add_up(*given) if next(turns, False) else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            votes.void(registry, Voiding(import_id="march", voter_id="bot"), "admin")
    assert records.get_record(registry, pair[0]).num_battles == 10
    assert votes.void(registry, Voiding(import_id="march", voter_id="bot"), "admin") == 4
    assert records.get_record(registry, pair[0]).win_ratio == 0.5


def test_votes_that_are_committed_together_each_get_their_own_answer(registry, deploy, monkeypatch):
    monkeypatch.setattr(vote_writer, "_IDLE_SECONDS", 0.01)
    pair, writer = (deploy(), deploy()), vote_writer.VoteWriter(registry)
    first, second = (votes.Opening("app", None, pair, EXCHANGE) for _ in range(2))
    assert writer.submit(first).result() is None
    entries = [votes.Choice(first.battle_id, client, "left") for client in ("other", "app", "app")]
    outcomes = votes.write(registry, [*entries, second])
    assert [type(outcome).__name__ for outcome in outcomes] == [
        "NotFoundError",
        "Verdict",
        "ConflictError",
        "NoneType",
    ]

    choice = votes.Choice(second.battle_id, "app", "tie")
    with registry.writing():  # they pile up behind it, along with one that the database refuses
        futures = [writer.submit(entry) for entry in (entries[0], second, choice, choice)]
    errors = [future.exception() for future in futures]
    assert [type(error) for error in errors[::3]] == [NotFoundError, ConflictError]
    assert ("refused a query" in str(errors[1]), futures[2].result().left) == (True, pair[0])
    assert records.get_record(registry, pair[0]).num_wins == 1.5


def test_an_old_key_is_free_for_other_fields_and_still_gives_its_submission(registry):
    def send(fields):
        claim, run = idempotency.Claim("author", "nightly", fields), new_run("submit_model", "author")
        return idempotency.create_once(registry, Submission(model_repo="t/m"), run, claim)

    assert send("Monday's") == ("t-m_v1", True)
    idempotency.expire(registry, timedelta(hours=1))
    with pytest.raises(InvalidFieldsError, match="had other fields"):
        send("Tuesday's")
    idempotency.expire(registry, timedelta(0))
    with registry.reading() as session:
        assert session.scalar(select(func.count()).select_from(IdempotencyKeyRow)) == 0
    assert [send(day) for day in ("Tuesday's", "Monday's", "Tuesday's")] == [
        ("t-m_v2", True),
        ("t-m_v1", False),
        ("t-m_v2", False),
    ]


def test_only_the_newest_sleepers_are_listed_but_each_is_found(old, monkeypatch):
    async def ask():
        lookups = Lookups(SimpleNamespace(registry=old, settings=Settings()))
        with pytest.raises(NotFoundError, match="No deployed submission"):
            await lookups.model("tuned-8_v1")  # inactive, and not asleep
        return await lookups.models(), await lookups.model("tuned-7_v1")

    monkeypatch.setattr(records, "_MOST_SLEEPERS", 2)
    listed, oldest = asyncio.run(ask())
    assert [name for name, record in listed.items() if record.asleep] == ["tuned-37_v1", "tuned-47_v1"]
    assert set(listed) > records.ids_with_status(old, "deployed")
    assert oldest.asleep

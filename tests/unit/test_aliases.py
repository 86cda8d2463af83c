"""Aliases on a real registry: their moves, and what they keep from being taken away."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from functools import partial
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sqlalchemy import select

from tests.registries import cast, finish, series
from tests.webhook_receiver import SECRET, running_receiver
from tryout.clients.airflow_api import new_run
from tryout.clients.cluster import SERVICE, Workload
from tryout.domain import names
from tryout.domain.aliases import Promotion, is_alias_name
from tryout.domain.capacity import Limits
from tryout.domain.errors import (
    ConflictError,
    ForbiddenError,
    InvalidFieldsError,
    NotFoundError,
    RefusedError,
)
from tryout.domain.lifecycle import REDEPLOY_DAG, RunState
from tryout.domain.names import Attempt
from tryout.domain.service_keys import KeyRequest
from tryout.domain.submission import Blend, Submission
from tryout.reconcile import orphans, retention
from tryout.reconcile.drift import Drift
from tryout.reconcile.run import ReconcileRun
from tryout.registry import (
    alias_holds,
    aliases,
    attempts,
    leases,
    measurements,
    service_keys,
    submissions,
    teardowns,
)
from tryout.registry.desired_state import read_desired_state
from tryout.registry.ratings import refit
from tryout.registry.records import get_record
from tryout.registry.tables import AliasMoveRow, now
from tryout.services import Job, Services
from tryout.settings import Settings
from tryout.workflows import deactivate, draining, register, teardown
from tryout.workflows.publish import send_webhooks
from tryout.workflows.retire import free_retired_gpus, retire

ADMINS = ("admin",)


@pytest.fixture(autouse=True)
def _long_quiet_time(monkeypatch):
    monkeypatch.setattr(draining, "QUIET_TIME", timedelta(minutes=20))


@pytest.fixture
def promote(registry):
    def promote(submission_id, alias="prod", actor="app-owner", force=False):
        promotion = Promotion(submission_id=submission_id, force=force)
        return aliases.promote(registry, alias, promotion, actor, ADMINS)

    return promote


@pytest.fixture
def roll_back(registry):
    def roll_back(actor="app-owner"):
        return aliases.roll_back(registry, "prod", actor, ADMINS, partial(new_run, REDEPLOY_DAG, actor))

    return roll_back


@pytest.fixture
def moved(deploy, promote):
    """The submission that prod has just left, and its target."""
    return [promote(deploy()).submission_id for _ in range(2)]


@pytest.fixture
def services(registry):
    """The cluster notes whose workloads it was asked to delete."""
    deleted = []

    def delete_workloads(labels):
        deleted.append(labels[names.SUBMISSION_LABEL])
        return []

    cluster = SimpleNamespace(delete_workloads=delete_workloads, workloads=lambda _: [], deleted=deleted)
    return Services(Settings(), registry, SimpleNamespace(), cluster, None)


def let_pass(registry, **span):
    with registry.writing() as session:
        for move in session.scalars(select(AliasMoveRow)):
            move.at, move.in_use_at = move.at - timedelta(**span), move.in_use_at - timedelta(**span)


def target(registry):
    return get_record(registry, "prod").submission_id


def moves(registry):
    return [(m.action, m.previous_id, m.submission_id, m.actor) for m in aliases.history(registry, "prod")]


def job_of(services, attempt):
    return Job(services, attempt, get_record(services.registry, attempt.submission_id))


@settings(derandomize=True)
@given(st.text(min_size=1, max_size=80), st.integers(1, 10**6))
def test_no_id_can_be_an_alias(model_name, version):
    assert not is_alias_name(names.submission_id(model_name, version))
    assert not is_alias_name(names.dated_id("blend", date.fromordinal(version)))


def test_a_bad_name_or_target_makes_nothing(registry, deploy, submit, promote):
    model = deploy()
    for name in ("t-m_v2", "random", "Prod", "1st", "a/b", "prod\n", "x" * 65, ""):
        with pytest.raises(RefusedError, match="cannot be an alias"):
            promote(model, name)
    with pytest.raises(ConflictError, match="is pending"):
        promote(submit().submission_id)
    with pytest.raises(NotFoundError, match="no such alias"):
        promote("staging")
    assert aliases.list_aliases(registry) == []


def test_each_move_is_kept_and_outlives_the_alias(registry, moved, promote, roll_back):
    old, new = moved
    assert promote(new).previous_id == old, "promoting the target again is no move"
    assert (roll_back("admin")[1], target(registry)) == ({}, old)
    roll_back()
    aliases.remove(registry, "prod", "app-owner", ADMINS)
    assert moves(registry) == [
        ("promoted", None, old, "app-owner"),
        ("promoted", old, new, "app-owner"),
        ("rolled_back", new, old, "admin"),
        ("rolled_back", old, new, "app-owner"),
        ("removed", new, None, "app-owner"),
    ]
    with pytest.raises(NotFoundError):
        target(registry)
    assert promote(old, actor="other").owner == "other"
    with pytest.raises(ConflictError, match="no previous target"):
        roll_back("other")


def test_moves_at_once_form_one_chain(registry, deploy, promote):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(promote, [deploy() for _ in range(4)]))
    _, lefts, targets, _ = zip(*moves(registry), strict=True)
    assert (*lefts, target(registry)) == (None, *targets)


def test_only_its_owner_and_admins_change_it(registry, moved, promote, roll_back):
    for change in (
        partial(promote, moved[0], actor="author"),
        partial(roll_back, "author"),
        partial(aliases.forget_previous, registry, "prod", "author", ADMINS),
        partial(aliases.remove, registry, "prod", "author", ADMINS),
    ):
        with pytest.raises(ForbiddenError, match="The alias prod belongs to app-owner"):
            change()
    assert promote(moved[0], actor="admin").owner == "app-owner"


def test_a_removed_name_that_a_key_still_reaches_is_not_up_for_grabs(registry, moved, promote):
    with pytest.raises(NotFoundError, match="no alias 'prdo'"):
        service_keys.create(registry, KeyRequest(name="app", aliases=["prdo"]), "admin")
    service_keys.create(registry, KeyRequest(name="app", aliases=["prod"]), "admin")
    aliases.remove(registry, "prod", "admin", ADMINS)
    with pytest.raises(ForbiddenError, match="belonged to app-owner"):
        promote(moved[0], actor="other")
    assert promote(moved[0]).owner == "app-owner"


def test_it_takes_no_other_kind_of_model_and_a_silent_one_only_by_force(
    registry, moved, deploy, promote, roll_back
):
    with pytest.raises(ConflictError, match="is a reward model"):
        promote(deploy(route="classify"), force=True)
    submissions.set_unavailable(registry, Attempt(registry.installation, moved[0], 1), "It is not ready.")
    with pytest.raises(ConflictError, match=r"It is not ready\. To promote it anyway"):
        promote(moved[0])
    with pytest.raises(ConflictError, match=f"tryout promote {moved[0]} prod --force"):
        roll_back()
    assert promote(moved[0], force=True).submission_id == moved[0]


def test_a_submission_gets_the_id_that_an_alias_has_at_that_moment(services, moved, deploy, promote):
    (old, new), reward = moved, promote(deploy(route="classify"), "picker").submission_id
    services.store.client = None
    blend = register.check_fields(services, "blend", {"submissions": [old, "prod"], "reward_model": "picker"})
    assert (blend.submissions, blend.reward_model) == ([old, new], reward)
    best = {"model_repo": "t/m", "generation_params": {"best_of": 2}, "reward_model": "picker"}
    assert register.check_fields(services, "model", best).reward_model == reward
    with pytest.raises(InvalidFieldsError, match="Name each member once"):
        register.check_fields(services, "blend", {"submissions": [new, "prod"]})
    with pytest.raises(InvalidFieldsError, match="prod is an alias, which moves"):
        cast(services.registry, [(old, "prod", "left")])


def test_a_measuring_run_stays_with_the_target_that_it_began_on(registry, moved, promote):
    begun = measurements.begin(registry, "prod", "safety", run := new_run("score_safety", "author"))
    promote(moved[0])
    assert measurements.find(registry, "safety", run) == begun
    assert begun.attempt.submission_id == moved[1]


def test_its_target_keeps_serving_and_the_previous_one_keeps_its_files(registry, moved):
    old, new = moved
    for take_away in (submissions.deactivate, teardowns.begin_teardown):
        for name in (new, "prod"):
            with pytest.raises(ConflictError, match=f"{new} must keep serving for the alias prod"):
                take_away(registry, name, "admin", "")
    submissions.deactivate(registry, old, "admin", "")
    with pytest.raises(ConflictError, match="kept for a rollback of the alias prod"):
        teardowns.begin_teardown(registry, old, "admin", "")
    teardowns.expire(registry, old, now(), "reconcile", "")
    assert (get_record(registry, old).status, get_record(registry, old).kept_for) == ("inactive", ["prod"])
    aliases.forget_previous(registry, "prod", "app-owner", ADMINS)
    teardowns.expire(registry, old, now(), "reconcile", "")
    assert get_record(registry, old).status == "tearing_down"


def test_a_loser_is_retired_only_once_it_has_been_left_for_a_while(registry, deploy, promote):
    first, second, loser = deploy(), deploy(), promote(deploy()).submission_id
    cast(registry, series(first, second, 110, 90) + series(second, loser, 190, 10))
    refit(registry)
    policy = Settings(retire_top_k=2, retire_min_battles=100)
    assert retire(registry, policy, "retire_models", False) == []
    promote(first)
    assert retire(registry, policy, "retire_models", False) == []
    let_pass(registry, hours=2)
    assert retire(registry, policy, "retire_models", False) == [loser]


def test_nor_does_it_make_room_before_that(registry, submit, promote):
    registry.limits, policy = Limits(2, 2), Settings(retire_min_battles=10, retire_top_k=1, sleep=False)
    asking = [submit() for _ in range(3)]
    for attempt in asking:
        leases.request(registry, attempt, 1)
    leases.advance(registry)
    weaker, stronger = (finish(registry, attempt) for attempt in asking[:2])
    cast(registry, series(stronger, weaker, 15, 5))
    refit(registry)
    promote(weaker)
    assert retire(registry, policy, "retire_models", dry_run=True) == []
    promote(stronger)
    assert retire(registry, policy, "retire_models", False) == []
    let_pass(registry, hours=2)
    assert retire(registry, policy, "retire_models", False) == [weaker]


def test_the_scheduled_clean_up_leaves_a_service_that_was_just_left(
    services, registry, moved, deploy, promote
):
    (leaving, kept), cluster = moved, services.cluster
    promote(deploy())
    submissions.deactivate(registry, kept, "admin", "")
    teardowns.begin_teardown(registry, leaving, "admin", "")
    labels = Attempt(registry.installation, kept, 1).labels
    service = Workload(SERVICE, "old", "uid", labels, now() - timedelta(days=1), False)
    cluster.workloads = lambda _: [service]
    hasty = services.settings.model_copy(update={"inactive_retention_hours": 0})

    def clean_up():
        free_retired_gpus(services)
        dry = Services(hasty, registry, None, cluster, None)
        run = ReconcileRun(dry, new_run("reconcile", "admin"), lambda *_: RunState.GONE, dry_run=True)
        drift = Drift(read_desired_state(registry), True, orphans=[service])
        orphans.remove_orphaned_workloads(run, drift)
        retention.expire_submissions(run, drift)
        retention.finish_teardowns(run, drift)
        return [(finding.problem, finding.outcome) for finding in run.findings]

    assert (clean_up(), cluster.deleted) == ([("orphan", "left")], [])
    let_pass(registry, hours=2)
    assert clean_up() == [("orphan", "would mend"), ("unfinished teardown", "would mend")]
    assert cluster.deleted == [kept]


@pytest.mark.parametrize("is_teardown", [False, True])
def test_a_deletion_waits_while_requests_are_reported_but_not_for_ever(
    services, registry, moved, monkeypatch, is_teardown
):
    old, pauses = moved[0], []

    def pause(_):
        pauses.append(list(services.cluster.deleted))
        let_pass(registry, minutes=25)
        alias_holds.note_use(registry, [("prod", old), ("prod", moved[1])])

    monkeypatch.setattr(draining, "sleep", pause)
    submissions.deactivate(registry, old, "admin", "")
    assert not draining.has_drained(services, old)
    if is_teardown:
        teardown.delete_service(services, get_record(registry, old))
    else:
        deactivate.free_gpus(services, old)
    assert (pauses, services.cluster.deleted) == ([[], [], []], [old]), "the third report came after an hour"


def test_a_rollback_redeploys_a_blend_with_its_members_whoever_owns_them(
    services, registry, deploy, promote, roll_back
):
    members = [deploy(), deploy()]
    blend, new = (promote(one).submission_id for one in (deploy(Blend(submissions=members)), deploy()))
    for name in (blend, members[0]):
        submissions.deactivate(registry, name, "author", "")
    assert draining.draining(registry) == {blend, *members}
    with pytest.raises(ConflictError, match="kept for a rollback"):
        teardowns.begin_teardown(registry, members[0], "author", "")
    registry.limits = Limits(8, 8, pending=0)

    alias, runs = roll_back()
    member, whole = runs
    assert (alias.rollback_by, member.submission_id, whole.submission_id) == ("app-owner", members[0], blend)
    assert roll_back()[1] == {}, "asking again starts nothing"
    for attempt, run in runs.items():
        deactivate.redeploy(services, attempt.submission_id, run, None)
    assert not deactivate.clear_the_way(job_of(services, member)), "its old service may still be answering"
    let_pass(registry, hours=2)
    assert [deactivate.clear_the_way(job_of(services, attempt)) for attempt in runs] == [True, False]
    finish(registry, member)
    assert (deactivate.clear_the_way(job_of(services, whole)), target(registry)) == (True, new)
    finish(registry, whole)
    assert (target(registry), moves(registry)[-1]) == (blend, ("rolled_back", new, blend, "app-owner"))


def test_a_rollback_that_fails_moves_nothing_and_can_be_asked_for_again(
    services, registry, deploy, promote, roll_back
):
    reward = deploy(route="classify")
    best = deploy(Submission(model_repo="t/best", generation_params={"best_of": 2}, reward_model=reward))
    old, new = (promote(one).submission_id for one in (best, deploy()))
    for name in (old, reward):
        submissions.deactivate(registry, name, "author", "")
    let_pass(registry, hours=2)
    needed, needing = roll_back()[1]
    attempts.mark_failed(registry, needed, "Its node is gone.")
    with pytest.raises(ConflictError, match=f"It needs {reward}, which is failed"):
        deactivate.clear_the_way(job_of(services, needing))
    attempts.mark_failed(registry, needing, "It needs another.")
    assert (target(registry), aliases.get_alias(registry, "prod").rollback_by) == (new, None)
    for attempt in roll_back()[1]:
        finish(registry, attempt)
    assert target(registry) == old


def test_a_promotion_calls_a_waiting_rollback_off(registry, moved, promote, roll_back):
    submissions.deactivate(registry, moved[0], "author", "")
    (attempt,) = roll_back()[1]
    promote(moved[1])
    finish(registry, attempt)
    assert target(registry) == moved[1]


def test_webhooks_hear_of_moves_and_one_that_refuses_them_still_hears_of_statuses(registry, moved, deploy):
    with running_receiver() as new, running_receiver() as old:
        old.refused = "alias."
        both = Settings(webhook_urls=[new.url, old.url], webhook_secret=SECRET)
        (problem,) = send_webhooks(registry, both)
        later = deploy()
        send_webhooks(registry, both)
        assert "for aliases did not take event" in problem
        assert old.statuses_of(later) == new.statuses_of(later) == ["pending", "deployed"]
        old.refused = None
        assert send_webhooks(registry, both, retry_now=True) == []
    for receiver in (new, old):
        told = [event["data"] for event in receiver.taken if event["type"] == "alias.promoted"]
        assert told == [move.model_dump(mode="json") for move in aliases.history(registry, "prod")]
    assert not told[0].keys() & {"status", "sequence"}


def test_a_new_receiver_that_is_down_for_hours_loses_no_move(registry, moved):
    with running_receiver() as receiver:
        hooked, receiver.status = Settings(webhook_urls=[receiver.url], webhook_secret=SECRET), 503
        assert send_webhooks(registry, hooked)
        let_pass(registry, hours=2)
        receiver.status = 204
        send_webhooks(registry, hooked, retry_now=True)
    assert [e["data"]["submission_id"] for e in receiver.taken if e["type"] == "alias.promoted"] == moved

from datetime import timedelta

import pytest
from sqlalchemy import select, update

from tests.registries import finish
from tests.webhook_receiver import SECRET, running_receiver
from tryout.clients.airflow_api import new_run
from tryout.registry import outbox, sleep, submissions
from tryout.registry.records import get_record
from tryout.registry.rows import set_asleep, submission_row
from tryout.registry.tables import EventRow, NoticeRow, RefusedEventRow, SubscriberRow, now
from tryout.settings import Settings
from tryout.workflows.publish import ASSETS, drop_delivered_events, send_webhooks, work_waiting


@pytest.fixture
def receiver():
    with running_receiver() as receiver:
        yield receiver


def settings_for(*receivers, secret=SECRET):
    return Settings(webhook_urls=[receiver.url for receiver in receivers], webhook_secret=secret)


def age_events(registry, **age):
    with registry.writing() as session:
        session.execute(update(EventRow).values(at=now() - timedelta(**age)))


def test_each_event_arrives_once_signed_and_in_order(registry, deploy, receiver):
    first = deploy()
    assert send_webhooks(registry, settings_for(receiver)) == []
    second = deploy()
    assert send_webhooks(registry, settings_for(receiver)) == []
    assert [(event["type"], event["data"]["submission_id"]) for event in receiver.taken] == [
        (f"submission.{status}", name) for name in (first, second) for status in ("pending", "deployed")
    ]
    assert len(set(receiver.ids)) == 4


@pytest.mark.parametrize("status", [307, 400, 503])
def test_a_failing_address_holds_up_no_other_and_loses_nothing(registry, deploy, receiver, status):
    name = deploy()
    with running_receiver() as healthy:
        settings, receiver.status = settings_for(receiver, healthy), status
        for _ in range(2):
            (problem,) = send_webhooks(registry, settings)
            assert f"it answered {status}" in problem
            assert "token-in-the-path" not in problem
        assert healthy.statuses_of(name) == ["pending", "deployed"]
        assert (len(receiver.ids), len(set(receiver.ids))) == (6, 1), "every try has the event's one id"
        receiver.status = 200
        assert (send_webhooks(registry, settings), receiver.taken) == ([], []), "it is paused"
        with registry.reading() as session:
            assert f"it answered {status}" in session.scalars(select(NoticeRow.message)).one()
        send_webhooks(registry, settings, retry_now=True)
        assert receiver.statuses_of(name) == healthy.statuses_of(name) == ["pending", "deployed"]


def test_an_event_that_stays_refused_is_passed_over_alone(registry, deploy, receiver):
    name, receiver.status = deploy(), 400
    send_webhooks(registry, settings_for(receiver))
    age_events(registry, hours=73)
    assert "is passed over" in send_webhooks(registry, settings_for(receiver))[0]
    receiver.status = 200
    send_webhooks(registry, settings_for(receiver))
    assert receiver.statuses_of(name) == ["deployed"]


def test_a_new_address_gets_no_history(registry, deploy, receiver):
    deploy()
    age_events(registry, hours=2)
    fresh = deploy()
    send_webhooks(registry, settings_for(receiver))
    assert [event["data"]["submission_id"] for event in receiver.taken] == [fresh, fresh]


@pytest.mark.parametrize(
    "secret", [None, "whsec_c2hvcnQ=", "not base64, though it is long enough to be", "é" * 40]
)
def test_with_a_poor_secret_the_events_wait(registry, deploy, receiver, secret):
    name = deploy()
    assert (
        "TRYOUT_WEBHOOK_SECRET must be" in send_webhooks(registry, settings_for(receiver, secret=secret))[0]
    )
    assert receiver.ids == []
    age_events(registry, hours=24)
    send_webhooks(registry, settings_for(receiver))
    assert receiver.statuses_of(name) == ["pending", "deployed"]


def end_pauses(registry):
    with registry.writing() as session:
        for table in (SubscriberRow, RefusedEventRow):
            session.execute(update(table).values(next_try_at=now()))


def notices(registry):
    with registry.reading() as session:
        return session.scalars(select(NoticeRow.message)).all()


@pytest.mark.parametrize("refusal", [422, 503])
def test_refused_events_hold_up_later_ones_for_two_runs_and_are_not_lost(registry, deploy, receiver, refusal):
    names, settings = [deploy(), deploy()], settings_for(receiver)
    receiver.refused, receiver.refusal = "submission.pending", refusal
    for _ in range(3):
        assert receiver.taken == []
        end_pauses(registry)
        (problem,) = send_webhooks(registry, settings)
    assert "later ones go on" in problem
    assert [receiver.statuses_of(name) for name in names] == [["deployed"]] * 2

    assert "So are 1 more" in send_webhooks(registry, settings)[0]
    submissions.deactivate(registry, names[0], "author", "Done.")
    receiver.refused = None
    assert send_webhooks(registry, settings) == []
    assert receiver.statuses_of(names[0]) == ["deployed", "inactive"], "the refused ones are paused, apart"
    assert len(notices(registry)) == 1

    end_pauses(registry)
    assert (send_webhooks(registry, settings), notices(registry)) == ([], [])
    assert [receiver.statuses_of(name)[-1] for name in names] == ["pending"] * 2
    assert len(receiver.taken) == 5


def test_a_new_event_does_not_wait_out_the_pause_of_a_refused_one(registry, submit, receiver):
    attempt, settings, receiver.refused = submit(), settings_for(receiver), "submission.pending"
    for _ in range(3):
        send_webhooks(registry, settings, retry_now=True)
    name = finish(registry, attempt)
    send_webhooks(registry, settings)
    assert receiver.statuses_of(name) == ["deployed"]

    age_events(registry, hours=73)
    assert "is passed over" in send_webhooks(registry, settings)[0]
    assert (send_webhooks(registry, settings, retry_now=True), notices(registry)) == ([], [])


def test_a_long_outage_keeps_the_order_and_is_not_sent_every_event(registry, deploy, receiver):
    names, receiver.status = [deploy() for _ in range(3)], 503
    for _ in range(3):
        send_webhooks(registry, settings_for(receiver), retry_now=True)
    assert len(set(receiver.ids)) == 3
    receiver.status = 204
    send_webhooks(registry, settings_for(receiver), retry_now=True)
    assert [event["data"]["submission_id"] for event in receiver.taken] == sorted(names * 2)


def test_there_is_work_only_while_a_run_would_do_something(registry, deploy, receiver):
    settings = settings_for(receiver)
    assert not work_waiting(registry, settings)
    deploy()
    outbox.advance(registry, ASSETS, outbox.unsent(registry, ASSETS)[-1].sequence)
    assert not work_waiting(registry, settings_for())

    receiver.status, seen = 500, []
    for _ in range(2):
        seen.append(work_waiting(registry, settings))
        send_webhooks(registry, settings)
    assert all(seen)
    assert seen[0] != seen[1], "or the watcher would take the run for dead"
    assert not work_waiting(registry, settings), "it is paused"
    assert work_waiting(registry, settings_for()), "the notice of an address that was removed must go"

    end_pauses(registry)
    assert work_waiting(registry, settings)
    receiver.status = 204
    send_webhooks(registry, settings)
    assert not work_waiting(registry, settings)


def test_old_wakes_go_once_everyone_has_heard_of_them_and_the_history_stays(registry, deploy, receiver):
    def sleep_and_wake():
        with registry.writing() as session:
            set_asleep(submission_row(session, name), True, "the queue", "Unused.")
        finish(registry, sleep.begin_wake(registry, new_run("wake_submission", "author"), name))

    name, settings = deploy(), settings_for(receiver)
    assert work_waiting(registry, settings)
    for _ in range(3):
        sleep_and_wake()
    submissions.deactivate(registry, name, "author", "Done.")
    finish(registry, submissions.redeploy(registry, name, new_run("redeploy_submission", "author"), "Again."))
    sleep_and_wake()
    outbox.advance(registry, ASSETS, outbox.unsent(registry, ASSETS)[-1].sequence)
    before = get_record(registry, name).events
    age_events(registry, days=89)
    assert drop_delivered_events(registry, settings_for()) == 0, "they are too young"
    age_events(registry, days=91)
    assert drop_delivered_events(registry, settings) == 0, "the webhook has not had them"

    send_webhooks(registry, settings)
    assert drop_delivered_events(registry, settings) == 6
    kept = [(event.attempt, event.status) for event in before if event.attempt not in (2, 3)]
    assert [(event.attempt, event.status) for event in get_record(registry, name).events] == kept

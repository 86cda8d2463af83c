import asyncio
from collections import Counter

import pytest
from aiohttp import web

from tests.known_server import running_known_server
from tryout.clients.inference import Endpoint, StatusError
from tryout.domain.errors import InferenceError, SupersededError
from tryout.domain.replies import Message, Reply
from tryout.domain.suites import Item
from tryout.domain.thinking import OutOfTokensError
from tryout.measuring.evaluation.answering import ServerDownError, answer_suite
from tryout.measuring.evaluation.standalone import answers_from

ITEMS = [Item(messages=[Message(role="user", content=str(number))]) for number in range(200)]


class Model:
    """`fault` gets an item's number and how often it has been asked, and gives an error, a reply or None."""

    def __init__(self, fault=lambda *_: None):
        self.fault, self.asked, self.kept, self.in_flight = fault, Counter(), {}, 0

    async def ask(self, _, item):
        self.asked[number := int(item.messages[0].content)] += 1
        found = self.fault(number, self.asked[number])
        await asyncio.sleep(0)
        if isinstance(found, Exception):
            raise found
        return found or Reply(str(number), "stop")

    def keep(self, answers):
        self.kept |= {answer.item: answer for answer in answers}

    def answer(self, **more):
        answer_suite(ITEMS, self.ask, self.keep, **more)
        return Counter(answer.ending for answer in self.kept.values())


def status(code):
    return StatusError(f"status {code}", code, b"")


def test_a_slow_item_holds_up_neither_the_others_nor_their_storing():
    model = Model()

    async def ask(http, item):
        while item is ITEMS[0] and len(model.kept) < len(ITEMS) - 1:
            await asyncio.sleep(0.001)
        return await model.ask(http, item)

    answer_suite(ITEMS, ask, model.keep, concurrency=2, patience=60)
    assert {number: answer.text for number, answer in model.kept.items()} == {n: str(n) for n in range(200)}


def test_what_may_pass_is_tried_again_and_the_rest_is_named():
    faults = {
        1: status(400),
        2: status(500),
        3: OutOfTokensError("thinking"),
        4: Reply("so far", "length"),
        5: Reply("", "content_filter"),
    }
    model = Model(
        lambda number, tries: InferenceError("reset") if number == 0 and tries < 3 else faults.get(number)
    )
    model.answer()
    assert [(model.asked[n], model.kept[n].ending) for n in range(6)] == [
        (3, "finished"),
        (1, "error"),
        (4, "error"),
        (1, "cut_off"),
        (1, "cut_off"),
        (1, "error"),
    ]


def test_a_server_that_turns_away_what_it_has_no_room_for_loses_no_item():
    model = Model()

    async def ask(http, item):
        if model.in_flight >= 2:
            raise status(503)
        model.in_flight += 1
        await asyncio.sleep(0)
        model.in_flight -= 1
        return await model.ask(http, item)

    answer_suite(ITEMS, ask, model.keep)
    assert Counter(answer.ending for answer in model.kept.values()) == {"finished": 200}


def test_it_gives_up_on_a_server_that_dies_and_resumes_where_it_stopped():
    model = Model(lambda *_: InferenceError("refused") if model.asked.total() > 50 else None)
    with pytest.raises(ServerDownError, match="refused"):
        model.answer(concurrency=4)
    done = {number for number, answer in model.kept.items() if answer.ending == "finished"}
    assert (len(done), len(model.asked) < 70) == (50, True)
    revived = Model()
    assert (revived.answer(done=done), done & set(revived.asked)) == ({"finished": 150}, set())


@pytest.mark.parametrize("bad", [range(60), range(100, 200)])
def test_a_run_of_bad_items_is_not_a_dead_server(bad):
    endings = Model(lambda number, _: status(400) if number in bad else None).answer(concurrency=4)
    assert endings == {"error": len(bad), "finished": 200 - len(bad)}


def test_nor_are_the_bad_items_that_an_earlier_run_left():
    model = Model(lambda number, _: status(400) if number >= 190 else None)
    assert model.answer(done=range(190)) == {"error": 10}


@pytest.mark.parametrize(("told", "ending", "waits"), [("90", "finished", [90]), ("86400", "error", [])])
def test_retry_after_is_waited_out_unless_it_is_for_hours(monkeypatch, told, ending, waits):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(int(seconds)) or sleep(0))
    with running_known_server() as server:
        server.answer = lambda _: (
            "Hi" if any(pauses) else web.Response(status=429, headers={"Retry-After": told})
        )
        answers = answers_from(Endpoint(server.url, "m"), ITEMS[:1], 1, 1, 60, print)
    assert (answers[0].ending, list(filter(None, pauses))) == (ending, waits)


def test_a_silent_server_is_given_up():
    with pytest.raises(ServerDownError, match="no reply at all"):
        answer_suite(ITEMS, lambda *_: asyncio.Event().wait(), print, patience=0.01)


def test_a_store_that_refuses_ends_the_asking():
    def keep(_):
        raise SupersededError("torn down")

    async def ask(_, item):
        return Reply("first") if item is ITEMS[0] else await asyncio.Event().wait()

    with pytest.raises(SupersededError):
        answer_suite(ITEMS, ask, keep)

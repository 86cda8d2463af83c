"""Stored replies and a judge with known answers, with no stack."""

import json

from tryout.clients.airflow_api import new_run
from tryout.domain.evaluation import score_of
from tryout.domain.replies import Message
from tryout.domain.suites import Answer, Item, Outcome
from tryout.registry import evaluation_requests, evaluations, suites


def add_open_suite(registry, name, prompts):
    items = [Item(messages=[Message(role="user", content=prompt)]) for prompt in prompts]
    return suites.add(registry, name, items, "author")


def store_replies(registry, suite, submission_id, texts):
    """As its evaluation would. None is a reply that was cut off."""
    wanted = evaluation_requests.Wanted(suite, None)
    _, runs = evaluation_requests.request(
        registry, submission_id, wanted, "author", lambda: new_run("evaluate_model", "author")
    )
    answers = [
        Answer(item=number, text=text or "", ending="cut_off" if text is None else "finished")
        for number, text in enumerate(texts)
    ]
    outcomes = [Outcome.OPEN] * len(answers)
    for run in runs:
        while work := evaluations.next_work(registry, run):
            evaluations.keep_answers(registry, work, answers)
            evaluations.keep_score(registry, work, score_of(outcomes), outcomes, len(answers))


def replies_shown(body):
    """The two that a request to the judge quotes, in its order."""
    lines = body["messages"][-1]["content"].split("\n")
    return [
        json.loads(line.partition(": ")[2]) for line in lines if line.startswith(("Reply A: ", "Reply B: "))
    ]


def prefer(merit):
    """A known server's `answer`, for a judge that takes the reply with the higher merit."""

    def answer(body):
        first, second = map(merit, replies_shown(body))
        return "A" if first > second else "B" if second > first else "tie"

    return answer

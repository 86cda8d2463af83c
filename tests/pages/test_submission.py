"""A submission's page. With no scheduler, a run stays queued until the test does its work."""

import io
import json
import re

import yaml
from playwright.sync_api import expect

from tests import record_states as states
from tests.browser import PHONE
from tests.pages.samples import MARKUP, long_name
from tests.registries import finish
from tryout.clients.airflow_api import new_run
from tryout.domain.actions import DAGS
from tryout.domain.lifecycle import SUBMIT_DAG
from tryout.domain.submission import Submission
from tryout.registry import submissions, wakes
from tryout.registry.records import get_record

API = "/tryout/api/v1/submissions"


def actions_on(page):
    return page.locator("#heading, #answers").locator("button, .button")


def test_only_actions_that_can_work_are_offered(visit, registry):
    members = [states.serving(registry, name) for name in ("member", "second")]
    states.blend_of(registry, *members)
    target = states.promoted(registry, states.serving(registry, "target"))
    upload = states.torn_down(registry, states.serving(registry, "up", model_repo=states.an_upload(registry)))
    edit, serving = "Edit name and labels", ["Safety", "Profile", "Promote", "Evaluate", "Resubmit"]
    tab = visit()
    for name, buttons, why in [
        (states.failed(registry, "typo", "author"), [edit, "Tear down", "Resubmit"], "The author must act"),
        (upload, [edit, "Reuse its fields"], "Its upload was deleted with it"),
        (target, [edit, *serving], "deactivated or torn down now. It must keep serving for the alias prod."),
        (members[0], [edit, *serving], "It must keep serving for blend_v1."),
    ]:
        page = tab.open(f"submissions/{name}")
        expect(actions_on(page)).to_have_text(buttons)
        expect(page.locator("#next")).to_contain_text(why)
    page = visit("reader").open(f"submissions/{target}")
    expect(page.locator("#next")).to_contain_text("Your Airflow role may only read")
    expect(page.locator("button:not([data-copies]):visible, .button")).to_have_count(0)


def test_the_page_the_list_and_the_routes_agree(site, registry):
    """A route takes all that is offered. Of the rest it takes only what a program may want to repeat."""
    names = [
        states.queued(registry, "pending").submission_id,
        states.promoted(registry, states.serving(registry, "before")),
        states.promoted(registry, states.serving(registry, "target")),
        states.asleep(registry, "asleep"),
        states.inactive(registry, "inactive"),
        *(states.failed(registry, party, party) for party in ("author", "operator")),
    ]
    author, taken_anyway = site.http("author"), []
    rows = re.findall(r"""value="(\w+)"[^>]+data-why-not='(.+?)'""", author.get("/tryout/submissions").text)
    for name, why_not in ((name, json.loads(dict(rows)[name])) for name in names):
        page = author.get(f"/tryout/submissions/{name}").text.partition("<dialog")[0]
        offered = {action for action in DAGS if why_not[action] is None}
        assert {action for action in DAGS if re.search(f'data-(action|opens)="{action}"', page)} == offered
        taken = {action for action in DAGS if author.post(f"{API}/{name}/{action}").status_code == 202}
        assert offered <= taken
        taken_anyway += [(name, action) for action in taken - offered]
    assert taken_anyway == [("inactive_v1", "deactivate"), ("author_v1", "retry")]


def test_a_redeployment_that_failed_on_damaged_files_is_offered_a_retry(visit, site, registry):
    name = states.inactive(registry, "damaged")
    states.store_artifact(site.services.store, record := get_record(registry, name))
    site.services.store.upload(record.artifact.uri + states.WEIGHTS, io.BytesIO(b"cut"))
    states.fail_a_redeployment(site.services, name)
    page = visit().open(f"submissions/{name}")
    expect(page.locator("#works")).to_contain_text(f"missing or cut off: {states.WEIGHTS}")
    expect(page.locator("#next .actions > *")).to_have_text(["Retry", "Resubmit"])
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#asked-for")).to_have_text("A retry is about to begin.")
    expect(page.get_by_role("button", name="Retry")).to_have_count(0)
    assert [run["conf"] for run in site.runs("retry_submission")] == [{"submission_id": name}]


def test_a_paused_dag_is_said_in_words(visit, site, registry):
    pending = submissions.create(registry, Submission(model_repo="t/new"), new_run(SUBMIT_DAG, "author"))
    tab = visit()
    page = tab.open(f"submissions/{pending.submission_id}")
    expect(page.locator("#timeline .running")).to_contain_text("register")
    site.pause(SUBMIT_DAG)
    expect(page.locator("#works")).to_contain_text("It waits, because the DAG submit_model is paused.")
    expect(page.locator("#timeline .paused small")).to_have_text("paused · log")

    site.pause("deactivate_submission")
    tab.open(f"submissions/{states.serving(registry, 'serving')}")
    expect(page.locator(".paused")).to_contain_text("is paused, so a deactivation would wait")
    page.get_by_role("button", name="Deactivate").click()
    waits = "A deactivation waits, because the DAG deactivate_submission is paused."
    expect(page.locator("#asked-for")).to_have_text(waits)
    expect(page.locator("#notice")).to_contain_text("the DAG deactivate_submission is paused")
    expect(tab.open("submissions").locator(".latest").first).to_contain_text(waits)


def test_so_is_every_other_that_a_submission_waits_for(site, registry):
    def said(name):
        page = site.http("author").get(f"/tryout/submissions/{name}").text
        return re.findall(r"<strong>(\w+)</strong> is paused, so its work", page)

    asked = {
        "retry": states.failed(registry, "a", "operator"),
        "redeploy": states.inactive(registry, "b"),
        "teardown": states.serving(registry, "c"),
        "measurements/safety": states.serving(registry, "d"),
    }
    dags = ["retry_submission", "redeploy_submission", "teardown_submission", "score_safety"]
    for dag_id, (action, name) in zip(dags, asked.items(), strict=True):
        site.pause(dag_id)
        assert said(name) == []
        assert site.http("author").post(f"{API}/{name}/{action}").json()["paused"]
        assert said(name) == [dag_id]

    site.pause("wake_submission")
    sleeper = states.asleep(registry, "e")
    refusal = site.http("author").put("/tryout/api/v1/aliases/prod", json={"submission_id": sleeper})
    assert (refusal.status_code, "wake_submission is paused" in refusal.text) == (503, True)
    wakes.wake(registry, sleeper, wakes.A_REQUEST, "")
    needing = states.queued(registry, "f", reward_model=sleeper, generation_params={"best_of": 2})
    assert said(sleeper) == said(needing.submission_id) == ["wake_submission"]


def test_a_teardown_says_whose_files_stay_and_which_stage_it_stopped(visit, site, registry):
    states.serving(registry, "twin", weights="same")
    name = states.queued(registry, "queued", weights="same").submission_id
    page = visit().open(f"submissions/{name}")
    page.get_by_role("button", name="Tear down").click()
    expect(page.get_by_role("dialog")).to_contain_text("Its files are kept for twin_v1.")
    page.get_by_role("button", name="Keep it").click()
    assert site.runs("teardown_submission") == []
    page.get_by_role("button", name="Tear down").click()
    page.get_by_role("button", name="Delete for good").click()
    expect(page.locator("#asked-for")).to_contain_text("A teardown")
    states.torn_down(registry, name)
    expect(page.locator("#works")).to_contain_text("its files kept for twin_v1.")
    expect(page.locator("#timeline .stopped")).to_contain_text("queue")


def test_its_name_labels_pin_and_measurements_need_no_terminal(visit, site, registry):
    name = states.serving(registry, "a", display_name=long_name(1), labels={"old": "1", "lr": "2e-5"})
    tab = visit("admin", viewport=PHONE)
    page = tab.open(f"submissions/{name}")
    assert tab.overflow() == 0
    page.get_by_role("button", name="Edit name and labels").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Display name").fill(MARKUP)
    dialog.get_by_label("Labels").fill("lr=2e-5\nno good=1")
    dialog.get_by_role("button", name="Save").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Labels: 'no good' is not a label's key")
    site.http().patch(f"{API}/{name}", json={"labels": {"lr": "a colleague's"}}).raise_for_status()
    dialog.get_by_label("Labels").fill("lr=2e-5\nnote = a=<b>")
    dialog.get_by_role("button", name="Save").click()
    expect(page.locator("h1")).to_contain_text(MARKUP)
    expect(page.locator("#heading .labels a")).to_have_text(["lr=a colleague's", "note=a=<b>"])

    page.get_by_role("button", name="Pin", exact=True).click()
    expect(page.get_by_role("button", name="Unpin")).to_be_visible()
    page.get_by_role("button", name="Measure again: safety").click()
    expect(page.locator("#quality button")).to_have_text(["Profile"])
    assert (get_record(registry, name).pinned_by, len(site.runs("score_safety"))) == ("admin", 1)

    manifest = page.get_by_role("link", name="KServe manifest").get_attribute("href")
    assert yaml.safe_load(site.http("author").get(manifest).text)["kind"] == "InferenceService"
    assert site.http("other").get(manifest).status_code == 403

    tab.open(f"submissions/{states.asleep(registry, 'b')}").get_by_role("button", name="Wake").click()
    expect(page.locator("#asked-for")).to_be_visible()
    assert site.runs("redeploy_submission")[0]["conf"] == {"submission_id": "b_v1"}


def test_the_log_has_the_last_ten_attempts_and_a_link_to_all(visit, registry):
    name = states.serving(registry, "often")
    tab = visit("reader")
    expect(tab.open(f"submissions/{name}").locator("#log a")).to_have_count(0)
    for number in range(2, 12):
        submissions.deactivate(registry, name, "author", "Unused.")
        finish(registry, submissions.redeploy(registry, name, new_run("d", "author"), f"Return {number}."))
    page = tab.open(f"submissions/{name}")
    page.get_by_role("heading", name="Log", exact=True).click()
    expect(page.locator("#log")).to_contain_text(
        re.compile(r"begins at attempt 2\..*Return 2\..*Return 11\.", re.S)
    )
    expect(page.locator("#log")).not_to_contain_text("Submitted.")
    with tab.page.expect_download() as download:
        page.get_by_role("link", name="Download the whole log").click()
    assert {line["attempt"] for line in json.loads(download.value.path().read_text())} == set(range(1, 12))

"""The pages, in Chromium, inside Airflow's UI."""

import csv
import json
import re
from functools import partial

import pytest
from playwright.sync_api import expect

from tests import direct
from tests.browser import Visit, chromium
from tests.embedded_stack import API, eventually

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("measuring")]

MARKUP = '=1+1 <img src=x onerror="document.title=1"> {{ 7*7 }}'
FIRST, SECOND = "t-from-the-form_v1", "t-from-the-form_v2"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, stack):
    visits = []

    def visit(user="author", **options):
        visits.append(Visit(browser, stack.state, user, **options))
        return visits[-1]

    yield visit
    for one in visits:
        one.context.close()
        assert one.complaints == []
        assert [url for url in one.requested if not url.startswith((one.url, "data:", "blob:"))] == []


@pytest.fixture(scope="module")
def first(browser, stack, publish):
    """From Tryout's page to Airflow's trigger form, and back to watch it deploy."""
    tab = Visit(browser, stack.state, "author")
    tab.open("submissions").locator("nav button").click()
    tab.frame.get_by_role("link", name="submit_model").click()
    tab.page.get_by_role("button", name="Trigger Dag").click()
    form = tab.page.get_by_role("dialog")
    for name, text in {"model_repo": publish("t/from-the-form"), "display_name": MARKUP}.items():
        form.locator(f"[name=element_{name}]").fill(text)
    with tab.page.expect_response(lambda response: response.request.method == "POST"):
        form.get_by_role("button", name="Trigger", exact=True).click()
    page = tab.open("submissions")
    page.locator(".name", has_text=FIRST).get_by_role("link").click()
    expect(page.locator("#timeline .done", has_text="profile")).to_be_visible(timeout=400_000)
    expect(page.locator("#timeline .done", has_text="safety")).to_be_visible()
    eventually(lambda: set(stack.logs_linked_from({"submission_id": FIRST})) == {"success"})
    tab.context.close()
    yield stack.record({"submission_id": FIRST})
    direct.remove(stack, *stack.get(f"{API}/submissions", model_repo="t/from-the-form"))


@pytest.fixture(scope="module")
def second(browser, stack, first):
    tab = Visit(browser, stack.state, "author")
    page = tab.open(f"submissions/{FIRST}")
    stack.set_measuring(False)
    page.get_by_role("button", name="Resubmit").click()
    form = page.get_by_role("dialog")
    form.get_by_label("Display name").fill("the second")
    form.get_by_label("Revision").fill("no such..name")
    form.get_by_role("button", name="Submit").click()
    expect(form.get_by_role("alert")).to_contain_text("revision:")
    form.get_by_label("Revision").fill("main")
    form.get_by_role("button", name="Submit").click()
    expect(page.locator("h1")).to_contain_text(SECOND)
    expect(page.locator("h1 .badge")).to_have_text("deployed", timeout=400_000)
    tab.context.close()
    return stack.finished(stack.record({"submission_id": SECOND}))


def test_the_login_leads_back_to_the_page(stack, visit):
    page = visit(None).page
    page.goto("/tryout/arena")
    page.locator("[name=username]").fill("reader")
    page.locator("[name=password]").fill(stack.state.passwords["reader"])
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("h1")).to_have_text("Arena")


@pytest.mark.parametrize(
    ("theme", "colour"),
    [pytest.param("light", "rgb(246, 247, 249)", marks=pytest.mark.soak), ("dark", "rgb(12, 18, 34)")],
)
def test_the_menu_opens_it_in_airflows_theme_and_not_the_systems(visit, theme, colour):
    tab = visit("reader", color_scheme={"light": "dark", "dark": "light"}[theme])
    tab.context.add_init_script(f"localStorage.setItem('theme', '{theme}')")
    tab.page.goto("/dags")
    tab.page.get_by_label("Tryout", exact=True).click()
    expect(tab.frame.locator("h1")).to_have_text("Leaderboard")
    expect(tab.frame.locator("body")).to_have_css("background-color", colour)


def test_a_submission_has_its_record_plots_logs_and_chat(stack, visit, first):
    tab = visit()
    page = tab.open(f"submissions/{FIRST}")
    assert (first["developer_uid"], first["display_name"]) == ("author", MARKUP)
    expect(page.locator("h1")).to_contain_text(MARKUP)
    for fact in (
        "LlamaForCausalLM",
        first["model"]["commit"],
        first["artifact"]["uri"],
        "100.0%",
        "top_k: 40",
    ):
        expect(page.locator("#record")).to_contain_text(fact)
    expect(page.locator("#stress circle")).to_have_count(12)
    expect(page.locator("#profile circle")).to_have_count(len(first["latencies"]))

    page.get_by_label("Message").fill(MARKUP)
    with tab.page.expect_response(re.compile("/chat$")) as answer:
        page.get_by_label("Message").press("Enter")
    expect(page.locator(".turn.assistant")).to_have_count(1)
    said, replied = page.locator(".turn").all_text_contents()
    assert (said, replied.strip()) == (MARKUP, answer.value.json()["reply"].strip())
    expect(page.locator("img")).to_have_count(0)

    assert stack.logs_linked_from(first) == ["success"] * 8
    page.get_by_label("Log of deploy").click()
    expect(tab.page.get_by_text("Ready at http://")).to_be_visible()
    assert tab.page.url.endswith("/tasks/serve.wait_until_ready")


def test_a_failure_comes_first_with_its_remedy(stack, visit):
    page = visit().open("leaderboard")
    page.locator("nav button").click()
    page.get_by_role("textbox", name="Model").fill(" https://huggingface.co/t/nowhere ")
    page.get_by_role("textbox", name="Model").press("Enter")
    expect(page.locator("h1")).to_contain_text("t-nowhere_v1")
    record = stack.finished(stack.record({"submission_id": "t-nowhere_v1"}))
    top = page.locator("main section").first
    expect(top).to_contain_text(record["failure"]["reason"])
    expect(top).to_contain_text("The author must act")
    page.get_by_role("button", name="Retry").click()
    expect(page.locator("#stages")).to_contain_text("attempt 2")
    stack.finished(stack.record(record))


def test_a_vote_shows_the_names_and_reaches_the_leaderboard(stack, visit, second):
    tab = visit()
    page = tab.open("arena")
    page.get_by_label("Message").fill(MARKUP)
    with tab.page.expect_response(re.compile("/battles$")) as battle:
        page.get_by_role("button", name="Send").click()
    expect(page.locator("#asked")).to_have_text(MARKUP)
    assert [page.locator(f"#{side} p").text_content() for side in ("left", "right")] == [
        battle.value.json()[side] for side in ("left", "right")
    ]
    assert "t-from" not in page.locator("main").inner_html() + battle.value.text()
    page.get_by_role("button", name="Left is better").click()
    expect(page.locator("#outcome")).to_contain_text("Your vote is counted")
    winner = page.locator(".won a").text_content()
    assert winner != page.locator("#right a").text_content()
    assert stack.record({"submission_id": winner})["num_wins"] >= 1


def test_the_leaderboard_sorts_filters_pages_and_exports(stack, visit, second):
    exchange = {"prompt": [{"role": "user", "content": "Hi"}], "left": "better", "right": "worse"}
    votes = [
        {
            "id": f"page {n}",
            "left": FIRST,
            "right": SECOND,
            "winner": "left" if n % 4 else "right",
            "exchange": exchange,
        }
        for n in range(80)
    ]
    stack.http.post(f"{API}/votes/import", json={"import_id": "pages", "votes": votes}).raise_for_status()
    tab = visit()
    page = tab.open("leaderboard?limit=1")
    page.get_by_label("Status").select_option("deployed")
    expect(page.locator("a[download]")).to_have_attribute("href", re.compile("status=deployed"))
    page.get_by_label("Owner").select_option("author")
    expect(page.locator("a[download]")).to_have_attribute("href", re.compile("owner=author"))
    names = page.locator("#leaderboard .name a")
    expect(names).to_have_text([MARKUP, "the second"])
    expect(page.locator("#leaderboard .interval .span")).to_have_count(2)
    page.get_by_role("link", name="Won").click()
    expect(page.locator("[aria-sort=descending]")).to_have_text("Won")
    page.get_by_role("link", name="Won").click()
    expect(names).to_have_text(["the second", MARKUP])

    def download(name):
        with tab.page.expect_download() as file:
            page.get_by_role("link", name=name).click()
        return file.value.path().read_text(encoding="utf-8-sig").splitlines()

    assert [row["display_name"] for row in csv.DictReader(download("Export CSV"))] == [
        "the second",
        f"'{MARKUP}",
    ]
    tab.open("leaderboard?status=deployed&owner=author&limit=1").get_by_role("link", name="Next").click()
    expect(names).to_have_text(["the second"])
    names.click()
    assert (
        sum(json.loads(line)["chosen"][0]["content"] == "better" for line in download("Preference data"))
        == 60
    )


def test_the_buttons_deactivate_redeploy_and_after_a_confirmation_tear_down(stack, visit, second):
    page = visit().open(f"submissions/{SECOND}")
    button, status = partial(page.get_by_role, "button"), page.locator("h1 .badge")
    button(name="Tear down").click()
    button(name="Keep it").click()
    button(name="Deactivate").click()
    expect(status).to_have_text("inactive")
    expect(page.locator("#chat")).to_contain_text("Only a deployed submission answers")
    eventually(lambda: not stack.workloads(second))
    button(name="Redeploy").click()
    expect(status).to_have_text("pending")
    button(name="Tear down").click()
    button(name="Delete for good").click()
    expect(status).to_have_text("torndown")
    assert {event["actor"] for event in stack.record(second)["events"]} == {"author"}
    stack.outcome(stack.run_of(stack.record(second)))

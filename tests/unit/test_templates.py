"""What the pages show for figures that a stack's tiny models never reach, and for no figures at all."""

import re

import pytest
from starlette.requests import Request

from tests.registries import leaderboard_row as row
from tryout.domain.leaderboard import View, arrange
from tryout.domain.listing import Selection
from tryout.registry.gauges import Occupancy
from tryout.web.pages.rendering import render
from tryout.workflows.ranking import MOST_POINTS, Page


def page(template, **context):
    request = Request({"type": "http", "root_path": "/airflow/tryout", "query_string": b""})
    return render(request, template, owners=[], statuses=[], **context).body.decode()


def leaderboard(rows, **filters):
    view = View(limit=25, **filters)
    rows = arrange(rows, view)
    points = [one for one in rows if None not in (one.rating, one.throughput_per_gpu)]
    shown = Page(rows, has_more=False, total=len(rows), examples=rows, points=points)
    fit = {"rated_at": None, "is_behind": False}
    return page("leaderboard.html", view=view, page=shown, most_points=MOST_POINTS, target_latency=3.7, **fit)


def rated(name, rating, speed):
    interval = {"rating_lower": rating - 20, "rating_upper": rating + 20}
    return row(name, rating=rating, throughput_per_gpu=speed, provisional=False, **interval)


def test_the_plot_marks_the_unbeaten_and_puts_better_up_and_faster_right():
    html = leaderboard(
        [rated("best", 1100, 2), rated("beaten", 950, 1), rated("fastest", 1000, 8), row("new")]
    )
    marked = re.findall(r'/airflow/tryout/submissions/(\w+)" class="best"', html)
    (best_x, best_y), (fast_x, fast_y) = [
        map(float, at) for at in re.findall(r'd="M([\d.]+) ([\d.]+)l', html)
    ]
    assert (marked, best_x < fast_x, best_y < fast_y) == (["best", "fastest"], True, True)
    assert html.count('class="whisker"') == html.count('class="span"') == 3


@pytest.mark.parametrize(
    ("rows", "filters", "advice"),
    [
        ([], {}, "Submit two models"),
        ([], {"owner": "<b>"}, "Clear the filters"),
        ([row("a")], {}, "Nobody has voted"),
    ],
)
def test_an_empty_leaderboard_says_what_to_do(rows, filters, advice):
    html = leaderboard(rows, **filters)
    assert (advice in html, "<b>" in html) == (True, False)


def test_the_other_empty_pages_do_too():
    nothing = Occupancy({}, {"submission": 0, "twin": 0}, [])
    listing = page(
        "submissions.html", selection=Selection(), rows=[], has_more=False, occupancy=nothing, capacity=8
    )
    assert "Submit a model</a> by its hub id" in listing
    assert "One is ready. <a" in page("arena.html", contenders=1, may_write=True)

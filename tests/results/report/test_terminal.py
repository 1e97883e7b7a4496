"""The summary in a terminal and in a notebook."""

import io

import pytest
from rich.console import Console

from sim.results.blocks import Chapter, Note, Table
from sim.results.report.console import plain, show
from sim.results.report.terminal import print_summary
from sim.results.report.text import percent
from sim.runtime.result import worst_of
from tests.results.metrics.ledgers import History, eventful


def printed(show):
    out = io.StringIO()
    show(Console(file=out, width=80, color_system=None))
    return out.getvalue()


def test_the_summary_says_what_happened():
    text = " ".join(repr(eventful()).split())
    assert text.startswith("2 of 7 pods never placed on 2 nodes")
    for part in (
        "window from 0 s to 1.67 min",
        "all pods 4 9 s 3 s 29.2 s 30 s 2",
        "1 withdrawn: Insufficient cpu (default/pod-6)",
        "cpu 8 cores 53.6% 62.5% 62.5%",
        "by zone 2 1.39 1 app/web/web",
        "app/web/web spent 39 s above its maxSkew by zone",
        "1 pod preempted by the scheduler or a queue, losing 40 s of work",
        "deployment/shop/web had only 50% ready as it started or scaled up",
        "2.00 an hour",
        "MISSED pods.never_placed == 0, measured 2",
        "Warning web looks odd",
    ):
        assert part in text


def test_a_run_of_nothing_has_a_summary():
    assert "No pods were submitted" in repr(History().result((0, 0)))


def test_cases_are_listed():
    text = repr(worst_of({"rack=1": History().result(), "rack=2": eventful()}))
    assert "the worst of 2 cases: rack=2" in text
    assert "\nrack=1 " in text


def test_long_names_stay_within_80_columns():
    assert max(map(len, repr(eventful("x" * 200)).splitlines())) <= 80


def test_users_text_stays_text():
    summary = eventful("[/b]:smile:\x1b[2J").summary()
    text = printed(lambda console: print_summary(summary, console))
    assert "\x1b" not in text
    assert "[/b]:smile:\\x1b[2J looks odd" in text
    assert printed(lambda console: console.print(plain("a\n\u202eb é"))) == "a\\n\\u202eb é\n"


@pytest.mark.parametrize(
    ("share", "text"), [(0, "0%"), (0.0002, "<0.1%"), (0.9998, ">99.9%"), (1, "100%"), (None, "-")]
)
def test_rounding_hides_no_small_share(share, text):
    assert percent(share) == text


def test_a_notebook_gets_escaped_html():
    html = eventful("<script>")._repr_html_()
    assert "2 of 7 pods never placed" in html
    assert "<script>" not in html
    assert "&lt;script&gt; looks odd" in html


@pytest.mark.parametrize("others", range(1, 5))
def test_a_long_metric_breaks_between_its_parts(others):
    table = Table(("available[deployment/default/web].min",) * others, [("[red]a",) * others])
    text = printed(lambda console: show(Note(""), [Chapter("", [table])], console))
    assert all(
        text.count(word) == others for word in ("available", "deployment", "default", "web", "min")
    )
    assert "[red]a" in text

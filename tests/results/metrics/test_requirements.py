"""Metric paths, and requirements on them."""

import pandas as pd
import pytest

import sim
from sim.results.metrics.requirements import Requirement
from sim.runtime.result import worst_of
from tests.manifests import INSTANT, node
from tests.results.metrics.ledgers import History, eventful, shape


@pytest.mark.parametrize(
    ("text", "path", "operator", "bound"),
    [
        ("latency.p99<=60", "latency.p99", "<=", 60),
        (" latency.p95 < 1h30m", "latency.p95", "<", 5400),
        ("available[deployment/a/b].min >= 75%", "available[deployment/a/b].min", ">=", 0.75),
        ("utilization[nvidia.com/gpu].mean > .5", "utilization[nvidia.com/gpu].mean", ">", 0.5),
        ("pods.never_placed == 0", "pods.never_placed", "==", 0),
    ],
)
def test_parsing(text, path, operator, bound):
    parsed = Requirement.parse(text)
    assert (parsed.path, parsed.operator, parsed.bound) == (path, operator, bound)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("latency.p99", "is not a requirement"),
        ("latency.p99 = 5", "is not a requirement"),
        ("1 < latency.p99 < 5", "is not a requirement"),
        ("latncy.p99 <= 5", r"did you mean latency\?"),
        ("latency.p75 <= 5", "latency has no p75 .it has mean, p50"),
        ("latency <= 5", "not a single number"),
        ("nodes.count <= 5", "nodes is a number"),
        ("utilization.nvidia.com/gpu.mean <= 1", "is not a metric"),
        ("latency.p99 <= 75%", "is not a duration"),
        ("pods.never_placed <= 1%", "is not a plain number"),
        ("pods.never_placed <= nan", "is not a plain number"),
        ("utilization.cpu.peak <= 80", r"did you mean 80%\?"),
    ],
)
def test_bad_text_is_refused_before_any_run(text, message):
    with pytest.raises(sim.InputError, match=message):
        Requirement.parse(text)


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(sim.InputError, match=r"did you mean deployment/shop/web\?"):
        eventful().metric("available[deployment/shop/wbe].min")


def test_an_unknown_name_among_the_runs_own_requirements_is_missed_and_refused():
    result = History().result(require=["available[web].min >= 1"])
    [row] = result.summary()["requirements"]
    assert not row["met"]
    assert "has no web" in row["note"]
    with pytest.raises(sim.InputError, match="has no web"):
        result.check()


def test_verdicts():
    verdicts = eventful().check("utilization.cpu.peak <= 62.5%", "utilization.cpu.peak < 62.5%")
    assert [(each.value, bool(each)) for each in verdicts] == [(0.625, True), (0.625, False)]
    assert [each.met for each in eventful().check()] == [True, False]


def test_a_statistic_of_nothing_meets_nothing():
    verdicts = History().result().check("latency.p99 <= 1h", "cost.per_hour <= 5")
    assert [(each.value, each.met) for each in verdicts] == [(None, False)] * 2


def blocked(cpu, **options):
    """The second pod arrives at 10 s, and finds the node taken for ever."""
    rows = pd.DataFrame({"name": ["a", "b"], "arrival": [0, 10], "cpu": [4, cpu]})
    return sim.run(node("n"), rows.assign(duration=None, memory="1Gi"), **options)


def test_a_pod_cut_off_by_the_end_counts_with_its_wait_so_far():
    result = blocked(1, until=100)
    assert result.metric("latency.max") < 1
    enough, too_little = result.check("latency.max <= 90", "latency.max <= 89")
    assert (enough.value, enough.met, too_little.met) == (90, True, False)
    assert "1 pod never placed" in enough.note


@pytest.mark.parametrize(
    ("cpu", "options"),
    [(1, {}), (1, {"settings": INSTANT}), (5, {"until": 11})],
    ids=["stuck", "stuck at the last instant", "unplaceable"],
)
def test_a_pod_that_would_wait_for_ever_cannot_pass_on_a_short_wait(cpu, options):
    [verdict] = blocked(cpu, **options).check("latency.p99 <= 1h")
    assert verdict.value <= 1
    assert not verdict.met
    assert "1 pod would wait for ever" in verdict.note


def test_an_unplaceable_pod_fails_only_the_statistics_that_it_reaches():
    history = History()
    history.pod(shape(priority=1), initial=True, unplaceable=True)
    for _ in range(100):
        history.pod(shape(), "n", bound=1)
    names = ["p99", "max", "mean", "by_priority[0].max", "by_priority[1].p50"]
    verdicts = history.result().check(*(f"latency.{name} <= 1h" for name in names))
    assert [each.met for each in verdicts] == [True, False, False, True, False]


def test_a_withdrawn_pod_counts_until_it_left():
    history = History()
    history.pod(shape(), at=5, end=35)
    [verdict] = history.result(end=500).check("latency.max <= 30")
    assert (verdict.value, verdict.met) == (30, True)


def test_each_requirement_must_hold_in_every_case():
    slow, broken = History(), History()
    slow.pod(shape(), "n", bound=50)
    slow.replicas("web", (0, 4, 4))
    broken.pod(shape(), "n", bound=1)
    broken.replicas("web", (0, 1, 4))
    require = ["latency.max <= 10", "available.web.min >= 50%", "latency.max <= 60"]
    cases = {"zone=a": slow.result(require=require), "zone=b": broken.result(require=require)}
    result = worst_of(cases)
    assert [(each.value, each.met, each.note) for each in result.check()] == [
        (50, False, "worst with zone=a"),
        (0.25, False, "worst with zone=b"),
        (50, True, "worst with zone=a"),
    ]
    summary = result.summary()
    assert summary["case"] == "zone=b"
    assert [row["met"] for row in summary["requirements"]] == [False, False, True]
    assert summary["cases"]["zone=a"]["latency_p99"] == 50

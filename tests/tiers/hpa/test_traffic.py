"""The forms of `traffic`, what is reported of it, and the studies that take it."""

import json

import pandas as pd
import pytest

import sim
from sim.live.pruning import pruned
from sim.tiers.hpa.kinds import ScaledObject
from tests.manifests import deployment, node, scenario, workload
from tests.tiers.hpa.builders import INSTANT, changes, cron, final, hpa, run, scaled_object

API = "deployment/default/api"
SPIKE = {"steps": {"1h": 3, "2h": 1}}


def with_api(**options):
    result = run(4, hpa(), deployment("api", 4), hpa("api"), **options)
    return final(result), final(result, API)


def test_a_cap_is_named_with_how_long_and_by_how_much(tmp_path):
    database = workload("StatefulSet", "db", replicas=3)
    result = run(6, database, hpa(most=6), traffic={"steps": {"1h": 1.4, "3h": 1}})
    assert result.metric("pods.submitted") == 9
    web = result.summary()["hpas"]["by_workload"]["deployment/default/web"]
    assert (web["peak"], web["capped_seconds"], web["shortfall"]) == (6, 7200, 3)
    assert not all(result.check("hpas.capped == 0"))
    assert "Held at its HPA's cap" in repr(result)
    result.save(tmp_path / "saved")
    pd.testing.assert_frame_equal(sim.load(tmp_path / "saved").hpas, result.hpas)


@pytest.mark.parametrize(
    ("traffic", "want"),
    [
        ("1.5", (6, 6)),
        ({"selector": "app=api", "factor": 2}, (4, 8)),
        ([1.5, {"workloads": "deployment/w*", "factor": 2}], (12, 6)),
        (pd.DataFrame({"time": ["0", "1h"], "traffic": [1, 2], API: [3, None]}), (8, 12)),
        (pd.DataFrame({"rps": [1, 2]}, pd.date_range("2026-05-01", periods=2, freq="h")), (8, 8)),
    ],
)
def test_forms(traffic, want):
    assert with_api(traffic=traffic) == want


def test_a_daily_pattern_lasts_a_day_and_repeats_until_the_end():
    result = run(10, hpa(), traffic="daily")
    web = result.summary()["hpas"]["by_workload"]["deployment/default/web"]
    assert 14 <= web["peak"] <= 15
    assert 5 <= web["least"] <= 6
    assert 20 * 3600 < max(changes(result)) <= 24.1 * 3600
    assert max(changes(run(10, hpa(), traffic="daily", until="3d"))) > 68 * 3600


@pytest.mark.parametrize(
    "text",
    [
        "time,traffic\n2026-12-07T00:00:00Z,1\n2026-12-07T01:00:00Z,1.5\n",
        "Time (min);Traffic\n60;1,5\n0;1\n",
        "timestamp,traffic\n1796601600,100%\n1796605200,150%\n",
    ],
)
def test_a_table_counts_as_an_option_in_a_scenario_or_as_an_input(tmp_path, text):
    (path := tmp_path / "week.csv").write_text(text)
    (tmp_path / "study.yaml").write_text("traffic: week.csv")
    for inputs, traffic in (([], path), ([path], None), ([tmp_path / "study.yaml"], None)):
        assert changes(run(4, hpa(), *inputs, traffic=traffic)) == {3600: 6}


def test_dates_keep_in_step_with_a_table_of_pods():
    hours = pd.date_range("2026-05-01", periods=3, freq="h")
    jobs = pd.DataFrame({"arrival": hours[1:], "duration": 60, "cpu": 1})
    traffic = pd.DataFrame({"time": hours, "traffic": [1, 1, 2]})
    assert changes(run(4, hpa(), jobs, traffic=traffic)) == {3600: 8}


@pytest.mark.parametrize(
    ("traffic", "message"),
    [
        (-1, "traffic: factor: expected a number >= 0"),
        ("40%", "write a factor as a number"),
        ("nowhere.csv", "no such file"),
        (True, "expected a factor"),
        ({"dayly": {}}, "did you mean daily"),
        ({"selector": "a b"}, "selector: 'a b' is not a selector"),
        (pd.DataFrame({"time": [0, 0], "traffic": [1, 2]}), "is there twice"),
        (pd.DataFrame({"time": [0], "traffic": ["lots"]}), "traffic: 'lots' is not a factor"),
        (pd.DataFrame({"time": [0], "a": [1], "b": [1]}), "choose one with `column`"),
    ],
)
def test_bad_traffic_is_refused(traffic, message):
    with pytest.raises(sim.InputError, match=message):
        run(1, hpa(), traffic=traffic)


def test_traffic_that_reaches_no_hpa_gets_a_warning():
    assert "changes nothing" in run(1, traffic=2).summary()["warnings"][0]
    table = pd.DataFrame({"time": [0], "deployment/web": [2], "deployment/wob": [2]})
    assert "deployment/wob" in run(1, hpa(), traffic=table).summary()["warnings"][0]


def test_the_peak_is_that_of_the_traffic():
    events = scenario(events=[{"at": "peak", "cordon": "n"}])
    [warning] = run(4, hpa(), events, traffic=SPIKE).summary()["warnings"]
    assert "the peak is at 1.02 h" in warning


@pytest.mark.parametrize(
    ("scaler", "traffic"),
    [(hpa(), SPIKE), (hpa(), 3), (scaled_object(cron("0 9 * * *", "0 17 * * *", 12)), None)],
)
def test_a_plan_has_room_for_the_peak(scaler, traffic):
    pools = scenario(pools={"general": {"allocatable": {"cpu": 2, "memory": "8Gi"}}})
    plan = sim.plan(pools, deployment("web", 4), scaler, traffic=traffic, workers=1, cache=False)
    assert plan.sizes == {"general": 6}


def test_fit_lets_the_hpas_settle_first():
    cluster = [node("n", cpu=20), deployment("web", 2), hpa()]
    assert sim.fit(deployment("new"), into=cluster).more_copies == 17
    assert sim.fit(deployment("new"), into=cluster, traffic=6).more_copies == 7


def test_variants_can_differ_in_traffic():
    variants = {"today": None, "more": {"traffic": 2}}
    objects = (node("n", cpu=20), deployment("web", 4), hpa())
    options = {"seeds": 1, "workers": 1, "cache": False, "settings": INSTANT}
    compared = sim.compare(*objects, variants=variants, metrics="pods.submitted", **options)
    assert list(compared.runs["pods.submitted"]) == [4, 8]


def test_a_snapshot_keeps_schedules_and_no_trigger_s_secrets():
    queue = {"type": "redis", "metadata": {"address": "redis://:hunter2@db", "password": "hunter2"}}
    made = scaled_object(queue, cron("0 9 * * *", "0 17 * * *", 12))
    saved = pruned(made, made["apiVersion"], "ScaledObject", ScaledObject)
    assert "hunter2" not in json.dumps(saved)
    assert saved["spec"]["triggers"][1] == made["spec"]["triggers"][1]

"""Comparisons: variants, paired intervals, warnings, and the command."""

import json
import sys
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sim
from sim.cli.main import main
from sim.studies.compare.statistics import difference
from tests.paths import SCENARIOS
from tests.properties import examples

PACKING = SCENARIOS / "packing.yaml"
JOB = {"arrivals": "40/h", "runTime": {"mean": "5m"}, "requests": {"cpu": 2}}
BUSY = {
    "pools": {"all": {"nodes": 2, "allocatable": {"cpu": 4}}},
    "workloads": {"job": JOB},
    "until": "2h",
}
BIGGER = {"pools": {"all": {"nodes": 4}}}
FIXED = BUSY | {"workloads": {"job": JOB | {"arrivals": {"every": "10m"}, "runTime": "5m"}}}


def compare(*inputs, **options):
    return sim.compare(*inputs, **{"seeds": 4, "workers": 1} | options)


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("busy.yaml").write_text(yaml.safe_dump(BUSY))
    Path("bigger.yaml").write_text(yaml.safe_dump(BIGGER))

    def run(arguments):
        line = f"schedsim compare --workers 1 --seeds 3 {arguments}"
        monkeypatch.setattr(sys, "argv", line.split())
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    return run


def test_a_variant_against_itself_differs_by_exactly_zero():
    ab = compare(BUSY, variants={"a": BIGGER, "b": BIGGER}, by="namespace", cache=False)
    measured = ab.differences.dropna(subset="mean")
    assert len(measured) > 50
    assert (measured[["mean", "low", "high"]] == 0).all(axis=None)
    assert not measured["beyond_noise"].any()
    assert ab.summary()["findings"] == ["b: exactly the same as a in every metric compared."]


def test_intervals_are_students_over_plain_runs_paired_by_seed():
    summary = compare(BUSY, variants={"two": None, "four": BIGGER}, seeds=5).summary()
    two, four = (
        [sim.run(BUSY, more, seed=seed).metric("latency.mean") for seed in range(5)]
        for more in ([], BIGGER)
    )
    for found, test in [
        (summary["variants"]["two"]["latency.mean"], stats.ttest_1samp(two, 0)),
        (summary["differences"]["four"]["latency.mean"], stats.ttest_rel(four, two)),
    ]:
        assert (found["low"], found["high"]) == pytest.approx(test.confidence_interval())
    arrivals = summary["variants"]["two"]["pods.submitted"]
    assert arrivals["low"] < arrivals["high"]
    assert summary["differences"]["four"]["pods.submitted"]["high"] == 0
    assert summary["changes"] == {"two": [], "four": ["pools.all.nodes: 2 -> 4"]}


@examples(100)
@given(st.lists(st.tuples(*[st.none() | st.floats(-1e9, 1e9)] * 2), max_size=8))
def test_swapping_the_baseline_mirrors_a_difference(pairs):
    a, b = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    one, other = difference(a, b), difference(b, a)
    assert one["seeds"] == sum(None not in pair for pair in pairs)
    assert one["beyond_noise"] == other["beyond_noise"]
    if one["seeds"] > 1:
        assert one["low"] == -other["high"] <= one["mean"] <= one["high"]


def test_packing_helps_the_large_jobs_of_the_bundled_scenario():
    ab = compare(PACKING, by="namespace", until="12h", seeds=6)
    found = ab.differences.set_index(["namespace", "metric"])
    assert found.loc[("large", "latency.mean"), "high"] < 0
    assert found.loc[("default", "latency.p50"), "mean"] == 0
    assert "by namespace: for large, packed" in ab.summary()["findings"][1]
    assert "MostAllocated" in repr(ab)
    for metric in ("pods.placed", "pending.mean", "utilization.cpu.mean"):
        parts = ab.runs.pivot(index=["variant", "seed"], columns="namespace", values=metric)
        assert list(parts["(all)"]) == pytest.approx(list(parts["default"] + parts["large"]))


def test_plugins_and_functions_from_a_notebook():
    @sim.scorer
    def tight(pod, nodes):
        return -nodes.free["cpu"]

    def nodes_used(run):
        return run.pods["node"].nunique()

    def longest_seconds(run, pods):
        return pods["wait_seconds"].max()

    variants = {"default": sim.Profile(), "tight": sim.Profile(add={tight: 5}), "bare": tight}
    metrics = ["latency.max", nodes_used, longest_seconds]
    ab = compare(FIXED, BIGGER, variants=variants, metrics=metrics, by="priority")
    whole, group = (ab.runs[ab.runs["priority"] == name] for name in ("(all)", "0"))
    assert list(whole)[3:] == ["latency.max", "nodes_used", "longest_seconds", "error"]
    assert len(whole) == 12
    assert list(group["longest_seconds"]) == list(whole["latency.max"])
    assert group["nodes_used"].isna().all()
    assert "only for the whole run, and not by priority: nodes_used" in ab.warnings
    assert ab.summary()["changes"]["tight"] == ["profile default-scheduler adds tight (weight 5)"]


def test_a_grid_is_crossed_with_the_variants():
    grid = {"pools.all.nodes": range(2, 4), "load": [1.5]}
    ab = compare(BUSY, grid=grid, variants={"a": None, "b": {"until": "1h"}}, seeds=1)
    assert dict(zip(ab.runs["variant"], ab.runs["nodes"], strict=True)) == {
        f"{name}, pools.all.nodes={size}, load=1.5": size for name in "ab" for size in (2, 3)
    }
    assert ab.differences["low"].isna().all()
    assert "one seed gives no interval" in ab.warnings[0]


def test_a_scenarios_variants_can_be_picked_and_a_lone_one_gets_a_baseline():
    scenario = BUSY | {"variants": {"a": {}, "b": BIGGER, "c": {}}, "require": "nodes >= 3"}
    summary = compare(scenario, variants=["b", "a"]).summary()
    assert summary["requirements"] == {"b": {"nodes >= 3": 4}, "a": {"nodes >= 3": 0}}
    assert summary["differences"]["a"]["nodes"]["mean"] == -2
    assert list(compare(scenario, variants=["b"]).summary()["variants"]) == ["baseline", "b"]


def test_it_says_what_seeds_vary_and_when_nothing_waited():
    fixed, busy = (compare(each, variants={"b": BIGGER}) for each in (FIXED, BUSY))
    assert fixed.summary()["seeds_vary"].startswith("Seeds vary nothing")
    assert busy.summary()["seeds_vary"].startswith("Seeds vary the generated arrivals")
    assert [text[:19] for text in fixed.warnings] == ["nothing ever waited"]
    assert busy.warnings == []


@pytest.mark.parametrize("order", [("wait", "drop"), ("drop", "wait")])
def test_it_warns_of_latency_gained_by_placing_fewer_pods(order):
    ab = compare(BUSY, variants={each: {"settings": {"unschedulable": each}} for each in order})
    assert ab.warnings[0].startswith("drop has lower latency than wait but places fewer pods")


def test_a_failed_run_is_reported_and_left_out_of_its_pair():
    def fragile(run):
        return run.metric("nodes") / ((run.summary()["seed"], run.metric("nodes")) != (1, 4))

    ab = compare(BUSY, variants={"b": BIGGER}, metrics=fragile)
    assert list(ab.runs["error"].notna()) == [False] * 5 + [True] + [False] * 2
    assert ab.differences[["mean", "seeds"]].to_numpy().tolist() == [[2, 3]]
    assert ab.warnings[0].startswith("b: 1 of 4 runs failed")
    assert repr(ab).startswith("1 of 8 runs failed")
    with pytest.raises(sim.PluginError, match="metric text must return a number"):
        compare(BUSY, variants={"b": BIGGER}, metrics={"text": lambda run: "3"})


def test_a_variants_plugin_file_runs_only_if_allowed(tmp_path):
    (tmp_path / "own.py").write_text("raise KeyError('it ran')")
    variants = {"b": {"plugins": [tmp_path / "own.py"]}}
    with pytest.raises(sim.InputError, match="allow-python"):
        compare(BUSY, variants=variants)
    assert "it ran" in compare(BUSY, variants=variants, allow_python=True).warnings[0]


def test_the_command_prints_json(command):
    status, out, _ = command("busy.yaml --variant a= --variant b=bigger.yaml --json")
    data = json.loads(out)
    assert status == 0
    assert list(data["variants"]) == ["a", "b"]
    assert list(data["differences"]) == ["b"]
    for found in (data["variants"]["a"], data["differences"]["b"]):
        assert found["latency.p99"].keys() >= {"mean", "low", "high"}
        assert "utilization.cpu.mean" in found


def test_the_command_takes_grids_metrics_and_plugin_files(command):
    Path("never.py").write_text("import sim\nnever = sim.predicate(lambda p, n: False, name='no')")
    _, out, _ = command("busy.yaml --variant b=never.py --metric pods[placed] --json")
    assert json.loads(out)["variants"]["b"]["pods[placed]"]["mean"] == 0
    _, out, _ = command("busy.yaml --grid pools.all.nodes=2,4 --metric nodes -o out")
    assert out.startswith("Against pools.all.nodes=2, pools.all.nodes=4 raises nodes from 2 to 4")
    assert len(sim.load("out").runs) == 6


def test_variants_may_hold_the_whole_input(command):
    status, out, _ = command("--variant a=busy.yaml --variant b=busy.yaml")
    assert status == 0
    assert "(all) pools.all gets allocatable.cpu 4, nodes 2;" in " ".join(out.split())


def test_the_command_shows_the_rest_and_exits_2_if_runs_fail(command):
    Path("broken.py").write_text("import sim\n@sim.scorer\ndef broken(pod, node): return 1 / 0")
    status, out, err = command(
        "busy.yaml --variant a= --variant b=bigger.yaml --variant c=broken.py"
    )
    assert status == 2
    assert "3 of 9 runs failed" in out
    assert "variant c, seed 0: plugin broken" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "nothing to compare"),
        ("--variant b=missing.yaml", "variant b: missing.yaml"),
        ("--variant bigger.yaml", "give NAME=FILE"),
        ("--variant =bigger.yaml", "a name of its own"),
        ("--variant a= --variant a=bigger.yaml", "given twice"),
        ("--variant a= --seeds 0", "seeds: must be"),
        ("--variant a= --seeds 1000000", "the limit of 100,000"),
        ("--variant a= --metric latency.p98", "latency has no p98"),
        ("--variant a= --metric utilization[gpu].mean", "utilization has no gpu"),
        ("--variant a= --by team", "expected queue, namespace or priority"),
        ("--variant a= --warm-up 5h", "the warm-up ends after"),
        ("--variant a= --cache x --no-cache", "not both"),
        ("--grid load", "as in load=1,1.2"),
        ("--grid load=", "has no values"),
        ("--grid load=1,1", "given twice"),
        ("--grid load=1,[", "--grid load"),
        ("--grid lod=1,2", "lod"),
    ],
)
def test_bad_input_gets_one_line(command, arguments, message):
    status, out, err = command(f"busy.yaml {arguments}")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err

"""A result's tables, and keeping it: pickled, saved and loaded."""

import json
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import sim
from sim.results.metrics import paths
from sim.runtime.result import worst_of
from tests.manifests import GPU, node, pod, started
from tests.paths import ROOT, TESTS
from tests.results.metrics.ledgers import History, eventful

FRAMES = ["pods", "nodes", "utilization", "pending", "skew", "availability", "preemptions", "waits"]
FRAMES += ["devices", "claims", "gangs", "queues"]
VERSION_1 = TESTS / "results/version1"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "new" / "out"
    eventful().save(folder)
    return folder


@pytest.fixture
def saved(original, tmp_path):
    return Path(shutil.copytree(original, tmp_path / "out"))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rows(frame, *columns):
    return [tuple(row) for row in frame[list(columns)].itertuples(index=False)]


def assert_same(result, other):
    assert result.summary() == other.summary()
    assert result.summary(by="priority") == other.summary(by="priority")
    assert result.check("latency.max <= 1h") == other.check("latency.max <= 1h")
    for name in FRAMES:
        pd.testing.assert_frame_equal(getattr(result, name), getattr(other, name))


def test_pods():
    result = eventful()
    pods = result.pods
    states = ["running"] * 3 + ["preempted", "running", "unplaceable", "withdrawn"]
    assert pods["state"].tolist() == states
    assert pods["wait_seconds"].tolist() == [0, 1, 30, 0, 5, 40, 10]
    assert pods["latency_seconds"].dropna().tolist() == [1, 30, 0, 5]
    assert pods.loc[4, f"{GPU}.requested"] == 0.5
    assert pods.loc[6, "reason"] == "Insufficient cpu"
    by_pod = result.waits.groupby("pod")["wait_seconds"].sum()
    assert by_pod.to_dict() == {1: 1, 2: 30, 4: 5, 5: 40, 6: 10}


def test_nodes():
    assert rows(
        eventful().nodes, "name", "pool", "price_per_hour", "memory.free", f"{GPU}.free"
    ) == [("web-1", "web", 1.5, 12, 1.5), ("node-2", "spare", 0.5, 14, 0)]


def test_time_series_and_preemptions():
    result = eventful()
    gpu = result.utilization.query("resource == @GPU")
    assert rows(gpu, "time_seconds", "utilization") == [(0, 0), (5, 0.5), (45, 0.25)]
    assert rows(result.pending, "time_seconds", "pods")[3:6] == [(20, 1), (40, 2), (45, 1)]
    assert result.availability["available"].tolist() == [1, 0.5, 1]
    assert rows(result.skew.query("above_max_skew"), "time_seconds", "skew") == [(11, 2)]
    assert rows(result.preemptions, "preemptor", "victim", "node", "work_lost_seconds") == [
        ("default/pod-4", "default/pod-3", "web-1", 40)
    ]


def test_a_result_stays_as_it_was_while_the_simulation_goes_on():
    simulation = started(node("n"), pod("a", run=10))
    early, untouched = simulation.result(), simulation.result()
    before = early.summary(), early.pods
    simulation.apply([node("m"), pod("b", labels={"app": "x"}, more={GPU: 1})])
    simulation.advance(60)
    assert untouched.summary() == before[0]
    pd.testing.assert_frame_equal(untouched.pods, before[1])
    assert simulation.result().pods["state"].tolist() == ["finished", "unplaceable"]


def test_changing_what_a_result_gave_does_not_change_the_result():
    result = eventful()
    result.summary()["pods"]["placed"] = 0
    for name in FRAMES:
        frame = getattr(result, name)
        for column in frame.select_dtypes(["number", "bool"]):
            frame.loc[:, column] = frame[column].max()
    assert_same(pickle.loads(pickle.dumps(result)), eventful())


@pytest.mark.slow
def test_a_summary_imports_nothing_heavy():
    code = (
        "import sys; from tests.results.metrics.ledgers import eventful; eventful().summary();"
        "print(*{'pandas', 'matplotlib', 'jinja2'} & set(sys.modules))"
    )
    assert not subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip()


@pytest.mark.slow
def test_a_loaded_result_does_all_that_a_fresh_one_does(saved, tmp_path):
    loaded = sim.load(saved)
    assert_same(loaded, eventful())
    assert json.loads((saved / "summary.json").read_text()) == loaded.summary(full=True)
    assert pd.read_parquet(saved / "pods.parquet")["name"].tolist() == loaded.pods["name"].tolist()
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again/report.html").read_bytes() == (saved / "report.html").read_bytes()


def test_cases_are_saved_and_an_empty_run_is_too(tmp_path):
    result = worst_of({"zone=a": History().result((0, 0)), "zone=b": eventful()})
    result.save(tmp_path)
    loaded = sim.load(tmp_path)
    assert_same(loaded, result)
    assert_same(loaded.cases["zone=a"], result.cases["zone=a"])


def test_the_first_format_still_loads():
    loaded = sim.load(VERSION_1)
    then = paths.numbers(json.loads((VERSION_1 / "summary.json").read_text()))
    assert {path: loaded.metric(path) for path in then} == pytest.approx(then)
    assert loaded.pods["wait_seconds"].tolist() == [0, 1, 30, 0, 5, 40, 10]


def test_saving_replaces_an_earlier_result_and_nothing_else(saved):
    (saved / "notes.txt").write_text("mine")
    History().result().save(saved)
    assert sim.load(saved).metric("pods.submitted") == 0
    assert (saved / "notes.txt").read_text() == "mine"
    assert not list(saved.glob(".*"))


def test_a_users_file_of_the_same_name_is_not_replaced(tmp_path):
    (tmp_path / "pods.parquet").write_text("my input")
    before = contents(tmp_path)
    with pytest.raises(sim.InputError, match=r"pods\.parquet: is not part of a saved result"):
        History().result().save(tmp_path)
    assert contents(tmp_path) == before


def test_a_file_is_no_folder_to_save_in(tmp_path):
    (tmp_path / "file").write_text("mine")
    with pytest.raises(sim.InputError, match="cannot save there"):
        History().result().save(tmp_path / "file")


@pytest.mark.parametrize("fresh", [False, True])
def test_a_failure_while_saving_leaves_all_as_it_was(saved, monkeypatch, fresh):
    before, moves, replace = contents(saved), [], Path.replace

    def failing(source, target):
        moves.append(source)
        if len(moves) == 8:
            raise OSError(28, "No space left on device")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    with pytest.raises(sim.InputError, match="No space left"):
        History().result().save(saved / "a" / "b" if fresh else saved)
    assert contents(saved) == before


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("result.json", None, "not a folder that a run was saved to"),
        ("result.json", "[1, 2]", "not a folder that a run was saved to"),
        ("result.json", '{"kind": "schedsim run", "format": 99, "cases": 7}', "saved in format 99"),
        ("facts/0/pods.parquet", None, "pods.parquet: No such file"),
        ("facts/0/pods.parquet", "PAR1", "pods.parquet: changed or damaged"),
    ],
)
def test_what_is_no_whole_result_is_refused(saved, name, text, message):
    (saved / name).unlink()
    if text:
        (saved / name).write_text(text)
    with pytest.raises(sim.InputError, match=message):
        sim.load(saved)


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(sim.InputError, match="no such folder"):
        sim.load(tmp_path / "absent")


@pytest.mark.slow
@pytest.mark.parametrize(("back", "state"), [({}, "terminating"), ({"for": "1h"}, "evicted")])
@pytest.mark.parametrize("member", [{}, {"cluster": "east"}])
def test_a_pod_evicted_from_a_failed_node_is_not_running(back, state, member, tmp_path):
    job = {"arrivals": {"burst": 2}, "runTime": "1h", "requests": {"cpu": 4}}
    scenario = {
        "pools": {"p": {"nodes": 2, "allocatable": {"cpu": 4}} | member},
        "workloads": {"job": job | member},
        "events": [{"at": "30m", "fail": {"pool": "p", "count": 1}} | back],
    }
    result = sim.run(scenario)
    assert sorted(result.pods["state"]) == sorted([state, "finished", "finished"])
    assert not member or result.metric("clusters.members.east.running") == 0
    result.save(tmp_path)
    assert_same(result, sim.load(tmp_path))


def test_a_victim_in_its_grace_period_is_terminating():
    simulation = started(node("a", 1), pod("low"))
    simulation.apply(pod("high", priority=1))
    simulation.advance(5)
    assert simulation.result().pods["state"].tolist() == ["terminating", "waiting"]

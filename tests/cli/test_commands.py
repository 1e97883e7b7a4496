import io
import json
import subprocess
import sys

import pytest
import yaml

import sim
from sim.cli.main import main
from tests.manifests import enabling, node, pod

pytestmark = pytest.mark.slow


@pytest.fixture
def schedsim(tmp_path, monkeypatch, capsys):
    """Runs the command in a folder that has a small cluster; returns status, output and errors."""
    monkeypatch.chdir(tmp_path)
    objects = [node("a", 2), node("b", 1), pod("first", 2, run=60), pod("second", 2)]
    (tmp_path / "cluster.yaml").write_text(yaml.dump_all(objects))

    def call(*arguments, **files):
        for name, content in files.items():
            text = content if isinstance(content, str) else yaml.dump(content)
            (tmp_path / name.replace("_", ".")).write_text(text)
        monkeypatch.setattr(sys, "argv", ["schedsim", *arguments])
        with pytest.raises(SystemExit) as stopped:
            main()
        return (stopped.value.code, *capsys.readouterr())

    return call


def test_json_is_the_summary_alone(schedsim):
    status, out, _ = schedsim("run", "cluster.yaml", "--json", "--seed", "3", "-o", "saved")
    assert status == 0
    assert (
        json.loads(out) == sim.run("cluster.yaml", seed=3).summary() == sim.load("saved").summary()
    )


def test_standard_input(schedsim, monkeypatch):
    text = json.dumps(node("c"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert json.loads(schedsim("run", "cluster.yaml", "-", "--json")[1])["nodes"] == 3


@pytest.mark.parametrize(("limit", "status"), [("2m", 0), ("30s", 1)])
def test_a_missed_requirement_gives_status_1(schedsim, limit, status):
    assert schedsim("run", "cluster.yaml", "--require", f"latency.max<={limit}")[0] == status


@pytest.mark.parametrize(
    ("content", "options", "words"),
    [
        (pod("p", cpu="lots"), [], "in.yaml: Pod p: spec.containers[0].resources.requests: cpu"),
        ({"kind": "Scenario", "pools": {"a": {"nodez": 1}}}, [], "in.yaml: pools.a.nodez"),
        (enabling("Nope"), [], "--skip-plugin Nope"),
        (
            {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}},
            [],
            "in.yaml: nothing to simulate",
        ),
        (node("a"), ["missing.yaml"], "missing.yaml"),
        (node("a"), ["--until", "soon"], "until: 'soon' is not a duration"),
        (node("a"), ["--plugin", "missing.py"], "missing.py"),
        (pod("\x1b[2Jp", cpu="x"), [], "Pod \\x1b[2Jp"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(schedsim, content, options, words):
    status, out, errors = schedsim("run", "in.yaml", *options, in_yaml=content)
    assert (status, out, errors.count("\n")) == (2, "", 1)
    assert words in errors


def test_a_scenario_runs_python_only_when_asked(schedsim, tmp_path):
    plugin = (
        "import sim\nopen('ran', 'w').close()\nmine = sim.scorer(lambda pod, nodes: 0, name='Mine')"
    )
    scenario = {
        "kind": "Scenario",
        "files": ["cluster.yaml", "config.yaml"],
        "plugins": ["mine.py"],
    }
    files = {"mine_py": plugin, "config_yaml": enabling("Mine"), "study_yaml": scenario}
    status, _, errors = schedsim("run", "study.yaml", **files)
    assert (status, "--allow-python" in errors, (tmp_path / "ran").exists()) == (2, True, False)
    assert schedsim("run", "study.yaml", "--allow-python")[0] == 0
    assert schedsim("run", "study.yaml", "--plugin", "mine.py")[0] == 0


def test_explain_shows_a_pod_at_its_decision_or_at_a_given_time(schedsim):
    finished = json.loads(schedsim("explain", "first", "cluster.yaml", "--json")[1])
    assert (finished["time"], finished["node"], finished["best"]) == (0, "a", ["a"])
    waiting = schedsim("explain", "second", "cluster.yaml", "--at", "30s")[1]
    assert "0/2 nodes are available: 2 Insufficient cpu. no new claims to deallocate" in waiting
    assert "did you mean second" in schedsim("explain", "secnd", "cluster.yaml")[2]


def test_explain_shows_every_workload_that_is_pending(schedsim):
    asked = ("explain", "pending", "cluster.yaml", "--at", "30s")
    assert "default/second" in [row["pod"] for row in json.loads(schedsim(*asked, "--json")[1])]
    assert "Pod default/second, at 30 s: fits 0 of 2 nodes" in schedsim(*asked)[1]


def test_explain_takes_a_manifest(schedsim):
    out = schedsim("explain", "new.yaml", "cluster.yaml", new_yaml=pod("new", 2, priority=5))[1]
    assert "Would preempt on a\n  default/second" in out


def test_every_example_runs_where_it_is_copied(schedsim, tmp_path):
    listed = [
        line.split()[0]
        for line in schedsim("examples", "copy")[1].splitlines()
        if ".yaml  " in line
    ]
    assert "demo.yaml" in listed
    for name in listed:
        status, out, _ = schedsim("run", f"copy/{name}", "--json")
        assert status in (0, 1), name
        assert json.loads(out)["pods"]["submitted"], name
    (tmp_path / "copy" / "demo.yaml").write_text("mine")
    assert schedsim("examples", "copy")[0] == 2
    assert (tmp_path / "copy" / "demo.yaml").read_text() == "mine"


def test_help_loads_nothing_heavy():
    code = "import sys, sim.cli.main; print({'numpy', 'pandas', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_inspect_adds_the_rows_peak_to_what_is_there(schedsim):
    rows = "name,arrival,duration,cpu,memory\nx,0,10,1,1Gi\ny,5,10,3,1Gi\nz,20,10,2,1Gi\n"
    files = {"jobs_csv": rows, "bound_yaml": pod("on", 1, nodeName="b")}
    out = schedsim("inspect", "cluster.yaml", "bound.yaml", "jobs.csv", "--json", **files)[1]
    assert json.loads(out)["resources"]["cpu"] == {
        "allocatable": 3, "bound": 1, "free": 2, "requested": 5, "peak_demand": 9, "peak_at": 5,
        "largest_request": 3, "largest_pod": "y", "largest_node": 2,
    }  # fmt: skip


def test_the_starter_scenario_runs_and_overwrites_nothing(schedsim, tmp_path):
    (tmp_path / "sub").mkdir()
    command = ("inspect", "cluster.yaml", "gpu.yaml", "--write-scenario", "sub/start.yaml")
    assert "3 Node, 2 Pod" in schedsim(*command, gpu_yaml=node("g", labels={"pool": "gpu"}))[1]
    pools = sim.run("sub/start.yaml").summary()["pools"]
    assert {name: pool["nodes"] for name, pool in pools.items()} == {"gpu": 1, "other": 2}
    assert schedsim(*command)[0] == 2


def test_the_mapping_of_a_table_alone_is_guessed(schedsim, tmp_path):
    (tmp_path / "history.csv").write_text(
        "Job,Submitted,Minutes,Cores,mem_gib\n1,2026-03-02,30,4,8\n"
    )
    assert schedsim("inspect", "history.csv", "--write-scenario", "s.yaml")[0] == 0
    resources = json.loads(schedsim("inspect", "s.yaml", "--json")[1])["resources"]
    assert [resources[name]["peak_demand"] for name in ("cpu", "memory")] == [4, 8]
    assert 'duration: "Minutes min"' in (tmp_path / "s.yaml").read_text()


def test_pools_that_different_labels_name_are_kept(schedsim, tmp_path):
    labels = [{"eks.amazonaws.com/nodegroup": "system"}, {"karpenter.sh/nodepool": "ci"}, {}]
    nodes = [node(f"n{number}", labels=each) for number, each in enumerate(labels)]
    (tmp_path / "dump.json").write_text(json.dumps(nodes))
    schedsim("inspect", "dump.json", "--write-scenario", "s.yaml")
    assert set(sim.run("s.yaml").summary()["pools"]) == {"system", "ci", "default"}


def test_the_result_is_saved_even_if_nobody_reads_the_output(schedsim, tmp_path):
    code = "from sim.cli.main import main; main()"
    command = [sys.executable, "-c", code, "run", "cluster.yaml", "-o", "saved"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert sim.load("saved").summary()["pods"]["submitted"] == 2

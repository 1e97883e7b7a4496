"""Exit status 1 means only a missed requirement, and no work is done that could not be saved."""

import os
import subprocess
from pathlib import Path

import pytest

import sim
from sim.runtime.running import Experiment
from tests.cli.test_commands import schedsim  # noqa: F401
from tests.live.support import COMMAND
from tests.manifests import enabling, node, pod
from tests.paths import ROOT

pytestmark = pytest.mark.slow

RAISES = "import sim\n@sim.scorer\ndef mine(pod, nodes):\n    raise {}\n"
SAVERS = [("run",), ("compare", "--grid", "load=1,2"), ("plan",)]


@pytest.fixture
def command(request):
    return request.getfixturevalue("schedsim")


@pytest.mark.parametrize("saver", SAVERS)
@pytest.mark.parametrize(
    ("folder", "message"),
    [
        ("cluster.yaml", "cannot save there"),
        ("cluster.yaml/below", "cannot save there"),
        (".", "report.html: is not part of a saved result"),
    ],
)
def test_the_output_folder_is_checked_before_any_input_is_read(command, saver, folder, message):
    status, out, errors = command(*saver, "missing.yaml", "-o", folder, report_html="mine")
    assert (status, out) == (2, "")
    assert message in errors
    assert sorted(map(str, Path().iterdir())) == ["cluster.yaml", "report.html"]


def test_the_check_leaves_no_folder_behind(command):
    assert "missing.yaml" in command("run", "missing.yaml", "-o", "new/below")[2]
    assert list(Path().iterdir()) == [Path("cluster.yaml")]


@pytest.mark.parametrize(
    ("error", "last_line"),
    [
        (MemoryError(), "error: out of memory"),
        (SystemExit(1), "error: the command was stopped"),
        (OSError(24, "Too many open files"), "error: the command could not finish: Too many"),
        (KeyError("x"), "error: this is a fault in schedsim"),
    ],
)
def test_a_failure_is_not_a_missed_requirement(command, monkeypatch, error, last_line):
    def fail(*_):
        raise error

    monkeypatch.setattr(Experiment, "run", fail)
    status, _, errors = command("run", "cluster.yaml")
    assert status == 3
    assert errors.splitlines()[-1].startswith(last_line)
    assert ("Traceback" in errors) == isinstance(error, KeyError)


def writing_to(stream, *words):
    done = subprocess.run([*COMMAND, *words], stdout=stream, stderr=subprocess.PIPE, cwd=ROOT)
    return done.returncode, done.stderr.decode().splitlines()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("words", [["examples"], ["inspect", "scenarios/demo.yaml"]])
def test_full_or_closed_output(words):
    with Path("/dev/full").open("w") as full:
        status, lines = writing_to(full, *words)
    assert (status, lines) == (3, ["error: the command could not finish: No space left on device"])
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as closed:
        assert writing_to(closed, *words) == (141, [])


def test_a_plugin_that_nothing_names_runs(command):
    files = {"mine_py": RAISES.format("KeyError"), "in_yaml": [node("a"), node("b"), pod("p")]}
    status, _, errors = command("run", "in.yaml", "--plugin", "mine.py", **files)
    assert (status, "plugin mine" in errors) == (2, True)


@sim.predicate(reason="refused")
def refuses(pod, node):
    return False


def test_a_plugin_that_a_variant_names_runs_in_that_variant_alone():
    cluster, variants = [node("a"), pod("p")], {"off": None, "on": enabling("refuses")}
    assert sim.run(cluster, plugins=[refuses]).metric("pods.placed") == 0
    options = {"metrics": ["pods.placed"], "seeds": 1, "workers": 1, "cache": False}
    compared = sim.compare(cluster, variants=variants, plugins=[refuses], **options)
    assert list(compared.runs["pods.placed"]) == [1, 0]
    compared = sim.compare(cluster, grid={"load": [1, 2]}, plugins=[refuses], **options)
    assert list(compared.runs["pods.placed"]) == [0, 0]
    scenario = {"kind": "Scenario", "variants": {"on": [enabling("refuses")]}}
    assert sim.run(cluster, scenario, plugins=[refuses]).metric("pods.placed") == 1


def test_naming_one_plugin_of_a_file_leaves_its_others_off(command):
    text = RAISES.format("KeyError") + "chosen = sim.scorer(lambda pod, nodes: 0, name='chosen')\n"
    files = {"mine_py": text, "in_yaml": [node("a"), node("b"), pod("p"), enabling("chosen")]}
    assert command("run", "in.yaml", "--plugin", "mine.py", **files)[0] == 0

"""Sweeps: the same results wherever they run, and a cache that is never stale."""

import importlib.util
import json
import os
import signal
import subprocess
import sys
import threading
import time
from unittest import mock

import pytest

import sim
from sim.runtime.running import Experiment, RunOptions
from sim.studies.sweep.sweep import Job, Sweep
from tests.inputs.dumped import inject, running
from tests.manifests import node, pod, priority_class, workload

pytestmark = pytest.mark.slow

SCENARIO = {
    "pools": {"all": {"nodes": 3, "allocatable": {"cpu": 4}}},
    "workloads": {
        "job": {"arrivals": "60/h", "runTime": {"mean": "5m"}, "requests": {"cpu": [1, 3]}}
    },
    "until": "1h",
}
SCORER = """
import sim
SIGN = 1
def helper(free, power=1):
    return free ** power
def make(shift):
    @sim.scorer
    def plugin(pod, nodes):
        return SIGN * helper(nodes.free["cpu"]) + shift
    return plugin
plugin = make(0)
"""
CLASS = """
import dataclasses, functools, sim
import numpy as np
from numpy import minimum
@dataclasses.dataclass(frozen=True)
class Limits:
    top: int = 100
def times(a, b):
    return a * b
scale = functools.update_wrapper(functools.partial(times, 3), times)
TABLE = {"weights": np.array([1.0, 2.0]), "zones": {"a", "b"}}
class Base(sim.Plugin):
    reads = sim.Reads.NODE_PODS
    @staticmethod
    def floor():
        return 0
class Own(Base):
    limits = Limits()
    def __init__(self, load):
        super().__init__()
        self.load = load
    def score(self, pod, nodes, state):
        value = scale(nodes.free["cpu"]) * TABLE["weights"][0] * self.load + 0 * self.context.now
        return minimum(value + self.floor(), self.limits.top) + 0 * (value + self.load)
plugin = Own(2)
"""


def waits(result):
    return [result.metric("latency.mean"), result.metric("pods.submitted")]


def cell(source):
    """Define a plugin in no file, as a notebook does."""
    space = {"__name__": "__main__"}
    exec(source, space)
    return space["plugin"]


def jobs(*more, seeds=1, measure=waits, **options):
    experiment = Experiment.of([SCENARIO, *more], RunOptions(**options))
    return [Job(experiment, seed, measure) for seed in range(seeds)]


def with_plugin(source, **options):
    return jobs(sim.Profile(add={cell(source): 10}), **options)


def reuses(folder, given):
    """Count the jobs that did not have to run."""
    spy = mock.patch.object(Experiment, "run", autospec=True, side_effect=Experiment.run)
    with spy as run, Sweep(1, cache=folder) as sweep:
        assert [outcome.error for outcome in sweep.run(given)] == [None] * len(given)
        return len(given) - run.call_count


def in_a_module(folder, monkeypatch):
    """Load a plugin from a file and remove the file, which a remote worker would not have."""
    path = folder / "own_plugins.py"
    path.write_text(CLASS)
    spec = importlib.util.spec_from_file_location("own_plugins", path)
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "own_plugins", module)
    spec.loader.exec_module(module)
    path.unlink()
    return module.plugin


@pytest.fixture
def mixed(tmp_path, monkeypatch):
    """Jobs with each kind of plugin, and what plain runs give for them."""
    (tmp_path / "file.py").write_text(SCORER.replace("SIGN = 1", "SIGN = -1"))
    given = [
        *with_plugin(SCORER, seeds=2),
        *jobs(sim.Profile(add=[in_a_module(tmp_path, monkeypatch)]), seeds=2),
        *jobs(sim.Profile(add={"plugin": 10}), plugins=tmp_path / "file.py", seeds=2),
    ]
    (tmp_path / "file.py").unlink()
    return given, [waits(job.experiment.run(job.seed)) for job in given]


def test_local_processes_give_what_plain_runs_do_and_a_crash_loses_one_run(mixed):
    given, expected = mixed
    crash, seen = jobs(measure=lambda result: os._exit(1)), []
    with Sweep(2, cache=False) as sweep:
        crashed, *outcomes = sweep.run([*crash, *given], lambda *counts: seen.append(counts))
    assert "died" in crashed.error
    assert [outcome.value for outcome in outcomes] == expected
    assert seen == [(done, 7) for done in range(1, 8)]


def test_dask_gives_the_same_although_a_worker_is_killed(mixed, tmp_path):
    pytest.importorskip("distributed")
    from distributed import Client

    def dask(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1"]
        command += ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command += ["--scheduler-file", tmp_path / "scheduler.json"]
        return subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL)

    def holding(result, marker=tmp_path / "held"):
        """The first run to get here says where it is, and stays until it is killed."""
        try:
            marker.mkdir()
        except FileExistsError:
            return waits(result)
        (marker / str(os.getpid())).touch()
        return time.sleep(120)

    def kill_it(done, total):
        for path in (tmp_path / "held").iterdir():
            os.kill(int(path.name), signal.SIGKILL)
            path.unlink()

    given, expected = mixed
    held = [Job(job.experiment, job.seed, holding) for job in given]
    processes = [dask("scheduler", "--port", "0")]
    processes += [dask("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        with Client(scheduler_file=tmp_path / "scheduler.json", timeout=90) as client:
            client.wait_for_workers(2, timeout=90)
            address = client.scheduler.address
        with Sweep(dask=address, cache=False) as sweep:
            assert sweep.workers == 2
            outcomes = sweep.run(held, kill_it)
        assert sorted(str(process.poll()) for process in processes) == ["-9", "None", "None"]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    assert [outcome.value for outcome in outcomes] == expected


def test_no_run_sees_what_another_left_in_a_plugin():
    source = """
import sim
class Once(sim.Plugin):
    def __init__(self):
        self.starts = []
    def start(self):
        assert not self.starts
        self.starts.append(1)
    def score(self, pod, nodes, state):
        return 0
plugin = Once()
"""
    assert reuses(False, with_plugin(source, seeds=2)) == 0


def test_an_interrupted_sweep_resumes(tmp_path):
    def interrupt(done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), Sweep(1, cache=tmp_path) as sweep:
        sweep.run(jobs(seeds=3), interrupt)
    assert reuses(tmp_path, jobs(seeds=3)) == 2
    with Sweep(1, cache=tmp_path) as sweep, Sweep(1, cache=False) as fresh:
        assert sweep.run(jobs(seeds=3)) == fresh.run(jobs(seeds=3))


def test_a_full_cache_drops_the_runs_that_were_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr("sim.studies.sweep.cache.MOST_KEPT", 2)
    used_again, forgotten, newest = jobs(seeds=3)
    assert reuses(tmp_path, [used_again, forgotten]) == 0
    for path in tmp_path.rglob("*.json"):
        os.utime(path, (0, 0))
    assert reuses(tmp_path, [used_again, newest]) == 1
    assert len(list(tmp_path.rglob("*.json"))) == 2
    assert reuses(tmp_path, [used_again, newest]) == 2
    assert reuses(tmp_path, [forgotten]) == 0


def test_a_failed_run_is_not_kept_and_loses_no_other(tmp_path):
    given = jobs(seeds=3, measure=lambda result: 1 / (result.summary()["seed"] - 1))
    with Sweep(1, cache=tmp_path) as sweep:
        outcomes = sweep.run(given)
    assert len(list(tmp_path.rglob("*.json"))) == 2
    assert [outcome.value for outcome in outcomes] == [-1, None, 1]
    assert outcomes[1].error == "ZeroDivisionError: division by zero"


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        (SCORER, "+ shift", "- shift"),
        (SCORER, "SIGN = 1", "SIGN = -1"),
        (SCORER, "make(0)", "make(1)"),
        (SCORER, "power=1", "power=2"),
        (SCORER, "free ** power", "free * power"),
        (SCORER, "@sim.scorer", "@sim.scorer(reads=sim.Reads.NODE_PODS)"),
        (CLASS, "Own(2)", "Own(3)"),
        (CLASS, "= 100", "= 90"),
        (CLASS, "return 0", "return 1"),
        (CLASS, "[1.0, 2.0]", "[1.5, 2.0]"),
        (CLASS, "times, 3", "times, 4"),
        (CLASS, "import minimum", "import fmin as minimum"),
    ],
    ids=lambda text: text if len(text) < 50 else "",
)
def test_an_edited_plugin_runs_again_and_an_unedited_one_does_not(tmp_path, source, old, new):
    assert reuses(tmp_path, with_plugin(source)) == 0
    assert reuses(tmp_path, with_plugin(f"# moved down a line\n{source}")) == 1
    assert reuses(tmp_path, with_plugin(source.replace(old, new))) == 0


def test_all_else_that_a_run_depends_on_is_in_its_key(tmp_path):
    def from_file(source):
        (tmp_path / "file.py").write_text(source)
        return jobs(sim.Profile(add="plugin"), plugins=tmp_path / "file.py")

    different = [
        jobs(),
        jobs(seeds=2)[1:],
        jobs(load=2),
        jobs(settings={"tieBreak": "name"}),
        jobs(sim.Profile(remove_scores="*")),
        jobs(measure=lambda result: result.metric("nodes")),
        from_file(SCORER),
        from_file(SCORER.replace("SIGN = 1", "SIGN = -1")),
    ]
    assert [reuses(tmp_path, given) for given in different] == [0] * 8
    assert [reuses(tmp_path, given) for given in different] == [1] * 8


@pytest.mark.parametrize(
    "reading",
    [
        "int(open(PATH).readline())",
        "np.loadtxt(PATH)",
        "int(pathlib.Path(PATH).read_text())",
        "len(os.environ)",
        "len(__import__('os').listdir())",
    ],
)
def test_code_that_could_read_something_else_is_never_kept(tmp_path, reading):
    (tmp_path / "sign").write_text("1")
    head = f"import os, pathlib, numpy as np\nPATH = {str(tmp_path / 'sign')!r}"
    source = head + SCORER.replace("SIGN *", f"{reading} *")
    assert [reuses(tmp_path, with_plugin(source)) for _ in range(2)] == [0, 0]


def test_keys_are_the_same_in_another_process():
    script = f"{CLASS}\nfrom sim.studies.sweep.keys import key_of\nprint(key_of(plugin))"
    keys = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}, text=True
        ).strip()
        for seed in "12"
    }
    assert [len(key) for key in keys] == [64]


def test_a_damaged_entry_is_run_again(tmp_path):
    reuses(tmp_path, jobs())
    (entry,) = tmp_path.rglob("*.json")
    entry.write_text(entry.read_text()[:-3])
    assert [reuses(tmp_path, jobs()) for _ in range(2)] == [0, 1]


def test_what_cannot_be_done_is_refused_in_words(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(sim.InputError, match="cannot keep runs there"):
        Sweep(cache=tmp_path / "file")
    with pytest.raises(sim.InputError, match="workers: must be"):
        Sweep(0)
    lock = threading.Lock()
    with pytest.raises(sim.InputError, match="cannot be sent to a worker"), Sweep(2) as sweep:
        sweep.run(jobs(measure=lambda result: lock.locked()))


def test_variants_that_differ_only_in_their_devices_do_not_share_cached_runs(tmp_path):
    pool = {"nodes": 1, "allocatable": {"cpu": 8}, "devices": {"gpu.nvidia.com": 2}}
    work = {"arrivals": {"burst": 2}, "devices": {"gpu.nvidia.com": 1}}
    scenario = {"pools": {"p": pool}, "workloads": {"w": work}}
    variants = {"one": None, "two": {"workloads": {"w": {"devices": {"gpu.nvidia.com": 2}}}}}
    options = {"metrics": ["pods.placed"], "seeds": 1, "workers": 1, "cache": tmp_path}
    for _ in range(2):
        runs = sim.compare(scenario, variants=variants, **options).runs
        assert runs["pods.placed"].tolist() == [2, 1]


def whole_summary(result):
    return json.loads(json.dumps(result.summary()))


@pytest.mark.parametrize("workers", [1, 2])
def test_runs_that_reuse_what_was_read_give_what_plain_runs_do(workers):
    """The runs share their documents, but differ in what admission and the load make of them."""
    misspelt = workload("Deployment", "api", replicas=3, pod_spec={"nodeSelecter": {}})
    dump = [node("n1", 8), node("n2", 8), *running(inject), misspelt, pod("bare", cpu=3)]
    base = Experiment.of([dump, {"events": [{"at": 60, "fail": "n1"}]}])
    variants = [
        {},
        {"load": 2},
        [priority_class("usual", 7) | {"globalDefault": True}],
        {"load": 3, "settings": {"kubernetes": "1.34"}},
        {"patch": {"pod/web-0": None}},
    ]
    experiments = [base.with_inputs(base.inputs.variant(each)[0]) for each in variants]
    given = [Job(each, 0, whole_summary) for each in (*experiments, *experiments[::-1])]
    with Sweep(workers, cache=False) as sweep:
        values = [outcome.value for outcome in sweep.run(given)]
    assert values == [whole_summary(job.experiment.run(0)) for job in given]
    assert len({str(value) for value in values}) == len(variants)
    assert "nodeSelecter" in str(values[-1]["warnings"])

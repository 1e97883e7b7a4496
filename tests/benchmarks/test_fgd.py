"""The policies and the command of benchmarks/fgd.py. Scores are worked out in the comments."""

import io
import re
import subprocess
import sys
from collections import Counter
from importlib import import_module

import numpy as np
import pandas as pd
import pytest

import sim
from tests.paths import BENCHMARKS, SHARED, TRACES, needs_traces

pytestmark = pytest.mark.slow

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(BENCHMARKS)
    fgd, policies = import_module("fgd"), import_module("fgd_policies")
Ask = policies.Ask


@pytest.fixture
def files(tmp_path):
    def write(nodes, pods):
        """Nodes are (name, cores, GPUs, model), and pods are Asks that arrive in this order."""
        node_list, pod_list = tmp_path / "nodes.csv", tmp_path / "openb_pod_list_tiny.csv"
        lines = [f"{name},{cores * 1000},1024,{n},{model}" for name, cores, n, model in nodes]
        node_list.write_text("\n".join(["sn,cpu_milli,memory_mib,gpu,model", *lines]))
        lines = [f"p{i},1,{','.join(map(str, ask))}" for i, ask in enumerate(pods)]
        header = "name,memory_mib,cpu_milli,gpu_milli,num_gpu,gpu_spec"
        pod_list.write_text("\n".join([header, *lines]))
        return node_list, pod_list

    return write


@pytest.fixture
def watch(files):
    def run(policy, nodes, pods, *arguments, seed=0):
        """For each pod that had a choice: each node's score, and what was free on its GPUs."""
        seen = []

        class Watched(policy):
            reads = sim.Reads.ANYTHING  # Otherwise it would be asked only about changed nodes.

            def score(self, pod, nodes, state):
                scores = super().score(pod, nodes, state)
                by_name = zip(nodes.names, scores.tolist(), nodes.gpus.tolist(), strict=True)
                seen.append({name: (score, gpus) for name, score, gpus in by_name})
                return scores

        profile = sim.Profile(add=Watched(*arguments), remove_scores="*")
        sim.run(*files(nodes, pods), profile, seed=seed, settings={"tieBreak": "name"})
        return seen

    return run


def scores(seen):
    return {name: score for name, (score, _) in seen.items()}


def node_row(name, gpus, cores=64):
    """Describe a node whose GPU model is its name, so that `gpu_spec` can pin a pod to it."""
    return name, cores, gpus, name


def share(milli, on="", cores=1):
    return Ask(cores * 1000, milli, 1, on)


def whole(count, on="", cores=1):
    return Ask(cores * 1000, 1000, count, on)


CPU_ONLY = Ask(1000, 0, 0)


def test_dot_product(watch):
    nodes = [node_row("a", 8, 128), node_row("b", 4, 64)]
    seen = watch(policies.DotProd, nodes, [whole(2, cores=32), share(500, cores=16)])
    # a: 1 - (1/4 + 1/4) / 2; b: 1 - (1/8 + 1/8) / 2
    assert scores(seen[0]) == {"a": 75, "b": 87}
    # a: 1 - (1/8 + 1/16) / 2; b, with 32 cores and 2 GPUs left: 1 - (1/32 + 1/64) / 2
    assert scores(seen[1]) == {"a": 90, "b": 97}


def test_best_fit(watch):
    nodes = [node_row("a", 8, 128), node_row("b", 4, 64)]
    seen = watch(policies.BestFit, nodes, [whole(2, cores=32), share(500, cores=16)])
    # a: 1 - (3/4 + 3/4) / 2; b: 1 - (1/4 + 1/4) / 2
    assert scores(seen[0]) == {"a": 25, "b": 75}
    # a: 1 - (7/8 + 15/16) / 2; b: 1 - (1/8 + 3/16) / 2
    assert scores(seen[1]) == {"a": 9, "b": 84}


@pytest.mark.parametrize(
    ("ask", "expected"),
    [
        (share(300), {"small": 31, "large": 25, "used": 49, "shared": 97}),  # joins the 350
        (share(400), {"small": 31, "large": 25, "used": 49, "shared": 94}),  # joins the 600
        (share(700), {"small": 31, "large": 25, "used": 49, "shared": 49}),
        (whole(2), {"small": 31, "large": 25, "used": 48, "shared": 48}),
        (CPU_ONLY, {"small": 0, "large": 0, "used": 0, "shared": 0}),
    ],
)
def test_gpu_packing(watch, ask, expected):
    nodes = [node_row("small", 2), node_row("large", 8), node_row("used", 4), node_row("shared", 4)]
    before = [whole(1, "used"), share(400, "shared"), share(650, "shared"), CPU_ONLY]
    assert scores(watch(policies.GpuPacking, nodes, [*before, ask])[-1]) == expected


@pytest.mark.parametrize(
    ("ask", "bases"),
    [
        (share(100), {"empty": 25, "shares": 75, "mixed": 50, "pairs": 0}),
        (whole(1), {"empty": 25, "shares": 0, "mixed": 50, "pairs": 0}),
        (whole(2), {"empty": 25, "shares": 0, "mixed": 0, "pairs": 75}),
    ],
)
def test_gpu_clustering(watch, ask, bases):
    nodes = [
        node_row("empty", 4),
        node_row("shares", 8),
        node_row("mixed", 8),
        node_row("pairs", 8),
    ]
    before = [share(500, "shares"), share(500, "mixed"), whole(1, "mixed"), whole(2, "pairs")]
    seen = watch(policies.GpuClustering, nodes, [CPU_ONLY, *before, ask])
    assert set(scores(seen[0]).values()) == {0}
    fullness = {"empty": 12, "shares": 1, "mixed": 4, "pairs": 6}  # 25 * (4, 0.5, 1.5, 2) // 8
    assert scores(seen[-1]) == {name: bases[name] + fullness[name] for name in bases}


def test_fgd_scores_the_change_in_fragmentation(watch):
    typical = [share(500), whole(1)]
    nodes = [
        node_row("idle", 2),
        node_row("half", 2),
        node_row("scrap", 2),
        node_row("starved", 2, cores=1),
    ]
    pods = [share(500, "half"), share(300, "scrap"), share(500), share(500)]
    seen = watch(policies.FGD, nodes, pods, typical)
    # idle: 0 to 250. half: 250 to 0. scrap: 350 to 200. starved: 0 to all 1500, for want of CPU.
    assert scores(seen[-2]) == {"idle": 43, "half": 56, "scrap": 53, "starved": 18}
    # half took that pod. Its last GPU is next, which no whole pod could then use: 0 to 250.
    assert scores(seen[-1]) == {"idle": 43, "half": 43, "scrap": 53, "starved": 18}


def test_fgd_counts_models_whole_gpus_and_cpu_only_pods(watch):
    typical = [whole(2, "a|c"), CPU_ONLY]
    nodes = [node_row("a", 2), node_row("b", 2), node_row("c", 4)]
    # a: 1000 to 1000. b, of no use to either: 2000 to 1000. c: 2000 to 1500.
    assert scores(watch(policies.FGD, nodes, [whole(1)], typical)[0]) == {"a": 50, "b": 73, "c": 62}
    # Taking all 64 cores of a or c strands its GPUs: 1000 to 2000, and 2000 to 4000.
    seen = watch(policies.FGD, nodes, [Ask(64_000, 0, 0)], typical)
    assert scores(seen[0]) == {"a": 26, "b": 50, "c": 11}


@pytest.mark.parametrize(
    ("policy", "arguments", "left"),
    [(policies.FGD, [[share(500)]], [600, 800]), (policies.BestFit, [], [400, 1000])],
)
def test_only_fgd_opens_a_gpu_to_leave_no_scrap(watch, policy, arguments, left):
    pods = [share(400, "a"), share(200, "a"), CPU_ONLY]
    assert watch(policy, [node_row("a", 2), node_row("b", 2)], pods, *arguments)[-1]["a"][1] == left


def test_typical_pods_are_the_shortest_prefix_that_covers_95_percent():
    workload = [share(100, cores=2), *[CPU_ONLY] * 18, whole(1)]
    assert policies.typical_pods(workload) == {CPU_ONLY: 18, share(100, cores=2): 1}


def test_random_spreads_over_nodes_and_gpus_whatever_the_tie_rule(watch):
    nodes, pods = [node_row("a", 2, 128), node_row("b", 2, 128)], [Ask(100, 1, 1)] * 200
    seen = watch(policies.Random, nodes, pods)
    assert all(Counter(scores(each).values()) == {100: 1, 0: 1} for each in seen)
    taken = [1000 - left for _, gpus in seen[-1].values() for left in gpus]
    assert taken == pytest.approx([50] * 4, abs=25)  # four standard deviations
    assert seen == watch(policies.Random, nodes, pods)
    assert seen != watch(policies.Random, nodes, pods, seed=1)


def test_a_point_is_the_mean_of_what_rounds_to_it_or_else_beside_it():
    arrived, allocated = np.array([49.4, 49.6, 50.4, 79.0, 81.2]), np.array([1.0, 2, 4, 6, 8])
    assert fgd.allocated_at(50, arrived, allocated) == 3
    assert fgd.allocated_at(80, arrived, allocated) == 7
    assert np.isnan(fgd.allocated_at(90, arrived, allocated))


def test_the_command_prints_a_row_for_each_policy_and_point(files):
    paths = files([(f"n{i}", 64, 4, "T4") for i in range(25)], [share(600)])
    options = ["--seeds", "2", "--jobs", "2", "--policy", "FGD", "--policy", "Random"]
    command = [sys.executable, BENCHMARKS / "fgd.py", *paths, *options]
    out = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert out.startswith("trace,policy,arrived_pct,allocated_pct_mean,allocated_pct_std,seeds\n")
    # Each of the 100 GPUs holds one share of 0.6. Demand is 49.8 and 50.4 around 50%.
    assert pd.read_csv(io.StringIO(out)).to_numpy().tolist() == [
        ["tiny", policy, point, 50.1 if point == 50 else 60, 0, 2]
        for policy in ("FGD", "Random")
        for point in (50, 80, 90, 100, 110, 130)
    ]


def test_a_node_list_is_refused_as_the_pods(files):
    nodes, _ = files([node_row("a", 1)], [])
    with pytest.raises(sim.InputError, match="lists nodes"):
        fgd.simulate(nodes, nodes, "FGD", 0)


@pytest.mark.parametrize("name", ["fgd.py", "fgd_policies.py"])
def test_only_public_names_are_used(name):
    source = (BENCHMARKS / name).read_text()
    assert not re.search(r"from sim\b", source)
    assert set() < set(re.findall(r"\bsim\.(\w+)", source)) <= set(sim.__all__)
    assert set(re.findall(r"\bcontext\.(\w+)", source)) <= {"random"}


def test_a_scenario_fills_a_cluster_as_python_does(files):
    nodes, pods = files([node_row("a", 8), node_row("b", 8)], [share(500), whole(1), CPU_ONLY])
    scenario = {"traces": [{"file": str(pods), "fill": {"to": 0.75, "of": policies.GPU}}]}
    filled = sim.run(nodes, sim.read(pods).fill(0.75, of=policies.GPU)).pods
    pd.testing.assert_frame_equal(sim.run(nodes, scenario).pods, filled)
    assert filled[f"{policies.GPU}.requested"].sum() in (11.5, 12)
    with pytest.raises(sim.InputError, match=r"no node has gpu; its rows ask for .*nvidia.com/gpu"):
        sim.run(nodes, sim.read(pods).fill(0.75, of="gpu"))


@needs_traces
def test_fgd_is_near_the_published_result():
    nodes = TRACES / "openb_node_list_gpu_node.csv"
    pods = TRACES / "openb_pod_list_default.csv"
    measured = fgd.curve(fgd.simulate(nodes, pods, "FGD", fgd.FIRST_SEED))
    published = pd.read_csv(SHARED / "reference" / "fgd-results.csv")
    rows = published.query("trace == 'default' and policy == 'FGD'").set_index("arrived_pct")
    for point in (100, 130):
        mean, std = rows.loc[point, ["allocated_pct_mean", "allocated_pct_std"]]
        assert measured[point] == pytest.approx(mean, abs=max(0.4, 3 * std * (1 + 1 / 10) ** 0.5))

"""Users' real files give the facts that their index lists. They are not shipped: these skip."""

import json
import re

import pytest

import sim
from sim.runtime.running import Experiment
from sim.studies.inspect.study import inspect
from tests.controllers.support import play, running, warnings_of
from tests.manifests import node, pod
from tests.paths import SAMPLES, needs_samples

pytestmark = needs_samples
DUMP = SAMPLES / "dumps/everything.json"
WHOLE_DUMPS = [
    "everything.json",
    "nodes-pods-managed-fields.yaml",
    "cluster-info-dump.txt",
    "cluster-info-dump-yaml.txt",
]
AMOUNTS = r"(\d+)m cpu, (\d+) B"


def listed(pattern):
    """The files whose facts match the pattern, each with the numbers in it."""
    index, folder, found = SAMPLES / "SOURCES.md", "", []
    if not index.exists():
        return []
    for line in index.read_text().splitlines():
        folder = line[3:] if line.startswith("## ") else folder
        cells = [cell.strip(" `") for cell in line.split("|")]
        ours = folder in ("dumps/", "apps/", "scheduler-config/") and len(cells) > 5
        if ours and (match := re.search(pattern, cells[4])):
            numbers = tuple(map(int, match.groups()))
            found.append(pytest.param(SAMPLES / folder / cells[1], numbers, id=cells[1]))
    return found


def inspected(*inputs):
    return inspect(Experiment.of(inputs))


def amounts(found, key):
    cpu, memory = (found["resources"].get(name, {key: 0})[key] for name in ("cpu", "memory"))
    return round(cpu * 1000), round(memory * 2**30)


@pytest.mark.parametrize(("path", "facts"), listed(rf"nodes (\d+): allocatable {AMOUNTS}"))
def test_nodes(path, facts):
    found = inspected(path)
    assert (found["nodes"], *amounts(found, "allocatable")) == facts


@pytest.mark.parametrize(("path", "facts"), listed(rf"pods (\d+): requests {AMOUNTS}"))
def test_pods(path, facts):
    found = inspected(path)
    assert (found["pods"]["at_start"], *amounts(found, "requested")) == facts


@pytest.mark.parametrize(("path", "facts"), listed(rf"of them bound (\d+): {AMOUNTS}"))
def test_bound_pods(path, facts):
    found = inspected(path)
    assert (found["pods"]["bound"], *amounts(found, "bound")) == facts


@pytest.mark.parametrize(("path", "facts"), listed(rf"node (\d+) DaemonSet pod: {AMOUNTS}"))
def test_daemons(path, facts):
    found = inspected(path, node("n", labels={"kubernetes.io/os": "linux"}))
    assert (found["pods"]["at_start"], *amounts(found, "requested")) == facts


@pytest.mark.parametrize("name", WHOLE_DUMPS)
def test_a_dump_is_state(name):
    result = sim.run(SAMPLES / "dumps" / name)
    assert result.metric("pods.submitted") == 16
    assert result.metric("pods.never_placed") == 3
    assert result.pods["initial"].sum() == 13
    assert result.metric("utilization.cpu.peak") <= 8500 / 19670


def test_the_nodes_hold_what_kubectl_described():
    simulation = sim.Simulation()
    simulation.apply(DUMP)
    nodes = simulation.result().nodes
    assert nodes["cpu.requested"].tolist() == [2.3, 2.15, 1.95, 2.1]
    kibibytes = [3328 * 1024, 3984741, 3722597, 8320 * 1024]
    assert (nodes["memory.requested"] * 2**20).tolist() == pytest.approx(kibibytes, abs=1)


def test_a_dump_s_workloads_roll_out():
    kinds = ["deployment/web", "statefulset/cache", "daemonset/log-agent"]
    restart = {"at": 60, "restart": kinds}
    # The hard zone spread counts the cordoned node's zone, which can take no new pod.
    assert "web: the rollout is stuck" in warnings_of(play(DUMP, events=[restart]))
    pods = running(play(DUMP, events=[{"uncordon": "general-c"}, restart]))
    mine = pods[pods["name"].str.match("web|cache|log-agent")]
    assert len(mine) == 10
    assert (mine["submitted_seconds"] >= 60).all()


def test_repacking_places_all_but_daemons_again():
    pods = play(DUMP, repack=True).pods
    assert pods[pods["initial"]]["name"].str.startswith("log-agent").tolist() == [True] * 4
    assert set(pods[pods["node"] == "general-c"]["workload"]) == {"daemonset/kube-system/log-agent"}


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("dumps/pods-list.yaml", "bound to nodes that are not in the input"),
        ("scheduler-config/eks-bin-packing-install.yaml", "no profile is called default-scheduler"),
        ("snapshots/scheduler-simulator-export.json", "without the plugin EBSLimits"),
    ],
)
def test_warnings(name, warning):
    assert warning in warnings_of(sim.run(SAMPLES / name, node("n")))


@pytest.mark.parametrize(
    "name",
    [
        "dumps/support-bundle-pods-empty.json",
        "apps/prometheus-role-list.yaml",
        "apps/helm-only-empty-documents.yaml",
    ],
)
def test_files_with_nothing_to_schedule_change_nothing(name):
    summary = sim.run(SAMPLES / name, node("n"), pod("p")).summary()
    assert (summary["pods"]["submitted"], summary["pods"]["placed"]) == (1, 1)


@pytest.mark.parametrize(
    ("name", "plugins"),
    [
        ("coscheduling-v1.yaml", ["Coscheduling"]),
        ("trimaran-v1beta3.yaml", ["TargetLoadPacking"]),
        ("configmap-v1beta3.yaml", ["TopologicalSort", "NetworkOverhead"]),
        ("fgd-v1beta1.yaml", ["Open-Gpu-Share", "FGDScore", "Simon"]),
    ],
)
def test_plugins_from_elsewhere_are_named_and_can_be_skipped(name, plugins):
    given = (SAMPLES / "scheduler-config" / name, node("n"), pod("p"))
    with pytest.raises(sim.InputError, match=f"unknown plugin {plugins[0]}"):
        sim.run(*given)
    warnings = warnings_of(sim.run(*given, settings={"skipPlugins": plugins}))
    assert all(plugin in warnings for plugin in plugins)


def test_an_unrendered_template_is_refused():
    with pytest.raises(sim.InputError, match="helm template"):
        sim.run(SAMPLES / "scheduler-config/unrendered-helm-template.yaml")


def test_support_bundle_pods_run_on_its_nodes():
    files = [SAMPLES / f"dumps/support-bundle-{part}.json" for part in ("nodes", "pods-longhorn")]
    result = sim.run(*files)
    assert result.metric("utilization.cpu.final") == pytest.approx(2880 / 12000)
    assert "not in the input, such as" not in json.dumps(result.summary())

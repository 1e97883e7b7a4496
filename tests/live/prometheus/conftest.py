"""A real Prometheus that holds two clusters: a simulated week, and some hours of odd cases."""

import math
import shutil
from itertools import chain

import numpy as np
import pytest

import sim
from benchmarks.prometheus import GIB, ORIGIN, Exporter, Node, Pod, fill, serving
from tests import manifests
from tests.live.prometheus.clusters import DAY, HOUR, ODD_NODES, ODD_PODS, WEEK, web_cores


@pytest.fixture(scope="package")
def week():
    """The nodes and pods of a simulated week, in which jobs wait beside a Deployment."""
    nodes = [manifests.node(f"node-{n}", cpu=4, labels={"pool": "general"}) for n in range(2)]
    jobs = {"arrivals": "2/h", "requests": {"cpu": 2, "memory": "1Gi"}, "runTime": "40m"}
    scenario = {"workloads": {"build": jobs}, "until": "7d"}
    scenario |= {"apiVersion": "schedsim.io/v1", "kind": "Scenario"}
    frame = sim.run(nodes, manifests.deployment("web", 2), scenario).pods.fillna(
        {"bound_seconds": math.inf, "ended_seconds": math.inf}
    )
    pods = []
    for n, row in enumerate(frame.itertuples()):
        times = row.submitted_seconds, row.bound_seconds, row.ended_seconds
        if row.name.startswith("web"):
            owner = "ReplicaSet", "web-5d9c7b6f4"
            more = {"cores": web_cores, "memory": GIB / 4}
            pod = Pod(f"web-{n}", {"cpu": 1, "memory": GIB}, -99, -98, owner=owner, **more)
        else:
            more = {"lingers": n % 2 * 600, "cores": lambda t: 0.5 + 0 * t, "memory": GIB / 2}
            owner = "Job", f"build-{n}"
            pod = Pod(row.name, {"cpu": 2, "memory": GIB}, *times, owner=owner, **more)
        pod.node = row.node if pod.bound < math.inf else ""
        pods.append(pod)
    size, labels = {"cpu": 4, "memory": 16 * GIB}, {"karpenter.sh/nodepool": "general"}
    return [Node(f"node-{n}", size, labels=labels) for n in range(2)], pods


@pytest.fixture(scope="package")
def database(tmp_path_factory, week):
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        pytest.skip("Prometheus is not installed")
    series = []

    def export(exporter, nodes, pods):
        series.extend([*map(exporter.node, nodes), *map(exporter.pod, pods)])

    export(Exporter(np.arange(0, WEEK + 900, 120.0), cluster="week"), *week)
    # Two replicas scrape the odd cluster, without `honor_labels`, and both are down for an hour.
    times = np.arange(0, 8 * HOUR, 30.0)
    times = times[(times < 5 * HOUR + 100) | (times > 6 * HOUR + 100)]
    for replica in (0, 1):
        target = {"cluster": "odd", "replica": str(replica), "namespace": "monitoring"}
        exporter = Exporter(times + 11 * replica, True, **target, pod="exporter", node="a")
        export(exporter, ODD_NODES, ODD_PODS)
        hpa = {"namespace": "default", "horizontalpodautoscaler": "api"}
        target = {"scaletargetref_kind": "Deployment", "scaletargetref_name": "api"}
        metric = {"metric_name": "cpu", "metric_target_type": "utilization"}
        series.append(
            [
                exporter.series(f"kube_horizontalpodautoscaler_{name}", 1, 0, DAY, **hpa, **labels)
                for name, labels in (("info", target), ("spec_target_metric", metric))
            ]
        )
    folder = tmp_path_factory.mktemp("prometheus")
    fill(folder, chain.from_iterable(series))
    return folder


@pytest.fixture(scope="package")
def url(database):
    with serving(database, prefix="/monitoring") as address:
        yield address


@pytest.fixture(scope="package")
def imported_week(url, tmp_path_factory):
    path = tmp_path_factory.mktemp("week") / "week.jsonl"
    return sim.history(url, path, start=ORIGIN, end=ORIGIN + WEEK, selector="cluster=week")


@pytest.fixture(scope="package")
def imported_odd(url, tmp_path_factory):
    path = tmp_path_factory.mktemp("odd") / "odd.jsonl"
    return sim.history(url, path, since="30d", end=ORIGIN + DAY, selector='{cluster="odd"}')

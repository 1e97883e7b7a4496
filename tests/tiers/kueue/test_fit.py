"""`fit` asks Kueue first, and then the nodes."""

import pytest

import sim
from tests.manifests import node
from tests.tiers.kueue.builders import flat, manifest, operator, queue, queued_job, template

LABELS = {"metadata": {"labels": {"app": "web"}}}
REPLICAS = {
    "replicas": 2,
    "selector": {"matchLabels": {"app": "web"}},
    "template": template() | LABELS,
}
GROUP = {
    "labels": {"kueue.x-k8s.io/pod-group-name": "group"},
    "annotations": {"kueue.x-k8s.io/pod-group-total-count": "2"},
}
TWO_CORES = {
    "job": [queued_job("x", pods=2)],
    "pod": [manifest("v1", "Pod", "x", template(2)["spec"])],
    "group": [manifest("v1", "Pod", name, template()["spec"], **GROUP) for name in "xy"],
    "deployment": [manifest("apps/v1", "Deployment", "x", REPLICAS)],
    "statefulset": [manifest("apps/v1", "StatefulSet", "x", REPLICAS)],
}


def cluster(*more):
    return flat([queue(cpu=7), operator(), *more])


@pytest.mark.parametrize("nodes", [[], [node("n", cpu=32)]], ids=["quota alone", "nodes"])
@pytest.mark.parametrize("kind", TWO_CORES)
def test_every_copy_needs_quota(kind, nodes):
    found = sim.fit(*TWO_CORES[kind], into=cluster(*nodes))
    assert (bool(found), found.more_copies, found.runs_out) == (
        True,
        2,
        "waiting for quota: its own (cpu)",
    )
    assert found.pods["admitted"].tolist() == [True] * len(found.pods)


@pytest.mark.parametrize(("cores", "fits", "more"), [((2,), True, 2), ((2, 9), False, 0)])
def test_rows_need_quota(tmp_path, cores, fits, more):
    rows = "".join(f"j{n},0,60,{n},0,a\n" for n in cores)
    (path := tmp_path / "jobs.csv").write_text("name,arrival,duration,cpu,memory,queue\n" + rows)
    found = sim.fit(path, into=cluster(node("n", cpu=32)))
    assert (bool(found), found.more_copies, len(found.pods)) == (fits, more, len(cores))


@pytest.mark.parametrize(
    ("cpu", "verdict"),
    [(4, "Admitted, and fits"), (5, "Admitted, but does not fit"), (8, "Not admitted")],
)
def test_the_verdict_tells_quota_from_nodes(cpu, verdict):
    assert repr(sim.fit(queued_job("x", cpu), into=cluster(node("n", cpu=4)))).startswith(verdict)


def test_without_nodes_only_a_queue_can_answer():
    with pytest.raises(sim.InputError, match="has no nodes, and no queue"):
        sim.fit(queued_job("x", queue=None), into=cluster())

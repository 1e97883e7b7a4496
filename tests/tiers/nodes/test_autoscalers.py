"""Cluster Autoscaler and Karpenter in whole runs, and together with the other features."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from tests.manifests import GPU, deployment, node, pod
from tests.properties import examples

ROOM = {"cpu": 4, "memory": "16Gi", "pods": 110}
BOTH = pytest.mark.parametrize("tier", ["Cluster Autoscaler", "Karpenter"])


def own(kind, spec, name="default"):
    return {"apiVersion": "schedsim.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def instance_type(name, price=1, room=ROOM, **spec):
    return own("InstanceType", {"capacity": room, "offerings": [{"price": price}], **spec}, name)


def node_pool(**spec):
    header = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "p"}}
    return header | {"spec": {"template": {"spec": {}}, **spec}}


def scaling(tier, most=10, room=ROOM):
    """Write an empty pool of nodes that cost 1 an hour, which the tier may grow."""
    if tier == "Karpenter":
        return [instance_type("m", room=room), node_pool(limits={"cpu": most * room["cpu"]})]
    pool = {"nodes": 0, "allocatable": room, "price": "1/h", "autoscale": {"min": 0, "max": most}}
    return [{"pools": {"p": pool}}]


def burst(count, **fields):
    jobs = {"arrivals": {"burst": count, "start": 60}, "runTime": "1h", "requests": {"cpu": 3}}
    return {"workloads": {"jobs": jobs | fields}}


@BOTH
@pytest.mark.parametrize("startup", [60, 300])
def test_nodes_come_for_a_burst_and_go_after_it(tier, startup):
    settings = {"latency": {"nodeStartup": startup}}
    result = sim.run(*scaling(tier), burst(3), until="3h", settings=settings)
    nodes = result.summary()["provisioned"]
    assert (nodes["added"], nodes["removed"], nodes["pods_waited"]) == (3, 3, 3)
    assert startup <= nodes["mean_wait"] <= startup + 20
    assert (nodes["total_wait"], nodes["replicas_wait"]) == (
        pytest.approx(3 * nodes["mean_wait"]),
        0,
    )
    assert 3 * (1 + startup / 3600) < nodes["cost"] < 3 * (1.25 + startup / 3600)
    assert result.summary()["evictions"]["total"] == 0


@BOTH
def test_a_limit_holds_and_is_explained(tier):
    result = sim.run(*scaling(tier, most=2), deployment("web", 3, cpu=3), until="1h")
    assert result.summary()["provisioned"]["peak_nodes"] == 2
    said = " ".join(result.explain("web", at="30m").to_dict()["tiers"][tier])
    assert "maximum" in said or "limit" in said


@BOTH
def test_only_its_quota_is_in_the_way_of_a_pod_that_would_get_a_node(tier):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q"}}
    quota["spec"] = {"hard": {"requests.cpu": 2}}
    result = sim.run(*scaling(tier), node("small", cpu=1), quota, deployment("web", cpu=3))
    [remedy] = result.explain("web").to_dict()["remedies"]
    assert remedy["node"] == "the autoscaler's new node"
    assert ["quota" in change for change in remedy["changes"]] == [True]


@BOTH
def test_a_pod_that_no_node_could_hold_gets_none(tier):
    result = sim.run(*scaling(tier), deployment("web", cpu=5), until="1h")
    assert result.summary()["provisioned"]["added"] == 0
    said = " ".join(result.explain("web").to_dict()["tiers"][tier])
    assert "Insufficient cpu" in said or "no instance type is large enough" in said


@BOTH
@pytest.mark.parametrize("is_protected", [False, True])
def test_pods_are_moved_together_unless_a_budget_forbids_it(tier, is_protected):
    # Each small pod gets a node of its own, beside a job that then ends.
    small = {"replicas": 2, "requests": {"cpu": 1}, "labels": {"app": "web"}}
    jobs = {"arrivals": {"burst": 2}, "runTime": "1h", "requests": {"cpu": 3}}
    selector = {"matchLabels": {"app": "web"}}
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}}
    budget["spec"] = {"selector": selector, "maxUnavailable": int(not is_protected)}
    work = {"workloads": {"jobs": jobs, "web": small | {"replicas": 0}}}
    work["events"] = [{"at": "10m", "scale": {"deployment/web": 2}}]
    result = sim.run(*scaling(tier), work, budget, until="3h")
    evictions = result.summary()["evictions"]["by_evictor"]
    assert evictions == ({} if is_protected else {tier: 1})
    if is_protected:
        assert "default/b" in repr(result.explain(result.nodes["name"][0], at="2h"))


@BOTH
@pytest.mark.parametrize("gang", [False, True], ids=["kueue", "volcano"])
def test_queued_jobs_get_nodes_within_their_quota(tier, gang):
    jobs = burst(3, queue="a", gang=gang, pods=2, allAtOnce=True, requests={GPU: 8})
    inputs = scaling(tier, room=ROOM | {GPU: 8})
    result = sim.run(*inputs, jobs | {"queues": {"a": {GPU: 32}}}, until="4h")
    assert (result.jobs["started_seconds"] / 3600).round().tolist() == [0, 0, 1]
    # Volcano calls the pods of a group over its quota unschedulable too, so they get nodes.
    assert result.summary()["provisioned"]["peak_nodes"] == (6 if gang else 4)


@BOTH
def test_a_failed_node_is_made_up_for(tier):
    events = {"events": [{"at": "1h", "fail": {"pool": "p", "count": 1}}]}
    result = sim.run(*scaling(tier), deployment("web", 2, cpu=3), events, until="3h")
    assert result.summary()["provisioned"]["added"] == 3
    assert result.availability["ready"].iloc[-1] == 2


@BOTH
def test_fit_answers_for_today_and_names_what_would_be_added(tier):
    answer = sim.fit(deployment("web", 2, cpu=3), into=[node("small", cpu=1), *scaling(tier)])
    assert not answer
    assert sum(row["count"] for row in answer.summary()["autoscaling"]["nodes"]) == 2


def test_karpenter_replaces_a_node_by_a_cheaper_one():
    types = [instance_type("large", 4, ROOM | {"cpu": 16}), instance_type("small")]
    shrink = {"events": [{"at": "1h", "scale": {"deployment/web": 1}}]}
    result = sim.run(*types, node_pool(), deployment("web", 8, cpu=2), shrink, until="2h")
    by_type = result.summary()["provisioned"]["by_type"]
    assert by_type["large"]["node_hours"] == pytest.approx(1, abs=0.05)
    assert by_type["small"]["node_hours"] == pytest.approx(1, abs=0.05)


def test_spot_nodes_are_cheaper_and_are_taken_away():
    spot = instance_type("m", spotDiscount="75%", spotInterruptions="12/day")
    summary = sim.run(spot, node_pool(), deployment("web"), until="2d").summary()
    assert 12 <= summary["evictions"]["by_evictor"]["spot interruption"] <= 36
    assert summary["provisioned"]["by_capacity_type"]["spot"]["cost"] < 48 * 0.3


def test_the_flags_and_limits_of_a_dump_are_read():
    program = deployment("cluster-autoscaler", cpu=0, namespace="kube-system")
    container = program["spec"]["template"]["spec"]["containers"][0]
    container |= {"image": "cluster-autoscaler:v1.34.0", "args": ["--nodes=1:2:general"]}
    first = node("a", labels={"eks.amazonaws.com/nodegroup": "general"})
    result = sim.run(first, program, deployment("web", 4, cpu=3), until="1h")
    assert result.summary()["provisioned"]["peak_nodes"] == 2


def test_a_bad_flag_is_an_error_that_names_it():
    flags = own("ClusterAutoscaler", {"args": ["--expander=cheapest"]})
    with pytest.raises(sim.InputError, match="--expander"):
        sim.run(node("a"), pod("p"), flags)


@BOTH
@examples(8)
@given(st.integers(0, 10**6))
def test_every_job_runs_and_every_node_goes_again(tier, seed):
    arrivals = {"rate": "30/h", "count": 20}
    jobs = burst(0, arrivals=arrivals, runTime={"min": 60, "max": 1800}, requests={"cpu": [1, 3]})
    summary = sim.run(*scaling(tier, most=4), jobs, seed=seed, until="12h").summary()
    nodes = summary["provisioned"]
    assert summary["jobs"]["never_started"] == 0
    assert nodes["added"] == nodes["removed"]
    # Karpenter's limits leave out the nodes that it is removing.
    assert nodes["peak_nodes"] <= 4 or tier == "Karpenter"
    assert nodes["cost"] == pytest.approx(nodes["node_hours"])


@BOTH
def test_the_wait_for_a_node_leaves_out_that_for_quota(tier):
    jobs = burst(2, queue="a") | {"queues": {"a": {"cpu": 3}}}
    jobs["events"] = [{"at": "30m", "cordon": {"pool": "p"}}]
    summary = sim.run(*scaling(tier), jobs, until="3h").summary()
    assert summary["provisioned"]["pods_waited"] == 2
    assert summary["provisioned"]["mean_wait"] < 90 < summary["latency"]["mean"]

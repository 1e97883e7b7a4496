"""What a hub's placements come to, in the members and in the results."""

import math
from collections import Counter

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import sim
from tests.manifests import deployment, job, node, placed, pod, scenario, started
from tests.properties import examples
from tests.tiers.kueue.builders import manifest, template, warned
from tests.tiers.multicluster.hub.support import REGION, loaded, nodes_of, pool, weights
from tests.tiers.multicluster.karmada.builders import (
    AGGREGATED,
    DYNAMIC,
    cluster,
    policy,
    preempting,
    shares,
    with_nodes,
)

RUN_TIME = "schedsim.io/run-time"
both_kinds = pytest.mark.parametrize(
    "member", [[cluster("east", 4)], with_nodes("east", 4)], ids=["summary", "nodes"]
)


def test_a_workload_that_nothing_selects_makes_no_pods_and_is_never_placed():
    simulation = started(*with_nodes("east", 4), deployment("web", 3))
    assert placed(simulation) == nodes_of(simulation, "east") == {}
    summary = simulation.result().summary()
    assert summary["pods"]["waiting"] == 3
    assert "nothing places Deployment/default/web" in summary["warnings"][0]
    assert "No placement or policy selects it" in repr(simulation.explain("web"))


def test_a_workload_that_came_before_the_hub_moves_to_it():
    simulation = started(deployment("web", 2))
    simulation.apply([*with_nodes("east", 4), policy(DYNAMIC)])
    simulation.advance(1)
    assert placed(simulation) == {}
    assert list(nodes_of(simulation, "east").values()) == ["east-0"] * 2


@both_kinds
def test_latency_runs_from_submission_on_the_hub(member):
    simulation = started(*member, deployment("web", 2), seconds=30)
    simulation.apply(policy(DYNAMIC))
    simulation.advance(30)
    summary = simulation.result().summary()
    assert (summary["pods"]["submitted"], summary["pods"]["placed"]) == (2, 2)
    assert summary["latency"]["mean"] == pytest.approx(30, abs=0.1)
    by_tier = summary["latency"]["by_tier"]
    assert by_tier["hub"]["mean"] == 30
    assert sum(row["mean"] for row in by_tier.values()) == pytest.approx(summary["latency"]["mean"])


@both_kinds
def test_a_job_waits_for_the_one_before_it_to_finish(member):
    result = sim.run(member, policy(DYNAMIC), job("a", 4, 100), job("b", 4, 50))
    assert result.pods.state.tolist() == ["finished"] * 8
    waited = result.metric("clusters.time_to_placement.max")
    assert 100 <= waited < 200  # Karmada's backoff doubles
    assert result.metric("latency.max") == pytest.approx(waited, abs=0.1)
    hours = result.metric("clusters.members.east.utilization.cpu.hours")
    assert hours == pytest.approx(600 / 3600)


@both_kinds
def test_a_preemption_on_the_hub_costs_the_victims_their_work(member):
    simulation = started(*member, *preempting(), job("low", 4, 500, priority=1), seconds=100)
    simulation.apply(job("high", 4, 10, priority=9))
    simulation.advance(2000)
    result = simulation.result()
    assert result.summary()["clusters"]["preemptions"] == {
        "victims": 1,
        "preemptors": 1,
        "replicas": 4,
    }
    assert result.pods.state.value_counts().to_dict() == {"finished": 8, "preempted": 4}
    assert set(result.preemptions.preemptor_priority) == {9}
    assert result.metric("preemptions.work_lost_seconds") >= 399


def test_a_divided_jobs_completions_all_run_and_no_more():
    work = job("work", 3, 10)
    work["spec"]["completions"] = 10
    members = with_nodes("east", 8) + with_nodes("west", 8)
    pods = sim.run(members, policy(weights(east=2, west=1)), work).pods
    assert set(pods.state) == {"finished"}
    assert pods.cluster.value_counts().to_dict() == {"east": 7, "west": 3}


def test_edits_scaling_and_deletion_reach_the_copies():
    simulation = started(*with_nodes("east", 16), policy(DYNAMIC), deployment("web", 2))
    simulation.apply(deployment("web", 5, cpu=2))
    simulation.advance(600)
    assert simulation.result().nodes["cpu.requested"].tolist() == [10]
    simulation.delete(deployment("web", 0))
    simulation.advance(60)
    assert nodes_of(simulation, "east") == {}
    assert simulation.result().metric("pods.waiting") == 0


def test_a_scale_event_acts_on_the_hubs_workload():
    events = [{"at": 60, "scale": {"deployment/web": 6}}]
    given = scenario(pools={"e": pool("east", 2)}, events=events)
    result = sim.run(given, cluster("east"), policy(DYNAMIC), deployment("web", 2))
    assert result.shares[["time_seconds", "units"]].to_numpy().tolist() == [[0, 2], [60, 6]]


def test_a_copy_takes_the_claim_that_it_names():
    claim = {
        "apiVersion": "resource.k8s.io/v1",
        "kind": "ResourceClaim",
        "metadata": {"name": "shared"},
        "spec": {
            "devices": {"requests": [{"name": "a", "exactly": {"deviceClassName": "gpu.io"}}]}
        },
    }
    web = deployment("web", 2, resourceClaims=[{"name": "c", "resourceClaimName": "shared"}])
    given = scenario(pools={"e": pool("east", 1, devices={"gpu.io": 2})})
    result = sim.run(given, cluster("east"), policy(DYNAMIC), claim, web)
    assert result.metric("pods.placed") == 2
    assert result.metric("devices.by_class[east/gpu.io].final") == 0.5


def test_a_member_that_gains_nodes_runs_what_it_had():
    simulation = started(cluster("east", 4), policy(DYNAMIC), deployment("web", 2), seconds=10)
    simulation.apply(with_nodes("east", 8)[1:])
    simulation.advance(10)
    assert list(nodes_of(simulation, "east").values()) == ["east-0"] * 2
    assert simulation.result().metric("clusters.members.east.utilization.cpu.final") == 0.25


def test_a_member_whose_pool_is_empty_places_nothing():
    given = scenario(pools={"e": pool("east", 0)})
    result = sim.run(given, cluster("east", 100), policy({}), deployment("web", 2))
    assert result.metric("pods.never_placed") == 2


def test_a_summarys_utilization_adds_replicas_to_foreign_load():
    simulation = started(loaded("east", 10, 2), policy(DYNAMIC), seconds=50)
    simulation.apply(deployment("web", 4))
    simulation.advance(50)
    found = simulation.result().summary()["clusters"]["members"]["east"]
    assert found["nodes"] is None
    use = found["utilization"]["cpu"]
    assert (use["allocatable"], use["mean"], use["final"]) == pytest.approx((10, 0.4, 0.6))


def test_replicas_that_fit_no_node_are_pending_in_their_member():
    simulation = started(*with_nodes("east", 3, 3), policy({}), deployment("web", 3, cpu=2))
    assert simulation.result().metric("clusters.pending.final") == 1
    said = repr(simulation.explain("web"))
    assert (
        said.index("Karmada") < said.index("east has 2 of its 3") < said.index("Insufficient cpu")
    )


def test_rows_become_jobs_that_keep_their_constraints():
    workload = {
        "arrivals": {"every": "10s", "count": 3},
        "pods": 2,
        "runTime": "1m",
        "requests": {"cpu": "1500m"},
        "nodeSelector": {"disk": "fast"},
        "tolerations": ["batch"],
        "spread": "node",
        "priority": 3,
    }
    fast = pool("east", 2, 8, labels={"disk": "fast"}, taints=["batch:NoSchedule"])
    given = scenario(pools={"fast": fast, "slow": pool("east", 4)}, workloads={"w": workload})
    pods = sim.run(given, cluster("east"), policy(AGGREGATED)).pods
    assert pods.node.value_counts().to_dict() == {"east/fast-0": 3, "east/fast-1": 3}
    assert set(pods["cpu.requested"]) == {1.5}
    assert set(pods.priority) == {3}
    assert set((pods.ended_seconds - pods.bound_seconds).round(6)) == {60}


REGIONS = {"a": "north", "b": "north", "c": "south", "d": "far"}
steps = st.lists(
    st.tuples(st.sampled_from(["web", "api", *REGIONS]), st.integers(0, 9)), min_size=1, max_size=8
)


@examples(25)
@given(steps)
@example([("web", 7), ("a", 0), ("b", 0), ("c", 0)])
def test_skew_and_replicas_agree_with_the_bindings_at_every_step(steps):
    present = dict(REGIONS)
    simulation = started(*(cluster(n, 6, region=r) for n, r in REGIONS.items()), policy(DYNAMIC))
    for name, size in steps:
        if name not in REGIONS:
            simulation.apply(deployment(name, size))
        elif present.pop(name, None):
            simulation.delete(cluster(name))
        else:
            present[name] = REGIONS[name]
            simulation.apply(cluster(name, size, region=REGIONS[name]))
        simulation.advance(100)
        result = simulation.result()
        # A binding that fits nowhere keeps its old result, which may name a member that has left.
        held = {
            binding: {member: count for member, count in share.items() if member in present}
            for binding, share in shares(simulation).items()
        }
        running = result.pods[result.pods.state == "running"].cluster.tolist()
        assert Counter(running) == sum(map(Counter, held.values()), Counter())
        last = result.cluster_skew.groupby(["placement", "key"], observed=True).tail(1)
        for placement, key, skew in zip(last.placement, last.key, last["skew"], strict=True):
            own, domains = held[placement.rpartition("/")[2]], Counter()
            for member in present:
                domains[REGIONS[member] if key == REGION else member] += own.get(member, 0)
            assert (
                skew == max(domains.values()) - min(domains.values()) if own else math.isnan(skew)
            )


def test_the_results_across_members_are_saved_and_drawn(tmp_path):
    members = [cluster("east", 8, region="1"), cluster("west", 8, region="2")]
    result = sim.run(members, policy(weights(east=3, west=1)), deployment("web", 4))
    assert result.metric(f"clusters.skew.by_key[{REGION}].final") == 2
    assert "All 4 pods placed on 2 clusters" in repr(result)
    result.save(tmp_path / "out")
    again = sim.load(tmp_path / "out")
    assert again.summary() == result.summary()
    assert again.clusters.equals(result.clusters)
    assert "by region" in (tmp_path / "out" / "report.html").read_text()
    with pytest.raises(sim.InputError, match="did you mean Deployment/default/web"):
        again.plot_cluster_skew("Deployment/default/wb")


def test_the_unnamed_cluster_has_its_classes_once_it_is_used():
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    simulation = started(header | {"metadata": {"name": "high"}, "value": 5}, cluster("east", 4))
    simulation.apply([node("own"), pod("agent", priorityClassName="high")])
    simulation.advance(1)
    assert placed(simulation) == {"agent": "own"}


def ends(result):
    return sorted(result.pods["ended_seconds"].round())


@both_kinds
def test_a_row_does_not_replace_the_job_whose_name_it_has(member):
    rows = pd.DataFrame({"name": ["x"], "arrival": [10], "duration": [100], "cpu": [1]})
    assert ends(sim.run(member, policy(DYNAMIC), job("x", 2, 500), rows)) == [110, 500, 500]


@both_kinds
def test_a_row_keeps_its_recorded_wait(member):
    rows = pd.DataFrame({"arrival": [0, 10], "wait": [3, 15], "duration": 100, "cpu": 1, "pods": 2})
    waits = sim.run(member, policy(DYNAMIC), rows).summary()["recorded_waits"]
    assert (waits["pods"], waits["recorded"]["mean"]) == (4, 9)


@both_kinds
def test_a_row_that_was_there_at_the_start_has_no_latency(member, tmp_path):
    (tmp_path / "dlrm.csv").write_text(
        "instance_sn,role,app_name,cpu_request,cpu_limit,gpu_request,gpu_limit,rdma_request,"
        "rdma_limit,memory_request,memory_limit,disk_request,disk_limit,max_instance_per_node,"
        "creation_time,scheduled_time,deletion_time\n"
        "old,CN,a,1,1,0,0,0,0,0,0,0,0,-1,,,\n"
        "new,CN,a,1,1,0,0,0,0,0,0,0,0,-1,10,10,50\n"
    )
    result = sim.run(member, policy(DYNAMIC), tmp_path / "dlrm.csv")
    assert (result.metric("pods.placed"), result.metric("latency.pods")) == (2, 1)


@both_kinds
def test_a_job_that_has_finished_holds_no_room(member):
    status = {"status": {"conditions": [{"type": "Complete", "status": "True"}]}}
    simulation = started(*member, policy(DYNAMIC), job("old", 4, 900) | status, job("a", 4, 900))
    assert shares(simulation) == {"a": {"east": 4}}
    simulation.apply([job("a", 4, 900) | status, job("b", 4, 900)])
    simulation.advance(200)
    assert shares(simulation) == {"b": {"east": 4}}
    assert simulation.result().pods["state"].tolist() == ["deleted"] * 4 + ["running"] * 4
    assert not simulation.result().summary()["warnings"]


@both_kinds
def test_a_templates_run_time_comes_before_its_jobs(member):
    given = job("x", 1, 100)
    given["spec"]["template"]["metadata"]["annotations"] = {RUN_TIME: "500"}
    assert ends(sim.run(member, policy(DYNAMIC), given)) == [500]


@both_kinds
@pytest.mark.parametrize("own", [None, 100])
def test_an_operators_job_ends_with_its_last_pod_that_has_a_run_time(member, own):
    launcher = template() | {"metadata": {"annotations": {RUN_TIME: "500"}}}
    roles = {"Launcher": {"template": launcher}, "Worker": {"template": template()}}
    given = manifest("kubeflow.org/v2beta1", "MPIJob", "x", {"mpiReplicaSpecs": roles}, None, own)
    selectors = [{"apiVersion": "kubeflow.org/v2beta1", "kind": "MPIJob"}]
    assert ends(sim.run(member, policy(DYNAMIC, resourceSelectors=selectors), given))[-1] == 500


@both_kinds
def test_a_job_ends_at_its_deadline(member):
    given = job("x", 1, 100, terminationGracePeriodSeconds=0)
    given["spec"]["activeDeadlineSeconds"] = 20
    result = sim.run(member, policy(DYNAMIC), given)
    assert ends(result) == [20]
    assert warned(result, "ran past its activeDeadlineSeconds")


@both_kinds
@pytest.mark.parametrize(
    ("change", "text"),
    [
        ({"metadata": {"name": "x"}}, "no run time runs for ever"),
        ({"spec": job("x", 1, 100)["spec"] | {"suspend": True}}, "suspended"),
        ({"spec": job("x", 1, 100)["spec"] | {"managedBy": "example.com/mine"}}, "managedBy"),
    ],
)
def test_a_job_that_would_not_run_so_gets_a_warning(member, change, text):
    assert not warned(sim.run(member, policy(DYNAMIC), job("x", 1, 100)), text)
    assert warned(sim.run(member, policy(DYNAMIC), job("x", 1, 100) | change), text)


@both_kinds
def test_new_requests_count_from_the_time_that_they_are_applied(member):
    events = [{"at": 100, "apply": deployment("web", 1, 2, terminationGracePeriodSeconds=0)}]
    first = deployment("web", 1, 1, terminationGracePeriodSeconds=0)
    result = sim.run(member, policy(DYNAMIC), first, scenario(events=events), until=200)
    used = result.summary()["clusters"]["members"]["east"]["utilization"]["cpu"]
    assert (used["mean"], used["final"]) == pytest.approx((0.375, 0.5), abs=0.001)


def test_a_replica_that_waited_starts_with_its_latest_requests():
    simulation = started(cluster("east", 4), policy(DYNAMIC), deployment("web", 1, 9))
    simulation.apply(deployment("web", 1, 2))
    simulation.advance(1)
    pods = simulation.result().pods
    assert pods[["state", "cpu.requested"]].to_numpy().tolist() == [["running", 2]]


def test_a_job_that_is_widened_while_it_runs_loses_none_of_its_completions():
    narrow, wide = job("x", 4, 100), job("x", 8, 100)
    narrow["spec"]["completions"] = wide["spec"]["completions"] = 10
    members = [*with_nodes("east", 8), *with_nodes("west", 8)]
    result = sim.run(
        members, policy(DYNAMIC), narrow, scenario(events=[{"at": 150, "apply": wide}])
    )
    assert (result.pods["state"] == "finished").sum() == result.metric("pods.placed") == 10
    assert result.metric("pods.waiting") == 0

"""Capacity plans, through `sim.plan`."""

import math

import pandas as pd
import pytest

import sim
from tests.manifests import GPU, HOST, INSTANT, ZONE, deployment, near, node, pod, workload
from tests.paths import SCENARIOS

PACKING = SCENARIOS / "pack-all-nodes.yaml"
SMALL = {"allocatable": {"cpu": 4, "memory": "16Gi"}}
ZONED = SMALL | {"zones": ["a", "b", "c"]}


def plan(*inputs, **options):
    return sim.plan(*inputs, **({"workers": 1, "cache": False, "seeds": 1} | options))


def web(replicas, cpu=1, **more):
    return {"workloads": {"web": {"replicas": replicas, "requests": {"cpu": cpu}, **more}}}


def dumped(manifest):
    meta = manifest["metadata"] | {"uid": manifest["metadata"]["name"]}
    phase = "Running" if manifest["spec"].get("nodeName") else "Pending"
    return manifest | {"metadata": meta, "status": {"phase": phase}}


def erlang_c_wait(servers, arrivals, service):
    """The mean wait of an M/M/c queue."""
    load = arrivals * service
    if load >= servers:
        return math.inf
    queued = load**servers / math.factorial(servers) * servers / (servers - load)
    free = sum(load**k / math.factorial(k) for k in range(servers))
    return queued / (free + queued) * service / (servers - load)


@pytest.mark.slow
@pytest.mark.parametrize(("per_hour", "bound"), [(30, 57), (18, 37)])  # halfway between two sizes
def test_an_mmc_queue_gets_the_servers_of_erlang_c(per_hour, bound):
    jobs = {"arrivals": f"{per_hour}/h", "runTime": {"mean": "10m"}, "requests": {"cpu": 4}}
    scenario = {"pools": {"servers": SMALL}, "workloads": {"jobs": jobs}, "settings": INSTANT}
    found = plan(scenario, require=f"latency.mean <= {bound}", until=f"{3000 / per_hour}h")
    expected = next(c for c in range(1, 99) if erlang_c_wait(c, per_hour / 3600, 600) <= bound)
    assert found.nodes == expected


def test_the_answer_passes_on_every_seed_and_one_node_fewer_does_not():
    jobs = {"arrivals": "40/h", "runTime": {"median": "20m", "p99": "2h"}, "requests": {"cpu": 2}}
    scenario = {"workloads": {"jobs": jobs}, "until": "6h", "require": ["latency.p95 <= 2m"]}
    found = plan(scenario, {"pools": {"p": SMALL}}, seeds=3)

    def passes(size):
        pools = {"pools": {"p": SMALL | {"nodes": size}}}
        return all(all(sim.run(scenario, pools, seed=seed).check()) for seed in range(3))

    assert passes(found.nodes) and not passes(found.nodes - 1)
    curve = found.curve.set_index("nodes")
    assert list(curve.index) == list(range(found.nodes - 3, found.nodes + 4))
    assert curve["met"].idxmax() == found.nodes
    assert curve["latency.p95 <= 2m"].iloc[0] > 120 > curve["latency.p95 <= 2m"].iloc[-1]


@pytest.mark.slow
def test_workers_and_the_cache_do_not_change_a_plan(tmp_path):
    jobs = {"arrivals": "40/h", "runTime": "20m", "requests": {"cpu": 2}}
    scenario = {"pools": {"p": ZONED}, "workloads": {"jobs": jobs}, "until": "3h"}
    options = {"require": "latency.p95 <= 2m", "seeds": 2, "lose_zone": True}
    alone = plan(scenario, **options).summary()
    assert plan(scenario, workers=2, cache=tmp_path, **options).summary() == alone
    assert plan(scenario, cache=tmp_path, **options).summary() == alone


def test_plugins_have_their_say():
    @sim.predicate
    def half_full(pod, nodes):
        return nodes.free["cpu"] > 2

    assert plan({"pools": {"p": SMALL}}, web(8), sim.Profile(add=[half_full])).nodes == 4


def test_pools_are_sized_together_for_the_least_cost():
    big = {"allocatable": {"cpu": 16, "memory": "64Gi"}, "price": "3/h"}
    found = plan({"pools": {"small": SMALL | {"price": "1/h"}, "big": big}}, web(40))
    assert found.sizes == {"small": 2, "big": 2}
    assert found.summary()["cost_per_hour"] == 8


def test_a_pool_that_nothing_needs_gets_no_nodes():
    gpu = {"nodes": 5, "allocatable": {"cpu": 4, GPU: 1}, "price": "9/h"}
    found = plan({"pools": {"cpu": SMALL | {"price": "1/h"}, "gpu": gpu}}, web(9))
    assert found.sizes == {"cpu": 3, "gpu": 0}
    assert found.pools.set_index("pool").loc["gpu", "today"] == 5


def test_a_limit_on_one_pool_moves_the_rest_to_another():
    pools = {"spot": SMALL | {"price": "1/h"}, "firm": SMALL | {"price": "3/h"}}
    found = plan({"pools": pools}, web(20), require="pools.spot.nodes <= 2")
    assert found.sizes == {"spot": 2, "firm": 3}


def test_a_dump_shrinks_below_its_size_and_other_nodes_count_in_the_total():
    nodes = [node(f"n{i}") for i in range(6)] + [node("other", cpu="100m")]
    pods = [dumped(pod(f"p{i}", cpu=2, nodeName=f"n{i}")) for i in range(6)]
    found = plan(nodes, pods, like="n0", require="latency.p99 <= 60")
    assert (found.sizes, found.nodes) == ({"like-n0": 3}, 4)


def test_new_nodes_are_spread_uncordoned_and_run_their_daemons():
    nodes = [node(f"n-{zone}", zone=zone, unschedulable=zone == "a") for zone in "abc"]
    daemons = workload("DaemonSet", "agent", cpu=1)
    found = plan(nodes, daemons, web(24), like="n-a")
    assert found.nodes == 9  # three replicas on each, and none on the cordoned one
    assert found.zones["nodes"].tolist() == [3, 3, 3]
    assert found.result.nodes["cordoned"].sum() == 1


def test_each_pool_and_zone_has_its_cost_and_limiting_resource():
    service = {"workloads": {"w": {"replicas": 8, "requests": {"cpu": 1, "memory": "8Gi"}}}}
    found = plan({"pools": {"p": ZONED | {"price": "0.5/h"}}}, service)
    assert found.zones[["zone", "nodes", "cost_per_hour", "limiting_resource"]].values.tolist() == [
        ["a", 2, 1.0, "memory"],
        ["b", 1, 0.5, "memory"],
        ["c", 1, 0.5, "memory"],
    ]
    assert "With one p node fewer: 2 pods waiting (Insufficient memory)" in repr(found)


def test_a_pool_that_spreading_makes_large_gets_a_warning():
    small = [pod(f"small-{i}", cpu="100m") for i in range(12)]
    late = {"at": "1m", "apply": [pod(f"whole-{i}", cpu=4) for i in range(3)]}
    inputs = {"pools": {"p": SMALL}, "events": [late]}, small
    spread, packed = plan(*inputs), plan(*inputs, PACKING)
    assert (spread.nodes, packed.nodes) == (15, 4)
    assert "no resource of the pool p is ever above 22%" in spread.summary()["warnings"][0]
    assert not packed.summary()["warnings"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loss", "nodes"), [({}, 4), ({"lose_zone": True}, 6), ({"lose_nodes": 3}, 7)]
)
@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet", "bare", "table"])
def test_what_is_left_after_a_loss_holds_every_pod(kind, loss, nodes):
    if kind == "bare":
        work = [pod(f"p{i}") for i in range(16)]
    elif kind == "table":
        columns = {"arrival": 0, "duration": None, "cpu": 1, "memory": "1Gi"}
        work = pd.DataFrame({"name": [f"p{i}" for i in range(16)], **columns})
    else:
        work = workload(kind, "web", replicas=16)
    assert plan({"pools": {"p": ZONED}}, work, **loss).nodes == nodes


def test_the_largest_nodes_are_the_ones_lost():
    pools = {"big": {"nodes": 1, "allocatable": {"cpu": 32}}, "p": SMALL}
    assert plan({"pools": pools}, web(20), pool="p").sizes == {"p": 0}
    assert plan({"pools": pools}, web(20), pool="p", lose_nodes=1).sizes == {"p": 5}


def test_an_event_with_each_must_hold_in_every_case():
    events = {"events": [{"at": "5m", "fail": {"each": "zone"}, "for": "1h"}]}
    found = plan({"pools": {"p": ZONED}}, web(16), events, require="latency.max <= 1m")
    assert found.nodes == 6
    assert found.summary()["cases"] == [f"{ZONE}={zone}" for zone in "abc"]


@pytest.mark.slow
def test_a_rule_that_no_request_shows_still_gets_its_nodes():
    apart = deployment("web", 37, cpu="10m", **near("podAntiAffinity", HOST, "web"))
    assert plan({"pools": {"p": SMALL}}, apart).nodes == 37


@pytest.mark.parametrize("require", [[], ["latency.p50 <= 1h"], ["utilization.cpu.mean <= 100%"]])
def test_a_plan_does_not_pass_by_leaving_pods_out(require):
    assert plan({"pools": {"p": SMALL}}, web(41), require=require, until="10m").nodes == 11


def test_nor_by_starving_one_job_until_the_end():
    jobs = {"arrivals": {"every": "1m"}, "runTime": "90s", "requests": {"cpu": 1}}
    whole = {"arrivals": {"burst": 1, "start": "5m"}, "runTime": "1m", "requests": {"cpu": 4}}
    scenario = {"pools": {"p": SMALL}, "workloads": {"jobs": jobs, "whole": whole}, "until": "3h"}
    found = plan(scenario, require="latency.p90 <= 1m")
    assert found.nodes > 1
    assert found.result.summary()["pods"]["waiting"] <= 1 and not found.summary()["unhelped"]
    assert found.result.pods.query("workload.str.contains('whole')")["node"].notna().all()


def test_nor_by_preempting_a_pod_that_nothing_replaces():
    there = [node("n"), dumped(pod("old", cpu=4, nodeName="n"))]
    assert plan(there, web(1, cpu=4, priority=1000)).nodes == 2
    assert plan(there, web(1, cpu=4, priority=1000), require="pods.preempted <= 1").nodes == 1


def test_a_pod_that_no_node_could_hold_fails_the_plan_by_name():
    found = plan({"pools": {"p": SMALL}}, web(9), pod("huge", cpu=64), require="latency.p50 <= 1m")
    assert not found and found.nodes is None and found.sizes == {}
    [row] = found.summary()["unhelped"]
    assert (row["names"], row["reason"]) == (["default/huge"], "Insufficient cpu")
    assert "default/huge" in repr(found)


def test_so_does_one_that_fits_only_without_the_daemons():
    daemons = workload("DaemonSet", "agent", cpu=1)
    found = plan({"pools": {"p": SMALL}}, daemons, web(1, cpu=4))
    [row] = found.summary()["unhelped"]
    assert not found and row["names"][0].startswith("default/web-")


def test_of_a_dumps_pending_pods_only_the_unplaceable_are_excused():
    daemons = workload("DaemonSet", "agent", cpu="100m")
    pods = [pod("runs", cpu=3, nodeName="n"), pod("waits", cpu=3), pod("huge", cpu=64)]
    found = plan(node("n"), daemons, list(map(dumped, pods)), require="latency.max <= 1m")
    assert found.nodes == 2
    [row] = found.summary()["set_aside"]
    assert (row["pod"], row["reason"]) == ("default/huge", "Insufficient cpu")
    assert all(found.result.check())


def test_a_requirement_that_nodes_cannot_meet_fails_the_plan():
    found = plan(
        {"pools": {"p": ZONED}},
        web(6, spread="zone"),
        require="availability.min >= 75%",
        lose_zone=True,
    )
    assert not found
    assert found.summary()["requirements"][0]["value"] == pytest.approx(2 / 3)
    assert any("DoNotSchedule" in text for text in found.summary()["warnings"])


def test_and_the_other_requirements_are_still_sized_for():
    require = ["availability.min >= 75%", "latency.max <= 1m"]
    found = plan(
        {"pools": {"p": ZONED}},
        web(15, spread={"by": "zone", "hard": False}),
        require=require,
        lose_zone=True,
    )
    assert not found and found.summary()["out_of_reach"] == require[:1]
    assert "The rest takes 6 p nodes" in repr(found)


@pytest.mark.parametrize("gang", [False, True])
def test_devices_and_gangs_are_planned_for(gang):
    pools = {"gpu": {"allocatable": {"cpu": 64}, "devices": {"gpu.example.com": 4}}}
    job = {"arrivals": {"burst": 3}, "pods": 6, "allAtOnce": True, "runTime": "1h", "gang": gang}
    job |= {"requests": {"cpu": 1}, "devices": {"gpu.example.com": 1}}
    found = plan({"pools": pools, "workloads": {"train": job}}, require="latency.max <= 1m")
    assert found.nodes == 5
    assert found.pools[["limiting_resource", "peak"]].values.tolist() == [["nvidia.com/gpu", 0.9]]


def test_a_gang_far_larger_than_its_requests_suggest_is_planned_for():
    pools = {"gpu": {"allocatable": {"cpu": 64}, "devices": {"gpu.example.com": 1}}}
    job = {"arrivals": {"burst": 1}, "pods": 30, "gang": True, "requests": {"cpu": "10m"}}
    job |= {"devices": {"gpu.example.com": 1}}
    assert plan({"pools": pools, "workloads": {"train": job}}).nodes == 30


def test_nodes_like_one_in_a_file_have_its_devices():
    pool = {"name": "model", "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "d.io", "nodeName": "model", "pool": pool, "devices": [{"name": "only"}]}
    head = {"apiVersion": "resource.k8s.io/v1", "metadata": {"name": "d.io"}}
    items = [
        node("model"),
        head | {"kind": "ResourceSlice", "spec": spec},
        head | {"kind": "DeviceClass", "spec": {}},
    ]
    model = {"apiVersion": "v1", "kind": "List", "items": items}
    assert plan(web(3, devices={"d.io": 1}), like=model).nodes == 3


def test_a_budget_is_judged_at_the_cheapest_size():
    inputs = {"pools": {"p": SMALL | {"price": "1/h"}}}, web(20)
    assert plan(*inputs, require="cost.per_hour <= 5").nodes == 5
    assert "the cheapest size that is enough misses" in repr(
        plan(*inputs, require="cost.per_hour<5")
    )


def test_headroom_is_a_requirement_like_any_other():
    assert plan({"pools": {"p": SMALL}}, web(8), require="utilization.cpu.peak <= 10%").nodes == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pool": "genral"}, "no pool genral.*general"),
        ({"like": "nowhere"}, "nowhere: no such node or file"),
        ({"pool": "general"}, "pool other: has no `nodes`"),
        ({"seeds": 0}, "seeds: expected a whole number"),
        ({"lose_nodes": -1}, "lose nodes: expected a whole number"),
        ({"lose_zone": True}, "must be in two or more"),
        ({"lose_nodes": 1, "until": "30s"}, "must last 2 minutes"),
        ({"require": "latency.p98 <= 1"}, "latency has no p98"),
        (
            {"require": "available[deployment/default/wb].min >= 50%"},
            "has no deployment/default/wb",
        ),
    ],
)
def test_a_bad_question_is_refused(options, message):
    with pytest.raises(sim.InputError, match=message):
        plan({"pools": {"general": SMALL, "other": SMALL}}, web(1), **options)


def test_so_is_one_without_pods():
    with pytest.raises(sim.InputError, match="no pods to plan for"):
        plan({"pools": {"p": SMALL}})


def batch_job(pods, name="j", cpu=4, **spec):
    meta = {"name": name, "annotations": {"schedsim.io/run-time": "1h"}}
    template = {"spec": pod("", cpu=cpu, restartPolicy="Never")["spec"]}
    spec |= {"parallelism": pods, "completions": pods, "template": template}
    return {"apiVersion": "batch/v1", "kind": "Job", "metadata": meta, "spec": spec}


BURST = {"j": {"arrivals": {"burst": 6}, "runTime": "1h", "requests": {"cpu": 4}}}


@pytest.mark.parametrize(
    "work",
    [
        batch_job(6, backoffLimit=0),
        {"events": [{"at": 1, "apply": batch_job(6, backoffLimit=0)}]},
        {"workloads": BURST, "settings": {"victims": "lost"}},
    ],
)
def test_work_that_would_give_up_needs_room_after_a_loss_too(work):
    assert plan({"pools": {"p": ZONED}}, work, lose_zone=True, require="latency.max<=5m").nodes == 9


def test_a_size_at_which_a_job_misses_its_deadline_is_not_enough():
    found = plan({"pools": {"p": SMALL}}, batch_job(6, activeDeadlineSeconds=5400))
    assert found.nodes == 6
    assert "default/j: a Job failed: it ran past" in repr(found)


def test_a_job_that_fails_at_any_size_gets_a_warning():
    found = plan({"pools": {"p": SMALL}}, batch_job(2, activeDeadlineSeconds=60))
    assert found.nodes == 2
    assert "even with ample nodes" in " ".join(found.summary()["warnings"])


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (
            [workload("StatefulSet", "db", replicas=24), {"until": "1h"}],
            "statefulset/default/db: no room is planned for 12 replicas",
        ),
        ([web(4), {"events": [{"at": 9, "addNodes": {"p": 2}}]}], "leave out 2 nodes"),
    ],
)
def test_what_a_plan_leaves_out_gets_a_warning(given, text):
    found = plan({"pools": {"p": SMALL}}, *given, settings={"latency": {"startup": "5m"}})
    assert any(text in warning for warning in found.summary()["warnings"])


def test_a_size_that_was_not_searched_for_is_not_given_as_an_answer():
    slow = {"latency": {"binding": 9}}
    found = plan({"pools": {"p": SMALL}}, web(4), require="latency.max<=1", settings=slow)
    assert not found
    assert "The rest takes" not in repr(found)


def test_an_unplaceable_job_excuses_no_other():
    hopeless = batch_job(1, "hopeless", cpu=0, activeDeadlineSeconds=60)
    assert (
        plan({"pools": {"p": SMALL}}, hopeless, batch_job(4, activeDeadlineSeconds=5400)).nodes == 4
    )


@pytest.mark.parametrize("policy", ["Forbid", "Replace"])
def test_a_size_at_which_a_cron_job_drops_work_is_not_enough(policy):
    job = batch_job(4)
    spec = {
        "schedule": "0 */2 * * *",
        "concurrencyPolicy": policy,
        "jobTemplate": {"spec": job["spec"]},
    }
    job["metadata"]["annotations"]["schedsim.io/run-time"] = "100m"
    cron = job | {"kind": "CronJob", "spec": spec}
    found = plan({"pools": {"p": SMALL}}, cron, until="23h", require="latency.max <= 2h")
    assert found.nodes == 4


def test_a_job_that_a_failure_would_end_gets_room_to_run_again():
    scenario = {"pools": {"p": SMALL}, "events": [{"at": "10m", "fail": "p-0"}]}
    assert plan(scenario, batch_job(4, backoffLimit=0), require="latency.max <= 1m").nodes == 5


def test_a_size_at_which_nothing_is_evicted_from_failed_nodes_is_not_enough():
    scenario = {"pools": {"p": SMALL}, "events": [{"at": "10m", "fail": {"count": 3}}]}
    assert plan(scenario, web(4, cpu=4)).nodes == 7


def test_other_sizes_are_run_in_the_worst_case_alone_and_say_so():
    pool = {"zones": ["a", "b", "c"], "allocatable": {"cpu": 4}}
    web = {"replicas": 16, "requests": {"cpu": 1}}
    scenario = {"pools": {"p": pool}, "workloads": {"web": web}}
    found = sim.plan(scenario, lose_zone=True, require="latency.max <= 1h", workers=1, cache=False)
    summary = found.summary()
    runs = {point["nodes"]: len(point["requirements"][0]["values"]) for point in summary["curve"]}
    assert found.nodes == 6 and runs[6] == 8 and runs[7] == 1
    assert summary["curve_case"] in summary["cases"] and "meets in one case" in str(found)
    assert [point["met"] for point in summary["curve"]] == [nodes >= 6 for nodes in runs]

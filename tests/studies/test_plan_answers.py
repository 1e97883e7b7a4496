"""A plan sizes what nodes can help, compares instance types, and sets its answer beside today."""

import pandas as pd
import pytest

import sim
from tests.controllers.support import cron_job
from tests.manifests import ZONE, near, pod, workload
from tests.paths import ROOT

CATALOG = ROOT / "scenarios" / "instance-types.csv"


def plan(*inputs, **options):
    return sim.plan(*inputs, workers=1, cache=False, **options)


def cluster(replicas=24, **fields):
    pool = {"nodes": 9, "zones": ["a", "b", "c"], "allocatable": {"cpu": 4}, "price": "1/h"}
    web = {"replicas": replicas, "requests": {"cpu": 1}}
    return {"pools": {"general": pool}, "workloads": {"web": web}, **fields}


def test_a_plan_pays_for_the_nodes_that_an_autoscaler_adds():
    given = cluster()
    limits = {"min": 0, "max": 4}
    given["pools"]["extra"] = {"allocatable": {"cpu": 4}, "price": "2/h", "autoscale": limits}
    found = plan(given, pool="general")
    assert (found.sizes, found.nodes) == ({"general": 2}, 6)
    assert found.summary()["cost_per_hour"] == 2 * 1 + 4 * 2
    assert "an autoscaler adds the rest to extra" in " ".join(repr(found).split())
    assert not any("events add" in text for text in found.summary()["warnings"])


def test_a_smaller_pool_that_leans_on_another_says_so():
    given = cluster()
    given["pools"]["other"] = {"nodes": 2, "allocatable": {"cpu": 4}, "price": "1/h"}
    found = plan(given, pool="general")
    assert found.sizes == {"general": 4}
    assert "They fill up: other to 100%" in " ".join(repr(found).split())


def test_the_report_covers_the_cycle_of_cron_jobs(tmp_path):
    plan(cluster(), cron_job("0 9 * * *", run="10m"), lose_zone=True).save(tmp_path)
    assert "window from 0 s to 9 h" in (tmp_path / "report.html").read_text()


def database():
    """Write three replicas, each on a volume in a zone of its own."""
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    template = {"metadata": {"name": "data"}, "spec": claim}
    made = [workload("StatefulSet", "db", replicas=3, volumeClaimTemplates=[template])]
    for number, zone in enumerate("abc"):
        name, term = f"data-db-{number}", {"key": ZONE, "operator": "In", "values": [zone]}
        volume = {"capacity": {"storage": "1Gi"}, "accessModes": ["ReadWriteOnce"]}
        volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": [term]}]}}
        volume["claimRef"] = {"namespace": "default", "name": name}
        meta = {"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
        header = {"apiVersion": "v1", "metadata": meta, "status": {"phase": "Bound"}}
        made += [
            header | {"kind": "PersistentVolume", "spec": volume},
            header | {"kind": "PersistentVolumeClaim", "spec": claim | {"volumeName": name}},
        ]
    return made


def test_a_volume_in_the_lost_zone_is_named_and_the_rest_is_sized():
    answer = plan(cluster(22), *database(), lose_zone=True, require="latency.max <= 1m")
    assert answer.sizes == {"general": 9}
    assert "db keeps 2 of 3: its volume is in the lost zone" in " ".join(repr(answer).split())
    longest = plan(cluster(22), *database(), lose_zone=True, until="1h").result.waits
    longest = longest.nlargest(1, "wait_seconds")
    assert list(longest["cause"]) == ["its volume is in the lost zone"]


def test_replicas_that_a_rule_keeps_out_of_the_other_zones_are_named():
    apart = workload("Deployment", "zk", replicas=3, pod_spec=near("podAntiAffinity", ZONE, "zk"))
    answer = plan(cluster(22), apart, lose_zone=True)
    [row] = answer.summary()["stay_down"]
    assert answer.sizes == {"general": 9}
    assert (row["workload"], row["pods"]) == ("deployment/default/zk", 1)
    assert "anti-affinity" in row["reason"]


def test_pods_that_another_pool_could_help_are_not_excused():
    inputs = cluster()
    inputs["pools"]["data"] = inputs["pools"]["general"] | {"nodes": 3, "taints": ["d:NoSchedule"]}
    selector = {"nodeSelector": {"schedsim.io/pool": "data"}, "tolerations": ["d"]}
    inputs["workloads"]["db"] = {"replicas": 3, "requests": {"cpu": 4}, **selector}
    summary = plan(inputs, pool="general", lose_zone=True).summary()
    assert not summary["met"] and summary["shown"]["sizes"] == {"general": 9}
    assert "another pool" in summary["unhelped"][0]["state"]


def test_a_pod_that_is_too_large_leaves_a_size_for_the_rest():
    answer = plan(cluster(), pod("huge", cpu=64))
    assert not answer and repr(answer).startswith("Plan for all but 1 pod: 6 general nodes")


@pytest.mark.parametrize(("length", "nodes"), [("4h", 9), ("2m", 6)])
def test_the_pods_that_an_outage_displaces_must_run_during_it(length, nodes):
    events = [{"at": "1m", "fail": {"each": "zone"}, "for": length}]
    assert plan(cluster(events=events)).sizes == {"general": nodes}


def test_the_answer_stands_beside_today_in_its_currency():
    answer = plan(cluster(), settings={"currency": "EUR"})
    assert answer.summary()["today"] == {"nodes": 9, "cost_per_hour": 9}
    assert "EUR a month 6,570.00 4,380.00 -2,190.00" in " ".join(repr(answer).split())


def test_instance_types_are_compared_and_the_cheapest_is_the_plan():
    inputs = cluster()
    inputs["workloads"]["web"]["requests"]["memory"] = "3Gi"
    answer = plan(inputs, CATALOG, types=["compute-8", "general-8", "memory-8"])
    rows = answer.types.set_index("type")
    assert rows["nodes"].to_dict() == {"general-8": 4, "compute-8": 6, "memory-8": 4}
    assert rows.loc["compute-8", "limiting_resource"] == "memory"
    assert rows.loc["memory-8", "unused"]["memory"] == pytest.approx(1 - 24 * 3072 / 4 / 60928)
    assert answer.summary()["cost_per_hour"] == pytest.approx(4 * 0.384)
    assert answer.summary()["today"]["cost_per_hour"] == 9


def test_a_type_needs_a_catalog_that_has_it():
    with pytest.raises(sim.InputError, match="give a catalog"):
        plan(cluster(), types="general-8")
    with pytest.raises(sim.InputError, match=r"no type genral-8.*general-8"):
        plan(cluster(), CATALOG, types="genral-8")


@pytest.mark.parametrize("gang", [False, True], ids=["kueue", "volcano"])
def test_quotas_grow_with_the_nodes_until_every_team_is_served(gang):
    def jobs(queue, count):
        fields = {"runTime": "2h", "requests": {"cpu": 4}, "queue": queue, "gang": gang}
        return {"arrivals": {"burst": count, "start": 1}, **fields}

    inputs = {
        "pools": {"general": {"nodes": 4, "allocatable": {"cpu": 4}}},
        "queues": {"large": {"cpu": 12}, "small": {"cpu": 4}},
        "workloads": {"a": jobs("large", 3), "b": jobs("small", 2)},
        "require": ["jobs.by_queue[*].wait.p95 <= 1h"],
    }
    [verdict] = sim.run(inputs).check()
    assert not verdict and verdict.note == "the worst is small"
    assert not plan(inputs)
    assert plan(inputs, grow_quotas=True).sizes == {"general": 8}
    for factors in (2, {"cpu": 2}):
        grown = inputs | {"scaleQuotas": factors}
        assert all(sim.run(grown, {"pools": {"general": {"nodes": 8}}}).check())


def test_a_bound_on_the_time_to_start_limits_waiting():
    work = {"arrivals": {"burst": 2, "start": 1}, "runTime": "30m", "requests": {"cpu": 4}}
    inputs = cluster() | {"queues": {"a": {"cpu": 4}}, "workloads": {"w": work | {"queue": "a"}}}
    answer = plan(inputs, require="quota.queues[*].time_to_start.p95 <= 1h")
    assert answer and not any("limits waiting" in text for text in answer.summary()["warnings"])


def text_of(answer):
    return " ".join(str(answer).split())


def test_replicas_that_a_spread_holds_down_beside_failed_nodes_are_named():
    inputs = cluster()
    inputs["workloads"]["web"]["spread"] = "zone"
    answer = plan(inputs, lose_zone=True)
    assert answer and "deployment/default/web keeps 16 of 24: its DoNotSchedule" in text_of(answer)


def test_hpas_that_cannot_follow_the_traffic_are_in_the_headline():
    target = {"type": "Utilization", "averageUtilization": 60}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
        "maxReplicas": 30,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    }
    header = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler"}
    answer = plan(cluster(), header | {"metadata": {"name": "web"}, "spec": spec}, traffic=2)
    assert answer.summary()["hpas"] == {"count": 1, "shortfalls": {"deployment/default/web": 18}}
    assert "; 1 of 1 HPA hit maxReplicas" in text_of(answer)
    assert "at up to 2 times the traffic" in text_of(answer)
    as_it_is = plan(cluster(), header | {"metadata": {"name": "web"}, "spec": spec})
    assert "for the present replicas, with no peak" in text_of(as_it_is)


def test_a_plan_on_the_start_of_a_trace_says_so():
    table = pd.DataFrame({"arrival": range(0, 36_000, 360), "duration": 60, "cpu": 1})
    assert "on the first 1 h, with 10% of the jobs" in text_of(plan(cluster(), table, until="1h"))
    assert "of the jobs" not in text_of(plan(cluster(), table))


def test_a_type_of_another_architecture_is_warned_of_and_the_saving_is_split(tmp_path):
    catalog = tmp_path / "types.csv"
    catalog.write_text(
        "instance type,vcpu,memory,arch,price\nx,8,32Gi,amd64,1\ng,8,32Gi,arm64,0.5\n"
    )
    inputs = cluster()
    inputs["pools"]["general"]["type"] = "x"
    text = text_of(plan(inputs, catalog, types=["x", "g"]))
    assert "g is arm64 and today's nodes are amd64" in text and "amd64 type is x" in text
    assert "The change of type saves 1,095.00 USD a month" in text
    assert "add --type x to tell them apart" in text_of(plan(inputs, catalog, types="g"))

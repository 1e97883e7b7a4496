"""What runs make of an import's real use, and of what really happened."""

import math

import numpy as np
import pytest
from pytest import approx

import sim
from tests import manifests
from tests.live.prometheus.clusters import DAY, HOUR, WEEK

pytestmark = pytest.mark.slow


def scenario(**fields):
    return {"apiVersion": "schedsim.io/v1", "kind": "Scenario", **fields}


def job_hours(week):
    jobs = [pod for pod in week[1] if pod.owner[0] == "Job"]
    return sum(max(0, min(pod.end, WEEK) - pod.bound) for pod in jobs) / HOUR


def test_a_result_has_the_real_cluster_beside_the_replay(week, imported_week, tmp_path):
    sim.run(imported_week).save(tmp_path)
    result = sim.load(tmp_path)
    history, jobs = result.summary()["history"], job_hours(week) / 168
    waited = sum(min(pod.bound, WEEK) - pod.created for pod in week[1] if pod.created > 0)
    assert history["nodes"]["recorded"] == history["nodes"]["simulated"] == {"mean": 2, "peak": 2}
    assert history["pending"]["recorded"]["mean"] == approx(waited / WEEK, rel=0.01)
    assert history["pending"]["simulated"]["mean"] == approx(waited / WEEK, rel=0.1)
    assert history["use"]["cpu"]["used"]["mean"] == approx(0.6 + 0.5 * jobs, rel=0.03)
    assert history["use"]["cpu"]["requested"]["mean"] == approx(2 + 2 * jobs, rel=0.01)
    web = result.usage.set_index(["workload", "resource"]).loc["deployment/default/web"]
    assert web.to_numpy() == approx(np.array([[0.6, 2], [0.5, 2]]), rel=0.01)
    page = (tmp_path / "report.html").read_text()
    assert "Beside the real cluster" in page
    assert "job/default/build-*" in page


def test_requests_from_use_save_nodes(week, imported_week):
    rules = scenario(requestsFromUse={"cpu": "p50 + 10%", "memory": "max"})
    use = sim.run(imported_week, rules).summary()["history"]["use"]
    jobs = job_hours(week) / 168
    assert use["cpu"]["requested"]["mean"] == approx(1.1 * (0.4 + 0.5 * jobs), rel=0.02)
    assert use["memory"]["requested"]["mean"] == approx(0.5 + 0.5 * jobs, rel=0.01)
    options = {"pool": "general", "require": "latency.p95 <= 1m", "seeds": 1, "workers": 1}
    assert sim.plan(imported_week, rules, **options).nodes == 1


def test_a_variant_sizes_from_the_real_requests_and_not_from_those_of_its_base(imported_week):
    variants = {
        "tight": {},
        "real": {"requestsFromUse": {}},
        "wide": {"requestsFromUse": "p50+99%"},
    }
    given = scenario(requestsFromUse="p50", until="1d", variants=variants)
    metric = "history.use.memory.requested.mean"
    runs = sim.compare(imported_week, given, metrics=[metric], seeds=1, workers=1).runs
    tight, real, wide = runs[metric]
    assert wide == approx(1.99 * tight, rel=0.01)
    assert real > 2 * tight


def test_requests_that_an_hpa_reads_are_kept(imported_odd):
    before, after = (
        sim.run(imported_odd, scenario(**fields)).summary()
        for fields in ({}, {"requestsFromUse": "max"})
    )
    assert after["utilization"]["cpu"]["hours"] == approx(before["utilization"]["cpu"]["hours"])
    memory = before["utilization"]["memory"]["hours"]
    assert after["utilization"]["memory"]["hours"] == approx(memory / 4)
    assert any("an HPA reads" in each and "default/api" in each for each in after["warnings"])
    assert any("was not measured" in each for each in after["warnings"])


def test_real_use_is_the_traffic_of_a_dump(imported_week):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 20}
    hpa = {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "spec": spec}
    dump = [manifests.node("n", 32), manifests.deployment("web", 2)]
    dump.append(hpa | {"metadata": {"name": "web"}})
    pods = sim.run(dump, traffic=imported_week.path, until="2d").pods
    start, end = pods["bound_seconds"], pods["ended_seconds"].fillna(math.inf)
    times = (3 * HOUR, 9 * HOUR, 15 * HOUR, DAY + 9 * HOUR)
    assert [((start <= time) & (time < end)).sum() for time in times] == [2, 6, 2, 6]


def test_an_import_cannot_be_audited(imported_odd):
    with pytest.raises(sim.InputError, match="lacks the order of decisions"):
        sim.audit(imported_odd)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"requestsFromUse": "p95"}, "requestsFromUse: needs the real use"),
        ({"requestsFromUse": "p97"}, "requestsFromUse: expected one of mean, p50"),
        ({"requestsFromUse": {"gpu": "max"}}, "only cpu and memory"),
        ({"traffic": "docs/examples/recording.jsonl"}, "has no use of CPU"),
    ],
)
def test_use_must_be_there_and_be_asked_for_rightly(fields, message):
    with pytest.raises(sim.InputError, match=message):
        sim.run(manifests.node("n"), scenario(**fields))

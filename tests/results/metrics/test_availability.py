"""A workload that is down from the start hides no other, and only a real fall is called one."""

import pytest

import sim
from tests.manifests import HOST, INSTANT, deployment, node, owned_by, pod, spread, workload

NODES = [node("a"), node("b")]
BROKEN = deployment("broken", nodeSelector={"disk": "none"})


def run(*inputs, events=(), **options):
    return sim.run(*NODES, *inputs, {"events": list(events), "settings": INSTANT}, **options)


def words(result):
    return " ".join(repr(result).split())


def test_one_that_is_never_up_leaves_the_least_to_the_others():
    result = run(BROKEN, deployment("web", 2, cpu=3), events=[{"at": "1h", "fail": "a"}])
    least = result.summary()["availability"]
    assert (least["min"], least["final"], least["workload"]) == (0.5, 0.5, "deployment/default/web")
    assert (least["workloads_down"], least["workloads_down_from_start"]) == (0, 1)
    assert "web fell to 50% ready" in words(result)
    assert "broken never had a ready replica" in words(result)


def test_a_requirement_still_counts_it_and_names_it():
    [verdict] = run(BROKEN, deployment("web")).check("availability.min >= 50%")
    assert (verdict.met, verdict.value) == (False, 0)
    assert "broken had no ready replica from the start" in verdict.note


@pytest.mark.parametrize("fails", [False, True])
def test_one_that_comes_up_late_counts_once_it_falls(fails):
    events = [{"at": "1h", "apply": node("c", labels={"disk": "none"})}]
    result = run(BROKEN, events=events + [{"at": "2h", "fail": "c"}] * fails, until="3h")
    assert result.metric("availability.workloads_down") == fails
    assert result.metric("availability.min") == (0 if fails else None)
    assert ("fell to" in words(result)) == fails
    assert result.metric("availability.workloads_down_from_start") == 1


def test_an_outage_leaves_out_the_time_before_the_first_replica():
    events = [{"at": "2h", "apply": node("c", labels={"disk": "none"})}, {"at": "3h", "fail": "c"}]
    result = run(BROKEN, events=events, until="4h")
    [row] = result.summary()["available"].values()
    assert (row["down_seconds"], row["outage_seconds"]) == pytest.approx((3 * 3600, 3600), abs=15)
    assert words(result).startswith("1 workload had no ready replica, for 1 h")


def test_workloads_without_a_rule_count_as_uneven():
    events = [{"at": "1h", "drain": "a"}, {"at": "2h", "apply": node("a")}]
    for given, uneven in (([], 0), (events, 1)):
        skew = run(deployment("web", 4, cpu="100m"), events=given).summary()["skew"]
        assert skew["by_key"][HOST]["workloads_ending_uneven"] == uneven
        assert skew["workloads_ending_above_max_skew"] == 0


def test_one_that_is_short_from_the_start_has_not_fallen():
    result = run(deployment("web", 4, cpu=3), until="1h")
    assert result.metric("availability.min") == 0.5
    assert "web at 2 of 4: Insufficient cpu" in words(result)
    assert "fell" not in words(result)


def test_scaling_up_is_no_fall_even_after_one():
    events = [{"at": "1h", "drain": "a"}, {"at": "2h", "scale": {"deployment/web": 8}}]
    web = deployment("web", 2, cpu="100m", **spread(HOST, "web", action="ScheduleAnyway"))
    result = run(web, events=events, settings={"latency": {"startup": "1m"}})
    [row] = result.summary()["available"].values()
    assert (row["min"], row["fell_to"]) == (0.25, 0.5)


@pytest.mark.parametrize("at", ["0s", "1m"])
def test_an_outage_counts_even_at_time_zero(at):
    running = owned_by("ReplicaSet/web", pod("web-0", labels={"app": "web"}, nodeName="a"))
    result = run(workload("ReplicaSet"), running, events=[{"at": at, "fail": "a"}])
    [row] = result.summary()["available"].values()
    assert (row["fell_to"], row["final"], row["down_seconds"]) == (0, 1, pytest.approx(350))
    assert result.metric("availability.workloads_down") == 1


def probed(*containers, init=()):
    made = deployment("web", nodeSelector={HOST: "a"})
    made["spec"]["template"]["spec"] |= {
        field: [{"name": f"{field[0]}{i}", "image": "app", **each} for i, each in enumerate(given)]
        for field, given in {"containers": containers, "initContainers": init}.items()
    }
    return made


def delay(kind, seconds, **more):
    return {f"{kind}Probe": {"tcpSocket": {"port": 80}, "initialDelaySeconds": seconds, **more}}


SIDECAR = {"restartPolicy": "Always"}


@pytest.mark.parametrize(
    ("manifest", "latency", "seconds"),
    [
        (probed(delay("readiness", 30)), {}, 30),
        (probed(delay("readiness", 30)), {"startup": "45s"}, 45),
        (probed(delay("readiness", 30)), {"probes": False}, 0),
        (probed(delay("liveness", 30)), {}, 0),
        (probed(delay("readiness", 30), delay("startup", 40)), {}, 40),
        (probed(delay("startup", 40) | delay("readiness", 30, successThreshold=3)), {}, 60),
        (probed(delay("readiness", 30), init=[SIDECAR | delay("startup", 15)]), {}, 45),
        (probed(delay("readiness", 30), init=[SIDECAR | delay("readiness", 15)]), {}, 30),
    ],
)
def test_probes_delay_readiness(manifest, latency, seconds):
    changes = run(manifest, settings={"latency": latency}).availability
    assert changes.query("ready == 1")["time_seconds"].tolist() == [seconds]

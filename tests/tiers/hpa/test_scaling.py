"""The decisions of HPAs and ScaledObjects."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from sim.tiers.hpa.scaler import Scaler
from tests.manifests import deployment, node, scenario, workload
from tests.tiers.hpa.builders import (
    INSTANT,
    changes,
    cron,
    external,
    final,
    hpa,
    run,
    scaled_object,
    utilization,
)


def policies(pods, percent):
    amounts = {"Pods": pods, "Percent": percent}
    return [{"type": kind, "value": n, "periodSeconds": 60} for kind, n in amounts.items()]


SLOW_DOWN = {"scaleDown": {"stabilizationWindowSeconds": 0, "policies": policies(4, 20)}}
SLOW_UP = {"scaleUp": {"selectPolicy": "Min", "policies": policies(5, 30)}}
UP_WINDOW = {"scaleUp": {"stabilizationWindowSeconds": 60}}
# Each has a behavior, the first replicas, the CPUs in use by the second, and all changes.
TIMELINES = {
    "tolerance": (None, 10, {0: 5.4, 60: 5.7}, {60: 12}),
    "no behavior": (None, 1, {0: 10}, {0: 4, 15: 8, 30: 16, 45: 20}),
    "empty behavior": ({}, 1, {0: 10}, {0: 5, 15: 10, 30: 20}),
    "default window": (None, 10, {0: 5, 60: 3, 120: 1}, {345: 6, 405: 2}),
    "down": (SLOW_DOWN, 40, {0: 5}, {0: 32, 60: 25, 120: 20, 180: 16, 240: 12, 300: 10}),
    "up": (SLOW_UP, 10, {0: 14.5}, {0: 13, 60: 17, 120: 22, 180: 27}),
    "up window": (UP_WINDOW, 4, {0: 2, 30: 4, 60: 2, 120: 4}, {165: 8}),
    "disabled": ({"scaleDown": {"selectPolicy": "Disabled"}}, 10, {0: 1}, {}),
    "own tolerance": ({"scaleUp": {"tolerance": 0.01}}, 10, {0: 5.1}, {0: 11}),
}
QUEUE = {"type": "rabbitmq", "metadata": {"host": "amqp://user:secret@example", "value": "20"}}


def using(cpus, replicas):
    return {"steps": {time: each / (replicas / 2) for time, each in cpus.items()}}


@pytest.mark.parametrize(("behavior", "first", "cpus", "want"), TIMELINES.values(), ids=TIMELINES)
def test_timeline(behavior, first, cpus, want):
    assert changes(run(first, hpa(behavior=behavior), traffic=using(cpus, first))) == want


def test_pending_pods_count_as_idle():
    result = run(4, hpa(), cpus=4, traffic=using({0: 4, 60: 4.3, 120: 6}, 4))
    assert changes(result) == {0: 8, 120: 12}


def test_a_metric_that_cannot_be_read_forbids_scaling_down():
    def with_second(metric, reading=None):
        made = hpa(metrics=[utilization(), metric])
        return made | {"status": {"currentMetrics": [reading] if reading else None}}

    # The external metric follows the traffic too, so a new target keeps its proposal at 8.
    first = with_second(external("a", amount=30), external("a", field="current", amount=40))
    events = [
        {"at": 60, "apply": with_second(external("a", amount=10))},
        {"at": 120, "apply": with_second(utilization(resource="ephemeral-storage"))},
        {"at": 600, "apply": with_second(external("a", amount=80))},
    ]
    result = run(4, first, scenario(events=events), traffic=using({0: 3, 60: 1}, 4))
    assert changes(result) == {0: 8, 600: 2}


def test_keda_follows_a_cron_trigger_from_zero_and_back():
    metadata = {"creationTimestamp": "2026-01-01T00:00:20Z"}
    keda = scaled_object(cron("2 * * * *", "7 * * * *", 10), metadata=metadata, cooldownPeriod=100)
    assert changes(run(0, keda, until="20m")) == {120: 1, 125: 4, 140: 8, 155: 10, 510: 0}


def test_keda_idles_without_traffic_and_comes_back():
    result = run(3, scaled_object(QUEUE), traffic={"steps": {60: 0, 900: 1}})
    assert changes(result) == {350: 1, 360: 0, 900: 1, 905: 3}


def test_kedas_own_hpa_only_tells_where_the_metric_stands():
    own = hpa(metrics=[external("s0-queue")])
    own["metadata"]["name"] = "keda-hpa-web"
    own["status"] = {"currentMetrics": [external("s0-queue", field="current", amount=15)]}
    assert changes(run(4, own, scaled_object(QUEUE), traffic=1)) == {5: 6}


def test_keda_can_be_paused_at_a_count():
    paused = {"annotations": {"autoscaling.keda.sh/paused-replicas": "2"}}
    assert changes(run(4, scaled_object(QUEUE, metadata=paused), traffic=3)) == {0: 2}


@pytest.mark.parametrize(("at", "traffic", "want"), [(25, 2, 10), (25, 3, 15), (75, 1, 15)])
def test_a_workload_starts_where_the_status_says(at, traffic, want):
    assert final(run(10, hpa(at=at), traffic=traffic)) == want


def test_the_first_version_of_the_api_is_read():
    old = hpa(targetCPUUtilizationPercentage=40) | {"apiVersion": "autoscaling/v1"}
    del old["spec"]["metrics"]
    assert final(run(4, old | {"status": {"currentCPUUtilizationPercentage": 60}}, traffic=1)) == 6


def test_without_traffic_only_the_bounds_act():
    assert changes(run(10, hpa(at=5), until="1d")) == {}
    assert changes(run(1, hpa(least=3))) == {0: 3}
    events = [{"at": at, "scale": {"deployment/web": n}} for at, n in ((60, 4), (999, 70))]
    assert changes(run(10, hpa(), scenario(events=events))) == {1005: 50}


@pytest.mark.parametrize(("traffic", "want"), [(None, 12), (1, 12), (2, 16)])
def test_load_scales_the_bounds_with_the_replicas(traffic, want):
    made = hpa(most=8, at=50)
    made["status"]["currentReplicas"] = 6
    assert final(run(6, made, load=2, traffic=traffic, until="1h")) == want


def test_a_lost_node_does_not_move_an_hpa():
    events = scenario(events=[{"at": 60, "fail": "n"}])
    result = run(10, node("m", cpu=100), hpa(), events, traffic=1, until="1h")
    assert changes(result) == {}
    assert result.metric("pods.submitted") > 10


def test_a_restart_keeps_the_replicas_that_the_hpa_set():
    events = scenario(events=[{"at": 100, "restart": "deployment/web"}])
    result = run(4, hpa(), events, traffic=2)
    assert changes(result) == {0: 8}
    assert set(result.availability.query("time_seconds > 1").desired) == {8}


@pytest.mark.parametrize(
    ("version", "kind"),
    [
        ("apps/v1", "StatefulSet"),
        ("argoproj.io/v1alpha1", "Rollout"),
        ("apps.kruise.io/v1alpha1", "CloneSet"),
        ("apps.kruise.io/v1beta1", "StatefulSet"),
    ],
)
def test_other_kinds_are_scaled(version, kind):
    made = workload(kind, replicas=2) | {"apiVersion": version}
    result = sim.run(node("n", cpu=20), made, hpa(kind=kind), traffic=3)
    assert result.metric("pods.placed") == 6


def test_a_recorded_workload_is_not_scaled_again():
    made = workload("StatefulSet", replicas=2)
    made["metadata"]["annotations"] = {"schedsim.io/recorded": ""}
    result = sim.run(node("n"), made, hpa(kind="StatefulSet", least=3), traffic=3)
    assert changes(result) == {}
    assert any("replayed as recorded" in text for text in result.summary()["warnings"])


def test_two_hpas_for_one_workload_leave_it_alone():
    result = run(2, hpa(), scaled_object(QUEUE), traffic=3)
    assert result.metric("pods.submitted") == 2
    assert any("several HPAs" in text for text in result.summary()["warnings"])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    steps=st.dictionaries(st.integers(0, 900), st.sampled_from([0, 0.3, 0.95, 2, 5]), min_size=1),
    behavior=st.sampled_from([None, {}, SLOW_DOWN, SLOW_UP, UP_WINDOW | SLOW_DOWN]),
    keda=st.booleans(),
    startup=st.sampled_from([0, 40]),
)
def test_sleeping_changes_no_decision(steps, behavior, keda, startup):
    advanced = {"horizontalPodAutoscalerConfig": {"behavior": behavior}}
    scaler = scaled_object(QUEUE, advanced=advanced, cooldownPeriod=70)
    objects = (node("n", cpu=12), deployment("web", 4), scaler if keda else hpa(behavior=behavior))
    latency = {"latency": INSTANT["latency"] | {"startup": startup}}
    options = {"traffic": {"steps": steps}, "until": "30m", "settings": latency}
    asleep, act = changes(sim.run(*objects, **options)), Scaler.act

    def act_and_stay_awake(self, now, *more):
        replicas = act(self, now, *more)
        self.wake(now)
        return replicas

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Scaler, "act", act_and_stay_awake)
        assert changes(sim.run(*objects, **options)) == asleep

"""MIG, each class's own use, GPUs as one metric, what plugins see, quotas and CEL's libraries."""

from itertools import combinations_with_replacement, product

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from tests.manifests import node, pod
from tests.tiers.dra.builders import DRIVER, claiming, device_class, gpus, manifest, template

GPU, NVIDIA = "nvidia.com/gpu", "gpu.nvidia.com"
# Each profile has its memory slices, and those at which it may start.
H100 = {
    "1g.10gb": (1, range(7)),
    "1g.20gb": (2, (0, 2, 4, 6)),
    "2g.20gb": (2, (0, 2, 4)),
    "3g.40gb": (4, (0, 4)),
    "4g.40gb": (4, (0,)),
}
COUNTED = {"partitions": {name: len(starts) for name, (_, starts) in H100.items()}}


def pool(count=1, nodes=1, **device):
    devices = {NVIDIA: {"count": count, **device}}
    return {"pools": {"p": {"nodes": nodes, "allocatable": {"cpu": 64}, "devices": devices}}}


def in_turn(*classes, **fields):
    """One job for each class, a second apart."""
    jobs = [
        {"arrivals": {"burst": 1, "start": i + 1}, "devices": {name: 1}, **fields}
        for i, name in enumerate(classes)
    ]
    return {"workloads": {f"w{i}": job for i, job in enumerate(jobs)}}


def placed(*inputs):
    return sim.run(*inputs).metric("pods.placed")


def has_placement(profiles):
    for starts in product(*(H100[name][1] for name in profiles)):
        taken = [s + i for n, s in zip(profiles, starts, strict=True) for i in range(H100[n][0])]
        if len(set(taken)) == len(taken):
            return True
    return False


@settings(max_examples=30)
@given(st.sampled_from([c for n in (2, 3, 4, 5) for c in combinations_with_replacement(H100, n)]))
def test_one_claim_gets_a_set_of_profiles_just_if_it_has_a_placement(profiles):
    work = {"w": {"replicas": 1, "devices": {name: profiles.count(name) for name in profiles}}}
    for device in ({"model": "H100"}, COUNTED):
        assert placed(pool(**device) | {"workloads": work}) == has_placement(profiles)


def test_a_partition_stays_where_it_was_put():
    jobs = in_turn("1g.10gb", "4g.40gb")
    assert placed(pool(model="H100") | jobs) == 1
    assert placed(pool(model="H100") | in_turn("4g.40gb", "1g.10gb")) == 2
    assert placed(pool(**COUNTED) | jobs) == 2


@pytest.mark.parametrize(
    ("model", "profile", "fit"),
    [("A100-40GB", "1g.5gb", 7), ("a100", "3g.40gb", 2), ("H200", "1g.35gb", 4)],
)
def test_a_model_has_its_own_profiles(model, profile, fit):
    work = {"w": {"replicas": 9, "devices": {profile: 1}}}
    assert placed(pool(model=model) | {"workloads": work}) == fit


@pytest.mark.parametrize(
    ("device", "words"),
    [
        ({"model": "H10"}, "H10 is not a model"),
        ({"model": "H200", "partitions": ["1g.10gb"]}, "H200 has 1g.18gb"),
        ({"partitions": ["1g.10gb"]}, "name the `model`"),
    ],
)
def test_bad_models_are_refused(device, words):
    with pytest.raises(sim.InputError, match=words):
        sim.run(pool(**device))


def test_each_class_has_its_own_use():
    jobs = in_turn(NVIDIA, "1g.10gb", "1g.10gb", "1g.10gb", NVIDIA)
    devices = sim.run(pool(2, model="H100") | jobs, until="1h").summary()["devices"]
    used = {name: row["final"] * row["allocatable"] for name, row in devices["by_class"].items()}
    assert {name: n for name, n in used.items() if n} == pytest.approx({NVIDIA: 1, "1g.10gb": 3})
    assert devices["by_class"]["1g.10gb"]["allocatable"] == 14
    assert devices["by_model"]["NVIDIA H100"]["final"] == pytest.approx(10 / 14, abs=1e-3)
    # The last claim waits, but no whole GPU is free for it.
    assert devices["by_class"][NVIDIA]["stranded"] < 1e-4


def test_gpus_are_one_metric_however_they_come(tmp_path):
    plugin = {"pools": {"p": {"nodes": 1, "allocatable": {"cpu": 64, GPU: 4}}}}
    job = {"arrivals": {"burst": 2}, "runTime": "1h", "queue": "a"}
    for nodes, asked, hours in (
        (plugin, {"requests": {GPU: 2}}, 4),
        (plugin, {"requests": {GPU: 0.5}}, 1),
        (pool(4), {"devices": {NVIDIA: 2}}, 4),
        (pool(4, model="H100"), {"devices": {"3g.40gb": 1}}, 2 * 0.428),
    ):
        result = sim.run(nodes | {"workloads": {"w": job | asked}}, until="2h")
        assert result.metric(f"utilization[{GPU}].allocatable") == 4
        assert result.metric(f"utilization[{GPU}].mean") == pytest.approx(hours / 8, rel=1e-3)
        assert result.metric(f"jobs.by_queue.a.hours[{GPU}].useful") == pytest.approx(hours)
        assert result.jobs[f"{GPU}.useful_hours"].tolist() == pytest.approx([hours / 2] * 2)
    result.save(tmp_path)
    assert sim.load(tmp_path).summary() == result.summary()


def test_a_request_that_dra_serves_counts_once():
    backed = manifest("DeviceClass", "gpu", {"extendedResourceName": GPU})
    asking = pod("p", resources={"limits": {GPU: 1}})
    assert sim.run(node("n"), gpus("n"), backed, asking).metric(f"utilization[{GPU}].final") == 0.5


def test_pods_that_share_a_claim_share_its_gpus():
    claim = manifest("ResourceClaim", "c", template("t")["spec"]["spec"])
    pods = [pod(name, resourceClaims=[{"name": "c", "resourceClaimName": "c"}]) for name in "ab"]
    result = sim.run(node("n"), gpus("n"), device_class(), claim, pods, until="1h")
    assert result.pods[f"{GPU}.requested"].tolist() == [0.5, 0.5]


def test_a_plugin_sees_claims_and_free_devices():
    seen = []

    @sim.predicate
    def look(pod, nodes):
        one = next(iter(nodes))
        free = [nodes.free[name][0] for name in (GPU, NVIDIA, "1g.10gb")]
        assert free == [one.free[name] for name in (GPU, NVIDIA, "1g.10gb")]
        seen.append((pod.requests[GPU], pod.requests["3g.40gb"], *free, one.gpus.tolist()))
        return nodes.requested[GPU] >= 0

    sim.run(pool(2, model="H100") | in_turn("3g.40gb", NVIDIA), sim.Profile(add=look))
    assert seen == [(0.428, 1, 2, 2, 14, [1000, 1000]), (1, 0, 1.571, 1, 11, [571, 1000])]


def test_a_scorer_for_the_device_plugin_also_packs_claims():
    @sim.scorer
    def tight(pod, nodes):
        return pod.requests[GPU] - nodes.free[GPU]

    inputs = pool(4, nodes=3) | in_turn(*[NVIDIA] * 4, requests={"cpu": 8})
    assert sim.run(inputs).pods["node"].nunique() == 3
    assert sim.run(inputs, sim.Profile(add={tight: 10})).pods["node"].nunique() == 1


def test_tables_and_distributions_ask_for_devices():
    table = pd.DataFrame({"arrival": [0, 1, 2], "duration": 9, "n": [2, 0, 1]})
    rows = sim.read(table, columns={f"devices.{NVIDIA}": "n"})
    assert sim.run(pool(4), rows).pods[f"{GPU}.requested"].tolist() == [2, 0, 1]
    work = {"arrivals": {"burst": 20}, "runTime": 9, "devices": {NVIDIA: [1, 4]}}
    assert set(sim.run(pool(4) | {"workloads": {"w": work}}).pods[f"{GPU}.requested"]) == {1, 4}


def quota(hard):
    return {"kind": "ResourceQuota", "apiVersion": "v1", "metadata": {"name": "q"}} | {
        "spec": {"hard": hard}
    }


@pytest.mark.parametrize("gang", [False, True])
@pytest.mark.parametrize(
    "hard",
    [
        {f"{NVIDIA}.deviceclass.resource.k8s.io/devices": 5},
        {"count/resourceclaims.resource.k8s.io": 2},
    ],
)
def test_a_quota_limits_claims(hard, gang):
    work = {"arrivals": {"burst": 5}, "runTime": "1h", "devices": {NVIDIA: 2}, "gang": gang}
    result = sim.run(pool(16) | {"workloads": {"w": work}}, quota(hard))
    assert (result.pods["bound_seconds"] / 3600).round().tolist() == [0, 0, 1, 1, 2]
    assert result.summary()["warnings"] == []


def test_a_refused_claim_is_tried_again_with_backoff_and_says_why():
    limit = quota({"gpu.deviceclass.resource.k8s.io/devices": 1})
    simulation = sim.Simulation()
    simulation.apply([node("n"), gpus("n"), device_class(), template("t"), limit])
    simulation.apply([claiming("a", "t"), claiming("b", "t")])
    simulation.advance(100)
    assert "exceeded quota: q, requested: gpu." in simulation.result().pods["message"][1]
    simulation.apply(quota({"gpu.deviceclass.resource.k8s.io/devices": 2}))
    simulation.advance(100)
    # The tries are 5 ms apart at first, and then twice as far each time.
    assert simulation.result().pods["bound_seconds"][1] == pytest.approx(0.005 * 2**15, abs=0.1)


@pytest.mark.parametrize(
    "expression",
    [
        "[1, 2, 2].isSorted() && !['b', 'a'].isSorted()",
        "[1, 2].sum() == 3 && [0.5, 1.0].sum() == 1.5 && [3, 1].min() == 1 && [3, 1].max() == 3",
        "[1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && ['a'].indexOf('b') == -1",
        "'abca'.indexOf('a', 1) == 3 && 'abca'.lastIndexOf('a', 2) == 0",
        "'.indexOf('.size() == 9 && '.indexOf('.endsWith('f(')",
        f"[0, 1].indexOf(device.attributes['{DRIVER}'].numa) >= 0",
        "sets.contains([1, 2], [2]) && !sets.contains([1], [1, 2])",
        "sets.equivalent([1, 1, 2], [2, 1]) && !sets.intersects(['a'], ['b'])",
        "'H100 80GB'.find('([0-9]+)GB') == '80GB' && 'abc'.find('x') == ''",
        r"'1 22 3'.findAll('\\d+') == ['1', '22', '3'] && '1 2'.findAll('\\d', 1) == ['1']",
        "[2, 1, 2].distinct().sort() == [1, 2]",
    ],
)
def test_cel_has_lists_sets_and_regular_expressions(expression):
    rest = node("n"), gpus("n"), template("t"), claiming("p", "t")
    assert placed(device_class(expression=expression), *rest) == 1
    assert placed(device_class(expression=f"!({expression})"), *rest) == 0


@pytest.mark.parametrize(
    ("expression", "words"), [("[].min() == 1", "empty list"), ("'a'.find('(') == ''", "regex")]
)
def test_a_failing_function_is_the_selector_s_error(expression, words):
    objects = node("n"), gpus("n"), template("t"), claiming("p", "t")
    result = sim.run(device_class(expression=expression), *objects, until=5)
    assert words in result.pods["message"][0]

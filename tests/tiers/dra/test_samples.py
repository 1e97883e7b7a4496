"""Manifests published by NVIDIA, the example driver and Volcano, and a recorded dump."""

import pytest
import yaml

import sim
from tests.manifests import node, placed, started
from tests.paths import SAMPLES, needs_samples
from tests.tiers.dra.builders import allocated, device_class

pytestmark = needs_samples

NVIDIA = "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == '{}'"
CLASSES = [
    device_class("gpu.nvidia.com", NVIDIA.format("gpu")),
    device_class("mig.nvidia.com", NVIDIA.format("mig")),
    device_class("gpu.example.com", "device.driver == 'gpu.example.com'"),
]


def on_slices(slices, claims):
    path = SAMPLES / "dra" / slices
    items = [i for d in yaml.safe_load_all(path.read_text()) if d for i in d.get("items", [d])]
    taints = [{"key": "nvidia.com/gpu", "effect": "NoSchedule"}] if "nvidia" in slices else []
    nodes = [node(name, taints=taints) for name in {each["spec"]["nodeName"] for each in items}]
    return started(*nodes, *CLASSES, path, SAMPLES / "dra" / claims)


def test_h100_slices_serve_a_claim_that_two_pods_share():
    simulation = on_slices("nvidia-h100-resourceslices.yaml", "nvidia-gpu-test3-shared-claim.yaml")
    [where] = set(placed(simulation).values())
    [device] = allocated(simulation)
    assert where in device
    by_model = simulation.result().summary()["devices"]["by_model"]
    assert {name: row["allocatable"] for name, row in by_model.items()} == {
        "NVIDIA H100 80GB HBM3": 16,
        "channel": 2,
        "daemon": 2,
    }


@pytest.mark.parametrize("claims", ["nvidia-gpu-test4-mig.yaml", "nvidia-gpu-test6-v1beta1.yaml"])
def test_h100_slices_have_no_partitions_and_no_a100(claims):
    simulation = on_slices("nvidia-h100-resourceslices.yaml", claims)
    assert list(placed(simulation).values()) == [None] * 4


@pytest.mark.parametrize(
    ("claims", "pods"),
    [("example-cel-selector.yaml", 1), ("example-prioritized-alternatives.yaml", 2)],
)
def test_the_example_driver_serves_its_demos(claims, pods):
    simulation = on_slices("example-driver-resourceslice.yaml", claims)
    assert sum(map(bool, placed(simulation).values())) == len(allocated(simulation)) == pods


def test_a_dump_keeps_its_allocations_and_its_waiting_claim():
    result = sim.run(SAMPLES / "dumps" / "everything.json")
    devices = result.summary()["devices"]
    assert [(row["allocatable"], row["final"]) for row in devices["by_class"].values()] == [(2, 1)]
    assert devices["time_to_allocate"]["never_placed"] == 1
    assert "cannot allocate all claims" in set(result.pods["reason"])


def test_volcanos_own_examples():
    folder = SAMPLES / "volcano"
    files = [
        folder / f"{name}.yaml" for name in ("job", "hierarchical-queues", "scheduler-configmap")
    ]
    simulation = started(node("n", 6), *files, seconds=5)
    assert list(simulation.state()["groups"].values()) == [{"placed": 6}]
    assert simulation.result().metric("utilization.cpu.final") == 1
    with pytest.raises(sim.InputError, match="minAvailable"):
        simulation.apply(folder / "invalid-min-available.yaml")

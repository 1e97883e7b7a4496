"""Settings and annotations of GPU add-ons, and a weight that does not do what it seems to."""

import pytest

import sim
from tests.manifests import GPU, configuration, node, placed, pod, started


def annotated(name, **annotations):
    made = pod(name, "100m")
    made["metadata"]["annotations"] = {k.replace("_", "-"): v for k, v in annotations.items()}
    return made


@pytest.mark.parametrize(("ignored", "where"), [(True, "n1"), (False, None)])
def test_a_resource_that_an_extender_manages(ignored, where):
    managed = [{"name": "example.com/memory", "ignoredByScheduler": ignored}]
    config = configuration(extenders=[{"urlPrefix": "unused", "managedResources": managed}])
    simulation = started(node("n1"), config, pod("a", more={"example.com/memory": 3}))
    assert placed(simulation) == {"a": where}


@pytest.mark.parametrize(("weight", "warns"), [({"weight": 0}, True), ({}, False)])
def test_a_weight_of_zero_gets_a_warning(weight, warns):
    config = configuration(
        {"plugins": {"score": {"enabled": [{"name": "ImageLocality"} | weight]}}}
    )
    warnings = sim.run(node("n1"), pod("a"), config).summary()["warnings"]
    assert any("counts as 1" in each for each in warnings) == warns


@pytest.mark.parametrize(("fraction", "count"), [("0.5", 2), ("0.3333", 3)])
def test_gpu_fraction_is_a_share_and_its_reservation_counts_for_nothing(fraction, count):
    reservation = pod("reservation", "1m", more={GPU: 1}, nodeName="n1")
    reservation["metadata"]["namespace"] = "kai-resource-reservation"
    pods = [annotated(f"p{number}", gpu_fraction=fraction) for number in range(5)]
    where = placed(started(node("n1", more={GPU: 1}), reservation, *pods))
    assert [where[f"p{number}"] for number in range(5)].count("n1") == count


def test_a_share_by_memory_gets_a_warning():
    warnings = sim.run(node("n1"), annotated("a", gpu_memory="2000")).summary()["warnings"]
    assert any("gpu-memory is not modelled" in each for each in warnings)

"""The bundled scenarios show, over 30 seeds, the outcomes seen on a real control plane."""

import pytest

import sim
from sim.inputs.loading import load
from tests.controllers.support import ready_over_time, running
from tests.manifests import ZONE
from tests.paths import SCENARIOS

pytestmark = pytest.mark.slow

ZONE_SKEW = f"skew.by_workload[deployment/default/web][{ZONE}].final"


def runs(name, variant=None):
    inputs = load(SCENARIOS / f"{name}.yaml")
    if variant:
        inputs, _ = inputs.variant(inputs.variants[variant])
    return [sim.run(inputs, seed=seed) for seed in range(30)]


def layouts(results):
    """The ways in which the pods end up on nodes."""
    counts = (running(result)["node"].astype(str).value_counts() for result in results)
    return {tuple(each) for each in counts}


def test_a_rollout_can_break_a_hard_spread():
    assert {(2, 2, 1)} < layouts(runs("rollout-skew")) <= {(2, 2, 1), (3, 1, 1), (3, 2)}
    assert layouts(runs("rollout-skew", "by-revision")) == {(2, 2, 1)}


def test_scaling_down_can_empty_a_zone():
    skews = {result.metric(ZONE_SKEW) for result in runs("scale-down-skew")}
    assert {0, 2} <= skews <= {0, 2, 3}


def test_spreading_can_strand_a_gpu_pod():
    assert {each.metric("pods.never_placed") for each in runs("stranded-gpus")} == {0, 1}
    assert {each.metric("pods.never_placed") for each in runs("stranded-gpus", "packed")} == {0}


def test_sampling_defeats_packing():
    used = [len(layout) for layout in layouts(runs("sampled-packing"))]
    assert min(used) == 3
    assert sum(count in (3, 4) for count in used) >= 0.8 * len(used)
    assert layouts(runs("sampled-packing", "score-all")) == {(30,)}


def test_a_zone_outage_has_a_wait_preemptions_and_lasting_skew():
    results = runs("zone-outage")
    for result in results:
        short = [time for time, ready in ready_over_time(result).items() if time and ready < 12]
        whole = max(ready_over_time(result))
        assert 7200 in short
        assert 350 <= whole - 7200 <= 450
        assert result.metric(ZONE_SKEW) >= 6
    assert sum(result.metric("pods.preempted") > 0 for result in results) >= 25
    assert results[0].metric("pods.preempted") > 0


def test_a_hard_spread_waits_for_the_zone_instead():
    for result in runs("zone-outage", "hard-spread"):
        assert result.metric(ZONE_SKEW) == 0
        assert max(ready_over_time(result)) >= 3 * 3600

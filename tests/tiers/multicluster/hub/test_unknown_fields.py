"""A mistake in a hand-typed manifest is refused or gets a warning. A right one gets none."""

import re

import pytest

import sim
from tests.manifests import deployment, pod, started
from tests.tiers.multicluster.fleet import builders as fleet
from tests.tiers.multicluster.hub.support import inside, weights
from tests.tiers.multicluster.karmada.builders import DYNAMIC, cluster, karmada, policy

FLEET = [fleet.member("a", {"zone": "x"}, {"size": 1}), deployment("web", namespace="web")]
KARMADA = [cluster("a", 8), deployment("web", 4)]
ELSEWHERE = {"metadata": {"name": "all", "namespace": "shop"}}


def warnings(*objects):
    return started(*objects).result().summary()["warnings"]


@pytest.mark.parametrize(
    ("objects", "said"),
    [
        ([fleet.member("a", taint=[])], "spec.taint is not a field, .* mean taints"),
        ([fleet.member("a") | {"spec": {"properties": {}}}], "mean status.properties"),
        ([fleet.placement() | {"policy": {}}], "policy is not a field, .* mean spec.policy"),
        ([cluster("a", regoin="x")], "spec.regoin is not a field, .* mean region"),
        ([cluster("a") | {"status": {"resourceSummary": {"alocated": {}}}}], "mean allocated"),
        ([karmada(enable_estimator="false")], "mean enable-scheduler-estimator"),
        ([karmada(scheduler_name="other")], "scheduler-name is not simulated"),
        ([policy({}) | {"apiVersion": "v1"}], "apiVersion must be policy.karmada.io/v1alpha1"),
        ([*FLEET, fleet.placement(affinity=fleet.needs(("sise", "Ge", 1)))], "property sise"),
        ([*FLEET, fleet.placement(n=1, affinity=fleet.sorted_by("sise"))], "property sise"),
        ([*FLEET, fleet.placement(affinity=fleet.needs_vms())], "no SkuCapacity or recommender"),
        (
            [*FLEET, fleet.placement(n=1, topologySpreadConstraints=[{"topologyKey": "zoen"}])],
            "no member has the label zoen",
        ),
        ([*FLEET, fleet.placement("wbe")], "resourceSelectors of placement wbe"),
        ([fleet.placement()], "the hub has no members"),
        ([*KARMADA, policy({}) | ELSEWHERE], "claimed by PropagationPolicy shop/all"),
        ([*KARMADA, policy(weights(a=1, b=1))], "never joined: b$"),
        ([*KARMADA, cluster("b"), policy(DYNAMIC)], "without nodes or a resourceSummary in b$"),
        (inside("nowhere", pod("lost")), "a member that has no nodes: nowhere"),
        ([*KARMADA, pod("bare")], "a hub places no bare pod"),
        ([cluster("a", 2), deployment("web", 4), policy({})], "a reaches 200% of its cpu"),
        (
            [
                *FLEET,
                fleet.placement(),
                cluster("a", 8),
                policy({}) | {"metadata": {"name": "all", "namespace": "web"}},
            ],
            "would fight over Deployment/web/web",
        ),
    ],
)
def test_a_mistake_gets_a_warning(objects, said):
    assert any(re.search(said, text) for text in warnings(*objects))


def test_real_fields_that_are_not_read_get_no_warning():
    member = cluster("a", 8, syncMode="Push", id="x", proxyURL="", apiEndpoint="", secretRef={})
    member["status"] |= {"kubernetesVersion": "v1.36.0", "nodeSummary": {}, "remedyActions": []}
    operator = karmada(scheduler_estimator_timeout="3s", v="4")
    operator["spec"]["components"] |= {"kubeControllerManager": {}, "karmadaSearch": {}}
    assert warnings(member, operator, deployment("web", 8), policy(DYNAMIC)) == []
    chosen = fleet.placement(
        n=1, affinity=fleet.needs_vms(), topologySpreadConstraints=[{"topologyKey": fleet.LOCATION}]
    )
    joined = fleet.located("a", "eastus") | {"spec": {"identity": {}, "deleteOptions": {}}}
    assert (
        warnings(joined, fleet.table(eastus=10), deployment("web", namespace="web"), chosen) == []
    )


@pytest.mark.parametrize(
    ("manifest", "said"),
    [
        (policy({"clusterAfinity": {}}), "spec.placement.clusterAfinity: .* mean clusterAffinity"),
        (fleet.placement(placementType="pickN"), "placementType: .* PickAll, PickFixed, PickN"),
        (fleet.table() | {"spec": {"region": {}}}, "spec.region: .* mean regions"),
        (fleet.table() | {"apiVersion": "schedsim.io/v2"}, "apiVersion: .* schedsim.io/v1"),
    ],
)
def test_a_refusal_says_what_would_be_right(manifest, said):
    with pytest.raises(sim.InputError, match=said):
        started(manifest)


def test_more_copies_than_a_run_can_hold_are_refused():
    with pytest.raises(sim.InputError, match="web/web: 2,000,000,000 replicas in all copies"):
        started(*FLEET, fleet.placement(n=2_000_000_000))


@pytest.mark.parametrize("base", [sim.FleetPlugin, sim.KarmadaPlugin])
def test_a_plugin_whose_method_is_misspelt_is_refused(base):
    with pytest.raises(sim.PluginError, match=r"Mine has none of the methods .*filter"):
        sim.Simulation(plugins=[type("Mine", (base,), {"filters": lambda *_: False})])

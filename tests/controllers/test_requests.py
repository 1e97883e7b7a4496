"""What other parts ask of the controllers: evict, scale and freeze."""

import pytest

import sim
from sim.controllers.nodes.eviction import EvictionCode, EvictionResult
from sim.objects.errors import InputError
from tests.manifests import node, workload


def start(*objects):
    simulation = sim.Simulation()
    simulation.apply([node("n0", cpu=64), *objects])
    simulation.advance(60)
    return simulation, simulation._world.controllers, simulation._world.store.pods


def budget(name="web", **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": name},
        "spec": {"selector": {}, **spec},
    }


def test_a_budget_lets_pods_go_until_it_is_used_up():
    simulation, controllers, pods = start(
        workload("Deployment", replicas=3), budget(maxUnavailable=1)
    )
    first, second, _ = pods.values()
    assert controllers.evict(first, by="test").evicted
    assert first.terminating
    refusal = EvictionResult(EvictionCode.NO_DISRUPTIONS_ALLOWED, ("default/web",))
    assert controllers.evict(second, by="test") == refusal
    assert not second.terminating
    assert controllers.evict(first, by="test").evicted  # It is leaving already.
    simulation.advance(60)
    assert controllers.evict(second, by="test").evicted


def test_overlapping_budgets_refuse_and_are_all_named():
    budgets = budget("a", minAvailable=0), budget("b", minAvailable=0)
    _, controllers, pods = start(workload("Deployment", replicas=1), *budgets)
    result = controllers.evict(*pods.values(), by="test")
    assert result.code is EvictionCode.MULTIPLE_BUDGETS
    assert sorted(result.budgets) == ["default/a", "default/b"]


def test_no_budget_protects_a_pending_pod():
    simulation, controllers, pods = start(budget(minAvailable=1))
    simulation.delete(node("n0"))
    simulation.apply(workload("Deployment", replicas=1))
    simulation.advance(1)
    (pending,) = pods.values()
    assert controllers.evict(pending, by="test").evicted
    assert pending.gone


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "StatefulSet"])
def test_scale_sets_the_number_of_pods(kind):
    simulation, controllers, pods = start(workload(kind, replicas=2))
    for replicas in (4, 0):
        controllers.scale(kind, "default/web", replicas)
        simulation.advance(600)
        assert len(pods) == replicas


@pytest.mark.parametrize(
    ("kind", "key", "replicas", "message"),
    [
        ("Deployment", "default/wab", 1, "there is no Deployment default/wab.*default/web"),
        ("DaemonSet", "default/web", 1, "a DaemonSet has no replicas"),
        ("Deployment", "default/web", -1, "-1 is not between 0 and 1,000,000"),
    ],
)
def test_scale_refuses_what_the_api_server_would(kind, key, replicas, message):
    _, controllers, _ = start(workload("Deployment"))
    with pytest.raises(InputError, match=message):
        controllers.scale(kind, key, replicas)


@pytest.mark.parametrize("frozen", [False, True])
def test_freeze_stops_run_times_and_job_deadlines(frozen):
    def job(name, run_time, **spec):
        manifest = workload("Job", **spec)
        manifest["metadata"] = {"name": name, "annotations": {"schedsim.io/run-time": run_time}}
        return manifest

    simulation, controllers, pods = start(
        job("short", "5m"), job("late", "9h", activeDeadlineSeconds=300)
    )
    if frozen:
        controllers.freeze()
    simulation.apply(job("new", "5m"))
    simulation.advance(3600)
    assert len(pods) == (3 if frozen else 0)

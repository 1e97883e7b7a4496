"""Stepping, and what `apply` accepts and refuses."""

import copy

import pytest

import sim
from tests.manifests import GPU, node, placed, pod, started


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (pod("p", cpu="1x"), "Pod p: spec.containers[0].resources.requests: cpu: '1x' is not a"),
        (pod("p", cpu="-1"), "is negative"),
        (pod("p", more={GPU: 0.5}), "must be a whole number"),
        (pod("p", run="soon"), "annotations[schedsim.io/run-time]: 'soon' is not a duration"),
        (pod("p", labels={"version": 1}), "the value of version must be text"),
        (pod("p", priorityClassName="gold"), "there is no PriorityClass gold"),
        (
            pod("p", tolerations=[{"key": "k", "efect": "x"}]),
            "tolerations[0]: unknown field `efect`",
        ),
        (pod("p", containers=[]), "needs at least one"),
        (pod("p", affinity="near"), "spec.affinity: expected a mapping"),
        (pod(""), "metadata.name: is missing"),
        (pod("p") | {"kind": "pod"}, "did you mean Pod?"),
        (node("n", memory="16GB"), "Node n: status.allocatable: memory: '16GB'"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(bad, words):
    simulation = started(node("a"), pod("old"))
    before = simulation.state(), simulation.result().summary()
    with pytest.raises(sim.InputError) as caught:
        simulation.apply([node("b"), pod("good", nodeSelecter={}), bad])
    assert words in str(caught.value)
    assert "\n" not in str(caught.value)
    assert (simulation.state(), simulation.result().summary()) == before


def test_a_misspelt_field_of_a_pod_gets_a_warning():
    warnings = started(node("a"), pod("p", nodeSelecter={"a": "b"})).result().summary()["warnings"]
    assert warnings == [
        "manifest: Pod p: unknown pod spec field nodeSelecter is ignored "
        "(did you mean nodeSelector?)"
    ]


def test_null_fields_are_absent_and_manifests_are_left_alone():
    given = [node("a", taints=None), pod("p", affinity=None, tolerations=None)]
    given[1]["metadata"]["labels"] = None
    untouched = copy.deepcopy(given)
    assert placed(started(*given)) == {"p": "a"}
    assert given == untouched


def test_nothing_is_placed_before_the_clock_moves():
    simulation = sim.Simulation()
    simulation.apply([node("a"), pod("p")])
    assert placed(simulation) == {"p": None}
    simulation.advance("1m30s")
    assert (placed(simulation), simulation.now) == ({"p": "a"}, 90)


def test_a_result_does_not_move_with_the_simulation():
    simulation = started(node("a"), pod("p", run=5))
    early = simulation.result()
    simulation.advance(10)
    assert early.summary()["utilization"]["cpu"]["final"] == 0.25
    assert simulation.result().summary()["utilization"]["cpu"]["final"] == 0


def test_generated_names_do_not_collide():
    nameless = pod("") | {"metadata": {"generateName": "p-"}}
    simulation = started(node("a"), nameless, nameless)
    simulation.apply(nameless)
    assert len(placed(simulation)) == 3


def test_a_pod_that_is_applied_again_as_finished_frees_its_room():
    simulation = started(node("a", 1), pod("p"), pod("q"))
    simulation.apply(pod("p") | {"status": {"phase": "Succeeded"}})
    simulation.advance(1)
    assert placed(simulation) == {"q": "a"}


def test_a_pod_bound_before_its_node_exists_counts_once_it_does():
    simulation = started(pod("early", 3, nodeName="a"))
    simulation.apply([node("a"), pod("late", 3)])
    simulation.advance(1)
    assert placed(simulation) == {"early": "a", "late": None}


def test_a_placed_pod_is_explained_as_if_it_were_not_there():
    explained = started(node("a", 1), pod("p")).explain("default/p").to_dict()
    assert (explained["node"], explained["feasible"]) == ("a", ["a"])

"""The capacity plugin, and the plugins that a run cannot do without."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from tests.manifests import INSTANT, node, placed, pod, started
from tests.properties import examples
from tests.tiers.volcano.builders import configuration, gang, manifest, volcano_job

ACTIONS = "enqueue, allocate, reclaim"


def capacity(hierarchy=False, **arguments):
    plugin = {"name": "capacity", "enableHierarchy": hierarchy, "arguments": arguments}
    return configuration(ACTIONS, [["gang", "predicates"], [plugin]])


def queue(name, deserved=None, guarantee=None, cap=None, **spec):
    spec |= {"deserved": {"cpu": deserved}} if deserved else {}
    spec |= {"guarantee": {"resource": {"cpu": guarantee}}} if guarantee else {}
    return manifest("Queue", name, **spec, **({"capability": {"cpu": cap}} if cap else {}))


def submit(to, count, cpu=1):
    names = [f"{to}-{i}" for i in range(count)]
    return [each for name in names for each in gang(name, [pod(name, cpu)], queue=to)]


def play(config, queues, *batches):
    """Submit the batches one after another to 12 CPUs, and count each queue's running pods."""
    simulation = started(node("n", 12), config, *queues, settings=INSTANT)
    for batch in batches:
        simulation.apply(batch)
        simulation.advance(100)
    running = [name.split("-")[0] for name, on in placed(simulation).items() if on]
    return {name: running.count(name) for name in running}, simulation


@pytest.mark.parametrize(
    ("queues", "batches", "expected"),
    [
        ([queue("a", 4), queue("b", 8)], [submit("a", 12)], {"a": 12}),
        ([queue("a", 4), queue("b", 8)], [submit("a", 12), submit("b", 10)], {"a": 4, "b": 8}),
        ([queue("a", 3), queue("b", 6)], [submit("a", 12) + submit("b", 12)], {"a": 4, "b": 8}),
        ([queue("a", 4), queue("b", 8, 3)], [submit("a", 12)], {"a": 9}),
        ([queue("a", 7), queue("b", 5)], [submit("a", 3, 4), submit("b", 5)], {"a": 1, "b": 5}),
        ([queue("a", 7, 6), queue("b", 5)], [submit("a", 3, 4), submit("b", 5)], {"a": 2, "b": 4}),
        ([queue("a", 2, cap=5)], [submit("a", 12)], {"a": 5}),
        ([queue("a"), queue("b", 12)], [submit("a", 12), submit("b", 12)], {"b": 12}),
    ],
)
def test_queues_borrow_and_reclaim(queues, batches, expected):
    assert play(capacity(), queues, *batches)[0] == expected


def test_a_top_level_guarantee_holds_nothing_back_in_a_hierarchy():
    assert play(capacity(True), [queue("a", 4), queue("b", 8, 3)], submit("a", 12))[0] == {"a": 12}


def test_a_parent_caps_its_children_together():
    queues = [queue("p", 6, cap=6), queue("a", 3, parent="p"), queue("b", 3, parent="p")]
    running, simulation = play(capacity(True), queues, submit("a", 5), submit("b", 5))
    assert running == {"a": 5, "b": 1}
    assert "queue p is at its limit of cpu" in str(simulation.explain("b-4"))


FAMILIES = [
    *(queue(name, 6) for name in "pq"),
    *(queue(name, 3, parent="p") for name in "ab"),
    *(queue(name, 3, parent="q") for name in "cd"),
]


def test_the_branch_with_the_lower_share_goes_first():
    config = configuration("allocate", [[{"name": "capacity", "enableHierarchy": True}]])
    running, _ = play(config, FAMILIES, submit("a", 4), submit("b", 12) + submit("c", 12))
    assert running == {"a": 4, "c": 8}


def test_a_sibling_loses_its_pods_first():
    batches = submit("a", 5), submit("c", 7), submit("b", 2)
    assert play(capacity(True), FAMILIES, *batches)[0] == {"a": 3, "b": 2, "c": 7}


@pytest.mark.parametrize(("level", "share"), [(0, 3), (1, 6)])
def test_a_queue_may_claim_what_its_parent_deserves(level, share):
    config = capacity(True, ancestorReclaimLevel=level)
    running, _ = play(config, FAMILIES, submit("c", 12), submit("a", 12))
    assert running == {"a": share, "c": 12 - share}


def test_a_group_in_an_inner_queue_stops_all_queues():
    running, simulation = play(capacity(True), FAMILIES, submit("p", 1) + submit("c", 1))
    assert not running
    assert "both groups and child queues" in simulation.result().summary()["warnings"][0]


@pytest.mark.parametrize(("minimum", "victims"), [(1, 1), (3, 3)])
def test_a_job_reclaims_its_minimum_once(minimum, victims):
    early = volcano_job("a", 6, 2, queue="a", minAvailable=1)
    late = volcano_job("b", 3, 2, queue="b", minAvailable=minimum)
    running, simulation = play(capacity(), [queue("a", 6), queue("b", 6)], early, late)
    assert running == {"a": 6 - victims, "b": victims}
    assert simulation.result().summary()["pods"]["preempted"] == victims


def test_a_queue_caps_claimed_devices():
    pool = {"nodes": 1, "allocatable": {"cpu": 16}, "devices": {"gpu.example.com": 8}}
    work = {"arrivals": {"burst": 4}, "gang": True, "queue": "a", "runTime": "1h"}
    work |= {"requests": {"cpu": 1}, "devices": {"gpu.example.com": 2}}
    capped = manifest("Queue", "a", capability={"deviceclass/gpu.example.com": 5})
    result = sim.run({"pools": {"p": pool}, "workloads": {"w": work}}, capacity(), capped, until=60)
    assert result.summary()["pods"]["placed"] == 2


@examples(15)
@given(st.booleans(), st.lists(st.integers(0, 9), min_size=2, max_size=2), st.integers(3, 12))
def test_each_queue_gets_what_it_deserves_and_no_more_than_its_cap(hierarchy, asked, cap):
    queues = [queue("a", 3, cap=cap), queue("b", 9)]
    running, _ = play(capacity(hierarchy), queues, submit("a", 3 + asked[0]), submit("b", asked[1]))
    assert running.get("b", 0) == asked[1]
    assert running["a"] == min(3 + asked[0], cap, 12 - asked[1])


@pytest.mark.parametrize(
    ("objects", "text"),
    [
        ([queue("a", 2, 3)], "spec.deserved: cpu is less than the guarantee"),
        ([queue("a", 4, cap=3)], "spec.deserved: cpu is more than the capability"),
        ([queue("a", parent="b")], "spec.parent: there is no Queue b"),
        ([queue("a", parent="b"), queue("b", parent="a")], "its own ancestor"),
        ([configuration(tiers=[["pdb"]])], "pdb decides victims.*--skip-plugin pdb"),
        ([configuration(tiers=[["capcity"]])], "did you mean capacity"),
        ([configuration(tiers=[[{"name": "drf", "enableHierarchy": True}]])], "--skip-plugin drf"),
    ],
)
def test_bad_input_is_refused(objects, text):
    with pytest.raises(sim.InputError, match=text):
        started(*objects)


def test_a_plugin_can_be_skipped():
    config = configuration(tiers=[["gang", "pdb"]])
    simulation = started(
        node("n"), config, *submit("default", 1), settings={"skipPlugins": ["pdb"]}
    )
    assert placed(simulation) == {"default-0": "n"}
    [warning] = simulation.result().summary()["warnings"]
    assert "going on without the plugin pdb" in warning

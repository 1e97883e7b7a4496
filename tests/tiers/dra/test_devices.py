"""Allocating devices to claims, and what the results say of them."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from tests.manifests import GPU, INSTANT, node, placed, pod, started
from tests.paths import SCENARIOS
from tests.properties import examples
from tests.tiers.dra.builders import (
    DRIVER,
    allocated,
    claiming,
    device_class,
    gpus,
    manifest,
    template,
)

PARTS = {"whole": 6, "half": 3, "third": 2}


def partitioned(name):
    """Two GPUs of six parts each, and a NIC that pods share."""
    devices = [
        {
            "name": f"g{gpu}-{size}-{i}",
            "attributes": {"size": {"string": size}},
            "consumesCounters": [
                {"counterSet": f"g{gpu}", "counters": {"parts": {"value": str(parts)}}}
            ],
        }
        for gpu in range(2)
        for size, parts in PARTS.items()
        for i in range(6 // parts)
    ]
    nic = {"name": "nic", "attributes": {"size": {"string": "nic"}}}
    nic |= {"allowMultipleAllocations": True, "capacity": {"speed": {"value": "10"}}}
    sets = [{"name": f"g{gpu}", "counters": {"parts": {"value": "6"}}} for gpu in range(2)]
    return gpus(name, devices=[*devices, nic], sharedCounters=sets)


CLUSTER = [
    *(each for name in "ab" for each in (node(name, 6), partitioned(name))),
    *(device_class(s, f'device.attributes["{DRIVER}"].size == "{s}"') for s in (*PARTS, "nic")),
    *(template(f"{size}-{count}", count, size) for size in PARTS for count in (1, 2)),
    template("nic-1", 1, "nic", capacity={"requests": {"speed": "4"}}),
]
TEMPLATES = [each["metadata"]["name"] for each in CLUSTER if each["kind"].endswith("Template")]
ARRIVALS = st.lists(
    st.tuples(
        st.sampled_from(TEMPLATES),
        st.sampled_from(["default-scheduler", "volcano"]),
        st.integers(0, 2),
        st.sampled_from([None, 2, 5]),
        st.sampled_from([0, 0.002, 1]),
    ),
    min_size=4,
    max_size=20,
)


@examples(40)
@given(ARRIVALS)
def test_no_device_or_counter_is_over_allocated(arrivals):
    simulation = started(*CLUSTER)
    for number, (wanted, scheduler, priority, run, pause) in enumerate(arrivals):
        options = {"run": run, "priority": priority, "schedulerName": scheduler}
        simulation.apply(claiming(f"p{number}", wanted, **options))
        simulation.advance(pause)
        used = Counter()
        for name, times in Counter(allocated(simulation)).items():
            where, _, size = name.partition("-")
            assert times <= (1 if size else 2)
            used[where] += PARTS.get(size.partition("-")[0], 0)
        assert max(used.values(), default=0) <= 6
    simulation.advance("1h")
    for name, where in placed(simulation).items():
        has_devices = simulation.state()["claims"][f"default/{name}-c"]["devices"] is not None
        assert has_devices == (where is not None)
        assert where or not simulation.explain(name).to_dict()["feasible"]


@examples(40)
@given(st.lists(st.sampled_from(TEMPLATES), min_size=1, max_size=8))
def test_unreserve_undoes_reserve(wanted):
    simulation = started(*CLUSTER)
    mine = simulation.own_scheduler("mine")
    dra = mine.start(sim.DynamicResources())
    simulation.apply([claiming(f"p{i}", t, schedulerName="mine") for i, t in enumerate(wanted)])

    def verdicts():
        return [dra.filter(p, mine.nodes(), dra.pre_filter(p)).tolist() for p in mine.pending()]

    before, steps = (verdicts(), simulation.state()), []
    for each in mine.pending():
        state, first = dra.pre_filter(each), next(iter(mine.nodes()))
        if dra.reserve(each, first, state) is None:
            steps.append((each, first, state))
    assert steps
    for step in reversed(steps):
        dra.unreserve(*step)
    assert (verdicts(), simulation.state()) == before


def test_an_own_scheduler_cannot_overfill_a_node():
    simulation = sim.Simulation()
    mine = simulation.own_scheduler("mine")
    simulation.apply([node("n", 4), *(pod(name, 3, schedulerName="mine") for name in "ab")])
    (first, second), [only] = mine.pending(), mine.nodes()
    mine.bind(first, only)
    with pytest.raises(sim.InputError, match="too little cpu"):
        mine.bind(second, only)
    simulation.advance(5)
    assert placed(simulation) == {"a": "n", "b": None}
    assert simulation.result().summary()["warnings"] == []


def test_a_bad_selector_is_refused_with_its_place():
    bad = template("t", selectors=[{"cel": {"expression": "device.driver == == 'x'"}}])
    with pytest.raises(sim.InputError, match=r"Template t: .*request r: selectors\[0\].*column 18"):
        started(bad)


def test_a_selector_is_never_run_as_python(tmp_path):
    code = f"__import__('pathlib').Path('{tmp_path}/ran').touch()"
    with pytest.raises(sim.InputError):
        started(device_class(expression=code))
    assert not (tmp_path / "ran").exists()


def test_explain_names_the_selector_the_constraint_and_the_holders():
    odd = [{"cel": {"expression": f'device.attributes["{DRIVER}"].numa == 7'}}]
    match = [{"matchAttribute": f"{DRIVER}/numa"}]
    simulation = started(
        *(node("n"), gpus("n", 3), device_class(), template("one"), claiming("holder", "one")),
        *(template("odd", selectors=odd), template("pair", 2, constraints=match)),
        template("three", 3),
    )

    def details(wanted):
        return simulation.explain(claiming("new", wanted)).to_dict()["details"]["n"][0]

    assert "numa == 7) leaves 0" in details("odd")
    assert f"matchAttribute {DRIVER}/numa" in details("pair")
    assert "held by default/holder" in details("three")


def test_a_search_that_would_explode_is_cut_off_with_a_warning():
    devices = [{"name": f"d{i}", "attributes": {"id": {"int": i % 15}}} for i in range(60)]
    apart = template("t", 16, constraints=[{"distinctAttribute": f"{DRIVER}/id"}])
    objects = node("n"), gpus("n", devices=devices), device_class(), apart
    simulation = started(*objects, claiming("p", "t"))
    assert placed(simulation) == {"p": None}
    assert "cut off" in simulation.result().summary()["warnings"][0]


def test_results_count_devices_and_those_that_are_stranded():
    # The second pod finds a free GPU but no CPU beside it, for 100 s of 400.
    pods = [claiming(name, "one", cpu=3, run=100) for name in "ab"]
    objects = node("n", 4), gpus("n"), device_class(), template("one")
    result = started(*objects, *pods, seconds=400, settings=INSTANT).result()
    found = result.summary()["devices"]
    assert found["by_class"]["gpu"] == pytest.approx(
        {
            "allocatable": 2,
            "mean": 0.25,
            "peak": 0.5,
            "final": 0,
            "hours": 1 / 18,
            "stranded": 1 / 8,
        }
    )
    assert found["by_model"][DRIVER] == found["by_class"]["gpu"]
    assert result.metric("devices.time_to_allocate.max") == 100
    assert result.claims["wait_seconds"].tolist() == [0, 100]
    by_class = result.devices.query("by == 'class'")
    assert by_class["allocated"].tolist() == [1, 1, 0]


def test_an_extended_resource_from_devices_is_not_counted_against_other_nodes():
    backed = manifest("DeviceClass", "gpu", {"extendedResourceName": GPU})
    nodes = node("dra"), gpus("dra", 2), node("old", more={GPU: 1})
    simulation = started(*nodes, backed, *(pod(name, more={GPU: 1}) for name in "abc"))
    assert Counter(placed(simulation).values()) == {"dra": 2, "old": 1}
    assert simulation.result().metric(f"utilization[{GPU}].final") == 1


def test_partitions_of_a_pools_device_exclude_the_whole():
    device = {"count": 1, "partitions": {"half": 2}}
    halves = {"replicas": 3, "devices": {"half": 1}}
    result = sim.run(
        {
            "pools": {"p": {"nodes": 1, "allocatable": {"cpu": 8}, "devices": {DRIVER: device}}},
            "workloads": {
                "halves": halves,
                "whole": {"arrivals": {"burst": 1, "start": 5}, "devices": {DRIVER: 1}},
            },
        }
    )
    assert result.pods["state"].tolist() == ["running", "running", "waiting", "waiting"]


@pytest.mark.parametrize(("nodes", "devices"), [(1, 2), (3, 6)])
def test_a_resized_pool_has_the_devices_of_its_nodes(nodes, devices):
    dump = [each for name in "ab" for each in (node(name), gpus(name))]
    scenario = {"pools": {"all": {"selector": "", "nodes": nodes}}}
    pods = [claiming(f"p{i}", "one") for i in range(7)]
    result = sim.run(dump, scenario, [device_class(), template("one"), *pods])
    assert result.metric("devices.by_class.gpu.allocatable") == devices
    assert result.metric("pods.placed") == devices


def means(name, metric, seeds=2):
    found = sim.compare(SCENARIOS / name, metrics=[metric], seeds=seeds, workers=1)
    return {variant: row[metric]["mean"] for variant, row in found.summary()["variants"].items()}


def test_partitions_end_the_queue_for_whole_gpus():
    waits = means("mig.yaml", "latency.p90")
    assert waits["whole"] > 600 > 1 > waits["mig"]


def test_preemption_frees_no_device():
    waits = means("urgent-device.yaml", "latency.by_priority[1000].max")
    assert waits == pytest.approx({"dra": 9000, "device-plugin": 30}, abs=1)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (
            manifest("ResourceClaimTemplate", "t", template("t")["spec"]["spec"]),
            "spec.spec.devices",
        ),
        (manifest("ResourceClaim", "c", {"requests": []}), "spec.devices.requests"),
        (manifest("DeviceClass", "d", {"selector": []}), "selectors"),
        (gpus("n", devices=[{"name": "a", "consumeCounters": []}]), "consumesCounters"),
    ],
)
def test_a_misplaced_or_misspelt_field_gets_a_warning(given, meant):
    [warning] = started(node("n"), pod("p"), given).result().summary()["warnings"]
    assert f"did you mean {meant}?" in warning


def test_a_container_cannot_use_a_claim_that_its_pod_lacks():
    given = pod("p")
    given["spec"]["containers"][0]["resources"]["claims"] = [{"name": "c"}]
    with pytest.raises(sim.InputError, match="c is not one of the pod's resourceClaims"):
        started(given)


@pytest.mark.parametrize(("broken", "is_placed"), [(150, False), (200, True)])
def test_a_selector_s_error_counts_only_where_the_search_gets(broken, is_placed):
    """Of 300 nodes 144 are wanted, and the first ten refuse, so the search ends at n154."""
    selector = {"cel": {"expression": f'device.attributes["{DRIVER}"].numa == 0'}}
    objects = [device_class(), template("t", selectors=[selector]), claiming("p", "t")]
    for i in range(300):
        attributes = {} if i == broken else {"numa": {"int": int(i < 10)}}
        devices = [{"name": "gpu", "attributes": attributes}]
        objects += [node(f"n{i:03}"), gpus(f"n{i:03}", devices=devices)]
    assert bool(placed(started(*objects))["p"]) == is_placed


def test_a_comment_in_a_selector_hides_nothing():
    text = "true // it's so\n && !has(device.attributes['other.io'].x) // isn't it"
    objects = [node("n"), gpus("n"), device_class(expression=text), template("t")]
    assert placed(started(*objects, claiming("p", "t"))) == {"p": "n"}


def test_a_pool_s_devices_serve_a_shared_partition_name_and_nvidia_s_own_class():
    split = {"count": 2, "partitions": {"half": 2}}
    pool = {"nodes": 1, "allocatable": {"cpu": 8}}
    pools = {name: pool | {"devices": {f"gpu.{name}.com": split}} for name in ("nvidia", "amd")}
    own = device_class(
        "gpu.nvidia.com", "device.attributes['gpu.nvidia.com'].?type.orValue('') == 'gpu'"
    )
    for kind, fitting in (("half", 8), ("gpu.nvidia.com", 2)):
        work = {"arrivals": {"burst": 9}, "devices": {kind: 1}}
        result = sim.run({"pools": pools, "workloads": {"w": work}}, own)
        assert result.summary()["pods"]["placed"] == fitting


def test_the_claim_of_a_pod_that_gave_up_is_never_placed():
    pods = [claiming(name, "one") for name in "ab"]
    simulation = started(node("n"), gpus("n", 1), device_class(), template("one"), *pods)
    simulation.delete(pods)
    waits = simulation.result().summary()["devices"]["time_to_allocate"]
    assert (waits["placed"], waits["never_placed"]) == (1, 1)


def test_a_wait_is_blamed_on_all_that_nodes_lack():
    nodes = [node(f"n{i:03}") for i in range(200)]
    full = [pod(f"full{i}", 4, nodeName=f"n{i}") for i in range(140, 200)]
    waiting = claiming("p", "t", resources={"requests": {"cpu": 1}})
    result = sim.run(nodes, full, device_class(), template("t"), waiting, until=60)
    causes = set(result.waits["cause"]) - {"scheduling"}
    assert causes == {"Insufficient cpu and cannot allocate all claims"}


def test_a_subclass_of_the_plugin_is_asked_again_when_another_node_is_tainted():
    class Standby(sim.DynamicResources):
        def prepare(self, pod):
            return None

        def pre_filter(self, pod, state=None):
            return None

        def post_filter(self, pod, diagnosis, state):
            return None

        def describe(self, reason, state):
            return ["closed"]

        def filter(self, pod, nodes, state):
            main = nodes.cluster.nodes[nodes.cluster.row_of["main"]]
            return np.full(len(nodes), bool(main.spec.taints))

    tainted = node("main", taints=[{"key": "t", "effect": "NoSchedule"}])
    profile = sim.Profile(add=Standby, remove="DynamicResources")
    events = {"events": [{"at": 10, "apply": tainted}]}
    result = sim.run(profile, node("main"), node("standby"), pod("p"), events)
    assert result.pods["node"].tolist() == ["standby"]

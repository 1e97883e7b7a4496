"""Volumes over time, which the recorded cases do not cover."""

from hypothesis import given
from hypothesis import strategies as st

from tests.manifests import HOST, ZONE, node, placed, pod, started
from tests.properties import examples

ZONE_OF = {"a": "x", "b": "x", "c": "y"}


def storage(kind, name, **fields):
    version = "v1" if kind.startswith("Persistent") else "storage.k8s.io/v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def claim(name, mode="ReadWriteOnce", size=1):
    spec = {
        "storageClassName": "c",
        "accessModes": [mode],
        "resources": {"requests": {"storage": f"{size}Gi"}},
    }
    return storage("PersistentVolumeClaim", name, spec=spec)


def waiting_class(provisioner):
    return storage(
        "StorageClass", "c", provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer"
    )


def user(name, *claims, **spec):
    volumes = [{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims]
    return pod(name, volumes=volumes, **spec)


def volume(name, size, place):
    key = HOST if place in ZONE_OF else ZONE
    term = {"matchExpressions": [{"key": key, "operator": "In", "values": [place]}]}
    spec = {
        "storageClassName": "c",
        "capacity": {"storage": f"{size}Gi"},
        "accessModes": ["ReadWriteOnce"],
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    return storage("PersistentVolume", name, spec=spec)


def three_nodes():
    return [node(name, 64, zone=zone) for name, zone in ZONE_OF.items()]


def test_a_local_volume_serves_one_claim():
    simulation = started(
        node("a", 64), node("b"), waiting_class("kubernetes.io/no-provisioner"),
        volume("disk", 5, "b"),
        claim("one"), claim("two"), user("p", "one"), user("q", "two"),
    )  # fmt: skip
    assert placed(simulation) == {"p": "b", "q": None}


def test_a_provisioned_volume_keeps_later_pods_in_its_zone():
    nodes = [node("a", 64, zone="x"), node("a2", 2, zone="x"), node("b", 32, zone="y")]
    simulation = started(*nodes, waiting_class("ebs.csi.aws.com"), claim("data"), user("p", "data"))
    assert simulation.explain(user("q", "data")).to_dict()["feasible"] == ["a", "a2"]


def test_an_exclusive_claim_passes_to_the_next_pod():
    simulation = started(
        node("a"), waiting_class("csi"), claim("data", "ReadWriteOncePod"),
        user("p", "data", run=10), user("q", "data"),
    )  # fmt: skip
    assert placed(simulation) == {"p": "a", "q": None}
    simulation.advance(10)
    assert placed(simulation) == {"q": "a"}


SIZES = st.integers(1, 3)
NEW_VOLUMES = st.lists(st.tuples(SIZES, st.sampled_from("abcxy")), max_size=5)


@examples(40)
@given(st.lists(st.tuples(NEW_VOLUMES, st.lists(SIZES, min_size=1, max_size=3)), max_size=5))
def test_claims_get_the_volumes_that_a_search_of_each_node_finds(steps):
    simulation = started(*three_nodes(), waiting_class("kubernetes.io/no-provisioner"))
    free = []

    def matched(name, sizes):
        left = sorted(each for each in free if each[2] in (name, ZONE_OF[name]))
        chosen = []
        for size in sorted(sizes):
            chosen.append(next((v for v in left if v[0] >= size and v not in chosen), None))
        return chosen

    for step, (volumes, sizes) in enumerate(steps):
        new = [(size, f"v{step}-{i}", place) for i, (size, place) in enumerate(volumes)]
        free += new
        claims = [claim(f"c{step}-{i}", size=size) for i, size in enumerate(sizes)]
        simulation.apply([*claims, *(volume(name, size, place) for size, name, place in new)])
        made = user(f"p{step}", *(each["metadata"]["name"] for each in claims))
        feasible = [name for name in ZONE_OF if all(matched(name, sizes))]
        assert simulation.explain(made).to_dict()["feasible"] == feasible
        if feasible:
            simulation.apply(made)
            simulation.advance(1)
            taken = matched(placed(simulation)[f"p{step}"], sizes)
            free = [each for each in free if each not in taken]


@examples(40)
@given(st.lists(st.tuples(st.sets(st.sampled_from("klmnop"), min_size=1), SIZES), max_size=8))
def test_attach_limits_hold_as_a_count_on_each_node_says(steps):
    def csi_node(name, limit):
        driver = {"name": "csi", "nodeID": name, "allocatable": {"count": limit}}
        return storage("CSINode", name, spec={"drivers": [driver]})

    limits, claims_of = {"a": 1, "b": 3, "c": 4}, {}
    simulation = started(*three_nodes(), waiting_class("csi"), *map(claim, "klmnop"))
    for step, (claims, run) in enumerate(steps):
        limits["a"] = run
        simulation.apply([csi_node(*each) for each in limits.items()])
        there = {name: set() for name in limits}
        for name, where in placed(simulation).items():
            there[where] |= claims_of[name]
        feasible = [n for n in limits if claims <= there[n] or len(claims | there[n]) <= limits[n]]
        made, claims_of[f"p{step}"] = user(f"p{step}", *sorted(claims), run=run), claims
        assert simulation.explain(made).to_dict()["feasible"] == feasible
        simulation.apply([made] * bool(feasible))
        simulation.advance(1)

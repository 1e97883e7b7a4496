"""Volumes over time, which the recorded cases do not cover."""

from tests.manifests import HOST, node, placed, pod, started


def storage(kind, name, **fields):
    version = "v1" if kind.startswith("Persistent") else "storage.k8s.io/v1"
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def claim(name, mode="ReadWriteOnce"):
    spec = {
        "storageClassName": "c",
        "accessModes": [mode],
        "resources": {"requests": {"storage": "1Gi"}},
    }
    return storage("PersistentVolumeClaim", name, spec=spec)


def waiting_class(provisioner):
    return storage(
        "StorageClass", "c", provisioner=provisioner, volumeBindingMode="WaitForFirstConsumer"
    )


def user(name, of, **spec):
    return pod(name, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": of}}], **spec)


def test_a_local_volume_serves_one_claim():
    term = {"matchExpressions": [{"key": HOST, "operator": "In", "values": ["b"]}]}
    spec = {
        "storageClassName": "c",
        "capacity": {"storage": "5Gi"},
        "accessModes": ["ReadWriteOnce"],
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    simulation = started(
        node("a", 64), node("b"), waiting_class("kubernetes.io/no-provisioner"),
        storage("PersistentVolume", "disk", spec=spec),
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

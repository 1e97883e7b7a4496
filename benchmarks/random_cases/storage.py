"""Random storage classes, volumes, claims and attach limits."""

from dice import NODE_LABELS, REGION, ZONE, Dice, Manifest, manifest
from pods import node_term

STORAGE = "storage.k8s.io/v1"
DRIVERS = ("ebs.csi.aws.com", "pd.csi.storage.gke.io")
MODES = ("ReadWriteOnce", "ReadWriteOnce", "ReadWriteOnce", "ReadWriteMany")


def classes(dice: Dice) -> list[Manifest]:
    def topology() -> Manifest:
        keys = dice.few([ZONE, REGION], 1, dice.one(1, 2))
        return {
            "matchLabelExpressions": [
                {"key": key, "values": dice.few(NODE_LABELS[key])} for key in keys
            ]
        }

    late = {"volumeBindingMode": "WaitForFirstConsumer"}
    return [
        manifest(
            STORAGE, "StorageClass", "local", provisioner="kubernetes.io/no-provisioner", **late
        ),
        manifest(STORAGE, "StorageClass", "disk", provisioner=DRIVERS[0], **late)
        | dice.some(0.5, allowedTopologies=[topology()]),
        manifest(
            STORAGE,
            "StorageClass",
            "file",
            provisioner=dice.one(DRIVERS[1], "kubernetes.io/gce-pd", "kubernetes.io/aws-ebs"),
        )
        | dice.some(0.7, **late),
    ]


def volume(dice: Dice, name: str, nodes: list[str]) -> Manifest:
    spec: Manifest = {
        "capacity": {"storage": f"{dice.randint(2_000, 40_000)}Mi"},
        "accessModes": sorted(set(dice.few(MODES))),
        "storageClassName": dice.one("local", "local", "local", "disk"),
        "csi": {
            "driver": dice.one(*DRIVERS, DRIVERS[0]),
            "volumeHandle": dice.one(*[name] * 7, "same"),
        },
    } | dice.some(0.1, volumeMode="Block", volumeAttributesClassName="gold")
    if "volumeAttributesClassName" not in spec and dice.chance(0.25):
        del spec["csi"]
        spec |= dice.one(
            {"awsElasticBlockStore": {"volumeID": f"vol-{name}"}},
            {"gcePersistentDisk": {"pdName": name}},
            {"nfs": {"server": "s", "path": "/"}},
        )
    if dice.chance(0.5):
        terms = dice.many(
            lambda: (
                node_term(dice, nodes, 0.1) or {"matchExpressions": [dice.requirement(NODE_LABELS)]}
            )
        )
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    labels = dice.labels({"speed": ("fast", "slow")}) | dice.labels(
        {
            ZONE: ("a", "a__b", "b__c"),
            "failure-domain.beta.kubernetes.io/zone": ("a__c", "b"),
            REGION: ("east",),
        },
        0.12,
    )
    phase = dice.one(*["Available"] * 9, "Released")
    return manifest(
        "v1", "PersistentVolume", name, {"labels": labels}, spec=spec, status={"phase": phase}
    )


def claim(dice: Dice, name: str) -> Manifest:
    spec = {
        "accessModes": [dice.choice(MODES)],
        "resources": {"requests": {"storage": f"{dice.randint(1, 22_000)}Mi"}},
        "storageClassName": dice.one(*["local", "disk"] * 5, *["file"] * 4, "unknown"),
    } | dice.some(
        0.1,
        volumeMode="Block",
        volumeAttributesClassName="gold",
        selector=dice.selector({"speed": ("fast", "slow")}),
    )
    return manifest("v1", "PersistentVolumeClaim", name, {"namespace": "default"}, spec=spec)


def limits(dice: Dice, nodes: list[str]) -> list[Manifest]:
    found = []
    for name in nodes:
        drivers = [
            {"name": driver, "nodeID": name}
            | dice.some(0.85, allocatable={"count": dice.randint(0, 4)})
            for driver in dice.few(DRIVERS)
        ]
        if dice.chance(0.7):
            found.append(manifest(STORAGE, "CSINode", name, spec={"drivers": drivers}))
    if dice.chance(0.5):
        found.append(
            manifest(STORAGE, "CSIDriver", DRIVERS[0], spec={"storageCapacity": dice.chance(0.85)})
        )
        for number in range(dice.randint(1, 3)):
            made = manifest(STORAGE, "CSIStorageCapacity", f"room{number}", storageClassName="disk")
            made |= dice.some(
                0.9,
                nodeTopology=dice.selector({ZONE: NODE_LABELS[ZONE]}),
                capacity=dice.one("8Gi", "30Gi"),
            )
            found.append(made | dice.some(0.3, maximumVolumeSize=dice.one("4Gi", "40Gi")))
    return found


def storage(dice: Dice, nodes: list[str]) -> tuple[list[Manifest], list[str], list[str]]:
    """Return the objects, the names of the bound claims, and the names of the other claims."""
    found = classes(dice) + limits(dice, nodes)
    found += [volume(dice, f"free{number}", nodes) for number in range(dice.randint(2, 6))]
    bound = [f"bound{number}" for number in range(dice.randint(3, 6))]
    for name in bound:
        disk, made = volume(dice, name, nodes), claim(dice, name)
        disk["spec"]["claimRef"] = {"namespace": "default", "name": name}
        disk["status"] = made["status"] = {"phase": "Bound"}
        made["spec"]["volumeName"] = name
        made["spec"] |= dice.some(0.15, accessModes=["ReadWriteOncePod"])
        made["metadata"] |= dice.some(0.97, annotations={"pv.kubernetes.io/bind-completed": "yes"})
        found += [made, disk] if dice.chance(0.97) else [made]
    loose = [f"loose{number}" for number in range(4)]
    for name in loose:
        made = claim(dice, name)
        made["metadata"] |= dice.some(
            0.1, annotations={"volume.kubernetes.io/selected-node": dice.choice(nodes)}
        )
        found.append(made)
        if dice.chance(0.12):
            promised = volume(dice, name, nodes)
            promised["spec"]["claimRef"] = {"namespace": "default", "name": name}
            found.append(promised)
    return found, bound, loose


def mount(pod: Manifest, claims: list[str]) -> None:
    pod["spec"]["volumes"] = [
        {"name": f"v{number}", "persistentVolumeClaim": {"claimName": name}}
        for number, name in enumerate(claims)
    ]

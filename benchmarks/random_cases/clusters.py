"""Random nodes, scheduler configurations, and the objects that bear on pods."""

from dice import (
    GPU,
    HOST,
    HUGE,
    IMAGES,
    NAMESPACES,
    NIC,
    NODE_LABELS,
    POD_LABELS,
    Dice,
    Manifest,
    manifest,
)
from pods import EFFECTS, TAINT_KEYS, node_affinity, spread, toleration

FILTERS = (
    "NodeUnschedulable",
    "TaintToleration",
    "NodeAffinity",
    "NodePorts",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
)
SCORES = (
    "TaintToleration",
    "NodeAffinity",
    "NodeResourcesFit",
    "PodTopologySpread",
    "InterPodAffinity",
    "NodeResourcesBalancedAllocation",
    "ImageLocality",
)


def node(dice: Dice, name: str) -> Manifest:
    room = {
        "cpu": dice.one("4", "7910m", "8", "12", "16"),
        "memory": dice.one("8Gi", "15031Mi", "16G", "32Gi"),
        "pods": dice.one("110", "110", "110", "110", "4"),
    }
    if dice.wants("extended", 3):
        room |= dice.some(
            0.8, **{GPU: dice.one("0", "4", "8"), NIC: "3", HUGE: "2Gi", "ephemeral-storage": "30G"}
        )
    if dice.chance(0.02):
        del room[dice.one("cpu", "memory")]
    status: Manifest = {"capacity": room} | dice.some(0.8, allocatable=room)
    if dice.wants("images"):
        # One size for each name: the scheduler keeps the size that it hears of first.
        status["images"] = [
            {"names": [image], "sizeBytes": 13_000_001 * (1 + 7 * IMAGES.index(image) ** 2)}
            for image in dice.few(IMAGES, 1, 4)
        ]
    spec: Manifest = {}
    if dice.wants("taints", 0.7):
        spec["taints"] = [
            {"key": key, "effect": dice.choice(EFFECTS)} | dice.some(0.7, value=dice.one("a", "b"))
            for key in dice.few(TAINT_KEYS)
        ]
    if dice.wants("taints", 0.15):
        spec["unschedulable"] = True
    labels = dice.labels(NODE_LABELS, 0.9) | dice.some(
        0.95, **{HOST: dice.one(*[name] * 9, "twin")}
    )
    return manifest("v1", "Node", name, {"labels": labels}, spec=spec, status=status)


def surroundings(dice: Dice) -> list[Manifest]:
    """Make namespaces, admission objects and the objects that give pods a default spread."""
    found = []
    if "namespaces" in dice.topics:
        found += [
            manifest("v1", "Namespace", name, {"labels": dice.labels({"team": "xy"})})
            for name in NAMESPACES
        ]
    if "runtime" in dice.topics:
        overhead = {"podFixed": dice.some(0.7, cpu="250m", memory="120Mi")}
        scheduling = {"tolerations": [toleration(dice)]}
        found.append(
            manifest(
                "node.k8s.io/v1",
                "RuntimeClass",
                "sandbox",
                handler="h",
                overhead=overhead,
                scheduling=scheduling,
            )
        )
    if "limits" in dice.topics:
        limit = {"type": "Container", "defaultRequest": {"cpu": dice.one("10m", "50m")}}
        limit |= dice.some(0.5, default={"memory": "2Gi"})
        found.append(manifest("v1", "LimitRange", "limits", spec={"limits": [limit]}))
    if "owners" in dice.topics:
        for number in range(dice.randint(0, 2)):
            spec = {"clusterIP": "None"} | dice.some(0.9, selector=dice.labels(POD_LABELS, 0.5))
            found.append(manifest("v1", "Service", f"s{number}", spec=spec))
        for version, kind in dice.few(
            [
                ("apps/v1", "ReplicaSet"),
                ("apps/v1", "StatefulSet"),
                ("v1", "ReplicationController"),
            ],
            2,
            3,
        ):
            labels = {"app": dice.choice(POD_LABELS["app"])}
            wide = {
                "matchExpressions": [
                    {"key": "app", "operator": "In", "values": sorted({labels["app"], "db"})}
                ]
            }
            selector = labels if version == "v1" else dice.one({"matchLabels": labels}, wide)
            template = {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "c", "image": "app"}]},
            }
            found.append(
                manifest(
                    version,
                    kind,
                    "owner",
                    spec={"replicas": 0, "selector": selector, "template": template},
                )
            )
    return found


def priority_classes(dice: Dice, count: int) -> list[Manifest]:
    values = sorted(
        dice.sample([-2_000_000_000, -5, 1, 2, 10, 50, 1000, 999_999_999, 10**9], count)
    )
    return [
        manifest("scheduling.k8s.io/v1", "PriorityClass", f"p{rank}", value=value)
        | dice.some(0.06, preemptionPolicy="Never")
        for rank, value in enumerate(values)
    ]


def budget(dice: Dice, name: str, pods: list[Manifest]) -> Manifest:
    meta = {"namespace": dice.choice(pods)["metadata"]["namespace"]}
    disrupted = {each["metadata"]["name"]: "2024-03-01T00:00:00Z" for each in dice.few(pods, 1, 3)}
    status = {"disruptionsAllowed": dice.one(0, 0, 1, 2)} | dice.some(0.3, disruptedPods=disrupted)
    spec = {"minAvailable": 1} | dice.some(0.95, selector=dice.selector())
    return manifest("policy/v1", "PodDisruptionBudget", name, meta, spec=spec, status=status)


def plugin_args(dice: Dice, nodes: list[str]) -> dict[str, Manifest]:
    names = ("cpu", "memory", GPU, HUGE, "ephemeral-storage", NIC, "pods")
    strategy: Manifest = {
        "type": dice.one("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")
    }
    weighted = [
        {"name": name} | dice.some(0.8, weight=dice.one(0, 1, 3, 100))
        for name in dice.few(names, 1, 4)
    ]
    strategy |= dice.some(0.8, resources=weighted)
    if strategy["type"] == "RequestedToCapacityRatio":
        points = sorted(dice.few([0, 7, 30, 55, 90, 100], 1, 4))
        strategy["requestedToCapacityRatio"] = {
            "shape": [{"utilization": u, "score": dice.randint(0, 10)} for u in points]
        }
    ignored = dice.some(
        0.25, ignoredResources=dice.few([GPU, HUGE, "cpu"]), ignoredResourceGroups=["vendor.io"]
    )
    return dice.some(
        0.5,
        NodeResourcesFit={"scoringStrategy": strategy} | ignored,
        NodeResourcesBalancedAllocation={
            "resources": [{"name": name, "weight": 1} for name in dice.few(names, 1, 5)]
        },
        InterPodAffinity=dice.some(
            0.6, hardPodAffinityWeight=dice.one(0, 7, 100), ignorePreferredTermsOfExistingPods=True
        ),
        PodTopologySpread={"defaultingType": "List"}
        | dice.some(0.85, defaultConstraints=spread(dice, selectors=False)),
    ) | dice.some(0.25, NodeAffinity={"addedAffinity": node_affinity(dice, nodes)})


def configuration(dice: Dice, nodes: list[str]) -> Manifest:
    def named(names: list[str], weights: bool = False) -> list[Manifest]:
        return [
            {"name": name} | dice.some(0.8 * weights, weight=dice.randint(0, 9)) for name in names
        ]

    optional = sorted({*FILTERS, *SCORES, "DynamicResources", "DefaultPreemption", "VolumeBinding"})
    plugins = dice.some(
        0.35,
        multiPoint={
            "enabled": named(dice.few(SCORES, 0, 2), True),
            "disabled": named(dice.few(optional, 0, 2)),
        },
        score={
            "enabled": named(dice.few(SCORES[:1] + SCORES[-1:], 1, 2), True),
            "disabled": named(dice.few([*SCORES, "*"], 0, 2)),
        },
        filter={"disabled": named(dice.few(FILTERS, 0, 2))},
    )
    if "multiPoint" in plugins and "score" in plugins:  # a score without its preScore fails
        plugins["multiPoint"]["enabled"] = named(["TaintToleration"], True)
    if "multiPoint" not in plugins and "filter" in plugins:
        plugins["filter"]["enabled"] = named(dice.few(FILTERS, 0, 3))
    arguments = [{"name": name, "args": args} for name, args in plugin_args(dice, nodes).items()]
    profile = {"schedulerName": "default-scheduler", "plugins": plugins, "pluginConfig": arguments}
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [profile],
    }

"""Random pods that the API server accepts."""

from dice import (
    GPU,
    HOST,
    HUGE,
    IMAGES,
    NAMESPACE_LABELS,
    NAMESPACES,
    NIC,
    NODE_LABELS,
    POD_LABELS,
    TOPOLOGY,
    Dice,
    Manifest,
    manifest,
)

EFFECTS = ("NoSchedule", "PreferNoSchedule", "PreferNoSchedule", "NoExecute")
TAINT_KEYS = (
    "dedicated",
    "spot",
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/unschedulable",
)


def resources(dice: Dice) -> Manifest:
    asked = dice.some(
        0.8,
        cpu=dice.one("0", "100m", "333m", "0.5", "1", "1500m", "2", "100500u"),
        memory=dice.one("0", "100M", "256Mi", "1Gi", "1.5Gi", "2e9", "1234567890500m"),
    )
    whole = {}
    if dice.wants("extended"):
        whole = dice.some(0.4, **{GPU: dice.one("0", "1", "2"), NIC: "1"})
        if asked:
            whole |= dice.some(0.3, **{HUGE: dice.one("0", "128Mi", "512Mi")})
        asked |= dice.some(0.4, **{"ephemeral-storage": dice.one("0", "1Gi", "7G")})
    if dice.chance(0.15):
        return {"limits": asked | whole}
    return {"requests": asked | whole, "limits": whole}


def container(dice: Dice, name: str, ports: list[int]) -> Manifest:
    made: Manifest = {"name": name, "image": dice.choice(IMAGES), "resources": resources(dice)}
    if ports and dice.wants("ports"):
        number = ports.pop()
        made["ports"] = [
            {"containerPort": number}
            | dice.some(0.8, hostPort=number)
            | dice.some(0.3, protocol=dice.one("TCP", "UDP", "SCTP"))
            | dice.some(0.4, hostIP=dice.one("0.0.0.0", "10.0.0.1", "10.0.0.2", "::"))
        ]
    return made


def pod_level(dice: Dice, containers: list[Manifest]) -> Manifest:
    """Shrink the containers, since together they may not ask for more than the pod."""
    for each in containers:
        small = dice.some(0.4, cpu=dice.one("0", "50m", "100m"), memory=dice.one("0", "64Mi"))
        each["resources"] = {dice.one("requests", "requests", "limits"): small}
        if dice.wants("extended", 0.4):
            huge = {HUGE: "64Mi", "memory": "64Mi"}
            each["resources"] = {"limits": dice.one({GPU: "1"}, huge)}
    requests = dice.some(0.6, cpu=dice.one("700m", "1", "2"), memory=dice.one("1Gi", "2G"))
    limits = dice.some(0.5, cpu=dice.one("2", "3"), memory="3Gi")
    if (requests or limits) and dice.wants("extended", 0.5):
        limits[HUGE] = "512Mi"
    return {part: found for part, found in (("requests", requests), ("limits", limits)) if found}


def toleration(dice: Dice) -> Manifest:
    effect = dice.some(0.5, effect=dice.choice(EFFECTS))
    key = {"key": dice.choice(TAINT_KEYS)}
    equal = key | dice.some(0.7, value=dice.one("a", "b")) | dice.some(0.5, operator="Equal")
    exists = {"operator": "Exists"}
    return dice.one(exists, key | exists, key | exists, equal, equal) | effect


def node_term(dice: Dice, nodes: list[str], by_name: float = 0.2) -> Manifest:
    def field() -> Manifest:
        name = dice.one(*nodes, "gone")
        return {"key": "metadata.name", "operator": dice.one("In", "In", "NotIn"), "values": [name]}

    term = {"matchFields": dice.many(field, 1, dice.one(1, 2))} if dice.chance(by_name) else {}
    if dice.chance(0.3 if term else 0.95):
        term["matchExpressions"] = dice.many(
            lambda: dice.requirement(NODE_LABELS), 1, dice.one(1, 2)
        )
    return term


def rules(required: object, preferred: object) -> Manifest:
    both = {
        "requiredDuringSchedulingIgnoredDuringExecution": required,
        "preferredDuringSchedulingIgnoredDuringExecution": preferred,
    }
    return {key: value for key, value in both.items() if value}


def node_affinity(dice: Dice, nodes: list[str]) -> Manifest:
    by_name = dice.one(0, 0, 0.3, 1)
    terms = dice.many(lambda: node_term(dice, nodes, by_name), 1, 3)
    liked = dice.many(
        lambda: {"weight": dice.randint(1, 100), "preference": node_term(dice, nodes)}, 0, 3
    )
    return rules(dice.chance(0.6) and {"nodeSelectorTerms": terms}, liked)


def pod_term(dice: Dice) -> Manifest:
    term: Manifest = {"topologyKey": dice.choice(TOPOLOGY)}
    if dice.chance(0.95):
        term["labelSelector"] = dice.selector()
        keys = dice.sample(["rev", "tenant"], 2)
        term |= dice.some(0.2, matchLabelKeys=keys[:1], mismatchLabelKeys=keys[1:])
    if dice.wants("namespaces"):
        term |= dice.some(
            0.45, namespaces=dice.few(NAMESPACES), namespaceSelector=dice.selector(NAMESPACE_LABELS)
        )
    return term


def pod_affinity(dice: Dice, hard: float) -> Manifest:
    required = dice.chance(hard) and dice.many(lambda: pod_term(dice), 1, dice.one(1, 2))
    liked = dice.many(
        lambda: {"weight": dice.randint(1, 100), "podAffinityTerm": pod_term(dice)}, 0, 2
    )
    return rules(required, liked)


def spread(dice: Dice, selectors: bool = True) -> list[Manifest]:
    pairs = [
        (key, when) for key in sorted(set(TOPOLOGY)) for when in ("DoNotSchedule", "ScheduleAnyway")
    ]
    constraints = []
    for key, when in dice.few(pairs, 1, 3):
        made: Manifest = {
            "topologyKey": key,
            "whenUnsatisfiable": when,
            "maxSkew": dice.one(1, 1, 2, 4),
        }
        made |= dice.some(
            0.4,
            nodeAffinityPolicy=dice.one("Honor", "Ignore"),
            nodeTaintsPolicy=dice.one("Honor", "Honor", "Ignore"),
        )
        if when == "DoNotSchedule":
            made |= dice.some(0.3, minDomains=dice.randint(1, 5))
        if selectors and dice.chance(0.95):
            made["labelSelector"] = dice.selector()
            made |= dice.some(0.3, matchLabelKeys=dice.few(["rev", "tenant"]))
        constraints.append(made)
    return constraints


def pod(dice: Dice, name: str, nodes: list[str], running: bool = False) -> Manifest:
    ports = dice.sample([80, 443, 53], 3)
    main = [container(dice, f"c{i}", ports) for i in range(dice.one(1, 1, 1, 2))]
    spec: Manifest = {"containers": main}
    if dice.wants("init"):
        spec["initContainers"] = [
            container(dice, f"i{i}", ports) | dice.some(0.5, restartPolicy="Always")
            for i in range(dice.randint(1, 3))
        ]
    everyone = main + spec.get("initContainers", [])
    if dice.wants("pod-level"):
        spec["resources"] = pod_level(dice, everyone)
    if dice.wants("ports", 0.3):
        spec["hostNetwork"] = True
    if dice.wants("runtime", 0.6):
        spec["runtimeClassName"] = "sandbox"
    affinity = {}
    if dice.wants("affinity"):
        affinity["podAffinity"] = pod_affinity(dice, 0.4)
    if dice.wants("affinity"):
        affinity["podAntiAffinity"] = pod_affinity(dice, 0.15 if running else 0.5)
    if running:
        spec["nodeName"] = dice.choice(nodes)
    else:
        if dice.wants("node-affinity"):
            affinity["nodeAffinity"] = node_affinity(dice, nodes)
        if dice.wants("node-affinity", 0.3):
            spec["nodeSelector"] = dice.labels(NODE_LABELS | {HOST: nodes}, 0.2)
        if dice.wants("taints"):
            spec["tolerations"] = dice.many(lambda: toleration(dice), 1, 3)
        if dice.wants("spread"):
            spec["topologySpreadConstraints"] = spread(dice)
    if affinity:
        spec["affinity"] = affinity
    meta: Manifest = {
        "namespace": dice.choice(NAMESPACES) if dice.wants("namespaces", 0.7) else "default",
        "labels": dice.labels(POD_LABELS) | dice.labels({"rev": "12", "tenant": "pq"}, 0.6),
    }
    if not running and dice.wants("owners"):
        version, kind = dice.one(
            ("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("v1", "ReplicationController")
        )
        owner = {"apiVersion": version, "kind": kind, "name": "owner", "uid": "1"}
        meta["ownerReferences"] = [owner | dice.some(0.85, controller=True)]
    return manifest("v1", "Pod", name, meta, spec=spec)

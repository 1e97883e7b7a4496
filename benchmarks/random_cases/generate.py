"""Print seeded random cases, one a line, in the form of tests/reference but without answers.

    python benchmarks/random_cases/generate.py FIRST_SEED COUNT > cases.jsonl

Played to a real kube-scheduler and to schedsim, they show where the two differ.
"""

import argparse
import copy
import json

from clusters import budget, configuration, node, priority_classes, surroundings
from devices import device_claim, inventory
from dice import HOST, Dice, Manifest, manifest
from pods import pod, rules
from storage import mount, storage

TOPICS = (
    "extended",
    "init",
    "pod-level",
    "ports",
    "runtime",
    "affinity",
    "namespaces",
    "node-affinity",
    "taints",
    "spread",
    "owners",
    "images",
    "limits",
)


def cluster(
    dice: Dice, size: int, density: int
) -> tuple[list[str], list[Manifest], list[Manifest]]:
    """Return the names of the nodes, the objects other than pods, and the running pods."""
    names = [f"n{number}" for number in range(size)]
    objects = surroundings(dice) + [node(dice, name) for name in names]
    if dice.wants("configuration"):
        objects.insert(0, configuration(dice, names))
    running = [pod(dice, f"r{number}", names, running=True) for number in range(size * density)]
    return names, objects, running


def probes(dice: Dice, names: list[str], count: int) -> list[Manifest]:
    return [pod(dice, f"probe{number}", names) for number in range(count)]


def questions(objects: list[Manifest], pods: list[Manifest]) -> list[Manifest]:
    return [{"apply": objects}, *({"explain": each} for each in pods)]


def crowd(dice: Dice, running: list[Manifest], ranks: int) -> None:
    """Fill the nodes with pods whose start times differ, so that victims never tie."""
    for each, minute in zip(running, dice.sample(range(60), len(running)), strict=True):
        each["spec"] |= dice.some(0.9, priorityClassName=f"p{dice.randrange(ranks)}")
        each["status"] = {"phase": "Running", "startTime": f"2024-03-01T00:{minute:02}:00Z"}
        enlarge(dice, each, "1", "2", "3")


def enlarge(dice: Dice, target: Manifest, *cpus: str) -> None:
    if "resources" not in target["spec"]:
        asked = {"requests": {"cpu": dice.choice(cpus)}}
        target["spec"]["containers"].append({"name": "big", "image": "app", "resources": asked})


def placement(dice: Dice) -> list[Manifest]:
    names, objects, running = cluster(dice, dice.randint(3, 8), dice.randint(1, 2))
    for each in running:
        each |= dice.some(0.04, status={"phase": dice.one("Succeeded", "Failed")})
    return questions(objects + running, probes(dice, names, 8))


def preemption(dice: Dice) -> list[Manifest]:
    names, objects, running = cluster(dice, dice.randint(2, 4), 4)
    crowd(dice, running, 3)
    objects += priority_classes(dice, 4)
    objects[-3] |= dice.some(0.3, globalDefault=True)
    objects += [budget(dice, f"b{number}", running) for number in range(dice.one(0, 0, 1, 2, 3))]
    asking = probes(dice, names, 6)
    for each in asking:
        each["spec"]["priorityClassName"] = dice.one("p1", "p2", "p3", "p3")
        enlarge(dice, each, "1", "2", "4", "6")
    return questions(objects + running, asking)


def volumes(dice: Dice) -> list[Manifest]:
    dice.topics = {"node-affinity": 0.2}
    names, objects, running = cluster(dice, dice.randint(3, 5), 1)
    stored, bound, loose = storage(dice, names)
    crowd(dice, running, 2)
    for each in running:
        mount(each, dice.few(bound + loose[:1], 0, 2))
    asking = probes(dice, names, 5)
    for number, each in enumerate(asking):
        each["spec"] |= dice.some(0.6, priorityClassName="p2")
        late = dice.few(loose, 1, 3) if number > 1 else []
        mount(
            each, dice.few(bound, not late, 2 - bool(late)) + late + ["missing"] * dice.chance(0.03)
        )
    return questions(objects + priority_classes(dice, 3) + stored + running, asking)


def favour(dice: Dice, target: Manifest, names: list[str]) -> None:
    """Rank the nodes by wide margins, so that a binding has no tie."""
    liked = [
        {
            "weight": 100 // 2**rank,
            "preference": {
                "matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]
            },
        }
        for rank, name in enumerate(dice.sample(names, len(names)))
    ]
    affinity = target["spec"].setdefault("affinity", {})
    affinity["nodeAffinity"] = affinity.get("nodeAffinity", {}) | rules(None, liked)


def wakeable(target: Manifest, last: bool) -> None:
    """Leave out the terms for which 1.34 misses a wake-up: the pod's own, or a later pod's."""
    affinity = target["spec"].get("affinity", {})
    near, apart = (
        affinity.get(kind, {}).get("requiredDuringSchedulingIgnoredDuringExecution", [])
        for kind in ("podAffinity", "podAntiAffinity")
    )
    del apart[int(last) :]
    for term in near + apart:
        term.pop("namespaceSelector", None)


def timeline(dice: Dice) -> list[Manifest]:
    """Make pods of distinct priorities arrive one at a time, among deletions and changes."""
    dice.topics.pop("owners", None)  # Only schedsim would run their controllers.
    names, objects, running = cluster(dice, dice.randint(2, 4), 2)
    crowd(dice, running, 2)
    for each in running:
        wakeable(each, last=False)
    steps: list[Manifest] = [{"apply": objects + priority_classes(dice, 6) + running}]
    for each, rank in zip(probes(dice, names, 4), dice.sample(range(2, 6), 4), strict=True):
        each["spec"]["priorityClassName"] = f"p{rank}"
        enlarge(dice, each, "1", "2", "4")
        favour(dice, each, names)
        wakeable(each, last=each["metadata"]["name"] == "probe3")
        steps.append({"apply": [each], "advance": dice.one(7, 100, 100)})
        if dice.chance(0.3):
            steps[-1]["advance"] = 1000  # The pod must not be a victim in its grace period.
            gone = running.pop()
            meta = {"namespace": gone["metadata"]["namespace"]}
            steps.append(
                {"delete": [manifest("v1", "Pod", gone["metadata"]["name"], meta)], "advance": 100}
            )
        elif dice.chance(0.3):
            names = [*names, f"n{len(names)}"]
            steps.append({"apply": [node(dice, names[-1])], "advance": 100})
        elif dice.chance(0.4):
            changed = copy.deepcopy(dice.choice([o for o in objects if o["kind"] == "Node"]))
            changed["metadata"]["labels"] = node(dice, changed["metadata"]["name"])["metadata"][
                "labels"
            ]
            steps.append({"apply": [changed], "advance": 100})
    return steps


def dra(dice: Dice) -> list[Manifest]:
    """Each pod is explained and then placed, so that later ones find its devices taken."""
    dice.topics = {}
    tag = f"t{dice.getrandbits(40):x}"
    names = ["n0", "n1", "n2"]
    room = {"allocatable": {"cpu": "64", "memory": "256Gi", "pods": "110"}}
    objects = [
        manifest("v1", "Node", name, {"labels": {HOST: name}}, status=room) for name in names
    ]
    objects += inventory(dice, names, tag)
    steps: list[Manifest] = [{"apply": objects}]
    for number, each in enumerate(probes(dice, names, 5)):
        claims = [f"{tag}-{number}-{part}" for part in range(dice.one(1, 1, 2))]
        objects += [device_claim(dice, name) for name in claims]
        each["spec"]["resourceClaims"] = [
            {"name": name, "resourceClaimName": name} for name in claims
        ]
        favour(dice, each, names)
        steps += [{"explain": each}, {"apply": [each], "advance": 1}]
    return steps


KINDS = (*[placement] * 9, *[preemption] * 6, *[volumes] * 3, timeline, dra)


def case(seed: int) -> Manifest:
    dice = Dice(seed)
    dice.topics = {topic: dice.one(0.3, 0.6, 0.9) for topic in dice.few(TOPICS, 3, 7)}
    if "limits" in dice.topics:  # a default limit could exceed the pod's own
        dice.topics.pop("pod-level", None)
    dice.topics["configuration"] = 0.35
    kind = KINDS[seed * 7 % len(KINDS)]
    steps = kind(dice)
    return {
        "id": f"kube-random-{seed}",
        "about": f"{kind.__name__}: {', '.join(dice.topics)}",
        "steps": steps,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_seed", type=int)
    parser.add_argument("count", type=int)
    options = parser.parse_args()
    for number in range(options.count):
        print(json.dumps(case(options.first_seed + number)))

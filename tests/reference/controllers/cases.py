"""Seeded random cases for the workload controllers, without their answers.

A case has nodes and a list of steps. A step may apply objects or drain nodes. From one step to the
next, bound pods become ready, terminating pods leave, and a Job's pods run for one more step.
Every pod asks for one CPU, and goes to the first node by name that has room and is not cordoned.

`shows` says what is compared of each pod beside its version and state. It leaves out whatever a
real controller chooses at random, such as the node of a rollout's next victim.
"""

import random
from collections import Counter

from tests.controllers.support import budget, rolling
from tests.manifests import workload

STEPS = 12
STEP_SECONDS = 1000
_INDEX = "batch.kubernetes.io/job-completion-index"


def make_case(seed):
    family = _FAMILIES[seed % len(_FAMILIES)]
    nodes, shows, actions = family(random.Random(seed))
    return {
        "id": f"{family.__name__.strip('_').replace('_', '-')}-{seed}",
        "nodes": {f"n{number}": room for number, room in enumerate(nodes)},
        "shows": shows,
        "steps": [actions.get(number, {}) for number in range(STEPS)],
    }


def describe(shows, name, labels, node, state):
    """Say in a few words what a case compares of one pod."""
    facts = {"name": name, "node": node, "index": labels.get(_INDEX)}
    return " ".join([labels["version"], state, *filter(None, map(facts.get, shows))])


def tally(descriptions):
    return dict(sorted(Counter(descriptions).items()))


def _versioned(kind, version="v1", app="web", **spec):
    made = workload(kind, app, image=version, **spec)
    template = made["spec"]["template"]
    template["metadata"]["labels"]["version"] = version
    template["spec"]["terminationGracePeriodSeconds"] = STEP_SECONDS
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
    return made


def _applying(*objects):
    return {"apply": list(objects)}


def _strategy(dice):
    if dice.random() < 0.15:
        return {"type": "Recreate"}
    surge = dice.choice([0, 1, 2, 3, "10%", "25%", "50%", "100%"])
    return rolling(surge, dice.choice([1, 2, "10%", "25%", "50%", *([0, 0] if surge else [])]))


def _rollout(dice):
    """A rollout that is scaled, paused, rolled back or overtaken, perhaps with too little room."""
    spec = {"replicas": dice.randint(2, 12), "strategy": _strategy(dice)}
    room = dice.choice([50, 50, spec["replicas"] + dice.randint(-1, 2)])
    actions = {0: _applying(_versioned("Deployment", **spec))}
    spec["version"] = "v2"
    actions[2] = _applying(_versioned("Deployment", **spec))
    for step in sorted(dice.sample(range(3, 7), dice.randint(1, 2))):
        scale = {"replicas": dice.randint(1, 16)}
        version = {"version": dice.choice(["v1", "v3"])}
        pause = {"paused": not spec.get("paused")}
        spec |= dice.choice([scale, scale, version, scale | version, pause])
        actions[step] = _applying(_versioned("Deployment", **spec))
    return [room], [], actions


def _scale_down(dice):
    """Nodes have different numbers of pods, so that the order of deletion has no ties by node."""
    nodes = dice.sample(range(1, 8), dice.randint(2, 4))
    kind, full = dice.choice(["Deployment", "ReplicaSet"]), sum(nodes)
    first = dice.randint(1, full)
    sizes = {0: first, 2: full + dice.randint(0, 2), dice.randint(3, 4): dice.randint(1, full - 1)}
    if kind == "ReplicaSet":  # It goes by age alone, so its pods of one age go or stay together.
        sizes = {0: first, 2: sizes[2], 3: first}
    actions = {step: _applying(_versioned(kind, replicas=size)) for step, size in sizes.items()}
    return nodes, ["node"], actions


def _stateful_set(dice):
    spec = {
        "replicas": dice.randint(1, 4),
        "podManagementPolicy": dice.choice(["OrderedReady", "Parallel"]),
        "updateStrategy": {"rollingUpdate": {"partition": dice.choice([0, 0, 1, 2])}},
    }
    actions = {0: _applying(_versioned("StatefulSet", **spec))}
    for number, step in enumerate(sorted(dice.sample(range(1, 8), 2))):
        scale, version = {"replicas": dice.randint(0, 5)}, {"version": f"v{number + 2}"}
        spec |= dice.choice([scale, version, scale | version])
        actions[step] = _applying(_versioned("StatefulSet", **spec))
    return [dice.choice([50, 50, 3])], ["name"], actions


def _daemon_set(dice):
    limit = dice.choice([1, 2, "30%", "50%"])
    limits = dice.choice([(limit, 0), (0, limit)])
    versions = {0: "v1", dice.randint(1, 2): "v2"}
    if dice.random() < 0.5:
        versions[dice.randint(3, 5)] = dice.choice(["v1", "v3"])
    actions = {
        step: _applying(_versioned("DaemonSet", version, updateStrategy=rolling(*limits)))
        for step, version in versions.items()
    }
    return [dice.choice([1, 4, 4])] * dice.randint(2, 6), [], actions


def _drain(dice):
    nodes = [dice.randint(1, 4) for _ in range(dice.randint(3, 4))]
    replicas = dice.randint(2, sum(nodes) - 1)
    kind = dice.choice(["Deployment", "Deployment", "StatefulSet"])
    parallel = {"podManagementPolicy": "Parallel"} if kind == "StatefulSet" else {}
    limit = dice.choice(
        [
            {"maxUnavailable": dice.choice([0, 1, 1, 2, "20%", "50%"])},
            {"minAvailable": dice.choice([1, replicas - 1, replicas, "50%", "70%"])},
        ]
    )
    limit["unhealthyPodEvictionPolicy"] = dice.choice(["IfHealthyBudget", "AlwaysAllow"])
    objects = [_versioned(kind, replicas=replicas, **parallel), budget(**limit)]
    actions = {1: _applying(*objects)}
    if dice.random() < 0.3:  # The first node gets a pod that two budgets select.
        twice = [budget("db", maxUnavailable=1) | {"metadata": {"name": name}} for name in "ab"]
        actions[0] = _applying(_versioned("Deployment", "db", "db", replicas=1), *twice)
    names = [f"n{number}" for number in range(dice.randint(1, len(nodes) - 1))]
    actions[dice.randint(2, 3)] = {"drain": names}
    return [*nodes, dice.choice([1, 20, 20])], ["node"], actions


def _job_spec(dice):
    spec = {"parallelism": dice.randint(1, 5), "run": dice.randint(1, 3) * STEP_SECONDS}
    if dice.random() < 0.8:
        spec["completions"] = dice.randint(1, 10)
        spec["completionMode"] = dice.choice(["Indexed", "NonIndexed"])
    return spec


def _job(dice):
    """A Job that is resized, suspended or drained, perhaps with too little room."""
    spec = _job_spec(dice) | {"backoffLimit": dice.choice([0, 1, 6, 6])}
    spec["podReplacementPolicy"] = dice.choice(["TerminatingOrFailed", "Failed"])
    if dice.random() < 0.3:
        rule = {"action": dice.choice(["Ignore", "FailJob", "Count"])}
        rule["onPodConditions"] = [{"type": "DisruptionTarget", "status": "True"}]
        spec |= {"podFailurePolicy": {"rules": [rule]}, "podReplacementPolicy": "Failed"}
    actions, step = {0: _applying(_versioned("Job", **spec))}, dice.randint(1, 3)
    change = dice.choice(["drain", "drain", "suspend", "resize"])
    if change == "drain":
        actions[step] = {"drain": ["n0"]}
    elif change == "suspend":
        actions[step] = _applying(_versioned("Job", **spec, suspend=True))
        actions[step + dice.randint(1, 2)] = _applying(_versioned("Job", **spec, suspend=False))
    else:
        actions[step] = _applying(_versioned("Job", **spec | {"parallelism": dice.randint(0, 6)}))
    return [2, dice.choice([1, 20, 20])], [] if change == "resize" else ["index"], actions


def _quota(dice):
    """A workload that meets its namespace's quota, which is raised later."""
    resource, most = dice.choice(["pods", "requests.cpu"]), dice.randint(2, 6)

    def quota(hard):
        header = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "compute"}}
        return header | {"spec": {"hard": {resource: str(hard)}}}

    kind = dice.choice(["Deployment", "Deployment", "StatefulSet", "Job"])
    spec = _job_spec(dice) if kind == "Job" else {"replicas": most + dice.randint(-1, 2)}
    if kind == "Deployment":
        spec["strategy"] = _strategy(dice)
    elif kind == "StatefulSet":
        spec["podManagementPolicy"] = dice.choice(["OrderedReady", "Parallel"])
    actions = {0: _applying(quota(most)), 1: _applying(_versioned(kind, **spec))}
    if kind == "Deployment":
        actions[3] = _applying(_versioned(kind, "v2", **spec))
    actions[dice.randint(6, 8)] = _applying(quota(most + dice.randint(1, 4)))
    return [50], [], actions


_FAMILIES = (
    *(_rollout, _drain, _job, _quota, _stateful_set),
    *(_rollout, _drain, _job, _scale_down, _daemon_set),
)

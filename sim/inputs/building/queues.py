"""Expands a scenario's `queues` and `sharing` into the objects of Kueue or of Volcano."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sim.inputs.generators.workloads import check_resource_name
from sim.inputs.input_warnings import Warn, warn_of_bytes
from sim.inputs.scenario.fields import QueueSpec, Sharing
from sim.objects.decoding import Document, suggestion
from sim.objects.errors import InputError
from sim.objects.validation.strict import strict
from sim.objects.values.quantity import is_bytes
from sim.tiers.volcano.config import DEFAULT

KUEUE, KUEUE_CONFIG, VOLCANO = "kueue.x-k8s.io", "config.kueue.x-k8s.io", "scheduling.volcano.sh"
FLAVOR = "nodes"
_OPTIONS = ("weight", "cohort")
_PREEMPTING = ("reclaim", "fair")


def read_queue(name: str, data: Any, source: str, path: str, warn: Warn) -> QueueSpec:
    """Decode and check an entry of `queues`."""
    where = f"{source}: {path}"
    if not isinstance(data, dict):
        raise InputError(f"{where}: expected a quota, such as {{nvidia.com/gpu: 64}}")
    quota = {key: value for key, value in data.items() if key not in _OPTIONS}
    for resource in quota:
        if hint := suggestion(resource, _OPTIONS):
            raise InputError(f"{where}.{resource}: unknown field{hint}")
        if "." not in resource:  # A name with a dot may be that of a class of devices.
            check_resource_name(resource, where)
    options = {key: data[key] for key in _OPTIONS if key in data}
    spec = strict({"quota": quota, **options}, QueueSpec, source, path)
    for resource, amount in spec.quota.items():
        warn_of_bytes(resource, amount / 1000, where, warn)
    return spec


def kueue_object(kind: str, name: str, spec: dict[str, Any], namespace: str = "") -> Document:
    meta = {"name": name} | ({"namespace": namespace} if namespace else {})
    data = {"apiVersion": f"{KUEUE}/v1beta2", "kind": kind, "metadata": meta, "spec": spec}
    return Document(data, "queues")


def kueue_queues(
    queues: Mapping[str, QueueSpec],
    sharing: Sharing,
    resources: Iterable[str],
    namespaces: Iterable[str],
) -> Iterator[Document]:
    """Make a ClusterQueue for each queue, and a LocalQueue for it in each namespace.

    Kueue admits no job that asks for a resource that its queue does not cover. So a queue has
    more than any cluster could use of each of `resources` that its quota does not name.
    """
    limited = dict.fromkeys(name for queue in queues.values() for name in queue.quota)
    covered = list(limited | dict.fromkeys(resources))
    for name, queue in queues.items():
        quotas = []
        for resource in covered:
            quota = {"name": resource, "nominalQuota": "16Pi" if is_bytes(resource) else "1G"}
            if resource in queue.quota:
                quota["nominalQuota"] = f"{queue.quota[resource]}m"
            elif resource in limited and sharing != "none":
                quota["lendingLimit"] = "0"  # Otherwise the others' quotas would limit nothing.
            quotas.append(quota)
        group = {"coveredResources": covered, "flavors": [{"name": FLAVOR, "resources": quotas}]}
        spec: dict[str, Any] = {"namespaceSelector": {}, "resourceGroups": [group]}
        if sharing != "none":
            spec["cohortName"] = queue.cohort
        if sharing in _PREEMPTING:
            spec["preemption"] = {
                "reclaimWithinCohort": "Any",
                "withinClusterQueue": "LowerPriority",
            }
        if sharing == "fair":
            spec["fairSharing"] = {"weight": f"{max(1, round(queue.weight * 1000))}m"}
        yield kueue_object("ClusterQueue", name, spec)
        for namespace in namespaces:
            yield kueue_object("LocalQueue", name, {"clusterQueue": name}, namespace)


def kueue_configuration(sharing: Sharing, charged_to: Mapping[str, str]) -> dict[str, Any]:
    """Return the fields of Kueue's Configuration. `charged_to` has each device class's resource."""
    fields: dict[str, Any] = {}
    if sharing == "fair":
        strategies = ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
        fields["fairSharing"] = {"preemptionStrategies": strategies}
    if charged_to:
        mappings = [
            {"name": name, "deviceClassNames": [c for c, to in charged_to.items() if to == name]}
            for name in dict.fromkeys(charged_to.values())
        ]
        fields["resources"] = {"deviceClassMappings": mappings}
    return fields


def volcano_queues(
    queues: Mapping[str, QueueSpec], sharing: Sharing, charged_to: Mapping[str, str]
) -> Iterator[Document]:
    """Make a Queue for each queue, which serves both the `capacity` and `proportion` plugins."""
    first = next((name for queue in queues.values() for name in queue.quota), "")
    total = sum(queue.quota.get(first, 0) for queue in queues.values())
    for name, queue in queues.items():
        amounts = {resource: f"{amount}m" for resource, amount in queue.quota.items()}
        share = queue.quota.get(first, 0) / total if total else 1 / len(queues)
        spec: dict[str, Any] = {
            "deserved": amounts,
            "weight": min(65_535, max(1, round(share * queue.weight * 10_000))),
            "reclaimable": sharing in _PREEMPTING,
        }
        if sharing == "none":
            spec["capability"] = amounts | {
                f"deviceclass/{device_class}": amounts[resource]
                for device_class, resource in charged_to.items()
                if resource in amounts
            }
        data = {"kind": "Queue", "metadata": {"name": name}, "spec": spec}
        yield Document({"apiVersion": f"{VOLCANO}/v1beta1", **data}, "queues")


def volcano_configuration(sharing: Sharing | None, queues: Mapping[str, QueueSpec]) -> Document:
    """Make the scheduler's configuration for a kind of sharing. With None, it is the default."""
    amounts: dict[str, list[int]] = {}
    for queue in queues.values() if sharing else ():
        for name, amount in queue.quota.items():
            amounts.setdefault(name, []).append(amount)
    actions = DEFAULT.actions
    tiers: list[list[dict[str, Any]]] = [
        [{"name": each.name} for each in tier.plugins] for tier in DEFAULT.tiers
    ]
    for plugin in (plugin for tier in tiers for plugin in tier):
        if plugin["name"] == "proportion" and sharing not in (None, "fair"):
            plugin["name"] = "capacity"
        # These would keep priority from preempting a gang that has just its minimum. In reclaim
        # gang must stay on, or the first tier would offer every pod, whatever its queue has.
        if plugin["name"] in ("gang", "drf") and sharing in _PREEMPTING:
            plugin["enablePreemptable"] = False
        # In a full cluster, a job as large as its queue's quota must still be enqueued.
        if plugin["name"] == "overcommit" and sharing in _PREEMPTING:
            largest = max([0.2, *(max(each) / (sum(each) or 1) for each in amounts.values())])
            plugin["arguments"] = {"overcommit-factor": math.ceil(100 + 100 * largest) / 100}
    if sharing in _PREEMPTING:
        actions = "enqueue, allocate, preempt, reclaim, backfill"
    # If small pods were spread over all nodes, a large pod would always have to evict several.
    if packed := [name for name in amounts if "/" in name]:
        weights = {f"binpack.resources.{name}": 10 for name in packed}
        arguments = {"binpack.weight": 10, "binpack.resources": ",".join(packed), **weights}
        tiers[-1].append({"name": "binpack", "arguments": arguments})
    data = {"kind": "VolcanoConfiguration", "metadata": {"name": "volcano"}, "actions": actions}
    plugins = [{"plugins": tier} for tier in tiers]
    return Document({"apiVersion": f"{VOLCANO}/v1", **data, "tiers": plugins}, "queues")

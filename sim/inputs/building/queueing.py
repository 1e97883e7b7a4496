"""Decides which of Kueue and Volcano serves `queues` and `within`, and gives it what it needs."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from sim.engine.rows import PodRows
from sim.inputs.building import queues, topology
from sim.inputs.building.loaded_inputs import LoadedInputs
from sim.inputs.building.pools import PoolNode
from sim.inputs.building.queues import FLAVOR, KUEUE, KUEUE_CONFIG, kueue_object
from sim.inputs.documents import devices
from sim.inputs.documents.manifests import identity, is_core, name_of, namespace_of, section
from sim.inputs.documents.patches import merged, patched, with_patches
from sim.inputs.generators.workloads import Generator
from sim.inputs.input_warnings import Warn
from sim.inputs.scenario.fields import QueueSpec, Sharing
from sim.inputs.scenario.row_options import WITHIN, claimed_devices
from sim.inputs.scenario.values import as_list
from sim.objects.decoding import Document, Labels, suggestion
from sim.objects.errors import InputError, Remark
from sim.objects.meta import HOSTNAME, QUEUE, level_name
from sim.objects.pods.podspec import VOLCANO, PodTemplate
from sim.objects.pods.requests import pod_requests
from sim.objects.values.quantity import CPU, GPU, MEMORY, PODS
from sim.tiers.dra.devices import NVIDIA_DRIVER

# Kueue places only the jobs that it queues, so one that names no queue goes into this one.
NO_QUOTA = "no-quota"
_PREFER = "prefer "
_NETWORK_PLUGIN = {
    "name": "network-topology-aware",
    "arguments": {"hypernode.binpack.resources": GPU},
}


class _Jobs(NamedTuple):
    """The jobs of a table or generator that have one template."""

    template: PodTemplate
    resources: tuple[str, ...]
    gang: bool
    within: bool
    device_classes: tuple[str, ...] = ()

    @property
    def queue(self) -> str:
        return self.template.labels.get(QUEUE, "")


class Queueing:
    """The translation of one input's `queues`, `sharing` and `within`.

    Gangs go to Volcano and other jobs to Kueue. Where Kueue runs, it also takes the gangs that
    name a queue, as it would in a real cluster.
    """

    def __init__(self, loaded: LoadedInputs) -> None:
        self._loaded = loaded
        self._sharing: Sharing = loaded.sharing or "none"
        self._jobs = list(_jobs(loaded))
        self._in_use = bool(loaded.queues) or any(each.within for each in self._jobs)
        self._pool_levels = topology.pool_levels(p.spec.topology for p in loaded.pools.values())

    def objects(self) -> list[Document]:
        """Make the queues and flavors, before any patch."""
        if not self._in_use:
            return []
        loaded, made = self._loaded, list[Document]()
        if loaded.queues and self._has_gangs:
            made += queues.volcano_queues(loaded.queues, self._sharing, self._charged_to)
        if self._kueue_runs:
            namespaces = {each.template.namespace for each in self._jobs}
            namespaces |= {namespace_of(each) for each in self._queued_objects} | {"default"}
            place = self._resources(), sorted(namespaces)
            kueue = [
                *queues.kueue_queues(loaded.queues, self._sharing, *place),
                *queues.kueue_queues(dict.fromkeys(self._unlimited(), QueueSpec()), "none", *place),
            ]
            if kueue:
                made += [kueue_object("ResourceFlavor", FLAVOR, self._flavor_fields({})), *kueue]
        if self._kueue_places and not self._given(KUEUE, "Topology"):
            spec = topology.topology_spec(self._pool_levels)
            made.append(kueue_object("Topology", topology.TOPOLOGY, spec))
        return made

    def labelled(self, node: Document) -> Document:
        """Return a node with the labels that Kueue needs to place jobs on it."""
        return topology.in_every_level(node, self._pool_levels) if self._kueue_places else node

    def added_to(
        self, documents: list[Document], new_nodes: list[Document], warn: Warn
    ) -> list[Document]:
        """Add all that the short forms stand for. `new_nodes` includes those that events add."""
        if self._sharing != "none" and not self._loaded.queues:
            raise InputError("sharing: says how `queues` share their quotas, but there are none")
        if not self._in_use:
            return documents
        self._check_quotas(warn)
        given = {identity(each): each for each in documents if not is_core(each, "Pod")}
        made = with_patches(self.objects(), self._loaded.patches)
        for document in made:
            if other := given.get(identity(document)):
                warn(Remark("takes the place of the one that `queues` would make"), str(other))
        if self._kueue_places:
            documents = [self._for_kueue(each) for each in documents]
        documents = [*documents, *(each for each in made if identity(each) not in given)]
        if any(each.kind == "ClusterQueue" for each in made):
            documents = self._with_kueue_configuration(documents)
        if self._volcano_places and not self._hyper_nodes:
            nodes = [*(each for each in documents if is_core(each, "Node")), *new_nodes]
            documents += topology.hyper_nodes(nodes, self._labels)
        return self._with_volcano_configuration(documents)

    def _check_quotas(self, warn: Warn) -> None:
        """Warn of a quota that limits nothing, and of devices that get past a quota."""
        asked = set(self._resources()) | {PODS}
        for name, queue in self._loaded.queues.items():
            where = f"queues.{name}"
            for resource in sorted(queue.quota.keys() - asked):
                hint = suggestion(resource, asked)
                warn(f"no job asks for {resource}{hint}, so its quota limits nothing", where)
            for jobs in (each for each in self._jobs if each.queue == name):
                for device_class in jobs.device_classes:
                    if self._charged_to.get(device_class) not in queue.quota:
                        warn(
                            f"has no quota for {device_class}, so those are not limited: add it to"
                            " the queue if they should be",
                            where,
                        )
                    elif self._sharing != "none" and not self._goes_to_kueue(jobs):
                        warn(
                            "Volcano does not share out devices that are claimed, so no quota"
                            " limits them: use `sharing: none`",
                            where,
                        )

    def placed(self, rows: PodRows) -> PodRows:
        """Replace the rows' `within` with the annotations that their scheduler reads."""
        if not self._in_use:
            return rows
        templates = tuple(self._annotated(each, rows.source) for each in rows.templates)
        return dataclasses.replace(rows, templates=templates)

    def _annotated(self, template: PodTemplate, where: str) -> PodTemplate:
        annotations, labels = dict(template.annotations), template.labels
        if not (text := annotations.pop(WITHIN, "")):
            return template
        level, required = text.removeprefix(_PREFER).strip(), not text.startswith(_PREFER)
        if self._goes_to_kueue(_Jobs(template, (), template.spec.scheduler_name == VOLCANO, True)):
            known = {level_name(label): label for label in (*self._labels, HOSTNAME)}
            label = _level(level, known | {"node": HOSTNAME}, self._labels, where)
            mode = "required" if required else "preferred"
            annotations[f"kueue.x-k8s.io/podset-{mode}-topology"] = label
            labels = Labels({QUEUE: NO_QUOTA} | labels)
        else:
            tier = _level(level, self._tiers(), self._labels or self._hyper_nodes, where)
            annotations["volcano.sh/network-topology-mode"] = "hard" if required else "soft"
            annotations["volcano.sh/network-topology-highest-tier"] = tier
        return dataclasses.replace(template, annotations=Labels(annotations), labels=labels)

    def _tiers(self) -> dict[str, str]:
        """Return the number of Volcano's tier for each name of a level."""
        if not self._hyper_nodes:
            numbered = enumerate(reversed(self._labels), 1)
            return {level_name(label): str(tier) for tier, label in numbered}
        specs = [section(each.data, "spec") for each in self._hyper_nodes]
        return {
            str(spec.get("tierName") or f"tier-{spec.get('tier')}"): str(spec.get("tier"))
            for spec in specs
        }

    def _given(self, group: str, kind: str) -> list[Document]:
        return [d for d in self._loaded.documents if d.kind == kind and d.group == group]

    @cached_property
    def _hyper_nodes(self) -> list[Document]:
        return self._given("topology.volcano.sh", "HyperNode")

    @cached_property
    def _labels(self) -> list[str]:
        """The labels of the levels above the nodes: those of the files' Topology, or the pools'."""
        specs = [section(each.data, "spec") for each in self._given(KUEUE, "Topology")]
        levels = [level for spec in specs for level in as_list(spec.get("levels"))]
        given = [str(level.get("nodeLabel")) for level in levels if isinstance(level, dict)]
        return [label for label in dict.fromkeys(given) if label != HOSTNAME] or self._pool_levels

    @cached_property
    def _objects(self) -> list[Document]:
        loaded = self._loaded
        made = [each for each in loaded.workloads.values() if isinstance(each, Document)]
        return [*loaded.documents, *made, *(d for event in loaded.events for d in event.documents)]

    @cached_property
    def _queued_objects(self) -> list[Document]:
        return [each for each in self._objects if QUEUE in section(each.data, "metadata", "labels")]

    @cached_property
    def _has_gangs(self) -> bool:
        groups = ("batch.volcano.sh", queues.VOLCANO)
        return any(each.gang for each in self._jobs) or any(
            each.group in groups and each.kind in ("Job", "PodGroup") for each in self._objects
        )

    @cached_property
    def _kueue_runs(self) -> bool:
        plain = [each for each in self._jobs if not each.gang]
        if self._given(KUEUE, "ClusterQueue") or any(each.within for each in plain):
            return True
        queued = self._queued_objects or any(each.queue for each in plain)
        return bool(self._loaded.queues and (queued or not self._has_gangs))

    def _goes_to_kueue(self, jobs: _Jobs) -> bool:
        return not jobs.gang or bool(jobs.queue and self._kueue_runs)

    @cached_property
    def _kueue_places(self) -> bool:
        return any(each.within and self._goes_to_kueue(each) for each in self._jobs)

    @cached_property
    def _volcano_places(self) -> bool:
        return any(each.within and not self._goes_to_kueue(each) for each in self._jobs)

    def _unlimited(self) -> list[str]:
        """Name the queues that exist only so that Kueue can place their jobs."""
        names = {NO_QUOTA for each in self._jobs if each.within and not (each.queue or each.gang)}
        if not (self._loaded.queues or self._given(KUEUE, "ClusterQueue")):
            names |= {each.queue for each in self._jobs}
            names |= {section(d.data, "metadata", "labels")[QUEUE] for d in self._queued_objects}
        return sorted(map(str, names - {""} - self._loaded.queues.keys()))

    @cached_property
    def _charged_to(self) -> dict[str, str]:
        """The resource of the quotas that each device class counts against."""
        pools = self._loaded.pools.values()
        classes = self._given("resource.k8s.io", "DeviceClass")
        classes += [each for pool in pools for each in devices.classes(pool.spec.drivers, "")]
        limited = {name for queue in self._loaded.queues.values() for name in queue.quota}
        return {
            name: GPU if name == NVIDIA_DRIVER and name not in limited else name
            for name in map(name_of, classes)
        }

    def _resources(self) -> list[str]:
        """List every resource that a queued job could ask for."""
        names = {CPU, MEMORY, *self._charged_to.values()}
        for jobs in self._jobs:
            names |= {*jobs.resources, *pod_requests(jobs.template.spec, {}, pod_level=True)}
            names |= {GPU} if jobs.template.gpu_share else set()
        if self._queued_objects:
            nodes = [PoolNode.of(each) for each in self._objects if is_core(each, "Node")]
            nodes += [pool.model for pool in self._loaded.pools.values() if pool.model]
            names |= {name for each in nodes for name, n in each.node.allocatable.items() if n}
        return sorted(names - {PODS})

    def _flavor_fields(self, spec: dict[str, Any]) -> dict[str, Any]:
        """Return what a flavor with this spec needs so that Kueue places its jobs."""
        if not self._kueue_places:
            return {}
        name = next(map(name_of, self._given(KUEUE, "Topology")), topology.TOPOLOGY)
        return {"topologyName": name, "nodeLabels": spec.get("nodeLabels") or topology.IN_TOPOLOGY}

    @cached_property
    def _flavors_have_topology(self) -> bool:
        flavors = self._given(KUEUE, "ResourceFlavor")
        return any(section(each.data, "spec").get("topologyName") for each in flavors)

    def _for_kueue(self, document: Document) -> Document:
        if is_core(document, "Node"):
            return self.labelled(document)
        is_flavor = document.kind == "ResourceFlavor" and document.group == KUEUE
        if is_flavor and not self._flavors_have_topology:
            return patched(document, {"spec": self._flavor_fields(section(document.data, "spec"))})
        return document

    def _with_kueue_configuration(self, documents: list[Document]) -> list[Document]:
        """Add Kueue's Configuration. What one in the files says comes first."""
        fields = queues.kueue_configuration(self._sharing, self._charged_to)
        given = self._given(KUEUE_CONFIG, "Configuration")
        if not fields:
            return documents
        empty = {"apiVersion": f"{KUEUE_CONFIG}/v1beta2", "kind": "Configuration"}
        base = given[-1] if given else Document(empty, "queues")
        return _replacing(documents, Document(merged(fields, base.data), base.source))

    def _with_volcano_configuration(self, documents: list[Document]) -> list[Document]:
        """Add Volcano's configuration. One in the files only gains the plugin for topology."""
        has_queues = bool(self._loaded.queues) and self._has_gangs
        if not (has_queues or self._volcano_places):
            return documents
        given = self._given(queues.VOLCANO, "VolcanoConfiguration")
        sharing = self._sharing if has_queues else None
        made = queues.volcano_configuration(sharing, self._loaded.queues)
        configuration = given[-1] if given else made
        tiers = [
            each for each in as_list(configuration.data.get("tiers")) if isinstance(each, dict)
        ]
        plugins = [each for tier in tiers for each in as_list(tier.get("plugins"))]
        names = [each.get("name") for each in plugins if isinstance(each, dict)]
        if self._volcano_places and tiers and _NETWORK_PLUGIN["name"] not in names:
            last = {"plugins": [*as_list(tiers[-1].get("plugins")), _NETWORK_PLUGIN]}
            configuration = patched(configuration, {"tiers": [*tiers[:-1], last]})
        return _replacing(documents, configuration)


def _jobs(loaded: LoadedInputs) -> Iterator[_Jobs]:
    for trace in loaded.traces:
        rows = trace.table.rows
        for template in rows.templates:
            gang = trace.spec.gang and loaded.volcano_has_gangs
            gang |= template.spec.scheduler_name == VOLCANO
            classes = tuple(device_class for _, device_class, _ in claimed_devices(template))
            yield _Jobs(template, rows.resources, gang, WITHIN in template.annotations, classes)
    for name, each in loaded.workloads.items():
        if isinstance(each, Generator):
            gang = each.gang and loaded.volcano_has_gangs
            gang |= each.template.spec.scheduler_name == VOLCANO
            classes = tuple(section(loaded.written["workloads", name], "devices"))
            yield _Jobs(each.template, tuple(each.requests), gang, bool(each.within), classes)


def _level(name: str, known: dict[str, str], layout: list[Any], where: str) -> str:
    """Look a level up by its name or its label. Raise InputError if the nodes have no such one."""
    if (found := known.get(level_name(name))) is not None:
        return found
    hint = suggestion(name, known) or f" (the levels are {', '.join(known)})"
    if not layout:
        hint = f"; give a pool a topology, such as {{{name[:40]}: 4}}"
    raise InputError(f"{where}: within: the nodes have no level {name[:40]}{hint}")


def _replacing(documents: list[Document], new: Document) -> list[Document]:
    return [*(d for d in documents if (d.kind, d.group) != (new.kind, new.group)), new]

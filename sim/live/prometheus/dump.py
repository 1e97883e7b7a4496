"""Takes from a dump what the series lack: pods' rules and volumes, and nodes' labels."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from typing import Any

from sim.engine.api.kinds import kind_of
from sim.inputs.documents import dumps
from sim.inputs.documents.manifests import is_core, metadata, name_of, namespace_of, section
from sim.inputs.recordings.usage import OWNERS_OF_REPLICAS, workload_of
from sim.inputs.scenario.values import as_list
from sim.live.prometheus.names import Names
from sim.live.pruning import pruned
from sim.objects.decoding import Document, decode
from sim.objects.kinds.node import Node
from sim.objects.meta import TEMPLATE_HASH
from sim.objects.pods.templates import PodManifest, TemplateReader
from sim.objects.values.quantity import CPU, MEMORY, ResourceList

Manifest = dict[str, Any]

# A pod's placement may depend on these, and they make no pods.
_COPIED = (
    *("Namespace", "PriorityClass", "RuntimeClass", "Service", "PodDisruptionBudget"),
    *("StorageClass", "CSIDriver", "PersistentVolume", "PersistentVolumeClaim"),
)
_TEMPLATES = {
    **dict.fromkeys((*OWNERS_OF_REPLICAS, "Deployment", "Job"), ("spec", "template")),
    "CronJob": ("spec", "jobTemplate", "spec", "template"),
}
_OF_ONE_POD = ("hash", "pod-name", "index", "job-name", "controller-uid", "template-generation")


class Dump:
    """A cluster's objects, indexed for the pods and nodes of its history. It may be empty."""

    def __init__(self, documents: list[Document]) -> None:
        self.documents = documents
        nodes = [decode(each.data, Node, each) for each in documents if is_core(each, "Node")]
        self._nodes = {node.name: node for node in nodes}
        self._alike: dict[str, list[Node]] = {}
        self._pods: dict[tuple[str, str], Manifest] = {}
        self._templates: dict[str, Manifest] = {}
        self._claim_templates: dict[tuple[str, str], list[str]] = {}
        self._claims = {
            (namespace_of(d), name_of(d)) for d in documents if d.kind == "PersistentVolumeClaim"
        }
        self._reader = TemplateReader(lambda text, where: None)
        # A template goes before a pod, whose selectors have been narrowed to its own revision.
        for document in sorted(documents, key=lambda each: each.kind != "Pod"):
            self._index(document)
        keys = [key for node in nodes for key in (*node.labels, *node.allocatable)]
        manifests = (*self._templates.values(), *self._pods.values())
        self.names = Names({*keys, *(key for each in manifests for key in _keys_in(each))})

    def copied(self) -> Iterator[Manifest]:
        """Yield the objects that pods refer to, with only the fields that scheduling reads."""
        for document in self.documents:
            if document.kind in _COPIED and (model := kind_of(document)):
                version = str(document.data.get("apiVersion", "v1"))
                yield pruned(document.data, version, document.kind, model)

    def template(self, namespace: str, name: str, owners: tuple[str, ...]) -> Manifest | None:
        """Return the template of the first of a pod's owners that is known, or else the pod."""
        known = (self._templates[each] for each in owners if each in self._templates)
        return next(known, self._pods.get((namespace, name)))

    def volumes(self, namespace: str, name: str, template: Manifest) -> list[Manifest]:
        """Return those of a pod's volumes whose claims are known."""
        spec = self._pods.get((namespace, name), template)["spec"]
        own = [
            {"name": each, "persistentVolumeClaim": {"claimName": f"{each}-{name}"}}
            for each in self._claim_templates.get((namespace, name.rpartition("-")[0]), ())
        ]
        return [
            volume
            for volume in {v.get("name"): v for v in (*spec.get("volumes", ()), *own)}.values()
            if "ephemeral" in volume
            or (namespace, section(volume, "persistentVolumeClaim").get("claimName"))
            in self._claims
        ]

    def node_labels(
        self, name: str, exported: dict[str, str], allocatable: Manifest, taints: list[Manifest]
    ) -> dict[str, str]:
        """Complete a node's labels from the dump's node of its name, or else from one like it."""
        if name in self._nodes:
            return {**self._nodes[name].labels, **exported}
        shared = {key: value for key, value in exported.items() if value != name}
        keys = {taint.get("key", "") for taint in taints}
        signature = repr((shared, allocatable, sorted(keys)))
        if signature not in self._alike:
            self._alike[signature] = self._most_alike(shared, allocatable, keys)
        if not (alike := self._alike[signature]):
            return exported
        # If no zone is exported, the nodes must not all get the same one.
        return alike[zlib.crc32(name.encode()) % len(alike)].shared_labels | exported

    def _most_alike(
        self, labels: dict[str, str], allocatable: Manifest, taints: set[str]
    ) -> list[Node]:
        size = ResourceList.parse(allocatable).counted()
        scores = [
            ((len(node.permanent_taints), len(labels.items() & node.labels.items())), node)
            for node in self._nodes.values()
            if all(taint.key in taints for taint in node.permanent_taints)
            and all(
                abs(node.allocatable.get(each, 0) - size.get(each, 0)) <= 0.03 * size.get(each, 0)
                for each in (CPU, MEMORY)
            )
        ]
        best = max((score for score, _ in scores), default=None)
        return [node for score, node in scores if score == best]

    def _index(self, document: Document) -> None:
        namespace, name, kind = namespace_of(document), name_of(document), document.kind
        if is_core(document, "Pod"):
            pod = self._pods[namespace, name] = self._checked(document.data, document, "")
            if not (owner := dumps.owner_of(document)) or dumps.belongs_to_node(document):
                return
            kind, _, name = owner
            # Its claims may be its own, so the other pods of its owner do not get them.
            template = pod | {"spec": pod["spec"] | {"volumes": []}}
            revision = section(document.data, "metadata", "labels").get(TEMPLATE_HASH, "")
        elif data := kind in _TEMPLATES and section(document.data, *_TEMPLATES[kind]):
            template = self._checked(data, document, ".".join(_TEMPLATES[kind]) + ".")
            revision = ""
            claims = as_list(section(document.data, "spec").get("volumeClaimTemplates"))
            if claims:
                self._claim_templates[namespace, name] = [
                    str(metadata(each).get("name")) for each in claims
                ]
        else:
            return
        if kind == "CronJob":
            kind, name = "Job", f"{name}-0"
        self._templates[f"{kind.lower()}/{namespace}/{name}"] = template
        self._templates[workload_of(namespace, kind, name, str(revision))] = template

    def _checked(self, data: Manifest, where: Document, field: str) -> Manifest:
        """Validate a pod or a template, and keep what scheduling reads of it."""
        self._reader.read(decode(data, PodManifest, where, field.rstrip(".")), where, field)
        kept = pruned({"metadata": metadata(data), "spec": data["spec"]}, "v1", "Pod", PodManifest)
        labels = section(kept, "metadata", "labels")
        return {
            "labels": {key: text for key, text in labels.items() if not key.endswith(_OF_ONE_POD)},
            "annotations": section(kept, "metadata", "annotations"),
            "spec": kept["spec"],
        }


def _keys_in(data: Any, field: str = "") -> Iterator[str]:
    """Yield the keys of the labels and resources that a template has or selects."""
    if isinstance(data, dict):
        if field in ("labels", "nodeSelector", "matchLabels", "requests", "limits"):
            yield from data
        else:
            for key, value in data.items():
                yield from _keys_in(value, key)
    elif isinstance(data, list):
        for item in data:
            yield from _keys_in(item)
    elif field in ("key", "topologyKey"):
        yield str(data)

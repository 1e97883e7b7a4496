"""The kinds whose operator keeps replicas, and the built-in workloads that each behaves like."""

from __future__ import annotations

import dataclasses
import types
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, ClassVar, Self

from msgspec.structs import replace

from sim.objects.decoding import Document, Labels, decode
from sim.objects.errors import InputError
from sim.objects.kinds.operators import prometheus
from sim.objects.kinds.operators.cursor import Cursor, OperatorObject, with_value
from sim.objects.kinds.operators.description import WorkloadRule
from sim.objects.kinds.operators.strategies import STRATEGIES, Strategy
from sim.objects.kinds.workloads import (
    MAX_REPLICAS,
    DaemonSet,
    Deployment,
    StatefulSet,
    pod_template,
)
from sim.objects.meta import ObjectMeta, OwnerReference
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.templates import PodManifest, TemplateReader

# A restart writes this key into the object's spec, from where it goes to the pod template.
RESTARTED = "kubectl.kubernetes.io/restartedAt"
DUMPED_SPEC = "dumpedSpec"  # The simulator keeps the spec here in the status, before any patch.
_UNMODELLED = {
    "CloneSet": ("spec.volumeClaimTemplates",),
    "StatefulSet": ("spec.reserveOrdinals",),
    "Prometheus": ("spec.shardingStrategy.topology",),
    "PrometheusAgent": ("spec.mode", "spec.shardingStrategy.topology"),
}
BuiltIn = Deployment | StatefulSet | DaemonSet
BUILT_IN: dict[str, type[BuiltIn]] = {
    "Deployment": Deployment,
    "StatefulSet": StatefulSet,
    "DaemonSet": DaemonSet,
}
# This returns the raw pod template of the Deployment with a key, or None if there is none.
FindTemplate = Callable[[str], Any]


def raw_template(template: PodManifest) -> dict[str, Any]:
    meta = {
        "labels": {**template.metadata.labels},
        "annotations": {**template.metadata.annotations},
    }
    return {"metadata": meta, "spec": template.spec}


class OperatorWorkload(OperatorObject, frozen=True):
    """An object whose operator keeps replicas, with its spec left raw.

    `workload_kind` makes a subclass for each kind.
    """

    rule: ClassVar[WorkloadRule]
    custom: ClassVar[bool]  # This is set if a user's Framework describes the kind.
    # If the kind keeps each revision in a ReplicaSet or the like, this label names the revision.
    revision_label: ClassVar[str]

    @classmethod
    def read(cls, document: Document) -> Self:
        workload = super().read(document)
        try:
            pods = sum(each.spec.replicas for each in workload.workloads())
        except InputError as error:
            raise InputError(f"{document}: {error}") from None
        if pods > MAX_REPLICAS:
            raise InputError(f"{document}: spec: more than the limit of {MAX_REPLICAS:,} pods")
        return workload

    @property
    def replicas(self) -> int:
        return self.root.number(self.rule.replicas)

    @property
    def template_source(self) -> str | None:
        """The key of the Deployment whose pod template it uses, if it has none of its own."""
        name = None if self.custom else self.root.at("spec.workloadRef.name").data
        return f"{self.namespace}/{name}" if name else None

    @property
    def strategy(self) -> Strategy | None:
        read = None if self.custom else STRATEGIES.get(self.kind)
        return read(self.root.at("spec")) if read else None

    @property
    def unmodelled(self) -> list[str]:
        """The paths of the fields that are set, and by which the operator would make other pods."""
        paths = () if self.custom else _UNMODELLED.get(self.kind, ())
        return [path for path in paths if self.root.at(path).data not in (None, [], "StatefulSet")]

    @property
    def as_dumped(self) -> Self | None:
        """The object as a dump had it, before any patch, if that is known."""
        spec = self.status.get(DUMPED_SPEC)
        return replace(self, spec=spec) if isinstance(spec, dict) else None

    def with_replicas(self, replicas: int) -> Self:
        return replace(self, spec=with_value(self.root.data, self.rule.replicas, replicas)["spec"])

    def specs(self, find: FindTemplate | None = None) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the name and raw spec of each built-in workload that the object stands for."""
        if self.kind in prometheus.PRODUCTS and not self.custom:
            specs = list(prometheus.stateful_sets(self.kind, self.name, self.root.at("spec")))
        elif source := self.template_source:
            template = find and find(source)
            specs = [(self.name, self._spec(template))] if template else []
        else:
            template = self.root.pod_set("", self.rule.template, 0).template
            specs = [(self.name, self._spec(template))]
        for name, spec in specs:
            if restarted := self.spec.get(RESTARTED) or self.spec.get("restartAt"):
                path = "template.metadata.annotations"
                annotations = Cursor(spec, "spec").mapping(path) | {RESTARTED: str(restarted)}
                yield name, with_value(spec, path, annotations)
            else:
                yield name, spec

    def workloads(self, find: FindTemplate | None = None) -> list[BuiltIn]:
        """Return the built-in workloads that it stands for. Raise InputError if one is invalid."""
        owner = OwnerReference(self.kind, self.name, f"{self.group}/v1", controller=True)
        uid = self.metadata.child_uid
        meta = ObjectMeta("", "", self.namespace, uid, owner_references=(owner,))
        kind = BUILT_IN[self.rule.like]
        return [
            replace(decode({"spec": spec}, kind, ""), metadata=replace(meta, name=name))
            for name, spec in self.specs(find)
        ]

    def pod_templates(self, reader: TemplateReader, where: object = "") -> list[PodTemplate]:
        templates = [pod_template(each, reader, where) for each in self.workloads()]
        title = f"{self.kind.lower()}/{self.key}" if self.rule.like == "Deployment" else ""
        return [dataclasses.replace(each, workload=title) for each in templates]

    def _spec(self, template: Any) -> dict[str, Any]:
        spec: dict[str, Any] = {"template": template, "replicas": self.replicas}
        for field, path in self.rule.fields.items():
            if (value := self.root.at(path).data) is not None:
                spec = with_value(spec, field, value)
        if self.revision_label == "deployment":  # OpenShift adds this label, which Services select.
            labels = Cursor(spec, "spec").mapping("template.metadata.labels")
            labels["deploymentconfig"] = self.name
            spec = with_value(spec, "template.metadata.labels", labels)
        return spec | ({"strategy": strategy.fields} if (strategy := self.strategy) else {})


@cache
def workload_kind(
    group: str, kind: str, rule: WorkloadRule, custom: bool = True, revision_label: str = ""
) -> type[OperatorWorkload]:
    """Return the class of a kind that keeps replicas."""
    fields = {"group": group, "rule": rule, "custom": custom, "revision_label": revision_label}
    return types.new_class(
        kind, (OperatorWorkload,), {"frozen": True}, lambda body: body.update(fields)
    )


def _built_in(
    group: str, kind: str, like: Any, *same: str, revision_label: str = ""
) -> type[OperatorWorkload]:
    """Describe a kind that has the `same` fields as the built-in kind that it is like."""
    fields = Labels({name: f"spec.{name}" for name in ("minReadySeconds", *same)})
    return workload_kind(group, kind, WorkloadRule(like, fields=fields), False, revision_label)


_KRUISE = "apps.kruise.io"
_OF_STATEFUL_SET = ("ordinals", "podManagementPolicy", "updateStrategy", "volumeClaimTemplates")
OPERATOR_WORKLOAD_KINDS = (
    _built_in(
        "argoproj.io",
        "Rollout",
        "Deployment",
        "paused",
        "selector",
        revision_label="rollouts-pod-template-hash",
    ),
    _built_in(
        "apps.openshift.io", "DeploymentConfig", "Deployment", "paused", revision_label="deployment"
    ),
    _built_in(_KRUISE, "CloneSet", "Deployment", "selector"),
    _built_in(_KRUISE, "StatefulSet", "StatefulSet", *_OF_STATEFUL_SET),
    _built_in(_KRUISE, "DaemonSet", "DaemonSet", "updateStrategy"),
    *(_built_in("monitoring.coreos.com", kind, "StatefulSet") for kind in prometheus.PRODUCTS),
)

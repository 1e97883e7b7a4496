"""The Framework object, which describes a kind whose pods are made by an operator."""

from __future__ import annotations

from typing import Annotated, ClassVar, Literal

import msgspec

from sim.objects.decoding import NO_LABELS, Document, Labels, StrictStruct, suggestion
from sim.objects.kinds.workloads import DaemonSetSpec, DeploymentSpec, SetSpec, StatefulSetSpec
from sim.objects.meta import KubeObject

_SPECS: dict[str, type[SetSpec]] = {
    "Deployment": DeploymentSpec,
    "StatefulSet": StatefulSetSpec,
    "DaemonSet": DaemonSetSpec,
}
Text = Annotated[str, msgspec.Meta(min_length=1)]


class PodSetRule(StrictStruct, frozen=True):
    """Where a kind keeps one of its pod sets.

    Paths are dotted. They start at the object or, with `each`, at every item of that list.
    """

    name: Text  # With `each`, this is the path of the name.
    template: Text
    # The values at these paths are multiplied. One that is absent is 1.
    count: str | tuple[str, ...] = ()
    each: str = ""


class WorkloadRule(StrictStruct, frozen=True):
    """The built-in kind that a kind behaves like, and the paths at which it keeps its fields."""

    like: Literal["Deployment", "StatefulSet", "DaemonSet"] = "Deployment"
    template: Text = "spec.template"
    replicas: Text = "spec.replicas"
    # Each key is a path within the built-in kind's spec, and its value is a path in the object.
    fields: Labels = NO_LABELS

    def __post_init__(self) -> None:
        for path in (self.template, self.replicas, *self.fields.values()):
            if not path.startswith("spec."):
                raise ValueError(f"{path}: a path must start with `spec.`")
        known = _SPECS[self.like].__struct_encode_fields__
        for path in self.fields:
            if (name := path.partition(".")[0]) not in known:
                hint = suggestion(name, known)
                raise ValueError(f"fields: a {self.like}'s spec has no field {name}{hint}")


class FrameworkSpec(StrictStruct, frozen=True):
    """The description of a kind: a job's pod sets, or how it keeps replicas."""

    group: Text
    kind: Text
    pod_sets: tuple[PodSetRule, ...] = ()
    all_at_once: bool = False  # If this is set, the run time starts only when all pods run.
    workload: WorkloadRule | None = None

    def __post_init__(self) -> None:
        if bool(self.pod_sets) == bool(self.workload):
            raise ValueError(
                "give either podSets, for a job, or workload, for a kind with replicas"
            )


class Framework(KubeObject, frozen=True, kw_only=True):
    """The simulator's own object by which a user describes a custom kind that makes pods."""

    group: ClassVar[str] = "schedsim.io"

    spec: FrameworkSpec


def frameworks_in(documents: list[Document]) -> list[Framework]:
    """Decode the Framework objects among the documents."""
    return [
        Framework.read(document)
        for document in documents
        if document.data.get("kind") == "Framework" and document.group == Framework.group
    ]

"""The kinds that the simulator reads: Kubernetes' own, operators' jobs, and the tiers' kinds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from sim.engine.api.store import Store
from sim.objects.admission import ADMISSION_KINDS
from sim.objects.catalog.kinds import InstanceType, PriceList
from sim.objects.decoding import Document
from sim.objects.kinds.frameworks import FRAMEWORK_KINDS, FrameworkJob, job_kind
from sim.objects.kinds.node import Node
from sim.objects.kinds.operators.cursor import Cursor
from sim.objects.kinds.operators.description import Framework
from sim.objects.kinds.operators.replicated import (
    OPERATOR_WORKLOAD_KINDS,
    OperatorWorkload,
    workload_kind,
)
from sim.objects.kinds.pod_group import PodGroup
from sim.objects.kinds.policy import Namespace, PodDisruptionBudget, Service
from sim.objects.kinds.resource_quota import ResourceQuota
from sim.objects.kinds.workloads import WORKLOAD_KINDS
from sim.objects.meta import QUEUE, KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.storage.kinds import STORAGE_KINDS
from sim.objects.validation.unmodelled import effect_of_ignoring

Kind = type[KubeObject]

_CORE: list[Kind] = [Node, Namespace, Service, PodDisruptionBudget, ResourceQuota]
_CORE += [*ADMISSION_KINDS, *STORAGE_KINDS, *WORKLOAD_KINDS]
KINDS = {kind.__name__: kind for kind in _CORE}  # These are Kubernetes' own.

_custom: dict[tuple[str, str], Kind] = {}
_unmodelled_groups: dict[str, str] = {}
_api_versions: dict[str, str] = {}


def register(
    kinds: Iterable[Kind], unmodelled_groups: Mapping[str, str], api_versions: Mapping[str, str]
) -> None:
    """Add custom resources, as a tier's attributes of the same names describe them."""
    _custom.update({(kind.group, kind.__name__): kind for kind in kinds})
    _unmodelled_groups.update(unmodelled_groups)
    _api_versions.update(api_versions)


register([*FRAMEWORK_KINDS, *OPERATOR_WORKLOAD_KINDS, Framework, InstanceType, PriceList], {}, {})
register([PodGroup], {}, {})  # It goes by its API group, since Volcano has a kind of that name.


def modelled_kinds() -> dict[tuple[str, str], Kind]:
    """Return every kind that is read, by its API group and name."""
    return {(kind.group, name): kind for name, kind in KINDS.items()} | _custom


def kind_of(document: Document) -> Kind | None:
    """Return the type that a document is read as. The group counts: not every Job is `batch`'s."""
    kind, group = KINDS.get(document.kind), document.group
    if kind:
        # Groups without a dot are all Kubernetes' own, and kinds have moved between them.
        same_api = group == kind.group or ("." not in group and "." not in kind.group)
        if same_api or not document.data.get("apiVersion"):
            return kind
    return _custom.get((group, document.kind))


def described_kind(document: Document, frameworks: Sequence[Framework]) -> Kind | None:
    """Return the type that a document is read as, given the user's Frameworks.

    A Framework goes before what is known of an operator's kind. Any other custom kind is a job if
    it names a queue.
    """
    known, group, kind = kind_of(document), document.group, document.kind
    if known and not (frameworks and issubclass(known, FrameworkJob | OperatorWorkload)):
        return known
    for spec in (framework.spec for framework in reversed(frameworks)):
        if (spec.group, spec.kind) == (group, kind):
            rule = spec.workload
            return workload_kind(group, kind, rule) if rule else job_kind(group, kind, spec)
    labels = Cursor(document.data).at("metadata.labels").data
    queued = "." in group and kind and isinstance(labels, dict) and QUEUE in labels
    return known or (job_kind(group, kind) if queued else None)


def is_pod(document: Document) -> bool:
    return document.data.get("kind") == "Pod" and document.data.get("apiVersion", "v1") == "v1"


def effect_of_passing_over(document: Document) -> str | None:
    """Say what is lost by not reading an object, or return None if scheduling is unaffected."""
    if version := _api_versions.get(document.kind):
        return f"its apiVersion must be {version}"
    return _unmodelled_groups.get(document.group) or effect_of_ignoring(document)


def has_tier_owner(store: Store, pod: Pod) -> bool:
    """Whether the pod's owner is here, and of a kind that a tier looks after."""
    owner = pod.shape.template.owner
    kind = owner and _custom.get((owner.api_version.rpartition("/")[0], owner.kind))
    return bool(owner and kind and f"{pod.namespace}/{owner.name}" in store.all(kind))

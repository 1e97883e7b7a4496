"""The OpenShift operator's Kueue object, in its first API group and in its current one.

The types are in `pkg/apis/kueueoperator/` of openshift/kueue-operator, and
`pkg/configmap/configmap.go` there turns them into Kueue's configuration.
"""

from __future__ import annotations

import re
from typing import Annotated, Any, ClassVar, Literal, Self

from msgspec import Meta
from msgspec.structs import replace

from sim.objects.decoding import Document, LenientStruct, StrictStruct
from sim.objects.errors import InputError
from sim.objects.kinds.operators.cursor import Cursor
from sim.objects.meta import Count, KubeObject
from sim.objects.names import check_label_key, is_subdomain
from sim.objects.values.duration import SECOND, Duration
from sim.objects.values.selectors import LabelSelector
from sim.tiers.kueue.api import config
from sim.tiers.kueue.api.config import Policy, WaitForPodsReady
from sim.tiers.kueue.api.resources import CAPACITY_SOURCE, NO_RULES, Resources

LEGACY_GROUP = "operator.openshift.io"
_MANAGED = "kueue.openshift.io/managed=true"
_BY_WORKLOAD = "gangScheduling.byWorkload"
_NOT_IN_LEGACY = {"RayService", "TrainJob", "JAXJob", "SparkApplication"}
_KINDS = {kind: kind for kind in config.FRAMEWORKS.values() if kind not in ("Job", "JAXJob")} | {
    "BatchJob": "Job",
    "PytorchJob": "PyTorchJob",
    "AppWrappers": "AppWrapper",
    "JaxJob": "JAXJob",
}
_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class ExternalFramework(StrictStruct, frozen=True):
    group: str
    resource: str
    version: str

    def __post_init__(self) -> None:
        if not is_subdomain(self.group):
            raise ValueError("group: expected a DNS subdomain of at most 253 characters")
        label = "at most 63 lower-case letters, digits and hyphens"
        if not _LABEL.fullmatch(self.resource):
            raise ValueError(f"resource: expected {label}")
        if not (_LABEL.fullmatch(self.version) and self.version[0].isalpha()):
            raise ValueError(f"version: expected {label}, starting with a letter")


class LabelKey(StrictStruct, frozen=True):
    key: str

    def __post_init__(self) -> None:
        check_label_key(self.key, "key")


class Integrations(StrictStruct, frozen=True):
    frameworks: Annotated[tuple[str, ...], Meta(min_length=1, max_length=18)]
    external_frameworks: Annotated[tuple[ExternalFramework, ...], Meta(max_length=32)] = ()
    label_keys_to_copy: Annotated[tuple[LabelKey, ...], Meta(max_length=64)] = ()

    def __post_init__(self) -> None:
        config.check_frameworks(self.frameworks, _KINDS)


class Preemption(StrictStruct, frozen=True):
    preemption_policy: Literal["", "Classical", "FairSharing"] = ""


class WorkloadManagement(StrictStruct, frozen=True):
    label_policy: Literal["", "QueueName", "None"] = ""


class ByWorkload(LenientStruct, frozen=True):
    admission: Literal["", "Sequential", "Parallel"] = ""
    timeout_seconds: Count = 0


class GangScheduling(StrictStruct, frozen=True):
    policy: Literal["", "None", "ByWorkload"] = ""
    by_workload: ByWorkload = ByWorkload()


class Config(StrictStruct, frozen=True):
    integrations: Integrations
    preemption: Preemption = Preemption()
    workload_management: WorkloadManagement = WorkloadManagement()
    gang_scheduling: GangScheduling = GangScheduling()
    resources: Resources = NO_RULES
    admission_fair_sharing: Any = None
    multi_kueue: Any = None


class Spec(LenientStruct, frozen=True):
    config: Config


class Kueue(KubeObject, frozen=True, kw_only=True):
    """The object by which the OpenShift operator configures Kueue."""

    group: ClassVar[str] = "kueue.openshift.io"

    spec: Spec = None  # type: ignore[assignment]
    # `read` lists unknown fields here. The API is growing, so they are not refused.
    unknown: tuple[str, ...] = ()

    @classmethod
    def read(cls, document: Document) -> Self:
        kueue = super().read(document)
        if kueue.name != config.NAME:
            raise InputError(f"{document}: metadata.name: must be {config.NAME}")
        if not kueue.spec:
            raise InputError(f"{document}: spec.config: is missing")
        for at, name in enumerate(kueue.spec.config.integrations.frameworks):
            if cls.group == LEGACY_GROUP and _KINDS[name] in _NOT_IN_LEGACY:
                place = f"spec.config.integrations.frameworks[{at}]"
                raise InputError(f"{document}: {place}: {name} needs apiVersion {Kueue.group}/v1")
        given = Cursor(document.data).at(f"spec.config.{_BY_WORKLOAD}").data or {}
        unknown = sorted(map(str, given.keys() - ByWorkload.__struct_encode_fields__))
        return replace(kueue, unknown=tuple(f"{_BY_WORKLOAD}.{key}" for key in unknown))

    def policy(self) -> Policy:
        given = self.spec.config
        listed, gangs = given.integrations, given.gang_scheduling.by_workload
        fair = given.preemption.preemption_policy == "FairSharing"
        legacy = self.group == LEGACY_GROUP
        pods_ready = WaitForPodsReady(
            timeout=Duration((gangs.timeout_seconds or 1800) * SECOND),
            block_admission=gangs.admission == "Sequential",
        )
        unread = {
            CAPACITY_SOURCE: given.resources.has_capacity_source,
            "admissionFairSharing": given.admission_fair_sharing,
            "multiKueue": given.multi_kueue,
        }
        return Policy(
            kinds=frozenset(_KINDS[name] for name in listed.frameworks),
            external_resources=frozenset((e.group, e.resource) for e in listed.external_frameworks),
            labels_to_copy=tuple(each.key for each in listed.label_keys_to_copy),
            manages_unlabelled=given.workload_management.label_policy == "None",
            namespaces=Policy.namespaces if legacy else LabelSelector.from_text(_MANAGED),
            namespace_rule=Policy.namespace_rule if legacy else f"its Namespace needs {_MANAGED}",
            strategies=(config.FINAL_SHARE, config.INITIAL_SHARE) if fair else (),
            pods_ready=pods_ready if given.gang_scheduling.policy == "ByWorkload" else None,
            resources=given.resources,
            unmodelled=(*filter(unread.get, unread), *self.unknown),
        )


class LegacyKueue(Kueue, frozen=True):
    """The same object in the API group in which it was first published."""

    group: ClassVar[str] = LEGACY_GROUP


LegacyKueue.__name__ = Kueue.__name__  # Kinds are looked up by group and name.

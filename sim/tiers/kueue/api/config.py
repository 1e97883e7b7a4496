"""Kueue's own Configuration, and the Policy to which every kind of configuration is reduced."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import msgspec

from sim.objects.decoding import Document, StrictStruct, suggestion
from sim.objects.errors import InputError
from sim.objects.meta import Count, KubeObject, ObjectMeta
from sim.objects.names import check_label_key
from sim.objects.values.duration import MINUTE, Duration
from sim.objects.values.selectors import LabelSelector
from sim.tiers.kueue.api.resources import CAPACITY_SOURCE, NO_RULES, Resources

# This maps Kueue's name for each framework to its kind.
FRAMEWORKS = {
    "batch/job": "Job",
    "ray.io/rayjob": "RayJob",
    "ray.io/raycluster": "RayCluster",
    "ray.io/rayservice": "RayService",
    "jobset.x-k8s.io/jobset": "JobSet",
    "kubeflow.org/mpijob": "MPIJob",
    "kubeflow.org/paddlejob": "PaddleJob",
    "kubeflow.org/pytorchjob": "PyTorchJob",
    "kubeflow.org/tfjob": "TFJob",
    "kubeflow.org/xgboostjob": "XGBoostJob",
    "kubeflow.org/jaxjob": "JAXJob",
    "trainer.kubeflow.org/trainjob": "TrainJob",
    "sparkoperator.k8s.io/sparkapplication": "SparkApplication",
    "workload.codeflare.dev/appwrapper": "AppWrapper",
    "pod": "Pod",
    "deployment": "Deployment",
    "statefulset": "StatefulSet",
    "leaderworkerset.x-k8s.io/leaderworkerset": "LeaderWorkerSet",
}
# The Configuration that Kueue's manifests and Helm chart install lists these kinds.
_STOCK_KINDS = frozenset(FRAMEWORKS.values()) - {"SparkApplication"}
FINAL_SHARE, INITIAL_SHARE = "LessThanOrEqualToFinalShare", "LessThanInitialShare"
NAME = "cluster"  # There is one configuration, whatever its kind.
_NOT_SYSTEM = LabelSelector.from_text(
    "kubernetes.io/metadata.name notin (kube-system,kueue-system)"
)
_SELECTOR_RULE = "see managedJobsNamespaceSelector"
_EXTERNAL = re.compile(r"[^.]+\.[^.]+\..+")


def check_frameworks(names: tuple[str, ...], known: dict[str, str]) -> None:
    """Raise ValueError if a framework is unknown or is listed twice."""
    seen = set()
    for at, name in enumerate(names):
        if name not in known:
            hint = suggestion(name, known) or f"; there are {', '.join(known)}"
            raise ValueError(f"frameworks[{at}]: unknown framework {name[:60]}{hint}")
        if known[name] in seen:
            raise ValueError(f"frameworks[{at}]: {name} is there twice")
        seen.add(known[name])


class Requeuing(StrictStruct, frozen=True):
    timestamp: Literal["Eviction", "Creation"] = "Eviction"
    backoff_limit_count: Count | None = None
    backoff_base_seconds: Count = 60
    backoff_max_seconds: Count = 3600


class WaitForPodsReady(StrictStruct, frozen=True):
    enable: bool | None = None  # This field comes from v1beta1.
    timeout: Duration | None = None
    recovery_timeout: Duration | None = None
    block_admission: bool | None = None
    requeuing_strategy: Requeuing = Requeuing()

    def __post_init__(self) -> None:
        if self.timeout == 0:
            raise ValueError("timeout: must be above 0")


_READY_BY_DEFAULT = WaitForPodsReady(timeout=Duration(30 * MINUTE))


@dataclass(frozen=True)
class Policy:
    """The settings that the simulation uses, with those of a stock install as defaults."""

    kinds: frozenset[str] = _STOCK_KINDS
    external_kinds: frozenset[tuple[str, str]] = frozenset()  # Each is a group and a kind.
    # Each is a group and a resource's plural name.
    external_resources: frozenset[tuple[str, str]] = frozenset()
    labels_to_copy: tuple[str, ...] = ()
    manages_unlabelled: bool = False
    namespaces: LabelSelector = _NOT_SYSTEM
    strategies: tuple[str, ...] = ()  # Fair sharing is off if it has no preemption strategies.
    pods_ready: WaitForPodsReady | None = _READY_BY_DEFAULT
    namespace_rule: str = "kube-system and kueue-system are left out"
    resources: Resources = NO_RULES
    unmodelled: tuple[str, ...] = ()

    def lists(self, group: str, kind: str) -> bool:
        """Return whether this kind is among the built-in or external frameworks."""
        if kind in self.kinds or (group, kind) in self.external_kinds:
            return True
        word = kind.lower()
        plurals = (word, f"{word}s", f"{word}es", f"{word[:-1]}ies")
        return any((group, each) in self.external_resources for each in plurals)


class Integrations(StrictStruct, frozen=True):
    frameworks: tuple[str, ...] = ("batch/job",)
    external_frameworks: tuple[str, ...] = ()
    label_keys_to_copy: tuple[str, ...] = ()
    pod_options: Any = None

    def __post_init__(self) -> None:
        check_frameworks(self.frameworks, FRAMEWORKS)
        for at, text in enumerate(self.external_frameworks):
            if not _EXTERNAL.fullmatch(text):
                raise ValueError(f"externalFrameworks[{at}]: expected Kind.version.group")
        for at, key in enumerate(self.label_keys_to_copy):
            check_label_key(key, f"labelKeysToCopy[{at}]")


class FairSharingConfig(StrictStruct, frozen=True):
    enable: bool | None = None  # This field comes from v1beta1.
    preemption_strategies: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        allowed = [(FINAL_SHARE,), (INITIAL_SHARE,), (FINAL_SHARE, INITIAL_SHARE), ()]
        if self.preemption_strategies not in allowed:
            text = f"expected {FINAL_SHARE}, {INITIAL_SHARE}, or both in that order"
            raise ValueError(f"preemptionStrategies: {text}")


class Configuration(KubeObject, frozen=True):
    """The configuration file of Kueue's controller manager."""

    group: ClassVar[str] = "config.kueue.x-k8s.io"

    api_version: str = ""
    integrations: Integrations = Integrations()
    manage_jobs_without_queue_name: bool = False
    managed_jobs_namespace_selector: LabelSelector | None = None
    fair_sharing: FairSharingConfig | None = None
    wait_for_pods_ready: WaitForPodsReady | None = None
    admission_fair_sharing: Any = None
    multi_kueue: Any = None
    resources: Resources = NO_RULES
    feature_gates: Any = None

    def __post_init__(self) -> None:
        if self.fair_sharing and not (self._is_v1beta1 or self.fair_sharing.preemption_strategies):
            raise ValueError("fairSharing.preemptionStrategies: is missing")

    @classmethod
    def read(cls, document: Document) -> Self:
        for key in sorted(map(str, document.data.keys() - cls.__struct_encode_fields__)):
            # Other fields are about Kueue's own process, and each version has more of them.
            if close := suggestion(key, cls.__struct_encode_fields__):
                raise InputError(f"{document}: unknown field `{key}`{close}")
        return msgspec.structs.replace(super().read(document), metadata=ObjectMeta(NAME))

    @property
    def _is_v1beta1(self) -> bool:
        return self.api_version.endswith("/v1beta1")

    def policy(self) -> Policy:
        given, fair = self.integrations, self.fair_sharing
        strategies: tuple[str, ...] = ()
        if fair and (fair.enable if self._is_v1beta1 else fair.enable is not False):
            strategies = fair.preemption_strategies or (FINAL_SHARE, INITIAL_SHARE)
        external = (text.split(".", 2) for text in given.external_frameworks)
        unread = {
            "admissionFairSharing": self.admission_fair_sharing,
            "multiKueue": self.multi_kueue,
            CAPACITY_SOURCE: self.resources.has_capacity_source,
            "featureGates": self.feature_gates,
            "integrations.podOptions": given.pod_options,
        }
        selector = self.managed_jobs_namespace_selector
        return Policy(
            kinds=frozenset(FRAMEWORKS[name] for name in given.frameworks),
            external_kinds=frozenset((group, kind) for kind, _, group in external),
            labels_to_copy=given.label_keys_to_copy,
            manages_unlabelled=self.manage_jobs_without_queue_name,
            namespaces=Policy.namespaces if selector is None else selector,
            namespace_rule=Policy.namespace_rule if selector is None else _SELECTOR_RULE,
            strategies=strategies,
            pods_ready=self._pods_ready(),
            resources=self.resources,
            unmodelled=tuple(filter(unread.get, unread)),
        )

    def _pods_ready(self) -> WaitForPodsReady | None:
        """Return waitForPodsReady with the defaults of this API version, or None if it is off."""
        given, replace = self.wait_for_pods_ready, msgspec.structs.replace
        if not self._is_v1beta1:
            given = given or _READY_BY_DEFAULT
            timeout = given.timeout or _READY_BY_DEFAULT.timeout
            return None if given.enable is False else replace(given, timeout=timeout)
        if not (given and given.enable):
            return None
        return replace(
            given,
            timeout=given.timeout or Duration(5 * MINUTE),
            recovery_timeout=given.recovery_timeout or Duration(0),
            block_admission=given.block_admission is not False,
        )

"""The DeschedulerPolicy, and the simulator's own object for the interval between passes."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

import msgspec

from sim.objects.admission import SYSTEM_CLASSES
from sim.objects.decoding import Document, LenientStruct, StrictStruct, decode, suggestion
from sim.objects.errors import InputError
from sim.objects.kinds.policy import PriorityClass
from sim.objects.meta import Count, Find, Int32, KubeObject, ObjectMeta
from sim.objects.validation.strict import check_fields
from sim.objects.values.duration import SECOND, Duration
from sim.objects.values.selectors import LabelSelector

API_VERSION = "descheduler/v1alpha2"
EVICTOR = "DefaultEvictor"
SPREAD, DUPLICATES = "RemovePodsViolatingTopologySpreadConstraint", "RemoveDuplicates"
LOW, HIGH = "LowNodeUtilization", "HighNodeUtilization"
TAINTS, NODE_AFFINITY = "RemovePodsViolatingNodeTaints", "RemovePodsViolatingNodeAffinity"
ANTI_AFFINITY, LIFETIME = "RemovePodsViolatingInterPodAntiAffinity", "PodLifeTime"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

_BALANCE = (SPREAD, DUPLICATES, LOW, HIGH)
_SCOPE = "namespaces labelSelector"
_UTILIZATION = "thresholds numberOfNodes evictableNamespaces"
_SWITCHES = (
    "evictLocalStoragePods evictDaemonSetPods evictSystemCriticalPods evictFailedBarePods "
    "ignorePvcPods ignorePodsWithoutPDB"
)
_ARGUMENTS = {
    EVICTOR: "nodeSelector labelSelector namespaceLabelSelector priorityThreshold nodeFit "
    f"minReplicas minPodAge noEvictionPolicy podProtections {_SWITCHES}",
    SPREAD: f"{_SCOPE} constraints topologyBalanceNodeFit",
    DUPLICATES: "namespaces excludeOwnerKinds",
    LOW: f"{_UTILIZATION} targetThresholds useDeviationThresholds metricsUtilization "
    "evictionLimits",
    HIGH: f"{_UTILIZATION} evictionModes",
    TAINTS: f"{_SCOPE} includePreferNoSchedule excludedTaints includedTaints",
    NODE_AFFINITY: f"{_SCOPE} nodeAffinityType",
    ANTI_AFFINITY: _SCOPE,
    LIFETIME: f"{_SCOPE} maxPodLifeTimeSeconds ownerKinds states conditions exitCodes "
    "includingInitContainers includingEphemeralContainers",
    "RemovePodsHavingTooManyRestarts": f"{_SCOPE} podRestartThreshold includingInitContainers "
    "states",
    "RemoveFailedPods": f"{_SCOPE} excludeOwnerKinds minPodLifetimeSeconds reasons exitCodes "
    "includingInitContainers",
}

Percent = Annotated[float, msgspec.Meta(ge=0, le=100)]
DefaultProtection = Literal[
    "PodsWithLocalStorage", "DaemonSetPods", "SystemCriticalPods", "FailedBarePods"
]
ExtraProtection = Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"]
AffinityType = Literal[
    "requiredDuringSchedulingIgnoredDuringExecution",
    "preferredDuringSchedulingIgnoredDuringExecution",
]


def _check_name(name: str) -> None:
    if name not in _ARGUMENTS:
        raise ValueError(f"unknown plugin {name[:80]}{suggestion(name[:80], _ARGUMENTS)}")


def _check_selector(text: str) -> None:
    try:
        LabelSelector.from_text(text)
    except ValueError as error:
        raise ValueError(f"nodeSelector: {error}") from None


class Names(StrictStruct, frozen=True):
    """Either the only names that count, or those that do not."""

    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.include and self.exclude:
            raise ValueError("give include or exclude, not both")

    def allow(self, name: str) -> bool:
        return name in self.include if self.include else name not in self.exclude


class PriorityThreshold(StrictStruct, frozen=True):
    value: Int32 | None = None
    name: str = ""

    def __post_init__(self) -> None:
        if self.name and self.value is not None:
            raise ValueError("give a name or a value, not both")

    def resolved(self, find: Find) -> int:
        """Return the priority. Raise ValueError if it names a class that does not exist."""
        if self.value is not None:
            return self.value
        name = self.name or "system-cluster-critical"
        if not (found := find(PriorityClass, name) or SYSTEM_CLASSES.get(name)):
            raise ValueError(f"priorityThreshold: there is no PriorityClass {name}")
        return found.value


class StorageClassName(StrictStruct, frozen=True):
    name: str


class ClaimProtection(StrictStruct, frozen=True):
    protected_storage_classes: tuple[StorageClassName, ...] = ()


class ProtectionConfig(StrictStruct, frozen=True):
    claims: ClaimProtection = msgspec.field(default=ClaimProtection(), name="PodsWithPVC")


class PodProtections(StrictStruct, frozen=True):
    default_disabled: tuple[DefaultProtection, ...] = ()
    extra_enabled: tuple[ExtraProtection, ...] = ()
    config: ProtectionConfig = ProtectionConfig()


class EvictionLimits(StrictStruct, frozen=True):
    node: Count | None = None


class Unread(LenientStruct, frozen=True):
    """A mapping of which only the presence matters."""


class Args(LenientStruct, frozen=True):
    """The arguments of all plugins. `_ARGUMENTS` says which of them each one takes."""

    namespaces: Names = Names()
    label_selector: LabelSelector | None = None

    node_selector: str = ""
    namespace_label_selector: LabelSelector | None = None
    priority_threshold: PriorityThreshold = PriorityThreshold()
    node_fit: bool = False
    min_replicas: Count = 0
    min_pod_age: Duration | None = None
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = ""
    pod_protections: PodProtections = PodProtections()
    evict_local_storage_pods: bool = False
    evict_daemon_set_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = msgspec.field(default=False, name="ignorePodsWithoutPDB")

    constraints: tuple[Literal["DoNotSchedule", "ScheduleAnyway"], ...] = ()
    topology_balance_node_fit: bool = True
    exclude_owner_kinds: tuple[str, ...] = ()

    thresholds: dict[str, Percent] = {}  # noqa: RUF012 - msgspec copies it
    target_thresholds: dict[str, Percent] = {}  # noqa: RUF012
    use_deviation_thresholds: bool = False
    number_of_nodes: Count = 0
    evictable_namespaces: Names = Names()
    eviction_limits: EvictionLimits = EvictionLimits()
    eviction_modes: tuple[Literal["OnlyThresholdingResources"], ...] = ()
    metrics_utilization: Unread | None = None

    include_prefer_no_schedule: bool = False
    excluded_taints: tuple[str, ...] = ()
    included_taints: tuple[str, ...] = ()
    node_affinity_type: tuple[AffinityType, ...] = ()

    max_pod_life_time_seconds: Count | None = None
    owner_kinds: Names = Names()
    states: tuple[str, ...] = ()
    conditions: tuple[Unread, ...] = ()
    exit_codes: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        _check_selector(self.node_selector)
        given = self.pod_protections
        if (given.default_disabled or given.extra_enabled) and self._switched:
            raise ValueError("podProtections: cannot be mixed with switches such as ignorePvcPods")
        if self.included_taints and self.excluded_taints:
            raise ValueError("give includedTaints or excludedTaints, not both")
        if self.evictable_namespaces.include:
            raise ValueError("evictableNamespaces: takes only exclude")

    @property
    def protections(self) -> set[str]:
        """The names of the protections that are in force."""
        given, usual = self.pod_protections, {*get_args(DefaultProtection)}
        return usual ^ {*given.default_disabled, *given.extra_enabled, *self._switched}

    @property
    def _switched(self) -> list[str]:
        switches = {
            "PodsWithLocalStorage": self.evict_local_storage_pods,
            "DaemonSetPods": self.evict_daemon_set_pods,
            "SystemCriticalPods": self.evict_system_critical_pods,
            "FailedBarePods": self.evict_failed_bare_pods,
            "PodsWithPVC": self.ignore_pvc_pods,
            "PodsWithoutPDB": self.ignore_pods_without_pdb,
        }
        return [name for name, is_set in switches.items() if is_set]


class Plugin(StrictStruct, frozen=True):
    """An entry of `pluginConfig`."""

    name: str
    args: Args = Args()

    def __post_init__(self) -> None:
        name, args = self.name, self.args
        _check_name(name)
        low, target = args.thresholds, args.target_thresholds
        if name in (LOW, HIGH) and not low:
            raise ValueError("args.thresholds: is missing")
        if name == LOW and low.keys() != target.keys():
            raise ValueError("args.targetThresholds: must name the same resources as thresholds")
        if name == LOW and not args.use_deviation_thresholds:
            for resource in (each for each in low if low[each] > target[each]):
                raise ValueError(f"args.thresholds: {resource} is above its targetThresholds")
        if name == NODE_AFFINITY and not args.node_affinity_type:
            raise ValueError("args.nodeAffinityType: is missing")
        narrowed = args.states or args.conditions or args.exit_codes
        if name == LIFETIME and args.max_pod_life_time_seconds is None and not narrowed:
            raise ValueError("args.maxPodLifeTimeSeconds: is missing")


class PluginSet(StrictStruct, frozen=True):
    enabled: tuple[str, ...] = ()
    disabled: tuple[str, ...] = ()  # The real program does not read this either.


class Plugins(LenientStruct, frozen=True):
    deschedule: PluginSet = PluginSet()
    balance: PluginSet = PluginSet()


class Profile(StrictStruct, frozen=True):
    name: str = ""
    plugin_config: tuple[Plugin, ...] = ()
    plugins: Plugins = Plugins()

    def __post_init__(self) -> None:
        for heading in ("deschedule", "balance"):
            for name in getattr(self.plugins, heading).enabled:
                _check_name(name)
                if name == EVICTOR or (name in _BALANCE) != (heading == "balance"):
                    raise ValueError(f"plugins.{heading}: {name} is not a {heading} strategy")
                if all(each.name != name for each in self.plugin_config):
                    raise ValueError(f"pluginConfig: {name} is enabled, so it needs an entry")

    def args(self, name: str) -> Args:
        return next((each.args for each in self.plugin_config if each.name == name), Args())


class DeschedulerPolicy(KubeObject, frozen=True):
    """The descheduler's configuration file. One from a ConfigMap has the name of that."""

    group: ClassVar[str] = "descheduler"
    namespaced: ClassVar[bool] = True
    warn_unknown_fields: ClassVar[bool] = True

    profiles: tuple[Profile, ...] = ()
    node_selector: str = ""
    max_no_of_pods_to_evict_total: Count | None = None
    max_no_of_pods_to_evict_per_node: Count | None = None
    max_no_of_pods_to_evict_per_namespace: Count | None = None
    grace_period_seconds: Count | None = None
    problem: str = ""  # This says why a dump's policy cannot be read. It is no field of the file.

    def __post_init__(self) -> None:
        _check_selector(self.node_selector)

    @classmethod
    def read(cls, document: Document) -> Self:
        """Decode a policy. One in a dump may be of any release, so it never refuses the dump."""
        data = document.data
        try:
            if data["apiVersion"] != API_VERSION:
                raise InputError(f"{document}: apiVersion: must be {API_VERSION}")
            check_fields(data, cls, document)
            policy = super().read(document)
            _check_argument_names(data, document)
        except InputError as error:
            meta = decode(data.get("metadata"), ObjectMeta, document, "metadata")
            if not meta.dumped:
                raise
            return cls(metadata=meta, problem=str(error).removeprefix(f"{document}: "))
        return policy

    def check(self, find: Find) -> None:
        if not self.metadata.dumped:
            for profile in self.profiles:
                profile.args(EVICTOR).priority_threshold.resolved(find)


class DeschedulerSpec(StrictStruct, frozen=True):
    interval: Duration

    def __post_init__(self) -> None:
        if self.interval < SECOND:
            raise ValueError("interval: must be at least 1s")


class Descheduler(KubeObject, frozen=True, kw_only=True):
    """The time between passes, which the real program takes from a flag or a CronJob."""

    group: ClassVar[str] = "schedsim.io"
    spec: DeschedulerSpec


def _check_argument_names(data: dict[str, Any], where: Document) -> None:
    """Refuse an argument that its plugin does not take. The policy is known to be well formed."""
    for number, profile in enumerate(data.get("profiles") or ()):
        for plugin in filter(None, (profile or {}).get("pluginConfig") or ()):
            known = _ARGUMENTS[plugin["name"]].split()
            for key in map(str, plugin.get("args") or ()):
                if key not in (*known, "apiVersion", "kind"):
                    hint = suggestion(key, known) or f" (it takes {', '.join(known)})"
                    place = f"profiles[{number}].pluginConfig: {plugin['name']}"
                    raise InputError(f"{where}: {place}: unknown argument {key[:80]}{hint}")

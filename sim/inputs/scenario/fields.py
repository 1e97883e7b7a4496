"""Defines the fields of a scenario, version 1. A field that is here never changes its meaning.

docs/scenarios.md describes each field for users.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Annotated, Any, Literal

import msgspec

from sim.engine.api.kinds import kind_of
from sim.engine.limits import MAX_LOAD, MAX_NODES, MAX_REPLICAS
from sim.inputs.scenario import mig
from sim.inputs.scenario.request_rules import RequestRules
from sim.inputs.scenario.row_options import MOST_DEVICES
from sim.inputs.scenario.values import Name, Price, Rate
from sim.objects.decoding import NO_LABELS, Document, Labels, StrictStruct, suggestion
from sim.objects.errors import InputError
from sim.objects.meta import Count, Int32
from sim.objects.validation.strict import strict
from sim.objects.values.duration import HOUR, Duration
from sim.objects.values.quantity import NO_RESOURCES, ResourceList

API_VERSION = "schedsim.io/v1"

Positive = Annotated[float, msgspec.Meta(gt=0, le=MAX_LOAD)]
Factor = Annotated[float, msgspec.Meta(ge=0, le=MAX_LOAD)]
AtLeastOne = Annotated[int, msgspec.Meta(ge=1, lt=2**31)]
ClusterName = Annotated[str, msgspec.Meta(pattern=r"^([A-Za-z0-9][A-Za-z0-9._-]{0,252})?$")]
Manifest = str | dict[str, Any]  # A manifest is a path, or the object itself.
Patches = dict[str, dict[str, Any] | None]


PerNode = Annotated[int, msgspec.Meta(ge=1, le=128)]
PerClaim = Annotated[int, msgspec.Meta(ge=0, le=MOST_DEVICES)]
PerDevice = Annotated[int, msgspec.Meta(ge=1, le=16)]
LevelName = Annotated[str, msgspec.Meta(pattern=r"^[a-z][a-z0-9-]{0,30}$")]
Within = str | dict[str, AtLeastOne]  # It is a level, or the most pods for each of several.
Sharing = Literal["none", "borrow", "reclaim", "fair"]


class DevicesSpec(StrictStruct, frozen=True):
    """The DRA devices of one driver that each node of a pool has."""

    count: PerNode
    attributes: dict[str, bool | int | str] = {}  # noqa: RUF012 - msgspec copies it
    capacity: ResourceList = NO_RESOURCES
    partitions: dict[str, PerDevice] | tuple[str, ...] | None = None
    model: str = ""

    def __post_init__(self) -> None:
        if not self.model:
            if self.partitions and isinstance(self.partitions, tuple):
                raise ValueError("partitions: give how many of each fit, or name the `model`")
            return
        profiles = mig.profiles_of(self.model)
        for name in self.partitions or ():
            if name not in profiles:
                raise ValueError(f"partitions: {self.model} has {', '.join(profiles)}, not {name}")
            fitting = len(profiles[name].starts)
            if isinstance(self.partitions, dict) and self.partitions[name] != fitting:
                raise ValueError(f"partitions: {fitting} of {name} fit in one {self.model}")


class QueueSpec(StrictStruct, frozen=True):
    """An entry of `queues`. A scenario writes the quota's resources beside the other fields."""

    quota: ResourceList = NO_RESOURCES
    weight: Annotated[float, msgspec.Meta(gt=0, le=1000)] = 1.0
    cohort: str = "all"


class Autoscale(StrictStruct, frozen=True, kw_only=True):
    """The least and the most nodes between which Cluster Autoscaler keeps a pool."""

    min: Count = 0
    max: Count

    def __post_init__(self) -> None:
        if self.min > self.max:
            raise ValueError("min: is above max")
        if self.max > MAX_NODES:
            raise ValueError(f"max: {self.max:,} is more than the limit of {MAX_NODES:,}")


class PoolSpec(StrictStruct, frozen=True):
    """An entry of `pools`. It describes new nodes with `allocatable`, or picks existing ones."""

    nodes: Count | None = None
    zones: tuple[Name, ...] = ()
    allocatable: ResourceList = NO_RESOURCES
    labels: Labels = NO_LABELS
    taints: tuple[Manifest, ...] = ()
    devices: dict[str, PerNode | DevicesSpec] = {}  # noqa: RUF012
    topology: dict[LevelName, AtLeastOne] = {}  # noqa: RUF012
    type: str = ""  # All the pool's nodes become of this type of the catalog.
    price: Price | None = None
    autoscale: Autoscale | bool | None = None  # `false` keeps a dump's autoscalers off the pool.
    selector: str | None = None
    cluster: ClusterName = ""

    def __post_init__(self) -> None:
        if (self.nodes or 0) > MAX_NODES:
            raise ValueError(f"nodes: {self.nodes:,} is more than the limit of {MAX_NODES:,}")
        if self.autoscale is True:
            raise ValueError("autoscale: give its limits, such as {min: 3, max: 60}, or false")
        if self.selector is not None and self.allocatable:
            raise ValueError("selector picks nodes from the files, so it takes no allocatable")
        if self.describes_nodes and (
            self.selector is not None or not (self.allocatable or self.type)
        ):
            raise ValueError(
                "labels, taints, devices and topology are for new nodes, which need allocatable"
                " or a type, and no selector"
            )
        for small, large in pairwise(sorted(self.topology, key=self.topology.__getitem__)):
            if self.topology[large] % self.topology[small]:
                raise ValueError(
                    f"topology: a {large} of {self.topology[large]} nodes cannot be divided into"
                    f" a {small} for every {self.topology[small]}; each number counts nodes"
                )

    @property
    def describes_nodes(self) -> bool:
        return bool(self.labels or self.taints or self.devices or self.topology)

    @property
    def drivers(self) -> dict[str, DevicesSpec]:
        """The pool's devices by driver, with a bare count spelt out as a DevicesSpec."""
        return {
            driver: DevicesSpec(given) if isinstance(given, int) else given
            for driver, given in self.devices.items()
        }


class Daily(StrictStruct, frozen=True):
    """A daily cycle in arrivals or traffic: a cosine that is highest at the time of day `peak`."""

    peak: Duration = Duration(14 * HOUR)
    amplitude: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.5


class TrafficSpec(StrictStruct, frozen=True):
    """The long form of an entry of `traffic`: a curve, its size, and the workloads it is for."""

    factor: Factor = 1.0
    daily: Daily | None = None
    steps: dict[str, Factor] = {}  # noqa: RUF012
    file: str = ""
    column: str = ""
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["dayFirst", "monthFirst"] | None = None
    selector: str = ""
    workloads: str | tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if sum(map(bool, (self.daily, self.steps, self.file))) > 1:
            raise ValueError("give only one of daily, steps and file; a list multiplies several")
        if not self.file and (self.column or self.sheet or self.decimal or self.dates):
            raise ValueError("column, sheet, decimal and dates go with file")


class ArrivalSpec(StrictStruct, frozen=True):
    """When a workload's jobs arrive: at a Poisson `rate`, `every` so often, or in one `burst`."""

    rate: Rate | None = None
    every: Duration | None = None
    burst: AtLeastOne | None = None
    daily: Daily | None = None
    start: Duration = Duration(0)
    end: Duration | None = None
    count: Count | None = None

    def __post_init__(self) -> None:
        if self.rate is not None and self.every is not None:
            raise ValueError("give rate or every, not both")
        if self.rate is None and self.every is None and self.burst is None:
            raise ValueError("give a rate, every or burst")
        if self.every == 0:
            raise ValueError("every: must be more than 0")
        if self.daily and self.rate is None:
            raise ValueError("daily: needs a rate")
        if self.end is not None and self.end <= self.start:
            raise ValueError("end: must be after start")


class SpreadSpec(StrictStruct, frozen=True):
    """The short form of a topology spread constraint over a workload's own pods."""

    by: str
    max_skew: AtLeastOne = 1
    hard: bool = True
    match_label_keys: tuple[str, ...] = ()


class WorkloadSpec(StrictStruct, frozen=True):
    """An entry of `workloads`. It makes a Deployment with `replicas`, or jobs with `arrivals`.

    The fields of type Any have several spellings, which `read_workload` tells apart.
    """

    replicas: Count | None = None
    arrivals: Any = None
    run_time: Any = None
    pods: Any = None
    all_at_once: bool | None = None
    gang: bool = False
    queue: str = ""
    template: Manifest | None = None
    requests: dict[str, Any] = {}  # noqa: RUF012
    devices: dict[str, Any] = {}  # noqa: RUF012
    within: Within = ""
    priority: Int32 | str | None = None
    namespace: str = ""
    labels: Labels = NO_LABELS
    node_selector: Labels = NO_LABELS
    tolerations: tuple[Manifest, ...] = ()
    spread: Any = None
    cluster: ClusterName = ""

    def __post_init__(self) -> None:
        if (self.replicas is None) == (self.arrivals is None):
            raise ValueError("give either replicas or arrivals")
        if (self.replicas or 0) > MAX_REPLICAS:
            limit = f"the limit of {MAX_REPLICAS:,}"
            raise ValueError(f"replicas: {self.replicas:,} is more than {limit}")
        job_fields = (self.run_time, self.pods, self.all_at_once, self.gang or None)
        if self.replicas is not None and any(value is not None for value in job_fields):
            raise ValueError(
                "runTime, pods, allAtOnce and gang go with arrivals, not with replicas"
            )
        if self.replicas is not None and self.within:
            raise ValueError("within keeps a job's pods together, so it goes with arrivals")


class Fill(StrictStruct, frozen=True):
    """Asks for rows to be drawn until they request the share `to` of the resource `of`."""

    to: Positive
    of: str


class TraceSpec(StrictStruct, frozen=True):
    """An entry of `traces`, or the options of `sim.read`: how to read a table and replay it."""

    file: str = ""
    columns: dict[str, str | None] = {}  # noqa: RUF012
    where: str | tuple[str, ...] = ()
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    dates: Literal["dayFirst", "monthFirst"] | None = None
    requests_per: Literal["pod", "job"] = "pod"
    template: Manifest | None = None
    templates: dict[str, Manifest] = {}  # noqa: RUF012
    all_at_once: bool | None = None
    gang: bool = False
    devices: dict[str, PerClaim] = {}  # noqa: RUF012
    within: Within = ""
    replaces: str | tuple[str, ...] = ()
    start: Duration | None = None
    compress: Positive = 1.0
    resample_days: Annotated[int, msgspec.Meta(ge=1, le=36_500)] | None = None
    fill: Fill | None = None
    cluster: ClusterName = ""

    def __post_init__(self) -> None:
        if self.fill and (self.compress != 1 or self.resample_days):
            raise ValueError("fill ignores the table's times, so it takes no compress or resample")


class NodesSpec(StrictStruct, frozen=True):
    """The long form of the nodes that an event acts on."""

    selector: str = ""
    names: tuple[str, ...] = ()
    pool: str = ""
    zone: Name | None = None
    count: Count | None = None
    order: Literal["name", "oldest", "largest", "random"] | None = None
    each: str = ""
    cluster: ClusterName = ""


class RandomFailuresSpec(StrictStruct, frozen=True):
    """The value of a `randomFailures` event: which nodes fail, and how often each one does."""

    rate: Rate
    selector: str = ""
    pool: str = ""
    zone: Name | None = None
    end: Duration | None = None
    cluster: ClusterName = ""


class UpgradeSpec(StrictStruct, frozen=True):
    """The value of an `upgrade` event: which nodes are replaced, and how many at a time."""

    selector: str = ""
    pool: str = ""
    zone: Name | None = None
    cluster: ClusterName = ""
    surge: Count = 1
    max_unavailable: Count = 0
    timeout: Duration | None = None

    def __post_init__(self) -> None:
        if not (self.surge or self.max_unavailable):
            raise ValueError("surge and maxUnavailable cannot both be 0")


Nodes = str | tuple[str, ...] | NodesSpec


class EventSpec(StrictStruct, frozen=True):
    """An entry of `events`. The fields after `at` and `for` are actions. Exactly one is set."""

    at: Any = 0
    length: Duration | None = msgspec.field(default=None, name="for")
    apply: Any = None
    delete: Any = None
    patch: dict[str, dict[str, Any]] | None = None
    restart: str | tuple[str, ...] | None = None
    scale: dict[str, Count] | None = None
    add_nodes: dict[str, Count] | None = None
    cordon: Nodes | None = None
    uncordon: Nodes | None = None
    drain: Nodes | None = None
    fail: Nodes | None = None
    recover: Nodes | None = None
    random_failures: RandomFailuresSpec | None = None
    upgrade: UpgradeSpec | None = None

    def __post_init__(self) -> None:
        if len(self.actions) != 1:
            raise ValueError(f"give exactly one of {', '.join(self.__struct_encode_fields__[2:])}")

    @property
    def actions(self) -> list[str]:
        """The names of the action fields that are set."""
        return [name for name in self.__struct_fields__[2:] if getattr(self, name) is not None]


class Scenario(StrictStruct, frozen=True):
    """The top level of a scenario.

    Pools, workloads, queues and settings are not decoded yet, since a variant may give part of one.
    """

    api_version: str = API_VERSION
    kind: Literal["Scenario"] = "Scenario"
    metadata: dict[str, Any] | None = None
    description: str = ""
    files: str | tuple[str, ...] = ()
    # This gives each member cluster's own files.
    clusters: dict[ClusterName, str | tuple[str, ...]] | None = None
    patch: Patches | None = None
    nodes: Literal["unlimited"] | None = None
    pools: dict[str, Any] | None = None
    workloads: dict[str, Any] | None = None
    queues: dict[str, Any] | None = None
    sharing: Sharing | None = None
    scale_quotas: Positive | dict[str, Positive] | None = None
    traces: tuple[str | TraceSpec, ...] | None = None
    events: tuple[EventSpec, ...] | None = None
    settings: dict[str, Any] | None = None
    until: Duration | None = None
    warm_up: Duration | None = None
    load: Positive | None = None
    traffic: Any = None
    repack: bool | None = None
    requests_from_use: RequestRules | None = None
    require: str | tuple[str, ...] | None = None
    variants: dict[str, Any] | None = None
    plugins: str | tuple[str, ...] = ()


# A mapping without a kind is taken for a scenario if it has one of these, even misspelt.
_DISTINCTIVE_FIELDS = [name for name in Scenario.__struct_encode_fields__[4:] if name != "nodes"]


def is_scenario(data: dict[str, Any]) -> bool:
    """Tell whether a mapping is a scenario, by its apiVersion and kind or else by its fields."""
    group = str(data.get("apiVersion") or "").partition("/")[0]
    if group or "kind" in data:
        ours = group == "schedsim.io" and data.get("kind") != "SkuCapacity"
        return ours or (not group and data.get("kind") == "Scenario")
    if isinstance(data.get("nodes"), str | int):  # Other tools' exports have a list there.
        return True
    return "spec" not in data and any(suggestion(str(key), _DISTINCTIVE_FIELDS) for key in data)


def holds_scenario(document: Document) -> bool:
    """Tell whether a document is a scenario, and not a Kubernetes object or a Framework."""
    data = document.data
    return data["kind"] not in ("Pod", "Node") and is_scenario(data) and not kind_of(document)


def decode_scenario(data: Any, source: str, field: str = "") -> Scenario:
    """Decode a scenario, or the variant at `field` in one. A null counts as an absent field."""
    where = f"{source}: {field}." if field else f"{source}: "
    if isinstance(data, dict):
        if data.get("apiVersion", API_VERSION) != API_VERSION:
            raise InputError(f"{where}apiVersion: this version of schedsim reads {API_VERSION}")
        if data.get("nodes") not in (None, "unlimited"):
            raise InputError(f"{where}nodes: can only be `unlimited`; give pools or files")
        data = {key: value for key, value in data.items() if value is not None}
    return strict(data, Scenario, source, field)

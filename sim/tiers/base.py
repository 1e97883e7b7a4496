"""The interface of a tier: one real system, such as Kueue, that runs if its objects are there."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol

from sim.cluster.state import Cluster
from sim.controllers.manager import Controllers
from sim.controllers.nodes.eviction import EvictionResult
from sim.engine.api.store import Store
from sim.engine.component import Component
from sim.engine.streams import Streams
from sim.objects.decoding import Document
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.objects.pods.flags import Program
from sim.objects.pods.pod import Pod
from sim.objects.settings import Settings
from sim.results.section import Section
from sim.scheduler.dry_run import DryRun
from sim.scheduler.framework.profile import RunningProfile
from sim.scheduler.queue.scheduling_queue import SortKey


class KindlessConfiguration(NamedTuple):
    """How to recognise a configuration file that has no `kind`, and the object to make of it."""

    fields: tuple[str, ...]  # A file with all of these top-level fields is one.
    config_map: str  # A ConfigMap of this name holds one, and so does any that has `key`.
    key: str
    header: Mapping[str, object]  # It supplies the `apiVersion`, `kind` and `metadata`.


class Tier(Component):
    """A tier's class attributes say how its input is read and how its results are shown.

    Subclass `ClusterTier` or `HubTier`, and list the class in `tiers/registry.py`.
    """

    title: ClassVar[str]  # It heads the tier's part of an explanation.
    section: ClassVar[Section | None] = None

    # `apply` decodes these kinds, and `record` watches them.
    kinds: ClassVar[tuple[type[KubeObject], ...]] = ()
    # Objects of these API groups that are not among `kinds` get this warning.
    unmodelled_groups: ClassVar[Mapping[str, str]] = {}
    # An object of one of these kinds, but of an unknown API group, is told its right apiVersion.
    api_versions: ClassVar[Mapping[str, str]] = {}
    # A recording keeps these annotations. One that ends in a slash stands for all under it.
    annotations: ClassVar[tuple[str, ...]] = ()

    # With an object of one of these kinds nodes may be added, so there need be none at first.
    node_sources: ClassVar[tuple[type[KubeObject], ...]] = ()

    # This one of `kinds` configures the tier's program.
    configuration_kind: ClassVar[type[KubeObject] | None] = None
    # These are the usual names of the ConfigMap that holds it, which a snapshot asks for.
    config_maps: ClassVar[tuple[str, ...]] = ()
    # This API group is of configuration files, which are found in ConfigMaps and are not served.
    configuration_group: ClassVar[str] = ""
    # A file of that group gets this name. One that is in a ConfigMap gets the name of that.
    configuration_name: ClassVar[str] = ""
    program: ClassVar[Program | None] = None  # A snapshot keeps these flags of its workload.
    kindless_configuration: ClassVar[KindlessConfiguration | None] = None


class DryRunner(Protocol):
    """Judge a pod on the cluster's nodes, and on nodes that do not exist yet, changing nothing."""

    def __call__(self, pod: Pod, new_nodes: Sequence[Node] = ()) -> DryRun: ...


class Evictor(Protocol):
    """Evict a pod unless a disruption budget refuses. `by` is the tier's title by default."""

    def __call__(self, pod: Pod, *, by: str = ..., grace: int | None = None) -> EvictionResult: ...


@dataclass(frozen=True)
class TierContext:
    """What a tier may use of the cluster that it runs in."""

    store: Store
    cluster: Cluster
    streams: Streams
    settings: Settings
    dry_run: DryRunner
    default_filters: Callable[[], RunningProfile]  # It starts the default profile, with no scores.
    fits_no_node: Callable[[Pod], bool]  # It asks the pod's own scheduler about empty nodes.
    # It gives the order of a user's queue sort plugin, or None if there is no such plugin.
    users_sort_key: Callable[[], SortKey | None]
    evict: Evictor
    controllers: Controllers  # Ask them about budgets, DaemonSets and failed nodes.
    scale: Callable[[str, str, int], None]  # It takes a kind, a `namespace/name` and replicas.


class ClusterTier(Tier):
    """A tier of which each cluster has its own. It should watch no pods until it has work."""

    def __init__(self, context: TierContext) -> None:
        self.context = context

    def check(self, documents: Sequence[Document]) -> None:
        """Raise InputError if the run's settings do not allow one of these valid documents."""


class SchedulerTier(ClusterTier):
    """A tier that takes kube-scheduler's place for the pods that name it."""

    scheduler_name: ClassVar[str]

    def profile(self) -> RunningProfile:
        """Return the filters and scores by which one of its pods is explained."""
        raise NotImplementedError

    def fits_no_node(self, pod: Pod) -> bool:
        """Tell whether one of its pods would fit no node even if all were empty."""
        raise NotImplementedError

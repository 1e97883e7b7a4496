"""An autoscaler tries pods on a copy of the cluster, with kube-scheduler's default filters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sim.cluster.nominations import Nominations
from sim.cluster.state import Cluster
from sim.cluster.topology import MISSING
from sim.cluster.view import NodeInfo, Nodes
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.affinity import TopologySpreadConstraint
from sim.objects.values.taints import Taint
from sim.scheduler.cycle import Cycle
from sim.scheduler.framework.interface import REASON
from sim.scheduler.framework.shape_plugins import Refused, ShapePlugins
from sim.scheduler.plugins.pod_topology_spread import spread_domains
from sim.tiers.base import TierContext
from sim.tiers.dra.plugin import DynamicResources
from sim.tiers.nodes.templates import NodeTemplate
from sim.util.arrays import Ints

_MOST_SHAPES = 4096


class Refusal(NamedTuple):
    """The filter that refuses a pod, and its reasons."""

    plugin: str
    reason: str


class Snapshot:
    """The cluster as it would be. Change it only within `with snapshot.trial()`.

    Nothing is really copied: the changes are made to the cluster, and taken back in the reverse
    order. A pod is placed by way of a stand-in, so the pod itself stays as it is.
    """

    def __init__(self, context: TierContext) -> None:
        self.cluster = cluster = context.cluster
        self._profile = context.default_filters()
        self._devices = [h for h in self._profile.handles if type(h.plugin) is DynamicResources]
        self._no_nominations = Nominations(cluster)
        self._plugins: dict[Shape, ShapePlugins] = {}
        self._of_original: dict[Shape, ShapePlugins] = {}  # Resized shapes share these.
        self._undo: list[Callable[[], object]] = []
        self._original: dict[Pod, Pod] = {}
        # These emptied nodes are to be tainted or (for None) removed. Only a hard spread can
        # tell, so that waits until one would.
        self._deferred: dict[int, Taint | None] = {}
        cluster.on_new_epoch += [self._plugins.clear, self._of_original.clear]

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Take back all that is changed within a `with` block. Blocks can be nested."""
        mark = self.mark()
        try:
            yield
        finally:
            self.revert(mark)

    def mark(self) -> int:
        """Return a point to which `revert` can go back."""
        return len(self._undo)

    def revert(self, mark: int) -> None:
        undo = self._undo
        while len(undo) > mark:
            undo.pop()()

    def original(self, pod: Pod) -> Pod:
        """Return the pod that this one stands in for, or else itself."""
        return self._original.get(pod, pod)

    def add_nodes(self, templates: Sequence[NodeTemplate]) -> list[int]:
        """Add nodes without any pods, and return their rows. Each needs a name of its own."""
        if templates:
            objects = [each for template in templates for each in template.objects]
            changes = [(None, template.node) for template in templates]
            self._enter(self.cluster.with_trial_changes(changes, objects))
        return [self.cluster.row_of[template.node.name] for template in templates]

    def empty(self, row: int, taint: Taint) -> None:
        """Take all pods off a node, and taint it. No pod may be offered its row afterwards."""
        for pod in list(self.cluster.pods_on[row]):
            self.take_off(pod)
        self._defer(self._deferred | {row: taint})

    def remove(self, row: int) -> None:
        """Remove a node that was emptied."""
        self._defer(self._deferred | {row: None})

    def take_off(self, pod: Pod) -> None:
        self._undo.append(partial(self.cluster.assume, pod, pod.row))
        self.cluster.forget(pod)

    def add_daemons(self, shapes: Iterable[Shape], row: int) -> None:
        """Put a pod of each shape on a node, whatever the filters say."""
        for shape in shapes:
            self._assume(Pod("", shape), row)

    def force(self, pod: Pod, row: int) -> None:
        """Put a pod on a node, whatever the filters say."""
        self._assume(self._stand_in(pod), row)

    def place(self, pod: Pod, rows: Ints, after: int = -1, hint: int = -1) -> int:
        """Put the pod on one of the rows, which are sorted. Return it, or -1 if none passes.

        It is `hint` if that passes, or else the first that passes after `after`, going round.
        """
        stand_in = self._stand_in(pod)
        cycle = self._cycle(stand_in)
        if cycle.prefilter_refusal:
            return -1
        passing = cycle.filter(rows[cycle.candidates.passes[rows]], None, [])
        if not len(passing):
            return -1
        row = passing.item(passing.searchsorted(hint) % len(passing)) if hint >= 0 else -1
        if hint < 0 or row != hint:
            row = passing.item(passing.searchsorted(after + 1) % len(passing))
        self._assume(stand_in, row)
        for handle in self._devices if self._has_devices(pod.shape) else ():
            node = NodeInfo(Nodes(self.cluster, passing), row)
            handle.plugin.reserve(stand_in, node, state := cycle.states[handle.index])
            self._undo.append(partial(handle.unreserve, stand_in, node, state))
        return row

    def refusal(self, pod: Pod, row: int) -> Refusal | None:
        """Say why a node refuses the pod, or return None if it passes."""
        cycle = self._cycle(self._stand_in(pod))
        if cycle.prefilter_refusal:
            handle, refusal = cycle.prefilter_refusal
            return Refusal(handle.name, refusal.reason)
        refused: list[Refused] = []
        if not cycle.candidates.holds(row):
            refused = cycle.candidates.refused
        elif len(cycle.filter(np.array([row]), None, refused)):
            return None
        for handle, state, rows, verdicts in refused:
            if verdict := int(verdicts[rows == row].sum()):
                return Refusal(handle.name, ", ".join(handle.describe(verdict // REASON, state)))
        return Refusal(cycle.narrowed_by[0], "the pod names other nodes")

    def _has_devices(self, shape: Shape) -> bool:
        backed = self.cluster.backed_by_devices
        return bool(shape.spec.resource_claims or (backed and backed & shape.requests.keys()))

    def _stand_in(self, pod: Pod) -> Pod:
        pod = self.original(pod)
        # A pod that moves gets new claims, which go by its name.
        is_renamed = pod.node is not None and self._has_devices(pod.shape)
        stand_in = Pod(f"{pod.name}+" if is_renamed else pod.name, pod.shape)
        stand_in.annotations = pod.annotations
        if not is_renamed:
            stand_in.claim_names = pod.claim_names
        self._original[stand_in] = pod
        self._undo.append(partial(self._original.pop, stand_in))
        return stand_in

    def _assume(self, pod: Pod, row: int) -> None:
        self.cluster.assume(pod, row)
        self._undo.append(partial(self.cluster.forget, pod))

    def _enter(self, changes: AbstractContextManager[None]) -> None:
        stack = ExitStack()
        stack.enter_context(changes)
        self._undo.append(stack.close)

    def _cycle(self, pod: Pod) -> Cycle:
        shape = pod.shape
        if self._deferred and shape.spread and self._loses_a_domain(shape):
            changes = [self._change(row, taint) for row, taint in self._deferred.items()]
            self._enter(self.cluster.with_trial_changes(changes))
            self._defer({})
        plugins = self._plugins.get(shape)
        if plugins is None:
            if len(self._plugins) >= _MOST_SHAPES:
                self._plugins.clear()
            similar = self._of_original.get(original := shape.resized_from or shape)
            plugins = similar.resized(pod) if similar else None
            plugins = self._plugins[shape] = plugins or ShapePlugins(
                self._profile, self.cluster, pod
            )
            self._of_original[original] = plugins
        return Cycle(plugins, pod, self._no_nominations)

    def _defer(self, deferred: dict[int, Taint | None]) -> None:
        self._undo.append(partial(setattr, self, "_deferred", self._deferred))
        self._deferred = deferred

    def _change(self, row: int, taint: Taint | None) -> tuple[Node, Node | None]:
        node = self.cluster.nodes[row]
        if taint is None:
            return node, None
        return node, replace(node, spec=replace(node.spec, taints=(*node.spec.taints, taint)))

    def _loses_a_domain(self, shape: Shape) -> bool:
        """Tell whether the deferred changes take a whole domain from one of the hard spreads."""
        for constraint in shape.spread:
            if constraint.hard:
                honours = constraint.node_taints_policy == "Honor"
                rows = [row for row, taint in self._deferred.items() if honours or taint is None]
                if rows and _empties_a_domain(self.cluster, shape, constraint, rows):
                    return True
        return False


def _empties_a_domain(
    cluster: Cluster, shape: Shape, constraint: TopologySpreadConstraint, rows: list[int]
) -> bool:
    """Tell whether these rows are all the nodes that count in some domain of the constraint."""
    keys = tuple(each.topology_key for each in shape.spread if each.hard)
    domains = spread_domains(cluster, shape, constraint, keys)
    lost = Counter(domains.counted_in[row] for row in rows)
    return any(domain != MISSING and domains.nodes[domain] == n for domain, n in lost.items())

"""A cluster's state has a row for each node and a column for each resource."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.cluster.order import NodeOrder
from sim.engine.api.store import Store
from sim.objects.errors import InputError
from sim.objects.kinds.node import Node
from sim.objects.kinds.node_columns import NodeColumns
from sim.objects.kinds.policy import Namespace
from sim.objects.meta import KubeObject, ObjectMeta
from sim.objects.pods.pod import Amounts, Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import CPU, MEMORY, PODS
from sim.objects.values.selectors import NodeSelector
from sim.util.arrays import Ints, Mask
from sim.util.jit import interpreted, lean_kernel
from sim.util.memo import Memo

T = TypeVar("T")
K = TypeVar("K", bound=KubeObject)
S = TypeVar("S", bound=np.generic)

# Scoring counts a stand-in for a missing CPU or memory request, so both have a second column.
NONZERO_CPU, NONZERO_MEMORY = 3, 4
_FIRST_COLUMNS = (PODS, CPU, MEMORY, " cpu", " memory")
_MOST_CACHED_CELLS = 2**23


class Tracker(Protocol):
    """A tracker is told of each pod of a shape that it `tracks`, as the pod comes and goes."""

    def tracks(self, shape: Shape) -> bool: ...
    def add_pod(self, pod: Pod, row: int) -> None: ...
    def remove_pod(self, pod: Pod, row: int) -> None: ...


class Footprint(NamedTuple):
    """What a pod adds to its node's row of `requested`, and who must be told of the pod."""

    vector: Ints
    trackers: tuple[Tracker, ...]


def padded(array: NDArray[S], *least: int) -> NDArray[S]:
    """Return the array, or a copy padded with zeros if a leading dimension is below `least`."""
    missing = [max(0, wanted - size) for wanted, size in zip(least, array.shape, strict=False)]
    missing += [0] * (array.ndim - len(missing))
    return np.pad(array, [(0, more) for more in missing]) if any(missing) else array


class NodeDevices(NamedTuple):
    """The DRA devices of one node, by class. GPUs also count under their resource's name."""

    allocatable: Amounts
    free: Amounts
    gpus: tuple[int, ...]  # These are the thousandths that are free on each GPU.


class Cluster:
    """The nodes of one cluster and the pods that count on them, kept in step with the store.

    A node keeps its row for good, even while it is absent, and the matrices may have spare rows.
    `assume` and `forget` are the only ways in which a pod comes to count on a node or stops
    counting.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.nodes: list[Node] = []
        self.names: list[str] = []
        self.row_of: dict[str, int] = {}
        self.pods_on: list[dict[Pod, Footprint]] = []
        self.column_of = {name: column for column, name in enumerate(_FIRST_COLUMNS)}
        self.allocatable: Ints = np.zeros((0, len(_FIRST_COLUMNS)), np.int64)
        self.requested: Ints = self.allocatable.copy()
        # This is the part of `requested` that belongs to pods in their grace period.
        self.terminating: Ints = self.allocatable.copy()
        # This holds the epoch of each node's last change.
        self.node_epochs: Ints = np.zeros(0, np.int64)
        self.lowest_priority = 2**31  # No pod on a node has a lower priority.
        # These rows' pods have changed since `PodsByPriority` last sorted them.
        self.rows_to_rank: set[int] = set()
        # The flagged rows have changed since `SearchOrderColumns` last copied them.
        self.stale: Mask = np.zeros(0, np.bool_)
        # The epoch grows when a node or a namespace changes, or when caches must be dropped.
        self.epoch = 0
        self.on_new_epoch: list[Callable[[], None]] = []
        # The label epoch grows likewise, but not for a node's taints, cordon or resources.
        self.label_epoch = 0
        # These hear of trial nodes, which the store never sees, as if from a watch on nodes.
        self.on_trial_node: list[Callable[[Node | None, Node | None], None]] = []
        # Devices provide these extended resources on the nodes that have none allocatable.
        self.backed_by_devices: frozenset[str] = frozenset()
        # DRA sets this once there is a device. It takes the nodes' rows.
        self.devices_of: Callable[[list[int]], list[NodeDevices]] | None = None
        # Given one of them and some rows, this counts their devices, and those that are held.
        self.count_devices: Callable[[str, Ints], tuple[Ints, Ints]] | None = None
        self._add = interpreted(add_request)  # A run without nodes need not start numba.
        self._order = NodeOrder()
        self._columns = NodeColumns(self.nodes)
        self._changed_rows: set[int] = set()  # `columns` has yet to take these up.
        self._trial_objects: tuple[KubeObject, ...] = ()
        self._width = len(_FIRST_COLUMNS)
        self._trackers: list[Tracker] = []
        self.footprints = Memo(self._footprint)
        self._parts: dict[Hashable, Any] = {}
        self._derived: dict[Hashable, Any] = {}
        self._from_labels: dict[Hashable, Any] = {}
        self._resize(64, self._width)

        store.watch([Node], self._node_changed)
        store.watch([Namespace], lambda old, new: self.invalidate())
        store.watch_pods(
            bound=self._bound,
            reshaped=self._reshaped,
            terminating=self._terminating,
            removed=self._removed,
            forgets=True,
        )

    def assume(self, pod: Pod, row: int) -> None:
        """Count the pod on the node of this row, whether or not it is bound yet."""
        vector, trackers = self.pods_on[row][pod] = self.footprints[pod.shape]
        self._add(self.requested, self.stale, row, vector, 1)
        pod.row = row
        self.rows_to_rank.add(row)
        if pod.terminating:
            self._add(self.terminating, self.stale, row, vector, 1)
        for tracker in trackers:
            tracker.add_pod(pod, row)

    def forget(self, pod: Pod) -> None:
        """Stop counting the pod on its node. This is the exact inverse of `assume`."""
        row = pod.row
        vector, trackers = self.pods_on[row].pop(pod)
        for tracker in trackers:
            tracker.remove_pod(pod, row)
        self._add(self.requested, self.stale, row, vector, -1)
        pod.row = -1
        self.rows_to_rank.add(row)
        if pod.terminating:
            self._add(self.terminating, self.stale, row, vector, -1)

    def _footprint(self, shape: Shape) -> Footprint:
        for resource, amount in shape.requests.items():
            if amount and resource not in self.column_of:
                self.column(resource)
        cells = [0] * self._width
        for resource, amount in shape.requests.items():
            if amount:
                cells[self.column_of[resource]] = amount
        cells[0], (cells[NONZERO_CPU], cells[NONZERO_MEMORY]) = 1, shape.nonzero
        if shape.priority < self.lowest_priority:
            self.lowest_priority = shape.priority
        trackers: tuple[Tracker, ...] = ()
        if self._trackers:
            trackers = tuple([tracker for tracker in self._trackers if tracker.tracks(shape)])
        return Footprint(np.array(cells, np.int64), trackers)

    def needs_devices(self, shape: Shape) -> bool:
        """Return whether the shape requests a resource that devices provide on some nodes."""
        return not self.backed_by_devices.isdisjoint(shape.requests)

    def column(self, resource: str) -> int:
        """Return the resource's column, which is added if it is new."""
        if resource not in self.column_of:
            self.column_of[resource] = self._width
            self._resize(len(self.allocatable), self._width + 1)
        return self.column_of[resource]

    def row(self, name: str) -> int:
        """Return the row of the node of this name. An unknown name gets an empty row."""
        if name not in self.row_of:
            self.row_of[name] = len(self.names)
            self._changed_rows.add(len(self.names))
            self.names.append(name)
            self.nodes.append(Node(metadata=ObjectMeta(name)))
            self.pods_on.append({})
            if len(self.names) > len(self.allocatable):
                self._resize(len(self.names) * 3 // 2, self._width)
            self.invalidate()
        return self.row_of[name]

    @property
    def order(self) -> Ints:
        """The rows of the nodes that exist, in the order in which they are searched."""
        return self._order.rows

    def order_by_name(self) -> None:
        """Order the nodes by name, as a scheduler does at its start. Later nodes come last."""
        self._order = NodeOrder()
        for name, node in sorted(self.store.all(Node).items()):
            self._order.update(self.row_of[name], None, node)
        self.invalidate()

    def with_trial_nodes(self, nodes: Sequence[Node]) -> AbstractContextManager[None]:
        """Add nodes for the length of a `with` block, as `with_trial_changes` does.

        Raise InputError if a name is that of an existing node, or is there twice.
        """
        names: set[str] = set()
        for node in nodes:
            if node.name in names or node.name in self.store.all(Node):
                raise InputError(f"there is already a node called {node.name}")
            names.add(node.name)
        return self.with_trial_changes([(None, node) for node in nodes])

    @contextmanager
    def with_trial_changes(
        self, changes: Sequence[tuple[Node | None, Node | None]], objects: Sequence[KubeObject] = ()
    ) -> Iterator[None]:
        """Add, replace or remove nodes for the length of a `with` block. Blocks can be nested.

        Each change is a node before and after. `objects` describe the new nodes, as ResourceSlices
        do. The store and the ledger hear of nothing, and new rows are given up afterwards, so the
        block must leave no pod on them. The column of a resource that only they have stays.
        """
        order, known_nodes, epochs = self._order, list(self.nodes), self.node_epochs.copy()
        self._order, known_objects = order.copy(), self._trial_objects
        self._trial_objects = (*known_objects, *objects)
        for old, new in changes:
            self._node_changed(old, new)
            for watcher in self.on_trial_node:
                watcher(old, new)
        try:
            yield
        finally:
            for old, new in reversed(changes):
                for watcher in self.on_trial_node:
                    watcher(new, old)
                self._node_changed(new, old)
            rows = len(known_nodes)
            for name in self.names[rows:]:
                del self.row_of[name]
            del self.names[rows:], self.pods_on[rows:]
            self.rows_to_rank -= set(range(rows, len(self.nodes)))
            self.nodes[:] = known_nodes
            self.node_epochs = padded(epochs, len(self.node_epochs))
            self._order, self._trial_objects = order, known_objects
            self.invalidate()

    def objects(self, kind: type[K]) -> Mapping[str, K]:
        """Return the store's objects of a kind by key, together with those of trial nodes."""
        trial = {each.key: each for each in self._trial_objects if isinstance(each, kind)}
        return self.store.all(kind) | trial if trial else self.store.all(kind)

    @property
    def columns(self) -> NodeColumns:
        """The nodes' labels and taints, for matching many nodes at once."""
        if self._changed_rows:
            self._columns.update(self._changed_rows)
            self._changed_rows.clear()
        return self._columns

    @property
    def position(self) -> Ints:
        """Each row's place in `order`, or -1 if its node is absent."""
        return self.from_labels("position", self._positions)

    def matching(self, selector: NodeSelector | None) -> Mask:
        """Return a flag for each row that says whether its node matches the selector."""
        return self.from_labels(("match", selector), lambda: self.columns.match(selector))

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        namespace = self.store.all(Namespace).get(name)
        labels = namespace.metadata.labels if namespace else {}
        return {**labels, "kubernetes.io/metadata.name": name}

    def derived(self, key: Hashable, make: Callable[[], T]) -> T:
        """Cache something that depends on the node objects alone, until one of them changes."""
        return self._cached(self._derived, key, make)

    def from_labels(self, key: Hashable, make: Callable[[], T]) -> T:
        """Cache something that depends only on nodes' names and labels. It outlasts an outage."""
        return self._cached(self._from_labels, key, make)

    def part(self, kind: Callable[[Cluster], T]) -> T:
        """Return the cluster's one instance of a class, which all profiles and schedulers share."""
        if kind not in self._parts:
            self._parts[kind] = kind(self)
        part: T = self._parts[kind]
        return part

    def track(self, tracker: Tracker) -> None:
        """Tell the tracker of the pods on nodes now, and of every change from here on."""
        self._trackers.append(tracker)
        self.footprints.clear()
        for row, pods in enumerate(self.pods_on):
            for pod in pods:
                if tracker.tracks(pod.shape):
                    pods[pod] = self.footprints[pod.shape]
                    tracker.add_pod(pod, row)

    def untrack(self, tracker: Tracker) -> None:
        self._trackers.remove(tracker)
        self._new_footprints()

    def new_epoch(self) -> None:
        """Drop what `derived` has cached, and have plugins prepared anew for every pod."""
        self.epoch += 1
        self._derived.clear()
        for watcher in self.on_new_epoch:
            watcher()

    def invalidate(self) -> None:
        """Start a new epoch, and drop what was worked out from names and labels too."""
        self.new_epoch()
        self.label_epoch += 1
        self._from_labels.clear()

    def _cached(self, cache: dict[Hashable, Any], key: Hashable, make: Callable[[], T]) -> T:
        value: T | None = cache.get(key)
        if value is None:
            value = make()
            if len(cache) * len(self.names) > _MOST_CACHED_CELLS:
                cache.clear()
            cache[key] = value
        return value

    def _positions(self) -> Ints:
        position = np.full(len(self.names), -1, np.int64)
        position[self.order] = np.arange(len(self.order))
        return position

    def _resize(self, rows: int, width: int) -> None:
        self.allocatable = padded(self.allocatable, rows, width)
        self.requested = padded(self.requested, rows, width)
        self.terminating = padded(self.terminating, rows, width)
        self.node_epochs = padded(self.node_epochs, rows)
        self.stale = padded(self.stale, rows + -rows % 8)
        if width != self._width:
            self._width = width
            self._new_footprints()

    def _new_footprints(self) -> None:
        self.footprints.clear()
        for pods in self.pods_on:
            for pod in pods:
                pods[pod] = self.footprints[pod.shape]

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        assert node is not None
        row = self.row(node.name)
        self._changed_rows.add(row)
        self.allocatable[row], self._add = 0, add_request
        if new:
            self.nodes[row] = new
            for resource, amount in new.allocatable.items():
                column = self.column(resource)
                self.allocatable[row, column] = amount
            self.allocatable[row, NONZERO_CPU : NONZERO_MEMORY + 1] = self.allocatable[row, 1:3]
        if old and new and old.labels == new.labels:
            self.new_epoch()
        else:
            self._order.update(row, old, new)
            self.invalidate()
        self.node_epochs[row] = self.epoch

    def _bound(self, pod: Pod) -> None:
        if pod.row < 0 and pod.node:
            self.assume(pod, self.row(pod.node))

    def _terminating(self, pod: Pod) -> None:
        row = pod.row
        vector, trackers = self.pods_on[row][pod]
        self._add(self.terminating, self.stale, row, vector, 1)
        # Trackers lose it as what it was, and gain it as what it is.
        for tracker in trackers:
            pod.terminating = False
            tracker.remove_pod(pod, row)
            pod.terminating = True
            tracker.add_pod(pod, row)

    def _reshaped(self, pod: Pod, old: Shape) -> None:
        if (row := pod.row) >= 0:
            new, pod.shape = pod.shape, old
            self.forget(pod)
            pod.shape = new
            self.assume(pod, row)

    def _removed(self, pod: Pod) -> None:
        if pod.node:  # A pod that is only assumed is forgotten by its scheduler.
            self.forget(pod)


@lean_kernel
def add_request(matrix: Ints, stale: Mask, row: int, vector: Ints, sign: int) -> None:
    stale[row] = True
    for column in range(len(vector)):
        matrix[row, column] += sign * vector[column]

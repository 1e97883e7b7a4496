"""These are the extension points, which built-in plugins and users' plugins both implement."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Final, Generic, Protocol

from sim.engine.plugins import NamedPlugin
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape

if TYPE_CHECKING:
    # Before Python 3.13 only type checkers know of defaults, which let users write a bare `Plugin`.
    from typing_extensions import TypeVar

    from sim.cluster.view import NodeInfo, Nodes
    from sim.scheduler.framework.context import Context

    State = TypeVar("State", default=Any)
else:
    from typing import TypeVar

    State = TypeVar("State")

# A filter's verdict on a node is a code plus REASON times the number of a reason.
PASS, UNSCHEDULABLE, UNRESOLVABLE, ERROR = range(4)
REASON = 4
MAX_SCORE = 100

# This maps each extension point of a configuration to the method that implements it.
POINTS: Final = {
    "preEnqueue": "pre_enqueue",
    "queueSort": "sort_key",
    "preFilter": "pre_filter",
    "filter": "filter",
    "postFilter": "post_filter",
    "preScore": "pre_score",
    "score": "score",
    "reserve": "reserve",
    "permit": "permit",
    "preBind": "pre_bind",
    "bind": "bind",
    "postBind": "post_bind",
}


class Reads(enum.IntEnum):
    """What a plugin's answer for a node depends on, beside the pod's spec, labels and namespace."""

    NODE = 0  # It reads only the node object, so its answers are cached.
    NODE_PODS = 1  # It also reads the pods on that node.
    CLUSTER = 2  # It also reads other nodes and their pods.
    ANYTHING = 3  # It may also read the pod's name, the time, or state of its own.


class Skip(enum.Enum):
    """The type of SKIP, with which a plugin says that it has nothing to do for a pod."""

    SKIP = enum.auto()


SKIP: Final = Skip.SKIP


@dataclass(frozen=True)
class Refusal:
    """A `Refusal` is a plugin's refusal of a pod, with the reason in words for the pod's owner."""

    reason: str
    code: int = UNRESOLVABLE


@dataclass(frozen=True)
class Only:
    """`Only` is an answer of `pre_filter` which says that only these nodes need be looked at."""

    names: frozenset[str]


@dataclass(frozen=True)
class Wait:
    """An answer of `permit` that holds the pod until `context.allow`, for this long at most."""

    seconds: float


@dataclass(frozen=True)
class Nomination:
    """An answer of `post_filter` that evicts the victims and keeps their room for the pod."""

    node: str
    victims: Sequence[Pod] = ()
    reason: str = ""  # This is added to the pod's message.


class FailedCycle(Protocol):
    """A `FailedCycle` is what a PostFilter plugin is told of a cycle in which no node passed."""

    # A plugin may leave a change here, for the scheduler to make afterwards.
    remedy: Callable[[], None] | None

    @property
    def unschedulable(self) -> Nodes:
        """The nodes on which evicting pods might help, in search order."""

    def prefilter_stopped_before(self, plugin: str) -> bool:
        """Return whether a refusal ended PreFilter before that plugin had its turn."""


class Plugin(Generic[State], NamedPlugin):
    """`Plugin` is the base of all node plugins. Override the extension points that you need.

    `state` is what `prepare` returned, or what `pre_filter` or `pre_score` has returned since.
    To have its type checked, subclass `Plugin[YourState]`. `docs/plugins.md` has examples.
    """

    name: str = ""  # Configurations use this name. It defaults to that of the class.
    reads: Reads = Reads.ANYTHING
    reasons: Sequence[str] = ()  # These are the texts of the filter's reasons, by number.

    args: Mapping[str, Any] = {}
    context: Context

    PASS, UNSCHEDULABLE, UNRESOLVABLE, ERROR, REASON = (
        PASS, UNSCHEDULABLE, UNRESOLVABLE, ERROR, REASON,
    )  # fmt: skip

    def configure(self, args: Mapping[str, Any]) -> None:
        """Take the `args` of the configuration. Raise ValueError to refuse them."""
        self.args = args

    def start(self) -> None:
        """Set up for a run. This is called once `context` is set, before any pod is seen."""

    def prepare(self, pod: Pod) -> State | Skip | None:
        """Return the state that pods of this shape share, or SKIP to leave them alone."""

    def pre_enqueue(self, pod: Pod, state: State) -> Refusal | None:
        """Return a Refusal to keep the pod out of the queue, or None to let it in."""

    def sort_key(self, pod: Pod) -> Any:
        """Return a number, or a tuple of up to three. The lowest goes first, ties by arrival."""

    def pre_filter(self, pod: Pod, state: State) -> State | Skip | Refusal | Only | None:
        """Return a new state, SKIP to leave out the filter, a Refusal, Only or None."""

    def filter(self, pod: Pod, nodes: Nodes, state: State) -> Any:
        """Return an array with True for each node that passes, or with a verdict for each."""

    def post_filter(
        self, pod: Pod, diagnosis: FailedCycle, state: State
    ) -> Nomination | Refusal | None:
        """Look for a way to place a pod that no node passed.

        `diagnosis.unschedulable` has the nodes where evictions might help. Change nothing here:
        return a Nomination, and the scheduler carries it out.
        """

    def pre_score(self, pod: Pod, nodes: Nodes, state: State) -> State | Skip | None:
        """Return a new state, SKIP to leave out the score, or None."""

    def score(self, pod: Pod, nodes: Nodes, state: State) -> Any:
        """Return a number for each node. Once normalized, it must be from 0 to 100."""

    def normalize_score(self, pod: Pod, scores: Any, state: State) -> Any:
        """Bring the scores into the range from 0 to 100."""
        return scores

    def reserve(self, pod: Pod, node: NodeInfo, state: State) -> Refusal | None:
        """Claim what the pod needs on the node, where it already counts, or return a Refusal."""

    def unreserve(self, pod: Pod, node: NodeInfo, state: State) -> None:
        """Undo `reserve` for a pod that will not be bound, even if `reserve` was not reached."""

    def permit(self, pod: Pod, node: NodeInfo, state: State) -> Refusal | Wait | None:
        """Return None to let the binding go ahead, a Wait to hold it, or a Refusal."""

    def pre_bind(self, pod: Pod, node: NodeInfo, state: State) -> Refusal | None:
        """Return a Refusal to stop the binding just before it happens, or None."""

    def bind(self, pod: Pod, node: NodeInfo, state: State) -> Skip | Refusal | None:
        """Return None to have the pod bound, SKIP to ask the next plugin, or a Refusal."""

    def post_bind(self, pod: Pod, node: NodeInfo, state: State) -> None:
        """Take note that the pod has been bound."""

    def pick_gpu(self, pod: Pod, node: NodeInfo) -> int:
        """Return the index in `node.gpus` for a pod that takes a share of one GPU."""
        raise NotImplementedError

    def add_pod(self, pod: Pod, row: int) -> None:
        """Update the plugin's own columns for a pod that now counts on the node of this row."""

    def remove_pod(self, pod: Pod, row: int) -> None:
        """Undo `add_pod` for a pod that no longer counts on the node."""

    def describe(self, reason: int, state: State) -> list[str]:
        """Return the texts that the number of a reason stands for."""
        return [self.reasons[reason] if self.reasons else f"node(s) were refused by {self.name}"]


class BuiltIn(Plugin[State]):
    """`BuiltIn` is the base of built-in plugins, which adds hints that let the scheduler save work.

    The hints are not public, so a user's plugin may use the same names for other things.
    """

    # When an object of these kinds changes, pods are prepared anew and refused ones are retried.
    watches: ClassVar[tuple[type[KubeObject], ...]] = ()
    wakes_on_watches: ClassVar[bool] = True  # If this is False, they are only prepared anew.
    # A configuration may name the plugin at these points, although it does nothing there.
    idle_points: ClassVar[tuple[str, ...]] = ()
    may_err: ClassVar[bool] = False  # This says that the filter can answer ERROR.
    # This says that the state depends on the amounts that a pod requests.
    reads_amounts: ClassVar[bool] = False
    # This says that the filter refuses the nodes whose taints repel a pod, and no others.
    follows_taints: ClassVar[bool] = False
    # This says that PostFilter makes room by evicting a node's pods of lower priority.
    preempts: ClassVar[bool] = False

    def resized(self, pod: Pod, state: State) -> State | Skip | None:
        """Adapt the state of a pod that differs only in its amounts. See `reads_amounts`."""
        return self.prepare(pod)

    def reads_labels(self, shape: Shape) -> bool:
        """Return whether the state for this shape depends on its labels or its owner."""
        return False

    def outdates_states(self, old: Any, new: Any) -> bool:
        """Return whether `prepare` may answer otherwise after a watched object's change."""
        return True

    def details(self, pod: Pod, node: NodeInfo, state: State) -> list[str]:
        """Return more lines for `explain` to show about a node that the filter refused."""
        return []

    def refuses_when_empty(self, pod: Pod, nodes: Nodes, state: State) -> Any:
        """Return True for each node that would be refused even with no pods on it.

        Only a filter whose UNRESOLVABLE verdicts can end as pods leave needs to implement this.
        """

    def wakes(self, state: State, other: Shape, arrived: bool) -> bool:
        """Return whether a pod that this plugin refused is woken as another is bound or leaves.

        Unless a plugin with Reads.NODE_PODS implements this, any pod that leaves wakes its pods.
        """
        return True

    def depends_on(self, state: State, other: Shape) -> bool:
        """Return whether the filter's answers can depend on a pod of this shape."""
        return self.wakes(state, other, True) or self.wakes(state, other, False)

    def pods_of_interest(self, state: State) -> Sequence[PodFilter] | None:
        """Return filters for the only pods that `depends_on` can hold for, or None for any pod."""

    def wakes_on_node(self, state: State, old: Node | None, new: Node | None) -> bool:
        """Return whether a pod that this plugin refused is woken by this change to a node."""
        return True

    def node_hint_key(self, state: State) -> Hashable:
        """Return a key that states share if `wakes_on_node` gives them the same answers."""
        return id(state)

    def cache_key(self, pod: Pod, state: State) -> Hashable:
        """Return a key that pods share if they get the same answers. It serves Reads.NODE."""
        return pod.shape

    def sign(self, shape: Shape) -> Hashable | None:
        """Return what the plugin reads of a pod, or None to keep the pod out of any batch."""
        return ()

    def needs(self, state: State) -> Sequence[Sequence[int]]:
        """Return the columns and amounts that must be free on a node for the filter to pass.

        A third number says whether devices stand in for the resource on a node that has none.
        Only NodeResourcesFit implements this.
        """
        return ()


def is_new_or_relabelled(old: Node | None, new: Node | None) -> bool:
    return new is not None and (old is None or old.labels != new.labels)


def comes_to_pass(passes: Callable[[Node], bool], old: Node | None, new: Node | None) -> bool:
    """Return whether a node passes a test now, and was absent or failed it before."""
    return new is not None and not (old and passes(old)) and passes(new)


def hints_of(plugin: Plugin) -> BuiltIn:
    """Return the plugin's hints or, for a user's plugin, those that are safe for any."""
    return plugin if isinstance(plugin, BuiltIn) else BuiltIn()


def implements(plugin: Plugin | type[Plugin], method: str) -> bool:
    """Return whether the plugin overrides the method."""
    kind = plugin if isinstance(plugin, type) else type(plugin)
    return getattr(kind, method) is not getattr(BuiltIn, method)


def points_of(plugin: Plugin | type[Plugin]) -> set[str]:
    """Return the extension points at which a configuration may name the plugin."""
    kind: type = plugin if isinstance(plugin, type) else type(plugin)
    points = set(_implemented(kind))
    if issubclass(kind, BuiltIn):
        points.update(kind.idle_points)
    return points


@lru_cache(256)
def _implemented(kind: type[Plugin]) -> list[str]:
    return [point for point, method in POINTS.items() if implements(kind, method)]

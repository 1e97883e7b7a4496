"""The extension points. Built-in plugins and users' plugins implement the same ones."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Final, Generic

from sim.engine.plugins import NamedPlugin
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

# Each extension point of a configuration, and the method that implements it.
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

    NODE = 0  # the node object: its answers are cached
    NODE_PODS = 1  # also the pods on that node
    CLUSTER = 2  # also other nodes and their pods
    ANYTHING = 3  # also the pod's name, the time, or state of its own


class Skip(enum.Enum):
    SKIP = enum.auto()


SKIP: Final = Skip.SKIP


@dataclass(frozen=True)
class Refusal:
    """No, and why, in words for the pod's owner."""

    reason: str
    code: int = UNRESOLVABLE


@dataclass(frozen=True)
class Only:
    """From `pre_filter`: only these nodes need be looked at."""

    names: frozenset[str]


@dataclass(frozen=True)
class Wait:
    """From `permit`: hold the pod until `context.allow`, but for no longer than this."""

    seconds: float


@dataclass(frozen=True)
class Nomination:
    """From `post_filter`: evict these pods and keep the node's room for this one."""

    node: str
    victims: Sequence[Pod] = ()


class Plugin(Generic[State], NamedPlugin):
    """Override the extension points that you need. `docs/plugins.md` has examples.

    `state` is what `prepare` returned, or what `pre_filter` or `pre_score` has returned since.
    """

    name: str = ""  # as a configuration writes it; by default the name of the class
    reads: Reads = Reads.ANYTHING
    reasons: Sequence[str] = ()  # the texts of the filter's reasons, by number

    args: Mapping[str, Any] = {}
    context: Context

    PASS, UNSCHEDULABLE, UNRESOLVABLE, ERROR, REASON = (
        PASS, UNSCHEDULABLE, UNRESOLVABLE, ERROR, REASON,
    )  # fmt: skip

    def configure(self, args: Mapping[str, Any]) -> None:
        """Take the `args` of the configuration. Raise ValueError to refuse them."""
        self.args = args

    def start(self) -> None:
        """Called once `context` is set, before any pod is seen."""

    def prepare(self, pod: Pod) -> State | Skip | None:
        """Work that is the same for alike pods. Return the state, or SKIP to leave them alone."""

    def pre_enqueue(self, pod: Pod, state: State) -> Refusal | None:
        """Refuse to keep the pod out of the queue."""

    def sort_key(self, pod: Pod) -> Any:
        """A number, or up to three in a tuple. The lowest goes first; equals go by arrival."""

    def pre_filter(self, pod: Pod, state: State) -> State | Skip | Refusal | Only | None:
        """Return a new state, SKIP to leave out the filter, a Refusal, Only or None."""

    def filter(self, pod: Pod, nodes: Nodes, state: State) -> Any:
        """An array with True for each node that passes, or a verdict for each node."""

    def post_filter(self, pod: Pod, diagnosis: Any, state: State) -> Nomination | Refusal | None:
        """No node passed. Change nothing here: the scheduler carries a Nomination out."""

    def pre_score(self, pod: Pod, nodes: Nodes, state: State) -> State | Skip | None:
        """Return a new state, SKIP to leave out the score, or None."""

    def score(self, pod: Pod, nodes: Nodes, state: State) -> Any:
        """A number for each node. Once normalized, it must be from 0 to 100."""

    def normalize_score(self, pod: Pod, scores: Any, state: State) -> Any:
        return scores

    def reserve(self, pod: Pod, node: NodeInfo, state: State) -> Refusal | None:
        """The pod now counts on the node."""

    def unreserve(self, pod: Pod, node: NodeInfo, state: State) -> None:
        """The pod will not be bound after all. Also called where `reserve` was not reached."""

    def permit(self, pod: Pod, node: NodeInfo, state: State) -> Refusal | Wait | None:
        """Return None to let the binding go ahead."""

    def pre_bind(self, pod: Pod, node: NodeInfo, state: State) -> Refusal | None:
        """The last chance to refuse."""

    def bind(self, pod: Pod, node: NodeInfo, state: State) -> Skip | Refusal | None:
        """Return None to have the pod bound, SKIP to ask the next plugin, or a Refusal."""

    def post_bind(self, pod: Pod, node: NodeInfo, state: State) -> None:
        """The pod is bound."""

    def pick_gpu(self, pod: Pod, node: NodeInfo) -> int:
        """For a pod that takes a share of one GPU: its index in `node.gpus`."""
        raise NotImplementedError

    def add_pod(self, pod: Pod, row: int) -> None:
        """A pod now counts on the node of this row. For a plugin that owns columns."""

    def remove_pod(self, pod: Pod, row: int) -> None:
        """The inverse of `add_pod`."""

    def describe(self, reason: int, state: State) -> list[str]:
        """The texts for the number of a reason."""
        return [self.reasons[reason] if self.reasons else f"node(s) were refused by {self.name}"]


class BuiltIn(Plugin[State]):
    """What only built-in plugins tell. These names are not public, and free for users' own ends."""

    # Kinds that it reads. A change prepares pods anew, and wakes those that it refused.
    watches: ClassVar[tuple[type[KubeObject], ...]] = ()
    # Points that a configuration may name although nothing happens there.
    idle_points: ClassVar[tuple[str, ...]] = ()
    # Points at which it runs only if a configuration names it there.
    optional_points: ClassVar[tuple[str, ...]] = ()
    may_err: ClassVar[bool] = False  # its filter can answer ERROR
    reads_amounts: ClassVar[bool] = False  # it prepares from a pod's requests

    def resized(self, pod: Pod, state: State) -> State | Skip | None:
        """With `reads_amounts`: the state, given that of a pod that differs only in its amounts."""
        return self.prepare(pod)

    def details(self, pod: Pod, node: NodeInfo, state: State) -> list[str]:
        """More that `explain` should say about a node that the filter refused."""
        return []

    def refuses_when_empty(self, pod: Pod, nodes: Nodes, state: State) -> Any:
        """Where a filter's UNRESOLVABLE can end as pods leave: True for nodes where it cannot."""

    def wakes(self, state: State, other: Shape, arrived: bool) -> bool:
        """With Reads.CLUSTER: could a refusal end because this pod was bound, or left?"""
        return True

    def pods_of_interest(self, state: State) -> Sequence[PodFilter] | None:
        """The only pods for which `wakes` can hold. None stands for any."""

    def depends_on_taints(self, state: State) -> bool:
        """Could a refusal end because some other node is tainted?"""
        return False

    def cache_key(self, pod: Pod, state: State) -> Hashable:
        """With Reads.NODE: pods that have the same key get the same answers."""
        return pod.shape

    def needs(self, state: State) -> Sequence[tuple[int, int]]:
        """Columns and amounts that must be free on a node if the filter is to pass."""
        return ()


def hints_of(plugin: Plugin) -> BuiltIn:
    """For a user's plugin, what is safe to assume of any."""
    return plugin if isinstance(plugin, BuiltIn) else BuiltIn()


def implements(plugin: Plugin | type[Plugin], method: str) -> bool:
    kind = plugin if isinstance(plugin, type) else type(plugin)
    return getattr(kind, method) is not getattr(BuiltIn, method)


def points_of(plugin: Plugin | type[Plugin]) -> set[str]:
    kind: type = plugin if isinstance(plugin, type) else type(plugin)
    points = set(_implemented(kind))
    if issubclass(kind, BuiltIn):
        points.update(kind.idle_points)
    return points


@lru_cache(256)
def _implemented(kind: type[Plugin]) -> list[str]:
    return [point for point, method in POINTS.items() if implements(kind, method)]

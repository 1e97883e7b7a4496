"""The interface of the plugins that judge groups and queues."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.tiers.volcano.amounts import Amounts
from sim.tiers.volcano.cache import Cache
from sim.tiers.volcano.config import PluginOption
from sim.tiers.volcano.groups import PodGroupInfo, QueueInfo, SubGroupKey
from sim.tiers.volcano.holdings import Holder
from sim.util.arrays import Ints

# These are the hooks, each with the switch of a plugin's option that turns it off.
SWITCHES = {
    "queue_order": "enable_queue_order",
    "victim_queue_order": "",
    "group_order": "enable_job_order",
    "pod_order": "enable_task_order",
    "invalid": "",
    "ready": "enable_job_ready",
    "pipelined": "enable_job_pipelined",
    "sub_group_ready": "enabled_sub_job_ready",
    "starving": "enable_job_starving",
    "refuses_enqueue": "enable_job_enqueued",
    "enqueued": "",
    "overused": "enabled_overused",
    "refuses_pod": "enabled_allocatable",
    "refuses_claim": "enable_preemptive",
    "preemptable": "enable_preemptable",
    "reclaimable": "enable_reclaimable",
}


@dataclass
class Snapshot:
    """What the plugins see of the cluster."""

    cluster: Cluster
    cache: Cache
    sorted_victims: Callable[[Pod, list[Pod]], list[Pod]]  # It takes the preemptor first.

    @property
    def total(self) -> Amounts:
        """The allocatable of all nodes, including cordoned and tainted ones."""
        return self.cluster.derived(Snapshot, lambda: self.summed(self.cluster.allocatable))

    def summed(self, matrix: Ints) -> Amounts:
        """Add up a matrix of the cluster over its nodes, by resource."""
        sums = matrix[self.cluster.order].sum(0, float).tolist()
        columns = self.cluster.column_of.items()
        return Amounts({name: sums[column] for name, column in columns if not name.startswith(" ")})


# This ends a refusal that is due only to what is kept for groups that have not been placed yet.
BEHIND = ", behind another job"


class Policy:
    """A plugin. It lasts as long as its configuration, and overrides only the hooks it needs.

    The lowest sort key goes first. A hook that can refuse returns its reason, or an empty text.
    """

    def __init__(self, option: PluginOption, snapshot: Snapshot) -> None:
        self.option = option
        self.snapshot = snapshot
        self.group_of = snapshot.cache.group_of

    def open(self) -> None:
        """Start a session."""

    def queue_order(self, queue: QueueInfo) -> object:
        """Return a queue's sort key."""

    def victim_queue_order(self, queue: QueueInfo, claimant: QueueInfo) -> object:
        """Return the sort key of a victim's queue. The highest loses its pods first."""

    def group_order(self, group: PodGroupInfo) -> object:
        """Return a group's sort key."""

    def pod_order(self, pod: Pod) -> object:
        """Return a pod's sort key within its group."""

    def invalid(self, group: PodGroupInfo) -> str | None:
        """Refuse a group that could not start whatever the nodes."""

    def ready(self, group: PodGroupInfo) -> bool | None:
        """Return whether enough of the group is placed to bind its pods."""

    def pipelined(self, group: PodGroupInfo) -> bool | None:
        """Return whether the group would be ready once its pipelined pods are placed."""

    def sub_group_ready(
        self, group: PodGroupInfo, key: SubGroupKey, pipelined: bool
    ) -> bool | None:
        """Return whether enough of a sub-group is placed, or with `pipelined` is promised room."""

    def starving(self, group: PodGroupInfo) -> bool | None:
        """Return whether pods may be evicted for the group."""

    def refuses_enqueue(self, group: PodGroupInfo, min_resources: Amounts) -> str | None:
        """Refuse to enqueue a group. It is asked only about a group with `minResources`."""

    def enqueued(self, group: PodGroupInfo, min_resources: Amounts) -> None:
        """Take note that a group with `minResources` has been enqueued."""

    def overused(self, queue: QueueInfo) -> bool | None:
        """Return whether the queue has all that it deserves."""

    def refuses_pod(self, queue: QueueInfo, pod: Pod, copies: int = 1) -> str | None:
        """Refuse a pod that the queue may not take on, or so many pods like it."""

    def refuses_claim(self, queue: QueueInfo, pod: Pod, copies: int = 1) -> str | None:
        """Refuse to let a pod reclaim room from other queues, or the last of so many like it."""

    def may_offer(self, pod: Pod, holder: Holder) -> bool:
        """Return False if no pod of the holder's groups can be this pod's victim.

        It spares looking at the nodes. The pod's own group is meant only if its pods are alike.
        """
        return True

    def preemptable(self, pod: Pod, candidates: list[Pod]) -> list[Pod] | None:
        """Return those of one node's candidates that a pod of the same queue may evict."""

    def reclaimable(self, pod: Pod, candidates: list[Pod]) -> list[Pod] | None:
        """Return those of one node's candidates that another queue's pod may evict."""

"""The hooks of a plugin that judges groups and queues. One is made for each session."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.tiers.volcano.amounts import Amounts
from sim.tiers.volcano.cache import Cache
from sim.tiers.volcano.config import PluginOption
from sim.tiers.volcano.groups import Group, QueueState
from sim.util.arrays import Ints

# Each hook, and the switch of a plugin's option that turns it off.
SWITCHES = {
    "queue_order": "enable_queue_order",
    "group_order": "enable_job_order",
    "pod_order": "enable_task_order",
    "invalid": "",
    "ready": "enable_job_ready",
    "pipelined": "enable_job_pipelined",
    "starving": "enable_job_starving",
    "refuses_entry": "enable_job_enqueued",
    "entered": "",
    "overused": "enabled_overused",
    "refuses_pod": "enabled_allocatable",
    "preemptable": "enable_preemptable",
    "reclaimable": "enable_reclaimable",
}


@dataclass
class Snapshot:
    cluster: Cluster
    cache: Cache

    @cached_property
    def total(self) -> Amounts:
        """Of all nodes, cordoned and tainted ones too."""
        return self.cluster.derived(Snapshot, lambda: self.summed(self.cluster.allocatable))

    @cached_property
    def queues(self) -> list[QueueState]:
        """Those that have a group."""
        return [queue for queue in self.cache.queues.values() if queue.exists and queue.groups]

    def summed(self, matrix: Ints) -> Amounts:
        sums = matrix[self.cluster.order].sum(0, float).tolist()
        columns = self.cluster.column_of.items()
        return Amounts({name: sums[at] for name, at in columns if not name.startswith(" ")})


class Policy:
    """An order is a key: the lowest goes first. A refusal is its reason, or empty."""

    def __init__(self, option: PluginOption, snapshot: Snapshot) -> None:
        self.option = option
        self.snapshot = snapshot
        self.group_of = snapshot.cache.group_of

    def queue_order(self, queue: QueueState) -> Any: ...

    def group_order(self, group: Group) -> Any: ...

    def pod_order(self, pod: Pod) -> Any: ...

    def invalid(self, group: Group) -> str | None: ...

    def ready(self, group: Group) -> bool | None: ...

    def pipelined(self, group: Group) -> bool | None: ...

    def starving(self, group: Group) -> bool | None: ...

    def refuses_entry(self, group: Group, least: Amounts) -> str | None:
        """For a group with minResources."""

    def entered(self, group: Group, least: Amounts) -> None: ...

    def overused(self, queue: QueueState) -> bool | None: ...

    def refuses_pod(self, queue: QueueState, pod: Pod) -> str | None: ...

    def preemptable(self, pod: Pod, candidates: list[Pod]) -> list[Pod] | None:
        """Those of one node's candidates that it offers as victims."""

    def reclaimable(self, pod: Pod, candidates: list[Pod]) -> list[Pod] | None: ...

"""Unschedulable pods wait in classes, so that one attempt stands for all the pods of a class."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from sim.engine.causes import SCHEDULING, Cause
from sim.objects.pods.pod import Pod
from sim.scheduler.framework.interface import Reads
from sim.scheduler.framework.profile import PluginHandle

Entry = tuple[tuple[float, ...], int, Pod]  # It holds a sort key, a sequence number and a pod.
Refusers = list[tuple[PluginHandle, Any]]  # These plugins refused a pod. Each comes with its state.


@dataclass(eq=False, slots=True)
class EquivalenceClass:
    """This class holds pods for which a refusal of one holds for all. Only the first is ever tried
    again.
    """

    key: Hashable  # This is the pods' shape, or the pod itself if it must wait alone.
    slot: int  # This is its row in the tables of `UnschedulablePods`.
    pods: list[Entry] = field(default_factory=list)  # Below its top, this heap has stale entries.
    refusers: Refusers = field(default_factory=list)
    cause: Cause = SCHEDULING
    message: str = ""
    tried_at: int = 0

    @property
    def node_local(self) -> bool:
        """Whether a node can become feasible only through a change on that same node."""
        return all(handle.reads <= Reads.NODE_PODS for handle, _ in self.refusers)

"""The questions that a simulation asks of its parts."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sim.engine.ledger import OpenWait, Pending
from sim.objects.pods.pod import Pod


class NodeComing(str):
    """A line of an explanation that says that an autoscaler adds a node for the pod."""


class Component:
    """A part that watches a store and writes to it, such as the controllers, a hub or a tier.

    These methods are called for a result or an explanation, and never for each pod of a run. None
    of them changes the simulation.
    """

    def state(self) -> dict[str, Any]:
        """Return this part's keys of `Simulation.state()`."""
        return {}

    def pending(self) -> dict[int, Pending]:
        """Return the pods that this part keeps waiting, created or not, by their ledger numbers."""
        return {}

    def open_waits(self) -> Iterable[OpenWait]:
        """List the waits of claims, gangs and the like that have not ended yet."""
        return ()

    def warnings(self) -> list[str]:
        """List what a reader of the results must know about how the run ends."""
        return []

    def uncreated_pods(self) -> Iterable[Pod]:
        """List the pods that this part's jobs will create once they may start."""
        return ()

    def explain(self, pod: Pod) -> list[str]:
        """Say, line by line, what this part has to do with the pod."""
        return []

    def explain_node(self, name: str) -> list[str]:
        """Say, line by line, when this part will remove the node, or why it does not."""
        return []

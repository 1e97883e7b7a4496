"""What a simulation asks of a part that runs only when its objects are present."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from sim.engine.ledger import OpenDelay, Pending
from sim.objects.pods.pod import Pod


class Tier:
    """It watches the store and writes to it. These questions change nothing."""

    title = ""  # of its section in an explanation

    def state(self) -> dict[str, Any]:
        """Its keys of `Simulation.state`."""
        return {}

    def pending(self) -> dict[int, Pending]:
        """The pods that it keeps waiting, made or only announced, by number."""
        return {}

    def open_delays(self) -> Iterable[OpenDelay]:
        return ()

    def problems(self) -> list[str]:
        """What a reader of the results must know about how the run ends."""
        return []

    def announced(self) -> Iterable[Pod]:
        """The pods of its jobs that are not made yet."""
        return ()

    def explain(self, pod: Pod) -> list[str]:
        """What it has to do with this pod."""
        return []

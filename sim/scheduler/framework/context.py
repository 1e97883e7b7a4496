"""What a plugin can reach beyond its arguments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import SECOND


@dataclass(eq=False)
class Context:
    """One for each plugin. It needs no queue, so that another scheduler can make one too."""

    cluster: Cluster
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    # The pods that Permit plugins hold, and what lets one go or turns it away.
    waiting_pods: Callable[[], list[Pod]] = list
    allow: Callable[[Pod], None] = lambda pod: None
    reject: Callable[[Pod, str], None] = lambda pod, reason: None

    @property
    def now(self) -> float:
        """Simulated seconds."""
        return self.cluster.store.clock.now / SECOND

    def warn(self, text: str, where: str = "") -> None:
        self.cluster.store.ledger.warn(text, where)

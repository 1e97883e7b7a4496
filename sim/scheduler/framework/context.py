"""A plugin's context is what it can reach beyond its arguments."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.objects.releases import Release
from sim.objects.values.duration import SECOND


@dataclass(eq=False)
class Context:
    """Each plugin has a context of its own. It needs no queue, so any scheduler can make one."""

    cluster: Cluster
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    # These list the pods that Permit plugins hold, let one of them go, and reject one.
    waiting_pods: Callable[[], list[Pod]] = list
    allow: Callable[[Pod], None] = lambda pod: None
    reject: Callable[[Pod, str], None] = lambda pod, reason: None
    built_on: Release | None = None  # Another scheduler has the plugins of a release of its own.
    _beside_users_scorer: bool = False  # The plugin's profile also has a score that a user wrote.

    @property
    def release(self) -> Release:
        """The release whose plugin this is. Read it in `start`, which is called if it changes."""
        return self.built_on or self.cluster.store.release

    @property
    def now(self) -> float:
        """The simulated time, in seconds."""
        return self.cluster.store.clock.now / SECOND

    def warn(self, text: str, where: str = "") -> None:
        """Add a warning to the result. `where` names the input that it is about."""
        self.cluster.store.ledger.warn(text, where)

"""What Kueue tells the rest of a simulation."""

from __future__ import annotations

from sim.engine.store import Store
from sim.engine.tier import Tier
from sim.objects.meta import KubeObject

KINDS: tuple[type[KubeObject], ...] = ()


class Kueue(Tier):
    title = "Kueue"

    def __init__(self, store: Store) -> None:
        self._store = store

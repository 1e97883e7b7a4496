"""A study of quota alone: every pod that may start has room at once."""

from __future__ import annotations

from typing import Any

from sim.engine.api.store import Store
from sim.engine.clock import ADMISSION
from sim.objects.pods.pod import Pod

NODE = "(unlimited)"


class Unlimited:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._new: list[Pod] = []
        self._watch = store.watch_pods(created=self._came, reshaped=lambda pod, _: self._came(pod))

    @property
    def in_force(self) -> bool:
        store = self._store
        if store.unlimited is None:
            return store.admission_hook.active and not store.ledger.node_changes
        return store.unlimited

    def _came(self, pod: Pod) -> None:
        if self._store.unlimited is False:
            self._watch.stop()
        elif self.in_force:
            if not self._new:
                self._store.clock.at(self._store.clock.now, ADMISSION, self._after_kueue)
            self._new.append(pod)

    def _after_kueue(self, _: Any) -> None:
        new, self._new = self._new, []
        self._store.clock.at(self._store.clock.now, ADMISSION, self._bind, new)

    def _bind(self, new: list[Pod]) -> None:
        for pod in new if self.in_force else ():
            if not (pod.node or pod.gone or pod.gated or pod.spec.scheduling_gates):
                self._store.bind(pod, NODE)

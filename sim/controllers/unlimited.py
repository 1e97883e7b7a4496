"""Runs without nodes, for a study of quota alone: every pod that may start has room at once."""

from __future__ import annotations

from sim.engine.api.store import Store
from sim.engine.clock import ADMISSION
from sim.objects.pods.pod import Pod

UNLIMITED_NODE = "(unlimited)"


class Unlimited:
    """A stand-in for the scheduler that binds each ungated pod to one imaginary node."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unbound: list[Pod] = []
        self._watch = store.watch_pods(
            created=self._pod_appeared,
            reshaped=lambda pod, _: self._pod_appeared(pod),
            forgets=True,
        )

    @property
    def in_force(self) -> bool:
        """Whether pods need no node. Unless a setting says, that is with Kueue and no nodes."""
        store = self._store
        if store.unlimited is None:
            return store.admission_hook.active and not store.ledger.node_changes
        return store.unlimited

    def _pod_appeared(self, pod: Pod) -> None:
        if self._store.unlimited is False:
            self._watch.stop()
        elif self.in_force:
            if not self._unbound:
                self._store.clock.at(self._store.clock.now, ADMISSION, self._bind_after_admission)
            self._unbound.append(pod)

    def _bind_after_admission(self, _: None) -> None:
        # A second call in the same turn comes after the admissions that are already due.
        pods, self._unbound = self._unbound, []
        self._store.clock.at(self._store.clock.now, ADMISSION, self._bind, pods)

    def _bind(self, pods: list[Pod]) -> None:
        if not self.in_force:
            return
        for pod in pods:
            if not (pod.node or pod.gone or pod.gated or pod.spec.scheduling_gates):
                self._store.bind(pod, UNLIMITED_NODE)

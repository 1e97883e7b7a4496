"""The pods that a scheduler has tried and found no node for."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from sim.engine.api.store import Store
from sim.engine.causes import Cause, CauseCode
from sim.objects.pods.pod import Pod

WAITING_FOR_NODE = Cause("autoscaler", "waiting for a node", CauseCode.NODE)


class Unschedulable:
    """The pods whose PodScheduled condition would say Unschedulable, whichever scheduler has them.

    Make one when the autoscaler's first object appears. `on_new` is called for each such pod.
    """

    def __init__(self, store: Store, on_new: Callable[[Pod], None]) -> None:
        self._store = store
        self._on_new = on_new
        # The values are the scheduler's last cause and message.
        self.pods: dict[Pod, tuple[Cause, str]] = {}
        self.expecting: dict[Pod, None] = {}  # A node is on its way for each of these.
        self._read_earlier_waits()
        store.ledger.on_wait.append(self._waits)
        store.watch_pods(bound=self._forget, removed=self._forget)

    def expect_node(self, pods: Iterable[Pod]) -> None:
        """Record that these pods now wait for a node that is starting up."""
        store = self._store
        for pod in pods:
            if pod in self.pods and pod not in self.expecting:
                self.expecting[pod] = None
                store.ledger.wait(store.clock.now, pod, WAITING_FOR_NODE, self.pods[pod][1])

    def expect_no_node(self, pods: Iterable[Pod]) -> None:
        """Give these pods the scheduler's cause again, since no node is on its way for them."""
        for pod in [pod for pod in pods if pod in self.expecting]:
            del self.expecting[pod]
            self._store.ledger.wait(self._store.clock.now, pod, *self.pods[pod])

    def _waits(self, pod: Pod, cause: Cause, message: str) -> None:
        if cause.code is CauseCode.REFUSED:
            is_new = pod not in self.pods
            self.pods[pod] = cause, message
            if pod in self.expecting:  # Another refusal is no news while its node is starting.
                del self.expecting[pod]
                self.expect_node([pod])
            elif is_new and self._store.pods.get(pod.key) is pod:
                self._on_new(pod)
            elif is_new:
                del self.pods[pod]
        elif cause.code is not CauseCode.NODE:
            self._forget(pod)

    def _forget(self, pod: Pod) -> None:
        if self.pods.pop(pod, None):
            self.expecting.pop(pod, None)

    def _read_earlier_waits(self) -> None:
        ledger = self._store.ledger
        waits, causes, messages = ledger.waits.columns(), list(ledger.causes), list(ledger.messages)
        last_row = {uid: row for row, uid in enumerate(waits["pod"].tolist())}
        for pod in self._store.pods.values():
            if not pod.node and (row := last_row.get(pod.uid)) is not None:
                cause = causes[waits["cause"][row]]
                if cause.code is CauseCode.REFUSED:
                    self.pods[pod] = cause, messages[waits["message"][row]]

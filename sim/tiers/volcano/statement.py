"""Steps that an action tries out, and then commits or discards.

It follows `scheduler/framework/statement.go`.
"""

from __future__ import annotations

from typing import NamedTuple

from sim.engine.ledger import PREEMPTED
from sim.objects.pods.pod import Pod
from sim.scheduler.cycle import Cycle
from sim.tiers.dra.claims import Claims
from sim.tiers.volcano.groups import PENDING, PIPELINED, PLACED, RELEASING, Status
from sim.tiers.volcano.session import Session


class Step(NamedTuple):
    status: Status
    pod: Pod
    row: int
    preemptor: Pod | None = None  # Only an eviction has one.


class Statement:
    """A log of steps that can be undone.

    Each step shows at once in filters, scores and shares, but only `commit` writes to the store.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._cluster = session.cluster
        self.steps: list[Step] = []

    def allocate(self, cycle: Cycle, row: int) -> bool:
        """Reserve a node for the cycle's pod, and return whether that worked."""
        if reserved := self._session.binder.reserve(cycle, row):
            self._record(Step(PLACED, cycle.pod, row))
        return reserved

    def pipeline(self, pod: Pod, row: int) -> bool:
        """Promise the pod room that leaving pods still hold, and return whether that worked."""
        # Volcano reserves a pipelined pod's devices with no node's name, which fails.
        claims = self._cluster.part(Claims).of(pod) if pod.spec.resource_claims else []
        if isinstance(claims, str) or not all(claim.allocation for claim in claims):
            return False
        self._cluster.assume(pod, row)
        self._promise(pod, row, 1)
        self._record(Step(PIPELINED, pod, row))
        return True

    def evict(self, victim: Pod, preemptor: Pod) -> None:
        """Take a victim off its node for now."""
        row = victim.row
        self._cluster.forget(victim)
        self._promise(victim, row, -1)
        self._session.placement.future_idle.releasing = True
        self._record(Step(RELEASING, victim, row, preemptor))

    def replay(self, steps: list[Step]) -> None:
        """Allocate and pipeline again what a trial did, on the state that it began with."""
        placement = self._session.placement
        for status, pod, row, _ in steps:
            if status is PIPELINED:
                self.pipeline(pod, row)
            elif placement.passes(cycle := placement.cycle(pod), row):
                self.allocate(cycle, row)

    def discard(self, keep: int = 0) -> None:
        """Undo all but the first `keep` steps."""
        while len(self.steps) > keep:
            status, pod, row, _ = self.steps.pop()
            if status is PLACED:
                self._session.binder.release(pod)
            elif status is PIPELINED:
                self._cluster.forget(pod)
                self._promise(pod, row, -1)
            else:
                self._restore(pod, row)
            self._session.cache.group_of[pod].move(pod, PLACED if pod.node else PENDING)

    def commit(self) -> None:
        """Bind the allocated pods and evict the victims. Pipelined pods last only the session."""
        session, store = self._session, self._cluster.store
        ledger, now, group_of = store.ledger, store.clock.now, session.cache.group_of
        steps, self.steps = self.steps, [s for s in self.steps if s.status is PIPELINED]
        for status, pod, row, preemptor in steps:
            if status is not PIPELINED:
                session.changed = True
            if status is PLACED:
                session.cache.nominated.pop(pod, None)
                session.binder.confirm(pod, now)
                session.cache.reclaimed.discard(group_of[pod].key)
            elif preemptor:
                self._restore(pod, row)
                session.cache.nominated[preemptor] = row
                node = ledger.node_names[self._cluster.names[row]]
                ledger.preemptions.add((now, preemptor.uid, pod.uid, node, min(pod.started, now)))
                if group_of[pod].queue is not group_of[preemptor].queue:
                    session.cache.reclaimed.add(group_of[pod].key)
                store.terminate(pod, PREEMPTED)
        self.keep()

    def keep(self) -> None:
        """Let the steps stand until the session closes, and undo them then."""
        if self.steps:
            self._session.at_close.append(self.discard)

    def _record(self, step: Step) -> None:
        self.steps.append(step)
        self._session.cache.group_of[step.pod].move(step.pod, step.status)

    def _restore(self, victim: Pod, row: int) -> None:
        self._cluster.assume(victim, row)
        self._promise(victim, row, 1)

    def _promise(self, pod: Pod, row: int, sign: int) -> None:
        vector, promised = sign * self._cluster.footprints[pod.shape].vector, self._session.promised
        if row in promised:
            vector[: len(promised[row])] += promised[row]
        promised[row] = vector

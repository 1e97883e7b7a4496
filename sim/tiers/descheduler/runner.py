"""Runs one policy: it makes a pass when one is due and could find something, and else sleeps."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from sim.engine.clock import RECORDER
from sim.objects.pods.label_index import PodIndex
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER, SECOND
from sim.tiers.base import TierContext
from sim.tiers.descheduler import kinds
from sim.tiers.descheduler.kinds import EVICTOR, Args, DeschedulerPolicy
from sim.tiers.descheduler.loops import Loops
from sim.tiers.descheduler.one_pass import Pass
from sim.tiers.descheduler.programs import Timing
from sim.tiers.descheduler.protections import Protections
from sim.tiers.descheduler.section import Descheduled
from sim.tiers.descheduler.strategies import duplicates, lifetime, spread, utilization, violations
from sim.tiers.descheduler.view import View

# The two other strategies look for containers that fail, and here none does.
_STRATEGIES: dict[str, Callable[[Pass, Args], None]] = {
    kinds.SPREAD: spread.spread,
    kinds.DUPLICATES: duplicates.duplicates,
    kinds.LOW: utilization.low_utilization,
    kinds.HIGH: utilization.high_utilization,
    kinds.TAINTS: violations.node_taints,
    kinds.NODE_AFFINITY: violations.node_affinity,
    kinds.ANTI_AFFINITY: violations.anti_affinity,
    kinds.LIFETIME: lifetime.lifetime,
}


class Runner:
    """One running descheduler. Call `wake` for each change that a pass could see."""

    def __init__(
        self,
        context: TierContext,
        policy: DeschedulerPolicy,
        timing: Timing,
        index: PodIndex,
        loops: Loops,
        evicted: dict[str, str],
    ) -> None:
        """`evicted` gets each pod's key and strategy. Raise ValueError if it would not start."""
        self.policy, self.timing, self._evicted = policy, timing, evicted
        self._context, self._index, self._loops = context, index, loops
        self._clock, self._owners = context.store.clock, context.controllers.owners
        evictors = [each.args(EVICTOR) for each in policy.profiles]
        self._protections = [Protections(args, context.store) for args in evictors]
        self._min_age = max((args.min_pod_age or 0 for args in evictors), default=0)
        self._strategies = [
            (name, profile.args(name), protections)
            for heading in ("deschedule", "balance")
            for profile, protections in zip(policy.profiles, self._protections, strict=True)
            for name in getattr(profile.plugins, heading).enabled
            if name in _STRATEGIES
        ]
        self._began, self._last, self._due = self._clock.now, -1, NEVER
        self._awake = False  # If this is set, the very next pass is on the clock.
        self._changed: set[str] | None = None  # These are namespaces. None stands for all.
        self.wake()

    def wake(self, namespace: str | None = None) -> None:
        """Have the next pass made, and have it look at one namespace or at all."""
        if namespace is None:
            self._changed = None
        elif self._changed is not None:
            self._changed.add(namespace)
        if not self._awake:
            self._awake = True
            self._plan(self._clock.now)

    def stop(self) -> None:
        self._due = NEVER

    def protections(self, pod: Pod) -> list[str]:
        """List why the profiles leave a bound pod alone. The list is empty if any may evict it."""
        view = self._view()
        found = [each.protection(pod, view) for each in self._protections]
        return list(dict.fromkeys(each.reason for each in found if each)) if all(found) else []

    def unmodelled(self) -> Iterator[str]:
        """Yield what a reader must know about the policy."""
        for name, args, _ in self._strategies:
            if args.metrics_utilization:
                yield f"{name} evicts nothing here, since metricsUtilization is not modelled"
            if name == kinds.LIFETIME and self._owners.endless:
                yield f"{name} never ends, so it stops with the last input; set --until to go on"
            if args.conditions:
                yield f"{name} evicts nothing here, since its conditions are not modelled"
        if any("PodsWithoutPDB" in p.args(EVICTOR).protections for p in self.policy.profiles):
            yield "PodsWithoutPDB protects every pod, as it does in descheduler v0.36"

    def _view(self) -> View:
        return View(self._context.cluster, self._index, self.policy.node_selector)

    def _plan(self, time: int) -> None:
        due = self.timing.first_from(max(time, self._last + 1), self._began, self._clock.origin)
        if due < self._due:
            self._due = due
            self._clock.at(due, RECORDER, self._run)

    def _run(self, _: None) -> None:
        now, owners = self._clock.now, self._owners
        if now != self._due:
            return
        self._last, self._due, self._awake = now, NEVER, False
        if owners.frozen or (now and now == owners.closing):  # No pod could be replaced.
            return
        view = self._view()
        if np.count_nonzero(view.nodes) < 2:
            return
        changed, self._changed = self._changed, set()
        if changed is None:
            changed = {shape.namespace for shape in self._index.pods_of}
        salt = self._context.streams.scalars(f"descheduler/{now}").getrandbits(60)
        # After the last input no pod grows older, or a run with PodLifeTime would never end.
        ages_at = min(now, owners.horizon)
        current = Pass(self.policy, view, sorted(changed), salt, ages_at, self._evict)
        for name, args, protections in self._strategies:
            current.begin(name, protections)
            _STRATEGIES[name](current, args)
        if self._changed is not None:
            self._changed |= current.unsettled
        if now <= owners.horizon:
            self._loops.end_streaks(current.wanted, now - self._min_age)
        if current.next_due > now and current.next_due != NEVER:
            self._plan(current.next_due)

    def _evict(self, pod: Pod, strategy: str) -> bool:
        now, ledger = self._clock.now, self._context.store.ledger
        if now > self._owners.horizon and self._loops.is_looping(pod):
            return False
        seconds = self.policy.grace_period_seconds
        if not self._context.evict(pod, grace=seconds and seconds * SECOND).evicted:
            return False
        if strategy == kinds.LIFETIME:  # It is meant to come back to every pod, so it is no loop.
            self._context.controllers.watchdog.progress()
        else:
            self._loops.evicted(pod, strategy, now)
        self._evicted[pod.key] = strategy
        workload = ledger.qualified(pod.shape.workload)
        ledger.records[Descheduled].append(Descheduled(now, workload, strategy))
        return True

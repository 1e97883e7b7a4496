"""Decides which policies run in a cluster and when, and tells their runners of changes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sim.engine.clock import CONTROLLER
from sim.engine.wakeup import Wakeup
from sim.objects.errors import Assumption
from sim.objects.kinds.node import Node
from sim.objects.kinds.policy import Namespace, PodDisruptionBudget
from sim.objects.meta import RECORDED, KubeObject
from sim.objects.pods.label_index import PodIndex
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.storage.kinds import PersistentVolumeClaim
from sim.tiers.base import ClusterTier, TierContext
from sim.tiers.descheduler.kinds import API_VERSION, Descheduler, DeschedulerPolicy
from sim.tiers.descheduler.loops import ROUNDS_ALLOWED, Loops
from sim.tiers.descheduler.programs import (
    HELM_DEFAULT,
    PROGRAM,
    RUNNING_KINDS,
    Installation,
    Timing,
    installation_of,
)
from sim.tiers.descheduler.protections import EVICT, PREFER_NO_EVICTION
from sim.tiers.descheduler.runner import Runner
from sim.tiers.descheduler.section import DeschedulerSection
from sim.util.text import first_few


class Descheduling(ClusterTier):
    """The descheduler. A policy that is given as a file takes the place of those in ConfigMaps."""

    title = "Descheduler"
    section = DeschedulerSection()
    kinds = (DeschedulerPolicy, Descheduler)
    api_versions = {"DeschedulerPolicy": API_VERSION}
    annotations = (EVICT, PREFER_NO_EVICTION)
    configuration_kind = DeschedulerPolicy
    configuration_group = DeschedulerPolicy.group
    configuration_name = "policy"
    config_maps = ("descheduler", "descheduler-policy-configmap")
    program = PROGRAM

    def __init__(self, context: TierContext) -> None:
        super().__init__(context)
        self._store = store = context.store
        self._runners: dict[str, Runner] = {}
        self._index, self._loops = PodIndex(), Loops()
        self._evicted: dict[str, str] = {}
        self._review = Wakeup(store.clock, CONTROLLER, self._start_runners)
        self._pod_watch = store.watch_pods(
            created=self._created,
            bound=self._pod_changed,
            readiness=self._pod_changed,
            reshaped=self._reshaped,
            terminating=self._pod_changed,
            removed=self._removed,
            start=False,
        )
        store.watch(self.kinds, self._configuration_changed)

    def state(self) -> dict[str, Any]:
        return {"evictions": dict(self._evicted)} if self._pod_watch.running else {}

    def explain(self, pod: Pod) -> list[str]:
        if pod.key in self._evicted and (pod.terminating or pod.gone):
            return [f"It was evicted by {self._evicted[pod.key]}."]
        if not pod.node or pod.terminating or pod.gone:
            return []
        reasons = [runner.protections(pod) for runner in self._runners.values()]
        if not (reasons and all(reasons)):
            return []
        return [f"It is not evicted, since {' and '.join(reasons[0])}."]

    def warnings(self) -> list[str]:
        texts = list(self._loop_warnings())
        policies = self._store.all(DeschedulerPolicy).values()
        if not self._given_policy():
            texts += [
                f"{each.title} runs the descheduler, but its policy is not in the input: "
                "add its ConfigMap"
                for each in self._installations()
                if each.timing and not any(each.mounts(p.namespace, p.name) for p in policies)
            ]
        if not policies and self._store.all(Descheduler):
            texts.append("a Descheduler does nothing without a DeschedulerPolicy")
        return texts

    def _loop_warnings(self) -> Iterator[str]:
        found = self._loops.found
        for strategy in dict.fromkeys(found.values()):
            names = first_few([name for name in found if found[name] == strategy], 3)
            text = (
                f"a descheduling loop: {strategy} evicted pods of {names}, and then their "
                f"replacements in {ROUNDS_ALLOWED} passes, since the scheduler places them where "
                "the policy does not want them"
            )
            endless = self.context.controllers.owners.endless
            yield text + ("; it was cut off after the last input" if endless else "")

    def _configuration_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        store = self._store
        if not self._pod_watch.running:
            self._index = PodIndex(store.pods.values())
            self._pod_watch.start()
            store.watch(RUNNING_KINDS, self._workload_changed)
            store.watch([Node], lambda old, new: self._wake(None))
            store.watch([Namespace], lambda old, new: self._wake((new or old).name))
            namespaced = (PersistentVolumeClaim, PodDisruptionBudget)
            store.watch(namespaced, lambda old, new: self._wake((new or old).namespace))
        self._review.request()

    def _workload_changed(self, old: Any, new: Any) -> None:
        if any(installation_of(each) for each in (old, new) if each):
            self._review.request()

    def _installations(self) -> list[Installation]:
        workloads: Iterator[Any] = (w for k in RUNNING_KINDS for w in self._store.all(k).values())
        return list(filter(None, map(installation_of, workloads)))

    def _given_policy(self) -> DeschedulerPolicy | None:
        return self._store.all(DeschedulerPolicy).get(f"default/{self.configuration_name}")

    def _timed_policies(self) -> Iterator[tuple[DeschedulerPolicy, Timing]]:
        """Yield the policies that run. A Descheduler object goes before any workload's timing."""
        store, installations = self._store, self._installations()
        chosen = [Timing(each.spec.interval) for each in store.all(Descheduler).values()]
        if given := self._given_policy():
            timings = (*chosen[-1:], *(each.timing for each in installations))
            yield given, next(filter(None, timings), HELM_DEFAULT)
            return
        for policy in store.all(DeschedulerPolicy).values():
            if RECORDED in policy.metadata.annotations:
                continue
            own = [each for each in installations if each.mounts(policy.namespace, policy.name)]
            if timing := next(filter(None, (*chosen[-1:], *(each.timing for each in own))), None):
                yield policy, timing
            elif not installations:
                text = Assumption(
                    "no workload in the input runs this policy, so it runs every 2 minutes: add"
                    " its Deployment or CronJob for the real interval"
                )
                store.ledger.warn(text, f"DeschedulerPolicy {policy.key}")
                yield policy, HELM_DEFAULT

    def _start_runners(self) -> None:
        """Give each policy a runner. One whose policy and timing are the same keeps its turns."""
        before, self._runners = self._runners, {}
        for policy, timing in self._timed_policies():
            old = before.get(policy.key)
            if old and (old.policy, old.timing) == (policy, timing):
                self._runners[policy.key] = before.pop(policy.key)
            else:
                for text in self._start(policy, timing):
                    self._store.ledger.warn(text, f"DeschedulerPolicy {policy.key}")
        for runner in before.values():
            runner.stop()

    def _start(self, policy: DeschedulerPolicy, timing: Timing) -> list[str]:
        """Start a policy's runner if it can run, and return the warnings about it."""
        problem = policy.problem
        if not problem:
            try:
                runner = Runner(
                    self.context, policy, timing, self._index, self._loops, self._evicted
                )
            except ValueError as error:
                problem = str(error)
            else:
                self._runners[policy.key] = runner
                return list(runner.unmodelled())
        return [f"this descheduler is left out, since v0.36 would refuse its policy: {problem}"]

    def _wake(self, namespace: str | None) -> None:
        for runner in self._runners.values():
            runner.wake(namespace)

    def _pod_changed(self, pod: Pod) -> None:
        self._wake(pod.shape.namespace)

    def _created(self, pod: Pod) -> None:
        self._index.add(pod, pod.shape)
        self._loops.created(pod)
        self._pod_changed(pod)

    def _reshaped(self, pod: Pod, old: Shape) -> None:
        self._index.remove(pod, old)
        self._index.add(pod, pod.shape)
        self._pod_changed(pod)

    def _removed(self, pod: Pod) -> None:
        self._index.remove(pod, pod.shape)
        self._pod_changed(pod)

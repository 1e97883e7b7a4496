"""Rebuilding the recorded cluster step by step. The clock stands still, so nothing else acts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sim.dra.claims import Claims
from sim.engine.batch import Batch
from sim.engine.ledger import DELETED as REMOVED
from sim.inputs.manifests import metadata, name_of, namespace_of, section
from sim.inputs.recordings.lines import DELETED, Change
from sim.objects.decoding import Document
from sim.objects.duration import SECOND
from sim.objects.pod import Pod
from sim.playback import Progress
from sim.studies.auditing.order import Burst, Decision
from sim.studies.auditing.steps import Binding, Nomination, Step
from sim.studies.auditing.verdicts import Verdict, refusal
from sim.world import World

_LONGEST_CROSSING = 5 * SECOND


class Finding(NamedTuple):
    binding: Binding
    pod: str
    verdict: Verdict
    reordered: bool


class Retracer:
    def __init__(self, world: World) -> None:
        self.unjudged: Counter[str] = Counter()  # bindings, by the name of their scheduler
        self._world = world
        self._store, self._scheduler = world.store, world.scheduler
        self._nominees: dict[str, Pod] = {}
        self._burst: list[Decision] = []

    def findings(self, steps: list[Step], progress: Progress | None) -> Iterator[Finding]:
        start = 0
        while start < len(steps) and _is_there_at_first(steps[start]):
            start += 1
        self._world.apply([each.document for each in steps[:start] if isinstance(each, Change)])
        for number, step in enumerate(steps[start:], start):
            if not self._joins_burst(step):
                yield from self._settle()
            if isinstance(step, Binding):
                self._bind(step)
            elif isinstance(step, Nomination):
                self._nominate(step)
            else:
                self._change(step)
            if progress and not number % 256:
                progress(number / len(steps))
        yield from self._settle()

    def _joins_burst(self, step: Step) -> bool:
        if not (self._burst and isinstance(step, Binding)):
            return False
        return abs(step.time - self._burst[-1].binding.time) <= _LONGEST_CROSSING

    def _bind(self, binding: Binding) -> None:
        pod = self._nominees.pop(_key(binding.pod), None) or self._pod(binding.pod)
        row = self._world.cluster.row(binding.node)
        decision = Decision(binding, pod, row, self._scheduler.nominations.row_of.get(pod, -1))
        if pod.spec.scheduler_name in self._scheduler.profiles:
            self._burst.append(decision)
        else:
            self.unjudged[pod.spec.scheduler_name] += 1
            self._commit(decision)

    def _settle(self) -> Iterator[Finding]:
        burst, self._burst = self._burst, []
        for decision, verdict, reordered in Burst(self._scheduler, burst).settled():
            if not verdict.feasible:
                reason = refusal(self._scheduler, decision.pod, decision.binding.node)
                verdict = verdict._replace(reason=reason)
            self._commit(decision)
            yield Finding(decision.binding, decision.pod.key, verdict, reordered)

    def _commit(self, decision: Decision) -> None:
        pod = decision.pod
        if decision.nominated >= 0:
            self._scheduler.nominations.remove(pod)
        pod.node, pod.initial = decision.binding.node, True
        self._store.create(pod)

    def _pod(self, document: Document) -> Pod:
        [pod] = Batch(self._store, [document]).new_pods
        return pod

    def _nominate(self, step: Nomination) -> None:
        key, nominations = _key(step.pod), self._scheduler.nominations
        if pod := self._nominees.pop(key, None):
            nominations.remove(pod)
        if step.node:
            pod = self._nominees[key] = self._pod(step.pod)
            nominations.add(pod, self._world.cluster.row(step.node))

    def _change(self, change: Change) -> None:
        world, document = self._world, change.document
        if document.kind == "ResourceClaim":
            claims, allocated = world.cluster.part(Claims), section(document.data, "status")
            claim = claims.all.get(_key(document))
            if claim and (change.type == DELETED or not allocated.get("allocation")):
                claims.deallocate(claim)
        if change.type == DELETED:
            world.delete([document], graceful=False)
            return
        world.apply([document])
        if change.of_pod and metadata(document.data).get("deletionTimestamp"):
            self._store.terminate(self._store.pods[_key(document)], REMOVED)


def _is_there_at_first(step: Step) -> bool:
    return isinstance(step, Change) and not step.time and step.type != DELETED


def _key(document: Document) -> str:
    return f"{namespace_of(document)}/{name_of(document)}"

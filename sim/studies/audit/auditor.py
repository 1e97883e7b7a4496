"""Rebuilds the recorded cluster step by step, and judges each decision on the way."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from sim.engine.api.transaction import Transaction
from sim.engine.ledger import DELETED as REMOVED
from sim.inputs.documents.manifests import metadata, name_of, namespace_of, section
from sim.inputs.recordings.lines import DELETED, Change
from sim.objects.decoding import Document
from sim.objects.pods.pod import Pod
from sim.runtime.playback import Progress
from sim.runtime.world import World
from sim.studies.audit.order import StepQueue
from sim.studies.audit.steps import Binding, Nomination, Step
from sim.studies.audit.verdicts import Verdict, judge, refusal
from sim.tiers.dra.claims import Claims


class Finding(NamedTuple):
    """The verdict on one real decision."""

    binding: Binding
    pod: str
    verdict: Verdict
    reordered: bool  # It was judged ahead of something that landed first.


class Auditor:
    """Takes a recording's steps in a world whose clock stands still, so that nothing else acts."""

    def __init__(self, world: World) -> None:
        self.unjudged: Counter[str] = Counter()  # It counts bindings by their scheduler's name.
        self._world = world
        self._store, self._scheduler = world.store, world.scheduler
        self._nominees: dict[str, Pod] = {}
        self._waiting: dict[Binding, Pod] = {}

    def findings(
        self, steps: list[tuple[float, Step]], progress: Progress | None
    ) -> Iterator[Finding]:
        """Judge each decision once and then make it, so that all verdicts hold in one order."""
        first = list(takewhile(_is_initial, (step for _, step in steps)))
        self._world.apply([each.document for each in first if isinstance(each, Change)])
        queue = StepQueue(steps[len(first) :])
        for number, (position, step) in enumerate(queue, len(first)):
            yield from self._take_step(queue, position, step)
            if progress and not number % 256:
                progress(number / len(steps))

    def _take_step(self, queue: StepQueue, position: float, step: Step) -> Iterator[Finding]:
        """Take a step, after the decisions that agree now, since the step may spoil them."""
        while agreeing := self._first_agreeing(queue.possible(position, step)):
            binding, verdict = agreeing
            queue.take(binding, early=binding is not step)
            yield Finding(binding, self._commit(binding).key, verdict, binding is not step)
            if binding is step:
                return
        if isinstance(step, Binding):
            queue.take(step, early=False)
            yield from self._commit_anyway(step)
        elif isinstance(step, Nomination):
            self._nominate(step)
        else:
            self._change(step)

    def _first_agreeing(self, bindings: list[Binding]) -> tuple[Binding, Verdict] | None:
        for each in bindings:
            if (verdict := self._judge(each)) and verdict.best:
                return each, verdict
        return None

    def _commit_anyway(self, binding: Binding) -> Iterator[Finding]:
        """Make a binding whose turn has come, although the simulator would not have chosen it."""
        verdict, pod = self._judge(binding), self._pod_of(binding)
        if verdict and not verdict.feasible:
            verdict = verdict._replace(reason=refusal(self._scheduler, pod, binding.node))
        self._commit(binding)
        if verdict:
            yield Finding(binding, pod.key, verdict, False)
        else:
            self.unjudged[pod.spec.scheduler_name] += 1

    def _judge(self, binding: Binding) -> Verdict | None:
        """Judge a binding in the present state. Return None if another scheduler made it."""
        pod = self._pod_of(binding)
        if pod.spec.scheduler_name not in self._scheduler.profiles:
            return None
        return judge(self._scheduler, pod, self._world.cluster.row(binding.node))

    def _pod_of(self, binding: Binding) -> Pod:
        if binding not in self._waiting:
            self._waiting[binding] = self._nominees.get(_key(binding.pod)) or self._new_pod(
                binding.pod
            )
        return self._waiting[binding]

    def _commit(self, binding: Binding) -> Pod:
        """Put the pod on its real node, and give its claims their real devices."""
        pod = self._waiting.pop(binding)
        if self._nominees.pop(pod.key, None):
            self._scheduler.nominations.remove(pod)
        pod.node, pod.initial = binding.node, True
        self._store.create(pod, exists=True)
        for each in binding.allocations:
            self._change(each)
        return pod

    def _new_pod(self, document: Document) -> Pod:
        [pod] = Transaction(self._store, [document]).new_pods
        return pod

    def _nominate(self, step: Nomination) -> None:
        key, nominations = _key(step.pod), self._scheduler.nominations
        if pod := self._nominees.pop(key, None):
            nominations.remove(pod)
        if step.node:
            pod = self._nominees[key] = self._new_pod(step.pod)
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


def _is_initial(step: Step) -> bool:
    return isinstance(step, Change) and not step.time and step.type != DELETED


def _key(document: Document) -> str:
    return f"{namespace_of(document)}/{name_of(document)}"

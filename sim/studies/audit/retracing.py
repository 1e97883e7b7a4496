"""Rebuilding the recorded cluster step by step. The clock stands still, so nothing else acts."""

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
from sim.studies.audit.order import Agenda
from sim.studies.audit.steps import Binding, Nomination, Step
from sim.studies.audit.verdicts import Verdict, judge, refusal
from sim.tiers.dra.claims import Claims


class Finding(NamedTuple):
    binding: Binding
    pod: str
    verdict: Verdict
    reordered: bool  # judged ahead of something that landed first


class Retracer:
    def __init__(self, world: World) -> None:
        self.unjudged: Counter[str] = Counter()  # bindings, by the name of their scheduler
        self._world = world
        self._store, self._scheduler = world.store, world.scheduler
        self._nominees: dict[str, Pod] = {}
        self._waiting: dict[Binding, Pod] = {}

    def findings(
        self, steps: list[tuple[float, Step]], progress: Progress | None
    ) -> Iterator[Finding]:
        """Each decision is judged once and then made, so all of them hold in one order."""
        first = list(takewhile(_is_there_at_first, (step for _, step in steps)))
        self._world.apply([each.document for each in first if isinstance(each, Change)])
        agenda = Agenda(steps[len(first) :])
        for number, (place, step) in enumerate(agenda, len(first)):
            yield from self._take_turn(agenda, place, step)
            if progress and not number % 256:
                progress(number / len(steps))

    def _take_turn(self, agenda: Agenda, place: float, step: Step) -> Iterator[Finding]:
        """First make the decisions that agree as things stand, for the step may spoil them."""
        while found := self._agreeing(agenda.possible(place, step)):
            binding, verdict = found
            agenda.take(binding, early=binding is not step)
            yield Finding(binding, self._commit(binding).key, verdict, binding is not step)
            if binding is step:
                return
        if isinstance(step, Binding):
            agenda.take(step, early=False)
            yield from self._disagreeing(step)
        elif isinstance(step, Nomination):
            self._nominate(step)
        else:
            self._change(step)

    def _agreeing(self, bindings: list[Binding]) -> tuple[Binding, Verdict] | None:
        for each in bindings:
            if (verdict := self._judge(each)) and verdict.best:
                return each, verdict
        return None

    def _disagreeing(self, binding: Binding) -> Iterator[Finding]:
        verdict, pod = self._judge(binding), self._pod_of(binding)
        if verdict and not verdict.feasible:
            verdict = verdict._replace(reason=refusal(self._scheduler, pod, binding.node))
        self._commit(binding)
        if verdict:
            yield Finding(binding, pod.key, verdict, False)
        else:
            self.unjudged[pod.spec.scheduler_name] += 1

    def _judge(self, binding: Binding) -> Verdict | None:
        """None for the decision of another scheduler."""
        pod = self._pod_of(binding)
        if pod.spec.scheduler_name not in self._scheduler.profiles:
            return None
        return judge(self._scheduler, pod, self._world.cluster.row(binding.node))

    def _pod_of(self, binding: Binding) -> Pod:
        if binding not in self._waiting:
            self._waiting[binding] = self._nominees.get(_key(binding.pod)) or self._pod(binding.pod)
        return self._waiting[binding]

    def _commit(self, binding: Binding) -> Pod:
        pod = self._waiting.pop(binding)
        if self._nominees.pop(pod.key, None):
            self._scheduler.nominations.remove(pod)
        pod.node, pod.initial = binding.node, True
        self._store.create(pod)
        for each in binding.allocations:
            self._change(each)
        return pod

    def _pod(self, document: Document) -> Pod:
        [pod] = Transaction(self._store, [document]).new_pods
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

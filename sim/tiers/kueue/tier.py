"""What Kueue tells the rest of a simulation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

from sim.engine.ledger import Pending
from sim.objects.pods.pod import Pod
from sim.tiers.base import ClusterTier, TierContext
from sim.tiers.kueue import preview, reasons
from sim.tiers.kueue.config import Configuration
from sim.tiers.kueue.job_pods import waiting_pods
from sim.tiers.kueue.manager import Manager
from sim.tiers.kueue.objects import KINDS
from sim.tiers.kueue.results.section import QuotaSection
from sim.tiers.kueue.workload import Workload

_MISTAKES = ("no such queue", "no such priority class", "queue is inactive", "namespace is not")


class Kueue(ClusterTier):
    title = "Kueue"
    section = QuotaSection()
    kinds = KINDS
    unmodelled_groups = {
        "kueue.x-k8s.io": (
            "topology-aware scheduling, admission checks and MultiKueue are not modelled"
        ),
    }
    annotations = ("kueue.x-k8s.io/",)
    configuration_kind = Configuration
    configuration_group = Configuration.group

    def __init__(self, context: TierContext) -> None:
        super().__init__(context)
        self._manager = context.store.admission_hook = Manager(context.store)

    def state(self) -> dict[str, Any]:
        found, parts = {}, Counter[str]()
        for workload in sorted(self._manager.workloads.values(), key=lambda w: not w.admitted):
            admission_request, key = workload.admission_request, workload.admission_request.key
            if admission_request.part:
                key = f"{key}/{parts[key]}"
                parts[admission_request.key] += 1
            names = [each.name for each in workload.pod_sets]
            found[key] = {
                "admitted": workload.admitted,
                "clusterQueue": workload.queue.name
                if workload.admitted and workload.queue
                else None,
                "flavors": dict(zip(names, map(dict, workload.flavors or ()), strict=False)),
                "counts": dict(
                    zip(names, admission_request.granted or workload.asked, strict=True)
                ),
                "labels": dict(workload.record.labels),
            }
        return {"workloads": found}

    def pending(self) -> dict[int, Pending]:
        manager = self._manager
        waiting = manager.pod_jobs.incomplete()
        said: dict[Hashable, str] = {}
        for workload in manager.workloads.values():
            text = "its job was admitted with fewer pods"
            if not workload.admitted:
                alike = (workload.queue, workload.alike) if workload.in_line else workload
                text = said[alike] = said.get(alike) or reasons.why(manager, workload)
            workload.record.reason = "" if workload.admitted else text
            waiting |= dict.fromkeys(waiting_pods(workload), text)
        hopeless = {
            shape: self.context.fits_no_node(Pod(pod.name, manager.pods.at_its_freest(shape)))
            for shape, pod in {pod.shape: pod for pod in waiting}.items()
        }
        return {pod.uid: Pending(hopeless[pod.shape], text) for pod, text in waiting.items()}

    def warnings(self) -> list[str]:
        manager = self._manager
        stuck: dict[str, list[str]] = {}
        for workload in manager.workloads.values():
            if not workload.admitted and (text := _mistake(manager, workload)):
                stuck.setdefault(text, []).append(workload.record.name)
        for pod, text in manager.pod_jobs.incomplete().items():
            stuck.setdefault(text, []).append(f"Pod/{pod.key}")
        return [
            f"{first}{f' and {len(rest):,} more' * bool(rest)}: not admitted: {text}"
            for text, (first, *rest) in stuck.items()
        ]

    def uncreated_pods(self) -> Iterator[Pod]:
        workloads = self._manager.workloads.values()
        return (pod for each in workloads for pod in waiting_pods(each) if not pod.gated)

    def explain(self, pod: Pod) -> list[str]:
        manager = self._manager
        if workload := preview.workload_of(manager, pod):
            return list(reasons.lines(manager, workload))
        problem = manager.pod_jobs.incomplete().get(pod)
        if pod.uid < 0 and pod.admission_request and manager.active:
            problem = manager.intake.verdict(pod.admission_request)[1]
        return [f"It has no Workload: {problem}"] if problem else []


def _mistake(manager: Manager, workload: Workload) -> str:
    """Why no amount of waiting would let it in."""
    if workload.cause.startswith(_MISTAKES):
        return reasons.why(manager, workload)
    if (queue := workload.queue) and (resource := reasons.oversized(workload, queue)):
        if resource not in queue.choices:
            return f"ClusterQueue {queue.name} has no quota for {resource}"
        return f"it needs more {resource} than ClusterQueue {queue.name} can ever have"
    return ""

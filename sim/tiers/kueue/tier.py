"""Kueue as a tier: what it declares, and what it tells the rest of a simulation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

from sim.engine.ledger import Pending
from sim.objects.errors import Stuck
from sim.objects.pods.pod import Pod
from sim.tiers.base import ClusterTier, TierContext
from sim.tiers.kueue import explain
from sim.tiers.kueue.api.config import Configuration
from sim.tiers.kueue.api.pending_reasons import MISCONFIGURED
from sim.tiers.kueue.cache.cache import KINDS
from sim.tiers.kueue.cache.state import Workload
from sim.tiers.kueue.jobs.workload_pods import waiting_pods
from sim.tiers.kueue.manager import Manager
from sim.tiers.kueue.results.section import QuotaSection
from sim.util.text import first_few


class Kueue(ClusterTier):
    """The tier that queues jobs until they get quota. `Manager` does the work."""

    title = "Kueue"
    section = QuotaSection()
    kinds = KINDS
    unmodelled_groups = {"kueue.x-k8s.io": ("admission checks and MultiKueue are not modelled")}
    annotations = ("kueue.x-k8s.io/",)
    configuration_kind = Configuration
    config_maps = ("kueue-manager-config",)
    configuration_group = Configuration.group

    def __init__(self, context: TierContext) -> None:
        super().__init__(context)
        self._manager = context.store.admission_hook = Manager(
            context.cluster, context.users_sort_key
        )

    def state(self) -> dict[str, Any]:
        states, parts = {}, Counter[str]()
        for workload in sorted(self._manager.workloads.values(), key=lambda w: not w.admitted):
            request, key = workload.admission_request, workload.admission_request.key
            if request.part:
                key = f"{key}/{parts[key]}"
                parts[request.key] += 1
            names = [each.name for each in workload.pod_sets]
            states[key] = {
                "admitted": workload.admitted,
                "clusterQueue": workload.queue.name
                if workload.admitted and workload.queue
                else None,
                "flavors": dict(zip(names, map(dict, workload.flavors or ()), strict=False)),
                "counts": dict(zip(names, request.granted or workload.wanted_counts, strict=True)),
                "topology": {
                    names[each.pod_set]: {"/".join(path): n for path, n in each.counts.items()}
                    for each in workload.places
                },
                "labels": dict(workload.record.labels),
            }
        return {"workloads": states}

    def pending(self) -> dict[int, Pending]:
        manager = self._manager
        waiting = manager.pod_integration.incomplete()
        messages: dict[Hashable, str] = {}
        for workload in manager.workloads.values():
            text = "its job was admitted with fewer pods"
            if workload.places and workload.counts == workload.wanted_counts:
                text = "it is beyond its job's last whole slice, and so has no place"
            if not workload.admitted:
                key = _class_of(workload)
                text = messages[key] = messages.get(key) or explain.why_pending(manager, workload)
            workload.record.reason = "" if workload.admitted else text
            waiting |= dict.fromkeys(waiting_pods(workload), text)
        unplaceable = {
            shape: self.context.fits_no_node(Pod(pod.name, manager.pods.with_any_flavor(shape)))
            for shape, pod in {pod.shape: pod for pod in waiting}.items()
        }
        return {pod.uid: Pending(unplaceable[pod.shape], text) for pod, text in waiting.items()}

    def warnings(self) -> list[str]:
        manager = self._manager
        stuck: dict[str, list[str]] = {}
        texts: dict[Hashable, str] = {}
        for workload in manager.workloads.values():
            if workload.admitted:
                continue
            if (key := _class_of(workload)) not in texts:
                texts[key] = _why_never_admitted(manager, workload)
            if text := texts[key]:
                stuck.setdefault(text, []).append(workload.record.name)
        for pod, text in manager.pod_integration.incomplete().items():
            stuck.setdefault(text, []).append(f"Pod/{pod.key}")
        return [
            Stuck(f"{first_few(names, 1)}: not admitted: {text}") for text, names in stuck.items()
        ]

    def uncreated_pods(self) -> Iterator[Pod]:
        workloads = self._manager.workloads.values()
        return (pod for each in workloads for pod in waiting_pods(each) if not pod.gated)

    def explain(self, pod: Pod) -> list[str]:
        manager = self._manager
        if workload := manager.workload_of(pod):
            return list(explain.describe(manager, workload))
        problem = manager.pod_integration.incomplete().get(pod)
        if pod.uid < 0 and pod.admission_request and manager.active:
            problem = manager.intake.classify(pod.admission_request)[1]
        return [f"It has no Workload: {problem}"] if problem else []


def _class_of(workload: Workload) -> Hashable:
    """Return a key that is equal for waiting workloads of which the same can be said."""
    return (workload.queue, workload.cached_key) if workload.queued else workload


def _why_never_admitted(manager: Manager, workload: Workload) -> str:
    """Say why no amount of waiting would admit the workload, or return no text."""
    if workload.pending_reason in MISCONFIGURED:
        return explain.why_pending(manager, workload)
    if (queue := workload.queue) and (resource := explain.oversized_resource(workload, queue)):
        if resource not in queue.flavors_of:
            return f"ClusterQueue {queue.name} has no quota for {resource}"
        return f"it needs more {resource} than ClusterQueue {queue.name} can ever have"
    return explain.why_never_placed(manager, workload)

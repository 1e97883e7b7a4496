"""All the controllers of one cluster."""

from __future__ import annotations

from sim.controllers.kubelet import Kubelet
from sim.controllers.nodes.budgets import DisruptionBudgets
from sim.controllers.nodes.disruptions import Disruptions
from sim.controllers.nodes.node_lifecycle import NodeLifecycle
from sim.controllers.traces.arrivals import Resubmitter
from sim.controllers.unlimited import Unlimited
from sim.controllers.volumes import Volumes
from sim.controllers.watchdog import Watchdog
from sim.controllers.workloads.dispatch import Workloads
from sim.controllers.workloads.frameworks import Frameworks
from sim.controllers.workloads.owners import Owners
from sim.controllers.workloads.pod_sets import PodSetJobs
from sim.engine.api.store import Store
from sim.engine.component import Component
from sim.engine.streams import Streams
from sim.objects.settings import Settings


class Controllers(Component):
    def __init__(self, store: Store, streams: Streams, settings: Settings) -> None:
        kubelet = Kubelet(store, int(settings.latency.startup))
        self.owners = Owners(store, kubelet, streams, int(settings.latency.rollout_step))
        self.lifecycle = NodeLifecycle(store, kubelet, int(settings.latency.node_monitor_grace))
        self.watchdog = Watchdog(self.owners)
        budgets = DisruptionBudgets(self.owners)
        self.disruptions = Disruptions(self.owners, self.lifecycle, budgets, self.watchdog.progress)
        Workloads(self.owners)
        Frameworks(self.owners, PodSetJobs(store))
        Unlimited(store)
        Volumes(store)
        Resubmitter(store, kubelet, requeue=settings.victims == "requeue")

    def warnings(self) -> list[str]:
        found = [self.watchdog.loop, self.watchdog.strays, self.lifecycle.unenforced]
        if self.owners.store.clock.idle:
            owners = (family.owner for family in self.owners.families.values())
            stuck = [owner.problem for owner in owners if owner and owner.problem]
            more = f" (and {len(stuck) - 1:,} more)" if len(stuck) > 1 else ""
            found += [self.watchdog.deadlock, *(f"{text}{more}" for text in stuck[:1])]
        return [text for text in found + [d.problem for d in self.disruptions.drains] if text]

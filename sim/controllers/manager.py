"""All the controllers of one cluster, and the requests that other parts make of them."""

from __future__ import annotations

from sim.controllers.kubelet import Kubelet
from sim.controllers.nodes.budgets import DisruptionBudgets
from sim.controllers.nodes.disruptions import Disruptions
from sim.controllers.nodes.eviction import EvictionResult, Evictions
from sim.controllers.nodes.node_lifecycle import NodeLifecycle
from sim.controllers.operators.workloads import OperatorWorkloads
from sim.controllers.quotas.enforcement import ResourceQuotas
from sim.controllers.traces.arrivals import Resubmitter
from sim.controllers.unlimited import Unlimited
from sim.controllers.volumes import Volumes
from sim.controllers.watchdog import Watchdog
from sim.controllers.workloads.daemon_set import DaemonSetController
from sim.controllers.workloads.dispatch import Workloads
from sim.controllers.workloads.frameworks import Frameworks
from sim.controllers.workloads.owners import Owners
from sim.controllers.workloads.pod_sets import PodSetJobs
from sim.controllers.workloads.scale import set_replicas
from sim.engine.api.store import Store
from sim.engine.component import Component
from sim.engine.streams import Streams
from sim.objects.errors import Stuck
from sim.objects.kinds.workloads import DaemonSet
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.settings import Settings
from sim.util.text import and_more


class Controllers(Component):
    """One cluster's controller manager and kubelets.

    The parts are told of changes in the order in which they are constructed here, so that order
    affects results.
    """

    def __init__(self, store: Store, streams: Streams, settings: Settings) -> None:
        self._store = store
        self.kubelet = kubelet = Kubelet(store, settings.latency)
        self.owners = Owners(store, kubelet, streams, int(settings.latency.rollout_step))
        self.lifecycle = NodeLifecycle(store, kubelet, int(settings.latency.node_monitor_grace))
        self.watchdog = Watchdog(self.owners)
        self.budgets = DisruptionBudgets(self.owners)
        self._evictions = Evictions(store, self.budgets)
        self.disruptions = Disruptions(
            self.owners, self.lifecycle, self._evictions, self.watchdog.progress
        )
        Workloads(self.owners)
        Frameworks(self.owners, PodSetJobs(store))
        OperatorWorkloads(self.owners)
        Unlimited(store)
        Volumes(store)
        Resubmitter(store, kubelet, requeue=settings.victims == "requeue")
        self.quotas = ResourceQuotas(store)

    def evict(self, pod: Pod, by: str, grace: int | None = None) -> EvictionResult:
        """Evict a pod as the Eviction API does, unless its PodDisruptionBudgets refuse."""
        return self._evictions.evict(pod, by, grace)

    def daemon_shapes(self) -> list[Shape]:
        """List the shape of each DaemonSet's pods, with the tolerations that they are given."""
        sets = self._store.all(DaemonSet).values()
        found = (self.owners.find("DaemonSet", each.namespace, each.name) for each in sets)
        shapes = (each.shape for each in found if isinstance(each, DaemonSetController))
        return [shape for shape in shapes if shape]

    def scale(self, kind: str, key: str, replicas: int) -> None:
        """Set the replicas of a workload, such as `"Deployment", "default/web"`.

        Its controller acts later in the same instant. Raise InputError if there is no such
        workload, if the kind has no replicas, or if the number is out of range.
        """
        set_replicas(self._store, kind, key, replicas)
        self.watchdog.demand_changed()

    def freeze(self) -> None:
        """From now on, let no pod reach the end of its run time and no Job reach its deadline.

        Pods are still made, started, evicted and deleted. A deadline that a pod has of its own,
        from its spec or from its row of a table, still deletes it.
        """
        self.kubelet.freeze()
        self.owners.frozen = True

    def warnings(self) -> list[str]:
        texts = [self.watchdog.loop_warning or self.watchdog.node_loop]
        if self._store.clock.idle:
            texts.append(self.watchdog.deadlock)
            controllers = (pods.controller for pods in self.owners.pods_by_owner.values())
            if stuck := [each.problem for each in controllers if each and each.problem]:
                texts.append(stuck[0] + and_more(len(stuck) - 1, " ({})"))
        texts += [drain.problem for drain in self.disruptions.drains]
        doubts = [self.watchdog.unknown_nodes_warning, self.lifecycle.unenforced_taints]
        return [*map(Stuck, filter(None, texts)), *filter(None, doubts)]

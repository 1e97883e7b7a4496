"""Karpenter's parts in one cluster, and the upkeep of its pools."""

from __future__ import annotations

from sim.engine.clock import ADMISSION
from sim.engine.wakeup import Wakeup
from sim.objects.catalog.kinds import CAPACITY_TYPE, SPOT, InstanceType, PriceList
from sim.objects.errors import Assumption
from sim.objects.kinds.workloads import DaemonSet
from sim.objects.meta import KubeObject
from sim.objects.storage.kinds import STORAGE_KINDS, CSINode
from sim.objects.values.duration import NEVER
from sim.tiers.base import TierContext
from sim.tiers.karpenter.catalogs import Sources
from sim.tiers.karpenter.cloud import Cloud
from sim.tiers.karpenter.disruption.candidates import drift_of
from sim.tiers.karpenter.disruption.controller import Disruption
from sim.tiers.karpenter.disruption.termination import Termination
from sim.tiers.karpenter.kinds import (
    DISRUPTED,
    EC2NodeClass,
    KarpenterSettings,
    NodeClassSpec,
    NodePool,
    Options,
)
from sim.tiers.karpenter.planning.hosts import Host
from sim.tiers.karpenter.planning.instance_types import InstanceTypes
from sim.tiers.karpenter.planning.pools import Pool
from sim.tiers.karpenter.planning.state import State
from sim.tiers.karpenter.provisioner import Provisioner
from sim.tiers.nodes.holds import HeldPools, may_grow, may_shrink
from sim.util.memo import Memo

_CONFIGURATION = (
    NodePool,
    EC2NodeClass,
    KarpenterSettings,
    InstanceType,
    PriceList,
    DaemonSet,
    HeldPools,
)


class Autoscaler:
    """Karpenter at work. It is made when a cluster gets its first NodePool."""

    def __init__(self, context: TierContext) -> None:
        self._context, self._store = context, context.store
        self.state = state = State(context)
        self._sources = Sources(context.store)
        self._cloud = cloud = Cloud(state, self._sources)
        self.provisioner = Provisioner(state, cloud, self._prepare)
        self.termination = Termination(state, cloud, self.provisioner.trigger)
        self.disruption = Disruption(
            state, cloud, self.provisioner, self.termination, self._prepare
        )
        self._is_stale = True
        self._changed_hosts = dict.fromkeys(state.hosts.values())
        self._upkeep = Wakeup(state.clock, ADMISSION, self._keep_up, repeats=True)
        state.on_node.append(self._node_changed)
        self._store.watch(_CONFIGURATION, self._configuration_changed)
        storage = [kind for kind in STORAGE_KINDS if kind is not CSINode]
        self._store.watch(storage, lambda old, new: state.rules_changed())
        context.controllers.disruptions.on_zone_change.append(cloud.withhold)
        self._keep_up()

    def _prepare(self) -> None:
        """Bring the state up to date."""
        if self._is_stale or self._changed_hosts:
            self._keep_up()

    def _configuration_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        self._is_stale = True
        self._upkeep.request()

    def _node_changed(self, host: Host) -> None:
        self._changed_hosts[host] = None
        self._upkeep.request()

    def _keep_up(self) -> None:
        hosts = self.state.hosts
        changed = [host for host in self._changed_hosts if hosts.get(host.name) is host]
        self._changed_hosts = {}
        for host in changed:
            if not (host.origin or host.starting):
                self._cloud.learn(host)
                self._is_stale |= self._sources.learn(host.node)
        if self._is_stale:
            self._is_stale = False
            self._configure()
            changed = list(hosts.values())
        for host in changed:
            self._review(host)

    def _review(self, host: Host) -> None:
        """Adopt a node that names a pool, and see whether it has drifted or lost its pool."""
        pool = self.state.pools.get(host.pool)
        if pool is None:
            if host.origin and host.pool and host.pool not in self._store.all(NodePool):
                self.termination.start(host, "its pool was deleted")
            return
        if host.origin is None:
            host.origin = pool.origin
            self.termination.set_timers(host)
            if DISRUPTED in host.node.spec.taints and not host.removal:
                self.termination.start(host, "it was being removed when the cluster was read")
        drift, since = drift_of(host, pool)
        if drift != host.drift:
            host.drift = drift
            host.drifted_since = max(since, self.state.clock.now) if drift else NEVER

    def _configure(self) -> None:
        store, given = self._store, self._store.all(NodePool).values()
        catalog = self._sources.catalog()
        zones = self._sources.zones(catalog, given)
        types = Memo[NodeClassSpec, InstanceTypes](lambda spec: InstanceTypes(catalog, zones, spec))
        daemons, pools = self._context.controllers.daemon_shapes(), []
        for each in given:
            if each.spec.replicas is not None:
                text = Assumption(
                    "a NodePool with replicas is not modelled: its nodes stay as they are"
                )
                store.ledger.warn(text, f"NodePool {each.name}")
                continue
            found = store.all(EC2NodeClass).get(each.spec.template.spec.node_class_ref.name)
            spec = found.spec if found else None
            pools.append(pool := Pool(each, spec, types[spec or NodeClassSpec()], daemons))
            pool.may_grow = may_grow(store, pool.name)
            pool.may_shrink = may_shrink(store, pool.name)
            self._warn_of_offerings(pool)
        settings = [each.spec for each in store.all(KarpenterSettings).values()]
        self.state.configure(pools, daemons, settings[-1] if settings else Options())
        self._cloud.withhold()

    def _warn_of_offerings(self, pool: Pool) -> None:
        types, where, warn = pool.types, f"NodePool {pool.name}", self._store.ledger.warn
        allowed = types.matching[pool.requirements]
        sold = {
            m.capacity_type for m in types.markets_for[pool.requirements] if m.stocked & allowed
        }
        unknown = [k for k in pool.asked.by_key if types.describes(k) and k not in types.with_label]
        if not allowed:
            hint = f": its types have no label {unknown[0]}" if unknown else ""
            warn(f"no offering in the catalog meets the pool's requirements{hint}", where)
        elif pool.requirements.get(CAPACITY_TYPE).has(SPOT) and SPOT not in sold:
            warn(
                "the pool allows spot nodes, but has no spot prices, so it launches none:"
                " add them to the catalog",
                where,
            )
        if any(each.capacity_type == "reserved" for each in types.markets_for[pool.requirements]):
            warn(
                Assumption(
                    "reserved capacity is not modelled, so none of it is launched, and the cost"
                    " may be too high"
                ),
                where,
            )

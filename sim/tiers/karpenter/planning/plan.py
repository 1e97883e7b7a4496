"""One pass of Karpenter's scheduler, which packs pods onto hosts and onto new claims."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import HostPort
from sim.objects.storage.kinds import CSINode
from sim.scheduler.plugins.node_ports import ports_clash
from sim.scheduler.plugins.volumes.attachments import attachments_of
from sim.tiers.karpenter.planning.hosts import Host
from sim.tiers.karpenter.planning.needs import Attempt, Entry, Need
from sim.tiers.karpenter.planning.pools import Claim, Pool
from sim.tiers.karpenter.planning.requirements import Requirements, conflict, narrowed
from sim.tiers.karpenter.planning.state import State
from sim.tiers.karpenter.planning.topology import (
    DomainTally,
    Group,
    HostTally,
    Tally,
    is_over_hosts,
)


class _Topology(NamedTuple):
    """What the topology rules allow one pod at this point of a plan."""

    over_hosts: Sequence[tuple[HostTally, bool]] = ()  # The flag says whether the pod counts.
    over_domains: Sequence[tuple[DomainTally, list[str]]] = ()


_NO_TOPOLOGY = _Topology()
_POD_AND_NEED = itemgetter(4, 5)
IsUseless = Callable[["Plan", Pod, Host | Claim], bool]


class Plan:
    """The places of some pods. Making a plan changes nothing in the cluster.

    `without` are hosts to leave out, beside those that are being removed. Choices that the real
    program makes at random follow from `seed`. The plan is `abandoned` as soon as a pod gets a
    place for which `is_useless` is true.
    """

    def __init__(
        self,
        state: State,
        entries: Iterable[Entry],
        seed: int,
        without: Sequence[Host] = (),
        is_useless: IsUseless | None = None,
    ) -> None:
        self.on_hosts: dict[Host, list[Pod]] = {}
        self.claims: list[Claim] = []
        self.failed: list[Pod] = []
        self.chose_at_random = self.abandoned = False
        self._is_useless = is_useless
        self._state, self._seed, self._without = state, seed, without
        self._layout = layout = state.layout
        self._hosts = layout.staying & ~sum([host.bit for host in without])
        self._free: dict[Host, dict[str, int]] = {}
        self._remaining: dict[Pool, dict[str, int]] = {}
        # These pods do not count where they are now.
        self._needs: dict[Pod, Need] = dict(map(_POD_AND_NEED, sorted(entries)))
        self._tallies: dict[Group, Tally] = {}
        self._planned_in: dict[Group, list[Host]] = {}  # These groups have no tally yet.
        self._solve()

    def refusals(self, pod: Pod) -> dict[str, str]:
        """Say why each pool makes no node for a pod that failed."""
        need = self._state.needs.of(pod)
        attempt = need.attempts[-1]
        topology, reasons = self._topology(need, attempt), {}
        for pool in self._state.pools.values():
            claim = Claim(pool, pool.types.all)
            reason = self._add_to_claim(claim, need, attempt, topology)
            full = "a node for it would exceed its limits" if pool.may_grow else "its size is held"
            reasons[pool.name] = reason or full
        return reasons

    def _solve(self) -> None:
        """Try each pod, and those that failed again for as long as another is placed."""
        queue: Collection[tuple[Pod, Need]] = self._needs.items()
        hopeless: set[Need] = set()  # These have failed since a pod was last placed.
        while queue:
            failed = []
            for pod, need in queue:
                if need not in hopeless and (place := self._place(pod, need)):
                    if self._is_useless and self._is_useless(self, pod, place):
                        self.abandoned = True
                        return
                    hopeless.clear()
                else:
                    hopeless.add(need)
                    failed.append((pod, need))
            if len(failed) == len(queue):
                break
            queue = failed
        self.failed = [pod for pod, _ in queue]

    def _place(self, pod: Pod, need: Need) -> Host | Claim | None:
        if need.shape.spec.resource_claims:
            return None
        with_room = self._layout.holding(need.requests.items(), self._hosts)
        for attempt in need.attempts:
            topology = self._topology(need, attempt)
            place: Host | Claim | None = None
            if hosts := with_room & self._layout.meeting[attempt.nodes]:
                place = self._to_host(pod, need, topology, hosts)
            if place := place or self._to_claim(pod, need, attempt, topology):
                for group in self._state.groups.links[need.shape].counted_in:
                    # A claim may narrow later, so it must be counted as it is now.
                    if isinstance(place, Claim):
                        self._tally(group).add_to_claim(place)
                    elif tally := self._tallies.get(group):
                        tally.add(place)
                    else:
                        self._planned_in.setdefault(group, []).append(place)
                return place
        return None

    def _topology(self, need: Need, attempt: Attempt) -> _Topology:
        links = self._state.groups.links[need.shape]
        if not (attempt.groups or links.barred_by):
            return _NO_TOPOLOGY
        over_hosts, over_domains = [], []
        for group in (*attempt.groups, *links.barred_by):
            tally, counts_itself = self._tally(group), group in links.counted_in
            if isinstance(tally, HostTally):
                over_hosts.append((tally, counts_itself))
            else:
                over_domains.append((tally, tally.allowed(attempt.required, counts_itself)))
        return _Topology(over_hosts, over_domains)

    def _tally(self, group: Group) -> Tally:
        tally = self._tallies.get(group)
        if tally is None:
            if is_over_hosts(group):
                tally = HostTally(group, self._needs)
            else:
                domains = self._state.domains[group.rule.key, group.rule.nodes]
                tally = DomainTally(group, self._needs, domains, self._hosts)
            self._tallies[group] = tally
            for host in self._planned_in.get(group, ()):
                tally.add(host)
        return tally

    def _to_host(self, pod: Pod, need: Need, topology: _Topology, hosts: int) -> Host | None:
        """Put the pod on the first of these hosts that takes it."""
        layout, shape, requests = self._layout, need.shape, need.requests.items()
        for tally, allowed in topology.over_domains:
            with_label = layout.with_label[tally.rule.key]
            hosts &= sum([with_label.get(domain, 0) for domain in allowed])
        while hosts:
            host = layout.order[(hosts & -hosts).bit_length() - 1]
            hosts ^= host.bit
            free = self._free.get(host) or host.free
            for resource, amount in requests:
                if free[resource] < amount:
                    break
            else:
                if (topology.over_hosts and _first_against(topology, host)) or (
                    (shape.ports or shape.spec.volumes) and self._is_in_the_way(host, pod)
                ):
                    continue
                free = self._free[host] = free.copy()
                for resource, amount in requests:
                    free[resource] -= amount
                self.on_hosts.setdefault(host, []).append(pod)
                return host
        return None

    def _is_in_the_way(self, host: Host, pod: Pod) -> bool:
        """Tell whether other pods have the host's ports, or all its attachments of volumes."""
        others, store = [*host.pods, *self.on_hosts.get(host, ())], self._state.store
        if _any_clash(pod.shape.ports, [port for each in others for port in each.shape.ports]):
            return True
        if not (pod.spec.volumes and (csi_node := store.all(CSINode).get(host.name))):
            return False
        counts = Counter(driver for driver, _ in attachments_of(store, [pod, *others]))
        limits = ((each.name, each.allocatable.count) for each in csi_node.spec.drivers)
        return any(limit is not None and counts[name] > limit for name, limit in limits)

    def _to_claim(
        self, pod: Pod, need: Need, attempt: Attempt, topology: _Topology
    ) -> Claim | None:
        """Put the pod on the emptiest claim that takes it, or else on a new one."""
        if len(self.claims) > 1:
            self.claims.sort(key=lambda claim: len(claim.pods))
        for claim in self.claims:
            if not self._add_to_claim(claim, need, attempt, topology):
                claim.pods.append(pod)
                return claim
        for pool in self._state.pools.values():
            claim = Claim(pool, self._within_limits(pool))
            if claim.types and not self._add_to_claim(claim, need, attempt, topology):
                claim.pods.append(pod)
                self.claims.append(claim)
                for resource in pool.limits:
                    self._remaining[pool][resource] -= pool.types.largest(resource, claim.types)
                return claim
        return None

    def _within_limits(self, pool: Pool) -> int:
        """Return the types of which the pool may have another node."""
        if not pool.may_grow:
            return 0
        if pool not in self._remaining:
            gone = [host for host in self._without if host.pool == pool.name]
            self._remaining[pool] = {
                resource: limit
                - self._layout.capacity_of_pool[pool.name, resource]
                + sum([host.capacity.get(resource, 0) for host in gone])
                for resource, limit in pool.limits.items()
            }
        types = pool.types.all
        for resource, left in self._remaining[pool].items():
            if resource != "nodes":
                types &= ~pool.types.by_capacity[resource].at_least(left + 1)
            elif left <= 0:
                return 0
        return types

    def _add_to_claim(self, claim: Claim, need: Need, attempt: Attempt, topology: _Topology) -> str:
        """Narrow a claim to what the pod needs, or else say why that cannot be done."""
        pool, ports = claim.pool, need.shape.ports
        if pool.taints and (taint := attempt.nodes.first_untolerated(pool.taints)):
            return f"the pod does not tolerate the taint {taint.key}"
        if ports and _any_clash(ports, claim.ports):
            return "a DaemonSet has one of the pod's host ports"
        if topology.over_hosts and (tally := _first_against(topology, claim)):
            return _refusal_by(tally)
        requests = dict(claim.requests)
        for resource, amount in need.requests.items():
            requests[resource] = requests.get(resource, 0) + amount
        if not (large_enough := pool.types.holding(requests, claim.types)):
            return "no instance type is large enough for the pod and the DaemonSets"
        reason = "its volumes can be on no node"
        for asked in attempt.nodes.alternatives:
            requirements = self._narrowed(claim, asked, topology)
            if isinstance(requirements, str):
                reason = requirements
            elif not (types := large_enough & pool.types.matching[requirements]):
                reason = "no instance type that is large enough and in stock meets the requirements"
            elif pool.min_values and (key := pool.lacks_values(types)):
                reason = f"too few instance types are left for the minValues of {key}"
            else:
                claim.requirements, claim.types, claim.requests = requirements, types, requests
                claim.ports += ports
                return ""
        return reason

    def _narrowed(
        self, claim: Claim, asked: Requirements, topology: _Topology
    ) -> Requirements | str:
        """Return a claim's requirements with the pod's and its topology's, or what prevents it."""
        well_known = claim.pool.types.well_known
        with_pod = requirements = narrowed(claim.requirements, asked, well_known)
        if with_pod is None or requirements is None:
            key = conflict(claim.requirements, asked, well_known)
            return f"its nodes cannot have what the pod asks of the label {key}"
        for tally, allowed in topology.over_domains:
            domains = tally.for_claim(allowed, with_pod, self._choose)
            requirements = domains and narrowed(requirements, domains, well_known)
            if requirements is None:
                return _refusal_by(tally)
        return requirements

    def _choose(self, options: list[str]) -> str:
        if len(options) == 1:
            return options[0]
        # A generator of its own would take longer to seed than most plans take.
        self.chose_at_random, self._seed = True, (self._seed * 48271 + 1) % 2147483647
        return sorted(options)[self._seed % len(options)]


def _first_against(topology: _Topology, place: Host | Claim) -> HostTally | None:
    for tally, counts_itself in topology.over_hosts:
        if not tally.allows(place, counts_itself):
            return tally
    return None


def _refusal_by(tally: Tally) -> str:
    return f"{tally.rule.kind.value} over {tally.rule.key} allows none of its new nodes"


def _any_clash(wanted: Sequence[HostPort], taken: Sequence[HostPort]) -> bool:
    return any(ports_clash(one, other) for one in wanted for other in taken)

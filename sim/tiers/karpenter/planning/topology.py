"""Topology spread and pod affinity, which Karpenter checks by rules of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from sim.objects.meta import HOSTNAME
from sim.objects.pods.label_index import PodIndex, SelectorIndex
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape
from sim.tiers.karpenter.planning.hosts import Host, Layout, NodeRule
from sim.tiers.karpenter.planning.pools import Claim, Pool
from sim.tiers.karpenter.planning.requirements import Requirements, narrowed, one_of
from sim.util.memo import Memo


class Kind(Enum):
    SPREAD = "topology spread"
    AFFINITY = "pod affinity"
    ANTI_AFFINITY = "pod anti-affinity"
    INVERSE = "other pods' anti-affinity"  # It counts the pods that have the term.


class Rule(NamedTuple):
    kind: Kind
    pods: PodFilter
    key: str
    max_skew: int = 0
    min_domains: int = 1
    nodes: NodeRule | None = None  # Only pods on these nodes count.


class Group:
    """A rule, the pods that it counts, and how many of those are on each host."""

    __slots__ = ("_host_of", "_on_host", "rule")

    def __init__(self, rule: Rule) -> None:
        self.rule = rule
        self._host_of: dict[Pod, Host] = {}
        self._on_host: dict[Host, int] = {}

    def add(self, pod: Pod, host: Host) -> None:
        self._host_of[pod] = host
        self._on_host[host] = self._on_host.get(host, 0) + 1

    def remove(self, pod: Pod) -> None:
        if host := self._host_of.pop(pod, None):
            self._on_host[host] -= 1
            if not self._on_host[host]:
                del self._on_host[host]

    def without(self, moved: Mapping[Pod, object]) -> dict[Host, int]:
        """Return the count on each host, less these pods."""
        counts = self._on_host.copy()
        for pod in self._host_of.keys() & moved.keys():
            counts[self._host_of[pod]] -= 1
        return counts


class Links(NamedTuple):
    """The groups that count a shape's pods, and those of other pods' terms that pick them."""

    counted_in: list[Group]
    barred_by: list[Group]


class Groups:
    """The groups of all rules that have come up, kept in step with the live pods on nodes."""

    def __init__(self, namespace_labels: Callable[[str], Mapping[str, str]]) -> None:
        self._namespace_labels = namespace_labels
        self._groups: dict[Rule, Group] = {}
        self._index: SelectorIndex[Group] = SelectorIndex()
        self._pods = PodIndex()
        self._host_of: dict[Pod, Host] = {}
        self.links = Memo(self._links)

    def of(self, rule: Rule) -> Group:
        if rule not in self._groups:
            group = self._groups[rule] = Group(rule)
            self._index.add(group, rule.pods)
            self.links.clear()
            for shape in self._pods.candidates(rule.pods) if rule.kind is not Kind.INVERSE else ():
                if self._picks(group, shape):
                    for pod in self._pods.pods_of[shape]:
                        group.add(pod, self._host_of[pod])
        return self._groups[rule]

    def inverses_of(self, shape: Shape) -> list[Group]:
        rules = {
            Rule(Kind.INVERSE, each.pods, each.topology_key): 0 for each in shape.anti_affinity
        }
        return [self.of(rule) for rule in rules]

    def add_pod(self, pod: Pod, shape: Shape, host: Host) -> None:
        for group in self.links[shape].counted_in:
            group.add(pod, host)
        self._pods.add(pod, shape)
        self._host_of[pod] = host

    def remove_pod(self, pod: Pod, shape: Shape) -> None:
        if pod in self._host_of:
            for group in self.links[shape].counted_in:
                group.remove(pod)
            self._pods.remove(pod, shape)
            del self._host_of[pod]

    def _picks(self, group: Group, shape: Shape) -> bool:
        pods = group.rule.pods
        labels = self._namespace_labels(shape.namespace) if pods.namespace_selector else {}
        return pods.picks(shape, labels)

    def _links(self, shape: Shape) -> Links:
        links = Links(self.inverses_of(shape), [])
        for group in self._index.candidates(shape):
            if self._picks(group, shape):
                (links.barred_by if group.rule.kind is Kind.INVERSE else links.counted_in).append(
                    group
                )
        return links


class HostTally:
    """One plan's counts for a rule over hostnames. Each claim is a hostname of its own."""

    __slots__ = ("counts", "rule")

    def __init__(self, group: Group, moved: Mapping[Pod, object]) -> None:
        self.rule = group.rule
        nodes, on_host = group.rule.nodes, group.without(moved).items()
        self.counts: dict[Host | Claim, int] = {
            host: count for host, count in on_host if not nodes or host.meets[nodes]
        }

    def add(self, host: Host) -> None:
        if not self.rule.nodes or host.meets[self.rule.nodes]:
            self.counts[host] = self.counts.get(host, 0) + 1

    def add_to_claim(self, claim: Claim) -> None:
        if _counts_on(claim, self.rule.nodes):
            self.counts[claim] = self.counts.get(claim, 0) + 1

    def allows(self, place: Host | Claim, counts_itself: bool) -> bool:
        count, kind = self.counts.get(place, 0), self.rule.kind
        if kind is Kind.SPREAD:
            return count + counts_itself <= self.rule.max_skew
        if kind is Kind.AFFINITY:
            return count > 0 or (counts_itself and not any(self.counts.values()))
        return not count


class Domains:
    """The values of a label that the rules with one `NodeRule` count over, in one layout."""

    def __init__(
        self, pools: Iterable[Pool], layout: Layout, key: str, nodes: NodeRule | None
    ) -> None:
        self.counting = layout.meeting[nodes] if nodes else -1  # Pods count on these hosts.
        self.of_pools: dict[str, int] = {}  # Each has a count of 0.
        for pool in pools:
            if not (nodes and nodes.first_untolerated(pool.taints)):
                self.of_pools |= dict.fromkeys(pool.domains[key], 0)
        self.others = [
            (domain, members & self.counting)
            for domain, members in layout.with_label[key].items()
            if domain not in self.of_pools
        ]


class DomainTally:
    """One plan's counts for a rule over the values of any other label."""

    __slots__ = ("counts", "rule")

    def __init__(
        self, group: Group, moved: Mapping[Pod, object], domains: Domains, hosts: int
    ) -> None:
        """`hosts` are those that the plan may use. Their domains count even without pods."""
        self.rule = group.rule
        self.counts = counts = domains.of_pools.copy()
        key, counting = group.rule.key, domains.counting
        for domain, members in domains.others:
            if members & hosts:
                counts[domain] = 0
        for host, count in group.without(moved).items():
            if count and host.bit & counting and (value := host.labels.get(key)) is not None:
                counts[value] = counts.get(value, 0) + count

    def add(self, host: Host) -> None:
        nodes, domain = self.rule.nodes, host.labels.get(self.rule.key)
        if domain is not None and (not nodes or host.meets[nodes]):
            self.counts[domain] = self.counts.get(domain, 0) + 1

    def add_to_claim(self, claim: Claim) -> None:
        """Count a pod in its claim's one domain, or for anti-affinity in all that it could have."""
        values = claim.requirements.get(self.rule.key)
        blocks = self.rule.kind in (Kind.ANTI_AFFINITY, Kind.INVERSE)
        if values.inverted or not (blocks or len(values.listed) == 1):
            return
        if _counts_on(claim, self.rule.nodes):
            for domain in sorted(values.listed):
                self.counts[domain] = self.counts.get(domain, 0) + 1

    def allowed(self, required: Requirements, counts_itself: bool) -> list[str]:
        """List the domains that may take a pod with this required node affinity."""
        rule, counts = self.rule, self.counts
        own = counts
        if values := required.by_key.get(rule.key):
            own = {domain: count for domain, count in counts.items() if values.has(domain)}
        if rule.kind is Kind.SPREAD:
            least = min(own.values()) if len(own) >= rule.min_domains else 0
            most = least + rule.max_skew - counts_itself
            return [domain for domain, count in counts.items() if count <= most]
        if rule.kind is Kind.AFFINITY:
            return [domain for domain in own if own[domain]] or list(own) * counts_itself
        return [domain for domain in own if not own[domain]]

    def for_claim(
        self, allowed: list[str], requirements: Requirements, choose: Callable[[list[str]], str]
    ) -> Requirements | None:
        """Return what the rule requires of a claim, or None if it has no allowed domain."""
        key, kind, counts = self.rule.key, self.rule.kind, self.counts
        options = list(filter(requirements.get(key).has, allowed))
        if not options:
            return None
        least = min([counts[domain] for domain in options])
        if kind is Kind.SPREAD or (kind is Kind.AFFINITY and not least):
            return one_of(key, choose([domain for domain in options if counts[domain] == least]))
        return one_of(key, *options)


Tally = HostTally | DomainTally


def is_over_hosts(group: Group) -> bool:
    return group.rule.key == HOSTNAME


def _counts_on(claim: Claim, nodes: NodeRule | None) -> bool:
    if nodes is None:
        return True
    return not nodes.first_untolerated(claim.pool.taints) and any(
        narrowed(claim.requirements, each, frozenset()) is not None for each in nodes.alternatives
    )

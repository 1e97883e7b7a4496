"""Whether some nodes can be deleted, or replaced by one that costs less than they do."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

from sim.objects.catalog.kinds import CAPACITY_TYPE, SPOT
from sim.objects.pods.pod import Pod
from sim.tiers.karpenter.disruption.bounds import Bounds, Loads
from sim.tiers.karpenter.planning.bitsets import members, union
from sim.tiers.karpenter.planning.hosts import Host
from sim.tiers.karpenter.planning.needs import Entry
from sim.tiers.karpenter.planning.plan import IsUseless, Plan
from sim.tiers.karpenter.planning.pools import Claim
from sim.tiers.karpenter.planning.requirements import narrowed, one_of
from sim.tiers.karpenter.planning.state import State
from sim.tiers.karpenter.protection import can_ever_be_evicted

_MOST_MERGED = 100
_SPOT_CHOICES = 15  # One spot node is replaced only if this many types are cheaper.


class Command(NamedTuple):
    """Some nodes to remove. The plan has the claims that must be ready first."""

    hosts: Sequence[Host]
    plan: Plan | None = None


class Consolidation:
    """Tests sets of nodes, beside the `others`: the pods that are pending or displaced."""

    def __init__(self, state: State, loads: Loads, others: list[Pod]) -> None:
        self._state, self._loads = state, loads
        self._others = state.needs.entries(others)
        self._bounds = Bounds(state, loads)

    def plan_without(self, hosts: Sequence[Host], forced: bool = False) -> Plan | str:
        """Plan for the pods of some hosts elsewhere, or say why that fails.

        With `forced`, the hosts may have pods that cannot be evicted. Those are not planned for.
        """
        own = [pod for host in hosts for pod in host.movable]
        if forced:
            own = [pod for pod in own if can_ever_be_evicted(self._state, pod)]
        plan = self._plan(hosts, self._state.needs.entries(own))
        return _problem(plan, hosts) or plan

    def test(self, hosts: Sequence[Host]) -> Command | str:
        """Return the command that removes these hosts, or say why there is none."""
        plan = self.plan_without(hosts)
        return plan if isinstance(plan, str) else self._command(hosts, plan)

    def find(self, hosts: Sequence[Host]) -> Command | None:
        """Return the command that `test` would, but stop as soon as there is sure to be none."""
        price, cheaper = self._total_price(hosts), self._bounds.cheaper
        if not self._bounds.may_save(hosts, price):
            return None
        names = {host.name for host in hosts}

        def is_useless(plan: Plan, pod: Pod, place: Host | Claim) -> bool:
            if isinstance(place, Host):
                return place.starting and pod.node in names
            return len(plan.claims) > 1 or not place.types & cheaper[place.pool, price]

        own = chain.from_iterable([self._loads.of(host).entries for host in hosts])
        plan = self._plan(hosts, own, is_useless)
        if plan.abandoned or _problem(plan, hosts):
            return None
        command = self._command(hosts, plan)
        return command if isinstance(command, Command) else None

    def _plan(
        self, hosts: Sequence[Host], own: Iterable[Entry], is_useless: IsUseless | None = None
    ) -> Plan:
        return Plan(self._state, chain(self._others, own), hosts[0].tie_break, hosts, is_useless)

    def _command(self, hosts: Sequence[Host], plan: Plan) -> Command | str:
        if len(plan.claims) > 1:
            return f"its pods would need {len(plan.claims)} new nodes"
        if plan.claims and (problem := self._keep_cheaper(plan.claims[0], hosts)):
            return problem
        return Command(hosts, plan)

    def merge(self, hosts: list[Host]) -> Command | None:
        """Search for the most of the first hosts that can go together, by halving."""
        low, high, best = 1, min(_MOST_MERGED, len(hosts) - 1), None
        while low <= high:
            middle = (low + high) // 2
            if found := self.find(hosts[: middle + 1]):
                best, low = found, middle + 1
            else:
                high = middle - 1
        return best

    def still_holds(self, command: Command) -> bool:
        """Tell whether the hosts' pods need the same replacement as when the command was found."""
        plan = self.plan_without(command.hosts)
        assert command.plan is not None
        if isinstance(plan, str) or len(plan.claims) != len(command.plan.claims):
            return False
        return all(
            old.pool.types is new.pool.types
            and not old.types & ~new.types
            and old.types & old.pool.types.matching[old.requirements]
            for old, new in zip(command.plan.claims, plan.claims, strict=True)
        )

    def _keep_cheaper(self, claim: Claim, hosts: Sequence[Host]) -> str | None:
        """Narrow a claim to the types that save money, or say why none does."""
        types = claim.pool.types
        spot = narrowed(claim.requirements, one_of(CAPACITY_TYPE, SPOT), types.well_known)
        spot_to_spot = spot and all(host.node.capacity_type == SPOT for host in hosts)
        if spot_to_spot and not self._state.options.spot_to_spot_consolidation:
            return "its pods need a new node, and spot nodes are not replaced by spot nodes"
        cheaper = claim.types & types.cheaper_than(self._total_price(hosts), claim.requirements)
        if len(hosts) > 1:  # Merging into a type of the set is only deleting the others.
            kept = {types.machines[number].name for number in members(cheaper)}
            same = [self._loads.of(h).price for h in hosts if h.node.instance_type in kept]
            if same:
                cheaper &= types.cheaper_than(min(same), claim.requirements)
        if spot and (spot_to_spot or cheaper & types.matching[spot]):
            claim.requirements, cheaper = spot, cheaper & types.matching[spot]
        if not cheaper or claim.pool.lacks_values(cheaper):
            return "its pods need a new node, and none that takes them is cheaper"
        if spot_to_spot and len(hosts) == 1:
            if cheaper.bit_count() < _SPOT_CHOICES:
                return f"fewer than {_SPOT_CHOICES} spot types that take its pods are cheaper"
            ranked = sorted(
                members(cheaper), key=lambda n: types.lowest_price(n, claim.requirements)
            )
            cheaper = union(1 << number for number in ranked[:_SPOT_CHOICES])
        claim.types = cheaper
        return None

    def _total_price(self, hosts: Sequence[Host]) -> float:
        return round(sum([self._loads.of(host).price for host in hosts]), 9)


def _problem(plan: Plan, hosts: Sequence[Host]) -> str | None:
    """Say why a plan does not free the hosts of their pods, if it does not."""
    for pod in plan.failed:
        if pod.node:
            return f"the pod {pod.key} would find no place"
    for host, pods in plan.on_hosts.items():
        if host.starting and any(pod in each.pods for each in hosts for pod in pods):
            return f"its pods would need {host.name}, which is still starting up"
    return None

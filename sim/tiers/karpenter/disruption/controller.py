"""The disruption loop, which tries emptiness, drift and consolidation in turn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain, zip_longest

from sim.engine.clock import RECORDER
from sim.objects.kinds.policy import PodDisruptionBudget
from sim.objects.values.duration import MINUTE, NEVER, SECOND
from sim.tiers.karpenter.cloud import Cloud
from sim.tiers.karpenter.disruption.bounds import Loads
from sim.tiers.karpenter.disruption.candidates import Candidates
from sim.tiers.karpenter.disruption.consolidation import Command, Consolidation
from sim.tiers.karpenter.disruption.termination import Termination
from sim.tiers.karpenter.kinds import Reason
from sim.tiers.karpenter.planning.hosts import Host
from sim.tiers.karpenter.planning.state import State
from sim.tiers.karpenter.provisioner import NOMINATION, Provisioner
from sim.tiers.nodes.loop import Loop

_INTERVAL = 10 * SECOND
_VALIDATION = 15 * SECOND
_REST = 5 * MINUTE  # A search that found nothing rests for this long, or until a change.
_REMOVALS = {
    "Empty": "it is empty",
    "Drifted": "it has drifted",
    "Underutilized": "its pods cost less elsewhere",
}


class Disruption:
    """Finds one command in each turn, checks it again after a while, and carries it out."""

    def __init__(
        self,
        state: State,
        cloud: Cloud,
        provisioner: Provisioner,
        termination: Termination,
        prepare: Callable[[], None],
    ) -> None:
        self._state, self._cloud, self._clock = state, cloud, state.clock
        self._provisioner, self._termination, self._prepare = provisioner, termination, prepare
        self.candidates = Candidates(state)
        self._loads = Loads(state)
        self._loop = Loop(state.clock, _INTERVAL, self._turn)
        self._stream = state.context.streams.scalars("karpenter/pool order")
        self._is_validating = False
        self._rested_at: tuple[int, int] | None = None
        self._searched: set[Host] = set()
        # Each entry has the nodes to remove, and the new ones that must be ready first.
        self._replacing: list[tuple[Sequence[Host], list[Host]]] = []
        state.on_change.append(self._loop.request)
        state.on_node.append(self._node_changed)
        provisioner.on_pass.append(self._loop.request)
        state.store.watch([PodDisruptionBudget], self._budget_changed)

    def consolidation(self) -> Consolidation:
        provisioner = self._provisioner
        return Consolidation(
            self._state, self._loads, provisioner.pending() + provisioner.displaced()
        )

    def _budget_changed(
        self, old: PodDisruptionBudget | None, new: PodDisruptionBudget | None
    ) -> None:
        if not (old and new and old.spec is new.spec):
            self.candidates.forget_pods()
        elif old.status and old.status.disruptions_allowed:
            return
        self._loop.request()

    def _turn(self) -> None:
        if self._is_validating:
            return
        self._prepare()
        self.candidates.next_change = NEVER
        layout, pools = self._state.layout, self._state.pools.values()
        hosts = [host for pool in pools for host in layout.of_pool[pool.name] if host.origin]
        if not (
            self._remove_empty(hosts) or self._replace_drifted(hosts) or self._consolidate(hosts)
        ):
            self._loop.request(self.candidates.next_change)

    def _remove_empty(self, hosts: list[Host]) -> bool:
        candidates = self.candidates
        empty = candidates.among([host for host in hosts if not host.movable], "Empty")
        if chosen := empty and candidates.within_budgets(candidates.by_cost(empty), "Empty"):
            self._validate_later(Command(chosen), "Empty")
        return bool(chosen)

    def _replace_drifted(self, hosts: list[Host]) -> bool:
        candidates, now, drifted = self.candidates, self._clock.now, []
        for host in hosts:
            if host.drifted_since <= now:
                drifted.append(host)
            elif (
                host.drift and host.drifted_since <= self._state.context.controllers.owners.horizon
            ):
                candidates.next_change = min(candidates.next_change, host.drifted_since)
        drifted.sort(key=lambda host: (bool(host.movable), host.drifted_since, host.tie_break))
        for host in candidates.among(drifted, "Drifted"):
            if candidates.within_budgets([host], "Drifted"):
                plan = self.consolidation().plan_without([host], forced=True)
                if not isinstance(plan, str):
                    self._carry_out(Command([host], plan), "Drifted")
                    return True
        return False

    def _consolidate(self, hosts: list[Host]) -> bool:
        state, candidates = self._state, self.candidates
        if not (hosts := [host for host in hosts if is_consolidated(state, host) and host.movable]):
            return False
        if not (hosts := candidates.by_cost(candidates.among(hosts, "Underutilized"))):
            return False
        rests = (self._clock.now - state.changed_at) // _REST
        if self._rested_at == (state.version, rests):
            if set(hosts) != self._searched:
                end = state.changed_at + (rests + 1) * _REST
                candidates.next_change = min(candidates.next_change, end)
            return False
        allowed = candidates.within_budgets(hosts, "Underutilized")
        search, pools = self.consolidation(), list(dict.fromkeys(host.pool for host in allowed))
        command = search.merge(allowed)
        if not command:
            self._stream.shuffle(pools)
            turns = zip_longest(*([host for host in hosts if host.pool == pool] for pool in pools))
            found = (search.find([host]) for host in chain.from_iterable(turns) if host)
            command = next(filter(None, found), None)
        if command:
            self._validate_later(command, "Underutilized")
        elif len(allowed) == len(hosts):
            self._rested_at, self._searched = (state.version, rests), set(hosts)
        return command is not None

    def _validate_later(self, command: Command, reason: Reason) -> None:
        self._is_validating = True
        self._clock.at(self._clock.now + _VALIDATION, RECORDER, self._validate, (command, reason))

    def _validate(self, found: tuple[Command, Reason]) -> None:
        (command, reason), state, candidates = found, self._state, self.candidates
        self._is_validating = False
        self._loop.request()
        self._prepare()
        hosts = [h for h in command.hosts if state.hosts.get(h.name) is h and h.pool in state.pools]
        if reason == "Empty":
            hosts = [host for host in hosts if not host.movable]
        else:
            hosts = [host for host in hosts if is_consolidated(state, host)]
        hosts = candidates.within_budgets(candidates.among(hosts, reason), reason)
        if reason == "Empty":
            self._carry_out(Command(hosts), reason)
        elif len(hosts) == len(command.hosts) and self.consolidation().still_holds(command):
            self._carry_out(command, reason)

    def _carry_out(self, command: Command, reason: Reason) -> None:
        for host in command.hosts:
            self._termination.mark(host, _REMOVALS[reason])
        new = []
        if plan := command.plan:
            for claim in plan.claims:
                claim.types &= claim.pool.types.matching[claim.requirements]
                new.append(self._cloud.launch(claim))
            for host in plan.on_hosts:
                host.nominated_until = max(host.nominated_until, self._clock.now + NOMINATION)
        self._replacing.append((command.hosts, new))
        self._go_on_replacing()
        self._loop.run_now()

    def _node_changed(self, host: Host) -> None:
        if any(host in new for _, new in self._replacing):
            self._clock.at(self._clock.now, RECORDER, self._go_on_replacing)

    def _go_on_replacing(self, _: None = None) -> None:
        """Drain the nodes whose replacements are ready, and keep those that have lost one."""
        replacing, self._replacing = self._replacing, []
        for old, new in replacing:
            if any(host.name not in self._state.hosts for host in new):
                for host in old:
                    self._termination.unmark(host)
            elif any(host.starting for host in new):
                self._replacing.append((old, new))
            else:
                for host in old:
                    self._termination.start(host, host.removal)


def is_consolidated(state: State, host: Host) -> bool:
    """Tell whether a node may be consolidated while it has pods."""
    pool = state.pools[host.pool]
    known = host.node.instance_type in pool.types.number
    return known and pool.spec.disruption.consolidation_policy != "WhenEmpty"

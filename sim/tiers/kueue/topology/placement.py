"""The choice of domains for one pod set, or for a group of workers and their leader."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from sim.tiers.kueue.topology.demand import Demand

Shares = dict[int, int]  # This maps domains to the slices or the pods that they are given.


class Placement:
    """One choice, from the room that the demand has just counted.

    A request with a level gets the best fit, and any other fills the fullest domains first.
    """

    def __init__(self, demand: Demand) -> None:
        self._demand, self._domains = demand, demand.domains
        self._pods, self._slices = demand.room.tolist()
        self._best_fit = bool(demand.request.level)

    def choose(self) -> Shares | None:
        """Return the pods of each leaf, or None if they do not all fit."""
        demand, children = self._demand, self._domains.children
        level, shares = self._start()
        # What each domain was given is forgotten: the children of all of them compete anew.
        for _ in range(level, demand.slice_level):
            if shares:
                shares = self._deal([child for each in shares for child in children[each]])
        if shares is None:
            return None
        shares = {each: slices * demand.slice_size for each, slices in shares.items()}
        for unit in demand.units[demand.slice_level + 1 :]:
            shares = dict(self._hand_down(shares, unit))
        return shares

    def _start(self) -> tuple[int, Shares | None]:
        """Return the level at which domains are first chosen, and their slices."""
        demand, of_level = self._demand, self._domains.of_level
        request, level = demand.request, demand.level
        while (one := self._one_for_all(of_level[level])) is None:
            if request.required:
                return level, None
            if not (level and request.level):
                return level, self._spread(of_level[level])
            level -= 1
        return level, {one: demand.slices}

    def _one_for_all(self, domains: Iterable[int]) -> int | None:
        return self._tightest(domains, self._demand.slices)

    def _spread(self, domains: Sequence[int]) -> Shares | None:
        return self._deal(domains)

    def _deal(self, domains: Sequence[int]) -> Shares | None:
        return self._fill(self._in_order(domains), self._demand.slices)

    def _tightest(self, domains: Iterable[int], need: int) -> int | None:
        """Return the domain with the least room of those that could take so many slices."""
        pods, slices = self._pods, self._slices
        able = [(slices[each], pods[each], each) for each in domains if slices[each] >= need]
        return min(able)[2] if able else None

    def _in_order(self, domains: Sequence[int]) -> list[int]:
        pods, slices, sign = self._pods, self._slices, -1 if self._best_fit else 1
        return sorted(domains, key=lambda each: (sign * slices[each], pods[each], each))

    def _fill(self, ordered: list[int], need: int) -> Shares | None:
        """Fill the domains in turn, until one could take all the slices that are left."""
        shares: Shares = {}
        for at, each in enumerate(ordered):
            if (room := self._slices[each]) >= need:
                last = self._tightest(ordered[at:], need) if self._best_fit else each
                assert last is not None
                return shares | {last: need}
            if room:
                shares[each] = room
                need -= room
        return None

    def _hand_down(self, shares: Shares, unit: int) -> Iterable[tuple[int, int]]:
        """Yield the pods of each child, as each domain fills its fullest children first."""
        pods = self._pods
        for parent, left in shares.items():
            for child in sorted(self._domains.children[parent], key=pods.__getitem__):
                if taken := min(left, pods[child] - pods[child] % unit):
                    left -= taken
                    yield child, taken


class GroupPlacement(Placement):
    """The choice for workers that must leave room for one leader. A group has no slices.

    `beside_leader` has each leaf that could take the leader, with the workers that it then could.
    """

    def __init__(self, workers: Demand, beside_leader: Shares) -> None:
        super().__init__(workers)
        self.leader = -1  # After `choose`, this is the leader's leaf.
        pods, parents = self._pods, self._domains.parents.tolist()
        self._beside = beside = dict(beside_leader)
        for each in reversed(range(len(parents))):
            if each in beside and (parent := parents[each]) >= 0:
                workers_left = pods[parent] - pods[each] + beside[each]
                beside[parent] = max(beside.get(parent, 0), workers_left)

    def _one_for_all(self, domains: Iterable[int]) -> int | None:
        beside, need = self._beside, self._demand.slices
        able = [each for each in domains if beside.get(each, -1) >= need]
        if not able:
            return None
        self.leader = min(able, key=beside.__getitem__)
        return self.leader

    def _spread(self, domains: Sequence[int]) -> Shares | None:
        return self._deal_from(sorted(domains, key=lambda each: -self._beside.get(each, 0)))

    def _deal(self, domains: Sequence[int]) -> Shares | None:
        return self._deal_from(self._in_order(domains))

    def _deal_from(self, ordered: list[int]) -> Shares | None:
        """Give the leader to the first domain in which it leaves enough room, and deal the rest."""
        pods, beside, need = self._pods, self._beside, self._demand.slices
        spare = sum([pods[each] for each in ordered]) - need
        able = (each for each in ordered if each in beside and pods[each] - beside[each] <= spare)
        if (first := next(able, None)) is None:
            return None
        if beside[first] >= need:
            self._one_for_all([first, *ordered])
            return {self.leader: need}
        self.leader = first
        others = self._in_order([each for each in ordered if each != first])
        rest = self._fill(others, need - beside[first])
        return rest and {first: beside[first]} | rest

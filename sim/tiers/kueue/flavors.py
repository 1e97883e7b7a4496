"""Choosing a flavor for each resource of each pod set, and the victims that it takes."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import PODS
from sim.objects.values.taints import repels
from sim.tiers.kueue.kinds import NEVER, TRY_NEXT, FlavorSpec
from sim.tiers.kueue.preemption import Search, reach, shift
from sim.tiers.kueue.quota import Queue, Slot
from sim.tiers.kueue.workload import Flavors, Workload

NO_FIT, NO_CANDIDATES, PREEMPT, RECLAIM, FIT = range(5)
Worth = tuple[int, int]  # a mode, and a level of borrowing


def unsuited(flavor: FlavorSpec, shape: Shape) -> str:
    """Why the pod cannot have this flavor, if it cannot."""
    spec, labels = shape.spec, flavor.node_labels
    if flavor.node_taints and repels(flavor.node_taints, spec.tolerations + flavor.tolerations):
        return "has a taint that the pods do not tolerate"
    if not labels or shape.node_selector is None:
        return ""
    required = spec.affinity.node_affinity.required
    terms = required.node_selector_terms if required else ()
    selected = all(labels.get(key, value) == value for key, value in spec.node_selector.items())
    drawn = not terms or any(
        all(each.accepts(labels[each.key]) for each in term.match_expressions if each.key in labels)
        for term in terms
    )
    return "" if selected and drawn else "does not match the pods' node selector or affinity"


class Assignment:
    """The flavors for a workload with these counts. Making one changes nothing."""

    __slots__ = (
        "_searched",
        "_skipped",
        "_strategies",
        "counts",
        "flavors",
        "level",
        "mode",
        "queue",
        "short",
        "stopped",
        "usage",
        "victims",
        "workload",
    )

    def __init__(
        self,
        workload: Workload,
        queue: Queue,
        counts: Sequence[int],
        strategies: tuple[str, ...],
        skipped: dict[tuple[int, str], int],
    ) -> None:
        self.workload, self.queue, self.counts = workload, queue, counts
        self._strategies, self._skipped = strategies, skipped
        self.flavors: Flavors = []
        self.usage: dict[Slot, int] = {}
        self.short: list[Slot] = []
        self.mode, self.level = FIT, 0
        self.stopped: dict[tuple[int, str], int] = {}  # the scans that left flavors untried
        self.victims: list[Workload] = []
        self._searched: tuple[dict[Slot, int], list[Slot], list[Workload]] | None = None
        for number, count in enumerate(counts):
            self._assign(number, count)
            if self.mode == NO_FIT:
                return
        if self.mode != FIT:
            self.victims = self._search(self.usage, self.short)

    @property
    def possible(self) -> bool:
        return self.mode == FIT or bool(self.victims)

    def _assign(self, number: int, count: int) -> None:
        choices = self.queue.choices
        chosen: dict[str, str] = {}
        asked = {name: n * count for name, n in self.workload.requests[number].items()}
        if PODS in choices:
            asked[PODS] = count
        self.flavors.append(chosen)
        for resource, amount in asked.items():
            names = choices.get(resource)
            if resource in chosen or not (names or amount):
                continue
            group = asked
            if len(asked) > 1:
                group = {name: n for name, n in asked.items() if choices.get(name) is names}
            flavor, worths = self._scan(number, names, group) if names else ("", {})
            if not worths:
                self.mode = NO_FIT
                return
            for name, (mode, level) in worths.items():
                chosen[name], slot = flavor, (flavor, name)
                self.usage[slot] = self.usage.get(slot, 0) + group[name]
                if level > self.level:
                    self.level = level
                if mode != FIT:
                    self.mode = min(self.mode, mode)
                    self.short.append(slot)

    def _scan(
        self, number: int, names: tuple[str, ...], asked: dict[str, int]
    ) -> tuple[str, dict[str, Worth]]:
        queue, shape = self.queue, self.workload.pod_sets[number].shape
        rules, scan = queue.spec.flavor_fungibility, (number, names[0])
        best: tuple[str, dict[str, Worth]] = "", {}
        best_rank = None
        for at in range(self._skipped.get(scan, 0), len(names)):
            flavor, worths = names[at], {}
            if unsuited(queue.flavors[flavor], shape):
                continue
            for resource, amount in asked.items():
                slot = flavor, resource
                worth = worths[resource] = self._worth(slot, amount + self.usage.get(slot, 0))
                if worth[0] == NO_FIT:
                    break
            else:
                if len(names) == 1:
                    return flavor, worths
                mode, level = worst = min(worths.values(), key=self._rank)
                goes_on = (mode != FIT and rules.when_can_preempt == TRY_NEXT) or (
                    level and rules.when_can_borrow == TRY_NEXT
                )
                if mode >= PREEMPT and not goes_on:
                    if mode != FIT and at + 1 < len(names):
                        self.stopped[scan] = at + 1
                    return flavor, worths
                if best_rank is None or self._rank(worst) > best_rank:
                    best, best_rank = (flavor, worths), self._rank(worst)
        return best

    def _search(self, request: dict[Slot, int], short: list[Slot]) -> list[Workload]:
        """For a job that asks for one resource, the whole search is the one just made."""
        if self._searched is None or self._searched[:2] != (request, short):
            victims = []
            if not self._out_of_reach(request):
                victims = Search(self.workload, self.queue, request, short).victims(
                    self._strategies
                )
            self._searched = request, short, victims
        return self._searched[2]

    def _out_of_reach(self, request: dict[Slot, int]) -> bool:
        """Most searches fail, and a bound tells so sooner."""
        queue, priority, fair = self.queue, self.workload.priority, bool(self._strategies)
        return any(n > reach(queue, fair, priority, name) for (_, name), n in request.items())

    def _rank(self, worth: Worth) -> tuple[int, int, int]:
        mode, level = worth
        if self.queue.spec.flavor_fungibility.preference == "PreemptionOverBorrowing":
            return min(mode, PREEMPT), -level, mode
        return min(mode, PREEMPT), mode, -level

    def _worth(self, slot: Slot, amount: int) -> Worth:
        queue = self.queue
        if amount > queue.most[slot]:
            return NO_FIT, 0
        lender = queue.lender(slot, amount)
        if amount <= queue.free(slot) or not amount:
            return FIT, lender.height
        policy = queue.spec.preemption
        fair = self._strategies and policy.reclaim_within_cohort != NEVER
        if not (amount <= queue.nominal[slot] or lender.parent or policy.while_borrowing or fair):
            return NO_FIT, 0
        victims = self._search({slot: amount}, [slot])
        if not victims:
            return NO_CANDIDATES, lender.height
        for victim in victims:
            shift(victim, -1)
        level = queue.lender(slot, amount).height
        for victim in victims:
            shift(victim, 1)
        return PREEMPT if any(each.queue is queue for each in victims) else RECLAIM, level


def assign(workload: Workload, queue: Queue, strategies: tuple[str, ...]) -> Assignment:
    """With all its pods if it can, and else with as many as it can."""
    full = workload.asked
    first = found = Assignment(workload, queue, full, strategies, {})
    if first.mode == FIT:
        return first
    skipped: dict[tuple[int, str], int] = {}
    while not found.possible and found.stopped:  # Kueue resumes such a scan in its next cycle
        skipped |= found.stopped
        found = Assignment(workload, queue, full, strategies, skipped)
    if found.possible:
        return found
    slack = [max(0, n - (each.least or n)) for each, n in zip(workload.pod_sets, full, strict=True)]
    if not (total := sum(slack)):
        return first
    tried: dict[int, Assignment] = {}

    def possible(cut: int) -> bool:
        counts = [n - spare * cut // total for n, spare in zip(full, slack, strict=True)]
        tried[cut] = Assignment(workload, queue, counts, strategies, {})
        return tried[cut].possible

    return tried.get(bisect.bisect_left(range(total + 1), True, key=possible), first)

"""The choice of a flavor for each resource of each pod set, and of the victims that it needs.

This follows `pkg/scheduler/flavorassigner/` in Kueue.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence

from sim.objects.values.quantity import PODS
from sim.tiers.kueue.api.kinds import NEVER, TRY_NEXT
from sim.tiers.kueue.cache.quota import FlavorResource
from sim.tiers.kueue.cache.state import ClusterQueueState, Flavors, Workload
from sim.tiers.kueue.cache.totals import FlavorTotal, GroupTotal, group_totals
from sim.tiers.kueue.scheduler.bounds import is_plentiful, max_available
from sim.tiers.kueue.scheduler.preemption import VictimSearch
from sim.tiers.kueue.topology.places import WorkloadPlaces
from sim.tiers.kueue.topology.plan import Plan

# These are the modes in which a request can fit, from worst to best. NO_CANDIDATES means that
# preemption would be allowed but finds no victims. RECLAIM preempts only in other queues.
NO_FIT, NO_CANDIDATES, PREEMPT, RECLAIM, FIT = range(5)
# A fit is a mode and a borrowing level, which is the height of the node that lends the quota.
FlavorFit = tuple[int, int]
# This has the index of the flavor at which to start, by pod set and the group's flavors.
Scans = dict[tuple[int, tuple[str, ...]], int]


class Assignment:
    """The flavors that a workload would get with these counts of pods. Making one changes nothing.

    `mode` is the worst of its resources' modes, `borrow_level` is the highest of their levels,
    and `short` lists the flavors and resources that do not fit without preemption.

    Flavors are chosen by quota alone, from those in `only` if that is given. A workload that has
    a topology then also needs `places` for its `plan`. Those are counted without the victims.
    """

    __slots__ = (
        "_only",
        "_searched",
        "_start_at",
        "_strategies",
        "_tried_victims",
        "borrow_level",
        "counts",
        "flavors",
        "lacks_room",
        "mode",
        "places",
        "plan",
        "queue",
        "resume_at",
        "short",
        "usage",
        "victims",
        "workload",
    )

    def __init__(
        self,
        workload: Workload,
        queue: ClusterQueueState,
        counts: Sequence[int],
        strategies: tuple[str, ...],
        start_at: Scans,
        only: Flavors | None = None,
    ) -> None:
        self.workload, self.queue, self.counts = workload, queue, counts
        self._strategies, self._start_at, self._only = strategies, start_at, only
        self.flavors: Flavors = [{} for _ in counts]
        self.usage: dict[FlavorResource, int] = {}
        self.short: list[FlavorResource] = []
        self.mode, self.borrow_level = FIT, 0
        # For each scan that stopped early, this has the index of the first flavor that it left
        # untried.
        self.resume_at: Scans = {}
        self.victims: list[Workload] = []
        self.plan: Plan | None = None
        self.places: WorkloadPlaces = ()
        self.lacks_room = False  # It fails, although it has quota or could preempt for that.
        self._tried_victims = False  # A search for places went further than sums.
        self._searched: (
            tuple[dict[FlavorResource, int], list[FlavorResource], list[Workload]] | None
        ) = None
        for members in workload.requests.groups:
            self._assign(members)
            if self.mode == NO_FIT:
                return
        if workload.requests.topology and queue.room.has_nodes:
            self._place()
        elif self.mode != FIT:
            request = {fr: n for fr, n in self.usage.items() if not is_plentiful(queue, fr, n)}
            self.victims = self._search(request, self.short)

    @property
    def possible(self) -> bool:
        """Whether the workload can start, at once or after preempting its victims."""
        return self.mode == FIT or bool(self.victims)

    def larger_ones_fail(self) -> bool:
        """Return True only if it lacks room, and so must any workload that just asks for more."""
        if not (self.lacks_room and self.plan) or self._tried_victims:
            return False
        if self.queue.spec.preemption.within_cluster_queue == "LowerOrNewerEqualPriority":
            return False
        groups = group_totals(self.workload, self.queue, (0,), self.counts)
        if any(sum([not each.mismatch for each in group.flavors]) > 1 for group in groups):
            return False
        return not self.plan.fits(when_empty=self.mode == NO_FIT)

    def again(self) -> Assignment:
        """Return the assignment that the workload would get now, with the same flavors."""
        return Assignment(
            self.workload, self.queue, self.counts, self._strategies, {}, self.flavors
        )

    def _assign(self, members: Sequence[int]) -> None:
        """Choose the flavors of one pod set or of a group, one resource group at a time."""
        chosen, usage = self.flavors[members[0]], self.usage
        for group in group_totals(self.workload, self.queue, members, self.counts):
            if not (found := self._choose_flavor(members, group)):
                self.mode = NO_FIT
                return
            (flavor, _, amounts), fits = found
            for (fr, amount), (mode, borrow_level) in zip(amounts, fits):  # noqa: B905 - for speed
                chosen[fr[1]] = flavor
                usage[fr] = usage.get(fr, 0) + amount
                if borrow_level > self.borrow_level:
                    self.borrow_level = borrow_level
                if mode != FIT:
                    self.mode = min(self.mode, mode)
                    self.short.append(fr)
        if len(members) > 1:
            for index in members:
                own = {*self.workload.requests.per_pod[index], PODS}
                self.flavors[index] = {name: n for name, n in chosen.items() if name in own}

    def _choose_flavor(
        self, members: Sequence[int], group: GroupTotal
    ) -> tuple[FlavorTotal, list[FlavorFit]] | None:
        """Return the best of a resource group's flavors, if any will do, and how each amount fits.

        The queue's `flavorFungibility` says when the scan stops.
        """
        queue, flavors, only = self.queue, group.flavors, self._only
        scan, best, best_rank = (members[0], group.names), None, None
        for at in range(self._start_at.get(scan, 0) if self._start_at else 0, len(flavors)):
            total, fits = flavors[at], []
            if only is None:
                if total.mismatch:
                    continue
            elif not any(total.flavor in only[index].values() for index in members):
                continue
            for fr, amount in total.amounts:
                fits.append(fit := self._fit(fr, amount + self.usage.get(fr, 0)))
                if fit[0] == NO_FIT:
                    break
            else:
                if len(flavors) == 1:
                    return total, fits
                rules = queue.spec.flavor_fungibility
                mode, borrow_level = worst = min(fits, key=self._rank)
                tries_next = (mode != FIT and rules.when_can_preempt == TRY_NEXT) or (
                    borrow_level and rules.when_can_borrow == TRY_NEXT
                )
                if mode >= PREEMPT and not tries_next:
                    if (mode != FIT or queue.has_topology) and at + 1 < len(flavors):
                        self.resume_at[scan] = at + 1
                    return total, fits
                if best_rank is None or self._rank(worst) > best_rank:
                    best, best_rank = (total, fits), self._rank(worst)
        return best

    def _place(self) -> None:
        """Find places, or else victims that leave both quota and places."""
        workload, queue, room = self.workload, self.queue, self.queue.room
        asked, frs = [], dict.fromkeys(self.short)
        for index, request in enumerate(workload.requests.topology):
            if request:
                names = {name for name in self.flavors[index].values() if name in room.levels}
                if len(names) != 1:
                    self.mode = NO_FIT
                    return
                shape = workload.pod_sets[index].shape
                asked.append((names.pop(), index, shape, self.counts[index], request))
        plan = self.plan = Plan.of(room, tuple(asked))
        if self.mode == FIT and (places := plan.places()):
            self.places = places
            return
        has_quota = self.mode >= PREEMPT
        self.mode = min(self.mode, PREEMPT) if plan.places_when_empty() else NO_FIT
        if self.mode != NO_FIT and not self._exceeds_bound(self.usage):
            for _, index, *_ in asked:
                frs |= {(flavor, name): None for name, flavor in self.flavors[index].items()}
            search = VictimSearch(workload, queue, self.usage, list(frs), plan)
            self.victims, self._tried_victims = search.victims(self._strategies), search.tried
        if self.victims:
            with room.without(each.places for each in self.victims):
                self.places = plan.places() or ()
        self.lacks_room = has_quota and not self.victims

    def _search(
        self, request: dict[FlavorResource, int], short: list[FlavorResource]
    ) -> list[Workload]:
        """Return the victims for a request.

        The last search is kept, because the final one repeats it if only one resource is scarce.
        """
        if self._searched is None or self._searched[:2] != (request, short):
            victims = []
            if not self._exceeds_bound(request):
                search = VictimSearch(self.workload, self.queue, request, short, None)
                victims = search.victims(self._strategies)
            self._searched = request, short, victims
        return self._searched[2]

    def _exceeds_bound(self, request: dict[FlavorResource, int]) -> bool:
        """Return whether a search is sure to fail. Most do, and the bound is much cheaper."""
        queue, priority, fair = self.queue, self.workload.priority, bool(self._strategies)
        for fr, n in request.items():
            if n > queue.available(fr) and n > max_available(queue, fair, fr, (priority,))[0]:
                return True
        return False

    def _rank(self, fit: FlavorFit) -> tuple[int, int, int]:
        """Return a key by which a better fit is greater, under the queue's preference."""
        mode, borrow_level = fit
        if self.queue.spec.flavor_fungibility.preference == "PreemptionOverBorrowing":
            return min(mode, PREEMPT), -borrow_level, mode
        return min(mode, PREEMPT), mode, -borrow_level

    def _fit(self, fr: FlavorResource, amount: int) -> FlavorFit:
        """Return how an amount of one flavor's resource would fit in the queue."""
        queue = self.queue
        lender = queue.lender(fr, amount)
        if amount <= queue.available(fr) or not amount:
            return FIT, lender.height
        if amount > queue.potential[fr]:
            return NO_FIT, 0
        policy = queue.spec.preemption
        fair = self._strategies and policy.reclaim_within_cohort != NEVER
        if not (amount <= queue.nominal[fr] or lender.parent or policy.while_borrowing or fair):
            return NO_FIT, 0
        victims = self._search({fr: amount}, [fr])
        if not victims:
            return NO_CANDIDATES, lender.height
        freed: dict[ClusterQueueState, int] = {}
        for victim in victims:
            assert victim.queue is not None
            freed[victim.queue] = freed.get(victim.queue, 0) + victim.usage[fr]
        for other, n in freed.items():
            other.add({fr: n}, -1)
        borrow_level = queue.lender(fr, amount).height
        for other, n in freed.items():
            other.add({fr: n})
        return PREEMPT if queue in freed else RECLAIM, borrow_level


def assign(workload: Workload, queue: ClusterQueueState, strategies: tuple[str, ...]) -> Assignment:
    """Return an assignment for all of a workload's pods or, with partial admission, as many as fit.

    If nothing is possible, the first failed assignment for all the pods is returned.
    """
    first = Assignment(workload, queue, workload.wanted_counts, strategies, {})
    if first.mode == FIT or first.victims or not (first.resume_at or workload.requests.is_partial):
        return first
    for start_at, each in scans(first, strategies):
        if possible := each if each.possible else _in_part(each, strategies, start_at):
            return possible
        first.lacks_room |= each.lacks_room
    return first


def scans(first: Assignment, strategies: tuple[str, ...]) -> Iterator[tuple[Scans, Assignment]]:
    """Yield an assignment and those that resume its scans of flavors, each with where it started.

    Kueue resumes a scan that stopped early in its next cycle.
    """
    started: list[Scans] = [{}]
    yield {}, (latest := first)
    while (start_at := latest.resume_at) not in started:
        started.append(start_at)
        latest = Assignment(first.workload, first.queue, first.counts, strategies, start_at)
        yield start_at, latest


def _in_part(failed: Assignment, strategies: tuple[str, ...], start_at: Scans) -> Assignment | None:
    """Return the assignment for as many pods as partial admission could start, if any."""
    workload, full = failed.workload, failed.counts
    slack = [
        max(0, n - (pod_set.least or n)) for pod_set, n in zip(workload.pod_sets, full, strict=True)
    ]
    if not (total := sum(slack)):
        return None
    tried: dict[int, Assignment] = {}

    def possible(cut: int) -> bool:
        counts = [n - spare * cut // total for n, spare in zip(full, slack, strict=True)]
        tried[cut] = Assignment(workload, failed.queue, counts, strategies, start_at)
        failed.lacks_room |= tried[cut].lacks_room
        return tried[cut].possible

    return tried.get(bisect.bisect_left(range(total + 1), True, key=possible))

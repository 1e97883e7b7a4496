"""DefaultPreemption looks for the node on which evicting pods costs least."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from sim.cluster.nominations import Nominations
from sim.cluster.pods_by_priority import PodsByPriority
from sim.engine.plugins import trusted
from sim.objects.decoding import StrictStruct, decode
from sim.objects.meta import Count
from sim.objects.pods.pod import Pod
from sim.scheduler.diagnosis import Diagnosis, availability, reasons
from sim.scheduler.framework.interface import (
    UNSCHEDULABLE,
    BuiltIn,
    FailedCycle,
    Nomination,
    Reads,
    Refusal,
)
from sim.scheduler.framework.shape_plugins import Refused
from sim.scheduler.plugins.preemption import fused_victims
from sim.scheduler.plugins.preemption.victims import Budgets, Candidates, VictimSearch
from sim.util.arrays import Ints


class _Args(StrictStruct, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, msgspec.Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Count = 100

    def __post_init__(self) -> None:
        if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
            raise ValueError("minCandidateNodesPercentage and minCandidateNodesAbsolute are both 0")


def _refusal(reason: str) -> Refusal:
    return Refusal(f"preemption: {reason}", UNSCHEDULABLE)


@trusted
class DefaultPreemption(BuiltIn[None]):
    """This plugin samples the nodes where eviction could help, and nominates the best of them."""

    reads = Reads.NODE_PODS
    preempts = True
    idle_points = ("preEnqueue",)

    def configure(self, args: Mapping[str, Any]) -> None:
        self._args = decode(args, _Args, "")

    def start(self) -> None:
        self._reports = self.context.release.reports_preemption

    def post_filter(self, pod: Pod, diagnosis: FailedCycle, state: None) -> Nomination | Refusal:
        assert isinstance(diagnosis, Diagnosis)  # Preemption runs the cycle's filters again.
        answer = self._preempt(pod, diagnosis)
        if isinstance(answer, Refusal) or not self._reports:
            return answer
        reason = (
            f"preemption: found a potential placement for pod on node {answer.node}, "
            f"preempting {len(answer.victims)} victims"
        )
        return Nomination(answer.node, answer.victims, reason)

    def _preempt(self, pod: Pod, diagnosis: Diagnosis) -> Nomination | Refusal:
        cluster, rows = diagnosis.cluster, diagnosis.unschedulable.rows
        if pod.spec.preemption_policy == "Never":
            return _refusal("not eligible due to preemptionPolicy=Never.")
        if self._awaits_victims(pod, diagnosis):
            return _refusal("not eligible due to a terminating pod on the nominated node.")
        refused: list[Refused] = []
        with_victims = rows[:0]
        if (
            len(rows)
            and cluster.lowest_priority < pod.priority
            and not diagnosis.cycle.prefilter_refusal
        ):
            by_priority = cluster.part(PodsByPriority)
            by_priority.refresh()
            start = int(diagnosis.ties.draw * len(rows))
            wanted = self._wanted(diagnosis, len(rows))
            is_fused = fused_victims.applies(diagnosis) and not cluster.part(Budgets).exist
            if is_fused and (nomination := fused_victims.nominate(diagnosis, rows, start, wanted)):
                return nomination
            with_victims = by_priority.with_pods_below(pod.priority, rows, start)
            if is_fused:
                fused_victims.add_refusals(diagnosis, with_victims, refused)
            elif candidates := self._candidates(diagnosis, with_victims, wanted, refused):
                row = diagnosis.ties.best(*candidates.best())
                return Nomination(cluster.names[row], candidates.victims_on(row))
        diagnosis.keeps_nomination = False
        counts: dict[str, int] = defaultdict(int)
        counts["Preemption is not helpful for scheduling"] = len(cluster.order) - len(rows)
        counts["No preemption victims found for incoming pod"] = len(rows) - len(with_victims)
        for _, text, count in reasons(refused):
            counts[text] += count
        return _refusal(availability(len(cluster.order), counts))

    def _wanted(self, diagnosis: Diagnosis, helpful: int) -> int:
        """Return how many candidate nodes the search settles for."""
        if diagnosis.exhaustive:
            return helpful
        share = helpful * self._args.min_candidate_nodes_percentage // 100
        return max(share, self._args.min_candidate_nodes_absolute, 1)

    def _candidates(
        self, diagnosis: Diagnosis, rows: Ints, wanted: int, refused: list[Refused]
    ) -> Candidates | None:
        """Search until there are enough candidates, and at least one of them violates no budget."""
        budgets = diagnosis.cluster.part(Budgets)
        candidates: Candidates | None = None
        at, chunk = 0, wanted
        while at < len(rows):
            more = VictimSearch(diagnosis.cycle, rows[at : at + chunk], budgets).run(refused)
            candidates = more if candidates is None else candidates.joined(more)
            within_budget = np.flatnonzero(candidates.costs[:, 0] == 0)
            if len(within_budget) and len(candidates.rows) >= wanted:
                return candidates.first(max(wanted, within_budget[0] + 1))
            at, chunk = at + chunk, chunk * 2
        return candidates if candidates and len(candidates.rows) else None

    @staticmethod
    def _awaits_victims(pod: Pod, diagnosis: Diagnosis) -> bool:
        """Return whether preempted pods are still terminating on the pod's nominated node."""
        row = diagnosis.cycle.nominated
        if row < 0 or row not in diagnosis.unschedulable.rows:
            return False
        return diagnosis.cluster.part(Nominations).awaits_victims(pod)

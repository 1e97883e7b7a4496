"""What a plan reads from one run. The worker that made the run reads it, so little travels back."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass

import numpy as np

from sim.engine.causes import SCHEDULING, CauseCode
from sim.objects.errors import InputError
from sim.objects.settings import Settings
from sim.objects.values.duration import NEVER
from sim.results.facts import Facts
from sim.results.metrics import latency, paths
from sim.results.metrics.jobs.groups import pod_groups
from sim.results.metrics.requirements import Requirement, Verdict
from sim.results.metrics.steps import SpanSums, changes
from sim.results.metrics.waits import GROUPINGS
from sim.results.units import Data
from sim.runtime.result import Result
from sim.studies.plan.beyond_help import Obstacle, StuckPods, desired_replicas, stuck_pods
from sim.studies.plan.blocked import BlockedPods, blocked_pods, limits_waiting
from sim.studies.plan.dump_pods import UnplaceableDumpPod, with_only, without_dump_pods
from sim.studies.plan.usage import Number, Usage, is_ordered, usage_of
from sim.studies.plan.violations import Violation, ViolationCode
from sim.studies.seeds import draws_ties
from sim.util.arrays import Mask


@dataclass(frozen=True)
class Check:
    """How one run did by one requirement."""

    requirement: str
    value: Number | None
    met: bool
    note: str
    unknown: bool  # The run has no such metric.
    overshoot: float  # The value is this far beyond its bound. Below 0, it is within.


@dataclass(frozen=True)
class Reading:
    """All that a plan keeps of one run. Times are seconds."""

    each_case: str  # This names the case of an event with `each`, if the run had several.
    violations: list[Violation]
    checks: list[Check]
    blocked: list[BlockedPods]
    stuck: list[StuckPods]
    draws_ties: bool
    wait_statistics: dict[str, Number | None]
    total_wait: float
    mean_wait_by_cause: dict[str, float]
    submitted: int
    never_placed: int
    refused_by_quota: int  # A ResourceQuota kept these pods from being made until the end.
    preempted: int
    added_nodes: int  # Events added these.
    scaled_pools: list[str]  # An autoscaler added nodes to these.
    uncreated_replicas: dict[str, int]  # These are counted by workload.
    replicas_set_aside: dict[str, int]  # These are counted by workload.
    usage: list[Usage]
    workloads_down: dict[str, float]  # These had no ready replica for so many seconds.
    hpas: int
    shortfalls: dict[str, int]  # These workloads wanted so many more than their HPA's maxReplicas.
    warnings: list[str]


def violations_of(readings: Iterable[Reading]) -> list[Violation]:
    return [violation for reading in readings for violation in reading.violations]


@dataclass(frozen=True)
class Reader:
    """The `measure` of a plan's sweep. It gives each case of a run a Reading, as plain data."""

    requirements: tuple[str, ...]
    set_aside: tuple[UnplaceableDumpPod, ...]
    bare_pods: tuple[str, ...]  # No controller would replace these pods.
    device_models: tuple[tuple[str, str], ...]  # Each pair is a pool and a DRA device model.
    settings: Settings
    has_loss: bool = False  # The plan has deleted some nodes in this run.
    always_excused: tuple[Obstacle, ...] = ()
    allowances: tuple[tuple[tuple[str, Obstacle], int], ...] = ()

    def __call__(self, result: Result) -> list[Data]:
        cases = result.cases or {"": result}
        return [asdict(self._read(name, case)) for name, case in cases.items()]

    def _read(self, case: str, whole: Result) -> Reading:
        result, replicas_set_aside = without_dump_pods(whole, self.set_aside)
        stuck, excused = stuck_pods(
            result._facts, self.has_loss, self.always_excused, dict(self.allowances)
        )
        if excused.any() and not excused.all():
            result = Result(with_only(result._facts, ~excused))
        facts, summary = result._facts, result._summary
        requirements = [Requirement.parse(text) for text in self.requirements]
        checks = [_check(requirement, result) for requirement in requirements]
        blocked = blocked_pods(facts, requirements, self.bare_pods)
        blocked += _placed_after_the_outage(stuck)
        waits = latency.pod_waits(facts).seconds[latency.after_warm_up(facts) & ~facts.pods.initial]
        causes = summary["latency"]["by_cause"]
        return Reading(
            each_case=case,
            violations=_violations(facts, requirements, checks, blocked),
            checks=checks,
            blocked=blocked,
            stuck=stuck,
            draws_ties=draws_ties(self.settings, summary),
            wait_statistics=latency.statistics(waits)[0],
            total_wait=float(waits.sum()),
            mean_wait_by_cause={
                name: row["mean"] for name, row in causes.items() if name != SCHEDULING.text
            },
            submitted=whole._summary["pods"]["submitted"],
            never_placed=summary["pods"]["never_placed"],
            refused_by_quota=_refused_by_quota(facts),
            preempted=summary["pods"]["preempted"],
            added_nodes=_added_nodes(facts),
            scaled_pools=[
                facts.names.pools[code]
                for code in np.unique(facts.versions.pool[is_ordered(facts)])
            ],
            uncreated_replicas=_uncreated_replicas(whole._facts),
            replicas_set_aside=replicas_set_aside,
            usage=usage_of(facts, self.device_models, summary["devices"]["by_model"]),
            workloads_down={
                name: row["outage_seconds"]
                for name, row in whole._summary["available"].items()
                if row["fell_to"] == 0
            },
            hpas=summary["hpas"]["count"],
            shortfalls={
                name: row["shortfall"]
                for name, row in summary["hpas"]["by_workload"].items()
                if row["shortfall"]
            },
            warnings=summary["warnings"],
        )


def _placed_after_the_outage(stuck: list[StuckPods]) -> list[BlockedPods]:
    return [
        BlockedPods(each.pods, "down until the outage ends", each.reason, each.message, each.names)
        for each in stuck
        if each.obstacle is Obstacle.AWAITS_RECOVERY and not each.is_excused
    ]


def _violations(
    facts: Facts, requirements: list[Requirement], checks: list[Check], blocked: list[BlockedPods]
) -> list[Violation]:
    # A miss that only fewer nodes could mend, such as that of a budget, is no violation. It is
    # judged at the end, at the cheapest size that passes.
    violations = [
        Violation(ViolationCode.MISSED_REQUIREMENT, check.requirement, check.overshoot)
        for requirement, check in zip(requirements, checks, strict=True)
        if not check.met and not _needs_fewer_nodes(requirement, check.value)
    ]
    violations += [Violation(ViolationCode.BLOCKED_PODS, row.state, row.pods) for row in blocked]
    violations += [Violation(ViolationCode.WORK_GIVEN_UP, work) for work in facts.about.given_up]
    if _all_nodes_were_down(facts):
        violations.append(Violation(ViolationCode.NO_NODE_UP))
    return violations


def _check(requirement: Requirement, result: Result) -> Check:
    keys, facts = paths.split(requirement.path), result._facts
    try:
        verdict, unknown = result.check(requirement.text)[0], False
    except InputError as error:
        # A pool or zone that is empty at this size has no metrics, but its nodes and cost are 0.
        verdict, unknown = Verdict(requirement.text, None, False, str(error)), True
        if keys[0] in ("pools", "zones") and keys[2] in ("nodes", "cost"):
            verdict = Verdict(requirement.text, 0, requirement.holds(0), verdict.note)
    # In a dump that has room, or a trace that is all there at the start, no pod has a latency.
    no_waits = not unknown and verdict.value is None and limits_waiting(requirement)
    if no_waits and facts.pods.initial[_pods_measured(facts, keys)].all():
        verdict = Verdict(requirement.text, None, True, "no pod had to wait")
    return Check(**asdict(verdict), unknown=unknown, overshoot=_overshoot(requirement, verdict))


def _overshoot(requirement: Requirement, verdict: Verdict) -> float:
    if verdict.value is None:
        return -math.inf if verdict.met else math.inf
    return requirement.overshoot(verdict.value)


def _pods_measured(facts: Facts, keys: tuple[str, ...]) -> Mask:
    """Mark the pods that the metric of waits with these keys is about."""
    if not (by := GROUPINGS.get(keys[1])) or keys[2] == paths.EVERY:
        return np.ones(len(facts.pods.shape), np.bool_)
    names, of_pod = pod_groups(facts, by)
    chosen: Mask = of_pod == names.index(keys[2])
    return chosen


def _needs_fewer_nodes(requirement: Requirement, value: float | None) -> bool:
    """Tell whether a requirement is missed on the side to which more nodes lead."""
    if value is None:
        return False
    sign = requirement.operator[0]
    too_high = sign == "<" or (sign == "=" and value > requirement.bound)
    return paths.metric_at(requirement.path).with_more_nodes == ("rises" if too_high else "falls")


def _uncreated_replicas(facts: Facts) -> dict[str, int]:
    """Count the replicas that had no pod at the end, as when a StatefulSet starts slowly."""
    pods, names = facts.pods, facts.names.workloads
    of_pod = facts.shapes.workload[pods.shape]
    owned = of_pod >= 0
    now = np.bincount(of_pod[owned & (pods.ended == NEVER)], minlength=len(names))
    present = {names[code]: int(now[code]) for code in np.unique(of_pod[owned]).tolist()}
    return {
        name: desired - present[name]
        for name, desired in desired_replicas(facts).items()
        if desired > present.get(name, desired)
    }


def _refused_by_quota(facts: Facts) -> int:
    is_quota = np.array([code == CauseCode.QUOTA for code in facts.names.cause_codes])
    unplaced = facts.unplaced
    return int((is_quota[unplaced.cause] & (facts.pods.ended[unplaced.pod] == NEVER)).sum())


def _added_nodes(facts: Facts) -> int:
    versions = facts.versions
    return int((changes(versions.node) & (versions.start > 0) & ~is_ordered(facts)).sum())


def _all_nodes_were_down(facts: Facts) -> bool:
    """Tell whether every node was down at once. Kubernetes evicts nothing then, so no pod waits."""
    versions = facts.versions
    if not versions.failed.any():
        return False
    spans = SpanSums(np.zeros_like(versions.node), versions.start, versions.end, 1)
    up = spans.levels((~versions.failed).astype(np.int64))
    return bool(((up == 0) & (spans.counts() > 0) & (spans.time != NEVER)).any())

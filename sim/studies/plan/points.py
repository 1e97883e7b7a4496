"""Combines all the runs of one size into a point of the plan's curve."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import asdict

from sim.inputs.building.pools import Pool
from sim.results.blocks import Summary
from sim.results.metrics.latency import WAITING
from sim.results.units import Data
from sim.studies.plan.beyond_help import Obstacle, StuckPods
from sim.studies.plan.reading import Reading, violations_of
from sim.studies.plan.trials import TrialReading
from sim.studies.plan.usage import Place, summarize_usage, total_cost
from sim.studies.plan.violations import PassRule, ViolationCode, total_amount

REFUSED_BY_QUOTA = "refused by a ResourceQuota"
_IMPROVEMENT = 0.99  # An amount has improved if it falls below this share of its lowest so far.


def point(
    sizes: dict[str, int], pools: Mapping[str, Pool], runs: list[TrialReading], rule: PassRule
) -> Data:
    """Describe one size for the summary. Each figure is that of the run that does worst by it."""
    verdicts = [_worst_check(runs, number) for number in range(len(runs[0].checks))]
    worst, violations = worst_run(runs), rule.unexcused(violations_of(runs))
    waits = [run.wait_statistics for run in runs]
    usage = usage_by_place(runs)
    all_sizes = {name: pool.size or 0 for name, pool in pools.items()} | sizes
    all_sizes |= {name: usage[name, None]["nodes"] for name in scaled_pools(runs)}
    costs = (usage.get((name, None), {}).get("cost_per_hour") for name in all_sizes)
    priced = any(pool.price is not None for pool in pools.values())
    given_up = (each.subject for each in violations if each.code is ViolationCode.WORK_GIVEN_UP)
    return {
        "sizes": sizes,
        "nodes": sum(all_sizes.values()),
        "cost_per_hour": total_cost([*costs, 0.0 if priced else None]),
        "met": not violations and all(row["met"] for row in verdicts),
        "enough": not violations,
        "requirements": verdicts,
        "latency": {
            name: max((wait for row in waits if (wait := row[name]) is not None), default=None)
            for name in waits[0]
        },
        "never_placed": max(run.never_placed for run in runs),
        "preempted": max(run.preempted for run in runs),
        "blocked": [asdict(group) | worst.origin for group in worst.blocked],
        "given_up": list(dict.fromkeys(given_up)),
        "no_node_up": any(each.code is ViolationCode.NO_NODE_UP for each in violations),
    }


def excused_pods(
    runs: list[TrialReading], helped_by_others: set[str]
) -> tuple[list[Data], list[Data]]:
    """Describe the pods that a size was not asked to help, each workload in its worst run.

    The first list has those that keep it from being a plan: they never run, or more nodes in
    another pool would help them. The second has those that no nodes keep up in an outage.
    """
    worst: dict[tuple[str, Obstacle], tuple[StuckPods, TrialReading]] = {}
    for run in runs:
        for each in (each for each in run.stuck if each.is_excused):
            key = each.workload, each.obstacle
            if key not in worst or each.pods > worst[key][0].pods:
                worst[key] = each, run
    unhelped, stay_down = [], []
    for each, run in sorted(worst.values(), key=lambda pair: (-pair[0].pods, pair[0].workload)):
        row = _described(each)
        if each.obstacle in (Obstacle.UNPLACEABLE, Obstacle.QUOTA):
            state = REFUSED_BY_QUOTA if each.obstacle is Obstacle.QUOTA else WAITING
            unhelped.append(row | {"state": state} | run.origin)
        elif each.workload in helped_by_others:
            unhelped.append(row | {"state": "in need of another pool's nodes"} | run.origin)
        else:
            stay_down.append(_staying_down(each, run))
    return unhelped, stay_down


def held_down(runs: list[TrialReading], workloads: set[str]) -> list[Data]:
    """Describe those of the workloads that a spread keeps short, each in its worst run."""
    reason = "its DoNotSchedule spread counts the zone until its nodes are deleted"
    worst: dict[str, Data] = {}
    for run in runs:
        counts = Counter[str]()
        for each in run.stuck:
            counts[each.workload] += each.pods
        for each in (each for each in run.stuck if "topology spread" in each.reason):
            name = each.workload
            if name in workloads and counts[name] > worst.get(name, {"pods": 0})["pods"]:
                worst[name] = _staying_down(each, run) | {"pods": counts[name], "reason": reason}
    return sorted(worst.values(), key=lambda row: -row["pods"])


def _staying_down(stuck: StuckPods, run: TrialReading) -> Data:
    return {"workload": stuck.workload, "desired": stuck.desired} | _described(stuck) | run.origin


def _described(stuck: StuckPods) -> Data:
    return {name: getattr(stuck, name) for name in ("pods", "reason", "message", "names")}


def down_in_a_loss(runs: list[TrialReading]) -> dict[str, float]:
    """Give each workload's seconds without a ready replica, in the loss that takes most down."""
    down = max((run.workloads_down for run in runs if run.case_name), key=len, default={})
    return dict(sorted(down.items(), key=lambda pair: -pair[1]))


def capped_hpas(runs: Sequence[Reading]) -> Data:
    """Count the HPAs, and give the most that each capped one's workload was short in any run."""
    shortfalls = Counter[str]()
    for run in runs:
        shortfalls |= Counter(run.shortfalls)
    return {"count": runs[0].hpas, "shortfalls": dict(shortfalls.most_common())}


def label_of(point: Summary, summary: Summary) -> str:
    """Give the word that marks a point in the table and the plot of the curve."""
    if not point["met" if summary["met"] else "enough"]:
        return "misses"
    if point["sizes"] == summary["shown"]["sizes"]:
        return "the plan" if summary["met"] else "nearest"
    return "meets" if summary["met"] else "meets the rest"


def usage_by_place(runs: Sequence[Reading]) -> dict[Place, Data]:
    """Give each place's usage, with the nodes of the run in which autoscalers added most."""

    def size(run: Reading) -> tuple[float, int]:
        pools = [row for row in run.usage if row.zone is None]
        return sum(row.cost_per_hour or 0 for row in pools), sum(row.nodes for row in pools)

    return summarize_usage(row for run in sorted(runs, key=size, reverse=True) for row in run.usage)


def scaled_pools(runs: Sequence[Reading]) -> list[str]:
    return sorted({name for run in runs for name in run.scaled_pools})


def fastest_growing_cause(
    before: Sequence[TrialReading], after: Sequence[TrialReading]
) -> str | None:
    """Name the cause of waiting that grows most from the runs of one size to those of another."""
    growth: dict[str, float] = defaultdict(float)
    before = [run for run in before if run.origin in [each.origin for each in after]]
    for runs, sign in ((before, -1), (after, 1)):
        for run in runs:
            for cause, seconds in run.mean_wait_by_cause.items():
                growth[cause] += sign * seconds / len(runs)
    return max((name for name in growth if growth[name] > 0), key=growth.__getitem__, default=None)


def worst_run(runs: list[TrialReading]) -> TrialReading:
    """Pick the run that the report shows. Blocked pods count first, and then requirements."""

    def badness(run: TrialReading) -> tuple[float, ...]:
        blocked = total_amount(run.violations, ViolationCode.BLOCKED_PODS)
        missed = sum(not check.met for check in run.checks)
        overshoots = (check.overshoot for check in run.checks)
        return blocked, missed, *overshoots, bool(run.case_name), run.total_wait

    return max(runs, key=badness)


class Improvement:
    """Follows ever larger sizes, and tells whether more nodes still help."""

    def __init__(self) -> None:
        self._lowest: dict[Hashable, float] = {}

    def record(self, runs: Sequence[Reading]) -> bool:
        """Take the runs of the next size, and tell whether a violation or the waiting shrank."""
        amounts, before = _amounts(runs), self._lowest
        self._lowest = {key: min(now, before.get(key, math.inf)) for key, now in amounts.items()}
        if not before or amounts[ViolationCode.BLOCKED_PODS] < before[ViolationCode.BLOCKED_PODS]:
            return True
        return any(now < before[key] * _IMPROVEMENT for key, now in amounts.items())


def _amounts(runs: Sequence[Reading]) -> dict[Hashable, float]:
    """Measure everything that more nodes should bring down."""
    violations = violations_of(runs)
    amounts: dict[Hashable, float] = {
        code: total_amount(violations, code)
        for code in ViolationCode
        if code is not ViolationCode.MISSED_REQUIREMENT
    }
    amounts[ViolationCode.BLOCKED_PODS] /= len(runs)
    amounts["wait"] = sum(run.total_wait for run in runs) / len(runs)
    # Requirements have units of their own, so each one counts by its worst run.
    by_run = [{(code, subject): amount for code, subject, amount in run.violations} for run in runs]
    for check in runs[0].checks:
        key = ViolationCode.MISSED_REQUIREMENT, check.requirement
        amounts[key] = max(of_run.get(key, 0) for of_run in by_run)
    return amounts


def _worst_check(runs: list[TrialReading], number: int) -> Data:
    worst = max(runs, key=lambda run: (not run.checks[number].met, run.checks[number].overshoot))
    check = worst.checks[number]
    return {
        "requirement": check.requirement,
        "value": check.value,
        "met": check.met,
        "note": check.note,
        **worst.origin,
        "values": [run.checks[number].value for run in runs],
    }

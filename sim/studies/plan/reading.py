"""What a plan reads from one run, in the worker that made it."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import asdict, dataclass

import numpy as np

from sim.engine.causes import SCHEDULING
from sim.objects.errors import InputError
from sim.objects.values.duration import NEVER
from sim.results.metrics import latency, paths
from sim.results.metrics.facts import Facts
from sim.results.metrics.plain import Data
from sim.results.metrics.requirements import Requirement, Verdict
from sim.results.metrics.steps import Tally, changes
from sim.runtime.result import Result
from sim.studies.plan.aside import Aside, without
from sim.studies.plan.blocked import blocked, limits_waiting
from sim.studies.plan.parts import parts
from sim.util.arrays import Mask


@dataclass(frozen=True)
class Reader:
    """A sweep's `measure`. It gives a reading for each case of an event with `each`."""

    requirements: tuple[str, ...]
    aside: tuple[Aside, ...]
    bare: tuple[str, ...]  # the pods that nothing would replace
    models: tuple[tuple[str, str], ...]  # pools, with their DRA devices

    def __call__(self, result: Result) -> list[Data]:
        cases = result.cases or {"": result}
        return [{"each": name} | self._read(each) for name, each in cases.items()]

    def _read(self, whole: Result) -> Data:
        result, kin = without(whole, self.aside)
        facts, summary = result._facts, result._summary
        requirements = [Requirement.parse(text) for text in self.requirements]
        counted = latency.after_warm_up(facts) & ~facts.pods.initial
        waits = latency.waited(facts)
        causes = summary["latency"]["by_cause"]
        return {
            "requirements": [_judged(each, result) for each in requirements],
            "blocked": blocked(facts, requirements, self.bare),
            "no_node_up": _all_down(facts),
            "given_up": list(facts.about.given_up),
            "not_made": _not_made(whole._facts),
            "added_nodes": _added_nodes(facts),
            "wait": latency.statistics(waits[counted])[0],
            "total_wait": float(waits[counted].sum()),
            "causes": {
                name: row["mean"] for name, row in causes.items() if name != SCHEDULING.text
            },
            "pods": whole._summary["pods"]["submitted"],
            "never_placed": summary["pods"]["never_placed"],
            "preempted": summary["pods"]["preempted"],
            "set_aside": kin,
            "parts": parts(facts, self.models, summary["devices"]["by_model"]),
            "warnings": summary["warnings"],
        }


def is_missed(verdict: Data) -> bool:
    """A miss that only fewer nodes could mend, such as that of a budget, is judged at the end."""
    return not (verdict["met"] or verdict["excess"])


def is_enough(reading: Data, waived: Container[str] = ()) -> bool:
    missed = (
        is_missed(row) and row["requirement"] not in waived for row in reading["requirements"]
    )
    return not (any(missed) or reading["blocked"] or reading["no_node_up"] or reading["given_up"])


def _judged(requirement: Requirement, result: Result) -> Data:
    try:
        verdict, unknown = result.check(requirement.text)[0], False
    except InputError as error:  # such as the utilization of a pool that is empty at this size
        verdict, unknown = Verdict(requirement.text, None, False, str(error)), True
    keys, facts = paths.split(requirement.path), result._facts
    if unknown and keys[0] in ("pools", "zones") and keys[2] in ("nodes", "cost"):
        verdict = Verdict(requirement.text, 0, requirement.holds(0), verdict.note)
    # In a dump that has room, or a trace that is all there at the start, no pod has a latency.
    idle = not unknown and verdict.value is None and limits_waiting(requirement)
    if idle and facts.pods.initial[_of_group(facts, keys)].all():
        verdict = Verdict(requirement.text, None, True, "no pod had to wait")
    excess = not verdict.met and _too_many_nodes(requirement, verdict.value)
    return asdict(verdict) | {"unknown": unknown, "excess": excess}


def _of_group(facts: Facts, keys: tuple[str, ...]) -> Mask:
    if keys[1] not in ("by_priority", "by_namespace"):
        return np.ones(len(facts.pods.shape), np.bool_)
    names, of_shape = facts.groups("priority" if keys[1] == "by_priority" else "namespace")
    chosen: Mask = of_shape[facts.pods.shape] == names.index(keys[2])
    return chosen


def _too_many_nodes(requirement: Requirement, value: float | None) -> bool:
    """Whether it is missed on the side to which more nodes lead."""
    keys = paths.split(requirement.path)
    keys = keys[2:] if keys[0] in ("pools", "zones") else keys
    if value is None:
        return False
    sign = requirement.operator[0]
    too_high = sign == "<" or (sign == "=" and value > requirement.bound)
    if keys[0] in ("nodes", "cost") or keys[-1] == "allocatable":
        return too_high
    return keys[0] == "utilization" and keys[-1] in ("mean", "peak", "final") and not too_high


def _not_made(facts: Facts) -> dict[str, int]:
    """By workload, the replicas that had no pod at the end, as in a StatefulSet's slow start."""
    rows, pods, names = facts.replicas, facts.pods, facts.names.workloads
    last = np.roll(changes(rows.workload), -1)
    of_pod = facts.shapes.workload[pods.shape]
    workloads, owned = rows.workload[last], of_pod >= 0
    ever = np.bincount(of_pod[owned], minlength=len(names))[workloads]
    now = np.bincount(of_pod[owned & (pods.ended == NEVER)], minlength=len(names))[workloads]
    missing = ((rows.desired[last] - now) * (ever > 0)).tolist()
    return {names[code]: n for code, n in zip(workloads, missing, strict=True) if n > 0}


def _added_nodes(facts: Facts) -> int:
    versions = facts.versions
    return int((changes(versions.node) & (versions.start > 0)).sum())


def _all_down(facts: Facts) -> bool:
    """Kubernetes evicts nothing then, so no pod would be seen to wait."""
    versions = facts.versions
    if not versions.failed.any():
        return False
    tally = Tally(np.zeros_like(versions.node), versions.start, versions.end, 1)
    up = tally.levels((~versions.failed).astype(np.int64))
    return bool(((up == 0) & (tally.counts() > 0) & (tally.time != NEVER)).any())

"""Requirements on a run, such as `latency.p99 <= 15m`, and whether they are met."""

from __future__ import annotations

import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypedDict

import numpy as np

from sim.objects.errors import InputError
from sim.objects.values.duration import SECOND, parse_duration
from sim.results.facts import Facts
from sim.results.metrics import latency, paths
from sim.results.metrics.replicas import availability
from sim.results.metrics.waits import waits_behind
from sim.results.section import SECTIONS
from sim.results.units import Unit, WaitsSoFar
from sim.util.text import counted, first_few

_OPERATORS = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_TEXT = re.compile(rf"((?:[^<>=\[]|\[(?:{paths.NAME})?\])++)(<=|>=|==|<|>)([^<>=]+)")
_NUMBER = re.compile(r"(\d{1,20}(?:\.\d*)?|\.\d+)(e[+-]?\d{1,2})?\s*(%?)", re.ASCII)


@dataclass(frozen=True)
class Requirement:
    """A comparison of one metric of a summary with a bound."""

    text: str
    path: str
    operator: str
    bound: float  # It is in the metric's unit: seconds, a share from 0 to 1, or a number.

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a requirement. Raise InputError for bad text, or a metric that no run has."""
        text = " ".join(text.split())
        match = _TEXT.fullmatch(text)
        if not match:
            raise InputError(f"{text[:80]!r} is not a requirement, such as latency.p99 <= 15m")
        path, sign, bound = (part.strip() for part in match.groups())
        unit = paths.unit_of(path)
        try:
            return cls(text, path, sign, _bound(bound, unit))
        except ValueError as error:
            raise InputError(f"{text}: {error}") from None

    def holds(self, value: float) -> bool:
        """Tell whether a value of the metric meets the requirement."""
        # A share that is 3/4 but for rounding is 75%.
        same = math.isclose(value, self.bound, rel_tol=1e-12)
        return bool(_OPERATORS[self.operator](self.bound if same else value, self.bound))

    def overshoot(self, value: float) -> float:
        """Return how far a value is beyond the bound. Below 0, it is within."""
        over = value - self.bound
        return float({"<": over, ">": -over, "=": abs(over)}[self.operator[0]])


@dataclass(frozen=True)
class Verdict:
    """The judgement of one requirement, which is true when the requirement is met."""

    requirement: str
    value: float | None
    met: bool
    note: str = ""

    def __bool__(self) -> bool:
        return self.met


class VerdictRow(TypedDict):
    """A `Verdict` as it stands in a summary."""

    requirement: str
    value: float | None
    met: bool
    note: str


def judge(requirement: Requirement, summary: Mapping[str, Any], facts: Facts) -> Verdict:
    """Judge a requirement on a run. Raise InputError if the run has no such metric.

    A requirement on a statistic of nothing is missed. One with `[*]` must hold for every name
    that has a value, and gets the worst of those.
    """
    if each := paths.expanded(summary, requirement.path):
        return _worst(requirement, each, summary, facts)
    value = worst = paths.lookup(summary, requirement.path)
    keys, note = paths.split(requirement.path), ""
    if waits := waits_behind(facts, requirement.path):
        value, worst, note = _statistic(waits, keys[-1])
    elif keys[0] == "availability" and keys[1] in availability.STATISTICS:
        value, note = _of_every_workload(summary, keys[1])
        worst = value
    if value is None or worst is None:
        note = note or "".join(section.why_unmeasured(summary, keys) for section in SECTIONS)
        return Verdict(requirement.text, None, False, note or "there was nothing to measure")
    met = requirement.holds(value) and requirement.holds(worst)
    return Verdict(requirement.text, value, met, note)


def _worst(
    requirement: Requirement, path_of: dict[str, str], summary: Mapping[str, Any], facts: Facts
) -> Verdict:
    judged = []
    for name, path in path_of.items():
        verdict = judge(replace(requirement, path=path), summary, facts)
        if verdict.value is not None:
            judged.append((not verdict.met, requirement.overshoot(verdict.value), name, verdict))
    if not judged:
        return Verdict(requirement.text, None, False, "there was nothing to measure")
    *_, name, worst = max(judged, key=lambda entry: entry[:2])
    return replace(worst, note="; ".join(filter(None, [f"the worst is {name}", worst.note])))


def verdict_row(text: str, judged: Callable[[Requirement], Verdict]) -> VerdictRow:
    """Judge a requirement for a summary, where a bad one is missed instead of raising.

    A misspelt workload shows only once the run is over, and should not cost the user the run.
    """
    try:
        verdict = judged(Requirement.parse(text))
    except InputError as error:
        verdict = Verdict(text, None, False, str(error))
    return VerdictRow(
        requirement=verdict.requirement, value=verdict.value, met=verdict.met, note=verdict.note
    )


def _statistic(waits: WaitsSoFar, name: str) -> tuple[float | None, float | None, str]:
    """Work out a statistic that includes the waits that have not ended.

    Return its value with each wait so far, its value if the waits that could never end are
    infinite, and a note on those waits.
    """
    included, endless = waits.included, waits.endless
    value = latency.statistics(waits.seconds[included])[0][name]
    worst = latency.statistics(np.where(endless, np.inf, waits.seconds)[included])[0][name]
    remarks = {
        "would wait for ever": included & endless,
        f"{waits.unfinished}, counted with the wait so far": included & waits.open & ~endless,
        f"{waits.unfinished}, left out by the warm-up": ~included & waits.open,
    }
    sizes = {remark: int(mask.sum()) for remark, mask in remarks.items()}
    parts = [f"{counted(size, waits.noun)} {remark}" for remark, size in sizes.items() if size]
    return value, worst, "; ".join(parts)


def _of_every_workload(summary: Mapping[str, Any], key: str) -> tuple[float | None, str]:
    """Give the least availability, counting those that are down from the start, and a note."""
    rows, others = summary["available"], summary["availability"][key]
    least = min((row[key] for row in rows.values() if row[key] is not None), default=None)
    if least == others:
        return least, ""
    down = [name for name, row in rows.items() if availability.is_down_from_start(row)]
    without = "" if others is None else f", and the others' least is {others:.1%}"
    return least, f"{first_few(down, 2)} had no ready replica from the start{without}"


def _bound(text: str, unit: Unit) -> float:
    """Read the bound of a requirement. Raise ValueError if it does not suit the unit."""
    if unit == "seconds":
        return parse_duration(text) / SECOND
    match = _NUMBER.fullmatch(text)
    if not match or (match[3] and unit != "share"):
        wanted = "a share, such as 75% or 0.75" if unit == "share" else "a plain number"
        raise ValueError(f"{text[:40]!r} is not {wanted}")
    number = float(match[1] + (match[2] or ""))
    if unit == "share" and not match[3] and number > 1:
        raise ValueError(f"this is a share from 0 to 1 (did you mean {text}%?)")
    return number / 100 if match[3] else number

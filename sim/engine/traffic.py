"""Defines traffic: factors over time on what the autoscalers of workloads measure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from sim.objects.values.duration import NEVER
from sim.objects.values.selectors import LabelSelector
from sim.util.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Curve:
    """Factors that each hold from their time until the next. The first also holds before that."""

    times: Ints
    factors: Floats
    length: int = 0  # A run without `until` lasts at least this long.
    repeats: bool = False  # If this is set, the curve starts again after each `length`.

    def step(self, now: int, horizon: int) -> tuple[float, int]:
        """Return the factor and the time of its next change. There is none after `horizon`."""
        time = min(now, horizon)
        lap = time - time % self.length if self.repeats else 0
        after = max(1, int(self.times.searchsorted(time - lap, "right")))
        if after < len(self.times):
            change = lap + int(self.times[after])
        else:
            change = lap + self.length if self.repeats else NEVER
        return float(self.factors[after - 1]), change if change <= horizon else NEVER


class Subject(NamedTuple):
    """A workload, as traffic picks it. `labels` has its own and those of its pods."""

    kind: str
    namespace: str
    name: str
    labels: Mapping[str, str]

    def is_named(self, pattern: str) -> bool:
        """Match `kind/namespace/name`, `kind/name` or `namespace/name`. Any part may be a glob."""
        *qualifiers, name = pattern.split("/")
        if not fnmatchcase(self.name, name):
            return False
        of_kind = fnmatchcase(self.kind.lower(), qualifiers[0].lower())
        in_namespace = fnmatchcase(self.namespace, qualifiers[-1])
        return of_kind and in_namespace if len(qualifiers) > 1 else of_kind or in_namespace


@dataclass(frozen=True, eq=False)
class TrafficRule:
    """One entry of `traffic`: the workloads that it is for, and their curves."""

    where: str
    source: str  # This describes the entry in a list of a variant's changes.
    # The keys are patterns of names. The curve with the empty key is for all other workloads.
    curves: dict[str, Curve]
    selector: LabelSelector = field(default_factory=LabelSelector)
    workloads: tuple[str, ...] = ()  # If there are any patterns, a workload must match one.
    dated: bool = False  # If this is set, the times are dates, which are yet to be given an origin.

    def column_for(self, subject: Subject) -> str | None:
        """Return the key of the workload's curve, or None if the rule has none for it."""
        named = not self.workloads or any(map(subject.is_named, self.workloads))
        if not (named and self.selector.matches(subject.labels)):
            return None
        if (exact := "/".join((subject.kind.lower(), *subject[1:3]))) in self.curves:
            return exact
        others = "" if "" in self.curves else None
        return next((key for key in self.curves if key and subject.is_named(key)), others)


Traffic = tuple[TrafficRule, ...]


def curves_for(traffic: Traffic, subject: Subject) -> list[Curve]:
    """List the curves whose product is a workload's traffic."""
    keys = ((rule, rule.column_for(subject)) for rule in traffic)
    return [rule.curves[key] for rule, key in keys if key is not None]


def product(curves: Sequence[Curve], now: int, horizon: int) -> tuple[float, int]:
    """Return the product of some curves' factors, and the time of its next change."""
    total, first_change = 1.0, NEVER
    for curve in curves:
        factor, change = curve.step(now, horizon)
        total, first_change = total * factor, min(first_change, change)
    return total, first_change

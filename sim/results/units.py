"""How a summary's numbers are described, and the groups of numbers that recur."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

from sim.util.arrays import Floats, Mask

Data = dict[str, Any]  # A part of a summary holds only what JSON can.
Unit = Literal["seconds", "share", "number"]


class Metric(NamedTuple):
    """What is known of one number in a summary before there is a run."""

    unit: Unit
    # A metric that measures the cluster's size has a direction, which tells a plan when a
    # requirement on it cannot be helped by more nodes.
    with_more_nodes: Literal["rises", "falls"] | None = None


class WaitsSoFar(NamedTuple):
    """The waits that a requirement is judged on, with a row for each pod, job or the like."""

    noun: str
    unfinished: str  # These words describe one whose wait did not end well, as in `never placed`.
    seconds: Floats
    open: Mask  # These waits did not end well: they still go on, or were given up.
    endless: Mask
    included: Mask  # The others are those of the warm-up, and those whose wait is unknown.

    def of(self, chosen: Mask) -> WaitsSoFar:
        """Keep only the marked rows."""
        columns = (self.open[chosen], self.endless[chosen], self.included[chosen])
        return WaitsSoFar(self.noun, self.unfinished, self.seconds[chosen], *columns)


Schema: TypeAlias = Mapping[str, "Metric | Schema"]  # It is nested as the summary is.
ANY = "*"  # As a key of a schema, it stands for any name, such as that of a resource.

SECONDS, SHARE, NUMBER = Metric("seconds"), Metric("share"), Metric("number")
SIZE = Metric("number", "rises")


def all_of(metric: Metric | Schema, *keys: str) -> dict[str, Metric | Schema]:
    """Give several keys the same description."""
    return dict.fromkeys(keys, metric)


WAITS = all_of(SECONDS, "mean", "p50", "p90", "p95", "p99", "max")
DELAYS = WAITS | all_of(NUMBER, "placed", "never_placed")
PENDING = all_of(NUMBER, "mean", "peak", "final")
USE = all_of(SHARE, "mean", "peak", "final") | {"allocatable": SIZE, "hours": NUMBER}
SKEW = all_of(NUMBER, "max", "mean", "final")

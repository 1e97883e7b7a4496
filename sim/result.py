"""What a run returns."""

from __future__ import annotations

from functools import cached_property
from typing import Self

import msgspec

from sim.engine.ledger import Run
from sim.metrics import paths
from sim.metrics.facts import Facts, Grouping
from sim.metrics.gather import gather
from sim.metrics.plain import Data
from sim.metrics.requirements import Requirement, Verdict, judge
from sim.metrics.summary import abridge, summarize, summarize_by


class Result:
    """The outcome of one run."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    @classmethod
    def of(cls, run: Run) -> Self:
        return cls(gather(run))

    @cached_property
    def _summary(self) -> Data:
        return summarize(self._facts)

    def summary(self, *, by: Grouping | None = None, full: bool = False) -> Data:
        if by is not None:
            return summarize_by(self._facts, by)
        data = self._summary if full else abridge(self._summary)
        copy: Data = msgspec.json.decode(msgspec.json.encode(data))
        return copy

    def metric(self, path: str) -> float | None:
        return paths.lookup(self._summary, path)

    def check(self, *requirements: str) -> list[Verdict]:
        parsed = [Requirement.parse(t) for t in requirements or self._facts.about.requirements]
        return [judge(each, self._summary, self._facts) for each in parsed]

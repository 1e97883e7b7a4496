"""Reads `requestsFromUse`, which has rules such as `p95 + 15%`."""

from __future__ import annotations

import re
from typing import Any, NamedTuple, Self

from sim.objects.decoding import FrozenMap
from sim.objects.values.quantity import CPU, MEMORY

STATISTICS = ("mean", "p50", "p90", "p95", "p99", "max")

_RULE = re.compile(rf"({'|'.join(STATISTICS)})(?: *(?:\+|plus) *(\d{{1,4}}(?:\.\d+)?) *%)?")


class RequestRule(NamedTuple):
    statistic: str
    margin: float  # This is in percent.

    def __str__(self) -> str:
        return self.statistic + (f" + {self.margin:g}%" if self.margin else "")


class RequestRules(FrozenMap[RequestRule]):
    """The rule for each resource whose requests are set from use."""

    __slots__ = ()

    @classmethod
    def parse(cls, value: Any) -> Self:
        given = value if isinstance(value, dict) else dict.fromkeys((CPU, MEMORY), value)
        if not given.keys() <= {CPU, MEMORY}:
            raise ValueError("only cpu and memory have a real use")
        rules = {}
        for resource, text in given.items():
            if not (match := _RULE.fullmatch(str(text).strip())):
                names = ", ".join(STATISTICS)
                raise ValueError(f"expected one of {names}, and any margin, as in `p95 + 15%`")
            rules[resource] = RequestRule(match[1], float(match[2] or 0))
        return cls(rules)

    def __str__(self) -> str:
        return ", ".join(f"{name} {rule}" for name, rule in self.items()) or "none"

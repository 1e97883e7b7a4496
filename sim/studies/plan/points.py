"""What all the runs of one size come to."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from sim.inputs.building.pools import Pool
from sim.results.metrics.plain import Data
from sim.results.metrics.requirements import Requirement
from sim.studies.plan.parts import fullest, total_cost
from sim.studies.plan.reading import is_enough, is_missed

_PROGRESS = 0.99  # what is left of a shortfall must be below this share of it


def point(
    sizes: dict[str, int], pools: Mapping[str, Pool], readings: list[Data], waived: set[str]
) -> Data:
    """Each figure is that of the run that does worst by it."""
    count = len(readings[0]["requirements"])
    verdicts = [_verdict(readings, number) for number in range(count)]
    worst = worst_run(readings)
    waits = [each["wait"] for each in readings]
    whole = {name: pool.size or 0 for name, pool in pools.items()} | sizes
    parts = fullest(readings)
    costs = (parts.get((name, None), {}).get("cost_per_hour") for name in whole)
    priced = any(pool.price is not None for pool in pools.values())
    return {
        "sizes": sizes,
        "nodes": sum(whole.values()),
        "cost_per_hour": total_cost([*costs, 0.0 if priced else None]),
        "met": all(map(is_enough, readings)) and all(row["met"] for row in verdicts),
        "enough": all(is_enough(each, waived) for each in readings),
        "requirements": verdicts,
        "latency": {
            name: max((w[name] for w in waits if w[name] is not None), default=None)
            for name in waits[0]
        },
        "never_placed": max(each["never_placed"] for each in readings),
        "preempted": max(each["preempted"] for each in readings),
        "blocked": [row | origin(worst) for row in worst["blocked"]],
        "given_up": list({text: None for each in readings for text in each["given_up"]}),
        "no_node_up": any(each["no_node_up"] for each in readings),
    }


def grown_cause(before: list[Data], after: list[Data]) -> str | None:
    """The cause of waiting that grows most from one size to another."""
    growth: dict[str, float] = defaultdict(float)
    for readings, sign in ((before, -1), (after, 1)):
        for cause, seconds in (item for each in readings for item in each["causes"].items()):
            growth[cause] += sign * seconds / len(readings)
    return max((name for name in growth if growth[name] > 0), key=growth.__getitem__, default=None)


def worst_run(readings: list[Data]) -> Data:
    def badness(reading: Data) -> tuple[float, ...]:
        missed = sum(not row["met"] for row in reading["requirements"])
        disrupted = bool(origin(reading)["case"])
        nearest = map(_miss, reading["requirements"])
        return _blocked(reading), missed, *nearest, disrupted, reading["total_wait"]

    return max(readings, key=badness)


def origin(reading: Data) -> Data:
    case = ", ".join(filter(None, (reading["case"][0], reading["each"])))
    return {"seed": reading["seed"], "case": case or None}


class Shortfall:
    """Tells whether more nodes are still getting anywhere."""

    def __init__(self) -> None:
        self._least: dict[object, float] = {}

    def shrinks(self, readings: list[Data]) -> bool:
        now: dict[object, float] = {
            "blocked": sum(map(_blocked, readings)) / len(readings),
            "down": sum(each["no_node_up"] for each in readings),
            "given up": sum(len(each["given_up"]) for each in readings),
            "wait": sum(each["total_wait"] for each in readings) / len(readings),
        }
        for number in range(len(readings[0]["requirements"])):
            rows = (each["requirements"][number] for each in readings)
            now[number] = max(_miss(row) if is_missed(row) else 0 for row in rows)
        before = self._least
        self._least = {key: min(value, before.get(key, math.inf)) for key, value in now.items()}
        return not before or any(
            value < before[key] * (1 if key == "blocked" else _PROGRESS)
            for key, value in now.items()
        )


def _blocked(reading: Data) -> int:
    return sum(row["pods"] for row in reading["blocked"])


def _verdict(readings: list[Data], number: int) -> Data:
    def badness(reading: Data) -> tuple[bool, float]:
        row = reading["requirements"][number]
        return not row["met"], _miss(row)

    worst = max(readings, key=badness)
    row = worst["requirements"][number]
    shown = {name: row[name] for name in ("requirement", "value", "met", "note")}
    values = [each["requirements"][number]["value"] for each in readings]
    return shown | origin(worst) | {"values": values}


def _miss(row: Data) -> float:
    """How far the value is beyond its bound; below 0 if it is within."""
    if row["value"] is None:
        return -math.inf if row["met"] else math.inf
    requirement = Requirement.parse(row["requirement"])
    over = row["value"] - requirement.bound
    return float({"<": over, ">": -over, "=": abs(over)}[requirement.operator[0]])

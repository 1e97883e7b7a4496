"""A plan for each of several instance types of one pool, and the table that compares them."""

from __future__ import annotations

import math
from collections.abc import Mapping

from sim.objects.errors import InputError
from sim.results.units import Data
from sim.runtime.running import Experiment
from sim.studies.plan.question import Question


def with_type(question: Question, name: str) -> Experiment:
    """Return the question's experiment with all the nodes of its sized pool of this type."""
    if len(question.sized) != 1:
        raise InputError("to compare instance types, size one pool: name it with --pool")
    pool, inputs = question.sized[0].name, question.experiment.inputs
    if (declared := inputs.loaded.pools.get(pool)) and declared.names is not None:
        raise InputError("to compare instance types, name the pool with --pool, and not --like")
    changed, _ = inputs.variant({"pools": {pool: {"type": name, "price": None}}})
    return question.experiment.with_inputs(changed)


def type_rows(summaries: Mapping[str, Data], pool: str) -> list[Data]:
    """Give a row for each type's plan, with the best first."""
    rows = []
    for name, summary in summaries.items():
        usage = summary["pools"].get(pool, {})
        keys = ("nodes", "cost_per_hour", "limiting_resource", "unused")
        rows.append({"type": name, "met": summary["met"]} | {key: usage.get(key) for key in keys})
    return sorted(rows, key=lambda row: (not row["met"], _cost(row), row["nodes"] or 0))


def _cost(row: Data) -> float:
    cost: float | None = row["cost_per_hour"]
    return math.inf if cost is None else cost

"""A plan for each of several instance types of one pool, and the table that compares them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from sim.inputs.building.pools import Pool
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


def type_rows(plans: Mapping[str, tuple[Question, Data]]) -> list[Data]:
    """Give a row for each type's plan, with the best first."""
    rows = []
    for name, (question, summary) in plans.items():
        (pool,), keys = question.sized, ("nodes", "cost_per_hour", "limiting_resource", "unused")
        today = next(each for each in question.present if each.name == pool.name)
        row = {"type": name, "met": summary["met"], "architecture": pool.architecture or None}
        usage = summary["pools"].get(pool.name, {})
        rows.append(
            row | {"is_todays": name == today.instance_type} | {k: usage.get(k) for k in keys}
        )
    return sorted(rows, key=lambda row: (not row["met"], _cost(row), row["nodes"] or 0))


def type_warnings(rows: list[Data], today: Pool) -> Iterator[str]:
    """Warn if the best type needs other images, or if its saving may come from resizing alone."""
    best, architecture = rows[0], today.architecture
    if architecture and best["architecture"] not in (None, architecture):
        same = [row for row in rows if row["met"] and row["architecture"] == architecture]
        yield (
            f"{best['type']} is {best['architecture']} and today's nodes are {architecture}, so"
            f" every image in {today.name} must be built for {best['architecture']}"
        ) + (f"; the cheapest {architecture} type is {same[0]['type']}" if same else "")
    if today.instance_type and not any(row["is_todays"] for row in rows):
        yield (
            "the change beside today comes from both the type and the number of nodes: add"
            f" --type {today.instance_type} to tell them apart"
        )


def _cost(row: Data) -> float:
    cost: float | None = row["cost_per_hour"]
    return math.inf if cost is None else cost

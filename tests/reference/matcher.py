"""Runs a reference case and lists where the simulator differs from what was recorded."""

import gzip
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sim

MISSING = object()

Case = dict[str, Any]


def read_suite(path: Path) -> list[Case]:
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines if line.strip()]


def differences(expected: Any, actual: Any, at: str = "") -> Iterator[str]:
    """Yield a line for each place where `actual` fails to match `expected`."""
    shown = "nothing" if actual is MISSING else repr(actual)
    if not isinstance(expected, dict):
        if expected != (None if actual is MISSING else actual):
            yield f"{at}: expected {expected!r}, got {shown}"
    elif "$any" in expected:
        if all(any(differences(option, actual)) for option in expected["$any"]):
            yield f"{at}: expected one of {expected['$any']!r}, got {shown}"
    elif "$absent" in expected:
        if actual is not MISSING:
            yield f"{at}: expected nothing, got {shown}"
    elif not isinstance(actual, dict):
        yield f"{at}: expected a mapping, got {shown}"
    else:
        if "$exact" in expected:
            expected = expected["$exact"]
            if extra := sorted(actual.keys() - expected.keys()):
                yield f"{at}: unexpected keys {extra}"
        for key, value in expected.items():
            yield from differences(value, actual.get(key, MISSING), f"{at}/{key}")


def run_step(simulation: Any, step: Case) -> Iterator[str]:
    if "refuse" in step:
        try:
            simulation.apply(step["apply"])
        except sim.InputError as error:
            if step["refuse"] not in str(error):
                yield f"the refusal does not name {step['refuse']!r}: {error}"
        else:
            yield f"accepted, but must be refused for {step['refuse']!r}"
        return
    if "apply" in step:
        simulation.apply(step["apply"])
    if "delete" in step:
        simulation.delete(step["delete"])
    if "explain" in step:
        yield from differences(step["expect"], simulation.explain(step["explain"]).to_dict())
    elif "advance" in step:
        simulation.advance(step["advance"])
        yield from differences(step.get("expect", {}), simulation.state())


def run_case(case: Case, seed: int = 0) -> list[str]:
    """Return the differences at the first step that has any; a crash is a difference."""
    settings = {"kubernetes": case["kubernetes"]} if "kubernetes" in case else {}
    simulation = sim.Simulation(seed=seed, settings=settings)
    for number, step in enumerate(case["steps"], 1):
        try:
            found = list(run_step(simulation, step))
        except Exception as error:
            found = [f"{type(error).__name__}: {error}"]
        if found:
            return [f"step {number} {line}" for line in found]
    return []

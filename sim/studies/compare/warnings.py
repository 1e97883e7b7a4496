"""Warns of what could make a reader draw the wrong conclusion from a comparison."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from sim.results.report.text import number
from sim.results.units import Data
from sim.studies.compare.statistics import difference
from sim.studies.sweep.sweep import Outcome
from sim.util.text import and_more, counted, first_few, printable

Outcomes = Mapping[str, Sequence[Outcome]]  # Each variant has an outcome for each seed.

_MOST_OF_RUNS = 20
_MOST_NAMED = 3


class _RunWarning(NamedTuple):
    """A warning of some of the runs."""

    text: str
    variants: dict[str, str]  # Each has its text on the first seed, whose figures may differ.
    is_bias: bool
    is_minor: bool


def warnings(outcomes: Outcomes, shows_latency: bool) -> list[str]:
    of_runs = _warnings_of_runs(outcomes)
    biases = [_worded(each, outcomes) for each in of_runs if _is_unfair(each, outcomes)]
    rest = [_worded(each, outcomes) for each in of_runs if not _is_unfair(each, outcomes)]
    texts = [*biases, *_failures(outcomes)]
    baseline, *others = outcomes
    runs = [each.value for row in outcomes.values() for each in row if each.error is None]
    if len(outcomes[baseline]) == 1:
        texts.append("one seed gives no interval, so no difference can be told from noise")
    if not any(run["waited"] or run["pods"]["never_placed"] for run in runs):
        texts.append(
            "nothing ever waited for room in any run, so latency says little about the variants:"
            " raise the load, or take nodes away"
        )
    for name in others if shows_latency else ():
        texts += _misleading_latency(name, baseline, outcomes) or _misleading_latency(
            baseline, name, outcomes
        )
    if any(run["case"] for run in runs):
        texts.append("an event has several cases, and each run counts with its own worst")
    return [*texts, *rest[:_MOST_OF_RUNS]]


def biased(outcomes: Outcomes) -> list[str]:
    """List the variants with a set-up that tilts the comparison, since not all have it."""
    unfair = [each for each in _warnings_of_runs(outcomes) if _is_unfair(each, outcomes)]
    return [name for name in outcomes if any(name in each.variants for each in unfair)]


def _failures(outcomes: Outcomes) -> Iterator[str]:
    for name, row in outcomes.items():
        if failed := [
            (seed, each.error) for seed, each in enumerate(row) if each.error is not None
        ]:
            seed, error = failed[0]
            first, *rest = error.splitlines() or [""]
            yield (
                f"{name}: {len(failed):,} of {counted(len(row), 'run')} failed,"
                " and the figures leave"
                f" them out. Seed {seed}: {printable(' '.join([first, *rest[-1:]]), 400)}"
            )


def _misleading_latency(name: str, other: str, outcomes: Outcomes) -> list[str]:
    """Warn if a variant has lower latency and places fewer pods, which latency leaves out."""

    def paired(read: Callable[[Data], float | None]) -> Data:
        values, others = ([e.value and read(e.value) for e in outcomes[n]] for n in (name, other))
        return difference(values, others)

    def left_out(run: Data) -> float:
        return float(run["pods"]["never_placed"] / max(1, run["pods"]["submitted"]))

    share, pods = paired(left_out), paired(lambda run: run["pods"]["never_placed"])
    if not share["seeds"] or share["mean"] <= 0 or pods["mean"] <= 0:
        return []
    latencies = {key: paired(partial(_latency, key)) for key in ("mean", "p99", "p50")}
    gains = {key: each for key, each in latencies.items() if each["seeds"] and each["mean"] < 0}
    both = (share, *gains.values())
    if not gains or not any(each["beyond_noise"] or each["seeds"] == 1 for each in both):
        return []
    which = "" if "mean" in gains else f".{next(iter(gains))}"
    return [
        f"{name} has lower latency{which} than {other} but places fewer pods:"
        f" {number(pods['mean'])} more are never placed in a run, and latency leaves those out"
    ]


def _latency(statistic: str, run: Data) -> float | None:
    seconds: float | None = run["latency"][statistic]
    return seconds


def _warnings_of_runs(outcomes: Outcomes) -> list[_RunWarning]:
    """List each of the runs' own warnings once, even if its numbers differ between seeds."""
    found: dict[tuple[str, int], _RunWarning] = {}
    for name, row in outcomes.items():
        for run in (each.value for each in row if each.error is None):
            seen = Counter[str]()
            for text in run["warnings"]:
                kind = re.sub(r"(?<![\w/-])\d[\d.,]*( (ms|s|min|h|d)\b)?", "", text)
                seen[kind] += 1
                new = _RunWarning(text, {}, text in run["biases"], text in run["minor_warnings"])
                found.setdefault((kind, seen[kind]), new).variants.setdefault(name, text)
    return sorted(found.values(), key=lambda each: each.is_minor)


def _is_unfair(warning: _RunWarning, outcomes: Outcomes) -> bool:
    return warning.is_bias and len(warning.variants) < len(outcomes)


def _worded(warning: _RunWarning, outcomes: Outcomes) -> str:
    names = [name for name, text in warning.variants.items() if text == warning.text]
    if len(names) == len(outcomes):
        return warning.text
    whose = f"{'; '.join(names[:_MOST_NAMED])}{and_more(len(names) - _MOST_NAMED)}"
    others = [name for name in warning.variants if name not in names]
    also = f" (also, with other figures, in {first_few(others, _MOST_NAMED)})" if others else ""
    return f"{whose}: {warning.text}{also}"

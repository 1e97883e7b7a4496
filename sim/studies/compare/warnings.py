"""What could make a reader draw the wrong conclusion from a comparison."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from sim.results.metrics.plain import Data
from sim.results.report.text import number
from sim.studies.compare.statistics import difference
from sim.studies.sweep.sweep import Outcome
from sim.util.text import counted, printable

Outcomes = Mapping[str, Sequence[Outcome]]  # by variant, then seed

_MOST_OF_RUNS = 20
_MOST_NAMED = 3


def warnings(outcomes: Outcomes) -> list[str]:
    found = [*_failures(outcomes)]
    baseline, *others = outcomes
    runs = [each.value for row in outcomes.values() for each in row if each.error is None]
    if len(outcomes[baseline]) == 1:
        found.append("one seed gives no interval, so no difference can be told from noise")
    if not any(run["waited"] or run["pods"]["never_placed"] for run in runs):
        found.append(
            "nothing ever waited for room in any run, so latency says little about the variants:"
            " raise the load, or take nodes away"
        )
    for name in others:
        found += _flattered(name, baseline, outcomes) or _flattered(baseline, name, outcomes)
    if any(run["case"] for run in runs):
        found.append("an event has several cases, and each run counts with its own worst")
    return [*found, *itertools.islice(_of_runs(outcomes), _MOST_OF_RUNS)]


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


def _flattered(name: str, other: str, outcomes: Outcomes) -> list[str]:
    """Latency covers only the pods that were placed."""

    def gap(read: Callable[[Data], float | None]) -> Data:
        own, others = ([e.value and read(e.value) for e in outcomes[n]] for n in (name, other))
        return difference(own, others)

    def left_out(run: Data) -> float:
        return float(run["pods"]["never_placed"] / max(1, run["pods"]["submitted"]))

    share, pods = gap(left_out), gap(lambda run: run["pods"]["never_placed"])
    if not share["seeds"] or share["mean"] <= 0 or pods["mean"] <= 0:
        return []
    gaps = [gap(lambda run, key=key: run["latency"][key]) for key in ("mean", "p50", "p99")]  # type: ignore[misc]
    gains = [each for each in gaps if each["seeds"] and each["mean"] < 0]
    if not gains or not any(each["beyond_noise"] or each["seeds"] == 1 for each in (share, *gains)):
        return []
    return [
        f"{name} has lower latency than {other} but places fewer pods: {number(pods['mean'])} more"
        " are never placed in a run, and latency leaves those out"
    ]


def _of_runs(outcomes: Outcomes) -> Iterator[str]:
    """Each once, although the numbers in it may differ from seed to seed."""
    texts: dict[tuple[str, int], tuple[str, dict[str, None]]] = {}
    for name, row in outcomes.items():
        for run in (each.value for each in row if each.error is None):
            seen: dict[str, int] = {}
            for text in run["warnings"]:
                kind = re.sub(r"(?<![\w/-])\d[\d.,]*( (ms|s|min|h|d)\b)?", "", text)
                seen[kind] = seen.get(kind, 0) + 1
                texts.setdefault((kind, seen[kind]), (text, {}))[1][name] = None
    for text, names in texts.values():
        more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
        whose = f"{'; '.join(list(names)[:_MOST_NAMED])}{more}: "
        yield text if len(names) == len(outcomes) else whose + text

"""Several runs that stand for one, such as the loss of each zone in turn."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping

from sim.results.metrics.facts import Facts
from sim.results.metrics.plain import Data
from sim.results.metrics.requirements import Requirement, Verdict, judge, verdict_row

# Each case's full summary and facts, by its name.
Cases = Mapping[str, tuple[Data, Facts]]


def worst_case(summaries: Mapping[str, Data]) -> str:
    """By requirements missed, then pods never placed, availability and latency."""

    def badness(name: str) -> tuple[float, ...]:
        row = _row(summaries[name])
        least = 1 if row["available_min"] is None else row["available_min"]
        return row["requirements_missed"], row["never_placed"], -least, row["latency_p99"] or 0

    return max(summaries, key=badness)


def judge_all(requirement: Requirement, cases: Cases) -> Verdict:
    """The verdict of the case that does worst by this requirement."""
    verdicts = {name: judge(requirement, *case) for name, case in cases.items()}

    def badness(name: str) -> tuple[bool, float]:
        value = verdicts[name].value
        over = math.nan if value is None else value - requirement.bound
        miss = {"<": over, ">": -over, "=": abs(over)}[requirement.operator[0]]
        return not verdicts[name].met, math.inf if value is None else miss

    name = max(verdicts, key=badness)
    note = "; ".join(filter(None, [f"worst with {name}", verdicts[name].note]))
    return dataclasses.replace(verdicts[name], note=note)


def summarize_cases(cases: Cases) -> Data:
    """The worst case's summary, with a row for each case, and requirements judged on them all."""
    name = worst_case({name: summary for name, (summary, _) in cases.items()})
    summary, facts = cases[name]
    return summary | {
        "case": name,
        "cases": {name: _row(each) for name, (each, _) in cases.items()},
        "warnings": list(dict.fromkeys(w for each, _ in cases.values() for w in each["warnings"])),
        "requirements": [
            verdict_row(text, lambda requirement: judge_all(requirement, cases))
            for text in facts.about.requirements
        ],
    }


def _row(summary: Data) -> Data:
    return {
        "requirements_missed": sum(not row["met"] for row in summary["requirements"]),
        "never_placed": summary["pods"]["never_placed"],
        "preempted": summary["pods"]["preempted"],
        "latency_p99": summary["latency"]["p99"],
        "available_min": summary["availability"]["min"],
    }

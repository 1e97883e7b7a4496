"""Judges and summarizes several runs that stand for one, such as the loss of each zone."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import TypedDict

from sim.results.facts import Facts
from sim.results.metrics.requirements import Requirement, Verdict, judge, verdict_row
from sim.results.units import Data

# This maps the name of each case to its full summary and its facts.
Cases = Mapping[str, tuple[Data, Facts]]


class CaseRow(TypedDict):
    """The few numbers of one case by which it is compared with the others."""

    requirements_missed: int
    never_placed: int
    preempted: int
    latency_p99: float | None
    available_min: float | None


def worst_case(summaries: Mapping[str, Data]) -> str:
    """Name the worst case: by requirements missed, pods never placed, availability, latency."""

    def badness(name: str) -> tuple[float, ...]:
        row = _row(summaries[name])
        least = 1 if row["available_min"] is None else row["available_min"]
        return row["requirements_missed"], row["never_placed"], -least, row["latency_p99"] or 0

    return max(summaries, key=badness)


def judge_all(requirement: Requirement, cases: Cases) -> Verdict:
    """Return the verdict of the case that does worst by this requirement."""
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
    """Return the worst case's summary, with a row for each case.

    Its warnings are those of all cases, and its requirements are judged on them all.
    """
    summaries = {name: summary for name, (summary, _) in cases.items()}
    worst = worst_case(summaries)
    summary, facts = cases[worst]
    warnings = (text for each in summaries.values() for text in each["warnings"])
    return summary | {
        "case": worst,
        "cases": {name: _row(each) for name, each in summaries.items()},
        "warnings": list(dict.fromkeys(warnings)),
        "requirements": [
            verdict_row(text, lambda requirement: judge_all(requirement, cases))
            for text in facts.about.requirements
        ],
    }


def _row(summary: Data) -> CaseRow:
    return {
        "requirements_missed": sum(not row["met"] for row in summary["requirements"]),
        "never_placed": summary["pods"]["never_placed"],
        "preempted": summary["pods"]["preempted"],
        "latency_p99": summary["latency"]["p99"],
        "available_min": summary["availability"]["min"],
    }

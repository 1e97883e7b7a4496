"""What a comparison reads from each run for its alerts and warnings, whatever its metrics."""

from __future__ import annotations

from typing import get_args

from sim.engine.causes import SCHEDULING
from sim.objects.values.quantity import GPU, unit_size
from sim.results.facts import Facts
from sim.results.metrics import latency
from sim.results.metrics.jobs.groups import Grouping, pod_groups
from sim.results.report.findings import replicas_at_end, resources, why_short
from sim.results.report.job_findings import main_resource
from sim.results.units import Data

_MOST_GROUPS, _MOST_CAUSES = 20, 4
_LATENCY = ("mean", "p50", "p99", "pods")


def background(facts: Facts, summary: Data) -> Data:
    about, is_counted = facts.about, latency.after_warm_up(facts) & ~facts.pods.initial
    return {
        "resources": resources(summary),
        "job_resource": main_resource(summary),
        "pods": summary["pods"],
        "jobs": _job_figures(summary["jobs"]),
        "classes": {
            by: {name: _job_figures(row) for name, row in summary["jobs"][f"by_{by}"].items()}
            for by in get_args(Grouping)
        },
        "cause": next((row["message"] for row in summary["never_placed_reasons"]), ""),
        "window_seconds": summary["window"]["end"] - summary["window"]["start"],
        "latency": {name: summary["latency"][name] for name in _LATENCY},
        "waited_for_nodes": summary["provisioned"]["pods_waited"],
        "total_wait": float(latency.waited(facts)[is_counted].sum()),
        "availability": {
            name: row["mean"]
            for name, row in summary["available"].items()
            if row["mean"] is not None
        },
        "ending_short": _worst_shortfall(summary),
        "waited": bool(summary["latency"]["by_cause"].keys() - {SCHEDULING.text}),
        "case": summary["case"],
        "requirements": {row["requirement"]: row["met"] for row in summary["requirements"]},
        "warnings": summary["warnings"],
        "minor_warnings": about.warnings[len(about.warnings) - about.minor_warnings :],
        "biases": about.biases,
        "divides_gpus": _divides_gpus(facts),
    }


def _job_figures(jobs: Data) -> Data:
    return {key: jobs[key] for key in ("submitted", "never_started")} | {
        "starved": jobs["never_started"] + jobs["started_after_window"],
        "wait": jobs["wait"]["mean"],
    }


def causes(facts: Facts, by: Grouping) -> dict[str, dict[str, float]]:
    """Give each group's longest causes of waiting, with their shares of all its pods' waits."""
    names, of_pod = pod_groups(facts, by)
    if len(names) > _MOST_GROUPS:
        return {}
    periods, found = latency.wait_periods(facts), {}
    for number, name in enumerate(names):
        seconds = latency.seconds_by_cause(facts, periods, of_pod == number)
        total = sum(seconds.values())
        longest = [each for each in seconds.items() if each[0] != SCHEDULING.text][:_MOST_CAUSES]
        found[name] = {cause: part / total for cause, part in longest}
    return found


def _worst_shortfall(summary: Data) -> str:
    short = summary["ending_short"]
    return next((f"{replicas_at_end(n, row)}: {why_short(row)}" for n, row in short.items()), "")


def _divides_gpus(facts: Facts) -> bool:
    return GPU in facts.names.resources and bool((facts.requested(GPU) % unit_size(GPU)).any())

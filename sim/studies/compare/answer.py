"""The answer of a comparison in plain words: cost, waits and lost work first, then the rest."""

from __future__ import annotations

from typing import Literal

from sim.results.blocks import Summary
from sim.results.units import WAITS
from sim.studies.compare.labels import figure, is_cost, name_of
from sim.studies.compare.statistics import ranking, series_of
from sim.studies.compare.wording import UNSURE, listed
from sim.util.text import counted, first_few

Change = Literal["same", "about the same", "noise", "unsure", "differs"]

_MOST_IN_TITLE, _MOST_IN_SENTENCE = 3, 6
_SLIGHT = 0.005  # A difference of less than this share is not worth a sentence.
_LARGE = 1.5  # A factor of this size is told even if the seeds are too few to be sure of it.
_MANY = 0.01  # Work that never starts is part of the lead from this share of all work.
_SUBMITTED = {"jobs.never_started": "jobs.submitted", "pods.never_placed": "pods.submitted"}
_RISKS = ("availability.workloads_down", "skew.workloads_ending_above_max_skew", "evictions.total")
# After the lead, these are named first.
_NEXT = (
    *_RISKS,
    *_SUBMITTED,
    *("availability.workloads_down_from_start", "availability.min", "jobs.wait.p99"),
)
_UNMOVED: dict[Change, str] = {
    "same": "No difference in",
    "about the same": "Almost no difference in",
    "noise": "No difference beyond noise in",
}


def headline(summary: Summary) -> str:
    """Say what the variants change, or return no text if they change nothing that is shown."""
    lead, names = _lead(summary), list(summary["differences"])
    moved = [m for m in _ranked(summary) if any(_is_told(summary, name, m) for name in names)]
    parts = []
    if len(names) > 1:
        parts = [_extreme(summary, metric) for metric in lead if metric in moved]
    if moved and not parts:
        name = next(name for name in names if _is_told(summary, name, moved[0]))
        told = [metric for metric in moved if _is_told(summary, name, metric)]
        shown = [metric for metric in told if metric in lead] or told[:_MOST_IN_TITLE]
        changes = listed([_phrase(summary, name, metric) for metric in shown])
        parts = [f"Against {summary['baseline']}, {name} {changes}"]
    if parts and (rest := [name_of(metric) for metric in lead if metric not in moved]):
        # If none of the lead differs, that is the first thing to know.
        at = 0 if len(rest) == len(lead) else len(parts)
        parts.insert(at, f"No clear difference in {listed(rest, 'or')}")
    return ". ".join(parts)


def sentence(summary: Summary, name: str) -> str:
    """Say what one variant changes, or return no text if it changes nothing that is shown."""
    moved = [metric for metric in _ranked(summary) if _is_told(summary, name, metric)]
    if not moved:
        return ""
    phrases = [_phrase(summary, name, metric) for metric in moved[:_MOST_IN_SENTENCE]]
    if more := len(moved) - len(phrases):
        phrases.append(f"moves {counted(more, 'other metric')}")
    text = f"{name} {listed(phrases)}."
    for change, words in _UNMOVED.items():
        if metrics := [m for m in _lead(summary) if _change(summary, name, m) == change]:
            text += f" {words} {listed([name_of(metric) for metric in metrics], 'or')}."
    return text


def _lead(summary: Summary) -> list[str]:
    """List the metrics of cost, waits and lost work that the runs have."""
    shown, means = summary["headline"], summary["variants"].values()

    def largest(metric: str) -> float:
        return max(each.get(metric, {}).get("mean") or 0 for each in means)

    costs = [m for m in (*shown, "cost.per_hour") if is_cost(m) and largest(m)]
    waits = [f"{of}.{key}" for of in ("jobs.wait", "latency") for key in ("mean", *WAITS)]
    waits = [metric for metric in waits if metric in shown]
    left_out = [
        metric
        for metric, whole in _SUBMITTED.items()
        if metric in shown
        and any(
            abs(gaps[metric]["mean"] or 0) > _MANY * largest(whole)
            for gaps in summary["differences"].values()
        )
    ]
    lost = [m for m in shown if m.startswith("jobs.hours") and m.endswith(".lost")]
    return [*costs[:1], *waits[:1], *left_out[:1], *lost[:1]]


def _ranked(summary: Summary) -> list[str]:
    shown = summary["headline"]
    useful = [metric for metric in shown if metric.endswith(".useful")]
    return list(
        dict.fromkeys((*_lead(summary), *useful, *(m for m in _NEXT if m in shown), *shown))
    )


def _is_told(summary: Summary, name: str, metric: str) -> bool:
    if metric.startswith("latency.") and name in summary["diluted"]:
        return False
    change = _change(summary, name, metric)
    return change == "differs" or (change == "unsure" and metric in (*_lead(summary), *_RISKS))


def _ends(summary: Summary, name: str, metric: str) -> tuple[float, float]:
    """Give the baseline's mean and the variant's, over the seeds that both have."""
    series = series_of(summary["runs"], metric)
    pairs = zip(series[summary["baseline"]], series[name], strict=True)
    both = [(old, new) for old, new in pairs if old is not None and new is not None]
    return sum(old for old, _ in both) / len(both), sum(new for _, new in both) / len(both)


def _change(summary: Summary, name: str, metric: str) -> Change | None:
    gap = summary["differences"][name].get(metric)
    if not gap or not gap["seeds"]:
        return None
    if gap["mean"] == 0 and not gap["high"]:
        return "same"
    less, more = sorted(map(abs, _ends(summary, name, metric)))
    if gap["beyond_noise"] or summary["seeds"] == 1:
        return "differs" if abs(gap["mean"]) > _SLIGHT * more else "about the same"
    return "unsure" if more > _LARGE * less else "noise"


def _phrase(summary: Summary, name: str, metric: str) -> str:
    old, new = _ends(summary, name, metric)
    verb = "lower" if new < old else "raise"
    span = f"from {figure(summary, metric, old, False)} to {figure(summary, metric, new)}"
    if _change(summary, name, metric) == "unsure":
        return f"may {verb} {name_of(metric)} {span}{UNSURE}"
    return f"{verb}s {name_of(metric)} {span}"


def _extreme(summary: Summary, metric: str) -> str:
    """Name the variants with the least of a metric, beside the baseline or else the most."""
    means, tied, unsure, _ = ranking(series_of(summary["runs"], metric))
    least, baseline = next(iter(means)), summary["baseline"]
    other = baseline if baseline in means and baseline not in tied else list(means)[-1]
    doubt = UNSURE if other in unsure and summary["seeds"] > 1 else ""
    close = [name for name in tied if name not in (least, other)]
    return (
        f"Lowest {name_of(metric)}: {least} at {figure(summary, metric, means[least])}"
        + (f" (with {first_few(close)} within noise of it)" if close else "")
        + f", against {figure(summary, metric, means[other], False)} for {other}{doubt}"
    )

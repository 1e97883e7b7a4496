"""The answer of a comparison in plain words: cost, waits and lost work first, then the rest."""

from __future__ import annotations

import re

from sim.results.blocks import Summary
from sim.results.units import WAITS
from sim.studies.compare.changes import Change, change_in, means_of
from sim.studies.compare.interruptions import INTERRUPTED, is_part
from sim.studies.compare.labels import (
    ABOVE_MAX_SKEW,
    REPLICA_SKEW,
    UNEVEN_OVER_ZONES,
    figure,
    is_cost,
    is_useful,
    name_of,
)
from sim.studies.compare.statistics import ranking, series_of
from sim.studies.compare.wording import UNSURE, is_incomparable, listed, named, near
from sim.util.text import counted, first_few

_MOST_IN_TITLE, _MOST_IN_SENTENCE, _MOST_PRICES, _MOST_COSTS = 3, 6, 1, 4
_MANY = 0.01  # Work that never starts is part of the lead from this share of all work.
_ONE_JOB = re.compile(r"^(1|0\.\d+) of |\(1 job\)")  # A setback has its mean count of jobs.
_SUBMITTED = {"jobs.never_started": "jobs.submitted", "pods.never_placed": "pods.submitted"}
_DOWN = "availability.workloads_down"
_FOR_NODES = ("provisioned.total_wait", "provisioned.replicas_wait")
_DESCHEDULED, _SPREAD = "descheduler.evictions", (ABOVE_MAX_SKEW, UNEVEN_OVER_ZONES)
_RISKS = (_DOWN, *_SPREAD, INTERRUPTED, "evictions.total", "skew.max", REPLICA_SKEW)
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


def headline(summary: Summary, traded: str | None) -> list[str]:
    """Say in a few sentences what the variants change, if they change anything that is shown.

    The wait of the variant `traded` has been told already, and so has a rise in its lost work.
    """
    lead, names = _lead(summary), list(summary["differences"])
    moved = _moved(summary, names)
    lost = [metric for metric in _lost(summary) if traded and _rises(summary, traded, metric)]
    said = [*_wait(summary), *lost] if traded else []
    parts = []
    if len(names) > 1:
        parts = [
            (_counts if metric in (*_RISKS, *_FOR_NODES) else _extreme)(summary, metric)
            for metric in lead
            if metric in moved and metric not in said
        ]
        if parts and not traded and all(part.endswith(UNSURE) for part in parts):
            parts += [
                f"{_against(summary, name)} {_phrase(summary, name, metric)}"
                for metric in moved
                for name in names
                if _is_clear(summary, name, metric)
            ][:1]
        parts = _clear_first(parts)
    if moved and not parts and not (traded and len(names) > 1):
        name = next(name for name in names if _is_told(summary, name, moved[0]))
        told = [metric for metric in moved if _is_told(summary, name, metric)]
        shown = [metric for metric in told if metric in lead] or told[:_MOST_IN_TITLE]
        clear = [metric for metric in told if _is_clear(summary, name, metric)]
        if set(clear).isdisjoint(shown):
            shown += clear[: _MOST_IN_TITLE - 1]
        shown = [metric for metric in shown if metric not in said]
        phrases = [_phrase(summary, name, metric) for metric in shown]
        subject = "It also" if traded else _against(summary, name)
        parts = [f"{subject} {_joined(phrases)}"] if phrases else []
    lead = [m for m in lead if m in moved or not any(is_incomparable(summary, n, m) for n in names)]
    rest = [metric for metric in lead if metric not in moved] if moved else []
    same = [m for m in rest if all(change_in(summary, name, m) == "same" for name in names)]
    if unclear := [name_of(metric) for metric in rest if metric not in same]:
        # If the cost or all of the lead does not differ, that is the first thing to know.
        is_first = len(rest) == len(lead) or any(is_cost(m) for m in rest if m not in same)
        at = 0 if is_first else len(parts)
        parts.insert(at, f"No clear difference in {listed(unclear, 'or')}")
    if same:
        parts.append(f"No difference in {listed(list(map(name_of, same)), 'or')}")
    if summary["unequal_work"] and any(map(is_cost, moved)):
        parts.insert(1, f"The costs are for unequal work: {summary['unequal_work']}")
    return parts


def sentence(summary: Summary, name: str) -> str:
    """Say what one variant changes, or return no text if it changes nothing that is shown."""
    moved = _moved(summary, [name])
    if not moved:
        return ""
    phrases = [_phrase(summary, name, m) for m in moved[:_MOST_IN_SENTENCE]]
    more = [f"moves {counted(n, 'other metric')}"] if (n := len(moved) - len(phrases)) else []
    text = f"{named(name)} {_joined(phrases, *more)}."
    for change, words in _UNMOVED.items():
        if metrics := [m for m in _lead(summary) if change_in(summary, name, m) == change]:
            text += f" {words} {listed([name_of(metric) for metric in metrics], 'or')}."
    return text


def trade_off(summary: Summary) -> tuple[str, str] | None:
    """Name the variant with the least wait if that comes at a price, and say what the price is."""
    wait, gaps = _wait(summary), summary["differences"]
    if _DOWN in _moved(summary, list(gaps)):  # Outages matter more, so they keep the lead.
        return None

    def falls(name: str, metric: str) -> bool:
        return _is_told(summary, name, metric) and gaps[name][metric]["mean"] < 0

    faster = [(gaps[name][m]["mean"], name, m) for m in wait for name in gaps if falls(name, m)]
    if not faster:
        return None
    _, name, metric = min(faster)
    prices = leading_setbacks(summary).get(name, [])[:_MOST_PRICES]
    worse = [useful for useful in _useful(summary) if falls(name, useful)]
    worse += [m for m in _lost(summary) if _rises(summary, name, m)]
    prices += [f"it {_phrase(summary, name, each)}" for each in worse]
    gain = f"{_against(summary, name)} {_phrase(summary, name, metric)}"
    return (name, f"{gain}, but {'; '.join(prices)}") if prices else None


def leading_setbacks(summary: Summary) -> dict[str, list[str]]:
    """List each variant's setbacks for the headline, which leaves out those of a single job."""
    found = {
        name: [part for part in text.split("; ") if not _ONE_JOB.search(part)]
        for name, text in summary["setbacks"].items()
    }
    return {name: parts for name, parts in found.items() if parts}


def _rises(summary: Summary, name: str, metric: str) -> bool:
    return _is_told(summary, name, metric) and summary["differences"][name][metric]["mean"] > 0


def _against(summary: Summary, name: str) -> str:
    return f"Against {named(summary['baseline'])}, {named(name)}"


def _clear_first(phrases: list[str]) -> list[str]:
    return sorted(phrases, key=lambda phrase: phrase.endswith(UNSURE))


def _joined(phrases: list[str], *last: str) -> str:
    """List what a variant does: first what is clear, and then what is unsure, with one caveat."""
    *most, final = _clear_first(phrases)
    return listed([*(phrase.removesuffix(UNSURE) for phrase in most), final, *last])


def _is_clear(summary: Summary, name: str, metric: str) -> bool:
    return _is_told(summary, name, metric) and change_in(summary, name, metric) == "differs"


def _moved(summary: Summary, names: list[str]) -> list[str]:
    """List the metrics to tell of. The parts of a sum are told only if the sum is not."""
    moved = [m for m in _ranked(summary) if any(_is_told(summary, name, m) for name in names)]
    if INTERRUPTED not in moved:
        return moved
    return [metric for metric in moved if not is_part(metric)]


def _wait(summary: Summary) -> list[str]:
    """List the one metric that stands for waits, if any is shown."""
    waits = [f"{of}.{key}" for of in ("jobs.wait", "latency") for key in ("mean", *WAITS)]
    return [metric for metric in (*waits, _FOR_NODES[0]) if metric in summary["headline"]][:1]


def _useful(summary: Summary) -> list[str]:
    return list(filter(is_useful, summary["headline"]))


def _lost(summary: Summary) -> list[str]:
    return [m for m in summary["headline"] if m.startswith("jobs.hours") and m.endswith(".lost")]


def _lead(summary: Summary) -> list[str]:
    """List the metrics of cost, outages, waits and lost work that the runs have."""
    shown, means = summary["headline"], summary["variants"].values()

    def largest(metric: str) -> float:
        return max(each.get(metric, {}).get("mean") or 0 for each in means)

    costs = [m for m in (*shown, "cost.per_hour") if is_cost(m) and largest(m)]
    left_out = [
        metric
        for metric, whole in _SUBMITTED.items()
        if metric in shown
        and any(
            abs(gaps[metric]["mean"] or 0) > _MANY * largest(whole)
            for gaps in summary["differences"].values()
        )
    ]
    if _DESCHEDULED in shown:  # The spread at the end is the descheduler's purpose.
        return [*costs[:1], *(m for m in (*_SPREAD, _DESCHEDULED, _DOWN) if m in shown)]
    waits = list(dict.fromkeys([*_wait(summary), *(m for m in _FOR_NODES if m in shown)]))
    if _DOWN in shown and any(gaps[_DOWN]["mean"] for gaps in summary["differences"].values()):
        # Where workloads go down, the pods that were stopped say more than jobs' lost hours.
        stopped = [INTERRUPTED] if INTERRUPTED in shown else []
        return [*costs[:1], _DOWN, *stopped, *waits, *left_out[:1]]
    hours = _lost(summary)[:1]
    if hours and len(summary["differences"]) == 1 and not hours[0].startswith("jobs.hours.cpu"):
        # An accelerator's idle hours cost as much as its lost ones.
        hours += [m for m in shown if m == hours[0].removesuffix("lost") + "idle"]
    return [*costs[:1], *waits, *left_out[:1], *hours]


def _ranked(summary: Summary) -> list[str]:
    shown = summary["headline"]
    useful = _useful(summary)
    return list(
        dict.fromkeys((*_lead(summary), *useful, *(m for m in _NEXT if m in shown), *shown))
    )


def _is_told(summary: Summary, name: str, metric: str) -> bool:
    # Only Kueue has timeouts, and the skew of jobs is no risk.
    is_of_jobs = REPLICA_SKEW in summary["headline"] or REPLICA_SKEW not in summary["units"]
    is_aside = metric == "quota.timeouts" or (metric == "skew.max" and is_of_jobs)
    is_chosen = summary["headline"] == list(summary["units"])
    if is_incomparable(summary, name, metric) or (is_aside and not is_chosen):
        return False
    change = change_in(summary, name, metric)
    return change == "differs" or (change == "unsure" and metric in (*_lead(summary), *_RISKS))


def _phrase(summary: Summary, name: str, metric: str) -> str:
    old, new = means_of(summary, name, metric)
    verb = "lower" if new < old else "raise"
    span = f"from {figure(summary, metric, old, False)} to {figure(summary, metric, new)}"
    if change_in(summary, name, metric) == "unsure":
        return f"may {verb} {name_of(metric)} {span}{UNSURE}"
    return f"{verb}s {name_of(metric)} {span}"


def _least(summary: Summary, metric: str) -> str:
    return next(iter(ranking(series_of(summary["runs"], metric)).means), "")


def _counts(summary: Summary, metric: str) -> str:
    """Give a harm's count for the worst variants, the baseline, and those that the lead favours."""
    means = ranking(series_of(summary["runs"], metric)).means
    worst = list(means)[::-1]
    chosen = {summary["baseline"], *worst[:_MOST_IN_TITLE]}
    chosen.update(_least(summary, other) for other in _lead(summary))
    counts = [f"{figure(summary, metric, means[n])} with {named(n)}" for n in worst if n in chosen]
    doubt = (
        ""
        if any(change_in(summary, n, metric) == "differs" for n in summary["differences"])
        else UNSURE
    )
    return f"{name_of(metric).capitalize()}: {listed(counts)}{doubt}"


def _extreme(summary: Summary, metric: str) -> str:
    """Name the variants with the least of a metric, beside the baseline or else the most."""
    means, tied, unsure, _ = ranking(series_of(summary["runs"], metric))
    least, baseline = next(iter(means)), summary["baseline"]
    other = baseline if baseline in means and baseline not in tied else list(means)[-1]
    doubt = UNSURE if other in unsure and summary["seeds"] > 1 else ""
    what = ("number of " if metric in _SUBMITTED else "") + name_of(metric)
    close = [named(name) for name in tied if name not in (least, other)]
    others = [other]
    if is_cost(metric) and len(means) <= _MOST_COSTS:
        others = list(means)[1:]
    against = [f"{figure(summary, metric, means[n], False)} for {named(n)}" for n in others]
    return (
        f"Lowest {what}: {named(least)} at {figure(summary, metric, means[least])}"
        + (f" (with {first_few(close)} {near(summary)})" if close else "")
        + f", against {listed(against)}{doubt}"
    )

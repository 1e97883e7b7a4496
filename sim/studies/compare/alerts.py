"""Finds what a comparison's overall figures hide, whichever metrics were chosen."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from sim.objects.values.quantity import GPU
from sim.results.metrics import paths
from sim.results.report.text import duration, number, percent
from sim.results.units import Data
from sim.studies.compare.statistics import difference, estimate
from sim.studies.compare.warnings import Outcomes
from sim.studies.compare.wording import UNSURE, named
from sim.studies.sweep.sweep import Outcome
from sim.util.text import counted, printable

_MUCH = 1.5  # A class is much worse off if it waits this many times as long,
_LONG = 60.0  # and at least this many seconds longer,
_STARVED = 0.1  # or if this much more of it never starts.
_SOMEWHAT = 1.2  # This takes the place of _MUCH for a size of job while the mean wait falls.
_NOTABLE = 0.02  # A mean latency that differs by less misleads no one.
_OTHER_PODS = 0.2  # Latencies never compare if the numbers of pods differ by this share.
_SAME_PODS = 0.05  # They always compare if the numbers of pods are within this share.
_OTHER_WORK = 0.5  # A workload is other work if its mean availability differs by this much.
_FEW_JOBS, _MOST_CLASSES = 10, 4
_MEAN_NODE_WAIT = "provisioned.mean_wait"
_USEFUL_GPU_HOURS = paths.join(["jobs", "hours", GPU, "useful"])
_WHOSE = {
    "size": "jobs of {}",
    "queue": "jobs in queue {}",
    "priority": "jobs of priority {}",
    "namespace": "jobs in namespace {}",
}


def stalled(outcomes: Outcomes) -> dict[str, str]:
    """Say, for each variant in which no job or no pod ever started, how many waited and why."""
    found = {}
    for name, row in outcomes.items():
        runs = [each.value for each in row if each.error is None]
        if runs and all(map(_stalled_work, runs)):
            cause = f": {printable(runs[0]['cause'], 400)}" if runs[0]["cause"] else ""
            found[name] = f"In {name}, 0 of {_stalled_work(runs[0])} started{cause}"
    return found


def _stalled_work(run: Data) -> str:
    jobs, pods = run["jobs"], run["pods"]
    if jobs["never_started"] == jobs["submitted"] > 0:
        return counted(jobs["submitted"], "job")
    return counted(pods["submitted"], "pod") if pods["submitted"] and not pods["placed"] else ""


def setbacks(outcomes: Outcomes) -> dict[str, str]:
    """Name, for each variant, the classes of jobs that fare worse while the whole does not."""
    baseline, *others = outcomes
    found = {}
    without_work = stalled(outcomes).keys()
    for name in others:
        pairs = [
            (old.value, new.value)
            for old, new in zip(outcomes[baseline], outcomes[name], strict=True)
            if old.error is None and new.error is None
        ]
        if not pairs or without_work & {baseline, name}:
            continue
        of_all = {kind for kind, *_ in _harms(pairs, lambda run: run["jobs"], "", _MUCH)}
        olds, news = ([pair[side]["jobs"]["wait"] for pair in pairs] for side in (0, 1))
        gains = (difference(news, olds)["mean"] or 0) < 0
        factors = dict.fromkeys(_WHOSE, _MUCH) | ({"size": _SOMEWHAT} if gains else {})
        worst_by: dict[str, list[tuple[tuple[float, ...], str]]] = {
            by: sorted(
                (rank, text)
                for group in pairs[0][1]["classes"][by]
                for kind, rank, text in _harms(
                    pairs, partial(_class, by, group), whose.format(group), factors[by]
                )
                if kind not in of_all
            )
            for by, whose in _WHOSE.items()
        }
        # Each grouping names its worst class before any names a second.
        worse = sorted((i, *each) for of_one in worst_by.values() for i, each in enumerate(of_one))
        if worse:
            found[name] = "; ".join(text for *_, text in worse[:_MOST_CLASSES])
    return found


def _class(by: str, group: str, run: Data) -> Data:
    row: Data = run["classes"][by].get(group, {})
    return row


def _harms(
    pairs: list[tuple[Data, Data]], jobs_of: Callable[[Data], Data], whose: str, factor: float
) -> Iterator[tuple[str, tuple[int, float], str]]:
    """Yield each way in which some jobs fare worse: its kind, its rank and its words."""

    def rise(key: str) -> tuple[float, float, str] | None:
        olds, news = ([jobs_of(pair[side]).get(key) for pair in pairs] for side in (0, 1))
        gap = difference(news, olds)
        on_every_seed = all(
            a is None or b is None or b > a for a, b in zip(olds, news, strict=True)
        )
        if not gap["seeds"] or gap["mean"] <= 0 or not (on_every_seed or gap["beyond_noise"]):
            return None
        doubt = "" if gap["beyond_noise"] or len(pairs) == 1 else UNSURE
        return estimate(olds)["mean"], estimate(news)["mean"], doubt

    submitted = estimate([jobs_of(new).get("submitted") for _, new in pairs])["mean"]
    never = rise("starved")
    if never and (share := (never[1] - never[0]) / submitted) >= _STARVED:
        count, before = f"{number(never[1])} of {number(submitted)}", number(never[0])
        is_late = any(
            jobs_of(run).get("starved") != jobs_of(run).get("never_started")
            for pair in pairs
            for run in pair
        )
        when = "the last job arrived" if is_late else "the run ended"
        text = f"{count} {whose} had not started when {when}, against {before}"
        yield "starved", (0 if never[1] > 1 else 2, -share), text + never[2]
    if (wait := rise("wait")) and wait[1] >= max(factor * wait[0], wait[0] + _LONG):
        few = f" ({counted(round(submitted), 'job')})" if submitted < _FEW_JOBS else ""
        so_far = "at least " * any(jobs_of(new).get("never_started") for _, new in pairs)
        text = f"{whose} waited {so_far}{duration(wait[1])} on average{few}"
        yield "slower", (1, wait[0] / wait[1]), f"{text}, against {duration(wait[0])}{wait[2]}"


def incomparable(outcomes: Outcomes, metrics: list[str]) -> Iterator[tuple[str, list[str], str]]:
    """Yield each variant with those metrics that do not compare with the baseline's, and why."""
    waits = [m for m in metrics if m.startswith("latency.") and m != "latency.pods"]
    for name, text in _diluted(outcomes).items():
        yield name, waits, text
    baseline, *others = outcomes
    for name in others if _MEAN_NODE_WAIT in metrics else ():
        new, old = (
            _mean(outcomes[each], lambda run: run["waited_for_nodes"]) for each in (name, baseline)
        )
        if abs(new - old) > _OTHER_PODS * max(new, old):
            yield (
                name,
                [_MEAN_NODE_WAIT],
                "the mean waits for a node are over other pods: compare the totals",
            )
    divides = {
        name: any(each.value["divides_gpus"] for each in row if each.error is None)
        for name, row in outcomes.items()
    }
    for name in others:
        if divides[name] != divides[baseline] and _USEFUL_GPU_HOURS in metrics:
            which = named(name if divides[name] else baseline)
            text = (
                f"in {which}, a part of a GPU counts as that part of"
                " a GPU-hour, so the same jobs take fewer useful GPU-hours. They are taken to run"
                " as fast on a part as on a whole GPU: if they would not, lengthen their run times"
            )
            yield name, [_USEFUL_GPU_HOURS], text


def _mean(row: Sequence[Outcome], read: Callable[[Data], float | None]) -> float:
    return estimate([read(each.value) for each in row if each.error is None])["mean"] or 0.0


def _diluted(outcomes: Outcomes) -> dict[str, str]:
    """Warn of each variant whose mean latency differs, and is over many other pods."""
    baseline, *others = outcomes

    def ratio(name: str, key: str) -> float:
        new, old = (
            _mean(outcomes[each], lambda run: run["latency"][key]) for each in (name, baseline)
        )
        return new / (old or 1)

    found = {}
    for name in others:
        latency, pods = ratio(name, "mean"), ratio(name, "pods")
        is_mostly_due = (
            abs(latency * pods - 1) < abs(latency - 1) / 2 and abs(pods - 1) > _SAME_PODS
        )
        if abs(latency - 1) > _NOTABLE and (is_mostly_due or abs(pods - 1) > _OTHER_PODS):
            new, old = (
                _mean(outcomes[each], lambda run: run["total_wait"]) for each in (name, baseline)
            )
            unit, seconds = ("pod-hours", 3600) if max(new, old) >= 3600 else ("pod-seconds", 1)
            found[name] = (
                f"{named(name)} has another number of pods than the baseline, so their mean"
                " latencies do not compare: all its pods together wait"
                f" {number(new / seconds)} {unit}, against {number(old / seconds)}"
            )
    return found


def ending_short(outcomes: Outcomes) -> dict[str, str]:
    """Name, for each variant that has one, a workload that ends short of its replicas, and why."""
    texts = {
        name: [each.value["ending_short"] for each in row if each.error is None]
        for name, row in outcomes.items()
    }
    return {name: of_seeds[0] for name, of_seeds in texts.items() if of_seeds and all(of_seeds)}


def unequal_work(outcomes: Outcomes) -> str:
    """Name the workload that runs in some variants and mostly not in others, if there is one."""
    shares: defaultdict[str, dict[str, list[float]]] = defaultdict(dict)
    for name, row in outcomes.items():
        for run in (each.value for each in row if each.error is None):
            for workload, share in run["availability"].items():
                shares[workload].setdefault(name, []).append(share)
    gaps = []
    for workload, by_variant in shares.items():
        means = {name: statistics.fmean(each) for name, each in by_variant.items()}
        low, high = min(means, key=means.__getitem__), max(means, key=means.__getitem__)
        if (gap := means[high] - means[low]) >= _OTHER_WORK:
            text = (
                f"{printable(workload, 80)} has {percent(means[high])} of its replicas with"
                f" {named(high)}, and {percent(means[low])} with {named(low)}"
            )
            gaps.append((gap, text))
    return max(gaps, default=(0, ""))[1]

"""The hub's part of an explanation."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from sim.engine.causes import SCHEDULING, Cause
from sim.engine.ledger import Ledger
from sim.objects.values.duration import SECOND, format_duration
from sim.tiers.multicluster.hub.hub import Hub
from sim.tiers.multicluster.hub.placement import Placement

_MOST_SHOWN = 10


def placements_called(hub: Hub, name: str) -> tuple[str, list[Placement]] | None:
    """The workload or placement of this name, which may leave out its kind and namespace."""

    def called(full: str) -> bool:
        return f"/{full}".lower().endswith(f"/{name}".lower())

    for key, each in hub.objects.items():
        if called(str(key)) and each.shapes:
            return str(key), list(hub.deliveries[key].placements if key in hub.deliveries else ())
    return next(((p.name, [p]) for p in hub.placements.values() if called(p.name)), None)


def sections(hub: Hub, placements: Iterable[Placement]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for each in placements:
        found.setdefault(each.tier.title, []).extend(each.tier.explain_placement(each))
        if said := list(_in_members(hub, each)):
            found.setdefault("Members", []).extend(said)
    return found


def _in_members(hub: Hub, placement: Placement) -> Iterator[str]:
    """Whether the replicas that members with nodes were given do run."""
    given: Counter[str] = Counter()
    workloads = set()
    for key in placement.keys:
        delivery = hub.deliveries[key]
        workloads.add(delivery.workload)
        given.update(delivery.given)
    rows = []
    for name, member in hub.with_nodes.items():
        if given[name] and member.store:
            pods = (pod for pod in member.store.pods.values() if pod.node and not pod.terminating)
            placed = sum(pod.shape.workload in workloads for pod in pods)
            rows.append((placed - given[name], name, placed))
    for _, name, placed in sorted(rows)[:_MOST_SHOWN]:
        yield f"{name} has {placed:,} of its {given[name]:,} replica(s) on nodes"
    if rows[_MOST_SHOWN:]:
        yield f"and {len(rows) - _MOST_SHOWN:,} more"


def waits(ledger: Ledger, pod: int, now: int) -> list[str]:
    """How long a pod has waited for each cause, in the order in which they came."""
    if pod < 0:
        return []
    rows, causes = ledger.waits.columns(), list(ledger.causes)
    own = rows["pod"] == pod
    ends = [each.columns() for each in (ledger.bindings, ledger.endings)]
    end = min([now, *(time for each in ends for time in each["time"][each["pod"] == pod].tolist())])
    starts = [int(ledger.pods.columns()["submitted"][pod]), *rows["time"][own].tolist()]
    reasons = [SCHEDULING, *(causes[code] for code in rows["cause"][own])]
    total: Counter[Cause] = Counter()
    for cause, start, stop in zip(reasons, starts, [*starts[1:], end], strict=True):
        if min(stop, end) > start:
            total[cause] += min(stop, end) - start
    return [f"{c.tier}: {c.text}, for {format_duration(ns / SECOND)}" for c, ns in total.items()]

"""The parts of an explanation that concern the hub."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from sim.engine.causes import SCHEDULING, Cause
from sim.engine.ledger import Ledger
from sim.objects.values.duration import SECOND, format_duration
from sim.tiers.multicluster.hub.hub import Hub
from sim.tiers.multicluster.hub.placement import Placement
from sim.util.text import first_lines

_MOST_SHOWN = 10


def find_placements(hub: Hub, name: str) -> tuple[str, list[Placement]] | None:
    """Find a workload or placement, and return its full name and the placements for it.

    The name may leave out the kind and the namespace. Return None if nothing has that name.
    """

    def called(full: str) -> bool:
        return f"/{full}".lower().endswith(f"/{name}".lower())

    for key, hub_object in hub.objects.items():
        if called(str(key)) and hub_object.shapes:
            return str(key), list(hub.deliveries[key].placements if key in hub.deliveries else ())
    return next(((p.name, [p]) for p in hub.placements.values() if called(p.name)), None)


def sections(hub: Hub, placements: Iterable[Placement]) -> dict[str, list[str]]:
    """Return the lines that explain these placements, by the title of their section."""
    by_title: dict[str, list[str]] = {}
    for placement in placements:
        by_title.setdefault(placement.tier.title, []).extend(
            placement.tier.explain_placement(placement)
        )
        if lines := _in_members(hub, placement):
            by_title.setdefault("Members", []).extend(lines)
    return by_title


def _in_members(hub: Hub, placement: Placement) -> list[str]:
    """Say how many of its replicas each member with nodes has bound, the worst first."""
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
    lines = [
        f"{name} has {placed:,} of its {given[name]:,} replica(s) on nodes"
        for _, name, placed in sorted(rows)
    ]
    return first_lines(lines, _MOST_SHOWN)


def waits_by_cause(ledger: Ledger, pod: int, now: int) -> list[str]:
    """Say how long a pod has waited for each cause, in the order in which the causes came."""
    if pod < 0:
        return []
    rows, causes = ledger.waits.columns(), list(ledger.causes)
    of_pod = rows["pod"] == pod
    end = now
    for table in (ledger.bindings.columns(), ledger.endings.columns()):
        end = min([end, *table["time"][table["pod"] == pod].tolist()])
    starts = [int(ledger.pods.columns()["submitted"][pod]), *rows["time"][of_pod].tolist()]
    reasons = [SCHEDULING, *(causes[code] for code in rows["cause"][of_pod])]
    total: Counter[Cause] = Counter()
    for cause, start, stop in zip(reasons, starts, [*starts[1:], end], strict=True):
        if min(stop, end) > start:
            total[cause] += min(stop, end) - start
    return [
        f"{cause.tier}: {cause.text}, for {format_duration(length / SECOND)}"
        for cause, length in total.items()
    ]

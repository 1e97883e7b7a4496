"""Why each cluster was picked, refused or outscored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from sim.tiers.multicluster.fleet.columns import Members
from sim.tiers.multicluster.fleet.framework import Framework, Scores
from sim.tiers.multicluster.fleet.interface import CycleError, FleetPlugin
from sim.tiers.multicluster.fleet.policy import PICK_FIXED, PICK_N
from sim.tiers.multicluster.fleet.scheduler import PlacementState

_SHOWN = 10


def explain(
    tracked: PlacementState, plugins: Sequence[FleetPlugin], members: Members, now: int
) -> list[str]:
    """Clusters that are not bound are judged as they are now."""
    placement, policy = tracked.placement, tracked.placement.policy
    scored = policy.placement_type == PICK_N
    kind = f"{policy.placement_type} {tracked.wanted}" if scored else policy.placement_type
    lines = [f"{type(placement).__name__} {placement.key}, {kind}: {tracked.message}"]
    if tracked.selection.fault:
        return lines
    if scored:
        picked = [f"{name} {_scores(scores)}" for name, scores in tracked.current.items()]
        lines += _section("Picked, in this order", picked)
    else:
        lines += _listed("Picked", sorted(tracked.current))
    lines += _listed("Kept from an earlier policy", sorted(tracked.obsolete))
    if policy.placement_type == PICK_FIXED:
        refused = {n: why for n in policy.cluster_names if (why := members.why_ineligible(n, now))}
        return lines + _refusals(refused)
    try:
        return [*lines, *_judged(tracked, plugins, members, now)]
    except CycleError as error:
        return (
            lines if str(error) in tracked.error else [*lines, f"A cycle would fail now: {error}"]
        )


def _judged(
    tracked: PlacementState, plugins: Sequence[FleetPlugin], members: Members, now: int
) -> Iterator[str]:
    full = tracked.fulfilled and tracked.placement.policy.placement_type == PICK_N
    # Spread scores change with each pick, so the others are judged as rivals of the last one.
    last = next(reversed(tracked.current), "") if full else ""
    framework = Framework(plugins, tracked.placing(members, now, without=last), members)
    names = members.names
    refused = framework.refusals().items()
    yield from _refusals({names[r]: f"{by}: {why}" for r, (by, why) in refused if names[r] != last})
    rows = [row for row in np.flatnonzero(framework.candidates()).tolist() if names[row] != last]
    if not full:
        title = "Would pass now, but nothing has woken the placement since"
        yield from _listed(title, sorted(names[row] for row in rows))
        return
    ranks = framework.ranks().tolist()
    bar = (tracked.current[last], last) if last else None
    rivals = sorted(((Scores.of(ranks[row]), names[row]) for row in rows), reverse=True)
    better = [f"{name} {_scores(s)}" for s, name in rivals if bar and (s, name) > bar]
    worse = [
        f'Cluster "{name}" does not score high enough {_scores(s)}'
        for s, name in rivals[len(better) :]
    ]
    yield from _section("Ahead of the last pick now, but a binding does not move", better)
    yield from _section("Outscored (a tie goes to the greater name)", worse)


def _scores(scores: Scores) -> str:
    return f"(affinity score: {scores.affinity}, topology spread score: {scores.spread})"


def _refusals(reasons: dict[str, str]) -> list[str]:
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for name in sorted(reasons):
        groups[reasons[name]].append(name)
    lines = ["Refused"] if groups else []
    for why, names in groups.items():
        lines += [f"  {why}", f"    {_few(names)}"]
    return lines


def _section(title: str, lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - _SHOWN:,} more"] if lines[_SHOWN:] else []
    return [title, *(f"  {line}" for line in lines[:_SHOWN] + more)] if lines else []


def _listed(title: str, names: list[str]) -> list[str]:
    return [f"{title}: {_few(names)}"] if names else []


def _few(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if names[_SHOWN:] else ""
    return ", ".join(names[:_SHOWN]) + more

"""The explanation of a placement: why each cluster was picked, refused or outscored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from sim.tiers.multicluster.fleet.api.policy import PICK_FIXED, PICK_N
from sim.tiers.multicluster.fleet.interface import CycleError, FleetPlugin
from sim.tiers.multicluster.fleet.members.columns import Members
from sim.tiers.multicluster.fleet.scheduler.framework import Framework, Scores
from sim.tiers.multicluster.fleet.scheduler.scheduler import PlacementState
from sim.util.text import first_few, first_lines

_SHOWN = 10


def explain(
    state: PlacementState, plugins: Sequence[FleetPlugin], members: Members, now: int
) -> list[str]:
    """Return the lines that explain a placement. Unpicked clusters are judged as they are now."""
    placement, policy = state.placement, state.placement.policy
    scored = policy.placement_type == PICK_N
    kind = f"{policy.placement_type} {state.wanted}" if scored else policy.placement_type
    lines = [f"{type(placement).__name__} {placement.key}, {kind}: {state.message}"]
    if state.selection.fault:
        return lines
    if scored:
        picked = [f"{name} {_scores(scores)}" for name, scores in state.current.items()]
        lines += _section("Picked, in this order", picked)
    else:
        lines += _listed("Picked", sorted(state.current))
    lines += _listed("Kept from an earlier policy", sorted(state.obsolete))
    if policy.placement_type == PICK_FIXED:
        refused = {
            name: why for name in policy.cluster_names if (why := members.why_ineligible(name, now))
        }
        return lines + _refusals(refused)
    try:
        return [*lines, *_other_clusters(state, plugins, members, now)]
    except CycleError as error:
        if str(error) not in state.error:  # Otherwise the first line has shown it already.
            lines.append(f"A cycle would fail now: {error}")
        return lines


def _other_clusters(
    state: PlacementState, plugins: Sequence[FleetPlugin], members: Members, now: int
) -> Iterator[str]:
    """Run the plugins again, and say why each cluster that is not bound was left out."""
    full = state.fulfilled and state.placement.policy.placement_type == PICK_N
    # Spread scores change with each pick, so the other clusters are compared with the last pick.
    last = next(reversed(state.current), "") if full else ""
    framework = Framework(plugins, state.view(members, now, without=last), members)
    names = members.names
    yield from _refusals(
        {
            names[row]: f"{plugin}: {why}"
            for row, (plugin, why) in framework.refusals().items()
            if names[row] != last
        }
    )
    rows = [row for row in np.flatnonzero(framework.candidates()).tolist() if names[row] != last]
    if not full:
        title = "Would pass now, but nothing has woken the placement since"
        yield from _listed(title, sorted(names[row] for row in rows))
        return
    ranks = framework.ranks().tolist()
    last_pick = (state.current[last], last) if last else None
    rivals = sorted(((Scores.of(ranks[row]), names[row]) for row in rows), reverse=True)
    better = [
        f"{name} {_scores(scores)}"
        for scores, name in rivals
        if last_pick and (scores, name) > last_pick
    ]
    worse = [
        f'Cluster "{name}" does not score high enough {_scores(scores)}'
        for scores, name in rivals[len(better) :]
    ]
    yield from _section("Ahead of the last pick now, but a binding does not move", better)
    yield from _section("Outscored (a tie goes to the greater name)", worse)


def _scores(scores: Scores) -> str:
    return f"(affinity score: {scores.affinity}, topology spread score: {scores.spread})"


def _refusals(reasons: dict[str, str]) -> list[str]:
    """List the refused clusters, grouped by the reason that `reasons` gives for each."""
    groups: defaultdict[str, list[str]] = defaultdict(list)
    for name in sorted(reasons):
        groups[reasons[name]].append(name)
    lines = ["Refused"] if groups else []
    for why, names in groups.items():
        lines += [f"  {why}", f"    {first_few(names, _SHOWN)}"]
    return lines


def _section(title: str, lines: list[str]) -> list[str]:
    return [title, *(f"  {line}" for line in first_lines(lines, _SHOWN))] if lines else []


def _listed(title: str, names: list[str]) -> list[str]:
    return [f"{title}: {first_few(names, _SHOWN)}"] if names else []

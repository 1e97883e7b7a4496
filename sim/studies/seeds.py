"""Whether the seed can decide between equally good nodes."""

from __future__ import annotations

from sim.objects.releases import RELEASES
from sim.objects.settings import Settings
from sim.results.units import Data


def draws_ties(settings: Settings, summary: Data) -> bool:
    """Tell whether a run with these settings and this summary broke its ties at random."""
    if settings.tie_break != "release":
        return settings.tie_break != "name"
    names = summary["kubernetes_by_cluster"].values() or [summary["kubernetes"]]
    return not all(RELEASES[name].heap_ties for name in names)

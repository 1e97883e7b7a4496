"""Lists the kinds that are taken from a cluster, which are all that the simulator models."""

from __future__ import annotations

from typing import Any

from sim.engine.api.kinds import modelled_kinds
from sim.objects.pods.templates import PodManifest
from sim.tiers.registry import TIERS

# No API server has the simulator's own kinds, or those of configuration files.
_NOT_SERVED = {"schedsim.io", *(t.configuration_group for t in TIERS if t.configuration_group)}


def wanted_kinds() -> dict[tuple[str, str], Any]:
    """Return the type that each kind is read as, by API group and kind."""
    known = {("", "Pod"): PodManifest, **modelled_kinds()}
    return {key: kind for key, kind in known.items() if key[0] not in _NOT_SERVED}

"""The kinds that are taken from a cluster: all that the simulator models."""

from __future__ import annotations

from typing import Any

from sim.engine.api.kinds import modelled_kinds
from sim.objects.pods.templates import PodManifest
from sim.tiers.registry import TIERS

# The simulator's own, and configuration files: no API server has them.
_NOT_SERVED = {"schedsim.io", *(t.configuration_group for t in TIERS if t.configuration_group)}


def wanted_kinds() -> dict[tuple[str, str], Any]:
    """Each one's type, by group and kind."""
    known = {("", "Pod"): PodManifest, **modelled_kinds()}
    return {key: kind for key, kind in known.items() if key[0] not in _NOT_SERVED}

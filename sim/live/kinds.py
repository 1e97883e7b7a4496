"""The kinds that are taken from a cluster: all that the simulator models."""

from __future__ import annotations

from typing import Any

import sim.runtime.world  # noqa: F401 - it registers the tiers' kinds
from sim.engine.api.transaction import modelled_kinds
from sim.objects.pods.templates import PodManifest

# The simulator's own, and configuration files: no API server has them.
_NOT_SERVED = ("schedsim.io", "config.kueue.x-k8s.io")


def wanted_kinds() -> dict[tuple[str, str], Any]:
    """Each one's type, by group and kind."""
    known = {("", "Pod"): PodManifest, **modelled_kinds()}
    return {key: kind for key, kind in known.items() if key[0] not in _NOT_SERVED}

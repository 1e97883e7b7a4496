"""Restores the keys of labels and resources, whose punctuation kube-state-metrics drops."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from sim.objects.meta import BETA_REGION, BETA_ZONE, GPU_MODEL, QUEUE

# The rule in `_guess` would get these wrong.
_IRREGULAR = (
    *(BETA_ZONE, BETA_REGION, GPU_MODEL, QUEUE),
    *("eks.amazonaws.com/capacityType", "nvidia.com/gpu.present", "nvidia.com/gpu.shared"),
    *("nvidia.com/gpu.count", "nvidia.com/gpu.memory", "node-role.kubernetes.io/control-plane"),
    *("node-role.kubernetes.io/master", "node-role.kubernetes.io/worker"),
)
_DOMAIN = re.compile(r"(.+?_(?:com|io|ai|sh|org|net|dev|aws))_(.+)")


class Names:
    """Maps exported keys to the keys that are known, and guesses the others."""

    def __init__(self, known: Iterable[str]) -> None:
        self._keys: dict[str, str] = {}
        for key in (*_IRREGULAR, *known):
            exported = re.sub(r"\W", "_", key, flags=re.ASCII)
            snake_case = re.sub(r"([a-z0-9])([A-Z])", r"\1_\2", exported).lower()
            self._keys[exported] = self._keys[snake_case] = key

    def key(self, exported: str) -> str:
        if exported not in self._keys:
            self._keys[exported] = _guess(exported)
        return self._keys[exported]

    def labels(self, of_series: Mapping[str, str], prefix: str) -> dict[str, str]:
        """Return the object's labels, which are those of the series that have the prefix."""
        return {
            self.key(name.removeprefix(prefix)): value
            for name, value in of_series.items()
            if name.startswith(prefix)
        }


def quantity(amount: float) -> str:
    """Write cores, bytes or devices as Kubernetes does."""
    thousandths = round(amount * 1000)
    return f"{thousandths}m" if thousandths % 1000 else str(thousandths // 1000)


def _guess(exported: str) -> str:
    """Put dots in a domain, a slash after it, and hyphens elsewhere."""
    domain, name = match.groups() if (match := _DOMAIN.fullmatch(exported)) else ("", exported)
    name = re.sub(r"^(mig-\d+g)-", r"\1.", name.replace("_", "-"))
    return f"{domain.replace('_', '.')}/{name}" if domain else name

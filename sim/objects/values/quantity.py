"""Kubernetes quantities as exact integers.

A quantity is parsed into thousandths. Scheduling then works in counted units: thousandths of a
core or a GPU, and whole bytes or devices of everything else.
"""

from __future__ import annotations

import re
from fractions import Fraction
from functools import lru_cache
from typing import Any, Self

from sim.objects.decoding import FrozenMap

CPU, MEMORY, STORAGE, PODS = "cpu", "memory", "ephemeral-storage", "pods"
GPU = "nvidia.com/gpu"

_QUANTITY = re.compile(
    r"([+-]?)(\d{0,40})(?:\.(\d{0,40}))?(?:[eE]([+-]?\d{1,2})|([KMGTPE]i|[numkMGTPE]))?", re.ASCII
)
_POWERS_OF_TEN = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_POWERS_OF_1024 = {"Ki": 1, "Mi": 2, "Gi": 3, "Ti": 4, "Pi": 5, "Ei": 6}
_LARGEST = 2**63 - 1


def parse_quantity(value: Any) -> int:
    """Return thousandths, rounded up as the API server does. Raise ValueError for a bad value."""
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("expected a quantity, such as 500m, 2 or 4Gi")
    return _thousandths(str(value).strip())


def exact_quantity(text: str) -> Fraction:
    """Return a quantity's value without rounding. Raise ValueError if the text is not one."""
    return Fraction(*_ratio(text))


def _ratio(text: str) -> tuple[int, int]:
    match = _QUANTITY.fullmatch(text)
    if not match or not (match[2] or match[3]):
        raise ValueError(f"{text[:40]!r} is not a quantity, such as 500m, 2 or 4Gi")
    sign, whole, fraction, exponent, suffix = match.groups("")
    digits = int(sign + whole + fraction) * 1024 ** _POWERS_OF_1024.get(suffix, 0)
    power = int(exponent or _POWERS_OF_TEN.get(suffix, 0)) - len(fraction)
    return digits * 10 ** max(power, 0), 10 ** max(-power, 0)


@lru_cache(maxsize=4096)
def _thousandths(text: str) -> int:
    numerator, denominator = _ratio(text)
    if numerator < 0:
        raise ValueError(f"{text!r} is negative")
    if numerator // denominator > _LARGEST:
        raise ValueError(f"{text!r} is too large")
    return -(-numerator * 1000 // denominator)


def written(name: str, thousandths: int) -> str:
    """Write an amount as manifests usually do, such as `1500m` or `2Gi`."""
    if thousandths % 1000:
        return f"{thousandths}m"
    amount, suffix = thousandths // 1000, ""
    if name.endswith(("memory", "storage")) or "hugepages-" in name:
        for larger in ("Ki", "Mi", "Gi", "Ti", "Pi"):
            if amount and amount % 1024 == 0:
                amount, suffix = amount // 1024, larger
    return f"{amount}{suffix}"


def scale(resource: str) -> int:
    """Return how many counted units make one core, byte or device.

    GPUs can be shared, so like cores they are counted in thousandths.
    """
    return 1000 if resource in (CPU, GPU) else 1


def counted(resource: str, thousandths: int) -> int:
    """Round thousandths up to the resource's counted unit."""
    return min(_LARGEST, -(-thousandths * scale(resource) // 1000))


def is_bytes(resource: str) -> bool:
    return resource in (MEMORY, STORAGE) or resource.startswith("hugepages-")


def unit_size(resource: str) -> int:
    """Return how many counted units make the unit that results show: a core, a GiB or a device."""
    return 2**30 if is_bytes(resource) else scale(resource)


def is_extended(resource: str) -> bool:
    """Return whether the resource's name is in a domain other than Kubernetes' own."""
    return "/" in resource and "kubernetes.io/" not in resource


class Quantity(int):
    """An amount in thousandths of a core, byte or device."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        return cls(parse_quantity(value))


class ResourceList(FrozenMap[int]):
    """Amounts in thousandths, by resource name."""

    __slots__ = ()

    @classmethod
    def parse(cls, value: Any) -> Self:
        if not isinstance(value, dict):
            raise ValueError("expected a mapping from resource names to quantities")
        parsed = cls()
        for name, amount in value.items():
            try:
                parsed[str(name)] = parse_quantity(0 if amount is None else amount)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return parsed

    def counted(self) -> dict[str, int]:
        """Return the amounts in counted units."""
        return {name: counted(name, amount) for name, amount in self.items()}


NO_RESOURCES = ResourceList()

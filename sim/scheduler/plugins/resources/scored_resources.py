"""Which resources the two resource scores look at."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Annotated

import msgspec

from sim.objects.decoding import StrictStruct
from sim.objects.values.quantity import CPU, MEMORY, STORAGE


class ResourceSpec(StrictStruct, frozen=True):
    name: str
    weight: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0  # 0 means 1


DEFAULT_RESOURCES = (ResourceSpec(CPU), ResourceSpec(MEMORY))


def scored(specs: Iterable[ResourceSpec], requests: Mapping[str, int]) -> list[ResourceSpec]:
    """An extended resource or huge pages count only for a pod that asks for them."""
    return [
        spec
        for spec in specs or DEFAULT_RESOURCES
        if spec.name in (CPU, MEMORY, STORAGE) or requests.get(spec.name)
    ]

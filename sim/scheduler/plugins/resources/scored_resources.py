"""Both resource scores choose the resources that they look at in the same way."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Annotated

import msgspec

from sim.objects.decoding import StrictStruct
from sim.objects.values.quantity import CPU, MEMORY, STORAGE


class ResourceSpec(StrictStruct, frozen=True):
    name: str
    weight: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0  # A weight of 0 means 1.


DEFAULT_RESOURCES = (ResourceSpec(CPU), ResourceSpec(MEMORY))


def scored(specs: Iterable[ResourceSpec], requests: Mapping[str, int]) -> list[ResourceSpec]:
    """Return the resources to score. Extended ones and huge pages count only if requested."""
    return [
        spec
        for spec in specs or DEFAULT_RESOURCES
        if spec.name in (CPU, MEMORY, STORAGE) or requests.get(spec.name)
    ]

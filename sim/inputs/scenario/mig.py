"""NVIDIA's MIG profiles: how much of a GPU each takes, and where in the GPU it may sit."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from sim.objects.decoding import suggestion

COMPUTE_SLICES, MEMORY_SLICES = 7, 8
_PROFILE_NAME = re.compile(r"(\d)g\.([1-9]\d*)gb")


class Geometry(NamedTuple):
    """The slices that a profile takes, and the memory slices at which it may start."""

    compute: int
    memory: int
    starts: tuple[int, ...]


# The scheduler takes the first device that is free. A 3g profile lists the upper half first,
# since in the lower half it leaves a compute slice that nothing can use.
_GEOMETRIES = (
    Geometry(1, 1, (0, 1, 2, 3, 4, 5, 6)),
    Geometry(1, 2, (0, 2, 4, 6)),
    Geometry(2, 2, (0, 2, 4)),
    Geometry(3, 4, (4, 0)),
    Geometry(4, 4, (0,)),
    Geometry(7, 8, (0,)),
)
# These are the gigabytes in the profiles' names, in the order of the geometries.
_GIGABYTES = {
    "A100": (10, 20, 20, 40, 40, 80),
    "A100-40GB": (5, 10, 10, 20, 20, 40),
    "A100-80GB": (10, 20, 20, 40, 40, 80),
    "H100": (10, 20, 20, 40, 40, 80),
    "H100-80GB": (10, 20, 20, 40, 40, 80),
    "H100-94GB": (12, 24, 24, 47, 47, 94),
    "H200": (18, 35, 35, 71, 71, 141),
    "H200-141GB": (18, 35, 35, 71, 71, 141),
}


def profiles_of(model: str) -> dict[str, Geometry]:
    """Return a model's profiles by name. Raise ValueError if the model is not known."""
    return {
        f"{geometry.compute}g.{gigabytes}gb": geometry
        for geometry, gigabytes in zip(_GEOMETRIES, _gigabytes(model), strict=True)
    }


def memory_of(model: str) -> int:
    """Return the bytes of memory that a model has."""
    return _gigabytes(model)[-1] * 2**30


def recognise(partitions: Mapping[str, int]) -> dict[str, Geometry]:
    """Return the geometries of partitions that are all MIG profiles of one GPU, or else nothing.

    A profile is known by the compute slices in its name, and by how many of it fit in a GPU.
    """
    known = {(each.compute, len(each.starts)): each for each in _GEOMETRIES}
    found, slice_sizes = {}, []
    for name, count in partitions.items():
        match = _PROFILE_NAME.fullmatch(name)
        if not (match and (geometry := known.get((int(match[1]), count)))):
            return {}
        found[name] = geometry
        slice_sizes.append(int(match[2]) / geometry.memory)
    # The names round their gigabytes, so the slices only come out nearly equal.
    return found if found and max(slice_sizes) < 1.25 * min(slice_sizes) else {}


def _gigabytes(model: str) -> tuple[int, ...]:
    if model.upper() not in _GIGABYTES:
        hint = suggestion(model.upper(), _GIGABYTES) or f" (they are {', '.join(_GIGABYTES)})"
        raise ValueError(f"model: {model[:40]} is not a model whose MIG profiles are known{hint}")
    return _GIGABYTES[model.upper()]

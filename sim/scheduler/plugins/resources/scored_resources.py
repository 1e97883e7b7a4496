"""Both resource scores choose the resources that they look at in the same way."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Annotated

import msgspec
import numpy as np

from sim.cluster.view import Nodes
from sim.objects.decoding import StrictStruct
from sim.objects.errors import Bias
from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import CPU, GPU, MEMORY, STORAGE, scale
from sim.scheduler.framework.context import Context
from sim.util.arrays import Ints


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


def warn_of_unpacked_claims(context: Context, pod: Pod, packed: Iterable[str]) -> None:
    """Warn if a score packs GPUs by their requests, and the pod may claim its own instead."""
    if context._beside_users_scorer:  # That score may be the one that packs claims.
        return
    if pod.spec.resource_claims and GPU in packed and not pod.shape.requests.get(GPU):
        text = (
            f"the scheduler packs {GPU}, but as in Kubernetes that does not pack GPUs that are"
            " claimed through DRA, so large jobs may wait longer: to pack those too, add a scorer"
            f' plugin on nodes.free["{GPU}"]'
        )
        context.warn(Bias(text))


def of_devices(context: Context, names: list[str]) -> list[str]:
    """Return those of the resources for which the release scores a node's devices."""
    backed = context.cluster.backed_by_devices if context.release.beta_extended_resources else ()
    return [name for name in names if name in backed]


def amounts_to_score(nodes: Nodes, of_devices: list[str]) -> tuple[Ints, Ints, Ints]:
    """Return the tables of what is allocatable and what is used, and the nodes' rows in them."""
    cluster, rows = nodes.cluster, nodes.rows
    if not (of_devices and cluster.count_devices):
        return cluster.allocatable, nodes.used, rows
    allocatable, used = cluster.allocatable[rows], nodes.used[rows]
    for name in of_devices:
        column = cluster.column_of[name]
        lacking = allocatable[:, column] == 0
        devices, held = cluster.count_devices(name, rows[lacking])
        allocatable[lacking, column] = devices * scale(name)
        used[lacking, column] = held * scale(name)
    return allocatable, used, np.arange(len(rows))

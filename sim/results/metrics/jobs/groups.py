"""Splits a run's pods and jobs into groups: by queue, namespace, priority or size of job."""

from __future__ import annotations

import math
import re
from typing import Any, Literal, get_args

import numpy as np

from sim.engine.ledger import NONE
from sim.objects.errors import InputError
from sim.objects.values.quantity import CPU, GPU, unit_size
from sim.results.facts import Facts
from sim.results.metrics.jobs.histories import JobHistories
from sim.util.arrays import Ints
from sim.util.text import counted

Grouping = Literal["queue", "namespace", "priority", "size"]
# A size class n from 0 up holds the jobs of up to 2**n units. These classes have no number.
_NOTHING, _UNKNOWN, _NO_JOB = -1, 100, 101


def check_grouping(by: Any) -> None:
    if by not in get_args(Grouping):
        raise InputError(f"by: expected queue, namespace or priority, or size, not {by!r}")


def pod_groups(
    facts: Facts, by: Grouping, jobs: JobHistories | None = None
) -> tuple[list[str], Ints]:
    """Return the names of the groups, and the group of each pod. Sizes go from small to large."""
    if by == "size":
        return _sizes(facts, jobs or JobHistories(facts))
    names, of_shape = facts.groups(by)
    return names, of_shape[facts.pods.shape]


def job_groups(facts: Facts, by: Grouping, jobs: JobHistories) -> tuple[list[str], Ints]:
    """Return the names of the groups, and the group of each job, which is its first pod's."""
    names, of_pod = pod_groups(facts, by, jobs)
    return names, of_pod[jobs.first]


def size_order(name: str) -> float:
    """Give the key by which the names of size classes sort from small to large."""
    if least := re.match(r"\d+", name):
        return int(least[0])
    return math.inf if name.startswith("(") else 0


def _sizes(facts: Facts, jobs: JobHistories) -> tuple[list[str], Ints]:
    """Class the jobs by the GPUs that they first asked for, or by their cores if none has any."""
    pods, original = facts.pods, jobs.original_pods
    shape, job = pods.shape[original], jobs.of_pod[original]

    has_gpus = GPU in facts.names.resources and facts.requested(GPU)[shape].any()
    resource, noun = (GPU, "GPU") if has_gpus else (CPU, "core")
    asked = facts.requested(resource)[shape]
    units = np.bincount(job, asked, jobs.count) / unit_size(resource)
    size = np.where(units > 0, np.ceil(np.log2(np.maximum(units, 1))), _NOTHING).astype(np.int64)
    if has_gpus and len(facts.pod_devices.pod):  # A claim's GPUs are known once it is allocated.
        size[job[(asked == 0) & ~pods.placed[original]]] = _UNKNOWN
    classes = np.unique(size).tolist() + [_NO_JOB] * bool((jobs.of_pod == NONE).any())
    of_job = np.searchsorted(classes, np.append(size, _NO_JOB))  # The last serves NONE.
    return [_name(each, noun) for each in classes], of_job[jobs.of_pod]


def _name(size: int, noun: str) -> str:
    if size in (0, 1):
        return counted(2**size, noun)
    special = {_NOTHING: f"no {noun}s", _UNKNOWN: "(unknown)", _NO_JOB: "(no job)"}
    return special.get(size) or f"{2 ** (size - 1) + 1}-{2**size} {noun}s"

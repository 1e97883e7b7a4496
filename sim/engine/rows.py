"""Holds pods as columns. Traces and generators give their pods so, and make no manifests."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim.objects.pods.podspec import VOLCANO, PodTemplate, SchedulingGroup
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import GPU, scale
from sim.objects.values.taints import Toleration
from sim.util.arrays import Ints, Mask

UNKNOWN = -1
_TOLERATES_GPU_NODES = Toleration(GPU, "Exists", effect="NoSchedule")


class RowOptions(NamedTuple):
    """The columns of `PodRows` that most rows leave at their defaults."""

    deadline: int = NEVER
    initial: bool = False
    pods: int = 1
    recorded_wait: int = UNKNOWN


@dataclass(frozen=True, eq=False)
class PodRows:
    """A table with a row for each job, in order of arrival.

    Times are nanoseconds from the start of the run.
    """

    source: str
    names: pa.Array  # If a job has several pods, they are named `<name>-<index>`.
    arrival: Ints
    run_time: Ints  # A job that runs for ever has NEVER.
    deadline: Ints  # The job is deleted at this time, placed or not, unless it is NEVER.
    initial: Mask  # These jobs were there before the run began. Their arrival is 0.
    pods: Ints  # This is the number of pods in the job.
    recorded_wait: Ints  # This is the job's wait in the real cluster, or UNKNOWN.
    template: Ints  # This is an index into `templates`.
    templates: tuple[PodTemplate, ...]
    resources: tuple[str, ...]
    # Each pod's requests are indexed by row and resource, and are in counted units. UNKNOWN leaves
    # a request as it is in the template.
    requests: Ints
    all_at_once: bool = False  # If true, a job's run time starts only when all its pods run.
    cluster: str = ""  # The jobs are submitted to this member cluster.

    def __len__(self) -> int:
        return len(self.arrival)

    @cached_property
    def is_plain(self) -> Mask:
        """A flag for each row that has the default `RowOptions`."""
        defaults = RowOptions._field_defaults.items()
        plain: Mask = np.all([getattr(self, name) == value for name, value in defaults], axis=0)
        return plain

    def take(self, rows: Ints) -> PodRows:
        """Return the rows with these indices, in the order given."""
        columns: dict[str, Any] = {
            field.name: value[rows]
            for field in dataclasses.fields(self)
            if isinstance(value := getattr(self, field.name), np.ndarray)
        }
        return dataclasses.replace(self, names=self.names.take(rows), **columns)

    def in_order(self) -> PodRows:
        """Return the rows sorted by arrival. Rows that arrive together keep their order."""
        if (self.arrival[1:] >= self.arrival[:-1]).all():
            return self
        return self.take(np.argsort(self.arrival, kind="stable"))

    def arriving_at(self, arrival: Ints) -> PodRows:
        """Return the same rows with other arrival times. A deadline moves with its row."""
        deadline = np.where(self.deadline == NEVER, NEVER, self.deadline - self.arrival + arrival)
        return dataclasses.replace(self, arrival=arrival, deadline=deadline)

    def as_gangs(self, by_volcano: bool) -> PodRows:
        """Return the rows as gangs, in which a job's pods are all placed or none is."""
        change: dict[str, Any] = (
            {"scheduler_name": VOLCANO} if by_volcano else {"scheduling_group": SchedulingGroup()}
        )
        templates = [t.with_spec(msgspec.structs.replace(t.spec, **change)) for t in self.templates]
        return dataclasses.replace(self, templates=tuple(templates), all_at_once=True)

    def with_templates(
        self, values: Ints, change: Callable[[PodTemplate, int], PodTemplate]
    ) -> PodRows:
        """Return the rows with each one's template changed according to that row's value."""
        count = len(self.templates)
        pairs, index = np.unique(values * count + self.template, return_inverse=True)
        templates = [change(self.templates[pair % count], pair // count) for pair in pairs.tolist()]
        return dataclasses.replace(self, template=index, templates=tuple(templates))

    def template_with(self, index: int, requests: list[int]) -> PodTemplate:
        """Return a template with one row's requests in place of those of its first container.

        Less than one GPU becomes a GPU share, and a pod that asks for any GPU tolerates its
        taint.
        """
        template = self.templates[index]
        thousandths = {
            name: amount * 1000 // scale(name)
            for name, amount in zip(self.resources, requests, strict=True)
            if amount != UNKNOWN
        }
        if not thousandths:
            return template
        spec, replace = template.spec, msgspec.structs.replace
        gpus, share = thousandths.get(GPU, 0), template.gpu_share
        if GPU in thousandths:
            share = gpus if gpus < 1000 else 0
            thousandths[GPU] = gpus - share
        if gpus and _TOLERATES_GPU_NODES not in spec.tolerations:
            spec = replace(spec, tolerations=(*spec.tolerations, _TOLERATES_GPU_NODES))
        with_requests = template.with_spec(spec.with_requests(thousandths))
        with_requests.gpu_share = share
        return with_requests


def unique_names(names: pa.Array) -> pa.Array:
    """Make names unique. A name's second use becomes `<name>.2`, and its third `<name>.3`."""
    # A numbered name may itself be taken, so this repeats until none is.
    while True:
        encoded = names.dictionary_encode()
        if len(encoded.dictionary) == len(names):
            return names
        codes = encoded.indices.to_numpy()
        order = np.argsort(codes, kind="stable")
        occurrence = np.empty(len(names), np.int64)
        occurrence[order] = np.arange(1, len(names) + 1) - np.searchsorted(
            codes[order], codes[order]
        )
        numbered = pc.binary_join_element_wise(names, pa.array(occurrence).cast(pa.string()), ".")
        names = pc.if_else(occurrence > 1, numbered, names)

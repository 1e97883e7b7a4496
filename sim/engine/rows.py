"""Pods as columns, which is how traces and generators give them: they make no manifests."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sim.objects.pods.podspec import VOLCANO, PodTemplate
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import GPU, scale
from sim.objects.values.taints import Toleration
from sim.util.arrays import Ints, Mask

UNKNOWN = -1
_TOLERATES_GPU_NODES = Toleration(GPU, "Exists", effect="NoSchedule")


@dataclass(frozen=True, eq=False)
class PodRows:
    """A row for each job, in order of arrival. Times are nanoseconds from the start of the run."""

    source: str
    names: pa.Array  # text; the pods of a job of several are named `<name>-<index>`
    arrival: Ints
    run_time: Ints  # NEVER: for ever
    deadline: Ints  # when it is deleted, placed or not; NEVER: not at all
    initial: Mask  # there from the start; its arrival is 0
    pods: Ints  # how many pods the job has
    recorded_wait: Ints  # in the real cluster, or UNKNOWN
    template: Ints  # an index into `templates`
    templates: tuple[PodTemplate, ...]
    resources: tuple[str, ...]
    requests: Ints  # [row, resource], for each pod, in counted units; UNKNOWN: as in the template
    all_at_once: bool = False  # a job's run time starts only when all its pods run
    cluster: str = ""  # the member that they are submitted to

    def __len__(self) -> int:
        return len(self.arrival)

    def take(self, rows: Ints) -> PodRows:
        """These rows, in this order."""
        columns: dict[str, Any] = {
            field.name: value[rows]
            for field in dataclasses.fields(self)
            if isinstance(value := getattr(self, field.name), np.ndarray)
        }
        return dataclasses.replace(self, names=self.names.take(rows), **columns)

    def in_order(self) -> PodRows:
        """By arrival; rows that arrive together keep their order."""
        if (self.arrival[1:] >= self.arrival[:-1]).all():
            return self
        return self.take(np.argsort(self.arrival, kind="stable"))

    def arriving_at(self, arrival: Ints) -> PodRows:
        """The same rows at other times. A deadline moves with its row."""
        deadline = np.where(self.deadline == NEVER, NEVER, self.deadline - self.arrival + arrival)
        return dataclasses.replace(self, arrival=arrival, deadline=deadline)

    def as_gangs(self) -> PodRows:
        """Each job becomes a Volcano group, all of whose pods are its minimum."""
        templates = [
            dataclasses.replace(t, spec=msgspec.structs.replace(t.spec, scheduler_name=VOLCANO))
            for t in self.templates
        ]
        return dataclasses.replace(self, templates=tuple(templates), all_at_once=True)

    def template_with(self, index: int, requests: list[int]) -> PodTemplate:
        """A template with one row's requests in place of its first container's."""
        template = self.templates[index]
        given = {
            name: amount * 1000 // scale(name)
            for name, amount in zip(self.resources, requests, strict=True)
            if amount != UNKNOWN
        }
        if not given:
            return template
        spec, replace = template.spec, msgspec.structs.replace
        gpus, share = given.get(GPU, 0), template.gpu_share
        if GPU in given:
            share = gpus if gpus < 1000 else 0
            given[GPU] = gpus - share
        if gpus and _TOLERATES_GPU_NODES not in spec.tolerations:
            spec = replace(spec, tolerations=(*spec.tolerations, _TOLERATES_GPU_NODES))
        made = template.with_spec(spec.asking(given))
        made.gpu_share = share
        return made


def unique_names(names: pa.Array) -> pa.Array:
    """The second of a name becomes `<name>.2`, the third `<name>.3`, and so on."""
    while True:
        encoded = names.dictionary_encode()
        if len(encoded.dictionary) == len(names):
            return names
        codes = encoded.indices.to_numpy()
        order = np.argsort(codes, kind="stable")
        turn = np.empty(len(names), np.int64)
        turn[order] = np.arange(1, len(names) + 1) - np.searchsorted(codes[order], codes[order])
        numbered = pc.binary_join_element_wise(names, pa.array(turn).cast(pa.string()), ".")
        names = pc.if_else(turn > 1, numbered, names)

"""Making the pods of the workloads, and then those of each further copy."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from sim.controllers.traces.arrivals import Feed
from sim.controllers.volumes import make_claim
from sim.engine.api.kinds import is_pod
from sim.engine.api.store import Store
from sim.engine.rows import PodRows
from sim.inputs import loading
from sim.inputs.documents.manifests import section
from sim.inputs.documents.patches import patched
from sim.inputs.generators.workloads import Generator
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.kinds.frameworks import POD_GROUP_NAME
from sim.objects.kinds.workloads import StatefulSet
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import ClaimSource, Volume
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import NEVER
from sim.studies.fit.cluster import FrozenCluster
from sim.studies.fit.mix import Part, prepared
from sim.util.text import counted


class Copies:
    """A job, and whatever is queued, is submitted again. Other pods get one more replica."""

    def __init__(self, workloads: Sequence[Any], cluster: FrozenCluster) -> None:
        """Make the first, and give its pods their first try."""
        self._cluster, world = cluster, cluster.world
        flat = [each for item in workloads for each in (item if type(item) is list else [item])]
        inputs = loading.load(*flat)
        for each in inputs.recipe.workloads.values():
            if isinstance(each, Generator):
                raise InputError(f"{each.where}: arrivals have no size to fit: use run or plan")
        timeline = inputs.timeline(world.streams.arrays)
        for text in timeline.warnings:
            world.ledger.warn(text)
        given = sorted(timeline.documents, key=is_pod)
        documents, parts = prepared(given, world.store, world.ledger.warn)
        self._rows = timeline.rows
        made = self._made(documents, timeline.rows)
        owned = self._owned(made, parts)
        self.titles = {pod: part.title for pod, part in owned.items()}
        of_rows = self._of_rows(made, owned) if timeline.rows else []
        self.titles |= {pod: pod.shape.workload for pod in of_rows}
        if not self.titles:
            where = given[0].source if given else "the workloads"
            hints = "".join(f"; {text}" for text in world.ledger.warnings[-1:] if given)
            raise InputError(f"{where}: there are no pods to fit{hints}")
        # A node has one pod of a DaemonSet, however many copies there are of the rest.
        self.copied = [p for p in self.titles if p not in owned or owned[p].key[0] != "DaemonSet"]
        queued = {part.key for pod, part in owned.items() if pod.admission_request or pod.gated}
        again = {part.key: part for part in parts if part.is_job or part.key in queued}
        self._jobs = list(again.values())
        self._tables = timeline.rows if any(pod.admission_request for pod in of_rows) else []
        self._replicas = [
            pod
            for pod in self.copied
            if (owned[pod].key not in again if pod in owned else not self._tables)
        ]

    def add(self, number: int) -> list[Pod]:
        """Make one more copy, and give its pods their first try."""
        store = self._cluster.world.store
        pods = [_copy_of(pod, number, store) for pod in self._replicas]
        jobs = [_renamed(part, f"-copy-{number}") for part in self._jobs]
        made = self._made([part.document for part in jobs], self._tables)
        owned = self._owned(made, jobs)
        return [*pods, *owned, *(self._of_rows(made, owned) if self._tables else ())]

    def _made(self, documents: list[Document], tables: list[PodRows]) -> list[Pod]:
        cluster, world = self._cluster, self._cluster.world
        made: list[Pod] = []
        first = len(world.ledger.pod_names)
        watch = world.store.watch_pods(created=made.append)
        if documents:
            world.apply(documents)
        for rows in tables:
            if rows.arrival.any():
                world.ledger.warn("its rows are all taken at once, and never end", rows.source)
            now, never = np.full(len(rows), world.clock.now), np.full(len(rows), NEVER)
            at_once = dataclasses.replace(rows, arrival=now, deadline=never)
            Feed(world.store, at_once, world.controllers.watchdog.progress)
        cluster.schedule()
        watch.stop()
        if len(world.ledger.pod_names) > first + len(made):
            made += [pod for pod in cluster.uncreated_pods() if pod.uid >= first]
        return made

    def _of_rows(self, made: list[Pod], owned: dict[Pod, Part]) -> list[Pod]:
        """Without those that stand in for the victims of a preemption."""
        names = {template.workload for rows in self._rows for template in rows.templates}
        return [p for p in made if p not in owned and p.shape.workload in names]

    def _owned(self, made: list[Pod], parts: list[Part]) -> dict[Pod, Part]:
        by_name = {f"{part.key[0].lower()}/{part.key[1]}/{part.key[2]}": part for part in parts}
        owned = {pod: by_name[name] for pod in made if (name := _maker(pod)) in by_name}
        sizes, ledger = Counter(part.key for part in owned.values()), self._cluster.world.ledger
        for part in parts:
            size, wanted = sizes[part.key], part.pods
            if wanted is not None and size < wanted:
                problem = f"makes {size:,} of its {counted(wanted, 'pod')}"
            elif part.is_job and wanted is None and not size:
                problem = "none of its pods can be made here"
            else:
                if not size:
                    ledger.warn("makes no pods here", part.title)
                continue
            hints = [text for text in ledger.warnings if part.key[2] in text]
            raise InputError("; ".join([f"{part.title}: {problem}", *hints[-1:]]))
        return owned


def _renamed(part: Part, suffix: str) -> Part:
    meta: dict[str, Any] = {"name": (name := part.key[2] + suffix)}
    if group := section(part.document.data, "metadata", "labels").get(POD_GROUP_NAME):
        meta["labels"] = {POD_GROUP_NAME: f"{group}{suffix}"}
    document = patched(part.document, {"metadata": meta})
    return dataclasses.replace(part, key=(*part.key[:2], name), document=document)


def _maker(pod: Pod) -> str:
    return pod.shape.workload if pod.shape.template.owner else f"pod/{pod.key}"


def _copy_of(pod: Pod, number: int, store: Store) -> Pod:
    """One more replica: it has the same labels and owner, so spread and affinity count it."""
    name = store.free_name(pod.namespace, f"{pod.name}-copy-{number}")
    made = Pod(name, _with_own_claims(pod.shape, name, store))
    made.resubmits = True  # which keeps it from its owner, who would find it one too many
    store.create(made)
    return made


def _with_own_claims(shape: Shape, pod: str, store: Store) -> Shape:
    owner = shape.template.owner
    if owner is None or owner.kind != "StatefulSet":
        return shape
    wanted = store.all(StatefulSet)[f"{shape.namespace}/{owner.name}"].spec.volume_claim_templates
    claims = {c.name: make_claim(store, shape.namespace, f"{c.name}-{pod}", c.spec) for c in wanted}
    if not claims:
        return shape
    volumes = tuple(
        Volume(each.name, ClaimSource(claims[each.name])) if each.name in claims else each
        for each in shape.spec.volumes
    )
    spec = replace(shape.spec, volumes=volumes)
    return Shape(dataclasses.replace(shape.template, spec=spec), spec)

"""Makes the pods of the workloads, and then those of each further copy."""

from __future__ import annotations

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import cycle, islice
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec.structs import replace

from sim.controllers.traces.arrivals import RowArrivals
from sim.controllers.volumes import make_claim
from sim.engine.api.kinds import is_pod
from sim.engine.api.store import Store
from sim.engine.causes import Cause, CauseCode
from sim.engine.rows import PodRows
from sim.inputs import loading
from sim.inputs.documents.dumps import key_of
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
from sim.runtime.running import flattened
from sim.studies.fit.cluster import FrozenCluster
from sim.studies.fit.replacing import as_release, in_namespace
from sim.studies.fit.workloads import PreparedWorkload, prepare_workloads
from sim.util.text import counted


class Copies:
    """Adds copies of the workloads to a frozen cluster.

    A job, and anything that goes through a queue, is copied by submitting it again. Any other
    pod is copied as one more replica. `titles` has the first copy's pods with the names of their
    workloads, and `copied` has those of them that each further copy repeats. `replaced` names the
    workloads that the cluster had already.
    """

    def __init__(
        self, workloads: Sequence[Any], cluster: FrozenCluster, namespace: str | None
    ) -> None:
        """Make the first copy, and give its pods their first try."""
        self._cluster, world = cluster, cluster.world
        inputs = loading.load(*flattened(workloads))
        for each in inputs.loaded.workloads.values():
            if isinstance(each, Generator):
                raise InputError(f"{each.where}: arrivals have no size to fit: use run or plan")
        timeline = inputs.timeline(world.streams.arrays)
        for text in timeline.warnings:
            world.ledger.warn(text)
        given = [
            in_namespace(d, namespace, cluster) for d in sorted(timeline.documents, key=is_pod)
        ]
        updates, others = as_release(given, cluster)
        documents, prepared = prepare_workloads(others, world.store)
        self._rows = timeline.rows
        self.refused_surge: dict[str, str] = {}  # This has a quota's message for each workload.

        def note_refusal(pod: Pod, cause: Cause, message: str) -> None:
            if cause.code == CauseCode.QUOTA and pod.shape.workload in updates:
                self.refused_surge.setdefault(pod.shape.workload, message)

        world.ledger.on_wait.append(note_refusal)
        made = self._submit([*documents, *updates.values()], timeline.rows)
        owned = self._workload_of_pods(made, prepared)
        self.replaced = list(updates)
        find = world.controllers.owners.find
        owners = {title: find(*key_of(document)) for title, document in updates.items()}
        self.replicas = {t: each.scale for t, each in owners.items() if each and each.scale}
        if updates:
            owned |= self._rolled_out(updates)
        world.ledger.on_wait.remove(note_refusal)
        self.titles = {pod: workload.title for pod, workload in owned.items()}
        of_rows = self._pods_of_rows(made, owned) if timeline.rows else []
        self.titles |= {pod: pod.shape.workload for pod in of_rows}
        if not (self.titles or updates):
            where = given[0].source if given else "the workloads"
            hints = "".join(f"; {text}" for text in world.ledger.warnings.placed()[-1:] if given)
            raise InputError(f"{where}: there are no pods to fit{hints}")
        # A node has one pod of a DaemonSet, however many copies there are of the rest.
        self.copied = [p for p in self.titles if p not in owned or owned[p].key[0] != "DaemonSet"]
        self.copied = self._as_wanted(self.copied)
        queued = {
            workload.key for pod, workload in owned.items() if pod.admission_request or pod.gated
        }
        resubmitted = {
            workload.key: workload
            for workload in prepared
            if workload.is_job or workload.key in queued
        }
        self._jobs = list(resubmitted.values())
        self._tables = timeline.rows if any(pod.admission_request for pod in of_rows) else []
        self._replicas = [
            pod
            for pod in self.copied
            if (owned[pod].key not in resubmitted if pod in owned else not self._tables)
        ]

    def add(self, number: int) -> list[Pod]:
        """Make one more copy, and give its pods their first try."""
        store = self._cluster.world.store
        pods = [_copy_of(pod, number, store) for pod in self._replicas]
        jobs = [_renamed(workload, f"-copy-{number}") for workload in self._jobs]
        made = self._submit([workload.document for workload in jobs], self._tables)
        owned = self._workload_of_pods(made, jobs)
        return [*pods, *owned, *(self._pods_of_rows(made, owned) if self._tables else ())]

    def _rolled_out(self, updates: dict[str, Document]) -> dict[Pod, PreparedWorkload]:
        """Let the workloads roll out as far as they can, and return the release's pods."""
        cluster = self._cluster
        cluster.roll_out()
        cluster.victims = [pod for pod in cluster.victims if pod.shape.workload not in updates]
        workloads = {
            title: PreparedWorkload(title, key_of(document), None, document, is_job=False)
            for title, document in updates.items()
        }
        pods = [
            pod
            for pod in cluster.world.home.all_pods()
            if pod.shape.workload in workloads and not pod.terminating
        ]
        # A rollout that is stuck has left pods of the old revision running.
        stuck = {
            pod.shape.workload: _revision(pod)
            for pod in sorted(pods, key=attrgetter("uid"))
            if not pod.node
        }
        return {
            pod: workloads[pod.shape.workload]
            for pod in pods
            if stuck.get(pod.shape.workload) in (None, _revision(pod))
        }

    def _as_wanted(self, pods: list[Pod]) -> list[Pod]:
        """Give each replaced workload as many pods as it has replicas, however far it got."""
        of_title: dict[str, list[Pod]] = defaultdict(list)
        for pod in pods:
            of_title[pod.shape.workload].append(pod)
        wanted = [pod for pod in pods if pod.shape.workload not in self.replicas]
        for title, count in self.replicas.items():
            wanted += islice(cycle(of_title[title]), count)
        return wanted

    def _submit(self, documents: list[Document], tables: list[PodRows]) -> list[Pod]:
        """Apply documents and rows, and return the new pods, with those that await admission."""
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
            RowArrivals(world.store, at_once, world.controllers.watchdog.progress)
        cluster.schedule()
        watch.stop()
        if len(world.ledger.pod_names) > first + len(made):
            made += [pod for pod in cluster.uncreated_pods() if pod.uid >= first]
        return made

    def _pods_of_rows(self, made: list[Pod], owned: dict[Pod, PreparedWorkload]) -> list[Pod]:
        """Pick out the pods of the tables, and not those that replace a preemption's victims."""
        names = {template.workload for rows in self._rows for template in rows.templates}
        return [p for p in made if p not in owned and p.shape.workload in names]

    def _workload_of_pods(
        self, made: list[Pod], prepared: list[PreparedWorkload]
    ) -> dict[Pod, PreparedWorkload]:
        """Match new pods to their workloads. Raise InputError if a workload made too few."""
        by_name = {
            f"{workload.key[0].lower()}/{workload.key[1]}/{workload.key[2]}": workload
            for workload in prepared
        }
        owned = {pod: by_name[name] for pod in made if (name := _owner_name(pod)) in by_name}
        sizes, ledger = (
            Counter(workload.key for workload in owned.values()),
            self._cluster.world.ledger,
        )
        for workload in prepared:
            size, wanted = sizes[workload.key], workload.pods
            if wanted is not None and size < wanted:
                problem = f"makes {size:,} of its {counted(wanted, 'pod')}"
            elif workload.is_job and wanted is None and not size:
                problem = "none of its pods can be made here"
            else:
                if not size:
                    ledger.warn(
                        "makes no pods here, so the answer does not cover it", workload.title
                    )
                continue
            hints = [text for text in ledger.warnings.lines() if workload.key[2] in text]
            raise InputError("; ".join([f"{workload.title}: {problem}", *hints[-1:]]))
        return owned


def _revision(pod: Pod) -> list[str]:
    return [value for key, value in sorted(pod.labels.items()) if key.endswith("-hash")]


def _renamed(workload: PreparedWorkload, suffix: str) -> PreparedWorkload:
    meta: dict[str, Any] = {"name": (name := workload.key[2] + suffix)}
    if group := section(workload.document.data, "metadata", "labels").get(POD_GROUP_NAME):
        meta["labels"] = {POD_GROUP_NAME: f"{group}{suffix}"}
    document = patched(workload.document, {"metadata": meta})
    return dataclasses.replace(workload, key=(*workload.key[:2], name), document=document)


def _owner_name(pod: Pod) -> str:
    return pod.shape.workload if pod.shape.template.owner else f"pod/{pod.key}"


def _copy_of(pod: Pod, number: int, store: Store) -> Pod:
    """Create one more replica. Its labels and owner are the same, so spread rules count it."""
    name = store.free_name(pod.namespace, f"{pod.name}-copy-{number}")
    replica = Pod(name, _with_own_claims(pod.shape, name, store))
    replica.resubmits = True  # This hides it from its owner, who would delete it as one too many.
    store.create(replica)
    return replica


def _with_own_claims(shape: Shape, pod: str, store: Store) -> Shape:
    """Give the copy of a StatefulSet's pod volume claims of its own."""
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

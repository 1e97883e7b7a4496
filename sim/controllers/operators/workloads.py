"""Runs the objects of operators that keep replicas, and ties them to what a dump has of them."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from sim.controllers.operators.revisions import RevisionController
from sim.controllers.workloads.owners import Identity, Owners
from sim.controllers.workloads.replica_set import ReplicaSetController
from sim.controllers.workloads.revisions import predates
from sim.engine.clock import INPUT
from sim.objects.decoding import Labels, decode
from sim.objects.errors import Assumption, InputError, Stuck
from sim.objects.kinds.operators.cursor import with_changes
from sim.objects.kinds.operators.replicated import (
    BUILT_IN,
    RESTARTED,
    BuiltIn,
    OperatorWorkload,
    raw_template,
)
from sim.objects.kinds.workloads import (
    Deployment,
    ReplicaSet,
    ReplicationController,
    RevisionStatus,
    StatefulSet,
    StatefulSetSpec,
)
from sim.objects.meta import KubeObject, OwnerReference
from sim.objects.pods.pod import Pod
from sim.objects.pods.revision import revision
from sim.objects.pods.shape import Shape
from sim.objects.pods.templates import PodManifest

_SET_KINDS = (ReplicaSet, ReplicationController)


def _identity(source: OperatorWorkload) -> Identity:
    return f"{source.kind}.{source.group}", source.namespace, source.name


@dataclass
class _Existing:
    """What the store had of an operator's object before that was first run."""

    workloads: list[BuiltIn] = field(default_factory=list)
    sets: list[ReplicaSetController] = field(default_factory=list)
    pods: list[Pod] = field(default_factory=list)  # No built-in workload looks after these.


@dataclass
class _Run:
    """The built-in workloads that an operator's object stands for."""

    # Each is as the object last described it, by the name that it has in the store.
    described: dict[str, BuiltIn | None] = field(default_factory=dict)
    alias: str = ""  # The object's only workload has this name in a dump.
    controller: RevisionController | None = None


class OperatorWorkloads:
    """The controller that keeps the built-in workloads of each operator's object up to date.

    A workload that a dump has already stays as the real operator made it, and gets only the
    changes that are made to the object afterwards.
    """

    def __init__(self, owners: Owners) -> None:
        self._owners, self._store = owners, owners.store
        self._objects: dict[Identity, OperatorWorkload] = {}
        self._runs: dict[Identity, _Run] = {}
        self._due: dict[Identity, None] = {}
        self._users_of_template: defaultdict[str, dict[Identity, None]] = defaultdict(dict)
        self._store.watch([KubeObject], self._changed)

    def _changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        source = new or old
        if isinstance(source, OperatorWorkload):
            identity = _identity(source)
            if new:
                self._objects[identity] = source
                self._enqueue(identity)
            else:
                self._objects.pop(identity, None)
                self._delete(source, self._runs.pop(identity, _Run()))
        elif self._users_of_template and isinstance(new, Deployment):
            for identity in self._users_of_template.get(new.key, ()):
                self._enqueue(identity)

    def _enqueue(self, identity: Identity) -> None:
        # This turn comes before the other controllers can act on what a dump's objects own.
        if not self._due:
            self._store.clock.at(self._store.clock.now, INPUT, self._work)
        self._due[identity] = None

    def _work(self, _: None) -> None:
        due, self._due = [each for each in self._due if each in self._objects], {}
        existing = self._existing() if any(each not in self._runs for each in due) else {}
        for identity in due:
            source = self._objects[identity]
            if key := source.template_source:
                self._users_of_template[key][identity] = None
            for path in source.unmodelled:
                text = Assumption(
                    f"{path} is not modelled: its pods are made as if it were not set, so their"
                    " number or size may differ"
                )
                self._store.ledger.warn(text, f"{source.kind} {source.key}")
            try:
                wanted = source.workloads(self._template_of)
                if not wanted:
                    raise InputError(f"spec.workloadRef: there is no Deployment {key}")
                if identity not in self._runs:
                    found = existing.get((source.kind, *identity[1:]), _Existing())
                    self._runs[identity] = self._start(source, wanted, found)
                self._sync(source, wanted, self._runs[identity])
            except InputError as error:
                self._store.ledger.warn(
                    Stuck(f"{source.kind} {source.key} cannot make pods: {error}")
                )

    def _template_of(self, key: str) -> Any:
        deployment = self._store.all(Deployment).get(key)
        return deployment and raw_template(deployment.spec.template)

    def _existing(self) -> dict[Identity, _Existing]:
        """Index workloads, sets and pods by the bare kind, namespace and name of their owner."""
        found: defaultdict[Identity, _Existing] = defaultdict(_Existing)
        for kind in (*BUILT_IN.values(), *_SET_KINDS):
            each: Any
            for each in self._store.all(kind).values():
                if owner := each.metadata.controller:
                    entry = found[owner.kind, each.namespace, owner.name]
                    controller = self._owners.find(kind.__name__, each.namespace, each.name)
                    if isinstance(controller, ReplicaSetController):
                        entry.sets.append(controller)
                    elif controller:
                        entry.workloads.append(each)
        labels = {s.revision_label: s.kind for s in self._objects.values() if s.revision_label}
        for (owner_kind, namespace, name), owned in self._owners.pods_by_owner.items():
            if owned.controller or not (pods := [*owned.active, *owned.terminating]):
                continue
            if owner_kind in ("ReplicaSet", "ReplicationController"):
                # The set was not dumped, but its name is its owner's with the revision after it.
                for label in labels.keys() & pods[0].labels.keys():
                    found[labels[label], namespace, name.rpartition("-")[0]].pods += pods
            else:
                found[owner_kind.partition(".")[0], namespace, name].pods += pods
        return found

    def _start(self, source: OperatorWorkload, wanted: list[BuiltIn], found: _Existing) -> _Run:
        """Take over what exists, as it was before any patch to the object."""
        dumped = source.as_dumped
        before = {each.name: each for each in dumped.workloads(self._template_of)} if dumped else {}
        first, stored = wanted[0], self._store.all(type(wanted[0]))
        own = [each.name for each in found.workloads if type(each) is type(first)]
        if len(own) == len(wanted) == 1:
            return _Run({own[0]: before.get(first.name)}, alias=own[0])
        if isinstance(first, Deployment):
            earlier = before.get(first.name)
            if isinstance(earlier, Deployment) and not source.template_source:
                start = earlier
            else:
                start = _with_other_revision(first) if _is_outdated(first, found) else first
            return _Run(controller=self._start_revisions(source, start, found))
        for pod in found.pods:
            self._give(pod, OwnerReference(type(first).__name__, first.name, controller=True))
        names = [*own, *(each.name for each in wanted if each.key in stored)]
        return _Run({name: before.get(name) for name in names})

    def _start_revisions(
        self, source: OperatorWorkload, deployment: Deployment, found: _Existing
    ) -> RevisionController:
        controller = RevisionController(self._owners, source, deployment)
        if found.sets:
            # The operator adds to the template of a set, so no hash can tell which one is current.
            _newest(found.sets, source).revision = controller.revision
            if source.status.get("pauseConditions") or source.status.get("abort"):
                controller.held_revision = controller.revision
        for each in found.sets:
            controller.adopt(each)
            for pod in list(each.pods.active):
                self._give(pod, pod.shape.template.owner, controller.title)
        if found.pods:
            current = controller.current_set()
            for pod in found.pods:
                owner = OwnerReference(current.kind, current.name, controller=True)
                self._give(pod, owner, controller.title)
            current.replicas = max(current.replicas, len(current.pods.active))
        return controller

    def _give(self, pod: Pod, owner: OwnerReference | None, workload: str = "") -> None:
        """Make a pod that exists one of a built-in workload's."""
        pod.resubmits = False
        template = dataclasses.replace(pod.shape.template, owner=owner, workload=workload)
        self._store.reshape(pod, Shape(template, pod.spec))

    def _sync(self, source: OperatorWorkload, wanted: list[BuiltIn], run: _Run) -> None:
        store, kind = self._store, type(wanted[0])
        if run.controller and isinstance(wanted[0], Deployment):
            run.controller.follow(source, wanted[0])
            self._scale_down_template_source(source)
            return
        by_name = {run.alias or each.name: each for each in wanted}
        for name in [name for name in run.described if name not in by_name]:
            store.remove(kind, f"{source.namespace}/{name}")
        for name, after in by_name.items():
            if actual := store.all(kind).get(f"{source.namespace}/{name}"):
                store.put(_changed(actual, run.described.get(name), after))
            else:
                store.put(_with_dumped_status(after, source))
        run.described = dict(by_name)

    def _scale_down_template_source(self, source: OperatorWorkload) -> None:
        deployment = self._store.all(Deployment).get(source.template_source or "")
        if deployment and source.root.at("spec.workloadRef.scaleDown").data not in (None, "never"):
            self._store.put(replace(deployment, spec=replace(deployment.spec, replicas=0)))

    def _delete(self, source: OperatorWorkload, run: _Run) -> None:
        if run.controller:
            run.controller.delete()
        for name in run.described:
            self._store.remove(BUILT_IN[source.rule.like], f"{source.namespace}/{name}")


def _newest(sets: list[ReplicaSetController], source: OperatorWorkload) -> ReplicaSetController:
    """Return the set that the operator's object is rolling out, or has rolled out."""
    named = source.status.get("currentPodHash", "")

    def rank(each: ReplicaSetController) -> tuple[bool, bool, int]:
        label = each.object.spec.template.metadata.labels.get(source.revision_label)
        return label == named, each.replicas > 0, each.object.metadata.creation_timestamp or 0

    return max(sets, key=rank)


def _is_outdated(wanted: Deployment, found: _Existing) -> bool:
    """Compare what exists with the template, for want of the template that it was made from."""
    template = wanted.spec.template
    if running := [each for each in found.sets if each.replicas]:
        return all(_containers(s.object.spec.template) != _containers(template) for s in running)
    if not found.pods:
        return False
    owner = StatefulSet(StatefulSetSpec(template=template), metadata=wanted.metadata)
    pod = found.pods[0]
    spec = decode(template.spec, type(pod.spec), "")
    return predates(pod, owner, dataclasses.replace(pod.shape.template, spec=spec))


def _containers(template: PodManifest) -> str:
    return revision(PodManifest(spec={"containers": template.spec.get("containers")}))


def _with_other_revision(deployment: Deployment) -> Deployment:
    template = deployment.spec.template
    meta = replace(template.metadata, annotations=Labels({RESTARTED: "before the run"}))
    spec = replace(deployment.spec, template=replace(template, metadata=meta))
    return replace(deployment, spec=spec)


def _with_dumped_status(workload: BuiltIn, source: OperatorWorkload) -> BuiltIn:
    """Give a new workload what it needs to tell whether a dump's pods are up to date."""
    dumped = source.as_dumped
    if isinstance(workload, Deployment) or not dumped:
        return workload
    templates = {each.name: each.spec.template for each in dumped.workloads()}
    update_revision = str(source.status.get("updateRevision") or "")
    return replace(workload, status=RevisionStatus(update_revision, templates.get(workload.name)))


def _changed(actual: BuiltIn, before: BuiltIn | None, after: BuiltIn) -> BuiltIn:
    """Make the changes from `before` to `after` in a workload that exists."""
    if before is None:  # A dumped object's pods are taken to be what it describes.
        template = after.spec.template if after.metadata.dumped else PodManifest()
        before = replace(actual, spec=replace(actual.spec, template=template))
        names: tuple[str, ...] = ("replicas",)
    else:
        names = after.spec.__struct_fields__
    changes = {n: new for n in names if (new := getattr(after.spec, n)) != getattr(before.spec, n)}
    raw = with_changes(*(raw_template(each.spec.template) for each in (actual, before, after)))
    if raw != raw_template(actual.spec.template):
        changes["template"] = decode(raw, PodManifest, "")
    else:
        changes.pop("template", None)
    return replace(actual, spec=replace(actual.spec, **changes))

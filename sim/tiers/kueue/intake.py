"""Which jobs Kueue manages, and what it reads from them."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from sim.engine.api.admission_hook import AdmissionRequest, Answer
from sim.engine.api.store import Store
from sim.objects.decoding import suggestion
from sim.objects.kinds.frameworks import KUEUE, MIN_PARALLELISM, FrameworkJob, KueueWorkload
from sim.objects.kinds.policy import PriorityClass
from sim.objects.kinds.workloads import CronJob
from sim.objects.meta import QUEUE, Find, KubeObject
from sim.tiers.kueue.kinds import PRIORITY_CLASS, TIME_LIMIT, WorkloadPriorityClass
from sim.tiers.kueue.objects import Objects, namespace_labels, policy_in
from sim.tiers.kueue.quota import Queue
from sim.tiers.kueue.workload import Workload

DEFAULT_QUEUE, POD_GROUP = "default", "PodGroup"
_MOST_POD_SETS = 18
_TOPOLOGY = f"{KUEUE}/podset-"


def check(job: KubeObject, find: Find) -> None:
    """What Kueue's webhooks refuse."""
    if not isinstance(job, FrameworkJob) or job.metadata.dumped:
        return
    if job.kind != "Workload":
        policy, labels = policy_in(find), namespace_labels(job.namespace, find)
        queued = QUEUE in job.metadata.labels or policy.manages_unlabelled
        if not (queued and policy.lists(job.group, job.kind) and policy.namespaces.matches(labels)):
            return
    if job.kind == "RayJob" and job.spec.get("shutdownAfterJobFinishes") is not True:
        raise ValueError("spec.shutdownAfterJobFinishes: must be true in a job that Kueue manages")
    if len(job.parts()) > _MOST_POD_SETS:
        raise ValueError(f"spec: has more than the {_MOST_POD_SETS} podSets that Kueue takes")


def _misplaced(admission_request: AdmissionRequest, takes_pods: bool) -> str:
    """Of a job without the queue's label."""
    on_pods = admission_request.source and any(
        QUEUE in each.shape.labels for each in admission_request.pod_sets
    )
    if (on_pods and not takes_pods) or QUEUE in admission_request.meta.annotations:
        return f"{QUEUE} must be among the labels in the job's own metadata"
    return ""


class Intake:
    def __init__(self, store: Store, objects: Objects) -> None:
        self._store, self._objects = store, objects
        self._warn = store.ledger.warn
        self._dumped: defaultdict[str, list[Any]] = defaultdict(list)  # by the key of the job
        store.watch([KueueWorkload], self._workload_changed)

    def _workload_changed(self, old: Any, new: Any) -> None:
        if new and not old and not new.over:
            self._dumped[f"{POD_GROUP}/{new.key}"].append(new)
            for owner in new.metadata.owner_references:
                self._dumped[f"{owner.kind}/{new.namespace}/{owner.name}"].append(new)

    def dumped_workload(self, admission_request: AdmissionRequest) -> Any:
        """The Workload object that the input has for this job."""
        if isinstance(admission_request.source, KueueWorkload):
            return admission_request.source
        found = self._dumped.get(self._owner_key(admission_request), [])
        own = [
            each
            for each in found
            if f"-{admission_request.meta.name}-{admission_request.part}-" in each.name
        ]
        if chosen := next(iter(own or found), None):
            found.remove(chosen)
        return chosen

    @staticmethod
    def _owner_key(admission_request: AdmissionRequest) -> str:
        of_pod = admission_request.kind == "Deployment"
        return (
            f"Pod/{admission_request.meta.namespace}/{admission_request.part}"
            if of_pod
            else admission_request.key
        )

    def verdict(self, admission_request: AdmissionRequest) -> tuple[Answer, str]:
        """With the reason, if it names a queue in vain."""
        if isinstance(admission_request.source, KueueWorkload) or self._dumped.get(
            self._owner_key(admission_request)
        ):
            return Answer.QUEUED, ""
        if admission_request.meta.owner_references and self._has_queued_owner(admission_request):
            return Answer.COVERED, ""
        objects, meta = self._objects, admission_request.meta
        policy, namespace, named = (
            objects.policy,
            meta.namespace or "default",
            meta.labels.get(QUEUE),
        )
        if not named and (
            meta.dumped or admission_request.running
        ):  # Kueue has seen it, and let it be
            return Answer.FREE, ""
        if not (named or policy.manages_unlabelled or self._has_default(namespace)):
            return Answer.FREE, _misplaced(admission_request, "Pod" in policy.kinds)
        kind = "Pod" if admission_request.kind == POD_GROUP else admission_request.kind
        if not policy.lists(
            admission_request.source.group if admission_request.source else "", kind
        ):
            why = f"its framework ({kind}) is not in Kueue's integrations"
        elif not objects.manages(namespace):
            why = f"Kueue does not manage its namespace ({policy.namespace_rule})"
        else:
            return Answer.QUEUED, ""
        return Answer.FREE, why if named else ""

    def _has_default(self, namespace: str) -> bool:
        return f"{namespace}/{DEFAULT_QUEUE}" in self._objects.local

    def _has_queued_owner(self, admission_request: AdmissionRequest) -> bool:
        owner, policy = admission_request.meta.controller, self._objects.policy
        for kind in self._store.kinds() if owner else ():
            assert owner is not None
            if issubclass(kind, FrameworkJob) and kind.__name__ == owner.kind:
                found = self._store.all(kind).get(
                    f"{admission_request.meta.namespace}/{owner.name}"
                )
                # The operator names a resource where Kueue expects a kind, so only rules help.
                known = kind.rules or (kind.group, owner.kind) in policy.external_kinds
                if found and known and policy.lists(kind.group, owner.kind):
                    return QUEUE in found.metadata.labels or policy.manages_unlabelled
        return False

    def copied_labels(self, admission_request: AdmissionRequest) -> dict[str, str]:
        labels, keys = admission_request.meta.labels, self._objects.policy.labels_to_copy
        if admission_request.kind == "StatefulSet":
            return {}
        return {key: labels[key] for key in keys if key in labels}

    def note_unmodelled(self, admission_request: AdmissionRequest) -> None:
        for each in admission_request.pod_sets:
            if any(key.startswith(_TOPOLOGY) for key in each.shape.template.annotations):
                self._warn("topology-aware scheduling is not modelled", admission_request.key)
            if each.least and each.least > each.size:
                self._warn(
                    "its least count of pods is above its count, and is ignored",
                    admission_request.key,
                )
            if each.shape.spec.resource_claims:
                self._warn(
                    "devices that are claimed do not count against quota", admission_request.key
                )
        labels, annotations = admission_request.meta.labels, admission_request.meta.annotations
        if f"{KUEUE}/prebuilt-workload-name" in labels and not admission_request.meta.dumped:
            self._warn(
                "a prebuilt Workload is not used: the job gets its own", admission_request.key
            )
        for key, given in ((TIME_LIMIT, labels), (MIN_PARALLELISM, annotations)):
            if key in given and not (given[key].isdecimal() and given[key].strip("0")):
                self._warn(
                    f"{key} is ignored: Kueue takes only a whole number above 0",
                    admission_request.key,
                )
        if f"{KUEUE}/elastic-job" in admission_request.meta.annotations:
            self._warn(
                "elastic jobs are not modelled: a resized job queues again", admission_request.key
            )

    def note_cron_job(self, cron_job: CronJob) -> None:
        of_jobs = cron_job.spec.job_template.metadata.labels
        if QUEUE in cron_job.metadata.labels and QUEUE not in of_jobs:
            text = f"its Jobs name no queue: {QUEUE} must be in its jobTemplate's metadata"
            self._warn(text, f"CronJob/{cron_job.key}")

    def read(self, workload: Workload) -> None:
        """Its LocalQueue and its priority."""
        if not (workload.admitted and workload.local_queue):
            workload.local_queue = self._local_queue(workload)
            workload.namespace, _, workload.record.queue = workload.local_queue.partition("/")
        priority = self._priority(workload)
        workload.classless = priority is None
        if (priority := priority or 0) != workload.priority:
            held = workload.admitted and workload.queue
            if held:
                held.hold(workload, -1)
            workload.priority = workload.record.priority = priority
            if held:
                held.hold(workload, 1)
        workload.alike = None

    def find_queue(self, workload: Workload) -> Queue | None:
        local = self._objects.local.get(workload.local_queue)
        queue = workload.queue = self._objects.queues.get(local.spec.cluster_queue if local else "")
        workload.record.cluster_queue = self._store.ledger.qualified(queue.name) if queue else ""
        return queue

    def _local_queue(self, workload: Workload) -> str:
        """The key of its LocalQueue, which need not exist."""
        admission_request, namespace = (
            workload.admission_request,
            workload.admission_request.meta.namespace or "default",
        )
        name = admission_request.meta.labels.get(QUEUE, "")
        if isinstance(admission_request.source, KueueWorkload):
            name = str(admission_request.source.spec.get("queueName") or "")
        elif not name and self._has_default(namespace):
            name = DEFAULT_QUEUE
        key, local = f"{namespace}/{name}", self._objects.local
        if admission_request.is_row and namespace == "default" and key not in local:
            # A table often has a column for the queue and none for the namespace.
            alike = [each.key for each in local.values() if each.name == name]
            return alike[0] if len(alike) == 1 else key
        return key

    def no_queue(self, key: str) -> str:
        """Why a job with this LocalQueue is in no ClusterQueue."""
        local = self._objects.local
        if key.endswith("/"):
            return "it names no queue"
        if key not in local and (name := key.partition("/")[2]) in self._objects.queues:
            return f"there is no LocalQueue {key}: {name} is a ClusterQueue, which needs one"
        if key not in local:
            return f"there is no LocalQueue {key}{suggestion(key, local)}"
        name = local[key].spec.cluster_queue
        return f"there is no ClusterQueue {name}{suggestion(name, self._objects.queues)}"

    def _priority(self, workload: Workload) -> int | None:
        """None while its WorkloadPriorityClass is missing."""
        admission_request, find = workload.admission_request, self._objects.find
        spec = workload.dumped.spec if workload.dumped else {}
        if type(spec.get("priority")) is int:
            return int(spec["priority"])
        if workload.dumped:
            top = workload.dumped.root
            name = str(top.at("spec.priorityClassRef.name").data or spec.get("priorityClassName"))
            if found := find(WorkloadPriorityClass, name) or find(PriorityClass, name):
                return int(found.value)
        if name := admission_request.meta.labels.get(PRIORITY_CLASS, ""):
            found = find(WorkloadPriorityClass, name)
            return found.value if found else None
        if isinstance(admission_request.source, FrameworkJob):
            own = admission_request.source.root.at(
                "spec.runPolicy.schedulingPolicy.priorityClass"
            ).data
            if own:
                return self._store.admission.priority_of(str(own))
        shapes = [each.shape for each in admission_request.pod_sets]
        shapes = [each for each in shapes if each.spec.priority_class_name] or shapes
        return shapes[0].priority if shapes else self._store.admission.priority_of("")

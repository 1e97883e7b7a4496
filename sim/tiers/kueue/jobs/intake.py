"""Which jobs Kueue manages, and the queue, priority and labels that it reads from them.

Kueue does this in `pkg/controller/jobframework/reconciler.go`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sim.engine.api.admission_hook import Answer
from sim.engine.api.job_sets import pod_count
from sim.engine.api.store import Store
from sim.objects.decoding import Labels, suggestion
from sim.objects.errors import Assumption
from sim.objects.kinds.frameworks import KUEUE, MIN_PARALLELISM, FrameworkJob, KueueWorkload
from sim.objects.kinds.operators.cursor import Cursor
from sim.objects.kinds.policy import PriorityClass
from sim.objects.kinds.workloads import CronJob, Job
from sim.objects.meta import POD_SET_PREFIX, QUEUE, Find, KubeObject
from sim.objects.pods.pod import AdmissionRequest, PodSet
from sim.tiers.kueue.api.kinds import PRIORITY_CLASS, TIME_LIMIT, WorkloadPriorityClass
from sim.tiers.kueue.api.pending_reasons import Obstacle, PendingReason
from sim.tiers.kueue.api.topology_request import (
    IMPLIED,
    TopologyRequests,
    as_annotations,
    grouped,
    read_requests,
)
from sim.tiers.kueue.cache.cache import Cache, namespace_labels, policy_in
from sim.tiers.kueue.cache.state import ClusterQueueState, Requests, Workload
from sim.tiers.kueue.jobs.quota_requests import QuotaRequests, UncountableClaim
from sim.util.memo import Memo

DEFAULT_QUEUE, POD_GROUP = "default", "PodGroup"
_MOST_POD_SETS = 18
_RUN_POLICY_CLASS = "spec.runPolicy.schedulingPolicy.priorityClass"


def check(job: KubeObject, find: Find) -> None:
    """Raise ValueError if Kueue's webhooks would refuse the job."""
    if not isinstance(job, FrameworkJob | Job) or job.metadata.dumped:
        return
    if isinstance(job, Job):
        try:
            read_requests([(job.spec.template.metadata.annotations, pod_count(job))])
        except ValueError as error:
            if _is_managed(job, find):
                raise ValueError(f"spec.template.metadata.annotations: {error}") from None
    elif job.kind == "Workload" or _is_managed(job, find):
        if job.kind == "RayJob" and job.spec.get("shutdownAfterJobFinishes") is not True:
            text = "must be true in a job that Kueue manages"
            raise ValueError(f"spec.shutdownAfterJobFinishes: {text}")
        if len(job.parts()) > _MOST_POD_SETS:
            raise ValueError(f"spec: has more than the {_MOST_POD_SETS} podSets that Kueue takes")
        read_requests(_annotated_counts(job))


def _is_managed(job: KubeObject, find: Find) -> bool:
    policy, labels = policy_in(find), namespace_labels(job.namespace, find)
    queued = QUEUE in job.metadata.labels or policy.manages_unlabelled
    listed = policy.lists(job.group, type(job).__name__)
    return queued and listed and policy.namespaces.matches(labels)


def _annotated_counts(job: FrameworkJob) -> list[tuple[Mapping[str, str], int]]:
    """Return each pod set's annotations and count. A Workload has fields in place of the former."""
    parts = job.parts()
    if job.kind == "Workload":
        given = [each.at("topologyRequest").data for each in job.root.items("spec.podSets")]
        annotations = [as_annotations(each) if isinstance(each, dict) else {} for each in given]
    else:
        given = [Cursor(each.template).at("metadata.annotations").data for each in parts]
        annotations = [Labels.parse(each) if isinstance(each, dict) else {} for each in given]
    return [(each, part.size) for each, part in zip(annotations, parts, strict=True)]


def _misplaced_label(request: AdmissionRequest, takes_pods: bool) -> str:
    """Say so if a job without the queue's label has it on its pods or as an annotation instead."""
    on_pods = request.source and any(QUEUE in each.shape.labels for each in request.pod_sets)
    if (on_pods and not takes_pods) or QUEUE in request.meta.annotations:
        return f"{QUEUE} must be among the labels in the job's own metadata"
    return ""


class Intake:
    """The reader of jobs, which decides whether each is queued and fills in its Workload."""

    def __init__(self, store: Store, cache: Cache, charges: QuotaRequests) -> None:
        self._store, self._cache, self._charges = store, cache, charges
        self._warn = store.ledger.warn
        # These are the input's Workload objects, by the key of their job.
        self._dumped: defaultdict[str, list[FrameworkJob]] = defaultdict(list)
        self._requests: Memo[tuple[ClusterQueueState | None, tuple[PodSet, ...], bool], Requests]
        self._requests = Memo(lambda key: self._read_requests(*key))
        store.watch([KueueWorkload], self._workload_changed)

    def _workload_changed(self, old: FrameworkJob | None, new: FrameworkJob | None) -> None:
        if new and not old and not new.over:
            self._dumped[f"{POD_GROUP}/{new.key}"].append(new)
            for owner in new.metadata.owner_references:
                self._dumped[f"{owner.kind}/{new.namespace}/{owner.name}"].append(new)

    def dumped_workload(self, request: AdmissionRequest) -> FrameworkJob | None:
        """Return the Workload object that the input has for this job. Each is handed out once."""
        if isinstance(request.source, KueueWorkload):
            return request.source
        candidates = self._dumped.get(self._owner_key(request), [])
        by_name = [
            dumped
            for dumped in candidates
            if f"-{request.meta.name}-{request.part}-" in dumped.name
        ]
        if chosen := next(iter(by_name or candidates), None):
            candidates.remove(chosen)
        return chosen

    @staticmethod
    def _owner_key(request: AdmissionRequest) -> str:
        """Return the key of the object that would own the job's Workload in a real cluster."""
        of_pod = request.kind == "Deployment"
        return f"Pod/{request.meta.namespace}/{request.part}" if of_pod else request.key

    def classify(self, request: AdmissionRequest) -> tuple[Answer, str]:
        """Return whether the job is queued, and the reason if it names a queue and yet is not."""
        if isinstance(request.source, KueueWorkload) or self._dumped.get(self._owner_key(request)):
            return Answer.QUEUED, ""
        if request.meta.owner_references and self._has_queued_owner(request):
            return Answer.COVERED, ""
        cache, meta = self._cache, request.meta
        policy, namespace = cache.policy, meta.namespace or "default"
        queue_name = meta.labels.get(QUEUE)
        if not queue_name and (meta.dumped or request.running):
            # The real Kueue has seen the job, and left it alone.
            return Answer.FREE, ""
        if not (queue_name or policy.manages_unlabelled or self._has_default_queue(namespace)):
            return Answer.FREE, _misplaced_label(request, "Pod" in policy.kinds)
        kind = "Pod" if request.kind == POD_GROUP else request.kind
        if not policy.lists(request.source.group if request.source else "", kind):
            why = f"its framework ({kind}) is not in Kueue's integrations"
        elif not cache.manages(namespace):
            why = f"Kueue does not manage its namespace ({policy.namespace_rule})"
        else:
            return Answer.QUEUED, ""
        return Answer.FREE, why if queue_name else ""

    def _has_default_queue(self, namespace: str) -> bool:
        return f"{namespace}/{DEFAULT_QUEUE}" in self._cache.local_queues

    def _has_queued_owner(self, request: AdmissionRequest) -> bool:
        owner, policy = request.meta.controller, self._cache.policy
        if owner is None:
            return False
        for kind in self._store.kinds():
            if issubclass(kind, FrameworkJob) and kind.__name__ == owner.kind:
                owner_job = self._store.all(kind).get(f"{request.meta.namespace}/{owner.name}")
                # The OpenShift operator lists a resource where Kueue expects a kind. An owner that
                # it lists is therefore recognised only if its kind has rules.
                known = kind.rules or (kind.group, owner.kind) in policy.external_kinds
                if owner_job and known and policy.lists(kind.group, owner.kind):
                    return QUEUE in owner_job.metadata.labels or policy.manages_unlabelled
        return False

    def copied_labels(self, request: AdmissionRequest) -> dict[str, str]:
        """Return the job's labels that `labelKeysToCopy` puts on its Workload."""
        labels, keys = request.meta.labels, self._cache.policy.labels_to_copy
        if request.kind == "StatefulSet":
            return {}
        return {key: labels[key] for key in keys if key in labels}

    def warn_of_unmodelled(self, request: AdmissionRequest) -> None:
        for pod_set in request.pod_sets:
            if pod_set.least and pod_set.least > pod_set.size:
                self._warn(
                    "its least count of pods is above its count, and is ignored", request.key
                )
        labels, annotations = request.meta.labels, request.meta.annotations
        if any(key.startswith(POD_SET_PREFIX) for key in annotations) and request.source:
            text = f"an annotation {POD_SET_PREFIX}* is ignored here: it belongs on a pod template"
            self._warn(text, request.key)
        if f"{KUEUE}/prebuilt-workload-name" in labels and not request.meta.dumped:
            self._warn(
                Assumption("a prebuilt Workload is not used: the job gets its own"), request.key
            )
        for key, given in ((TIME_LIMIT, labels), (MIN_PARALLELISM, annotations)):
            if key in given and not (given[key].isdecimal() and given[key].strip("0")):
                self._warn(
                    f"{key} is ignored: Kueue takes only a whole number above 0", request.key
                )
        if f"{KUEUE}/elastic-job" in request.meta.annotations:
            self._warn(
                Assumption(
                    "elastic jobs are not modelled: a resized job queues again, so it waits too"
                    " long"
                ),
                request.key,
            )

    def warn_of_cron_job(self, cron_job: CronJob) -> None:
        """Warn of a CronJob that has the queue's label where its Jobs do not get it."""
        of_jobs = cron_job.spec.job_template.metadata.labels
        if QUEUE in cron_job.metadata.labels and QUEUE not in of_jobs:
            text = f"its Jobs name no queue: {QUEUE} must be in its jobTemplate's metadata"
            self._warn(text, f"CronJob/{cron_job.key}")

    def read(self, workload: Workload) -> None:
        """Set the workload's LocalQueue and priority. An admitted one keeps its LocalQueue."""
        if not (workload.admitted and workload.local_queue):
            workload.local_queue = self._local_queue(workload)
            workload.namespace, _, workload.record.queue = workload.local_queue.partition("/")
        priority = self._priority(workload)
        workload.lacks_priority_class = priority is None
        if (priority := priority or 0) != workload.priority:
            queue = workload.queue if workload.admitted else None
            if queue:
                queue.account(workload, -1)
            workload.priority = workload.record.priority = priority
            if queue:
                queue.account(workload, 1)
        workload.cached_key = None

    def find_queue(self, workload: Workload) -> ClusterQueueState | None:
        """Set and return the ClusterQueue of the workload's LocalQueue, if both exist."""
        local = self._cache.local_queues.get(workload.local_queue)
        queue = workload.queue = self._cache.queues.get(local.spec.cluster_queue if local else "")
        workload.record.cluster_queue = self._store.ledger.qualified(queue.name) if queue else ""
        self.read_requests(workload)
        return queue

    def read_requests(self, workload: Workload) -> None:
        """Set what each pod set asks of quota and of the topology. It can depend on the queue."""
        request, queue, pod_sets = workload.admission_request, workload.queue, workload.pod_sets
        if isinstance(request.source, KueueWorkload):
            workload.requests = self._read_requests(queue, pod_sets, False, request.source)
        else:
            workload.requests = self._requests[queue, tuple(pod_sets), request.is_row]
        workload.cached_key = None

    def forget_requests(self) -> None:
        """Drop the cached requests, because Kueue's objects or the devices may have changed."""
        self._requests.clear()

    def _read_requests(
        self,
        queue: ClusterQueueState | None,
        pod_sets: Sequence[PodSet],
        is_row: bool,
        given: FrameworkJob | None = None,
    ) -> Requests:
        # A table's 0 means that the row asks for none, which must not bring it a flavor.
        per_pod = [self._charges.of(each.shape, keeps_zeros=not is_row) for each in pod_sets]
        annotated = [(each.shape.template.annotations, each.size) for each in pod_sets]
        topology: TopologyRequests = ()
        unreadable = None
        try:
            if given:
                topology = read_requests(_annotated_counts(given))
            elif any(annotations for annotations, _ in annotated):
                topology = read_requests(annotated)
        except ValueError as error:
            unreadable = Obstacle(PendingReason.INVALID_TOPOLOGY, str(error))
        try:
            for pod_set, charge in zip(pod_sets, per_pod, strict=True):
                self._charges.add_claims(pod_set.shape, charge)
        except UncountableClaim as error:
            unreadable = Obstacle(PendingReason.UNCOUNTABLE_CLAIM, str(error))
        if queue and queue.implies_topology:
            topology = tuple([each or IMPLIED for each in topology or [None] * len(pod_sets)])
        if queue and self._cache.policy.resources.ignores_undeclared:
            per_pod = [
                {name: n for name, n in each.items() if name in queue.flavors_of}
                for each in per_pod
            ]
        groups, is_partial = grouped(topology, len(pod_sets)), any(each.least for each in pod_sets)
        return Requests(per_pod, topology, groups, unreadable, is_partial, {})

    def _local_queue(self, workload: Workload) -> str:
        """Return the key of the workload's LocalQueue, which need not exist."""
        request = workload.admission_request
        namespace = request.meta.namespace or "default"
        name = request.meta.labels.get(QUEUE, "")
        if isinstance(request.source, KueueWorkload):
            name = str(request.source.spec.get("queueName") or "")
        elif not name and self._has_default_queue(namespace):
            name = DEFAULT_QUEUE
        key, local = f"{namespace}/{name}", self._cache.local_queues
        if request.is_row and namespace == "default" and key not in local:
            # A table often has a column for the queue and none for the namespace.
            same_name = [each.key for each in local.values() if each.name == name]
            return same_name[0] if len(same_name) == 1 else key
        return key

    def why_no_queue(self, key: str) -> str:
        """Say why a job that names this LocalQueue is in no ClusterQueue."""
        local = self._cache.local_queues
        if key.endswith("/"):
            return "it names no queue"
        if key not in local and (name := key.partition("/")[2]) in self._cache.queues:
            return f"there is no LocalQueue {key}: {name} is a ClusterQueue, which needs one"
        if key not in local:
            return f"there is no LocalQueue {key}{suggestion(key, local)}"
        name = local[key].spec.cluster_queue
        return f"there is no ClusterQueue {name}{suggestion(name, self._cache.queues)}"

    def _priority(self, workload: Workload) -> int | None:
        """Return the workload's priority, or None while its WorkloadPriorityClass is missing."""
        request, find = workload.admission_request, self._cache.find
        spec = workload.dumped.spec if workload.dumped else {}
        if type(spec.get("priority")) is int:
            return int(spec["priority"])
        if workload.dumped:
            root = workload.dumped.root
            name = str(root.at("spec.priorityClassRef.name").data or spec.get("priorityClassName"))
            if priority_class := find(WorkloadPriorityClass, name) or find(PriorityClass, name):
                return priority_class.value
        if name := request.meta.labels.get(PRIORITY_CLASS, ""):
            priority_class = find(WorkloadPriorityClass, name)
            return priority_class.value if priority_class else None
        if isinstance(request.source, FrameworkJob):
            operator_class = request.source.root.at(_RUN_POLICY_CLASS).data
            if operator_class:
                return self._store.admission.priority_of(str(operator_class))
        shapes = [each.shape for each in request.pod_sets]
        shapes = [each for each in shapes if each.spec.priority_class_name] or shapes
        return shapes[0].priority if shapes else self._store.admission.priority_of("")

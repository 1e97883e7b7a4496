"""What would become of a job or a pod, for `explain` and `fit`. Nothing is changed."""

from __future__ import annotations

from collections.abc import Iterable

from sim.engine.api.admission_hook import Answer
from sim.objects.kinds.frameworks import FrameworkJob
from sim.objects.pods.pod import AdmissionRequest, Pod
from sim.objects.values.duration import NEVER
from sim.tiers.kueue import dumps
from sim.tiers.kueue.cache.state import Workload, sizes
from sim.tiers.kueue.jobs.intake import Intake
from sim.tiers.kueue.jobs.workload_pods import WorkloadPods
from sim.tiers.kueue.results.records import JobRecord
from sim.tiers.kueue.scheduler.flavors import assign


def preview_workload(
    request: AdmissionRequest, submitted: Iterable[Workload], intake: Intake, now: int
) -> Workload | None:
    """Return the workload that a request would have, or None if Kueue would not queue it.

    That is the submitted workload of the same job and size, or else a new one in no queue's heap.
    """
    for workload in submitted:
        if workload.admission_request.key == request.key and not workload.admission_request.part:
            if sizes(workload.pod_sets) == sizes(request.pod_sets):
                return workload
            break
    if intake.classify(request)[0] is not Answer.QUEUED:
        return None
    workload = Workload(request, JobRecord(request.key, "", 0, now, {}), (now, NEVER))
    if request.kind == "Workload" and isinstance(request.source, FrameworkJob):
        workload.dumped = request.source
    intake.read(workload)
    intake.find_queue(workload)
    return workload


def preview_pod(
    pod: Pod, workload: Workload, pods: WorkloadPods, strategies: tuple[str, ...]
) -> Pod:
    """Return a copy of a waiting pod with the flavors that its workload is most likely to get."""
    queue = workload.queue
    if queue is None or queue.inactive_reason or pod in workload.live_pods:
        return pod
    waiting = workload.admission_request.waiting.items()
    pod_set = next((index for index, members in waiting if pod in members), 0)
    assignment = assign(workload, queue, strategies)
    likely = (
        assignment.flavors if assignment.possible else dumps.flavors_and_counts(workload, queue)[0]
    )
    copy = Pod(pod.name, pods.with_flavors(pod.shape, (workload.flavors or likely)[pod_set]))
    copy.annotations = pod.annotations
    return copy

"""What would become of a job or a pod, for `explain` and `fit`. Nothing is changed."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sim.engine.api.admission_hook import Answer
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import NEVER
from sim.tiers.kueue import dumps
from sim.tiers.kueue.flavors import assign
from sim.tiers.kueue.pod_jobs import admission_request_of
from sim.tiers.kueue.results.records import JobRecord
from sim.tiers.kueue.workload import Workload, sizes

if TYPE_CHECKING:
    from sim.tiers.kueue.manager import Manager


def workload_of(manager: Manager, pod: Pod) -> Workload | None:
    """For a pod that is not in the cluster, one that is not in any line either."""
    admission_request, now = pod.admission_request, manager.clock.now
    if pod.uid >= 0 or not manager.active:
        return manager.workloads.get(admission_request)
    manager.refresh()
    admission_request = admission_request or admission_request_of(pod)
    known = (
        w
        for t, w in manager.workloads.items()
        if t and t.key == admission_request.key and not t.part
    )
    if (found := next(known, None)) and sizes(found.pod_sets) == sizes(admission_request.pod_sets):
        return found
    if manager.intake.verdict(admission_request)[0] is not Answer.QUEUED:
        return None
    workload = Workload(
        admission_request, JobRecord(admission_request.key, "", 0, now, {}), (now, NEVER)
    )
    workload.dumped = admission_request.source if admission_request.kind == "Workload" else None
    manager.intake.read(workload)
    manager.intake.find_queue(workload)
    return workload


def flavored(manager: Manager, pod: Pod) -> Pod:
    workload = workload_of(manager, pod)
    if not (workload and workload.queue) or pod in workload.live or workload.queue.fault:
        return pod
    waiting = workload.admission_request.waiting.items()
    number = next((number for number, pods in waiting if pod in pods), 0)
    found = assign(workload, workload.queue, manager.objects.policy.strategies)
    flavors = found.flavors if found.possible else dumps.recorded(workload, workload.queue)[0]
    like = Pod(pod.name, manager.pods.flavored(pod.shape, (workload.flavors or flavors)[number]))
    like.annotations = pod.annotations
    return like

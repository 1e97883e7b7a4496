"""The PodGroups that are made for pods that name none.

Volcano's own controller makes one for each owner, as in `controllers/podgroup/`. The operators of
Kubeflow and KubeRay make theirs from their jobs.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from sim.engine.api.job_sets import pod_sets_of
from sim.engine.api.store import Store
from sim.objects.errors import InputError
from sim.objects.kinds.frameworks import FrameworkJob
from sim.objects.kinds.operators.gangs import QUEUE_NAME, GangPolicy, gang_policy
from sim.objects.meta import QUEUE, KubeObject, OwnerReference
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import ResourceList, scale
from sim.tiers.volcano.amounts import Amounts, request_of
from sim.tiers.volcano.kinds import PodGroupSpec
from sim.tiers.volcano.topology.kinds import NetworkTopology

GROUP_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
_RAY_TIER = "volcano.sh/network-topology-highest-tier-allowed"


def find_owner(store: Store, owner: OwnerReference, namespace: str) -> KubeObject | None:
    kinds = (kind for kind in store.kinds() if kind.__name__ == owner.kind)
    found = (store.all(kind).get(f"{namespace}/{owner.name}") for kind in kinds)
    return next(filter(None, found), None)


def queue_of(pod: Pod) -> str:
    return pod.annotations.get(QUEUE_NAME) or pod.labels.get(QUEUE, "")


def min_member_of(store: Store, owner: KubeObject) -> int | None:
    """Read an owner's annotation, if it has one. A Deployment passes its own to its sets."""
    text, above = owner.metadata.annotations.get(GROUP_MIN_MEMBER), owner.metadata.controller
    if above and above.kind == "Deployment" and (top := find_owner(store, above, owner.namespace)):
        text = top.metadata.annotations.get(GROUP_MIN_MEMBER, text)
    if text is None:
        return None
    if text.isdecimal() and len(text) < 10:
        return int(text)
    problem = f"{GROUP_MIN_MEMBER} is not a count, so Volcano takes it to be 1"
    store.ledger.warn(problem, f"{type(owner).__name__} {owner.key}")
    return 1


def operator_group(store: Store, owner: KubeObject | None) -> tuple[str, PodGroupSpec] | None:
    """Return the name and the spec of the group that the owner's operator makes, if any."""
    if isinstance(owner, FrameworkJob) and (policy := gang_policy(owner)):
        with suppress(InputError):  # Such a job gets a warning, and makes no more pods.
            return policy.name, _spec_of(store, owner, policy)
    return None


def _spec_of(store: Store, job: FrameworkJob, policy: GangPolicy) -> PodGroupSpec:
    pod_sets = pod_sets_of(job, store.admission, store.templates)
    sizes = {each.name: policy.least.get(each.name, each.size) for each in pod_sets}
    members = {name: size for name, size in sizes.items() if name != policy.bystander}
    minimum = sum(members.values()) if policy.min_available is None else policy.min_available
    by_priority = sorted(pod_sets, key=lambda each: -each.shape.priority)
    counted = minimum + sizes.get(policy.bystander, 0)
    needed = requests_of(((each.shape, sizes[each.name]) for each in by_priority), counted)
    classes = (each.shape.spec.priority_class_name for each in pod_sets if job.kind == "MPIJob")
    return PodGroupSpec(
        min_member=minimum,
        # The bystander's pod exists from the start here, and must not stand in for a member.
        min_task_member=members if policy.bystander in sizes else {},
        min_resources=needed if policy.min_resources is None else policy.min_resources,
        queue=policy.queue,
        priority_class_name=policy.priority_class or next(filter(None, classes), ""),
        network_topology=(
            NetworkTopology.of(job.metadata.labels, _RAY_TIER)
            or NetworkTopology.of(pod_sets[0].shape.template.annotations)
        ),
    )


def requests_of(pod_sets: Iterable[tuple[Shape, int]], pods: int) -> ResourceList:
    """Add up the requests of the first so many pods of some sets."""
    total = Amounts()
    for shape, size in pod_sets:
        total.add(request_of(shape), min(size, pods))
        pods -= min(size, pods)
    return ResourceList({name: int(amount) * 1000 // scale(name) for name, amount in total.items()})

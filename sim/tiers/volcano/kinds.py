"""Volcano's kinds: PodGroup and Queue."""

from __future__ import annotations

from typing import Annotated, ClassVar

import msgspec

from sim.objects.decoding import LenientStruct
from sim.objects.meta import Count, Find, Int32, KubeObject
from sim.objects.values.quantity import NO_RESOURCES, ResourceList
from sim.tiers.volcano.topology.kinds import NetworkTopology, SubGroupPolicy

DEFAULT_QUEUE, ROOT_QUEUE = "default", "root"
BUILT_IN_QUEUES = (DEFAULT_QUEUE, ROOT_QUEUE)  # These exist without being in the input.
GROUP_NAME = "scheduling.k8s.io/group-name"
_SCHEDULING = "scheduling.volcano.sh"


class Guarantee(LenientStruct, frozen=True):
    resource: ResourceList = NO_RESOURCES


class QueueSpec(LenientStruct, frozen=True):
    weight: Annotated[int, msgspec.Meta(ge=1, le=65535)] = 1
    capability: ResourceList = NO_RESOURCES
    guarantee: Guarantee = Guarantee()
    priority: Int32 = 0
    reclaimable: bool = True
    deserved: ResourceList = NO_RESOURCES
    parent: str = ""


class QueueStatus(LenientStruct, frozen=True):
    state: str = "Open"


class Queue(KubeObject, frozen=True):
    """A share of the cluster, to which PodGroups are submitted."""

    group: ClassVar[str] = _SCHEDULING
    warn_unknown_fields: ClassVar[bool] = True

    spec: QueueSpec = QueueSpec()
    status: QueueStatus = QueueStatus()

    @property
    def open(self) -> bool:
        return self.status.state in ("", "Open")

    def check(self, find: Find) -> None:
        if self.metadata.dumped:
            return
        spec = self.spec
        for name, amount in spec.deserved.items():
            if amount < spec.guarantee.resource.get(name, 0):
                raise ValueError(f"spec.deserved: {name} is less than the guarantee")
            if amount > (spec.capability.get(name) or amount):
                raise ValueError(f"spec.deserved: {name} is more than the capability")
        seen, parent = {self.name}, spec.parent
        while parent not in ("", ROOT_QUEUE):
            if parent in seen:
                raise ValueError(f"spec.parent: the Queue {parent} would be its own ancestor")
            if (above := find(Queue, parent)) is None and parent != DEFAULT_QUEUE:
                raise ValueError(f"spec.parent: there is no Queue {parent}; add it to the input")
            seen.add(parent)
            parent = above.spec.parent if above else ""


class PodGroupSpec(LenientStruct, frozen=True):
    min_member: Count = 1
    min_task_member: dict[str, Count] = {}  # noqa: RUF012 - msgspec copies it
    min_resources: ResourceList | None = None
    queue: str = DEFAULT_QUEUE
    priority_class_name: str = ""
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] = ()


class PodGroupStatus(LenientStruct, frozen=True):
    phase: str = ""


class PodGroup(KubeObject, frozen=True):
    """A set of pods of which at least `minMember` must be placed together."""

    group: ClassVar[str] = _SCHEDULING
    warn_unknown_fields: ClassVar[bool] = True
    namespaced: ClassVar[bool] = True

    spec: PodGroupSpec = PodGroupSpec()
    status: PodGroupStatus = PodGroupStatus()

    def check(self, find: Find) -> None:
        check_queue(self, self.spec.queue, find)


def check_queue(referrer: KubeObject, name: str, find: Find) -> None:
    """Raise ValueError if the queue is missing or closed, unless the object is from a dump."""
    if referrer.metadata.dumped:
        return
    queue = find(Queue, name or DEFAULT_QUEUE)
    if queue is None and name not in ("", DEFAULT_QUEUE):
        raise ValueError(f"spec.queue: there is no Queue {name}; add it to the input")
    if queue and not queue.open:
        raise ValueError(f"spec.queue: the Queue {queue.name} is not open")

"""The pods of each group, and what its PodGroup asks for."""

from __future__ import annotations

from dataclasses import dataclass, field

from sim.engine.api.store import Store
from sim.objects.kinds.pod_group import PodGroup
from sim.objects.pods.pod import Gang, Pod

# A group goes by its PodGroup's key. A row of a table has no PodGroup, and goes by its gang.
GroupKey = str | Gang


def key_of(pod: Pod) -> GroupKey | None:
    if (named := pod.shape.spec.scheduling_group) is None:
        return None
    return f"{pod.namespace}/{named.pod_group_name}" if named.pod_group_name else pod.gang


@dataclass(eq=False)
class Group:
    """A `Group` is the pods that name one PodGroup, with their standing in the queue."""

    store: Store
    key: GroupKey
    pods: dict[Pod, None] = field(default_factory=dict)
    waiting: dict[Pod, None] = field(default_factory=dict)  # These have passed PreEnqueue.
    leader: Pod | None = None  # This pod was last put in the scheduling queue for the group.
    timestamp: int = 0
    failures: int = 0  # This counts the attempts that have failed since the last success.

    @property
    def declared(self) -> PodGroup | None:
        return self.store.all(PodGroup).get(self.key) if isinstance(self.key, str) else None

    @property
    def minimum(self) -> int:
        if isinstance(self.key, Gang):
            return 1 if self.key.complete else self.key.size
        return declared.min_count if (declared := self.declared) else 1

    @property
    def needed(self) -> int:
        """How many of the waiting pods must fit for any of them to be bound."""
        placed = sum([pod.row >= 0 and not pod.terminating for pod in self.pods])
        return max(1, self.minimum - placed)

    @property
    def is_evicted_whole(self) -> bool:
        declared = self.declared
        return declared.is_evicted_whole if declared else isinstance(self.key, Gang)

    def obstacle(self) -> str | None:
        """Say why the group's pods may not be tried at all."""
        if declared := self.declared:
            priority = declared.spec.priority
            if priority is None:
                found = self.store.admission.priority_class(declared.spec.priority_class_name)
                priority = found.value if found else 0
            if any(pod.priority != priority for pod in self.waiting):
                return f"its pods must all have the priority of the PodGroup, which is {priority}"
        elif isinstance(self.key, str):
            return f"there is no PodGroup {self.key}"
        if len(self.waiting) < self.minimum and len(self.waiting) < self.needed:
            return f"its group has fewer than its minimum of {self.minimum:,} pods"
        return None

"""The detector, which pairs each workload on the hub with a policy.

It follows `detector.go`, `policy.go` and `compare.go` in Karmada's `pkg/detector/`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count

from sim.engine.clock import CONTROLLER
from sim.engine.wakeup import Wakeup
from sim.objects.kinds.policy import PriorityClass
from sim.objects.pods.podspec import PodSpec
from sim.tiers.multicluster.hub.hub import Hub, warning_with_names
from sim.tiers.multicluster.hub.objects import HubObject, Key
from sim.tiers.multicluster.karmada.api.policy import (
    ClusterPropagationPolicy,
    Policy,
    PropagationPolicy,
    ResourceSelector,
)
from sim.tiers.multicluster.karmada.binding import ReplicaRequirements
from sim.util.memo import Memo

_NO_PRIORITY = PriorityClass(preemption_policy="Never")

IndexKey = tuple[str, ...]  # It holds a namespace and a kind, and then a name, a label or nothing.
OnBinding = Callable[[HubObject, Policy, ReplicaRequirements], None]


class PolicyIndex:
    """This indexes policies by their selectors, so that a workload is tried against only a few."""

    def __init__(self) -> None:
        self.by_title: dict[str, Policy] = {}
        self._index: defaultdict[IndexKey, dict[str, Policy]] = defaultdict(dict)

    def replace(self, old: Policy | None, new: Policy | None) -> None:
        if old:
            del self.by_title[old.title]
            for selector in old.spec.resource_selectors:
                self._index[_index_key(old, selector)].pop(old.title, None)
        if new:
            self.by_title[new.title] = new
            for selector in new.spec.resource_selectors:
                self._index[_index_key(new, selector)][new.title] = new

    def best(self, workload: HubObject) -> Policy | None:
        """Return the policy that should claim the workload, or None if no policy selects it."""
        _, kind, namespace, name = workload.key
        ranked = [
            (not policy.namespaced, -policy.spec.priority, -specificity, policy.name, policy.title)
            for scope in (namespace, "")
            for detail in ((), (name,), *workload.labels.items())
            for policy in self._index.get((scope, kind, *detail), {}).values()
            if (specificity := rank(policy, workload))
        ]
        return self.by_title[min(ranked)[-1]] if ranked else None


def _index_key(policy: Policy, selector: ResourceSelector) -> IndexKey:
    labels = selector.label_selector.match_labels if selector.label_selector else {}
    detail = (selector.name,) if selector.name else next(iter(labels.items()), ())
    return (policy.namespace if policy.namespaced else selector.namespace, selector.kind, *detail)


def rank(policy: Policy, workload: HubObject) -> int:
    """Return the rank of the policy's best selector for the workload, or 0 if none matches."""
    kind = (workload.api_version, workload.key.kind)
    selectors = [
        selector
        for selector in policy.spec.resource_selectors
        if (selector.api_version, selector.kind) == kind
    ]
    return max((selector.rank(workload.typed) for selector in selectors), default=0)


class Detector:
    """The detector watches workloads and policies, and decides which policy claims which.

    It calls `changed` to make or update a workload's binding, and `deleted` to remove one.
    """

    def __init__(self, hub: Hub, changed: OnBinding, deleted: Callable[[str], None]) -> None:
        self.by_priority = False
        self.policies = PolicyIndex()
        self._hub, self._changed, self._deleted = hub, changed, deleted
        self._serial = count()
        self._arrival: dict[Key, int] = {}  # Workloads are matched in the order of these numbers.
        self._claims: dict[Key, str] = {}  # This holds the title of each workload's policy.
        self._claimed: defaultdict[str, set[Key]] = defaultdict(set)
        self._unclaimed: set[Key] = set()
        self._missing_classes: dict[Key, str] = {}
        self._dirty: set[Key] = set()
        self._new_policy = False
        self._requirements: Memo[tuple[PodSpec, int, int, str], ReplicaRequirements]
        self._requirements = Memo(lambda key: ReplicaRequirements(*key))
        self._wakeup = Wakeup(hub.store.clock, CONTROLLER, self._run, repeats=True)
        hub.on_object.append(self._object_changed)
        hub.store.watch([PropagationPolicy, ClusterPropagationPolicy], self._policy_changed)
        hub.store.watch([PriorityClass], self._class_changed)

    def switch_priority(self, on: bool) -> None:
        """Turn PriorityBasedScheduling on or off, and update every binding's priority."""
        if on != self.by_priority:
            self.by_priority = on
            self._dirty.update(self._claims)
            self._wakeup.request()

    def warnings(self) -> Iterator[str]:
        """Yield the warnings about policies that are given at the end of a run."""
        for name in sorted(set(self._missing_classes.values())):
            yield f"there is no PriorityClass {name}, so Karmada makes no binding that needs it"
        if self._hub.unselected():
            idle = [title for title in self.policies.by_title if not self._claimed.get(title)]
            yield from warning_with_names("no workload is claimed by", idle)
        priorities = (policy.spec.schedule_priority for policy in self.policies.by_title.values())
        if not self.by_priority and any(priorities):
            yield "schedulePriority is ignored: the feature gate PriorityBasedScheduling is off"

    def _object_changed(self, old: HubObject | None, new: HubObject | None) -> None:
        if new and new.typed:
            self._arrival.setdefault(new.key, next(self._serial))
            self._dirty.add(new.key)
            if self.policies.by_title:
                self._wakeup.request()
        elif old and old.typed:
            self._claim(old.key, None)
            self._unclaimed.discard(old.key)
            self._dirty.discard(old.key)
            del self._arrival[old.key]
            self._deleted(str(old.key))

    def _policy_changed(self, old: Policy | None, new: Policy | None) -> None:
        self.policies.replace(old, new)
        if old:
            self._dirty |= self._claimed[old.title]
        if new:
            self._new_policy = True
            for text in new.unmodelled():
                self._hub.store.ledger.warn(text, new.title)
        self._wakeup.request()

    def _class_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        if new and self._missing_classes:
            self._dirty.update(self._missing_classes)
            self._wakeup.request()

    def _run(self) -> None:
        dirty = self._dirty | self._unclaimed if self._new_policy else self._dirty
        self._dirty, self._new_policy = set(), False
        for key in sorted(dirty, key=self._arrival.__getitem__):
            if (workload := self._hub.objects[key]).shapes:
                self._match(workload)
            elif key in self._claims:  # A job that has finished makes no more pods.
                self._deleted(str(key))

    def _match(self, workload: HubObject) -> None:
        """Update the workload's binding. Its policy keeps it for as long as it matches."""
        policy = self.policies.by_title.get(self._claims.get(workload.key, ""))
        if not (policy and rank(policy, workload)):
            policy = self.policies.best(workload)
        self._claim(workload.key, policy)
        if policy and (priority_class := self._class_of(workload, policy)):
            template = workload.shapes[0][0].template
            priority = priority_class.value, priority_class.preemption_policy
            requirements = self._requirements[template.spec, template.gpu_share, *priority]
            self._changed(workload, policy, requirements)

    def _claim(self, key: Key, policy: Policy | None) -> None:
        """Record which policy claims the workload, or with None that no policy does."""
        self._missing_classes.pop(key, None)
        if key in self._claims:
            self._claimed[self._claims.pop(key)].discard(key)
        self._unclaimed.add(key)
        if policy:
            self._claims[key] = policy.title
            self._claimed[policy.title].add(key)
            self._unclaimed.discard(key)

    def _class_of(self, workload: HubObject, policy: Policy) -> PriorityClass | None:
        """Return the binding's priority class, or None if it names one that does not exist."""
        source, admission = policy.spec.schedule_priority, self._hub.store.admission
        if not (source and self.by_priority):
            return _NO_PRIORITY
        name = source.priority_class_name
        if source.priority_class_source == "PodPriorityClass":
            spec = workload.shapes[0][0].template.spec
            if spec.priority is not None:  # Dumps and scenarios can give the number directly.
                preemption_policy = spec.preemption_policy or "PreemptLowerPriority"
                return PriorityClass(value=spec.priority, preemption_policy=preemption_policy)
            name = spec.priority_class_name
        if priority_class := admission.priority_class(name):
            return priority_class
        if not name:
            return _NO_PRIORITY
        self._missing_classes[workload.key] = name
        return None

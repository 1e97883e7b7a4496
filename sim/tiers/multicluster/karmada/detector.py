"""Pairs each workload on the hub with a policy, and keeps its binding up to date."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count

from sim.engine.clock import CONTROLLER
from sim.objects.kinds.policy import PriorityClass
from sim.tiers.multicluster.hub.hub import Hub, naming
from sim.tiers.multicluster.hub.objects import HubObject, Key
from sim.tiers.multicluster.karmada.binding import ReplicaRequirements
from sim.tiers.multicluster.karmada.policy import (
    ClusterPropagationPolicy,
    Policy,
    PropagationPolicy,
    ResourceSelector,
)

_NO_PRIORITY = PriorityClass(preemption_policy="Never")

Slot = tuple[str, ...]
Changed = Callable[[HubObject, Policy, ReplicaRequirements], None]


class Policies:
    """Filed by what they select, so that a workload meets only those that might match it."""

    def __init__(self) -> None:
        self.by_title: dict[str, Policy] = {}
        self._slots: defaultdict[Slot, dict[str, Policy]] = defaultdict(dict)

    def replace(self, old: Policy | None, new: Policy | None) -> None:
        if old:
            del self.by_title[old.title]
            for selector in old.spec.resource_selectors:
                self._slots[_slot(old, selector)].pop(old.title, None)
        if new:
            self.by_title[new.title] = new
            for selector in new.spec.resource_selectors:
                self._slots[_slot(new, selector)][new.title] = new

    def best(self, workload: HubObject) -> Policy | None:
        _, kind, namespace, name = workload.key
        ranked = [
            (not policy.namespaced, -policy.spec.priority, -close, policy.name, policy.title)
            for scope in (namespace, "")
            for detail in ((), (name,), *workload.labels.items())
            for policy in self._slots.get((scope, kind, *detail), {}).values()
            if (close := rank(policy, workload))
        ]
        return self.by_title[min(ranked)[-1]] if ranked else None


def _slot(policy: Policy, selector: ResourceSelector) -> Slot:
    labels = selector.label_selector.match_labels if selector.label_selector else {}
    detail = (selector.name,) if selector.name else next(iter(labels.items()), ())
    return (policy.namespace if policy.namespaced else selector.namespace, selector.kind, *detail)


def rank(policy: Policy, workload: HubObject) -> int:
    """That of its best selector; 0 if none matches."""
    kind = (workload.api_version, workload.key.kind)
    selectors = [s for s in policy.spec.resource_selectors if (s.api_version, s.kind) == kind]
    return max((each.rank(workload.typed) for each in selectors), default=0)


class Detector:
    def __init__(self, hub: Hub, changed: Changed, deleted: Callable[[str], None]) -> None:
        self.by_priority = False
        self.policies = Policies()
        self._hub, self._changed, self._deleted = hub, changed, deleted
        self._serial = count()
        self._arrival: dict[Key, int] = {}
        self._claims: dict[Key, str] = {}
        self._claimed: defaultdict[str, set[Key]] = defaultdict(set)
        self._unclaimed: set[Key] = set()
        self._lacks_class: dict[Key, str] = {}
        self._dirty: set[Key] = set()
        self._new_policy = self._due = False
        hub.on_object.append(self._object_changed)
        hub.store.watch([PropagationPolicy, ClusterPropagationPolicy], self._policy_changed)
        hub.store.watch([PriorityClass], self._class_changed)

    def switch_priority(self, on: bool) -> None:
        if on != self.by_priority:
            self.by_priority = on
            self._dirty.update(self._claims)
            self._wake()

    def problems(self) -> Iterator[str]:
        for name in sorted(set(self._lacks_class.values())):
            yield f"there is no PriorityClass {name}, so Karmada makes no binding that needs it"
        if self._hub.unselected():
            idle = [title for title in self.policies.by_title if not self._claimed.get(title)]
            yield from naming("no workload is claimed by", idle)
        asks = (each.spec.schedule_priority for each in self.policies.by_title.values())
        if not self.by_priority and any(asks):
            yield "schedulePriority is ignored: the feature gate PriorityBasedScheduling is off"

    def _object_changed(self, old: HubObject | None, new: HubObject | None) -> None:
        if new and new.typed:
            self._arrival.setdefault(new.key, next(self._serial))
            self._dirty.add(new.key)
            if self.policies.by_title:
                self._wake()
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
        self._wake()

    def _class_changed(self, old: PriorityClass | None, new: PriorityClass | None) -> None:
        if new and self._lacks_class:
            self._dirty.update(self._lacks_class)
            self._wake()

    def _wake(self) -> None:
        if not self._due:
            self._due, clock = True, self._hub.store.clock
            clock.at(clock.now, CONTROLLER, self._run)

    def _run(self, _: None) -> None:
        dirty = self._dirty | self._unclaimed if self._new_policy else self._dirty
        self._dirty, self._new_policy, self._due = set(), False, False
        for key in sorted(dirty, key=self._arrival.__getitem__):
            if (workload := self._hub.objects[key]).shapes:
                self._match(workload)
            elif key in self._claims:  # a job that has finished
                self._deleted(str(key))

    def _match(self, workload: HubObject) -> None:
        policy = self.policies.by_title.get(self._claims.get(workload.key, ""))
        if not (policy and rank(policy, workload)):
            policy = self.policies.best(workload)
        self._claim(workload.key, policy)
        if policy and (found := self._class_of(workload, policy)):
            template = workload.shapes[0][0].template
            asked = ReplicaRequirements(template, found.value, found.preemption_policy)
            self._changed(workload, policy, asked)

    def _claim(self, key: Key, policy: Policy | None) -> None:
        self._lacks_class.pop(key, None)
        if key in self._claims:
            self._claimed[self._claims.pop(key)].discard(key)
        self._unclaimed.add(key)
        if policy:
            self._claims[key] = policy.title
            self._claimed[policy.title].add(key)
            self._unclaimed.discard(key)

    def _class_of(self, workload: HubObject, policy: Policy) -> PriorityClass | None:
        source, admission = policy.spec.schedule_priority, self._hub.store.admission
        if not (source and self.by_priority):
            return _NO_PRIORITY
        name = source.priority_class_name
        if source.priority_class_source == "PodPriorityClass":
            spec = workload.shapes[0][0].template.spec
            if spec.priority is not None:  # as in a dump, or a scenario's `priority: 10`
                may = spec.preemption_policy or "PreemptLowerPriority"
                return PriorityClass(value=spec.priority, preemption_policy=may)
            name = spec.priority_class_name
        found = admission.priority_class(name)
        if name and not found:
            self._lacks_class[workload.key] = name
        return found or (None if name else _NO_PRIORITY)

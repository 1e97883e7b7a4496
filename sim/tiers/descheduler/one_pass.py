"""What strategies share in one pass: the pods that they may take, their orders, and the limits."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.duration import NEVER
from sim.objects.values.quantity import CPU, MEMORY
from sim.tiers.descheduler.kinds import Args, DeschedulerPolicy
from sim.tiers.descheduler.protections import PREFER_NO_EVICTION, Protections
from sim.tiers.descheduler.view import View


class Pass:
    """One pass of all strategies.

    Most strategies look only at `namespaces`. In any other, nothing has changed since a pass that
    found no pod to evict there. A strategy calls `revisit` if its finding depends on more than the
    nodes' objects and that namespace's pods.
    """

    def __init__(
        self,
        policy: DeschedulerPolicy,
        view: View,
        namespaces: list[str],
        salt: int,
        ages_at: int,
        evict: Callable[[Pod, str], bool],
    ) -> None:
        """`evict` is given a pod and a strategy, and tells whether the budgets allowed it."""
        self.view, self.namespaces = view, namespaces
        self.ages_at = ages_at  # Pods' lifetimes are measured at this time.
        self.unsettled: set[str] = set()
        self.next_due = NEVER  # At this time a pass could find more, even if nothing changes.
        self.wanted: set[str] = set()  # It has tried to evict pods of these workloads.
        self._policy, self._salt, self._evict = policy, salt, evict
        self._total, self._on_node, self._in_namespace = 0, Counter[int](), Counter[str]()
        self._allowed: dict[Shape, list[Pod]] = {}
        self._protections: Protections | None = None

    def begin(self, strategy: str, protections: Protections) -> None:
        """Turn to a strategy, under the protections of its profile."""
        if protections is not self._protections:
            self._allowed = {}
        self._strategy, self._protections = strategy, protections

    def revisit(self, namespace: str, due: int = NEVER) -> None:
        """Have the next pass look at a namespace again. There will be one by `due`."""
        self.unsettled.add(namespace)
        self.next_due = min(self.next_due, due)

    def shapes(self, args: Args) -> Iterator[Shape]:
        """Yield the shapes of `namespaces` that are in a strategy's scope."""
        selector = args.label_selector
        for namespace in filter(args.namespaces.allow, self.namespaces):
            for shape in self.view.shapes_in(namespace):
                if selector is None or selector.matches(shape.labels):
                    yield shape

    def evictable(self, shape: Shape) -> list[Pod]:
        """List a shape's pods that pass the filter. The caller must not change the list."""
        if shape not in self._allowed:
            self._allowed[shape] = list(filter(self.passes_filter, self.view.pods_of(shape)))
        return self._allowed[shape]

    def passes_filter(self, pod: Pod) -> bool:
        if pod.terminating or not self._protections:
            return False
        protection = self._protections.protection(pod, self.view)
        if protection and protection.until != NEVER:
            self.revisit(pod.namespace, protection.until)
        return protection is None

    def passes_last_check(self, pod: Pod) -> bool:
        self.revisit(pod.namespace)
        return bool(self._protections and self._protections.passes_last_check(pod, self.view))

    def evict(self, pod: Pod) -> bool:
        """Evict a pod unless the last check, a limit or a budget refuses."""
        if pod.terminating or pod.gone or not self.passes_last_check(pod):
            return False
        self.wanted.add(pod.shape.workload)
        policy, row = self._policy, pod.row
        limits = (
            (self._total, policy.max_no_of_pods_to_evict_total),
            (self._on_node[row], policy.max_no_of_pods_to_evict_per_node),
            (self._in_namespace[pod.namespace], policy.max_no_of_pods_to_evict_per_namespace),
        )
        if any(most is not None and count >= most for count, most in limits):
            return False
        if not self._evict(pod, self._strategy):
            return False
        self._total += 1
        self._on_node[row] += 1
        self._in_namespace[pod.namespace] += 1
        self._allowed.pop(pod.shape, None)
        return True

    def chance(self, *numbers: int) -> int:
        """Return a random rank for some numbers, which is the same throughout the pass.

        It is not drawn from a stream, so that no pass depends on what was skipped before it.
        """
        return hash((*numbers, self._salt, len(numbers)))

    def shuffled(self, pods: Iterable[Pod]) -> list[Pod]:
        return sorted(pods, key=lambda pod: self.chance(pod.uid))

    def node_by_node(self, pods: Iterable[Pod]) -> list[Pod]:
        """Group pods by node, with the nodes in random order. Each node's pods keep their order."""
        return sorted(pods, key=lambda pod: self.chance(pod.row, 0))

    def low_first(self, pods: Iterable[Pod]) -> list[Pod]:
        """Sort pods by priority, then by quality of service, then by their wish to stay."""
        return sorted(
            self.shuffled(pods),
            key=lambda p: (p.priority, _qos_rank(p.shape), PREFER_NO_EVICTION in p.annotations),
        )


@lru_cache(maxsize=4096)
def _qos_rank(shape: Shape) -> int:
    """Return 0 for BestEffort, 1 for Burstable and 2 for Guaranteed."""
    spec = shape.spec
    parts = [each.resources for each in (*spec.containers, *spec.init_containers)]
    if spec.resources.requests or spec.resources.limits:
        parts = [spec.resources]
    pairs = [
        ((each.limits | each.requests).get(name, 0), each.limits.get(name, 0))
        for each in parts
        for name in (CPU, MEMORY)
    ]
    return any(map(any, pairs)) + all(request == limit > 0 for request, limit in pairs)

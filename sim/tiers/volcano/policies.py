"""The answers of the configured plugins, combined tier by tier.

It follows `scheduler/framework/session_plugins.go`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cmp_to_key, partial
from typing import Any, cast

from sim.cluster.state import Cluster
from sim.objects.pods.pod import Pod
from sim.tiers.volcano.cache import Cache
from sim.tiers.volcano.config import VolcanoConfiguration
from sim.tiers.volcano.groups import PodGroupInfo, QueueInfo, SubGroupKey
from sim.tiers.volcano.holdings import Holder
from sim.tiers.volcano.plugins.capacity import Capacity
from sim.tiers.volcano.plugins.conformance import Conformance
from sim.tiers.volcano.plugins.drf import Drf
from sim.tiers.volcano.plugins.gang import GangPolicy
from sim.tiers.volcano.plugins.overcommit import Overcommit
from sim.tiers.volcano.plugins.policy import SWITCHES, Policy, Snapshot
from sim.tiers.volcano.plugins.priority import Priority
from sim.tiers.volcano.plugins.proportion import Proportion
from sim.tiers.volcano.plugins.shares import Shares

_KINDS: dict[str, type[Policy]] = {
    "priority": Priority,
    "gang": GangPolicy,
    "conformance": Conformance,
    "overcommit": Overcommit,
    "drf": Drf,
    "proportion": Proportion,
    "capacity": Capacity,
}
Hook = Callable[..., Any]


def _hooks_of(name: str) -> list[str]:
    """List the hooks that the plugin of this name overrides."""
    kind = _KINDS[name]
    return [hook for hook in SWITCHES if getattr(kind, hook) is not getattr(Policy, hook)]


class Policies:
    """The plugins that judge groups and queues. `Policy` describes the hooks."""

    def __init__(self, config: VolcanoConfiguration, cluster: Cluster, cache: Cache) -> None:
        snapshot = Snapshot(cluster, cache, self.sorted_victims)
        self._group_of = cache.group_of
        self._plugins: list[Policy] = []
        self._tiers: dict[str, list[list[Hook]]] = {hook: [] for hook in SWITCHES}
        self.shares: Shares | None = None  # This plugin says what the queues deserve.
        for tier in config.tiers:
            calls_by_hook: dict[str, list[Hook]] = {}
            for option in (each for each in tier.plugins if each.name in _KINDS):
                plugin = _KINDS[option.name](option, snapshot)
                self._plugins.append(plugin)
                if isinstance(plugin, Shares):
                    self.shares = plugin
                for hook in _hooks_of(option.name):
                    if getattr(option, SWITCHES[hook], True):
                        calls_by_hook.setdefault(hook, []).append(getattr(plugin, hook))
            for hook, calls in calls_by_hook.items():
                self._tiers[hook].append(calls)
        self._plugins_by_tier: dict[str, list[list[Policy]]] = {
            hook: [[cast(Any, call).__self__ for call in calls] for calls in tiers]
            for hook, tiers in self._tiers.items()
        }
        self._calls = {hook: [c for t in tiers for c in t] for hook, tiers in self._tiers.items()}
        self._first_tier = {hook: tiers[0] if tiers else [] for hook, tiers in self._tiers.items()}

    def open(self) -> None:
        """Start a session."""
        for plugin in self._plugins:
            plugin.open()

    def queue_key(self, queue: QueueInfo) -> tuple[Any, ...]:
        return *[call(queue) for call in self._calls["queue_order"]], queue.age

    def group_key(self, group: PodGroupInfo) -> tuple[Any, ...]:
        return *[call(group) for call in self._calls["group_order"]], group.age

    def sorted_pods(self, pods: list[Pod]) -> list[Pod]:
        """Sort the pods of one group in task order."""
        keys = {pod: self._pod_key(pod) for pod in pods}
        if len({key[1] < 0 for key in keys.values()}) < 2:
            return sorted(pods, key=keys.__getitem__)
        return sorted(pods, key=cmp_to_key(self._compare_pods))

    def are_alike(self, pods: Iterable[Pod]) -> bool:
        """Return whether pods have one shape and one place in the plugins' order."""
        calls = self._calls["pod_order"]
        return len({(pod.shape, *[call(pod) for call in calls]) for pod in pods}) == 1

    def sorted_victims(self, pod: Pod, victims: list[Pod]) -> list[Pod]:
        """Sort victims so that those that would be scheduled last are evicted first."""
        compare = partial(self._compare_victims, self._group_of[pod].queue)
        return sorted(victims, key=cmp_to_key(compare), reverse=True)

    def invalid(self, group: PodGroupInfo) -> str:
        return self._first_refusal(self._calls["invalid"], group)

    def ready(self, group: PodGroupInfo) -> bool:
        return all(call(group) for call in self._calls["ready"])

    def pipelined(self, group: PodGroupInfo) -> bool:
        return all(call(group) for call in self._first_tier["pipelined"])

    def sub_group_ready(self, group: PodGroupInfo, key: SubGroupKey, pipelined: bool) -> bool:
        return all(call(group, key, pipelined) for call in self._calls["sub_group_ready"])

    def starving(self, group: PodGroupInfo) -> bool:
        calls = self._first_tier["starving"]
        for call in calls:
            if not call(group):
                return False
        return bool(calls)

    def overused(self, queue: QueueInfo) -> bool:
        return any(call(queue) for call in self._calls["overused"])

    def refuses_pod(self, queue: QueueInfo, pod: Pod, copies: int = 1) -> str:
        return self._first_refusal(self._calls["refuses_pod"], queue, pod, copies)

    def refuses_claim(self, queue: QueueInfo, pod: Pod, copies: int = 1) -> str:
        return self._first_refusal(self._calls["refuses_claim"], queue, pod, copies)

    def refuses_enqueue(self, group: PodGroupInfo) -> str:
        if group.min_resources is None:
            return ""
        return self._first_refusal(self._first_tier["refuses_enqueue"], group, group.min_resources)

    def enqueued(self, group: PodGroupInfo) -> None:
        if group.min_resources is not None:
            for call in self._calls["enqueued"]:
                call(group, group.min_resources)

    def possible_victims(self, hook: str, pod: Pod, holders: list[Holder]) -> set[Holder]:
        """Leave out the holders of which `victims` can return no pod."""
        possible: set[Holder] = set()
        for plugins in self._plugins_by_tier[hook]:
            offers = []
            for plugin in plugins:
                if not (offer := {each for each in holders if plugin.may_offer(pod, each)}):
                    break
                offers.append(offer)
            else:
                # After two plugins that agree on nothing, the third starts afresh.
                possible |= offers[-1] if len(offers) > 2 else offers[0] & offers[-1]
        return possible

    def victims(self, hook: str, pod: Pod, candidates: list[Pod]) -> list[Pod]:
        """Return the candidates that the plugins agree on, in the first tier that has some."""
        if not candidates:
            return []
        for calls in self._tiers[hook]:
            common: list[Pod] = []
            for call in calls:
                if not (offered := call(pod, candidates)):
                    common = []
                    break
                common = [each for each in common if each in offered] if common else offered
            if common:
                return common
        return []

    @staticmethod
    def _first_refusal(calls: list[Callable[..., str]], *arguments: Any) -> str:
        for call in calls:
            if refusal := call(*arguments):
                return refusal
        return ""

    def _pod_key(self, pod: Pod) -> tuple[list[Any], int, int]:
        """Return the plugins' keys, the index that ends the pod's name or -1, and its uid."""
        *others, last = pod.name.split("-")
        index = int(last) if len(others) > 1 and last.isdecimal() else -1
        return [call(pod) for call in self._calls["pod_order"]], index, pod.uid

    def _compare_pods(self, one: Pod, other: Pod) -> int:
        """Compare two pods. The indexes in their names count only if both have one."""
        mine, theirs = self._pod_key(one), self._pod_key(other)
        if min(mine[1], theirs[1]) < 0:
            return _compare(mine[::2], theirs[::2])
        return _compare(mine, theirs)

    def _compare_victims(self, claimant: QueueInfo | None, one: Pod, other: Pod) -> int:
        mine, theirs = self._group_of[one], self._group_of[other]
        if mine.queue and theirs.queue and mine.queue is not theirs.queue:
            for call in self._calls["victim_queue_order"]:
                if order := _compare(call(mine.queue, claimant), call(theirs.queue, claimant)):
                    return order
            return _compare(self.queue_key(mine.queue), self.queue_key(theirs.queue))
        by_plugins = _compare(self.group_key(mine)[:-1], self.group_key(theirs)[:-1])
        return by_plugins or self._compare_pods(one, other)


def _compare(one: Any, other: Any) -> int:
    return int(one > other) - int(one < other)

"""What Volcano tells the rest of a simulation."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from sim.engine.ledger import OpenWait, Pending
from sim.objects.decoding import Document
from sim.objects.errors import InputError, Stuck
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import VOLCANO
from sim.objects.values.quantity import PODS, is_bytes, unit_size
from sim.scheduler.framework.profile import RunningProfile
from sim.tiers.base import KindlessConfiguration, SchedulerTier, TierContext
from sim.tiers.volcano.cache import is_gang
from sim.tiers.volcano.config import VolcanoConfiguration
from sim.tiers.volcano.groups import PLACED, PodGroupInfo
from sim.tiers.volcano.jobs.kind import Job
from sim.tiers.volcano.kinds import GROUP_NAME, ROOT_QUEUE, PodGroup, Queue
from sim.tiers.volcano.results.records import GANG
from sim.tiers.volcano.results.section import GangsSection
from sim.tiers.volcano.scheduler import VolcanoScheduler
from sim.tiers.volcano.topology.kinds import HIGHEST_TIER, MODE, HyperNode


class Volcano(SchedulerTier):
    """The Volcano tier, which answers the simulation's questions from its scheduler's state."""

    title = "Volcano"
    scheduler_name = VOLCANO
    section = GangsSection()
    kinds = (PodGroup, Queue, Job, HyperNode, VolcanoConfiguration)
    annotations = (
        "scheduling.volcano.sh/",
        "volcano.sh/preemptable",
        "volcano.sh/task-priority",
        "volcano.sh/task-spec",
        GROUP_NAME,
        MODE,
        HIGHEST_TIER,
    )
    configuration_kind = VolcanoConfiguration
    kindless_configuration = KindlessConfiguration(
        fields=("actions", "tiers"),
        config_map="volcano-scheduler-configmap",
        key="volcano-scheduler.conf",
        header={
            "apiVersion": "scheduling.volcano.sh/v1",
            "kind": "VolcanoConfiguration",
            "metadata": {"name": "volcano"},
        },
    )
    config_maps = (kindless_configuration.config_map,)

    def __init__(self, context: TierContext) -> None:
        super().__init__(context)
        self._scheduler = VolcanoScheduler(context.cluster, context.streams, context.settings)
        self._cache, self._jobs = self._scheduler.cache, self._scheduler.jobs

    def check(self, documents: Sequence[Document]) -> None:
        for document in documents:
            if document.kind == VolcanoConfiguration.__name__:
                config = VolcanoConfiguration.read(document)
                try:
                    config.without(self.context.settings.skip_plugins)
                except ValueError as error:
                    raise InputError(f"{document}: {error}") from None

    def profile(self) -> RunningProfile:
        """Return Volcano's filters and scores, for explaining a pod."""
        self._scheduler.placement.future_idle.releasing = True
        return self._scheduler.placement.profile

    def state(self) -> dict[str, Any]:
        groups = {key: {"placed": 0} for key in self._jobs.states}
        for group in (*self._cache.named.values(), *self._cache.of_owner.values()):
            if group.declared or (group.by_operator and group.queue):
                groups[group.title] = {"placed": sum(bool(pod.node) for pod in group.pods[PLACED])}
        return {"groups": groups}

    def pending(self) -> dict[int, Pending]:
        pending, unplaceable = {}, {}
        for group in self._cache.backlog.groups:
            reason = group.reason
            for pod in self._scheduler.waiting_pods(group):
                if pod.shape not in unplaceable:
                    unplaceable[pod.shape] = self.fits_no_node(pod)
                pending[pod.uid] = Pending(unplaceable[pod.shape], reason.text if reason else "")
        return pending

    def open_waits(self) -> Iterator[OpenWait]:
        yield from self._cache.interrupted.values()
        # An enqueued group is not to be scheduled while it has no pods, as after Kueue's eviction.
        short = (each for each in self._cache.named.values() if each.placed < each.min_member)
        for group in self._cache.backlog.groups | dict.fromkeys(short):
            if group.queue and is_gang(group) and not group.started:
                yield OpenWait(GANG, group.title, group.since)

    def warnings(self) -> list[str]:
        texts: list[str] = [
            Stuck(
                f"Volcano has no queue {queue.name}, so its groups wait for ever: add the Queue, or"
                " correct its name"
            )
            for queue in self._cache.queues.values()
            if queue.groups and not queue.exists
        ]
        if missing := [g.key for g in self._cache.backlog.groups if not g.queue and g.status]:
            texts.append(
                Stuck(
                    f"pods wait for a PodGroup that is not in the input, such as {missing[0]}: add"
                    " it"
                )
            )
        capacity = self._scheduler.config.plugin("capacity")
        for queue in self._cache.queues.values():
            spec, start = queue.object.spec, f"Volcano ignores queue {queue.name}'s"
            if queue.object.metadata.dumped:
                continue
            if spec.deserved and spec.weight == 1 and not capacity:
                texts.append(f"{start} deserved, because the plugin capacity is not configured")
            if spec.parent not in ("", ROOT_QUEUE) and not (capacity and capacity.enable_hierarchy):
                texts.append(f"{start} parent, because no plugin capacity has enableHierarchy")
        return texts

    def uncreated_pods(self) -> Iterator[Pod]:
        return (pod for group in self._cache.backlog.groups for pod in self._jobs.uncreated(group))

    def explain(self, pod: Pod) -> list[str]:
        group = self._cache.group_of.get(pod)
        if group is None and pod.spec.scheduler_name == VOLCANO:
            group = self._cache.named.get(f"{pod.namespace}/{pod.annotations.get(GROUP_NAME)}")
        if group is None:
            return []
        reason = group.reason if self._scheduler.waiting_pods(group) else None
        lines = [
            f"Group {group.title} is {group.phase}, with {group.placed} pods placed"
            f" and a minimum of {group.min_member}"
        ]
        if reason:
            lines.append(f"It waits: {reason.text}")
        return lines + list(self._describe_shares(group))

    def fits_no_node(self, pod: Pod) -> bool:
        placement = self._scheduler.placement
        return placement.diagnosis(placement.cycle(pod)).unplaceable()

    def _describe_shares(self, group: PodGroupInfo) -> Iterator[str]:
        shares, queue = self._scheduler.session().policies.shares, group.queue
        if not (shares and queue and queue in shares.deserved):
            return
        for name, amount in shares.deserved[queue].items():
            if name != PODS and (amount or queue.pending[name]):
                has, deserves = (n / unit_size(name) for n in (queue.allocated[name], amount))
                unit = " GiB" if is_bytes(name) else ""
                yield f"Queue {queue.name}, {name}: has {has:g}{unit}, deserves {deserves:g}"

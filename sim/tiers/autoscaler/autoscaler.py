"""Cluster Autoscaler's loop, which runs only after a change or when a timer is due."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from sim.cluster.nominations import Nominations
from sim.controllers.nodes.drain import stays_with_node
from sim.objects.kinds.node import Node
from sim.objects.kinds.policy import PodDisruptionBudget
from sim.objects.kinds.workloads import DaemonSet
from sim.objects.meta import KubeObject
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.storage.kinds import STORAGE_KINDS, CSINode
from sim.objects.values.duration import NEVER, SECOND, parse_duration
from sim.objects.values.quantity import GPU
from sim.tiers.autoscaler.blockers import Blockers
from sim.tiers.autoscaler.flags import unmodelled_flags
from sim.tiers.autoscaler.groups import Group, Groups
from sim.tiers.autoscaler.kinds import (
    KINDS,
    PREFIX,
    AutoscalerSpec,
    ClusterAutoscaler,
    ClusterAutoscalerStatus,
)
from sim.tiers.autoscaler.planner import TO_BE_DELETED, Planner
from sim.tiers.autoscaler.scale_down import CANDIDATE, Delays, Deletion, ScaleDown
from sim.tiers.autoscaler.scale_up import ScaleUp, too_many_unready
from sim.tiers.autoscaler.utilization import Utilization
from sim.tiers.base import TierContext
from sim.tiers.nodes.drain import Drain, Drains
from sim.tiers.nodes.holds import HeldPools
from sim.tiers.nodes.loop import Loop
from sim.tiers.nodes.provider import Provider
from sim.tiers.nodes.snapshot import Snapshot
from sim.tiers.nodes.unschedulable import Unschedulable

TITLE = "Cluster Autoscaler"
# More pods may be on their way while the oldest is younger than this.
_NEW, _NEW_WITH_GPU = 2 * SECOND, 30 * SECOND
_LOOP_TIME = SECOND  # A loop that starts at once sees the cluster as it is this much later.
_DRAINS_TRIED = 3  # After the input has ended, a node is given up when so many drains have failed.


class ClusterAutoscalerLoop:
    """One cluster's autoscaler. Call `configure` before reading its parts."""

    def __init__(self, context: TierContext) -> None:
        self._context, self._store, self._cluster = context, context.store, context.cluster
        store = context.store
        self._clock = store.clock
        self.provider = Provider(context, TITLE)
        self.snapshot = Snapshot(context)
        self.drains = Drains(self.provider, self._drain_ended)
        self._delays = Delays()
        self._loop = Loop(store.clock, 10 * SECOND, self._run)
        self.unschedulable = Unschedulable(store, self._became_unschedulable)
        self.failed_drains: Counter[str] = Counter()
        self._hints: dict[Pod, str] = {}  # It has each pending pod's node in the last loop.
        self._version = self._last_version = 0  # The version grows with each change.
        self._spec: AutoscalerSpec | None = None
        self._groups: Groups | None = None
        self._is_configured = False
        store.watch([*KINDS, HeldPools], self._configuration_changed)
        store.watch([Node], self._node_changed)
        store.watch([PodDisruptionBudget], self._changed)
        store.watch([DaemonSet, *STORAGE_KINDS], self._filters_changed)
        store.watch_pods(
            bound=self._changed,
            reshaped=self._changed,
            terminating=self._changed,
            removed=self._changed,
        )
        context.controllers.disruptions.on_zone_change.append(self._changed)
        self._loop.run_now()

    @property
    def is_on(self) -> bool:
        return bool(self._store.all(ClusterAutoscaler) or self._store.all(ClusterAutoscalerStatus))

    @property
    def groups(self) -> Groups:
        self.configure()
        assert self._groups
        return self._groups

    def configure(self) -> None:
        """Take up any change of the flags or of the groups. New flags restart the nodes' clocks."""
        if self._is_configured:
            return
        self._is_configured, context, store = True, self._context, self._store
        given = [*store.all(ClusterAutoscaler).values()][-1:]
        spec = given[0].spec if given else AutoscalerSpec()
        if spec != self._spec:
            if self._spec:
                self._parts[0].close()
            self._spec, self.flags = spec, spec.flags
            self._loop.interval = self.flags.scan_interval
            blockers = Blockers(context.controllers, self._clock, self.flags)
            utilization = Utilization(self._cluster, self.flags, (spec.minor or 35) < 35)
            self._parts: tuple[Utilization, Blockers, Planner] = (
                utilization,
                blockers,
                Planner(self.snapshot, blockers, self.flags),
            )
            for text in self._unmodelled(spec):
                store.ledger.warn(text, TITLE)
        self._groups = groups = Groups(self.provider, self.flags, self._groups)
        self.scale_up = ScaleUp(self.provider, self.snapshot, groups, self.flags)
        self.scale_down = ScaleDown(
            self.provider, groups, self.flags, self._parts, self.drains, self._delays, self._wake
        )

    @property
    def is_halted(self) -> bool:
        unready = self.groups.unready
        return too_many_unready(self.flags, unready, len(self._store.all(Node)))

    def pending(self) -> list[Pod]:
        """List the pods that need a node, by priority: also those on nodes that are drained."""
        cutoff, nominated = self.flags.expendable_pods_priority_cutoff, self._nominated()
        pods = [p for p in self.unschedulable.pods if p.priority >= cutoff and p not in nominated]
        for name in self.drains.by_node:
            moving = self.scale_down.blockers.to_move(self.provider.pods_on(name))
            pods += [pod for pod in moving if not pod.terminating]
        return sorted(pods, key=lambda pod: -pod.shape.priority)

    @contextmanager
    def copy(self, pending: list[Pod]) -> Iterator[dict[Pod, str]]:
        """Set the snapshot up for a `with` block, and give the node of each pod that fits one."""
        snapshot, cluster = self.snapshot, self._cluster
        with snapshot.trial():
            for pod in list(self.scale_down.utilization.expendable.pods):
                snapshot.take_off(pod)
            for pod, row in self._nominated().items():
                if pod.priority >= self.flags.expendable_pods_priority_cutoff:
                    snapshot.force(pod, row)
            starting = {n: t for g in self.groups.by_name.values() for n, t in g.starting.items()}
            if not pending:
                yield {}
                return
            rows = snapshot.add_nodes([each.expected.named(n) for n, each in starting.items()])
            for row, template in zip(rows, starting.values(), strict=True):
                snapshot.add_daemons(template.daemons, row)
            everywhere, last = np.sort(cluster.order), -1
            placed: dict[Pod, str] = {}
            refused: set[Shape] = set()
            for pod in sorted(pending, key=lambda pod: pod not in self._hints):
                if pod.shape not in refused:
                    hint = cluster.row_of.get(self._hints.get(pod, ""), -1)
                    if (row := snapshot.place(pod, everywhere, last, hint)) < 0:
                        refused.add(pod.shape)
                    else:
                        last, placed[pod] = row, cluster.names[row]
            yield placed

    def helped_from(self, pod: Pod) -> int:
        """Return the time from which a pod is old enough for a scale-up."""
        try:
            own = parse_duration(pod.annotations.get(f"{PREFIX}pod-scale-up-delay", 0))
        except ValueError:  # The real program passes over such a value too.
            own = 0
        return pod.created + max(own, self.flags.new_pod_scale_up_delay) + 1

    def _run(self) -> None:
        if not self.is_on or self.is_halted:
            return
        now, flags, down, planner = self._clock.now, self.flags, self.scale_down, self._parts[2]
        version, last_version, self._last_version = self._version, self._last_version, self._version
        candidates = down.candidates()
        to_test = planner.due_for_test(candidates, now, last_version)
        may_grow = any(not self.scale_up.closed(each) for each in self.groups.by_name.values())
        pending = self.pending() if may_grow or to_test or self.provider.starting else []
        plan, holds_off, before, placed = None, False, list(planner.unneeded), {}
        if pending or to_test:
            with self.copy(pending) as placed:
                left = self._old_enough([pod for pod in pending if pod not in placed])
                holds_off = bool(left) and self._all_are_new(left)
                if left and may_grow and not holds_off:
                    plan = self.scale_up.plan(left)
                if placed and to_test:
                    to_test = planner.due_for_test(down.candidates(), now, last_version)
                if not planner.update(to_test, down.destinations(), now, version):
                    self._wake()
        else:
            planner.unneeded.clear()
        self._hints = placed
        grown = self.scale_up.order(plan[1], plan[0].nodes) if plan else set()
        if flags.enforce_node_group_min_size:
            grown |= self.scale_up.reach_minima()
        self._note_waits(placed, plan[0].pods if plan and grown else [])
        self._delay_deletions(grown)
        shrunk = not holds_off and down.delete_due()
        if not shrunk:
            down.update_soft_taints()
        if grown or shrunk or before != list(planner.unneeded):
            self._changed()
        if (grown or shrunk) and flags.frequent_loops_enabled:
            self._loop.run_now(_LOOP_TIME)
        self._wake(planner.next_test(candidates, self._version))

    def _old_enough(self, pods: list[Pod]) -> list[Pod]:
        now = self._clock.now
        times = {pod: self.helped_from(pod) for pod in pods if not stays_with_node(pod)}
        self._wake(min((time for time in times.values() if time > now), default=NEVER))
        return [pod for pod, time in times.items() if time <= now]

    def _all_are_new(self, pods: list[Pod]) -> bool:
        with_gpus = (pod.created + _NEW_WITH_GPU for pod in pods if pod.shape.requests.get(GPU))
        until = max(min(pod.created for pod in pods) + _NEW, min(with_gpus, default=-1))
        if self._clock.now < until:
            self._wake(until)
        return self._clock.now < until

    def _note_waits(self, placed: dict[Pod, str], ordered_for: list[Pod]) -> None:
        """Tell the results which pods wait for a node that is on its way."""
        unschedulable, starting = self.unschedulable, self.provider.starting
        helped = dict.fromkeys([p for p, node in placed.items() if node in starting] + ordered_for)
        unschedulable.expect_no_node(
            [pod for pod in unschedulable.expecting if pod not in helped and pod not in placed]
        )
        unschedulable.expect_node(helped)

    def _delay_deletions(self, grown: set[Group]) -> None:
        for group in grown:
            self._delays.extend(group.name, self._clock.now + self.flags.scale_down_delay_after_add)

    def _nominated(self) -> dict[Pod, int]:
        return self._cluster.part(Nominations).row_of

    def _unmodelled(self, spec: AutoscalerSpec) -> Iterator[str]:
        yield from unmodelled_flags(spec.args)
        if "price" in self.flags.expanders:
            yield "the expander price is taken to choose the least price for each pod that it helps"
        if self._context.settings.latency.node_startup > self.flags.max_node_provision_time:
            yield "nodes start after --max-node-provision-time, but their orders are not given up"

    def _wake(self, time: int = 0) -> None:
        if time < NEVER:
            self._loop.request(time)

    def _changed(self, *_: object) -> None:
        self._version += 1
        self._loop.request()

    def _became_unschedulable(self, pod: Pod) -> None:
        self._changed()
        if self._spec and self.flags.frequent_loops_enabled:
            self._loop.run_now(_LOOP_TIME)

    def _configuration_changed(self, *_: object) -> None:
        self._is_configured = False
        self._changed()

    def _filters_changed(self, old: KubeObject | None, new: KubeObject | None) -> None:
        if self._groups and not isinstance(old or new, CSINode):
            self.scale_up.refusals.clear()
        self._changed()

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if self._groups:
            self._groups.node_changed(old, new)
            if new:
                self._parts[0].node_changed(new)
            elif old:
                for state in (self._parts[2].unneeded, self._parts[2].unremovable):
                    state.pop(self._cluster.row_of[old.name], None)
        self._changed()

    def _drain_ended(self, drain: Drain, is_gone: bool) -> None:
        if is_gone:
            return
        assert isinstance(drain, Deletion)
        name, owners = drain.node, self._context.controllers.owners
        self.failed_drains[name] += 1
        if drain.refused:
            pod, budgets = next(iter(drain.refused.items()))
            text = (
                f"a drain failed, because the budget {budgets[0]} kept {pod.shape.workload}, so the"
                f" node stays and costs: {self._context.controllers.budgets.remedy(budgets[0])}"
            )
            self._store.ledger.warn(text, f"{TITLE}: node {name}")
        input_has_ended = owners.endless and self._clock.now > owners.horizon
        if input_has_ended and self.failed_drains[name] >= _DRAINS_TRIED:
            self.scale_down.given_up.add(name)
        drop = [TO_BE_DELETED.key, CANDIDATE.key]
        self.provider.retaint(name, drop=drop, cordon=drain.was_cordoned)

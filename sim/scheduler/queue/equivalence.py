"""Failed pods are sorted into classes and groups, which keep what real attempts have shown.

A class holds the pods of one shape. A group holds the classes that differ only in their
requests, so that every filter but NodeResourcesFit gives them the same answer.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
from msgspec.structs import replace

from sim.cluster.nominations import Nominations
from sim.cluster.pods_by_priority import PodsByPriority
from sim.cluster.state import Cluster, padded
from sim.engine.causes import SCHEDULING, Cause
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.taints import Toleration, repels
from sim.scheduler.diagnosis import Diagnosis
from sim.scheduler.framework.interface import REASON, UNRESOLVABLE, Reads
from sim.scheduler.framework.profile import PluginHandle, bits_of
from sim.scheduler.framework.shape_plugins import ShapePlugins, key_without_requests
from sim.scheduler.queue import columns as col
from sim.scheduler.queue.feasibility import (
    MAY_SUCCEED,
    NodeTables,
    mark_without_victims,
    shortages,
    sure_refusers,
)
from sim.util.array_table import ArrayTable
from sim.util.arrays import Bytes, Ints

_LOG_SIZE = 4096


@dataclass(eq=False, slots=True)
class Group:
    """A `Group` is a row of the table of groups, with the plugins that its failures depend on."""

    key: Hashable
    index: int
    classes: int = 0
    # These plugins have refused a pod of the group. The values are their states.
    refusers: dict[PluginHandle, Any] = field(default_factory=dict)
    # What is known of these plugins' answers can be outdated by a change on another node.
    watched: dict[PluginHandle, Any] = field(default_factory=dict)
    early: frozenset[PluginHandle] = frozenset()  # These run before NodeResourcesFit.
    verdicts: Bytes | None = None
    knows_late_verdicts: bool = False
    # This is set if the filters read no more of a node's taints than whether they repel the pods.
    tolerations: tuple[Toleration, ...] | None = None


@dataclass(eq=False, slots=True)
class EquivalenceClass:
    """An `EquivalenceClass` is a row of the table of classes, with its last real failure."""

    shape: Shape
    index: int
    group: Group
    pods: int = 0
    cause: Cause = SCHEDULING
    message: str = ""
    # The cause holds for a new pod that has the same refusers and the same shortages.
    signature: tuple[int, int] | None = None


class Equivalence:
    """This class owns the tables of classes and groups, and the log of changed nodes."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._nominations = cluster.part(Nominations)
        self._by_priority = cluster.part(PodsByPriority)
        self.by_shape: dict[Shape, EquivalenceClass] = {}
        self.by_key: dict[Hashable, Group] = {}
        self.classes: Ints = np.zeros((0, col.CLASS_NEEDS), np.int64)
        self.groups = ArrayTable(np.zeros((0, col.GROUP_NEEDS), np.int64))
        self.open_rows: Ints = np.zeros((0, col.MOST_OPEN), np.int64)
        self._free_classes: list[int] = []
        self._free_groups: list[int] = []
        self._highest_preemptor = -(2**31)
        self._log: Ints = np.zeros(_LOG_SIZE, np.int64)
        self._logged = 0

    def node_tables(self) -> tuple[Ints, Ints, Ints, Ints, Ints, Ints, Ints, int, int, int]:
        """Return the fields of `NodeTables`. A plain tuple is much cheaper to hand to a kernel."""
        cluster, ranked = self._cluster, self._by_priority
        if self._highest_preemptor > cluster.lowest_priority:
            ranked.refresh()
        return (
            cluster.allocatable, cluster.requested, self._nominations.table,
            ranked.count, ranked.priority, ranked.requests,
            self._log, self._logged, cluster.lowest_priority, cluster.epoch,
        )  # fmt: skip

    def log_row(self, row: int) -> None:
        """Note that the pods on a node, or those nominated to it, have changed."""
        self._log[self._logged % _LOG_SIZE] = row
        self._logged += 1

    def class_for(self, pod: Pod, plugins: ShapePlugins, cycle_time: int) -> EquivalenceClass:
        """Return the pod's class, which is made if it is new."""
        if pod_class := self.by_shape.get(shape := pod.shape):
            return pod_class
        index = self._free_classes.pop() if self._free_classes else len(self.by_shape)
        width = self._cluster.requested.shape[1]
        if index == len(self.classes) or self.classes.shape[1] < col.CLASS_NEEDS + width:
            self.classes = padded(self.classes, 2 * index + 16, col.CLASS_NEEDS + width)
            self.groups.cells = padded(self.groups.cells, 0, col.GROUP_NEEDS + width)
        needs = [0] * width
        for column, amount, _ in plugins.fit_needs:
            needs[column] = amount
        group = self._group_for(pod, plugins, cycle_time, needs)
        group.classes += 1
        self.classes[index] = (group.index, 0, col.NONE, 0, *[col.NONE] * 3, *needs)
        pod_class = self.by_shape[shape] = EquivalenceClass(shape, index, group)
        return pod_class

    def _group_for(
        self, pod: Pod, plugins: ShapePlugins, cycle_time: int, needs: list[int]
    ) -> Group:
        only_fit_reads_amounts = plugins.only_built_in_filters and not self._cluster.needs_devices(
            pod.shape
        )
        key = key_without_requests(pod.shape) if only_fit_reads_amounts else pod.shape
        if group := self.by_key.get(key):
            cells = self.groups.cells[group.index]
            least = cells[col.GROUP_NEEDS :].tolist()
            if (lower := list(map(min, least, needs))) != least:
                cells[col.GROUP_NEEDS :], cells[col.OPEN_COUNT] = lower, col.NONE
            return group
        index = self._free_groups.pop() if self._free_groups else len(self.by_key)
        if index == len(self.groups.cells):
            self.groups.cells = padded(self.groups.cells, 2 * index + 16)
            self.open_rows = padded(self.open_rows, 2 * index + 16)
        cells = self.groups.cells[index]
        cells[col.GROUP_NEEDS :], cells[col.EPOCH] = needs, col.NONE
        cells[col.DEPARTURE_BITS] = plugins.profile.departure_bits
        cells[col.FIT_BIT] = plugins.fit.bit if plugins.fit else 0
        cells[col.BACKED] = sum(backed << column for column, _, backed in plugins.fit_needs)
        cells[col.CYCLE_TIME], cells[col.PRIORITY] = cycle_time, pod.priority
        if plugins.preempts and pod.spec.preemption_policy != "Never":
            cells[col.PREEMPTS] = True
            self._highest_preemptor = max(self._highest_preemptor, pod.priority)
        group = self.by_key[key] = Group(key, index)
        follows_taints = any(handle.hints.follows_taints for handle, _ in plugins.steps["filter"])
        if plugins.only_built_in_filters and follows_taints:
            group.tolerations = pod.spec.tolerations
        return group

    def drop(self, pod_class: EquivalenceClass) -> None:
        """Remove a class that has no pods, and its group if that has no other class."""
        del self.by_shape[pod_class.shape]
        self._free_classes.append(pod_class.index)
        group = pod_class.group
        group.classes -= 1
        if not group.classes:
            del self.by_key[group.key]
            self.groups.clear_row(group.index)
            self._free_groups.append(group.index)

    def repeated_failure(self, pod_class: EquivalenceClass) -> int | None:
        """Return the refusers of a new pod, if it would fail just as its class last did."""
        if pod_class.signature is None:
            return None
        nodes, cells = NodeTables(*self.node_tables()), self.classes[pod_class.index]
        refusers = sure_refusers(nodes, cells, self.groups.cells, self.open_rows, col.NONE)
        if refusers == MAY_SUCCEED or self._signature(pod_class, refusers) != pod_class.signature:
            return None
        return refusers

    def _signature(self, pod_class: EquivalenceClass, refusers: int) -> tuple[int, int]:
        cells, group = self.classes[pod_class.index], self.groups.cells[pod_class.group.index]
        return refusers, shortages(self._cluster.allocatable, self._cluster.requested, cells, group)

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        """Carry verdicts into the new epoch, if taints are all that changed and do not matter."""
        if not (
            old and new and replace(old, spec=replace(old.spec, taints=new.spec.taints)) == new
        ):
            return
        before, after = old.spec.taints, new.spec.taints
        same = cache(lambda some: repels(before, some) == repels(after, some))
        kept = [
            group.index
            for group in self.by_key.values()
            if group.tolerations is not None and same(group.tolerations)
        ]
        epochs, epoch = self.groups.cells[:, col.EPOCH], self._cluster.epoch
        epochs[kept] += epochs[kept] == epoch - 1

    def forget_verdicts(self, group: Group, handle: PluginHandle) -> None:
        """Note that this plugin's answers for the group may have changed."""
        if handle in group.early:
            self.groups.cells[group.index, col.EPOCH] = col.NONE
        elif group.knows_late_verdicts and (verdicts := group.verdicts) is not None:
            verdicts[verdicts >= col.NO_VICTIMS] = col.UNKNOWN
            group.knows_late_verdicts = False

    def learn(self, pod_class: EquivalenceClass, diagnosis: Diagnosis, changes: int) -> None:
        """Keep what a failed attempt has shown, the cluster having had so many changes."""
        cycle, group = diagnosis.cycle, pod_class.group
        plugins, refusers = cycle.plugins, bits_of(diagnosis.refusers)
        for handle in diagnosis.refusers:
            group.refusers[handle] = cycle.states[handle.index]
        # Only this kind of failure says something about the other pods of the class.
        is_plain = cycle.nominated < 0 and not (diagnosis.nomination or diagnosis.remedy)
        if is_plain and plugins.alike and not plugins.has_users_post_filter:
            self.classes[pod_class.index, col.JUDGED_AFTER] = changes
            self.classes[pod_class.index, col.CLASS_REFUSERS] = refusers
        pod_class.signature, watched = None, list(diagnosis.refusers)
        if self._is_predictable(diagnosis, is_plain):
            if self.groups.cells[group.index, col.EPOCH] != plugins.candidates.epoch:
                self._learn_early_verdicts(group, diagnosis)
            watched += group.early
            if is_plain and plugins.alike:
                self._learn_late_verdicts(pod_class, diagnosis)
            if group.knows_late_verdicts:
                watched += [handle for handle, _ in plugins.steps["filter"]]
            if is_plain:
                pod_class.signature = self._signature(pod_class, refusers)
        else:
            self.groups.cells[group.index, col.EPOCH] = col.NONE
        for handle in watched:
            if handle.reads > Reads.NODE and (
                handle in group.early or not handle.wakes_on_departure
            ):
                group.watched[handle] = cycle.states[handle.index]

    @staticmethod
    def _is_predictable(diagnosis: Diagnosis, is_plain: bool) -> bool:
        """Return whether the same nodes will reach NodeResourcesFit in the next attempts."""
        cycle, plugins = diagnosis.cycle, diagnosis.cycle.plugins
        if cycle.prefilter_refusal or not diagnosis.refusers or diagnosis.remedy:
            return False
        # A nomination changes what the early filters make of the pods on its node.
        unsettled = Reads.ANYTHING if is_plain else Reads.NODE_PODS
        return not (
            cycle.candidates is not plugins.candidates
            or plugins.has_users_post_filter
            or any(handle.reads >= unsettled for handle in plugins.filters_before_fit)
        )

    def _learn_early_verdicts(self, group: Group, diagnosis: Diagnosis) -> None:
        plugins = diagnosis.cycle.plugins
        group.early, group.knows_late_verdicts = plugins.filters_before_fit, False
        group.verdicts = verdicts = (~plugins.candidates.passes * col.EXCLUDED).astype(np.uint8)
        late = {handle for handle, _ in plugins.filters} - group.early
        for handle, _, rows, answers in diagnosis.cycle.refused:
            if handle in group.early:
                verdicts[rows[answers != 0]] = col.REFUSED_EARLY
                verdicts[rows[answers % REASON == UNRESOLVABLE]] = col.EXCLUDED
        self.groups.refer(group.index, col.VERDICTS, verdicts)
        cells = self.groups.cells[group.index]
        cells[col.EPOCH], cells[col.ROWS] = plugins.candidates.epoch, len(verdicts) - 1
        cells[col.ROWS_AT_FIT] = np.count_nonzero(verdicts == col.UNKNOWN)
        early = [h for h in diagnosis.refusers if h not in late or h.name in plugins.narrowed_by]
        cells[col.EARLY_REFUSERS] = bits_of(early)
        cells[col.READS_NODE_PODS] = any(
            handle.reads == Reads.NODE_PODS for handle in late if handle is not plugins.fit
        )
        self.log_row(0)  # This sets apart what the classes knew before.
        cells[col.LOG_READ] = cells[col.LEARNED_AT] = self._logged
        cells[col.OPEN_COUNT] = col.NONE

    def _learn_late_verdicts(self, pod_class: EquivalenceClass, diagnosis: Diagnosis) -> None:
        group, plugins = pod_class.group, diagnosis.cycle.plugins
        assert group.verdicts is not None
        for handle, _, rows, answers in diagnosis.cycle.refused:
            if handle is not plugins.fit and handle not in group.early:
                code = col.REFUSED_BY + handle.bit.bit_length() - 1
                group.verdicts[rows[answers != 0]], group.knows_late_verdicts = code, True
        cells = self.groups.cells[group.index]
        can_preempt = cells[col.PREEMPTS] and cells[col.PRIORITY] > self._cluster.lowest_priority
        if can_preempt and len(plugins.filters) > 1:
            nodes = NodeTables(*self.node_tables())
            mark_without_victims(nodes, self.classes[pod_class.index], cells)
            group.knows_late_verdicts = True

"""The binding cycle runs Reserve, Permit, PreBind, Bind and PostBind for a chosen node."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sim.cluster.state import Cluster
from sim.cluster.view import NodeInfo, Nodes
from sim.engine.causes import SCHEDULING, Cause, CauseCode
from sim.engine.clock import KUBELET
from sim.objects.errors import PluginError
from sim.objects.kinds.node import Node
from sim.objects.pods.pod import Pod
from sim.objects.values.duration import MINUTE, SECOND
from sim.scheduler.cycle import Cycle
from sim.scheduler.framework.interface import SKIP, Refusal, Wait

_NO_ROWS = np.zeros(0, np.int64)
_LONGEST_WAIT = 15 * MINUTE  # Upstream caps a Permit plugin's timeout at this.
# The cycle is None if no plugin takes part. Bindings of one pod are told apart by identity.
_Binding = tuple[Pod, Cycle | None]


@dataclass(eq=False, slots=True)
class _WaitingPod:
    """A `_WaitingPod` is a pod that Permit plugins hold back."""

    pod: Pod
    earliest: int  # This is when its scheduling cycle ends.
    plugins: set[str] = field(default_factory=set)  # These have not allowed it yet.


class Binder:
    """The binder takes pods from a chosen node to their binding.

    It runs beside the scheduling cycle, which never waits for it. A pod counts on its node from
    the start, and is `in_flight` until it is bound or given up.
    """

    def __init__(
        self, cluster: Cluster, latency: int, failed: Callable[[Pod, int, Cause, str], None]
    ) -> None:
        """`failed` is called for a pod that is given up, with its row, a cause and a message."""
        self._cluster = cluster
        self._store = cluster.store
        self._clock = cluster.store.clock
        self._nodes = cluster.store.all(Node)
        self._latency = latency
        self._failed = failed
        self.in_flight: dict[Pod, _Binding] = {}
        self.waiting_pods: dict[Pod, _WaitingPod] = {}

    def begin(self, cycle: Cycle, row: int, cycle_ends: int) -> None:
        """Run Reserve and Permit now and, if they agree, bind the pod after its cycle ends."""
        if not self.reserve(cycle, row):
            return
        if not cycle.plugins.steps["permit"] or self._run_permit(cycle, cycle_ends):
            self.confirm(cycle.pod, cycle_ends)

    def begin_without_plugins(self, pod: Pod, row: int, cycle_ends: int) -> None:
        """Do as `begin` for a pod in whose binding no plugin takes part."""
        self._cluster.assume(pod, row)
        self.in_flight[pod] = (pod, None)
        self.confirm(pod, cycle_ends)

    def reserve(self, cycle: Cycle, row: int) -> bool:
        """Count the pod on the node, and return whether the Reserve plugins agree.

        If they do, the caller must go on to `confirm` or `release`.
        """
        pod, plugins = cycle.pod, cycle.plugins
        if plugins.profile.pick_gpu and pod.shape.template.gpu_share:
            pod.device = self._picked_gpu(cycle, row)
        self._cluster.assume(pod, row)
        self.in_flight[pod] = (pod, None if plugins.binds_without_plugins else cycle)
        return plugins.binds_without_plugins or self._run_point(cycle, "reserve")

    def confirm(self, pod: Pod, time: int) -> None:
        """Schedule the binding of a reserved pod, to land one binding latency after `time`."""
        latency = 0 if pod.initial else self._latency
        self._clock.at(time + latency, KUBELET, self._bind, self.in_flight[pod])

    def release(self, pod: Pod) -> None:
        """Undo `reserve` exactly, without counting a failure."""
        if cycle := self.in_flight.pop(pod)[1]:
            for handle, _ in reversed(cycle.plugins.steps["reserve"]):
                handle.unreserve(pod, self._node(pod.row), cycle.states[handle.index])
        self._cluster.forget(pod)
        pod.device = -1

    def allow(self, pod: Pod, plugin: str) -> None:
        """Note that one Permit plugin lets the pod go. It is bound once all of them have."""
        if waiting := self.waiting_pods.get(pod):
            waiting.plugins.discard(plugin)
            if not waiting.plugins:
                del self.waiting_pods[pod]
                self._store.ledger.wait(self._clock.now, pod, SCHEDULING)
                time = max(self._clock.now, waiting.earliest) + self._latency
                self._clock.at(time, KUBELET, self._bind, self.in_flight[pod])

    def reject(self, pod: Pod, plugin: str, reason: str) -> None:
        """Give up a pod that is assumed but not bound. Any other pod is left alone."""
        if pod in self.in_flight:
            row = pod.row
            self.waiting_pods.pop(pod, None)
            self.release(pod)
            cause = Cause("scheduler", f"turned away by {plugin}", CauseCode.REFUSED)
            self._failed(pod, row, cause, reason)

    def _run_permit(self, cycle: Cycle, cycle_ends: int) -> bool:
        """Run the Permit plugins, and return whether the binding can go ahead now."""
        pod, waiting = cycle.pod, _WaitingPod(cycle.pod, cycle_ends)
        for handle, permit in cycle.plugins.steps["permit"]:
            answer = permit(pod, self._node(pod.row), cycle.states[handle.index])
            if isinstance(answer, Refusal):
                self.reject(pod, handle.name, answer.reason)
                return False
            if isinstance(answer, Wait):
                waiting.plugins.add(handle.name)
                timeout = int(min(max(answer.seconds, 0) * SECOND, _LONGEST_WAIT))
                self._clock.at(
                    cycle_ends + timeout, KUBELET, self._time_out, (waiting, handle.name)
                )
        if waiting.plugins:
            self.waiting_pods[pod] = waiting
            cause = Cause(
                "scheduler", f"held by {', '.join(sorted(waiting.plugins))}", CauseCode.HELD
            )
            self._store.ledger.wait(self._clock.now, pod, cause)
        return not waiting.plugins

    def _time_out(self, timed_out: tuple[_WaitingPod, str]) -> None:
        waiting, plugin = timed_out
        if self.waiting_pods.get(waiting.pod) is waiting and plugin in waiting.plugins:
            self.reject(waiting.pod, plugin, f"timed out waiting at plugin {plugin}")

    def _bind(self, binding: _Binding) -> None:
        pod, cycle = binding
        if self.in_flight.get(pod) is not binding:
            return
        name = self._cluster.names[pod.row]
        if name not in self._nodes:
            self.reject(pod, "DefaultBinder", f'nodes "{name}" not found')
        elif cycle is None or (self._run_point(cycle, "preBind") and self._run_bind(cycle)):
            del self.in_flight[pod]
            self._store.bind(pod, name)
            if cycle and cycle.plugins.steps["postBind"]:
                self._run_point(cycle, "postBind")

    def _run_point(self, cycle: Cycle, point: str) -> bool:
        """Run one extension point's plugins. Reject the pod and return False if one refuses."""
        pod = cycle.pod
        for handle, call in cycle.plugins.steps[point]:
            answer = call(pod, self._node(pod.row), cycle.states[handle.index])
            if isinstance(answer, Refusal):
                self.reject(pod, handle.name, answer.reason)
                return False
        return True

    def _run_bind(self, cycle: Cycle) -> bool:
        """Ask the Bind plugins until one does not skip, and return whether it agreed."""
        pod = cycle.pod
        if cycle.plugins.profile.binds_by_default:
            return True
        for handle, bind in cycle.plugins.steps["bind"]:
            answer = bind(pod, self._node(pod.row), cycle.states[handle.index])
            if isinstance(answer, Refusal):
                self.reject(pod, handle.name, answer.reason)
            if answer is not SKIP:
                return answer is None
        self.reject(pod, "the Bind plugins", "every Bind plugin skipped the pod")
        return False

    def _picked_gpu(self, cycle: Cycle, row: int) -> int:
        pod, node, pick = cycle.pod, self._node(row), cycle.plugins.profile.pick_gpu
        device = pick(pod, node) if pick else -1
        fitting = np.flatnonzero(node.gpus >= pod.shape.template.gpu_share).tolist()
        if device not in fitting:
            raise PluginError(
                f"pick_gpu chose GPU {device!r} of {node.name} for pod {pod.key}, "
                f"but only {fitting} have room"
            )
        return int(device)

    def _node(self, row: int) -> NodeInfo:
        return NodeInfo(Nodes(self._cluster, _NO_ROWS), row)

"""GpuShare checks GPUs device by device. kube-scheduler has no such plugin."""

from __future__ import annotations

from sim.cluster.gpus import WHOLE, SharedGpus
from sim.cluster.view import Nodes
from sim.engine.plugins import trusted
from sim.objects.pods.pod import Pod
from sim.objects.values.quantity import GPU
from sim.scheduler.framework.interface import SKIP, UNSCHEDULABLE, BuiltIn, Reads, Skip
from sim.util.arrays import Ints


@trusted
class GpuShare(BuiltIn[int]):
    """A share must fit on one GPU, and a whole GPU must have no shares on it.

    The state is the pod's request, in thousandths of a GPU.
    """

    reads = Reads.NODE_PODS
    reasons = ("node(s) had the free GPU spread over several devices",)

    def start(self) -> None:
        self._gpus = self.context.cluster.part(SharedGpus)

    def prepare(self, pod: Pod) -> int | Skip:
        return (self._gpus.in_use and pod.shape.requests.get(GPU)) or SKIP

    def filter(self, pod: Pod, nodes: Nodes, state: int) -> Ints:
        idle, largest = self._gpus.room(nodes.rows, nodes.used, nodes.what_if)
        if state < WHOLE:
            short = (idle < 0) | ((idle == 0) & (largest < state))
        else:  # On a node without shares, NodeResourcesFit says whether there are enough GPUs.
            short = (idle < state // WHOLE) & (largest > 0)
        verdicts: Ints = short * UNSCHEDULABLE
        return verdicts

"""Shares of GPUs are tracked by device. Whole GPUs are what remains of a node's total."""

from __future__ import annotations

import numpy as np

from sim.cluster.state import Cluster, padded
from sim.cluster.what_if import WhatIf
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.values.quantity import GPU
from sim.util.arrays import Ints
from sim.util.jit import kernel

WHOLE = 1000
_MOST_SHOWN = 1024  # Time slicing can make a node report any number of GPUs.


class SharedGpus:
    """How much of each GPU is taken by pods that ask for a share of one."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        # This holds the thousandths that shares take, as [row, GPU].
        self._shares: Ints = np.zeros((0, 1), np.int64)
        self.pods = 0
        self.in_use = False  # It is set for good by the first pod that asks for a share.
        cluster.track(self)

    def tracks(self, shape: Shape) -> bool:
        if shape.template.gpu_share and not self.in_use:
            self.in_use = True
            self._cluster.new_epoch()  # Pods of whole GPUs must be prepared anew.
        return shape.template.gpu_share > 0

    def add_pod(self, pod: Pod, row: int) -> None:
        share = pod.shape.template.gpu_share
        if pod.device < 0:
            pod.device = _tightest(self._all_rows()[row], share)
        self._shares = padded(self._all_rows(), 0, pod.device + 1)
        self._shares[row, pod.device] += share
        self.pods += 1

    def remove_pod(self, pod: Pod, row: int) -> None:
        self._shares[row, pod.device] -= pod.shape.template.gpu_share
        self.pods -= 1

    def room(self, rows: Ints, used: Ints, what_if: WhatIf | None) -> Ints:
        """Return two arrays: each node's idle GPUs, and the most that is free on a shared one."""
        column = self._cluster.column(GPU)
        return _room(self._with(what_if), self._cluster.allocatable, used, column, rows)

    def free(self, rows: Ints, used: Ints, what_if: WhatIf | None) -> Ints:
        """Return the thousandths free, as [node, GPU].

        The GPUs that are in use as a whole are taken to be the last ones without shares.
        """
        column = self._cluster.column_of.get(GPU)
        if column is None:
            return np.zeros((len(rows), 0), np.int64)
        most = self._cluster.derived(
            "most GPUs", lambda: int(self._cluster.allocatable[:, column].max()) // WHOLE
        )
        shares = padded(self._with(what_if), 0, min(most, _MOST_SHOWN))
        idle = _room(shares, self._cluster.allocatable, used, column, rows)[0]
        return _free(shares, idle, rows)

    def _all_rows(self) -> Ints:
        if len(self._shares) < len(self._cluster.allocatable):
            self._shares = padded(self._shares, len(self._cluster.allocatable))
        return self._shares

    def _with(self, what_if: WhatIf | None) -> Ints:
        if what_if is None:
            return self._all_rows()
        shares, (rows, pods, _) = self._all_rows().copy(), what_if.entries
        for sign in (-1, 1):
            for entry in np.flatnonzero(what_if.signs == sign):
                pod, row = pods[entry], rows[entry]
                if share := pod.shape.template.gpu_share:
                    device = pod.device if sign < 0 else _tightest(shares[row], share)
                    shares = padded(shares, 0, device + 1)
                    shares[row, device] += sign * share
        return shares


def _tightest(shares: Ints, share: int) -> int:
    """Return the fullest shared GPU that has room, or else the first without shares."""
    taken = [*shares.tolist(), 0]
    return taken.index(max(amount for amount in taken if amount + share <= WHOLE))


@kernel
def _room(shares: Ints, allocatable: Ints, used: Ints, column: int, rows: Ints) -> Ints:
    room = np.zeros((2, len(rows)), np.int64)
    for i in range(len(rows)):
        row = rows[i]
        left = allocatable[row, column] - used[row, column]
        for gpu in range(shares.shape[1]):
            if shares[row, gpu]:
                left -= WHOLE - shares[row, gpu]
                room[1, i] = max(room[1, i], WHOLE - shares[row, gpu])
        room[0, i] = left // WHOLE
    return room


@kernel
def _free(shares: Ints, idle: Ints, rows: Ints) -> Ints:
    free = np.zeros((len(rows), shares.shape[1]), np.int64)
    for i in range(len(rows)):
        left = idle[i]
        for gpu in range(shares.shape[1]):
            if shares[rows[i], gpu]:
                free[i, gpu] = WHOLE - shares[rows[i], gpu]
            elif left > 0:
                free[i, gpu] = WHOLE
                left -= 1
    return free

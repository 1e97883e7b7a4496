"""Each node's pods in order of importance, as columns, for preemption to choose from."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim.cluster.state import Cluster, padded
from sim.objects.node_columns import Ints
from sim.objects.pod import Pod


def _importance(pod: Pod) -> tuple[int, int, int]:
    return -pod.shape.priority, pod.started, pod.uid


class Ranking:
    """The matrices are [row, place], and hold `count[row]` pods. Call `refresh` before reading."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.count: Ints = np.zeros(0, np.int64)
        self.pods: NDArray[Any] = np.zeros((0, 0), object)
        self.priority: Ints = np.zeros((0, 0), np.int64)
        self.started: Ints = np.zeros((0, 0), np.int64)
        self.requests: Ints = np.zeros((0, 0, 0), np.int64)
        cluster.store.on_bound.append(self._touch)

    def refresh(self) -> None:
        cluster = self._cluster
        places = max([len(cluster.pods_on[row]) for row in cluster.touched], default=0)
        rows, width = cluster.requested.shape
        if places > self.pods.shape[1] or self.requests.shape[::2] != (rows, width):
            places += places // 4
            self.count = padded(self.count, rows)
            self.pods = padded(self.pods, rows, places)
            self.priority = padded(self.priority, rows, places)
            self.started = padded(self.started, rows, places)
            self.requests = padded(self.requests, rows, places, width)
        for row in cluster.touched:
            pods = sorted(cluster.pods_on[row], key=_importance)
            count = self.count[row] = len(pods)
            for place, pod in enumerate(pods):
                self.pods[row, place] = pod
                self.priority[row, place] = pod.shape.priority
                self.started[row, place] = pod.started
            if count:
                self.requests[row, :count] = [cluster.vector(pod.shape) for pod in pods]
        cluster.touched.clear()

    def with_pods_below(self, priority: int, rows: Ints, start: int) -> Ints:
        """Those of the rows that hold a lower pod, beginning at `start` and wrapping."""
        rows = np.concatenate([rows[start:], rows[:start]])
        count = self.count[rows]
        return rows[(count > 0) & (self.priority[rows, count - 1] < priority)]

    def below(self, priority: int, rows: Ints) -> tuple[Ints, Ints]:
        """The lower pods, node by node: each one's index in `rows`, and its place."""
        held = np.arange(self.priority.shape[1]) < self.count[rows, None]
        owners, places = np.nonzero(held & (self.priority[rows] < priority))
        return owners.copy(), places

    def _touch(self, pod: Pod) -> None:
        self._cluster.touched.add(pod.row)  # its start time is known now

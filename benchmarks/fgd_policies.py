"""The six policies of "Beware of Fragmentation" (Weng et al., USENIX ATC 2023), as plugins.

Each is meant to be the only score of its profile. Amounts are thousandths of a core or of a GPU.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import sim

Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

GPU, GPU_MODEL = "nvidia.com/gpu", "nvidia.com/gpu.product"
WHOLE = 1000
MOST_CPU, MOST_GPU = 128_000, 8000  # The paper scales by its largest node, not by each node.
TYPICAL_PERCENT = 95


class Ask(NamedTuple):
    """What a pod asks for. Ties between typical pods go by the order of these fields."""

    cpu: int
    gpu_milli: int  # This is the share of each GPU.
    num_gpu: int
    gpu_spec: str = ""  # These are the allowed models, joined by "|".

    @classmethod
    def of(cls, pod: Any) -> Ask:
        requests = pod.requests
        gpu = round(requests[GPU] * WHOLE)
        return cls(round(requests["cpu"] * 1000), min(gpu, WHOLE), -(-gpu // WHOLE))

    @property
    def gpu(self) -> int:
        return self.gpu_milli * self.num_gpu

    @property
    def shares(self) -> bool:
        return 0 < self.gpu < WHOLE


class Policy(sim.Plugin):
    """The base of the policies. By default, a share goes to the fullest GPU that has room."""

    reads = sim.Reads.NODE_PODS

    def prepare(self, pod: Any) -> Ask:
        return Ask.of(pod)


class Random(Policy):
    """This policy picks a node and a GPU at random."""

    reads = sim.Reads.ANYTHING

    def score(self, pod: Any, nodes: Any, ask: Ask) -> Ints:
        # One winner, so that the rule for ties has no say.
        scores = np.zeros(len(nodes), np.int64)
        scores[self.context.random.integers(len(nodes))] = 100
        return scores

    def pick_gpu(self, pod: Any, node: Any) -> int:
        return int(self.context.random.choice(np.flatnonzero(node.gpus >= Ask.of(pod).gpu_milli)))


class DotProd(Policy):
    """This policy prefers the least dot product of what is free and what the pod asks for."""

    def score(self, pod: Any, nodes: Any, ask: Ask) -> Ints:
        cpu = _free(nodes, "cpu") / MOST_CPU * (ask.cpu / MOST_CPU)
        gpu = _free(nodes, GPU) / MOST_GPU * (ask.gpu / MOST_GPU)
        return (100 * (1 - (cpu + gpu) / 2)).astype(np.int64)


class BestFit(Policy):
    """This policy prefers the node that has the least left over."""

    def score(self, pod: Any, nodes: Any, ask: Ask) -> Ints:
        cpu = (_free(nodes, "cpu") - ask.cpu) / MOST_CPU
        gpu = (_free(nodes, GPU) - ask.gpu) / MOST_GPU
        return (100 * (1 - (cpu + gpu) / 2)).astype(np.int64)


class GpuPacking(Policy):
    """This policy prefers a GPU in use, then a node in use, then the smallest idle node."""

    def score(self, pod: Any, nodes: Any, ask: Ask) -> Ints:
        if not ask.gpu:
            return np.zeros(len(nodes), np.int64)
        scores = np.full(len(nodes), max(50 - ask.num_gpu, 33))
        if ask.shares:
            tightest = np.full(len(nodes), WHOLE)
            for left in nodes.gpus.T:  # A loop is quicker, as numpy reduces short rows slowly.
                np.minimum(tightest, left, out=tightest, where=left >= ask.gpu_milli)
            scores = np.where(tightest < WHOLE, 100 - tightest // 100, scores)
        count = nodes.allocatable[GPU].astype(np.int64)
        return np.where(nodes.requested[GPU] == 0, np.maximum(33 - count, count), scores)


class GpuClustering(Policy):
    """This policy groups the pods that share a GPU, and those that take equally many whole GPUs."""

    def start(self) -> None:
        self._pods = ByRow()
        self._alike: dict[int, ByRow] = defaultdict(ByRow)  # The key is a `_kind`.

    def add_pod(self, pod: Any, row: int) -> None:
        self._count(Ask.of(pod), row, 1)

    def remove_pod(self, pod: Any, row: int) -> None:
        self._count(Ask.of(pod), row, -1)

    def score(self, pod: Any, nodes: Any, ask: Ask) -> Ints:
        if not ask.gpu:
            return np.zeros(len(nodes), np.int64)
        pods, alike = self._pods[nodes.rows], self._alike[self._kind(ask)][nodes.rows]
        base = np.where(alike > 0, np.where(alike == pods, 75, 50), np.where(pods == 0, 25, 0))
        return base + 25 * (MOST_GPU - _free(nodes, GPU)) // MOST_GPU

    def _count(self, ask: Ask, row: int, change: int) -> None:
        if ask.gpu:
            self._pods[row] += change
            self._alike[self._kind(ask)][row] += change

    @staticmethod
    def _kind(ask: Ask) -> int:
        return 0 if ask.shares else ask.num_gpu


class FGD(Policy):
    """Fragmentation gradient descent: the least rise in GPU that typical pods could not use.

    A score is kept until a pod joins or leaves its node, so the nodes themselves must not change.
    """

    def __init__(self, workload: Iterable[Ask]) -> None:
        self.typical = typical_pods(workload)
        cpu, gpu_milli, num_gpu, _ = zip(*self.typical, strict=True)
        self._cpu, self._num_gpu = np.array(cpu), np.array(num_gpu)
        self._counts = np.array(list(self.typical.values()))
        # [left on a GPU, typical pod]
        left = np.arange(WHOLE + 1)[:, None]
        self._fits = (left >= np.array(gpu_milli)).astype(np.int32)
        self._scraps = (left * (1 - self._fits)).astype(np.int32)

    def start(self) -> None:
        self._changes = ByRow()
        self._scores: dict[Ask, ByRow] = defaultdict(ByRow)
        self._scored_at: dict[Ask, ByRow] = defaultdict(lambda: ByRow(-1))
        self._allowed: dict[str | None, Mask] = {}

    def add_pod(self, pod: Any, row: int) -> None:
        self._changes[row] += 1

    def remove_pod(self, pod: Any, row: int) -> None:
        self._changes[row] += 1

    def score(self, pod: Any, nodes: Any, ask: Ask) -> Ints:
        rows, scores, scored_at = nodes.rows, self._scores[ask], self._scored_at[ask]
        changes = self._changes[rows]
        stale = np.flatnonzero(scored_at[rows] != changes)
        if len(stale):
            cpu, gpus = _free(nodes, "cpu")[stale], nodes.gpus[stale]
            models = nodes.label(GPU_MODEL)[stale]
            scores[rows[stale]] = self._options(ask, cpu, gpus, models).max(axis=1)
            scored_at[rows[stale]] = changes[stale]
        return scores[rows]

    def pick_gpu(self, pod: Any, node: Any) -> int:
        ask, gpus = Ask.of(pod), node.gpus.tolist()
        choices = {left for left in gpus if left >= ask.gpu_milli}
        if len(choices) == 1:
            return int(gpus.index(choices.pop()))
        cpu, model = np.array([round(node.free["cpu"] * 1000)]), node.labels.get(GPU_MODEL)
        return int(self._options(ask, cpu, np.array([gpus]), [model]).argmax())

    def _options(self, ask: Ask, cpu: Ints, gpus: Ints, models: Iterable[str | None]) -> Ints:
        """Score each option on each node. A share has one for each GPU, with -1 if unusable."""
        idle = gpus == WHOLE
        rank = idle * idle.cumsum(axis=1)  # This numbers each node's idle GPUs, from 1.
        if ask.shares:  # Idle GPUs are alike, so the first stands for them all.
            node, option = np.nonzero((gpus >= ask.gpu_milli) & (rank <= 1))
            after = gpus[node]
            after[np.arange(len(node)), option] -= ask.gpu_milli
        else:
            node, option = np.arange(len(gpus)), np.zeros(len(gpus), np.intp)
            after = np.where(idle & (rank <= ask.num_gpu), 0, gpus)
        allowed = np.array([self._allows(model) for model in models])
        unusable = self._unusable(
            np.concatenate([cpu, cpu[node] - ask.cpu]),
            np.concatenate([gpus, after]),
            np.concatenate([allowed, allowed[node]]),
        )
        fall = unusable[node] - unusable[len(gpus) :]
        scores = np.full((len(gpus), gpus.shape[1] if ask.shares else 1), -1)
        scores[node, option] = 100 / (1 + np.exp(-fall / self._counts.sum() / WHOLE))
        return scores

    def _unusable(self, cpu: Ints, gpus: Ints, allowed: Mask) -> Ints:
        """Return each node's fragmentation, times the count of typical pods to keep it exact."""
        fitting = self._fits.take(gpus.T, axis=0).sum(axis=0, dtype=np.int32)
        scraps = self._scraps.take(gpus.T, axis=0).sum(axis=0, dtype=np.int32)
        hosts = allowed & (cpu[:, None] >= self._cpu) & (fitting >= self._num_gpu)
        return np.where(hosts, scraps, gpus.sum(axis=1)[:, None]) @ self._counts

    def _allows(self, model: str | None) -> Mask:
        """Say which typical pods can use GPUs of this model."""
        if model not in self._allowed:
            self._allowed[model] = np.array(
                [
                    ask.gpu > 0 and (not ask.gpu_spec or model in ask.gpu_spec.split("|"))
                    for ask in self.typical
                ]
            )
        return self._allowed[model]


def typical_pods(workload: Iterable[Ask]) -> dict[Ask, int]:
    """Return the commonest asks, with their counts, that together cover 95% of the workload."""
    counts = Counter(workload)
    typical: dict[Ask, int] = {}
    for ask in sorted(counts, key=lambda ask: (counts[ask], ask), reverse=True):
        typical[ask] = counts[ask]
        if 100 * sum(typical.values()) >= TYPICAL_PERCENT * counts.total():
            break
    return typical


class ByRow:
    """A number for each node. It grows, as a plugin is not told how many rows there will be."""

    def __init__(self, initial: int = 0) -> None:
        self._initial = initial
        self._values: Ints = np.zeros(0, np.int64)

    def __getitem__(self, rows: Ints | int) -> Any:
        try:
            return self._values[rows]
        except IndexError:
            return self._grown(rows)[rows]

    def __setitem__(self, rows: Ints | int, values: Ints | int) -> None:
        try:
            self._values[rows] = values
        except IndexError:
            self._grown(rows)[rows] = values

    def _grown(self, rows: Ints | int) -> Ints:
        more = int(np.max(rows)) + 1 - len(self._values)
        self._values = np.append(self._values, np.full(more, self._initial))
        return self._values


def _free(nodes: Any, resource: str) -> Ints:
    return np.rint(nodes.free[resource] * 1000).astype(np.int64)

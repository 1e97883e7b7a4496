"""A what-if adds pods to nodes or takes them off, without changing the cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sim.objects.pods.pod import Pod
from sim.util.arrays import Ints
from sim.util.jit import kernel


class Entries(NamedTuple):
    """The pods of a what-if as parallel arrays, each with its node's row and its requests."""

    rows: Ints
    pods: NDArray[Any]
    requests: Ints  # It is indexed by [entry, column].

    def joined(self, other: Entries) -> Entries:
        return Entries(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))


class WhatIf:
    """A change in which each entry is added (sign 1), taken off (-1) or left as it is (0)."""

    def __init__(
        self, base: Ints, entries: Entries, signs: Ints, requested: Ints | None = None
    ) -> None:
        self._base = base
        self.entries = entries
        self.signs = signs
        self._requested = requested
        self._weights: dict[Callable[[Pod], int], Ints] = {}

    @classmethod
    def of_amounts(cls, requested: Ints) -> WhatIf:
        """Return a what-if for a filter that reads nothing but the requested amounts."""
        none = np.zeros(0, np.int64)
        return cls(requested, Entries(none, none, requested[:0]), none, requested)

    def with_signs(self, signs: Ints) -> WhatIf:
        """Return a what-if of the same entries with other signs. The two share cached weights."""
        other = WhatIf(self._base, self.entries, signs)
        other._weights = self._weights
        return other

    @property
    def requested(self) -> Ints:
        """The cluster's `requested` matrix as it would be."""
        if self._requested is None:
            entries = self.entries
            self._requested = _shifted(self._base, entries.rows, entries.requests, self.signs)
        return self._requested

    def change(self, weigh: Callable[[Pod], int]) -> Ints:
        """Return, for each row, the signed sum of `weigh` over its entries."""
        if weigh not in self._weights:
            self._weights[weigh] = np.array([weigh(pod) for pod in self.entries.pods], np.int64)
        change = np.zeros(len(self._base), np.int64)
        np.add.at(change, self.entries.rows, self._weights[weigh] * self.signs)
        return change

    def applied_to(self, pods: Iterable[Pod], row: int) -> list[Pod]:
        """Given the pods on the node of this row, return those that would be there."""
        here, all_pods = self.entries.rows == row, self.entries.pods
        gone = set(all_pods[here & (self.signs < 0)])
        return [pod for pod in pods if pod not in gone] + list(all_pods[here & (self.signs > 0)])


@kernel
def _shifted(base: Ints, rows: Ints, requests: Ints, signs: Ints) -> Ints:
    shifted = np.empty_like(base)
    source, target = base.reshape(-1), shifted.reshape(-1)
    for cell in range(len(source)):  # This is several times quicker than numba's own copy.
        target[cell] = source[cell]
    for entry in range(len(rows)):
        if signs[entry]:
            for column in range(requests.shape[1]):
                shifted[rows[entry], column] += signs[entry] * requests[entry, column]
    return shifted

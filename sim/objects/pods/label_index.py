"""Indexes that find pods for a selector, and selectors for a pod, without trying every pair."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape
from sim.util.reuse import reused

T = TypeVar("T", bound=Hashable)

Label = tuple[str, str]
_NAMESPACE = ""  # No real label has this key.
_ANYTHING: Label = ("", "*")


@reused
def _labels(shape: Shape) -> list[Label]:
    """Return a shape's labels, with one for its namespace and one that every shape has."""
    return [*shape.labels.items(), (_NAMESPACE, shape.namespace), _ANYTHING]


def _required_labels(pods: PodFilter) -> Iterator[list[Label]]:
    """Yield lists of labels, such that any pod that the filter picks has a label from each list."""
    if pods.selector is None:
        yield []
        return
    for label in pods.selector.match_labels.items():
        yield [label]
    for requirement in pods.selector.match_expressions:
        if requirement.operator == "In":
            yield [(requirement.key, value) for value in dict.fromkeys(requirement.values)]
    if pods.namespace_selector is None:
        yield [(_NAMESPACE, name) for name in dict.fromkeys(pods.namespaces)]
    else:
        yield [_ANYTHING]


class _Buckets(dict[Label, dict[T, None]], Generic[T]):
    """Items by label, each bucket in the order in which its items came."""

    def rarest(self, pods: PodFilter) -> list[Label]:
        """Return the filter's list of required labels under which the fewest items are kept."""
        rarest, fewest = [], math.inf
        for labels in _required_labels(pods):
            count = 0
            for label in labels:
                count += len(self.get(label, ()))
            if count < fewest:
                rarest, fewest = labels, count
        return rarest

    def put(self, labels: Iterable[Label], item: T) -> None:
        for label in labels:
            self.setdefault(label, {})[item] = None

    def remove(self, labels: Iterable[Label], item: T) -> None:
        for label in labels:
            del self[label][item]
            if not self[label]:
                del self[label]

    def get_all(self, labels: Iterable[Label]) -> list[T]:
        return [item for label in labels if label in self for item in self[label]]


class SelectorIndex(Generic[T]):
    """An index of items that each have a PodFilter, which finds those that may pick a pod."""

    def __init__(self) -> None:
        self._buckets: _Buckets[T] = _Buckets()
        self._labels_of: dict[T, list[Label]] = {}

    def __len__(self) -> int:
        return len(self._labels_of)

    def add(self, item: T, pods: PodFilter) -> None:
        self._labels_of[item] = self._buckets.rarest(pods)
        self._buckets.put(self._labels_of[item], item)

    def discard(self, item: T) -> None:
        self._buckets.remove(self._labels_of.pop(item, ()), item)

    def candidates(self, shape: Shape) -> list[T]:
        """Return every item whose filter picks the shape, and maybe some whose filter does not."""
        return self._buckets.get_all(_labels(shape))


class PodIndex:
    """An index of pods by shape, and of their shapes by label."""

    def __init__(self, pods: Iterable[Pod] = ()) -> None:
        self._buckets: _Buckets[Shape] = _Buckets()
        self.pods_of: dict[Shape, dict[Pod, None]] = {}
        for pod in pods:
            self.add(pod, pod.shape)

    def add(self, pod: Pod, shape: Shape) -> None:
        pods = self.pods_of.get(shape)
        if pods is None:
            pods = self.pods_of[shape] = {}
            self._buckets.put(_labels(shape), shape)
        pods[pod] = None

    def remove(self, pod: Pod, shape: Shape) -> None:
        pods = self.pods_of[shape]
        del pods[pod]
        if not pods:
            del self.pods_of[shape]
            self._buckets.remove(_labels(shape), shape)

    def candidates(self, pods: PodFilter) -> list[Shape]:
        """Return every shape that the filter picks, and perhaps some that it does not."""
        return self._buckets.get_all(self._buckets.rarest(pods))

"""Finding pods for a selector, and selectors for a pod, without trying every pair."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import PodFilter, Shape

T = TypeVar("T", bound=Hashable)

Label = tuple[str, str]
_NAMESPACE = ""  # no label has this key
_ANYTHING: Label = ("", "*")


def _labels(shape: Shape) -> list[Label]:
    return [*shape.labels.items(), (_NAMESPACE, shape.namespace), _ANYTHING]


def _anchors(pods: PodFilter) -> Iterator[list[Label]]:
    """Yield lists of labels such that a picked pod has one label of each list."""
    if pods.selector is None:
        yield []
        return
    for requirement in pods.selector.requirements:
        if requirement.operator == "In":
            yield [(requirement.key, value) for value in dict.fromkeys(requirement.values)]
    if pods.namespace_selector is None:
        yield [(_NAMESPACE, name) for name in dict.fromkeys(pods.namespaces)]
    else:
        yield [_ANYTHING]


class _Buckets(dict[Label, dict[T, None]], Generic[T]):
    def rarest(self, pods: PodFilter) -> list[Label]:
        return min(_anchors(pods), key=lambda labels: sum(len(self.get(x, ())) for x in labels))

    def put(self, labels: Iterable[Label], item: T) -> None:
        for label in labels:
            self.setdefault(label, {})[item] = None

    def drop(self, labels: Iterable[Label], item: T) -> None:
        for label in labels:
            del self[label][item]
            if not self[label]:
                del self[label]

    def under(self, labels: Iterable[Label]) -> list[T]:
        return [item for label in labels for item in self.get(label, ())]


class SelectorIndex(Generic[T]):
    """Items that each have a filter."""

    def __init__(self) -> None:
        self._buckets: _Buckets[T] = _Buckets()
        self._anchor: dict[T, list[Label]] = {}

    def __len__(self) -> int:
        return len(self._anchor)

    def add(self, item: T, pods: PodFilter) -> None:
        self._anchor[item] = self._buckets.rarest(pods)
        self._buckets.put(self._anchor[item], item)

    def discard(self, item: T) -> None:
        self._buckets.drop(self._anchor.pop(item, ()), item)

    def candidates(self, shape: Shape) -> list[T]:
        """Every item whose filter picks the shape, and some whose filter does not."""
        return self._buckets.under(_labels(shape))


class PodIndex:
    """Pods, by shape and label."""

    def __init__(self, pods: Iterable[Pod] = ()) -> None:
        self._buckets: _Buckets[Shape] = _Buckets()
        self.pods_of: dict[Shape, dict[Pod, None]] = {}
        for pod in pods:
            self.add(pod, pod.shape)

    def add(self, pod: Pod, shape: Shape) -> None:
        alike = self.pods_of.get(shape)
        if alike is None:
            alike = self.pods_of[shape] = {}
            self._buckets.put(_labels(shape), shape)
        alike[pod] = None

    def remove(self, pod: Pod, shape: Shape) -> None:
        alike = self.pods_of[shape]
        del alike[pod]
        if not alike:
            del self.pods_of[shape]
            self._buckets.drop(_labels(shape), shape)

    def candidates(self, pods: PodFilter) -> list[Shape]:
        """Every shape that the filter picks, and some that it does not."""
        return self._buckets.under(self._buckets.rarest(pods))

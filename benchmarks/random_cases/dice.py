"""Random choices, and the small vocabulary that makes random objects meet each other."""

import random
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
Manifest = dict[str, Any]

HOST = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
GPU = "example.com/gpu"
NIC = "vendor.io/nic"
HUGE = "hugepages-2Mi"
NAMESPACES = ("default", "blue", "green")
TOPOLOGY = (HOST, ZONE, ZONE, "rack", REGION)
NODE_LABELS = {
    ZONE: ("a", "b", "c"),
    REGION: ("east", "west"),
    "rack": ("r1", "r2", "r3", ""),
    "cores": ("4", "016", "64", "many"),
}
POD_LABELS = {"app": ("web", "db", "cache"), "tier": ("front", "back", "")}
NAMESPACE_LABELS = {"team": ("x", "y"), "kubernetes.io/metadata.name": NAMESPACES}
IMAGES = ("app", "app:latest", "app:2", "host:5000/tool", "host:5000/tool:latest", "base@sha256:ab")


class Dice(random.Random):
    """The random draws of one case. `topics` holds how likely each feature is in that case."""

    topics: dict[str, float]

    def chance(self, share: float) -> bool:
        return self.random() < share

    def wants(self, topic: str, scale: float = 1) -> bool:
        return self.chance(self.topics.get(topic, 0) * scale)

    def one(self, *options: T) -> T:
        return self.choice(options)

    def few(self, options: Sequence[T], least: int = 1, most: int = 2) -> list[T]:
        return self.sample(options, min(len(options), self.randint(least, most)))

    def many(self, make: Callable[[], T], least: int = 1, most: int = 2) -> list[T]:
        return [make() for _ in range(self.randint(least, most))]

    def some(self, share: float, /, **fields: Any) -> Manifest:
        return {key: value for key, value in fields.items() if self.chance(share)}

    def labels(self, vocabulary: dict[str, Any], share: float = 0.85) -> dict[str, str]:
        return {key: self.choice(found) for key, found in vocabulary.items() if self.chance(share)}

    def requirement(self, vocabulary: dict[str, Any]) -> Manifest:
        key = self.choice(list(vocabulary))
        if key == "cores" and self.chance(0.7):
            return {"key": key, "operator": self.one("Gt", "Lt"), "values": [self.one("4", "16")]}
        operator = self.one("In", "In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist")
        values = {"values": self.few(vocabulary[key])} if operator.endswith("In") else {}
        return {"key": key, "operator": operator, **values}

    def selector(self, vocabulary: dict[str, Any] = POD_LABELS) -> Manifest:
        key = self.choice(list(vocabulary))
        plain = {"matchLabels": {key: self.choice(vocabulary[key])}}
        rich = {"matchExpressions": [self.requirement(vocabulary)]}
        return self.one(plain, plain, plain, rich, rich, rich, plain | rich, {})


def manifest(
    version: str, kind: str, name: str, meta: Manifest | None = None, **body: Any
) -> Manifest:
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name, **(meta or {})}, **body}

"""Makes the objects of a catalog from what a cloud says about its machines."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from sim.objects.catalog import aws
from sim.objects.catalog.kinds import API_VERSION
from sim.objects.decoding import Document
from sim.objects.meta import ARCHITECTURE
from sim.objects.values.quantity import CPU, GPU, MEMORY, PODS, STORAGE

_ARCHES = {"x86_64": "amd64", "x86": "amd64", "x64": "amd64", "aarch64": "arm64", "arm": "arm64"}
_GPU_RESOURCES = {"": GPU, "nvidia": GPU, "amd": "amd.com/gpu", "habana": "habana.ai/gaudi"}


@dataclass
class Machine:
    """An instance type as it is sold. CPU is in thousandths, and memory is in bytes."""

    name: str
    cpu: int
    memory: int
    arch: str = ""
    pods: int = 110
    gpus: int = 0
    disk: int | None = None
    # These are the ends of labels' keys, such as `hypervisor`, with their values.
    traits: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    # These are in counted units. On EC2, those that are missing follow from the provider's rules.
    allocatable: dict[str, int] = field(default_factory=dict)
    more: dict[str, Any] = field(default_factory=dict)  # These go into the spec as they are.

    def document(self, source: str) -> Document:
        """Return the InstanceType."""
        arch = _ARCHES.get(self.arch.lower(), self.arch.lower() or "amd64")
        traits = {key: text.lower().replace(" ", "-") for key, text in self.traits.items() if text}
        labels = {ARCHITECTURE: arch, "kubernetes.io/os": "linux"}
        labels |= (of_name := aws.labels_of_name(self.name))
        capacity = {CPU: self.cpu, MEMORY: self.memory, PODS: self.pods}
        allocatable = {}
        if self.disk is not None:
            capacity[STORAGE] = self.disk
        if of_name:
            mebibytes = self.memory // aws.MEBIBYTE
            traits |= {"cpu": f"{self.cpu / 1000:g}", "memory": str(mebibytes)}
            capacity[MEMORY] = memory = aws.memory_capacity(mebibytes, arch)
            allocatable = {
                CPU: self.cpu - aws.reserved_cpu(self.cpu / 1000),
                MEMORY: max(0, memory - aws.reserved_memory(self.pods) - aws.EVICTION_MEMORY),
                STORAGE: aws.allocatable_disk(capacity.setdefault(STORAGE, aws.DEFAULT_DISK)),
            }
        if self.gpus:
            traits["gpu-count"] = str(self.gpus)
            if resource := _GPU_RESOURCES.get(traits.get("gpu-manufacturer", "")):
                capacity[resource] = self.gpus * (1000 if resource == GPU else 1)
        labels |= {aws.LABEL + key: text for key, text in traits.items()} | self.labels
        spec = {
            "labels": labels,
            "capacity": _quantities(capacity),
            "allocatable": _quantities(allocatable | self.allocatable),
        }
        return _document("InstanceType", self.name, spec | self.more, source)


def price_list(spec: dict[str, Any], source: str) -> Document:
    """Return a PriceList that is named after its file."""
    return _document("PriceList", source.replace("/", "-").strip(".-"), spec, source)


def _document(kind: str, name: str, spec: dict[str, Any], source: str) -> Document:
    header = {"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}}
    return Document(header | {"spec": spec}, source)


def _quantities(amounts: dict[str, int]) -> dict[str, str]:
    return {key: f"{n}m" if key in (CPU, GPU) else str(n) for key, n in amounts.items()}

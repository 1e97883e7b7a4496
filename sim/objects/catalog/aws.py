"""What Karpenter's AWS provider makes of an EC2 instance type, with Amazon Linux's defaults."""

from __future__ import annotations

import math
import re

LABEL = "karpenter.k8s.aws/instance-"
MEBIBYTE = 2**20
DEFAULT_DISK = 20 * 2**30
EVICTION_MEMORY = 100 * MEBIBYTE
RESERVED_DISK = 2**30

_NAME = re.compile(r"(([a-z]+)(?:-\d+tb)?(\d+)[a-z0-9-]*)\.([a-z0-9-]+)")
# Each entry has a range of cores, and the thousandths that the kubelet keeps of each of them.
_RESERVED_CPU = ((0, 1, 60), (1, 2, 10), (2, 4, 5), (4, math.inf, 2.5))


def labels_of_name(name: str) -> dict[str, str]:
    """Return the labels that follow from a name such as `c6gn.xlarge`, or none for other names."""
    match = _NAME.fullmatch(name)
    keys = ("family", "category", "generation", "size")
    return (
        {LABEL + key: text for key, text in zip(keys, match.groups(), strict=True)} if match else {}
    )


def memory_capacity(mebibytes: int, arch: str) -> int:
    """Return the bytes that the kernel reports, which is less than the size that is sold."""
    mebibytes -= 64 if arch == "arm64" else 0
    return (mebibytes - math.ceil(0.075 * mebibytes)) * MEBIBYTE


def reserved_cpu(cores: float) -> int:
    """Return the thousandths of a core that pods cannot request."""
    return sum(int(max(0, min(cores, last) - first) * each) for first, last, each in _RESERVED_CPU)


def reserved_memory(pods: int) -> int:
    """Return the bytes that the kubelet keeps for itself on a node with room for this many pods."""
    return (255 + 11 * pods) * MEBIBYTE


def allocatable_disk(size: int) -> int:
    return max(0, size - RESERVED_DISK - math.ceil(size / 10))

"""The objects for what a real cluster keeps in flags, in ConfigMaps and in its cloud account."""

from __future__ import annotations

import re
from typing import ClassVar

from sim.objects.decoding import StrictStruct
from sim.objects.kinds.node import Node
from sim.objects.meta import Count, KubeObject
from sim.tiers.autoscaler.flags import Flags, parse_flags
from sim.tiers.dra.slices import ResourceSlice

PREFIX = "cluster-autoscaler.kubernetes.io/"  # All its annotations start so.
STATUS_MAP, PRIORITIES_MAP = "cluster-autoscaler-status", "cluster-autoscaler-priority-expander"


class AutoscalerSpec(StrictStruct, frozen=True):
    args: tuple[str, ...] = ()
    version: str = ""  # Some defaults depend on it. The latest is taken if it is empty.

    def __post_init__(self) -> None:
        if self.version and self.minor is None:
            raise ValueError("version: expected one such as 1.34")
        try:
            _ = self.flags
        except ValueError as error:
            raise ValueError(f"args: {error}") from None

    @property
    def minor(self) -> int | None:
        match = re.match(r"v?1\.(\d{1,3})\b", self.version)
        return int(match[1]) if match else None

    @property
    def flags(self) -> Flags:
        return parse_flags(self.args, self.minor)


class ClusterAutoscaler(KubeObject, frozen=True, kw_only=True):
    """It turns the autoscaler on. Of several, the last one counts."""

    group: ClassVar[str] = "schedsim.io"
    spec: AutoscalerSpec = AutoscalerSpec()


class Sizes(StrictStruct, frozen=True, kw_only=True):
    min_size: Count = 0
    max_size: Count

    def __post_init__(self) -> None:
        if self.min_size > self.max_size:
            raise ValueError("minSize: is above maxSize")


class NodeGroupSpec(Sizes, frozen=True, kw_only=True):
    template: Node | None = None  # Without it, new nodes are copies of the group's own.
    other_templates: tuple[Node, ...] = ()  # A group that spans zones has one for each further one.
    slices: tuple[ResourceSlice, ...] = ()  # Each new node gets a copy of these.


class NodeGroup(KubeObject, frozen=True, kw_only=True):
    """The limits of the pool of the same name, and what its new nodes are like."""

    group: ClassVar[str] = "schedsim.io"
    spec: NodeGroupSpec


class CloudGroup(Sizes, frozen=True, kw_only=True):
    """A group under the name that its cloud has for it."""

    name: str
    size: Count | None = None


class StatusSpec(StrictStruct, frozen=True):
    node_groups: tuple[CloudGroup, ...] = ()


class ClusterAutoscalerStatus(KubeObject, frozen=True, kw_only=True):
    """What is read of the ConfigMap `cluster-autoscaler-status`. It turns the autoscaler on too."""

    group: ClassVar[str] = "schedsim.io"
    spec: StatusSpec = StatusSpec()


class PrioritiesSpec(StrictStruct, frozen=True):
    priorities: dict[str, tuple[str, ...]] = {}  # noqa: RUF012 - msgspec copies it

    def __post_init__(self) -> None:
        for number, patterns in self.priorities.items():
            if not re.fullmatch(r"-?\d{1,10}", number):
                raise ValueError(f"priorities: expected whole numbers, not {number[:40]!r}")
            for pattern in patterns:
                try:
                    re.compile(pattern)
                except (re.error, OverflowError, RecursionError):
                    problem = f"{pattern[:40]!r} is not a regular expression"
                    raise ValueError(f"priorities.{number}: {problem}") from None


class ExpanderPriorities(KubeObject, frozen=True, kw_only=True):
    """What is read of the ConfigMap `cluster-autoscaler-priority-expander`."""

    group: ClassVar[str] = "schedsim.io"
    spec: PrioritiesSpec = PrioritiesSpec()


KINDS = (ClusterAutoscaler, NodeGroup, ClusterAutoscalerStatus, ExpanderPriorities)

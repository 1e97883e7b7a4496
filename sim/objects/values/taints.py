"""Taints and tolerations."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, Protocol

from sim.objects.decoding import LenientStruct, StrictStruct

NOT_READY = "node.kubernetes.io/not-ready"
UNREACHABLE = "node.kubernetes.io/unreachable"
UNSCHEDULABLE = "node.kubernetes.io/unschedulable"


class Taint(LenientStruct, frozen=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


CORDON = Taint(UNSCHEDULABLE, "NoSchedule")


class AnyTaint(Protocol):
    """What a toleration reads of a node's taint or a device's."""

    @property
    def key(self) -> str: ...
    @property
    def value(self) -> str: ...
    @property
    def effect(self) -> str: ...


class Toleration(StrictStruct, frozen=True, cache_hash=True):
    key: str = ""
    operator: Literal["", "Equal", "Exists"] = "Equal"
    value: str = ""
    effect: Literal["", "NoSchedule", "PreferNoSchedule", "NoExecute"] = ""
    toleration_seconds: int | None = None

    def __post_init__(self) -> None:
        if self.operator == "Exists" and self.value:
            raise ValueError("value: must be empty when the operator is Exists")
        if self.operator != "Exists" and not self.key:
            raise ValueError("operator: must be Exists when the key is empty")

    def tolerates(self, taint: AnyTaint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


def tolerated(taint: Taint, tolerations: Iterable[Toleration]) -> bool:
    return any(toleration.tolerates(taint) for toleration in tolerations)


def repels(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> bool:
    """Return whether one of the taints keeps a pod with these tolerations from being placed."""
    return any(
        taint.effect != "PreferNoSchedule" and not tolerated(taint, tolerations) for taint in taints
    )

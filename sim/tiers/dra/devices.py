"""Devices and pools as the allocator sees them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

from sim.tiers.dra import cel, cel_values
from sim.tiers.dra.slices import Attribute, DeviceSpec, DeviceTaint, Reach

Identity = tuple[str, str, str]  # driver, pool, name
CounterKey = tuple[str, str]  # the set, and the counter's name

_MODEL_ATTRIBUTES = ("productName", "model", "modelName", "type")


class Traits:
    """All that a selector can see. Devices that look alike share one, and so their verdicts."""

    def __init__(self, driver: str, spec: DeviceSpec) -> None:
        self.driver = driver
        self.shared = spec.allow_multiple_allocations
        self.capacity = spec.capacity
        self.attributes = {self._qualified(name): value for name, value in spec.attributes.items()}
        self._verdicts: dict[str, bool | str] = {}

    @staticmethod
    def key(driver: str, spec: DeviceSpec) -> Hashable:
        described = tuple(spec.attributes.items()), tuple(spec.capacity.items())
        return driver, spec.allow_multiple_allocations, described

    def verdict(self, expression: str) -> bool | str:
        """An error is kept as its text, because it counts only if a search gets that far."""
        if expression not in self._verdicts:
            self._verdicts[expression] = cel.evaluate(expression, self._variables)
        return self._verdicts[expression]

    @cached_property
    def model(self) -> str:
        found = (self.attributes.get(self._qualified(name)) for name in _MODEL_ATTRIBUTES)
        return next((each.string for each in found if each and each.string), self.driver)

    @cached_property
    def _variables(self) -> dict[str, Any]:
        amounts = {
            self._qualified(name): cel_values.amount(Fraction(int(each.value), 1000))
            for name, each in self.capacity.items()
        }
        return {
            "device.driver": self.driver,
            "device.allowMultipleAllocations": self.shared,
            "device.attributes": _by_domain({k: _value(v) for k, v in self.attributes.items()}),
            "device.capacity": _by_domain(amounts),
        }

    def _qualified(self, name: str) -> str:
        return name if "/" in name else f"{self.driver}/{name}"


def _value(attribute: Attribute) -> Any:
    if attribute.version is not None:
        return cel_values.semver(attribute.version)
    return next(v for v in (attribute.int, attribute.bool, attribute.string) if v is not None)


def _by_domain(values: dict[str, Any]) -> dict[str, dict[str, Any]]:
    domains: dict[str, dict[str, Any]] = {}
    for qualified, value in values.items():
        domain, _, name = qualified.partition("/")
        domains.setdefault(domain, {})[name] = value
    return domains


@dataclass(eq=False, slots=True)
class Device:
    identity: Identity
    traits: Traits
    taints: tuple[DeviceTaint, ...]
    consumes: tuple[tuple[CounterKey, int], ...]
    reach: Reach
    pool: Pool


@dataclass(eq=False)
class Pool:
    """The devices and counters of one generation of a pool."""

    driver: str
    name: str
    devices: dict[str, Device] = field(default_factory=dict)
    counters: dict[CounterKey, int] = field(default_factory=dict)
    rows: list[int] = field(default_factory=list)  # of the nodes that see it


class Offer(NamedTuple):
    """What one node sees of a pool."""

    pool: Pool
    devices: tuple[tuple[Device, bool], ...]  # each with whether this node can reach it
    complete: bool
    duplicate: str  # a name that is there twice, which makes the pool invalid


class Amounts(dict[str, int]):
    """Like a Counter, which takes many times as long to make."""

    def __missing__(self, name: str) -> int:
        return 0


class Use:
    """What allocations have taken of one device."""

    __slots__ = ("consumed", "holders", "whole")

    def __init__(self) -> None:
        self.whole = 0  # how many results hold all of it
        self.consumed = Amounts()
        self.holders: list[Any] = []  # a claim for each result

    @property
    def key(self) -> Hashable:
        """Of one that is shared."""
        return tuple(sorted(self.consumed.items()))

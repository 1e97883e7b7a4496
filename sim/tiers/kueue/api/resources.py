"""The `resources` of Kueue's configuration, which say what a pod is charged against quota."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, Literal

from sim.objects.decoding import StrictStruct
from sim.objects.values.quantity import exact_quantity
from sim.tiers.dra.slices import Selector, check_selectors

CAPACITY_SOURCE = "resources.deviceClassMappings[].sources[].capacity"


class Factor(Fraction):
    """A quantity that is neither rounded nor kept from being negative."""

    @classmethod
    def parse(cls, value: Any) -> Factor:
        return cls(exact_quantity(str(value).strip()))


class Transformation(StrictStruct, frozen=True):
    input: str
    strategy: Literal["", "Retain", "Replace"] = "Retain"
    outputs: dict[str, Factor] = {}  # noqa: RUF012 - msgspec copies it
    multiply_by: str = ""


class CounterSource(StrictStruct, frozen=True):
    """A counter, such as a GPU's memory, whose use is charged in place of a count of devices."""

    name: str
    driver: str
    device_selector: Selector | None = None

    def __post_init__(self) -> None:
        check_selectors(self.selectors, "deviceSelector: ")

    @property
    def selectors(self) -> tuple[Selector, ...]:
        return (self.device_selector,) if self.device_selector else ()


class Source(StrictStruct, frozen=True):
    counter: CounterSource | None = None
    capacity: Any = None


class DeviceClassMapping(StrictStruct, frozen=True):
    name: str
    device_class_names: tuple[str, ...]
    sources: tuple[Source, ...] = ()


class Resources(StrictStruct, frozen=True):
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()
    quota_check_strategy: Literal["BlockUndeclared", "IgnoreUndeclared"] = "BlockUndeclared"

    def __post_init__(self) -> None:
        _check_distinct("transformations[].input", (each.input for each in self.transformations))
        classes = (name for each in self.device_class_mappings for name in each.device_class_names)
        _check_distinct("deviceClassMappings[].deviceClassNames", classes)
        if self.ignores_undeclared and self.exclude_resource_prefixes:
            raise ValueError("excludeResourcePrefixes: cannot go with IgnoreUndeclared")

    @property
    def ignores_undeclared(self) -> bool:
        """Whether a resource that a ClusterQueue does not cover passes without a charge."""
        return self.quota_check_strategy == "IgnoreUndeclared"

    @property
    def has_capacity_source(self) -> bool:
        return any(each.capacity for m in self.device_class_mappings for each in m.sources)

    def mapping_of(self, device_class: str) -> DeviceClassMapping | None:
        mappings = self.device_class_mappings
        return next((each for each in mappings if device_class in each.device_class_names), None)


def _check_distinct(field: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{field}: {name} is there twice")


NO_RULES = Resources()

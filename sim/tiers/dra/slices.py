"""The kinds that describe devices: ResourceSlice, DeviceClass and DeviceTaintRule."""

from __future__ import annotations

import builtins
from typing import Any, ClassVar, Literal, Self

from sim.objects.decoding import Document, LenientStruct, StrictStruct, decode
from sim.objects.meta import Count, KubeObject
from sim.objects.values.quantity import Quantity
from sim.objects.values.selectors import NodeSelector
from sim.tiers.dra import cel, cel_values

GROUP = "resource.k8s.io"


class Expression(StrictStruct, frozen=True):
    expression: str


class Selector(StrictStruct, frozen=True):
    cel: Expression


def check_selectors(selectors: tuple[Selector, ...], owner: str = "") -> None:
    """Raise ValueError, with the field's path, if a selector does not compile."""
    for number, selector in enumerate(selectors):
        try:
            cel.check(selector.cel.expression)
        except ValueError as error:
            raise ValueError(f"{owner}selectors[{number}].cel.expression: {error}") from None


class DeviceClassSpec(LenientStruct, frozen=True):
    selectors: tuple[Selector, ...] = ()
    extended_resource_name: str = ""

    def __post_init__(self) -> None:
        check_selectors(self.selectors)


class DeviceClass(KubeObject, frozen=True):
    """A named set of devices, which its selectors define."""

    group: ClassVar[str] = GROUP
    warn_unknown_fields: ClassVar[bool] = True

    spec: DeviceClassSpec = DeviceClassSpec()


class Attribute(StrictStruct, frozen=True):
    int: builtins.int | None = None
    bool: builtins.bool | None = None
    string: str | None = None
    version: str | None = None

    def __post_init__(self) -> None:
        if [self.int, self.bool, self.string, self.version].count(None) != 3:
            raise ValueError("needs exactly one of int, bool, string and version")
        if self.version is not None:
            cel_values.semver(self.version)


class Range(StrictStruct, frozen=True):
    min: Quantity
    max: Quantity | None = None
    step: Quantity | None = None


class RequestPolicy(StrictStruct, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: Range | None = None

    def __post_init__(self) -> None:
        if self.valid_values and self.default not in self.valid_values:
            raise ValueError("default: must be one of the validValues")


class Capacity(StrictStruct, frozen=True):
    value: Quantity
    request_policy: RequestPolicy | None = None

    def consumed_by(self, asked: int | None) -> int | None:
        """Return what a request takes of a shared device, or None if the policy forbids it."""
        policy = self.request_policy or RequestPolicy()
        if asked is None:
            return self.value if policy.default is None else policy.default
        if policy.valid_values:
            return min((value for value in policy.valid_values if value >= asked), default=None)
        if valid_range := policy.valid_range:
            asked = max(asked, valid_range.min)
            asked += -(asked - valid_range.min) % (valid_range.step or 1)
            return asked if valid_range.max is None or asked <= valid_range.max else None
        return asked


class Counter(StrictStruct, frozen=True):
    value: Quantity


class CounterSet(StrictStruct, frozen=True):
    name: str
    counters: dict[str, Counter]


class Consumption(StrictStruct, frozen=True):
    counter_set: str
    counters: dict[str, Counter]


class DeviceTaint(LenientStruct, frozen=True):
    key: str
    effect: Literal["NoSchedule", "NoExecute", "None"]
    value: str = ""


class NodeSelection(LenientStruct, frozen=True, kw_only=True):
    """The fields that say which nodes can use a slice or a device."""

    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False

    @property
    def fields_set(self) -> int:
        return bool(self.node_name) + (self.node_selector is not None) + self.all_nodes


class DeviceSpec(NodeSelection, frozen=True, kw_only=True):
    name: str
    attributes: dict[str, Attribute] = {}  # noqa: RUF012 - msgspec copies it
    capacity: dict[str, Capacity] = {}  # noqa: RUF012
    consumes_counters: tuple[Consumption, ...] = ()
    taints: tuple[DeviceTaint, ...] = ()
    allow_multiple_allocations: bool = False
    binding_conditions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        policies = any(each.request_policy for each in self.capacity.values())
        if policies and not self.allow_multiple_allocations:
            raise ValueError("capacity: a requestPolicy needs allowMultipleAllocations")


class PoolReference(LenientStruct, frozen=True):
    name: str
    generation: Count = 0
    resource_slice_count: Count = 1


class SliceSpec(NodeSelection, frozen=True, kw_only=True):
    driver: str
    pool: PoolReference
    devices: tuple[DeviceSpec, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()
    per_device_node_selection: bool = False

    def __post_init__(self) -> None:
        if self.fields_set + self.per_device_node_selection != 1:
            raise ValueError(
                "needs exactly one of nodeName, nodeSelector, allNodes and perDeviceNodeSelection"
            )
        if any(device.fields_set != self.per_device_node_selection for device in self.devices):
            raise ValueError(
                "devices: each has one of nodeName, nodeSelector and allNodes "
                "with perDeviceNodeSelection, and none without"
            )


class ResourceSlice(KubeObject, frozen=True):
    """A part of a driver's pool: some devices, or the counters that they share."""

    group: ClassVar[str] = GROUP
    warn_unknown_fields: ClassVar[bool] = True

    spec: SliceSpec

    @classmethod
    def read(cls, document: Document) -> Self:
        """Decode a slice of any version. In v1beta1, all but a device's name is under `basic`."""
        data, spec = document.data, document.data.get("spec")
        if isinstance(spec, dict) and isinstance(spec.get("devices"), list):
            data = data | {
                "spec": spec | {"devices": [_without_basic(each) for each in spec["devices"]]}
            }
        return decode(data, cls, document)


def _without_basic(device: Any) -> Any:
    basic = device.get("basic") if isinstance(device, dict) else None
    return device | basic if isinstance(basic, dict) else device


class DeviceSelector(LenientStruct, frozen=True):
    driver: str | None = None
    pool: str | None = None
    device: str | None = None
    device_class_name: str | None = None
    selectors: tuple[Any, ...] = ()

    def __post_init__(self) -> None:
        if self.device_class_name or self.selectors:
            raise ValueError("only driver, pool and device can select devices for a taint")

    def matches(self, identity: tuple[str, str, str]) -> bool:
        wanted = (self.driver, self.pool, self.device)
        return all(
            expected in (None, actual) for expected, actual in zip(wanted, identity, strict=True)
        )


class RuleSpec(LenientStruct, frozen=True):
    taint: DeviceTaint
    device_selector: DeviceSelector | None = None


class DeviceTaintRule(KubeObject, frozen=True):
    """A taint that an administrator puts on devices, apart from their slices."""

    group: ClassVar[str] = GROUP
    warn_unknown_fields: ClassVar[bool] = True

    spec: RuleSpec

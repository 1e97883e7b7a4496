"""Devices, pools and claims as the allocator sees them."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from sim.objects.pods.pod import Pod
from sim.tiers.dra import cel, cel_values
from sim.tiers.dra.requests import Allocation, DeviceClaim
from sim.tiers.dra.slices import Attribute, DeviceSpec, DeviceTaint, NodeSelection

Identity = tuple[str, str, str]  # A device is known by its driver, pool and name.
CounterKey = tuple[str, str]  # A counter is known by its set and its name.

NVIDIA_DRIVER = "gpu.nvidia.com"
COMPUTE = "multiprocessors"  # This is the counter in which that driver states a GPU's compute.

_MODEL_ATTRIBUTES = ("productName", "model", "modelName", "type")


class DeviceTraits:
    """All that a selector can see of a device. Like devices share one, and so its verdicts."""

    def __init__(self, driver: str, spec: DeviceSpec) -> None:
        self.driver = driver
        self.shared = spec.allow_multiple_allocations
        self.capacity = spec.capacity
        self.attributes = {self._qualified(name): value for name, value in spec.attributes.items()}
        self._verdicts: dict[str, bool | str] = {}

    @staticmethod
    def key(driver: str, spec: DeviceSpec) -> Hashable:
        """Return a value that is equal for devices that can share their traits."""
        described = tuple(spec.attributes.items()), tuple(spec.capacity.items())
        return driver, spec.allow_multiple_allocations, described

    def verdict(self, expression: str) -> bool | str:
        """Return a selector's verdict, or an error's text.

        An error is not raised, because it counts only if a search gets as far as this device.
        """
        if expression not in self._verdicts:
            self._verdicts[expression] = cel.evaluate(expression, self._variables)
        return self._verdicts[expression]

    @cached_property
    def model(self) -> str:
        """The name of the product, for results. It is the driver's if no attribute gives one."""
        attributes = (self.attributes.get(self._qualified(name)) for name in _MODEL_ATTRIBUTES)
        return next((each.string for each in attributes if each and each.string), self.driver)

    @cached_property
    def profile(self) -> str:
        """The name of a partition's size, such as `1g.10gb`. It is empty for a whole device."""
        attribute = self.attributes.get(self._qualified("profile"))
        return (attribute and attribute.string) or ""

    @cached_property
    def _variables(self) -> dict[str, object]:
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


def _value(attribute: Attribute) -> object:
    if attribute.version is not None:
        return cel_values.semver(attribute.version)
    return next(v for v in (attribute.int, attribute.bool, attribute.string) if v is not None)


def _by_domain(values: Mapping[str, object]) -> dict[str, dict[str, object]]:
    domains: dict[str, dict[str, object]] = {}
    for qualified, value in values.items():
        domain, _, name = qualified.partition("/")
        domains.setdefault(domain, {})[name] = value
    return domains


@dataclass(eq=False, slots=True)
class Device:
    """One device of a pool, with the taints of its slice and of all rules."""

    identity: Identity
    traits: DeviceTraits
    taints: tuple[DeviceTaint, ...]
    consumes: tuple[tuple[CounterKey, int], ...]
    node_selection: NodeSelection
    pool: Pool


@dataclass(eq=False)
class Pool:
    """The devices and counters of one generation of a pool."""

    driver: str
    name: str
    devices: dict[str, Device] = field(default_factory=dict)
    counters: dict[CounterKey, int] = field(default_factory=dict)
    slices: int = 0
    rows: list[int] = field(default_factory=list)  # These are the nodes that see the pool.


class VisiblePool(NamedTuple):
    """What one node sees of a pool."""

    pool: Pool
    devices: tuple[tuple[Device, bool], ...]  # The flag says if this node can reach the device.
    complete: bool  # All the pool's slices are there.
    duplicate: str  # A device name that is there twice makes the pool invalid.
    # These look at other nodes' slices too, if the node's own are not complete.
    complete_elsewhere: bool
    outdated: bool


@dataclass(eq=False, slots=True)
class Claim:
    """The state of one ResourceClaim, or of one that is made for a pod."""

    key: str
    devices: DeviceClaim
    owner: str = ""  # This is the key of the pod that it was made for, if any.
    allocation: Allocation | None = None
    in_flight: Pod | None = None  # It is allocated for this pod, which is not bound yet.
    reserved_for: dict[str, None] = field(default_factory=dict)
    has_finalizer: bool = True  # Without one, it stays allocated after its last consumer goes.
    deleting: bool = False
    waiting_pods: int = 0
    since: int = 0  # The first of the waiting pods came at this time.


class CapacityAmounts(dict[str, int]):
    """Amounts that are 0 by default. A Counter takes many times as long to make."""

    def __missing__(self, name: str) -> int:
        return 0


class DeviceUse:
    """What allocations have taken of one device."""

    __slots__ = ("consumed", "exclusive", "holders")

    def __init__(self) -> None:
        self.exclusive = 0  # This many results hold the whole device.
        self.consumed = CapacityAmounts()
        self.holders: list[Claim] = []  # There is an entry for each result.

    @property
    def key(self) -> Hashable:
        """A value that is equal for shared devices of which the same amounts are consumed."""
        return tuple(sorted(self.consumed.items()))

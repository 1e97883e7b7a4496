"""The kinds that ask for devices: ResourceClaim and ResourceClaimTemplate."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Literal, Self

import msgspec

from sim.objects.decoding import Document, LenientStruct, StrictStruct, decode
from sim.objects.kinds.policy import Namespace
from sim.objects.meta import Count, KubeObject
from sim.objects.values.quantity import NO_RESOURCES, ResourceList
from sim.objects.values.selectors import NodeSelector
from sim.objects.values.taints import Toleration
from sim.tiers.dra.slices import GROUP, DeviceTaint, Selector, check_selectors

_ADMIN_LABEL = "resource.kubernetes.io/admin-access"


class CapacityRequests(StrictStruct, frozen=True):
    requests: ResourceList = NO_RESOURCES


class RequestOption(StrictStruct, frozen=True, cache_hash=True):
    """One way to meet a request: `exactly`, or an entry of `firstAvailable`."""

    device_class_name: str
    name: str = ""
    selectors: tuple[Selector, ...] = ()
    allocation_mode: Literal["ExactCount", "All"] = "ExactCount"
    count: Count = 0  # 0 stands for unset, which means 1.
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: CapacityRequests = CapacityRequests()

    def __post_init__(self) -> None:
        if self.count and self.allocation_mode == "All":
            raise ValueError("count: cannot go with allocationMode All")

    def tolerates(self, taint: DeviceTaint) -> bool:
        return taint.effect == "None" or any(each.tolerates(taint) for each in self.tolerations)


class Request(StrictStruct, frozen=True):
    name: str
    exactly: RequestOption | None = None
    first_available: tuple[RequestOption, ...] = ()
    device_class_name: str = ""  # Only v1beta1 has it here. It is read to be refused.

    def __post_init__(self) -> None:
        if self.device_class_name:
            raise ValueError("deviceClassName: after v1beta1, it goes under exactly")
        if (self.exactly is None) == (not self.first_available):
            raise ValueError("needs one of exactly and firstAvailable")
        for name, option in self.options:
            check_selectors(option.selectors, f"request {name}: ")

    @property
    def options(self) -> list[tuple[str, RequestOption]]:
        """The ways to meet the request, each with the name that results and constraints use."""
        if self.exactly:
            return [(self.name, self.exactly)]
        return [(f"{self.name}/{each.name}", each) for each in self.first_available]


class Constraint(StrictStruct, frozen=True):
    """A rule that the devices of some requests all match, or all differ, in an attribute."""

    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""

    def __post_init__(self) -> None:
        if bool(self.match_attribute) == bool(self.distinct_attribute):
            raise ValueError("needs one of matchAttribute and distinctAttribute")
        if "/" not in self.attribute:
            raise ValueError(f"{self}: the name needs a domain, as in example.com/name")

    @property
    def attribute(self) -> str:
        return self.match_attribute or self.distinct_attribute

    def applies_to(self, option: str) -> bool:
        """Return whether the constraint covers the option of this name."""
        named = option in self.requests or option.partition("/")[0] in self.requests
        return named or not self.requests

    def __str__(self) -> str:
        return f"{'match' if self.match_attribute else 'distinct'}Attribute {self.attribute}"


class DeviceClaim(LenientStruct, frozen=True, cache_hash=True):
    """The requests and constraints of a claim."""

    requests: tuple[Request, ...] = ()
    constraints: tuple[Constraint, ...] = ()

    def __post_init__(self) -> None:
        names = [each.name for each in self.requests]
        names += [name for name, _ in self.options() if "/" in name]
        if len(set(names)) < len(names):
            raise ValueError("requests: a name is there twice")
        for constraint in self.constraints:
            if unknown := sorted(set(constraint.requests) - set(names)):
                raise ValueError(f"constraints: there is no request {unknown[0]}")

    def options(self) -> Iterator[tuple[str, RequestOption]]:
        return (option for request in self.requests for option in request.options)


class ClaimSpec(LenientStruct, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class Result(LenientStruct, frozen=True):
    """One device of an allocation."""

    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False
    share_id: str = msgspec.field(default="", name="shareID")  # It is empty for a whole device.
    consumed_capacity: ResourceList = NO_RESOURCES

    @property
    def identity(self) -> tuple[str, str, str]:
        return self.driver, self.pool, self.device


class Results(LenientStruct, frozen=True):
    results: tuple[Result, ...] = ()


class Allocation(LenientStruct, frozen=True):
    devices: Results = Results()
    node_selector: NodeSelector | None = None


class Consumer(LenientStruct, frozen=True):
    name: str
    resource: str = "pods"


class ClaimStatus(LenientStruct, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class _ClaimKind(KubeObject, frozen=True):
    """What a claim and a claim template have in common."""

    group: ClassVar[str] = GROUP
    warn_unknown_fields: ClassVar[bool] = True
    namespaced: ClassVar[bool] = True

    @property
    def devices(self) -> DeviceClaim:
        raise NotImplementedError

    @classmethod
    def read(cls, document: Document) -> Self:
        is_v1beta1 = str(document.data.get("apiVersion")).endswith("/v1beta1")
        return decode(_from_v1beta1(document.data) if is_v1beta1 else document.data, cls, document)

    def check(self, find: Callable[[type[KubeObject], str], Any]) -> None:
        namespace = find(Namespace, self.namespace)
        allowed = namespace and namespace.metadata.labels.get(_ADMIN_LABEL) == "true"
        wanted = any(option.admin_access for _, option in self.devices.options())
        if wanted and not (allowed or self.metadata.dumped):
            raise ValueError(f'adminAccess: the Namespace needs the label {_ADMIN_LABEL}: "true"')


class ResourceClaim(_ClaimKind, frozen=True):
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()

    @property
    def devices(self) -> DeviceClaim:
        return self.spec.devices


class TemplateSpec(LenientStruct, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class ResourceClaimTemplate(_ClaimKind, frozen=True):
    spec: TemplateSpec = TemplateSpec()

    @property
    def devices(self) -> DeviceClaim:
        return self.spec.spec.devices


def _from_v1beta1(part: Any) -> Any:
    """Convert a manifest from v1beta1, where the fields of `exactly` are on the request itself."""
    if not isinstance(part, dict):
        return part
    changed = {key: _from_v1beta1(part[key]) for key in ("spec", "devices") if key in part}
    if isinstance(part.get("requests"), list):
        changed["requests"] = [_with_exactly(each) for each in part["requests"]]
    return part | changed


def _with_exactly(request: Any) -> Any:
    if not isinstance(request, dict):
        return request
    kept = {key: request[key] for key in ("name", "firstAvailable") if request.get(key)}
    if "firstAvailable" in kept:
        return kept
    return kept | {
        "exactly": {k: v for k, v in request.items() if k not in ("name", "firstAvailable")}
    }

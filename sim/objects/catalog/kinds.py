"""The kinds that stand for what a real cluster asks of its cloud: instance types and prices."""

from __future__ import annotations

import math
import re
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec

from sim.objects.decoding import NO_LABELS, Labels, StrictStruct
from sim.objects.meta import KubeObject
from sim.objects.values.duration import DAY, HOUR, parse_duration
from sim.objects.values.quantity import NO_RESOURCES, ResourceList

API_VERSION = "schedsim.io/v1"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
ON_DEMAND: Literal["on-demand"] = "on-demand"
SPOT: Literal["spot"] = "spot"

CapacityType = Literal["on-demand", "spot", "reserved"]
_NUMBER = r"(\d{1,9}(?:\.\d{1,20})?|\.\d{1,20})"


class Discount(float):
    """The share of a price that is taken off."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        match = re.fullmatch(rf"{_NUMBER} ?%", str(value).strip())
        if not match or float(match[1]) > 100:
            raise ValueError("expected a percentage up to 100%, such as 65%")
        return cls(float(match[1]) / 100)


class InterruptionRate(float):
    """The mean number of interruptions in one hour of one node."""

    @classmethod
    def parse(cls, value: Any) -> Self:
        match = re.fullmatch(rf"{_NUMBER} ?(%?) ?/ ?(month|[a-z]+)", str(value).strip())
        if not match:
            raise ValueError("expected a rate, such as 5%/month or 2/day")
        period = 30 * DAY if match[3] == "month" else parse_duration(f"1{match[3]}")
        rate = float(match[1]) / (100 if match[2] else 1) * HOUR / period
        if rate > 6:
            raise ValueError("is more than the limit of 6/h")
        return cls(rate)


class Offering(StrictStruct, frozen=True):
    """One way to buy an instance type. Without a zone, it holds in each zone that has no other."""

    price: Annotated[float, msgspec.Meta(ge=0)]  # This is for one hour.
    zone: str = ""
    capacity_type: CapacityType = ON_DEMAND

    def __post_init__(self) -> None:
        if not math.isfinite(self.price):
            raise ValueError("price: expected the price of one hour")


class Shortage(StrictStruct, frozen=True):
    """The offerings that are out of stock. A field that is left out stands for all its values."""

    zone: str = ""
    capacity_type: CapacityType | None = None

    def covers(self, zone: str, capacity_type: str) -> bool:
        return self.zone in ("", zone) and self.capacity_type in (None, capacity_type)


class InstanceTypeSpec(StrictStruct, frozen=True):
    labels: Labels = NO_LABELS
    capacity: ResourceList = NO_RESOURCES
    allocatable: ResourceList = NO_RESOURCES
    offerings: tuple[Offering, ...] = ()
    # If no spot price is given, spot nodes cost this much less than on-demand ones.
    spot_discount: Discount | None = None
    spot_interruptions: InterruptionRate | None = None
    out_of_stock: tuple[Shortage, ...] = ()

    def __post_init__(self) -> None:
        if not (self.capacity or self.allocatable):
            raise ValueError("give capacity, allocatable or both")


class InstanceType(KubeObject, frozen=True, kw_only=True):
    """One entry of the catalog."""

    group: ClassVar[str] = "schedsim.io"

    spec: InstanceTypeSpec


class PriceListSpec(StrictStruct, frozen=True):
    offerings: dict[str, tuple[Offering, ...]] = {}  # noqa: RUF012 - msgspec copies it
    # If there are any of these, a type is sold only in the zones that are listed for it.
    zones: dict[str, tuple[str, ...]] = {}  # noqa: RUF012


class PriceList(KubeObject, frozen=True, kw_only=True):
    """Prices or zones by instance type, for when they come in a file of their own."""

    group: ClassVar[str] = "schedsim.io"

    spec: PriceListSpec

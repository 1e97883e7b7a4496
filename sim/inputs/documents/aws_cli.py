"""Reads what the AWS command line prints about instance types, their zones and their prices."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import msgspec

from sim.inputs.documents.machines import Machine, price_list
from sim.inputs.documents.manifests import section
from sim.objects.catalog.aws import MEBIBYTE
from sim.objects.catalog.kinds import ON_DEMAND, SPOT
from sim.objects.decoding import Document, decode
from sim.objects.errors import InputError


class _Output(msgspec.Struct, rename="pascal"):
    """A structure of EC2's API, of which only some fields are read."""


class _Cpus(_Output):
    default_v_cpus: int


class _Memory(_Output):
    size_in_mi_b: int = 0


class _Processor(_Output):
    supported_architectures: tuple[str, ...] = ()
    manufacturer: str = ""


class _Card(_Output):
    network_card_index: int = 0
    maximum_network_interfaces: int = 0


class _Network(_Output):
    maximum_network_interfaces: int = 0
    ipv4_addresses_per_interface: int = 0
    default_network_card_index: int = 0
    network_cards: tuple[_Card, ...] = ()

    @property
    def pods(self) -> int:
        """Each pod needs an address on the default card, except for two on the host's network."""
        cards = {each.network_card_index: each for each in self.network_cards}
        card = cards.get(self.default_network_card_index, self)
        count = card.maximum_network_interfaces
        return count * (self.ipv4_addresses_per_interface - 1) + 2 if count else 110


class _Device(_Output):
    name: str = ""
    manufacturer: str = ""
    count: int = 0
    memory_info: _Memory = msgspec.field(default_factory=_Memory)


class _Devices(_Output):
    gpus: tuple[_Device, ...] = ()
    accelerators: tuple[_Device, ...] = ()


class _Storage(_Output):
    total_size_in_g_b: int = 0
    nvme_support: str = ""


class _InstanceType(_Output):
    instance_type: str
    v_cpu_info: _Cpus
    memory_info: _Memory
    hypervisor: str = ""
    processor_info: _Processor = msgspec.field(default_factory=_Processor)
    network_info: _Network = msgspec.field(default_factory=_Network)
    gpu_info: _Devices = msgspec.field(default_factory=_Devices)
    inference_accelerator_info: _Devices = msgspec.field(default_factory=_Devices)
    instance_storage_info: _Storage = msgspec.field(default_factory=_Storage)


class _Location(_Output):
    instance_type: str
    location: str
    location_type: str = "availability-zone"


class _SpotPrice(_Output):
    instance_type: str
    availability_zone: str
    spot_price: str
    timestamp: Any = ""
    product_description: str = "Linux/UNIX"


def aws_documents(data: dict[str, Any], source: str) -> list[Document] | None:
    """Return the objects that a command's output stands for, or None if it is something else."""
    for field, (entry, read) in _READERS.items():
        if isinstance(data.get(field), list):
            return read(decode(data[field], list[entry], source, field), source)  # type: ignore[valid-type]
    return None


def _instance_types(entries: list[_InstanceType], source: str) -> list[Document]:
    return [_machine(entry).document(source) for entry in entries]


def _machine(entry: _InstanceType) -> Machine:
    gpu = next(iter(entry.gpu_info.gpus), _Device())
    accelerator = next(iter(entry.inference_accelerator_info.accelerators), _Device())
    disk, arches = entry.instance_storage_info, entry.processor_info.supported_architectures
    traits = {
        "hypervisor": entry.hypervisor,
        "cpu-manufacturer": entry.processor_info.manufacturer,
        "local-nvme": disk.total_size_in_g_b if disk.nvme_support != "unsupported" else 0,
        "gpu-name": gpu.name,
        "gpu-manufacturer": gpu.manufacturer,
        "gpu-memory": gpu.memory_info.size_in_mi_b,
        "accelerator-name": accelerator.name,
        "accelerator-manufacturer": accelerator.manufacturer,
        "accelerator-count": accelerator.count,
    }
    return Machine(
        entry.instance_type,
        entry.v_cpu_info.default_v_cpus * 1000,
        entry.memory_info.size_in_mi_b * MEBIBYTE,
        next((arch for arch in arches if arch != "i386"), ""),
        entry.network_info.pods,
        gpu.count,
        traits={key: str(value) for key, value in traits.items() if value},
    )


def _zones(entries: list[_Location], source: str) -> list[Document]:
    zones: dict[str, list[str]] = {}
    for entry in entries:
        if entry.location_type != "availability-zone":
            raise InputError(f"{source}: list the offerings with --location-type availability-zone")
        zones.setdefault(entry.instance_type, []).append(entry.location)
    return [price_list({"zones": zones}, source)]


def _spot_prices(entries: list[_SpotPrice], source: str) -> list[Document]:
    """Take the latest Linux price of each type in each zone."""
    latest = {
        (entry.instance_type, entry.availability_zone): entry.spot_price
        for entry in sorted(entries, key=lambda entry: str(entry.timestamp))
        if entry.product_description.startswith("Linux/UNIX")
    }
    offerings: dict[str, list[dict[str, Any]]] = {}
    for (name, zone), price in latest.items():
        offering = {"zone": zone, "capacityType": SPOT, "price": _number(price, name, source)}
        offerings.setdefault(name, []).append(offering)
    return [price_list({"offerings": offerings}, source)]


# The price list also has other systems, licences and reservations, at other prices.
_PLAIN_LINUX = {
    "operatingSystem": "Linux",
    "tenancy": "Shared",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}


def _on_demand_prices(entries: list[Any], source: str) -> list[Document]:
    offerings, regions = {}, set()
    for number, entry in enumerate(entries):
        try:
            product = json.loads(entry) if isinstance(entry, str) else entry
        except (ValueError, RecursionError):
            raise InputError(f"{source}: PriceList[{number}]: is not JSON") from None
        about = section(product, "product", "attributes")
        name = about.get("instanceType")
        if not name or any(about.get(key, value) != value for key, value in _PLAIN_LINUX.items()):
            continue
        regions.add(str(about.get("regionCode") or about.get("location")))
        for term in section(product, "terms", "OnDemand").values():
            for dimension in section(term, "priceDimensions").values():
                if price := _number(section(dimension, "pricePerUnit").get("USD"), name, source):
                    offerings[str(name)] = [{"capacityType": ON_DEMAND, "price": price}]
    if len(regions) > 1:
        raise InputError(f"{source}: has prices of {len(regions)} regions; filter by regionCode")
    return [price_list({"offerings": offerings}, source)]


def _number(text: Any, name: object, source: str) -> float:
    try:
        return float(text)
    except (TypeError, ValueError):
        raise InputError(f"{source}: {name}: {str(text)[:40]!r} is not a price") from None


_READERS: dict[str, tuple[Any, Callable[[Any, str], list[Document]]]] = {
    "InstanceTypes": (_InstanceType, _instance_types),
    "InstanceTypeOfferings": (_Location, _zones),
    "SpotPriceHistory": (_SpotPrice, _spot_prices),
    "PriceList": (Any, _on_demand_prices),
}

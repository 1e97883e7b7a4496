"""Expands a scenario's short forms for DRA into slices, classes and claim templates."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from fractions import Fraction
from itertools import groupby
from typing import Any, NamedTuple

from msgspec.structs import replace

from sim.inputs.documents.manifests import cluster_of, name_of, section
from sim.inputs.documents.patches import patched
from sim.inputs.scenario import mig
from sim.inputs.scenario.fields import DevicesSpec
from sim.objects.decoding import Document
from sim.objects.meta import qualified
from sim.objects.values.quantity import ResourceList
from sim.tiers.dra.devices import COMPUTE, NVIDIA_DRIVER

_API_VERSION = "resource.k8s.io/v1"
_PROFILE, _MEMORY = "profile", "memory-slices"
CLAIM = "devices"  # A workload's pods know their claim by this name.


class _Partition(NamedTuple):
    """One way in which a part of a device can be taken."""

    profile: str
    counters: dict[str, int]
    share: Fraction  # It has this much of each of the device's capacities.


def slices(devices: Mapping[str, DevicesSpec], where: str) -> list[Document]:
    """Make a ResourceSlice for each driver, without a node's name. `slice_for_node` adds that."""
    documents = []
    for driver, given in devices.items():
        spec = _with_defaults(driver, given)
        names = [f"{driver.partition('.')[0]}-{number}" for number in range(spec.count)]
        counters, partitions = _layout(spec)
        body: dict[str, Any] = {
            "driver": driver,
            "pool": {"name": ""},
            "nodeName": "",
            "devices": [
                device
                for name in names
                for device in _device_and_partitions(name, spec, counters, partitions)
            ],
        }
        if partitions:
            body["sharedCounters"] = [
                {"name": name, "counters": _counters(counters)} for name in names
            ]
        documents.append(_document("ResourceSlice", {"name": driver}, body, where))
    return documents


def classes(devices: Mapping[str, DevicesSpec], where: str) -> Iterator[Document]:
    """Make a DeviceClass for each driver's whole devices, and one for each partition profile.

    A profile's class selects that profile from any driver.
    """
    for driver, spec in devices.items():
        attributes, of_driver = (
            "device.attributes[device.driver]",
            f"device.driver == {json.dumps(driver)}",
        )
        expressions = {driver: f"{of_driver} && !has({attributes}.{_PROFILE})"} | {
            name: f"has({attributes}.{_PROFILE}) && {attributes}.{_PROFILE} == {json.dumps(name)}"
            for name in dict.fromkeys(each.profile for each in _layout(spec)[1])
        }
        for name, expression in expressions.items():
            selector = {"cel": {"expression": expression}}
            yield _document("DeviceClass", {"name": name}, {"selectors": [selector]}, where)


def claim_template(name: str, namespace: str, counts: Mapping[str, int], where: str) -> Document:
    """Make a ResourceClaimTemplate that asks for a number of devices of each class."""
    requests = [
        {
            "name": device_class.replace(".", "-"),
            "exactly": {"deviceClassName": device_class, "count": count},
        }
        for device_class, count in counts.items()
    ]
    spec = {"spec": {"devices": {"requests": requests}}}
    return _document("ResourceClaimTemplate", {"name": name, "namespace": namespace}, spec, where)


def node_of(document: Document) -> str:
    """Return the full name of the node that a ResourceSlice belongs to, or else no text."""
    local = document.kind == "ResourceSlice" and section(document.data, "spec").get("nodeName")
    return qualified(cluster_of(document), str(local)) if local else ""


def slice_for_node(document: Document, node: str) -> Document:
    """Copy a node's ResourceSlice for a new node of this name."""
    old = section(document.data, "spec").get("nodeName")
    pool = str(section(document.data, "spec", "pool").get("name") or "")
    meta = {"name": f"{node}-{name_of(document)}", "ownerReferences": None}
    pool = node if pool == old else f"{node}/{pool}"
    return patched(document, {"metadata": meta, "spec": {"nodeName": node, "pool": {"name": pool}}})


def _with_defaults(driver: str, spec: DevicesSpec) -> DevicesSpec:
    """Add the attributes and the memory that follow from the driver and the model."""
    defaults: dict[str, Any] = {}
    if driver == NVIDIA_DRIVER:  # NVIDIA's own DeviceClass selects devices by their type.
        defaults["type"] = "gpu"
        if spec.attributes.keys().isdisjoint({"productName", "model", "modelName", "type"}):
            defaults["productName"] = driver
    if spec.model:
        defaults["productName"] = f"NVIDIA {spec.model.upper()}"
        memory = {"memory": mig.memory_of(spec.model) * 1000}
        spec = replace(spec, capacity=ResourceList(memory | spec.capacity))
    return replace(spec, attributes=defaults | spec.attributes)


def _layout(spec: DevicesSpec) -> tuple[dict[str, int], list[_Partition]]:
    """Return the counters of one device, and the partitions that draw on them."""
    if spec.model:
        return _placed_profiles(spec)
    counts = spec.partitions if isinstance(spec.partitions, dict) else {}
    if profiles := mig.recognise(counts):
        # These two sums allow exactly the sets of profiles that have a valid placement.
        return {COMPUTE: mig.COMPUTE_SLICES, _MEMORY: mig.MEMORY_SLICES}, [
            _Partition(name, {COMPUTE: each.compute, _MEMORY: each.memory}, _memory_share(each))
            for name, each in profiles.items()
            for _ in each.starts
        ]
    # A device is counted in so many parts that every partition takes a whole number of them.
    parts = math.lcm(*counts.values())
    return {"parts": parts}, [
        _Partition(name, {"parts": parts // count}, Fraction(1, count))
        for name, count in counts.items()
        for _ in range(count)
    ]


def _placed_profiles(spec: DevicesSpec) -> tuple[dict[str, int], list[_Partition]]:
    """Lay out a model's profiles with a counter for each memory slice, as NVIDIA's driver does."""

    def counters(compute: int, start: int, size: int) -> dict[str, int]:
        return {COMPUTE: compute} | {f"memory-slice-{i}": 1 for i in range(start, start + size)}

    return counters(mig.COMPUTE_SLICES, 0, mig.MEMORY_SLICES), [
        _Partition(name, counters(each.compute, start, each.memory), _memory_share(each))
        for name, each in mig.profiles_of(spec.model).items()
        if spec.partitions is None or name in spec.partitions
        for start in each.starts
    ]


def _memory_share(geometry: mig.Geometry) -> Fraction:
    return Fraction(geometry.memory, mig.MEMORY_SLICES)


def _device_and_partitions(
    name: str, spec: DevicesSpec, counters: dict[str, int], partitions: list[_Partition]
) -> Iterator[dict[str, Any]]:
    """List a whole device and each of its partitions, which all draw on one set of counters."""

    def consuming(amounts: dict[str, int]) -> dict[str, Any]:
        return {"consumesCounters": [{"counterSet": name, "counters": _counters(amounts)}]}

    yield _device(name, spec, {}, Fraction(1)) | (consuming(counters) if partitions else {})
    for profile, alike in groupby(partitions, lambda each: each.profile):
        extra_attributes = {"type": "mig", _PROFILE: profile, "parentUUID": name}
        for number, partition in enumerate(alike):
            part = _device(f"{name}-{profile}-{number}", spec, extra_attributes, partition.share)
            yield part | consuming(partition.counters)


def _device(
    name: str, spec: DevicesSpec, extra_attributes: dict[str, str], share: Fraction
) -> dict[str, Any]:
    """Describe a device that has this share of the capacity in the spec."""
    type_names = {bool: "bool", int: "int", str: "string"}
    return {
        "name": name,
        "attributes": {
            k: {type_names[type(v)]: v} for k, v in (spec.attributes | extra_attributes).items()
        },
        "capacity": {key: {"value": f"{int(n * share)}m"} for key, n in spec.capacity.items()},
    }


def _counters(amounts: dict[str, int]) -> dict[str, Any]:
    return {name: {"value": str(amount)} for name, amount in amounts.items()}


def _document(kind: str, meta: dict[str, str], spec: dict[str, Any], where: str) -> Document:
    return Document(
        {"apiVersion": _API_VERSION, "kind": kind, "metadata": meta, "spec": spec}, where
    )

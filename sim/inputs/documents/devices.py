"""Expands a scenario's short forms for DRA into slices, classes and claim templates."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from sim.inputs.documents.manifests import cluster_of, name_of, section
from sim.inputs.documents.patches import patched
from sim.inputs.scenario.fields import DevicesSpec
from sim.objects.decoding import Document
from sim.objects.meta import qualified

_API_VERSION = "resource.k8s.io/v1"
_PROFILE, _NVIDIA = "profile", "gpu.nvidia.com"
CLAIM = "devices"  # A workload's pods know their claim by this name.


def slices(devices: Mapping[str, DevicesSpec], where: str) -> list[Document]:
    """Make a ResourceSlice for each driver, without a node's name. `slice_for_node` adds that."""
    documents = []
    for driver, spec in devices.items():
        names = [f"{driver.partition('.')[0]}-{number}" for number in range(spec.count)]
        if driver == _NVIDIA:  # NVIDIA's own DeviceClass selects devices by their type.
            defaults: dict[str, Any] = {"type": "gpu"}
            if spec.attributes.keys().isdisjoint({"productName", "model", "modelName", "type"}):
                defaults["productName"] = driver
            spec = replace(spec, attributes=defaults | spec.attributes)
        # A device is counted in so many parts that every partition takes a whole number of them.
        total_parts = math.lcm(*spec.partitions.values())
        body: dict[str, Any] = {
            "driver": driver,
            "pool": {"name": ""},
            "nodeName": "",
            "devices": [
                device
                for name in names
                for device in _device_and_partitions(name, spec, total_parts)
            ],
        }
        if spec.partitions:
            body["sharedCounters"] = [
                {"name": name, "counters": _counters(total_parts)} for name in names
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
            for name in spec.partitions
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
    return qualified(cluster_of(document), str(local or ""))


def slice_for_node(document: Document, node: str) -> Document:
    """Copy a node's ResourceSlice for a new node of this name."""
    old = section(document.data, "spec").get("nodeName")
    pool = str(section(document.data, "spec", "pool").get("name") or "")
    meta = {"name": f"{node}-{name_of(document)}", "ownerReferences": None}
    pool = node if pool == old else f"{node}/{pool}"
    return patched(document, {"metadata": meta, "spec": {"nodeName": node, "pool": {"name": pool}}})


def _device_and_partitions(
    name: str, spec: DevicesSpec, total_parts: int
) -> Iterator[dict[str, Any]]:
    """List a whole device and each of its partitions, which all draw on one set of counters."""
    device = _device(name, spec, {}, 1)
    if not spec.partitions:
        yield device
        return
    yield device | {"consumesCounters": [{"counterSet": name, "counters": _counters(total_parts)}]}
    for profile, count in spec.partitions.items():
        taken = [{"counterSet": name, "counters": _counters(total_parts // count)}]
        extra_attributes = {"type": "mig", _PROFILE: profile, "parentUUID": name}
        for number in range(count):
            part = _device(f"{name}-{profile}-{number}", spec, extra_attributes, count)
            yield part | {"consumesCounters": taken}


def _device(
    name: str, spec: DevicesSpec, extra_attributes: dict[str, str], split: int
) -> dict[str, Any]:
    """Describe a device that has one `split`-th of the capacity in the spec."""
    type_names = {bool: "bool", int: "int", str: "string"}
    return {
        "name": name,
        "attributes": {
            k: {type_names[type(v)]: v} for k, v in (spec.attributes | extra_attributes).items()
        },
        "capacity": {key: {"value": f"{n // split}m"} for key, n in spec.capacity.items()},
    }


def _counters(count: int) -> dict[str, Any]:
    return {"parts": {"value": str(count)}}


def _document(kind: str, meta: dict[str, str], spec: dict[str, Any], where: str) -> Document:
    return Document(
        {"apiVersion": _API_VERSION, "kind": kind, "metadata": meta, "spec": spec}, where
    )

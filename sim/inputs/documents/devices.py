"""A scenario's short forms for DRA, as the slices, classes and claim templates that they mean."""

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
CLAIM = "devices"  # the name of a workload's claim in its pods


def slices(devices: Mapping[str, DevicesSpec], where: str) -> list[Document]:
    """Of a node that has no name yet."""
    found = []
    for driver, spec in devices.items():
        names = [f"{driver.partition('.')[0]}-{number}" for number in range(spec.count)]
        if driver == _NVIDIA:  # its own DeviceClass asks for the type
            usual: dict[str, Any] = {"type": "gpu"}
            named = {"productName", "model", "modelName", "type"} & spec.attributes.keys()
            usual |= {} if named else {"productName": driver}
            spec = replace(spec, attributes=usual | spec.attributes)
        whole = math.lcm(*spec.partitions.values())
        body: dict[str, Any] = {
            "driver": driver,
            "pool": {"name": ""},
            "nodeName": "",
            "devices": [each for name in names for each in _ways_to_use(name, spec, whole)],
        }
        if spec.partitions:
            body["sharedCounters"] = [{"name": name, "counters": _parts(whole)} for name in names]
        found.append(_document("ResourceSlice", {"name": driver}, body, where))
    return found


def classes(devices: Mapping[str, DevicesSpec], where: str) -> Iterator[Document]:
    """One for each driver's whole devices, and one for each kind of partition, of any driver."""
    for driver, spec in devices.items():
        own, same = "device.attributes[device.driver]", f"device.driver == {json.dumps(driver)}"
        tests = {driver: f"{same} && !has({own}.{_PROFILE})"} | {
            name: f"has({own}.{_PROFILE}) && {own}.{_PROFILE} == {json.dumps(name)}"
            for name in spec.partitions
        }
        for name, test in tests.items():
            selector = {"cel": {"expression": test}}
            yield _document("DeviceClass", {"name": name}, {"selectors": [selector]}, where)


def claim_template(name: str, namespace: str, counts: Mapping[str, int], where: str) -> Document:
    requests = [
        {"name": kind.replace(".", "-"), "exactly": {"deviceClassName": kind, "count": count}}
        for kind, count in counts.items()
    ]
    spec = {"spec": {"devices": {"requests": requests}}}
    return _document("ResourceClaimTemplate", {"name": name, "namespace": namespace}, spec, where)


def node_of(document: Document) -> str:
    """The node that a ResourceSlice belongs to, or else empty."""
    local = document.kind == "ResourceSlice" and section(document.data, "spec").get("nodeName")
    return qualified(cluster_of(document), str(local or ""))


def moved(document: Document, node: str) -> Document:
    """A node's slice, for a copy of the node."""
    old = section(document.data, "spec").get("nodeName")
    pool = str(section(document.data, "spec", "pool").get("name") or "")
    meta = {"name": f"{node}-{name_of(document)}", "ownerReferences": None}
    pool = node if pool == old else f"{node}/{pool}"
    return patched(document, {"metadata": meta, "spec": {"nodeName": node, "pool": {"name": pool}}})


def _ways_to_use(name: str, spec: DevicesSpec, whole: int) -> Iterator[dict[str, Any]]:
    device = _device(name, spec, {}, 1)
    if not spec.partitions:
        yield device
        return
    yield device | {"consumesCounters": [{"counterSet": name, "counters": _parts(whole)}]}
    for profile, count in spec.partitions.items():
        taken = [{"counterSet": name, "counters": _parts(whole // count)}]
        marks = {"type": "mig", _PROFILE: profile, "parentUUID": name}
        for number in range(count):
            part = _device(f"{name}-{profile}-{number}", spec, marks, count)
            yield part | {"consumesCounters": taken}


def _device(name: str, spec: DevicesSpec, marks: dict[str, str], split: int) -> dict[str, Any]:
    kinds = {bool: "bool", int: "int", str: "string"}
    return {
        "name": name,
        "attributes": {k: {kinds[type(v)]: v} for k, v in (spec.attributes | marks).items()},
        "capacity": {key: {"value": f"{n // split}m"} for key, n in spec.capacity.items()},
    }


def _parts(count: int) -> dict[str, Any]:
    return {"parts": {"value": str(count)}}


def _document(kind: str, meta: dict[str, str], spec: dict[str, Any], where: str) -> Document:
    return Document(
        {"apiVersion": _API_VERSION, "kind": kind, "metadata": meta, "spec": spec}, where
    )

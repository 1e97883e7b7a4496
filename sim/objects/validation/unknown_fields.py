"""Warnings about misspelt and misplaced fields.

Most kinds are only partly read, so an unknown field may be a real one and cannot be refused.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

from msgspec import Struct
from msgspec.inspect import StructType

from sim.objects.decoding import StrictStruct
from sim.objects.kinds import workloads
from sim.objects.kinds.frameworks import FRAMEWORK_KINDS
from sim.objects.meta import KubeObject
from sim.objects.pods.podspec import PodSpec
from sim.objects.pods.templates import PodManifest
from sim.objects.validation.walk import field_types, structs_in, walk

_HEADER = frozenset({"apiVersion", "kind", "metadata", "status"})
_MIN_SIMILARITY = 0.82  # Real fields that are not read come as close as 0.8 to ones that are.
# Every field of these structs is known, so any other gets a warning. The values list the real
# fields that are not read.
_UNREAD: dict[type[Struct], tuple[str, ...]] = {
    PodManifest: ("apiVersion", "kind"),
    workloads.SetSpec: (),
    workloads.ControllerSpec: (),
    workloads.DeploymentSpec: ("progressDeadlineSeconds", "revisionHistoryLimit"),
    workloads.DeploymentStrategy: (),
    workloads.UpdateStrategy: (),
    workloads.RollingUpdate: (),
    workloads.DaemonSetSpec: ("revisionHistoryLimit",),
    workloads.StatefulSetSpec: (
        "persistentVolumeClaimRetentionPolicy",
        "revisionHistoryLimit",
        "serviceName",
    ),
    workloads.JobSpec: (
        "manualSelector",
        "maxFailedIndexes",
        "selector",
    ),
    workloads.JobTemplate: (),
    workloads.CronJobSpec: ("failedJobsHistoryLimit", "successfulJobsHistoryLimit"),
}
_INDEX = re.compile(r"\[\d+\]")
_COUNTS = frozenset({"replicas", "parallelism", "completions", "size", "numOfHosts"})


def unknown_fields(data: dict[str, Any], kind: type[KubeObject], dumped: bool) -> Iterator[str]:
    """Yield a warning for each field of a decoded object that looks misspelt or misplaced.

    An API server has already checked a dumped object, so it is skipped. A dumped workload is
    often edited by hand, so it is checked if its spec has an unknown field at the top.
    """
    if issubclass(kind, workloads.Workload):
        if not (dumped and data["spec"].keys() <= _known(_nested(kind)["spec"])):
            # A workload's status repeats the names of its spec.
            yield from _warnings(data | {"status": None}, kind)
    elif kind.warn_unknown_fields and not dumped:
        yield from _warnings(data, kind)
    elif kind in FRAMEWORK_KINDS and not dumped:
        yield from _misspelt_counts(data.get("spec"), "spec")


def _warnings(data: dict[str, Any], kind: type[KubeObject]) -> Iterator[str]:
    for field in walk(data, kind, _keys_to_check):
        key, at_top = str(field.key), not field.parent
        if field.declared or (at_top and key in _HEADER):
            continue
        # Near the top, a correctly spelt field has often lost its indentation.
        near_top = "." not in field.parent and "[" not in field.parent
        meant = _deeper_paths(kind).get(key) if near_top else None
        meant = meant or _closest(key, _known(field.struct))
        if at_top:
            yield _warning(key, meant)
        elif meant or field.struct in _UNREAD:
            yield _warning(f"{_INDEX.sub('[]', field.parent)}.{key}", meant or _in_pod_spec(key))


def _keys_to_check(struct: type[Struct], mapping: dict[str, Any]) -> list[str]:
    """List a mapping's unknown keys, and then those under which more can be found."""
    if issubclass(struct, StrictStruct):
        return []
    unknown = sorted(mapping.keys() - _known(struct), key=str)
    return unknown + [key for key in _nested(struct) if key in mapping]


def _misspelt_counts(data: Any, path: str, depth: int = 8) -> Iterator[str]:
    """Yield warnings for an operator's untyped spec, in which a misspelt count would mean 1."""
    if isinstance(data, list) and depth:
        for item in data:
            yield from _misspelt_counts(item, f"{path}[]", depth - 1)
    elif isinstance(data, dict) and depth and "containers" not in data:
        for key, value in data.items():
            if type(value) is not int:
                yield from _misspelt_counts(value, f"{path}.{key}", depth - 1)
            elif key not in _COUNTS and (meant := _closest(str(key), _COUNTS)):
                yield _warning(f"{path}.{key}", meant)


def _in_pod_spec(key: str) -> str | None:
    return f"{key} in the pod template's spec" if key in _known(PodSpec) else None


def _warning(path: str, meant: str | None) -> str:
    hint = f" (did you mean {meant}?)" if meant else ""
    return f"{path[:80]} is not a field, and is passed over{hint}"


@lru_cache(1024)
def _closest(key: str, known: frozenset[str]) -> str | None:
    return next(iter(difflib.get_close_matches(key[:80], known, 1, _MIN_SIMILARITY)), None)


@cache
def _known(struct: type[Struct]) -> frozenset[str]:
    return frozenset((*struct.__struct_encode_fields__, *_UNREAD.get(struct, ())))


@cache
def _nested(struct: type[Struct]) -> dict[str, type[Struct]]:
    """Return the fields to check that hold a struct or a list of structs, with that struct."""
    return {
        name: inner.cls
        for name, declared in field_types(struct).items()
        for inner in structs_in(declared)
        if name != "metadata" and (name != "template" or inner.cls is PodManifest)
    }


@cache
def _deeper_paths(struct: type[Struct]) -> dict[str, str]:
    """Return the paths of the fields of nested structs, by name, leaving out lists and options.

    Where two fields have one name, the one nearer to the top is kept.
    """
    types = field_types(struct)
    children = [item for item in _nested(struct).items() if isinstance(types[item[0]], StructType)]
    paths: dict[str, str] = {}
    for name, child in reversed(children):
        paths |= {field: f"{name}.{path}" for field, path in _deeper_paths(child).items()}
    for name, child in reversed(children):
        paths |= {field: f"{name}.{field}" for field in field_types(child)}
    return paths

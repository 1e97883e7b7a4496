"""Misspelt and misplaced fields in kinds of which only a part is read, so none can be refused."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, get_args

import msgspec

from sim.objects.decoding import LenientStruct, StrictStruct
from sim.objects.kinds import workloads
from sim.objects.kinds.frameworks import FRAMEWORK_KINDS
from sim.objects.meta import KubeObject
from sim.objects.pods.podspec import PodSpec
from sim.objects.pods.templates import PodManifest

_HEADER = frozenset({"apiVersion", "kind", "metadata", "status"})
_ALIKE = 0.82  # real fields that are not read come as close as 0.8 to ones that are
# The structures whose every field is known, with those that are not read.
_UNREAD: dict[type[LenientStruct], tuple[str, ...]] = {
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
        "ttlSecondsAfterFinished",
    ),
    workloads.JobTemplate: (),
    workloads.CronJobSpec: ("failedJobsHistoryLimit", "successfulJobsHistoryLimit"),
}
_COUNTS = frozenset({"replicas", "parallelism", "completions", "size", "numOfHosts"})


def unknown_fields(data: dict[str, Any], kind: type[KubeObject], dumped: bool) -> Iterator[str]:
    """An API server has proofread a dumped object, but a workload is often edited afterwards."""
    if issubclass(kind, workloads.Workload):
        if not (dumped and data["spec"].keys() <= _known(_parts(kind)["spec"])):
            # A workload's status repeats the names of its spec.
            yield from _slips(data | {"status": None}, kind)
    elif kind.warn_unknown_fields and not dumped:
        yield from _slips(data, kind)
    elif kind in FRAMEWORK_KINDS and not dumped:
        yield from _misspelt_counts(data.get("spec"), "spec")


def _slips(data: dict[str, Any], kind: type[LenientStruct]) -> Iterator[str]:
    for key in sorted(map(str, data.keys() - _HEADER - _known(kind))):
        yield _slip(key, _homes(kind).get(key) or _closest(key, _known(kind)))
    for key, inner in _parts(kind).items():
        yield from _slips_in(data.get(key), inner, key, _homes(kind))


def _slips_in(
    data: Any, kind: type[LenientStruct], at: str, homes: dict[str, str]
) -> Iterator[str]:
    """`homes` has where else a field could belong."""
    if isinstance(data, list):
        for item in data:
            yield from _slips_in(item, kind, f"{at}[]", {})
    elif isinstance(data, dict) and not issubclass(kind, StrictStruct):
        for key in sorted(map(str, data.keys() - _known(kind))):
            meant = homes.get(key) or _closest(key, _known(kind))
            if meant or kind in _UNREAD:
                yield _slip(f"{at}.{key}", meant or _in_the_pod(key))
        for key, inner in _parts(kind).items():
            if key in data:
                yield from _slips_in(data[key], inner, f"{at}.{key}", {})


def _misspelt_counts(data: Any, at: str, depth: int = 8) -> Iterator[str]:
    """An operator's spec has no type here, and a count that is absent is taken for 1."""
    if isinstance(data, list) and depth:
        for item in data:
            yield from _misspelt_counts(item, f"{at}[]", depth - 1)
    elif isinstance(data, dict) and depth and "containers" not in data:
        for key, value in data.items():
            if type(value) is not int:
                yield from _misspelt_counts(value, f"{at}.{key}", depth - 1)
            elif key not in _COUNTS and (meant := _closest(str(key), _COUNTS)):
                yield _slip(f"{at}.{key}", meant)


def _in_the_pod(key: str) -> str | None:
    return f"{key} in the pod template's spec" if key in _known(PodSpec) else None


def _slip(path: str, meant: str | None) -> str:
    hint = f" (did you mean {meant}?)" if meant else ""
    return f"{path[:80]} is not a field, and is passed over{hint}"


@lru_cache(1024)
def _closest(key: str, known: frozenset[str]) -> str | None:
    return next(iter(difflib.get_close_matches(key[:80], known, 1, _ALIKE)), None)


@cache
def _known(kind: type[LenientStruct]) -> frozenset[str]:
    return frozenset((*_fields(kind), *_UNREAD.get(kind, ())))


@cache
def _fields(kind: type[LenientStruct]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(kind)}


@cache
def _parts(kind: type[LenientStruct]) -> dict[str, type[LenientStruct]]:
    """The fields that hold a structure, or a list of them."""
    return {
        name: inner
        for name, held in _fields(kind).items()
        for inner in _structures(held)
        if name != "metadata" and (name != "template" or inner is PodManifest)
    }


def _structures(held: Any) -> Iterator[type[LenientStruct]]:
    if isinstance(held, type) and issubclass(held, LenientStruct):
        yield held
    for inner in get_args(held):
        yield from _structures(inner)


@cache
def _homes(kind: type[LenientStruct]) -> dict[str, str]:
    """The paths of the fields below it, outside lists. Of two with one name, the nearer."""
    homes: dict[str, str] = {}
    plain = {name: inner for name, inner in _parts(kind).items() if inner is _fields(kind)[name]}
    for name, inner in reversed(plain.items()):
        homes |= {field: f"{name}.{path}" for field, path in _homes(inner).items()}
    for name, inner in reversed(plain.items()):
        homes |= {field: f"{name}.{field}" for field in _fields(inner)}
    return homes

"""Cluster Autoscaler's flags, under their real names and with their real defaults."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, get_origin, get_type_hints

import msgspec

from sim.objects.decoding import suggestion
from sim.objects.values.duration import HOUR, MINUTE, NEVER, SECOND, Duration

EXPANDERS = ("least-waste", "most-pods", "least-nodes", "priority", "random", "price", "grpc")
# These flags have no bearing on which nodes come and go.
_WITHOUT_EFFECT = re.compile(
    r"v|vmodule|address|namespace|profiling|cluster-?name|regional|user-agent|estimator"
    r"|(also)?log.*|stderrthreshold|(aws|cloud|kube|leader-elect|debugging|emit|record)-?.*"
    r"|node-group-auto-discovery|.*status-config-?map.*|max-(inactivity|failing-time)"
    r"|cordon-node-before-terminating|daemonset-eviction-for-.*|.*node-group-backoff-.*"
)
_TRUTHS = dict.fromkeys(("1", "t", "true"), True) | dict.fromkeys(("0", "f", "false"), False)


class Range(NamedTuple):
    """A least and a most amount, and the GPU type or node group that they are for."""

    least: int
    most: int
    name: str = ""


class Flags(msgspec.Struct, frozen=True, rename="kebab"):
    """The flags that decide something. One with a tuple may be given several times."""

    scan_interval: Duration = Duration(10 * SECOND)
    frequent_loops_enabled: bool = True
    ok_total_unready_count: int = 3
    max_total_unready_percentage: float = 45
    expendable_pods_priority_cutoff: int = -10
    nodes: tuple[Range, ...] = ()

    expander: str = "least-waste"
    max_nodes_total: int = 0
    cores_total: Range = Range(0, 320_000)
    memory_total: Range = Range(0, 6_400_000)
    gpu_total: tuple[Range, ...] = ()
    max_nodes_per_scaleup: int = 1000
    new_pod_scale_up_delay: Duration = Duration(0)
    enforce_node_group_min_size: bool = False
    balance_similar_node_groups: bool = False
    balancing_ignore_label: tuple[str, ...] = ()
    balancing_label: tuple[str, ...] = ()
    force_ds: bool = False
    max_node_provision_time: Duration = Duration(15 * MINUTE)

    scale_down_enabled: bool = True
    scale_down_unready_enabled: bool = True
    scale_down_utilization_threshold: float = 0.5
    scale_down_gpu_utilization_threshold: float = 0.5
    ignore_daemonsets_utilization: bool = False
    ignore_mirror_pods_utilization: bool = False
    scale_down_unneeded_time: Duration = Duration(10 * MINUTE)
    scale_down_unready_time: Duration = Duration(20 * MINUTE)
    scale_down_delay_after_add: Duration = Duration(10 * MINUTE)
    scale_down_delay_after_delete: Duration = Duration(0)
    scale_down_delay_type_local: bool = False
    unremovable_node_recheck_timeout: Duration = Duration(5 * MINUTE)
    skip_nodes_with_system_pods: bool = True
    skip_nodes_with_local_storage: bool = True
    skip_nodes_with_custom_controller_pods: bool = True
    blocking_system_pod_distruption_timeout: Duration = Duration(HOUR)  # It is so spelt upstream.
    min_replica_count: int = 0
    max_scale_down_parallelism: int = 10
    max_drain_parallelism: int = 1
    node_delete_delay_after_taint: Duration = Duration(5 * SECOND)
    max_graceful_termination_sec: int = 600
    max_pod_eviction_time: Duration = Duration(2 * MINUTE)
    # A deletion never fails to start here, so this delay never runs.
    scale_down_delay_after_failure: Duration = Duration(3 * MINUTE)

    @property
    def expanders(self) -> list[str]:
        return self.expander.split(",")


_TYPES = get_type_hints(Flags)
_FIELDS = dict(zip(Flags.__struct_encode_fields__, Flags.__struct_fields__, strict=True))


def is_modelled(flag: str) -> bool:
    return flag in _FIELDS


def has_no_effect(flag: str) -> bool:
    return bool(_WITHOUT_EFFECT.fullmatch(flag))


def named_values(args: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each flag's name and value. Words that belong to no flag are passed over."""
    for word, following in zip(args, [*args[1:], ""], strict=False):
        if word.startswith("-") and word.lstrip("-")[:1].isalpha():
            name, equals, value = word.lstrip("-").partition("=")
            if not equals:
                value = "true" if _TYPES.get(_FIELDS.get(name, "")) is bool else following
            yield name, value


def parse_flags(args: Sequence[str], minor: int | None = None) -> Flags:
    """Read a command line of version 1.`minor`. Raise ValueError, naming the flag, if it is bad."""
    given: dict[str, object] = {}
    if minor is not None and minor < 35:
        given["frequent_loops_enabled"] = False
    if minor is not None and minor < 33:
        given |= {"expander": "random", "blocking_system_pod_distruption_timeout": Duration(NEVER)}
    repeated: dict[str, list[object]] = {}
    for name, text in named_values(args):
        if field := _FIELDS.get(name):
            try:
                value = (_OWN_READERS.get(field) or _READERS[_TYPES[field]])(text)
            except ValueError as error:
                raise ValueError(f"--{name}: {error}") from None
            if get_origin(_TYPES[field]) is tuple:
                repeated.setdefault(field, []).append(value)
                value = tuple(repeated[field])
            given[field] = value
    return msgspec.structs.replace(Flags(), **given)


def unmodelled_flags(args: Sequence[str]) -> Iterator[str]:
    """Warn of each flag that may decide something, and is not followed."""
    for name, value in named_values(args):
        if name == "expander" and "grpc" in value.split(","):
            yield "the expander grpc needs a service, so it keeps all options"
        elif not (is_modelled(name) or has_no_effect(name)):
            yield f"the flag --{name[:60]} is not modelled{suggestion(name[:60], _FIELDS)}"


def _reader(pattern: str, make: Callable[..., object], expected: str) -> Callable[[str], object]:
    def read(text: str) -> object:
        if match := re.fullmatch(pattern, text, re.ASCII):
            return make(*match.groups())
        raise ValueError(f"expected {expected}, not {text[:40]!r}")

    return read


def _range(least: str, most: str, name: str = "") -> Range:
    if int(least) > int(most):
        raise ValueError("the minimum is above the maximum")
    return Range(int(least), int(most), name)


def _interval(text: str) -> Duration:
    if (interval := Duration.parse(text)) < SECOND:
        raise ValueError("must be at least 1s")
    return interval


_RANGE, _EXPANDER = r"(\d{1,12}):(\d{1,12})", f"(?:{'|'.join(EXPANDERS)})"
_READERS: dict[object, Callable[[str], object]] = {
    bool: _reader(f"(?i)({'|'.join(_TRUTHS)})", lambda t: _TRUTHS[t.lower()], "true or false"),
    int: _reader(r"(\d{1,9})", int, "a whole number from 0"),
    float: _reader(r"(\d{1,9}\.?\d*|\.\d+)", float, "a number from 0"),
    Duration: Duration.parse,
    Range: _reader(_RANGE, _range, "min:max"),
    tuple[str, ...]: str,
}
_OWN_READERS: dict[str, Callable[[str], object]] = {
    "scan_interval": _interval,
    "expendable_pods_priority_cutoff": _reader(r"(-?\d{1,10})", int, "a whole number"),
    "expander": _reader(f"({_EXPANDER}(?:,{_EXPANDER})*)", str, f"some of {', '.join(EXPANDERS)}"),
    "nodes": _reader(f"{_RANGE}:(.+)", _range, "min:max:name"),
    "gpu_total": _reader(f"(.+):{_RANGE}", lambda n, a, b: _range(a, b, n), "type:min:max"),
}

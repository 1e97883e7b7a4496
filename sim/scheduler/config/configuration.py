"""A KubeSchedulerConfiguration is checked, merged with the defaults, and made into plugins.

The rules follow `pkg/scheduler/apis/config/v1/default_plugins.go` and
`pkg/scheduler/apis/config/validation/`.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec

from sim.objects.decoding import LenientStruct, StrictStruct, suggestion
from sim.objects.errors import Assumption, InputError
from sim.objects.meta import Count
from sim.objects.pods.podspec import DEFAULT_SCHEDULER
from sim.objects.releases import Release
from sim.objects.values.duration import SECOND
from sim.scheduler.config.registry import PHYSICAL, Registry
from sim.scheduler.framework.interface import POINTS, BuiltIn, Plugin, points_of
from sim.scheduler.framework.profile import Layout

KIND = "KubeSchedulerConfiguration"
MULTI_POINT = "multiPoint"
_FIT = "NodeResourcesFit"

Percentage = Annotated[int, msgspec.Meta(ge=0, le=100)]
Seconds = Annotated[int, msgspec.Meta(ge=1, le=10**6)]

# These were gone by 1.34. NodeVolumeLimits and PodTopologySpread do their work.
_RETIRED = {"EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits", "SelectorSpread"}
_RENAMED = {
    "NodeResourcesLeastAllocated": "LeastAllocated",
    "NodeResourcesMostAllocated": "MostAllocated",
    "RequestedToCapacityRatio": "RequestedToCapacityRatio",
}
# Upstream, these fail every cycle at the point if they did not run at the one before it.
_NEEDS_STATE = {
    ("filter", "preFilter"): {
        "NodeResourcesFit",
        "NodePorts",
        "PodTopologySpread",
        "InterPodAffinity",
    },
    ("score", "preScore"): {"TaintToleration", "PodTopologySpread", "InterPodAffinity"},
}


class PluginEntry(StrictStruct, frozen=True):
    name: str
    weight: Count | None = None


class PluginSet(StrictStruct, frozen=True):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


class PluginConfig(StrictStruct, frozen=True):
    name: str
    args: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it


class ProfileSpec(StrictStruct, frozen=True):
    scheduler_name: str = ""
    percentage_of_nodes_to_score: Percentage | None = None
    plugins: dict[str, PluginSet] = {}  # noqa: RUF012
    plugin_config: tuple[PluginConfig, ...] = ()


class ManagedResource(LenientStruct, frozen=True):
    name: str
    ignored_by_scheduler: bool = False


class Extender(LenientStruct, frozen=True):
    managed_resources: tuple[ManagedResource, ...] = ()
    prioritize_verb: str = ""


class Configuration(StrictStruct, frozen=True):
    """A `Configuration` is a KubeSchedulerConfiguration as it was written."""

    profiles: tuple[ProfileSpec, ...] = ()
    percentage_of_nodes_to_score: Percentage = 0
    pod_initial_backoff_seconds: Seconds = 1
    pod_max_backoff_seconds: Seconds = 10
    extenders: tuple[Extender, ...] = ()
    # These change no decision.
    api_version: str = ""
    kind: str = ""
    metadata: Any = None
    parallelism: Annotated[int, msgspec.Meta(ge=1)] = 16
    client_connection: Any = None
    leader_election: Any = None
    enable_profiling: Any = None
    enable_contention_profiling: Any = None
    delay_cache_until_active: Any = None
    healthz_bind_address: Any = None
    metrics_bind_address: Any = None


@dataclass
class Setup:
    """What a scheduler starts with: its profiles, and the first and the longest backoff."""

    layouts: list[Layout]
    backoff: tuple[int, int]
    heap_ties: bool


class Builder:
    """A builder makes a `Setup` of a `Configuration`, with the plugins of a registry."""

    def __init__(
        self,
        registry: Registry,
        release: Release,
        skip: tuple[str, ...],
        where: str,
        warn: Callable[[str, str], None],
    ) -> None:
        """The plugins in `skip` are left out. `where` names the input in errors and warnings."""
        self._registry, self._release = registry, release
        self._skip = set(skip)
        self._where = where
        self._warn = lambda text: warn(text, where)

    def build(self, config: Configuration) -> Setup:
        """Make the profiles. Raise InputError for what kube-scheduler would not start with."""
        first, longest = config.pod_initial_backoff_seconds, config.pod_max_backoff_seconds
        if longest < first:
            raise self._error("podMaxBackoffSeconds", "is less than podInitialBackoffSeconds")
        if config.extenders:
            self._warn(
                "extenders are not called, so what they filter or score is left out: "
                "write them as plugins"
            )
        if config.api_version.rpartition("/")[2] not in ("", "v1"):
            version = self._release.version
            self._warn(
                Assumption(f"{config.api_version} is read as v1, with the defaults of {version}")
            )
        managed = (each for extender in config.extenders for each in extender.managed_resources)
        ignored = [each.name for each in managed if each.ignored_by_scheduler]
        layouts: list[Layout] = []
        for number, spec in enumerate(config.profiles or [ProfileSpec()]):
            at, name = f"profiles[{number}]", spec.scheduler_name
            if not name and len(config.profiles) > 1:
                raise self._error(f"{at}.schedulerName", "is needed when there are several")
            if name in [layout.name for layout in layouts]:
                raise self._error(f"{at}.schedulerName", f"{name} is there twice")
            layouts.append(
                self._layout(_ignoring(ignored, spec), at, config.percentage_of_nodes_to_score)
            )
            if layouts[-1].points["queueSort"] != layouts[0].points["queueSort"]:
                raise self._error(f"{at}.plugins.queueSort", "must be the same in all profiles")
        # An extender that scores brings the random draw back, and any extender ends batching.
        draws = any(extender.prioritize_verb for extender in config.extenders)
        for layout in layouts:
            layout.batching = self._release.batching and not config.extenders
        return Setup(
            layouts, (first * SECOND, longest * SECOND), self._release.heap_ties and not draws
        )

    def _layout(self, spec: ProfileSpec, at: str, percentage: int) -> Layout:
        sets = {point: self._checked(spec, point, f"{at}.plugins") for point in spec.plugins}
        multi_point = _multi_point(sets.get(MULTI_POINT, PluginSet()), self._release)
        named = [
            *multi_point,
            *(entry.name for plugin_set in sets.values() for entry in plugin_set.enabled),
        ]
        plugins = {name: self._make_plugin(name) for name in dict.fromkeys(named)}
        shared = {point: list(multi_point) for point in POINTS}
        shared["score"] = [name for name in multi_point if not self._is_unscored(plugins[name])]
        points = {p: _expanded(p, sets.get(p, PluginSet()), shared[p], plugins) for p in POINTS}
        for point, default in (("queueSort", "PrioritySort"), ("bind", "DefaultBinder")):
            if not points[point] and self._skip:
                plugins[default], points[point] = self._make_plugin(default), [default]
        if len(points["queueSort"]) != 1:
            raise self._error(f"{at}.plugins.queueSort", "needs exactly one plugin")
        if not points["bind"]:
            raise self._error(f"{at}.plugins.bind", "needs at least one plugin")
        for (point, before), names in _NEEDS_STATE.items():
            for name in sorted(names.intersection(points[point]).difference(points[before])):
                self._warn(f"{name} is on at {point} but not at {before}, where the real one fails")
        points["preFilter"] += [n for n in points["filter"] if n not in points["preFilter"]]
        self._configure(plugins, spec, at)
        scored = {entry.name: entry.weight for entry in sets.get("score", PluginSet()).enabled}
        weights = {name: weight or 1 for name, weight in (multi_point | scored).items()}
        if spec.percentage_of_nodes_to_score is not None:
            percentage = spec.percentage_of_nodes_to_score
        return Layout(
            spec.scheduler_name or DEFAULT_SCHEDULER, plugins, points, weights, percentage
        )

    def _is_unscored(self, plugin: Plugin) -> bool:
        return isinstance(plugin, BuiltIn) and any(
            kind.__name__ in self._release.unscored for kind in type(plugin).__mro__
        )

    def _checked(self, spec: ProfileSpec, point: str, at: str) -> PluginSet:
        """Check one point's plugins, and return them without those that are skipped or retired."""
        if point != MULTI_POINT and point not in POINTS:
            raise self._error(
                at, f"unknown field {point}{suggestion(point, [*POINTS, MULTI_POINT])}"
            )
        given, kept = spec.plugins[point], []
        for number, entry in enumerate(given.enabled):
            name, place = entry.name, f"{at}.{point}.enabled[{number}]"
            if name in self._skip or name in _RETIRED:
                self._warn(
                    f"going on without the plugin {name}, so what it decides is left out: give it"
                    " with --plugin"
                )
            elif (source := self._registry.find(name)) is None:
                raise self._error(place, self._unknown(name))
            elif point != MULTI_POINT and point not in points_of(source):
                raise self._error(place, f"{name} has no {point} extension point")
            elif name in [earlier.name for earlier in given.enabled[:number]]:
                raise self._error(place, f"{name} is there twice")
            else:
                kept.append(entry)
                scores = point in ("score", MULTI_POINT) and "score" in points_of(source)
                if scores and entry.weight == 0:
                    self._warn(f"a weight of 0 counts as 1: to turn {name} off, disable it")
        for entry in given.disabled:
            close = suggestion(entry.name, self._registry.names)
            if close and self._registry.find(entry.name) is None:
                self._warn(f"there is no plugin {entry.name} to disable{close}")
        return PluginSet(tuple(kept), given.disabled)

    def _unknown(self, name: str) -> str:
        if name in _RENAMED:
            return f"{name} is gone: give NodeResourcesFit scoringStrategy.type {_RENAMED[name]}"
        return (
            f"unknown plugin {name}{suggestion(name, self._registry.names)}: supply it with "
            f"--plugin FILE.py (plugins= in Python), or go on without it with --skip-plugin {name}"
        )

    def _make_plugin(self, name: str) -> Plugin:
        source = self._registry.find(name)
        assert source is not None
        try:
            # An object may serve in several profiles and runs, each with its own context.
            plugin = source() if isinstance(source, type) else copy.copy(source)
        except Exception as error:
            raise self._error(f"plugin {name}", f"could not be made: {error}") from error
        plugin.name = name
        return plugin

    def _configure(self, plugins: dict[str, Plugin], spec: ProfileSpec, at: str) -> None:
        given: dict[str, tuple[str, dict[str, Any]]] = {}
        for number, entry in enumerate(spec.plugin_config):
            place = f"{at}.pluginConfig[{number}]"
            if entry.name in given:
                raise self._error(place, f"{entry.name} is there twice")
            args = {k: v for k, v in entry.args.items() if k not in ("apiVersion", "kind")}
            given[entry.name] = (f"{place}.args", args)
            if entry.name not in {*plugins, *self._skip, *self._registry.names}:
                close = suggestion(entry.name, plugins)
                self._warn(f"the args of {entry.name} are not used: it is not enabled{close}")
        for name, plugin in plugins.items():
            place, args = given.get(name, (f"plugin {name}", {}))
            try:
                plugin.configure(args)
            except (ValueError, TypeError, KeyError) as error:
                raise self._error(place, str(error)) from error

    def _error(self, field: str, problem: str) -> InputError:
        return InputError(f"{self._where}: {field}: {problem}")


def _ignoring(resources: list[str], spec: ProfileSpec) -> ProfileSpec:
    """Have NodeResourcesFit ignore these resources. As upstream, they replace any that it names."""
    if not resources:
        return spec
    entries = list(spec.plugin_config)
    if all(entry.name != _FIT for entry in entries):
        entries.append(PluginConfig(_FIT))
    ignored = {"ignoredResources": resources}
    entries = [PluginConfig(_FIT, e.args | ignored) if e.name == _FIT else e for e in entries]
    return msgspec.structs.replace(spec, plugin_config=tuple(entries))


def _multi_point(given: PluginSet, release: Release) -> dict[str, int]:
    """Merge `multiPoint` with the release's defaults, and return names with their weights.

    An enabled plugin takes the place of the default of its name, or else comes last.
    """
    disabled = {entry.name for entry in given.disabled}
    defaults = {} if "*" in disabled else dict(release.default_plugins)
    merged = {name: weight for name, weight in defaults.items() if name not in disabled}
    merged |= {entry.name: entry.weight or 0 for entry in given.enabled}
    return merged | {kind.name: 0 for kind in PHYSICAL if kind.name not in disabled}


def _expanded(
    point: str, given: PluginSet, multi_point: list[str], plugins: dict[str, Plugin]
) -> list[str]:
    """Return the names of the plugins that run at one extension point, in order."""
    enabled = [entry.name for entry in given.enabled]
    disabled = {entry.name for entry in given.disabled}
    shared = [
        name for name in multi_point if point in points_of(plugins[name]) and name not in disabled
    ]
    if "*" in disabled:
        shared = [name for name in shared if type(plugins[name]) in PHYSICAL]
        return enabled + [name for name in shared if name not in enabled]
    first = [name for name in enabled if name in shared]
    return list(dict.fromkeys(first + shared + enabled))

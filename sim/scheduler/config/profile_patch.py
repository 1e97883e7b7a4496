"""A `sim.Profile` is a change to a scheduler profile, written in Python."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from msgspec.structs import replace

from sim.objects.decoding import decode, suggestion
from sim.objects.errors import InputError
from sim.objects.pods.podspec import DEFAULT_SCHEDULER
from sim.scheduler.config.configuration import (
    MULTI_POINT,
    Configuration,
    Percentage,
    PluginConfig,
    PluginEntry,
    PluginSet,
    ProfileSpec,
)
from sim.scheduler.config.registry import Registry, as_plugin
from sim.scheduler.framework.interface import POINTS, points_of


@dataclass(frozen=True)
class Profile:
    """A change to the profile called `name`, in the configuration in force or the default one.

    `add` lists plugins, or maps them to score weights. Give a name there to set the weight of a
    plugin that is already known. `remove` names plugins to take out everywhere. `remove_scores`
    names those to take out of scoring alone, where `"*"` stands for all but those in `add`.
    `args` maps a plugin's name to its arguments.
    """

    _: KW_ONLY
    add: Mapping[Any, int] | Iterable[Any] = ()
    remove: Iterable[str] = ()
    remove_scores: Iterable[str] = ()
    args: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    percentage_of_nodes_to_score: int | None = None
    name: str = DEFAULT_SCHEDULER

    def __post_init__(self) -> None:
        weights = self.add if isinstance(self.add, Mapping) else dict.fromkeys(_listed(self.add), 1)
        add = {key if isinstance(key, str) else as_plugin(key): w for key, w in weights.items()}
        object.__setattr__(self, "add", add)
        object.__setattr__(self, "remove", _listed(self.remove))
        object.__setattr__(self, "remove_scores", _listed(self.remove_scores))

    def __str__(self) -> str:
        changes = [f"adds {getattr(k, 'name', k)} (weight {w})" for k, w in dict(self.add).items()]
        changes += [f"removes {name}" for name in self.remove]
        changes += [f"removes the score of {name}" for name in self.remove_scores]
        changes += [f"gives {name} the args {dict(args)}" for name, args in self.args.items()]
        if self.percentage_of_nodes_to_score is not None:
            changes.append(f"scores {self.percentage_of_nodes_to_score}% of the nodes")
        return f"profile {self.name} " + (", ".join(changes) or "is unchanged")


def amended(config: Configuration, profile: Profile, registry: Registry) -> Configuration:
    """Return the configuration with the change made. Added plugins also enter the registry."""
    specs = {s.scheduler_name or DEFAULT_SCHEDULER: s for s in config.profiles or [ProfileSpec()]}
    spec = specs.get(profile.name, ProfileSpec())
    added = []
    for plugin, weight in dict(profile.add).items():
        name = plugin if isinstance(plugin, str) else registry.add(plugin)
        added.append(decode({"name": name, "weight": weight}, PluginEntry, "Profile: add"))
    for name in (*profile.remove, *profile.remove_scores, *profile.args):
        if name != "*" and registry.find(name) is None:
            raise InputError(f"Profile: unknown plugin {name}{suggestion(name, registry.names)}")
    sets = {point: spec.plugins.get(point, PluginSet()) for point in (MULTI_POINT, *POINTS)}
    sets = {point: _without(given, profile.remove) for point, given in sets.items()}
    sets["score"] = _without(sets["score"], profile.remove_scores)
    for entry in added:
        source = registry.find(entry.name)
        points = points_of(source) if source else set()
        if "queueSort" in points:
            sets["queueSort"] = PluginSet((entry,), (PluginEntry("*"),))
        for point in (MULTI_POINT, *(points & {"score", "bind"})):
            others = tuple(other for other in sets[point].enabled if other.name != entry.name)
            sets[point] = replace(sets[point], enabled=(*others, entry))
    configs = {given.name: given for given in spec.plugin_config}
    configs |= {name: PluginConfig(name, dict(args)) for name, args in profile.args.items()}
    spec = replace(spec, plugins=sets, plugin_config=tuple(configs.values()))
    if (percentage := profile.percentage_of_nodes_to_score) is not None:
        kind: Any = Percentage
        decode(percentage, kind, "Profile: percentage_of_nodes_to_score")
        spec = replace(spec, percentage_of_nodes_to_score=percentage)
    specs[profile.name] = spec
    return replace(config, profiles=tuple(replace(s, scheduler_name=n) for n, s in specs.items()))


def _listed(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)


def _without(given: PluginSet, names: Iterable[str]) -> PluginSet:
    gone = tuple(names)
    enabled = tuple(each for each in given.enabled if each.name not in gone and "*" not in gone)
    return PluginSet(enabled, given.disabled + tuple(map(PluginEntry, gone)))

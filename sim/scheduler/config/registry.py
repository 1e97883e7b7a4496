"""Plugins are found by name: built-in ones, the user's own, and those that packages publish."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from importlib import metadata
from os import PathLike
from typing import Any

from sim.engine.plugins import HubPlugin
from sim.objects.errors import InputError, PluginError
from sim.scheduler.config.built_in import BUILT_IN
from sim.scheduler.config.functions import scorer
from sim.scheduler.config.plugin_file import PluginFile
from sim.scheduler.framework.interface import Plugin
from sim.scheduler.plugins.gpu_share import GpuShare
from sim.scheduler.plugins.max_per_node import MaxPerNode

ENTRY_POINTS = "schedsim.plugins"

Source = Plugin | type[Plugin]

# These are limits of the hardware or of a trace, so disabling `*` does not switch them off.
PHYSICAL: tuple[type[Plugin], ...] = (GpuShare, MaxPerNode)


def as_plugin(given: Any) -> Source:
    """Return a plugin class or object as it is, and a plain function as a scorer."""
    if isinstance(given, Plugin) or (inspect.isclass(given) and issubclass(given, Plugin)):
        return given
    if inspect.isfunction(given):
        return scorer(given)
    raise InputError(f"{given!r} is not a plugin: subclass sim.Plugin, or use sim.scorer")


class Registry:
    """The plugins that a configuration may name."""

    def __init__(self, plugins: Iterable[Any] = ()) -> None:
        """Each of `plugins` is a plugin, or the path of a Python file that defines some."""
        built_in = (*BUILT_IN, *PHYSICAL)
        self._sources: dict[str, Source] = {plugin.name: plugin for plugin in built_in}
        self.hub_plugins: list[Any] = []  # These choose among clusters, and not among nodes.
        for given in plugins:
            source = PluginFile.read(given) if isinstance(given, str | PathLike) else given
            loaded = source.load() if isinstance(source, PluginFile) else [source]
            for plugin in loaded:
                if issubclass(plugin if inspect.isclass(plugin) else type(plugin), HubPlugin):
                    self.hub_plugins.append(plugin)
                else:
                    self.add(plugin)

    def add(self, given: Any) -> str:
        """Enter a plugin in place of any other of its name, and return the name."""
        source = as_plugin(given)
        self._sources[source.name] = source
        return source.name

    def provide(self, plugin: type[Plugin]) -> None:
        """Enter a plugin, unless the user has given one of that name."""
        self._sources.setdefault(plugin.name, plugin)

    def copy(self) -> Registry:
        """Return a registry with the same node plugins, to be changed apart."""
        other = Registry()
        other._sources.update(self._sources)
        return other

    @property
    def names(self) -> list[str]:
        return list(self._sources)

    def find(self, name: str) -> Source | None:
        """Return the plugin of this name, loading it from an entry point if need be, or None."""
        if name not in self._sources:
            for entry in metadata.entry_points(group=ENTRY_POINTS, name=name):
                try:
                    self._sources[name] = as_plugin(entry.load())
                except Exception as error:
                    raise PluginError(f"plugin {name} could not be loaded: {error}") from error
        return self._sources.get(name)

"""Users' plugins can be loaded from a Python file."""

from __future__ import annotations

import hashlib
import inspect
import sys
import types
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from sim.engine.plugins import HubPlugin, plugin_error
from sim.objects.errors import InputError
from sim.scheduler.framework.interface import Plugin


class PluginFile(NamedTuple):
    """A file of plugins. It carries its text, so that a worker on another machine can run it."""

    path: str
    code: bytes

    @classmethod
    def read(cls, path: str | PathLike[str]) -> PluginFile:
        try:
            return cls(str(path), Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None

    def load(self) -> list[Any]:
        """Run the file, and return the plugins that it defines."""
        module = types.ModuleType(f"schedsim_plugin_{hashlib.sha256(self.code).hexdigest()[:16]}")
        module.__file__ = self.path
        sys.modules[module.__name__] = module  # A dataclass looks its module up there.
        try:
            exec(compile(self.code, self.path, "exec"), vars(module))
        except Exception as error:
            raise plugin_error(f"loading {self.path}", error) from error
        plugins = [
            value
            for name, value in vars(module).items()
            if name[0] != "_" and _is_users_plugin(value)
        ]
        if not plugins:
            raise InputError(f"{self.path}: has no plugin: subclass sim.Plugin, or use @sim.scorer")
        return plugins


def _is_users_plugin(value: Any) -> bool:
    if inspect.isclass(value):
        return issubclass(value, Plugin | HubPlugin) and not value.__module__.startswith("sim.")
    return isinstance(value, Plugin | HubPlugin)

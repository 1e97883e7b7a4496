"""What all kinds of plugin share: a name, and a guard around the code that users write."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from typing import Any, TypeVar

from sim.objects.errors import PluginError

Check = Callable[[Any], Any]  # It returns an answer in its proper form, or raises ValueError.
_Class = TypeVar("_Class", bound=type)
_trusted: set[type] = set()


class NamedPlugin:
    """A plugin's name, by which configurations refer to it, defaults to the name of its class."""

    name: str = ""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = cls.__name__


class HubPlugin(NamedPlugin):
    """The base of the plugins that choose among member clusters."""


def trusted(plugin_class: _Class) -> _Class:
    """Mark a built-in plugin class, which is called unguarded for speed. Subclasses are not."""
    _trusted.add(plugin_class)
    return plugin_class


def is_trusted(plugin: NamedPlugin) -> bool:
    return type(plugin) in _trusted


def call_guarded(
    method: Callable[..., Any], arguments: tuple[Any, ...], check: Check, place: Callable[[], str]
) -> Any:
    """Call a user's method and check its answer. Raise a PluginError that starts with `place()`."""
    try:
        answer = method(*arguments)
    except PluginError:
        raise
    except Exception as error:
        raise plugin_error(place(), error) from error
    try:
        return check(answer)
    except (TypeError, ValueError) as error:
        raise PluginError(f"{place()}: {error}") from None


def plugin_error(place: str, error: Exception) -> PluginError:
    """Wrap an error from a user's code, with the traceback from that code down."""
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    trace = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    return PluginError(f"{place} raised:\n{trace}")

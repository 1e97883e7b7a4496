"""Enables the plugins that the user has supplied, and that no configuration or Profile names.

To supply a plugin only makes its name known, so such a plugin would otherwise never run.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from sim.inputs.building.loaded_inputs import LoadedInputs, Part, ScenarioOverlay
from sim.inputs.loading import Inputs
from sim.objects.decoding import Document, decode
from sim.objects.errors import PluginError
from sim.scheduler.config.configuration import KIND, Configuration
from sim.scheduler.config.profile_patch import Profile
from sim.scheduler.config.registry import Registry
from sim.tiers.dra.plugin import DynamicResources


def plugins_named_by(inputs: Inputs, profiles: Iterable[Profile]) -> set[str]:
    """Return the names that are enabled or disabled anywhere, even by an event or a variant."""
    names = set(inputs.settings.skip_plugins)
    for profile in profiles:
        names.update(getattr(each, "name", each) for each in (*profile.add, *profile.remove))
    for document in _documents_in(inputs.loaded):
        if document.kind == KIND:
            names.update(_names_in(document))
    return names


def enabling_unnamed(supplied: Iterable[Any], named: set[str]) -> tuple[Profile, ...]:
    """Return a Profile that adds the supplied plugins that are not named, if there are any.

    If one plugin of a file is named, the user has chosen among them, and the others stay off.
    A plugin that has the name of a built-in one already runs in its place.
    """
    built_in, unnamed = {*Registry().names, DynamicResources.name}, []
    for given in supplied:
        try:
            names = [name for name in Registry([given]).names if name not in built_in]
        except PluginError:  # Each run that needs the file reports this, and the others go on.
            continue
        if named.isdisjoint(names):
            unnamed += names
    return (Profile(add=unnamed),) if unnamed else ()


def _documents_in(part: Part) -> Iterator[Document]:
    """Yield the documents of some input, with those of its events and variants."""
    if isinstance(part, list):
        yield from part
    elif isinstance(part, LoadedInputs | ScenarioOverlay):
        yield from part.documents if isinstance(part, LoadedInputs) else ()
        for event in part.events or ():
            yield from event.documents
        for variant in part.variants.values():
            for each in variant.parts:
                yield from _documents_in(each)


def _names_in(document: Document) -> Iterator[str]:
    for profile in decode(document.data, Configuration, document).profiles:
        for plugins in profile.plugins.values():
            yield from (entry.name for entry in (*plugins.enabled, *plugins.disabled))

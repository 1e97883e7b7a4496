"""Putting parts into a recipe: inputs add up, and a variant's take the place of what was there."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sim.inputs.building.builder import made_objects
from sim.inputs.building.loaded_inputs import LoadedInputs, Part, ScenarioOverlay
from sim.inputs.building.pools import read_pool
from sim.inputs.documents.dumps import without_dependants
from sim.inputs.documents.manifests import identity, once_each, section
from sim.inputs.documents.patches import merged, reference, select, with_patch
from sim.inputs.generators.workloads import read_workload
from sim.inputs.notes import Notes
from sim.inputs.scenario.values import as_list
from sim.inputs.tables.trace import Trace
from sim.objects.decoding import Document, suggestion
from sim.objects.errors import InputError
from sim.objects.settings import Settings
from sim.objects.validation.strict import strict
from sim.objects.values.duration import SECOND, format_duration
from sim.util.text import counted

_SCALARS = {"until": "until", "warm_up": "warmUp", "load": "load", "repack": "repack"}
_SCALARS["nodes"] = "nodes"
_MOST_NAMED = 5


class Combiner:
    def __init__(self, recipe: LoadedInputs, notes: Notes, as_variant: bool) -> None:
        self.recipe = recipe
        self.changes: list[str] = []
        self._notes, self._as_variant = notes, as_variant

    def add(self, parts: Iterable[Part]) -> None:
        parts = list(parts)
        documents: list[Document] = []
        for part in parts:
            if isinstance(part, list | LoadedInputs):
                documents += part if isinstance(part, list) else part.documents
        self._add_documents(documents)
        for part in parts:
            if isinstance(part, Trace):
                self._add_trace(part)
            elif isinstance(part, ScenarioOverlay):
                self._add_layer(part)
            elif isinstance(part, LoadedInputs):
                self._add_recipe(part)
        # Patches come last, so that the order of the inputs does not matter to them.
        for layer in (part for part in parts if isinstance(part, ScenarioOverlay)):
            for pattern, patch in (layer.scenario.patch or {}).items():
                self._patch(pattern, patch, f"{layer.prefix}patch")
        self._set(warnings=tuple(dict.fromkeys((*self.recipe.warnings, *self._notes))))

    def _set(self, **fields: Any) -> None:
        self.recipe = dataclasses.replace(self.recipe, **fields)

    def _add_documents(self, documents: list[Document]) -> None:
        if not documents:
            return
        documents = once_each(documents, self._notes.warn)
        if self._as_variant:
            old = {identity(each): each for each in self.recipe.documents}
            made = [w for w in self.recipe.workloads.values() if isinstance(w, Document)]
            known = {identity(each): each.data for each in made} | {k: old[k].data for k in old}
            self._note_objects("adds", [d for d in documents if identity(d) not in known])
            changed = [d for d in documents if known.get(identity(d), d.data) != d.data]
            self._note_objects("replaces", changed)
            documents = list((old | {identity(each): each for each in documents}).values())
        self._set(documents=tuple(documents))

    def _note_objects(self, verb: str, documents: list[Document], detail: str = "") -> None:
        names = [reference(each) for each in documents[:_MOST_NAMED]]
        more = f" and {len(documents) - len(names):,} more" if len(documents) > len(names) else ""
        if documents:
            self.changes.append(f"{verb} {', '.join(names)}{more}{detail}")

    def _add_trace(self, trace: Trace) -> None:
        old = self.recipe.traces
        if self._as_variant:
            kept = tuple(each for each in old if each.name != trace.name)
            self.changes.append(f"{'adds' if kept == old else 'replaces'} the trace {trace.name}")
            self._set(traces=(*kept, trace))
            return
        # A table that is given by its path, and that a scenario names too, counts once.
        if any(each.repeats(trace) and not trace.listed for each in old):
            self._notes.warn("is given twice, and counts once", trace.source)
            return
        kept = tuple(each for each in old if each.listed or not each.repeats(trace))
        if kept != old:
            self._notes.warn("is given twice, and counts once", trace.source)
        self._set(traces=(*kept, trace))

    def _add_layer(self, layer: ScenarioOverlay) -> None:
        scenario = layer.scenario
        path = layer.prefix.removeprefix(f"{layer.source}: ")
        for name, data in (scenario.pools or {}).items():
            self._add_entry("pools", name, data, read_pool, layer.source, path)
            if isinstance(data, dict) and "nodes" in data:
                sizes = self.recipe.pool_sizes
                self._set(pool_sizes={pool: sizes[pool] for pool in sizes if pool != name})
        for name, data in (scenario.workloads or {}).items():
            self._add_entry("workloads", name, data, read_workload, layer.source, path)
        if scenario.settings:
            settings = merged(self.recipe.settings, scenario.settings)
            strict(settings, Settings, layer.source, f"{path}settings")
            self.changes += _differences("settings", self.recipe.settings, settings)
            self._set(settings=settings)
        for name, spelling in _SCALARS.items():
            old, new = getattr(self.recipe, name), getattr(scenario, name)
            if new is not None and new != old:
                self.changes.append(f"{spelling}: {_scalar(name, old)} -> {_scalar(name, new)}")
                self._set(**{name: int(new) if name in ("until", "warm_up") else new})
        if layer.traces is not None and self._as_variant:
            self.changes.append(f"traces: {', '.join(t.name for t in layer.traces) or 'none'}")
            self._set(traces=layer.traces)
        else:
            for trace in layer.traces or ():
                self._add_trace(trace)
        if layer.events is not None:
            self.changes.append(f"events: {counted(len(layer.events), 'event')}")
            self._set(events=(() if self._as_variant else self.recipe.events) + layer.events)
        if scenario.require is not None:
            earlier = () if self._as_variant else self.recipe.require
            self._set(require=tuple(dict.fromkeys((*earlier, *as_list(scenario.require)))))
            self.changes.append(f"require: {', '.join(self.recipe.require) or 'nothing'}")
        self._set(
            variants=self.recipe.variants | layer.variants,
            plugins=tuple(dict.fromkeys(self.recipe.plugins + layer.plugins)),
        )

    def _add_entry(
        self, field: str, name: str, data: Any, read: Callable[..., Any], source: str, path: str
    ) -> None:
        """Merge a pool or a workload into the one of its name."""
        entries, written = dict(getattr(self.recipe, field)), dict(self.recipe.written)
        old = written.pop((field, name), None)
        if data is None:
            if entries.pop(name, None) is None:
                hint = suggestion(name, entries)
                raise InputError(f"{source}: {path}{field}.{name}: is empty{hint}")
            self.changes.append(f"removes {field}.{name}")
        else:
            new = written[field, name] = _merged_entry(old, data)
            entries[name] = read(name, new, source, f"{path}{field}.{name}", self._notes.warn)
            self.changes += _differences(f"{field}.{name}", old or {}, new)
        self._set(**{field: entries}, written=written)

    def _add_recipe(self, other: LoadedInputs) -> None:
        own = self.recipe
        self._set(
            **{
                name: getattr(own, name) | getattr(other, name)
                for name in ("pools", "workloads", "written", "pool_sizes", "variants")
            },
            **{
                name: getattr(own, name) + getattr(other, name)
                for name in ("events", "patches", "require", "plugins", "warnings")
            },
            **{name: getattr(other, name) for name in _SCALARS if getattr(other, name) is not None},
            settings=merged(own.settings, other.settings),
        )
        for trace in other.traces:
            self._add_trace(trace)

    def _patch(self, pattern: str, patch: dict[str, Any] | None, where: str) -> None:
        recipe = self.recipe
        later = [each for event in recipe.events for each in event.documents]
        found = select(pattern, [*recipe.documents, *made_objects(recipe), *later], where)
        if patch is None:
            self._note_objects("removes", found)
            kept = without_dependants(recipe.documents, found)
            recipe = dataclasses.replace(recipe, documents=tuple(kept))
        else:
            changed = [each for each in found if merged(each.data, patch) != each.data]
            self._note_objects("patches", changed, f": {', '.join(_paths(patch))}")
        self._set(
            documents=tuple(with_patch(recipe.documents, pattern, patch)),
            events=tuple(
                dataclasses.replace(e, documents=tuple(with_patch(e.documents, pattern, patch)))
                for e in recipe.events
            ),
            patches=(*recipe.patches, (pattern, patch)),
        )


def _merged_entry(old: Any, data: Any) -> Any:
    """As a merge patch, but `arrivals: 30/h` is short for a rate, and may be added to."""
    if not isinstance(old, dict) or not isinstance(data, dict):
        return merged(None, data)
    if isinstance(old.get("arrivals"), str) and isinstance(data.get("arrivals"), dict):
        keeps_rate = data["arrivals"].keys().isdisjoint({"every"})
        old = old | {"arrivals": {"rate": old["arrivals"]} if keeps_rate else {}}
    if isinstance(old.get("template"), Document) and isinstance(data.get("template"), dict):
        old = old | {"template": old["template"].data}
    new = merged(old, data)
    # Half of one distribution and half of another would be a third.
    new |= {key: data[key] for key in ("runTime", "pods") if data.get(key) is not None}
    for resource, size in section(data, "requests").items():
        if size is not None:
            new["requests"][resource] = size
    return new


def _paths(patch: Any, path: str = "") -> Iterator[str]:
    """The fields that a patch sets. Its values may be private."""
    if isinstance(patch, dict) and patch:
        for key, value in patch.items():
            yield from _paths(value, f"{path}.{key}".lstrip("."))
    else:
        yield path


def _differences(path: str, old: Any, new: Any) -> Iterator[str]:
    if old == new:
        return
    if path.endswith(".template"):
        yield f"{path}: changed"
    elif isinstance(new, dict) and isinstance(old or {}, dict):
        for key in {**(old or {}), **new}:
            yield from _differences(f"{path}.{key}", (old or {}).get(key), new.get(key))
    else:
        yield f"{path}: {_shown(old)} -> {_shown(new)}"


def _shown(value: Any) -> str:
    return "unset" if value is None else str(value).lower() if type(value) is bool else str(value)


def _scalar(name: str, value: Any) -> str:
    if name == "load":
        return f"{value or 1:g}"
    if name == "nodes":
        return str(value or "as given")
    if name == "repack":
        return _shown(bool(value))
    return "unset" if value is None else format_duration(value / SECOND)

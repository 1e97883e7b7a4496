"""Adds parts to loaded inputs. Inputs add up, and a variant's parts replace what was there."""

from __future__ import annotations

import dataclasses
import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from sim.engine.traffic import Traffic
from sim.inputs.building.builder import generated_objects
from sim.inputs.building.loaded_inputs import LoadedInputs, Part, ScenarioOverlay
from sim.inputs.building.pools import read_pool
from sim.inputs.building.queueing import KUEUE_CONFIG
from sim.inputs.building.queues import read_queue
from sim.inputs.documents.applying import applied, deduplicated, differ
from sim.inputs.documents.dumps import without_dependants
from sim.inputs.documents.evidence import with_evidence
from sim.inputs.documents.manifests import cluster_of, identity, section
from sim.inputs.documents.patches import merged, reference, select, with_patch
from sim.inputs.generators.workloads import read_workload
from sim.inputs.input_warnings import InputWarnings
from sim.inputs.scenario.fields import TraceSpec
from sim.inputs.scenario.values import as_list
from sim.inputs.tables.trace import Trace
from sim.objects.decoding import Document, suggestion
from sim.objects.errors import InputError, Remark
from sim.objects.settings import Settings
from sim.objects.validation.strict import strict
from sim.objects.values.duration import SECOND, format_duration
from sim.util.text import counted, first_few

# These are the fields with a single value, and how a scenario spells each.
_SCALARS = {
    "until": "until",
    "warm_up": "warmUp",
    "load": "load",
    "repack": "repack",
    "requests_from_use": "requestsFromUse",
    "nodes": "nodes",
    "sharing": "sharing",
    "scale_quotas": "scaleQuotas",
}
_MOST_NAMED = 5


class Combiner:
    """Adds parts to `loaded`, and describes each change in a line of `changes`."""

    def __init__(self, loaded: LoadedInputs, warnings: InputWarnings, as_variant: bool) -> None:
        self.loaded = loaded
        self.changes: list[str] = []
        self._warnings, self._as_variant = warnings, as_variant

    def add(self, parts: Iterable[Part]) -> None:
        """Add the objects of all parts, then their other content in order, then their patches."""
        parts = list(parts)
        documents: list[Document] = []
        for part in parts:
            if isinstance(part, list):
                documents += part
            elif isinstance(part, LoadedInputs):
                documents += part.documents
        self._add_documents(documents)
        for part in parts:
            if isinstance(part, Trace):
                self._add_trace(part)
            elif isinstance(part, ScenarioOverlay):
                self._add_overlay(part)
            elif isinstance(part, LoadedInputs):
                self._add_loaded(part)
        # Patches come last, so that the order of the inputs does not matter to them.
        for overlay in (part for part in parts if isinstance(part, ScenarioOverlay)):
            for pattern, patch in (overlay.scenario.patch or {}).items():
                self._patch(pattern, patch, f"{overlay.source}: {overlay.field_prefix}patch")
            if overlay.scenario.requests_from_use and not any(t.usage for t in self.loaded.traces):
                where = f"{overlay.source}: {overlay.field_prefix}requestsFromUse"
                raise InputError(f"{where}: needs the real use that `schedsim history` imports")
        self._set(warnings=tuple(dict.fromkeys((*self.loaded.warnings, *self._warnings))))

    def _set(self, **fields: Any) -> None:
        self.loaded = dataclasses.replace(self.loaded, **fields)

    def _add_documents(self, documents: list[Document]) -> None:
        if not documents:
            return
        documents = deduplicated(with_evidence(documents), self._warnings.warn)
        if self._as_variant:
            old = {identity(each): each for each in self.loaded.documents}
            made = [w for w in self.loaded.workloads.values() if isinstance(w, Document)]
            known = {identity(each): each for each in made} | old
            self._describe_change("adds", [d for d in documents if identity(d) not in known])
            changed = [d for d in documents if differ(known.get(identity(d), d), d)]
            self._describe_change("replaces", changed)
            warn = self._warnings.warn
            new = {identity(d): applied(known.get(identity(d)), d, warn) for d in documents}
            documents = list((old | new).values())
        self._set(documents=tuple(documents))
        self._warn_of_lost_configuration()

    def _warn_of_lost_configuration(self) -> None:
        """Warn if a Configuration of Kueue's replaces one that set other fields."""
        given = [d for d in self.loaded.documents if d.group == KUEUE_CONFIG]
        for old, new in itertools.pairwise(given):
            lost = sorted(old.data.keys() - new.data.keys() - {"metadata"})
            if lost and cluster_of(old) == cluster_of(new):
                self._warnings.warn(
                    f"its Configuration replaces that of {old.source}, so Kueue runs without"
                    f" {first_few(lost)}: put all the fields in one",
                    new.source,
                )

    def _describe_change(self, verb: str, documents: list[Document], detail: str = "") -> None:
        names = [reference(each) for each in documents[:_MOST_NAMED]]
        if documents:
            listed = first_few(names, _MOST_NAMED, total=len(documents))
            self.changes.append(f"{verb} {listed}{detail}")

    def _add_trace(self, trace: Trace) -> None:
        old = self.loaded.traces
        if self._as_variant:
            kept = tuple(each for each in old if each.name != trace.name)
            self.changes.append(f"{'adds' if kept == old else 'replaces'} the trace {trace.name}")
            self._set(traces=(*kept, trace))
            return
        # A table that is given by its path, and that a scenario names too, counts once.
        if any(each.has_same_file(trace) and not trace.has_options for each in old):
            self._warnings.warn(Remark("is given twice, and counts once"), trace.source)
            return
        kept = tuple(each for each in old if each.has_options or not each.has_same_file(trace))
        if kept != old:
            self._warnings.warn(Remark("is given twice, and counts once"), trace.source)
        self._set(traces=(*kept, trace))

    def _add_overlay(self, overlay: ScenarioOverlay) -> None:
        scenario = overlay.scenario
        path = overlay.field_prefix
        for name, data in (scenario.pools or {}).items():
            self._add_entry("pools", name, data, read_pool, overlay.source, path)
            if isinstance(data, dict) and "nodes" in data:
                sizes = self.loaded.pool_sizes
                self._set(pool_sizes={pool: sizes[pool] for pool in sizes if pool != name})
        for name, data in (scenario.workloads or {}).items():
            self._add_entry("workloads", name, data, read_workload, overlay.source, path)
        for name, data in (scenario.queues or {}).items():
            self._add_entry("queues", name, data, read_queue, overlay.source, path)
        if scenario.settings:
            settings = merged(self.loaded.settings, scenario.settings)
            strict(settings, Settings, overlay.source, f"{path}settings")
            self.changes += _differences("settings", self.loaded.settings, settings)
            self._set(settings=settings)
        for name, spelling in _SCALARS.items():
            old, new = getattr(self.loaded, name), getattr(scenario, name)
            if new is not None and new != old:
                self.changes.append(
                    f"{spelling}: {_shown_scalar(name, old)} -> {_shown_scalar(name, new)}"
                )
                self._set(**{name: int(new) if name in ("until", "warm_up") else new})
        self._set_traffic(overlay.traffic)
        if overlay.traces is not None and self._as_variant:
            named = [_with_new_options(each, self.loaded.traces) for each in overlay.traces]
            self.changes.append(f"traces: {', '.join(named) or 'none'}")
            self._set(traces=overlay.traces)
        else:
            for trace in overlay.traces or ():
                self._add_trace(trace)
        if overlay.events is not None:
            self.changes.append(f"events: {counted(len(overlay.events), 'event')}")
            self._set(events=(() if self._as_variant else self.loaded.events) + overlay.events)
        if scenario.require is not None:
            earlier = () if self._as_variant else self.loaded.require
            self._set(require=tuple(dict.fromkeys((*earlier, *as_list(scenario.require)))))
            self.changes.append(f"require: {', '.join(self.loaded.require) or 'nothing'}")
        self._set(
            variants=self.loaded.variants | overlay.variants,
            plugins=tuple(dict.fromkeys(self.loaded.plugins + overlay.plugins)),
        )

    def _set_traffic(self, traffic: Traffic | None) -> None:
        if traffic is not None:
            self.changes.append(f"traffic: {', '.join(rule.source for rule in traffic) or 'none'}")
            self._set(traffic=traffic)

    def _add_entry(
        self, field: str, name: str, data: Any, read: Callable[..., Any], source: str, path: str
    ) -> None:
        """Merge a pool, workload or queue into the one of its name. None removes that one."""
        entries, written = dict(getattr(self.loaded, field)), dict(self.loaded.written)
        old = written.pop((field, name), None)
        if data is None:
            if entries.pop(name, None) is None:
                hint = suggestion(name, entries)
                raise InputError(f"{source}: {path}{field}.{name}: is empty{hint}")
            self.changes.append(f"removes {field}.{name}")
        else:
            new = written[field, name] = _merged_entry(old, data)
            entries[name] = read(name, new, source, f"{path}{field}.{name}", self._warnings.warn)
            self.changes += _differences(f"{field}.{name}", old or {}, new)
        self._set(**{field: entries}, written=written)

    def _add_loaded(self, other: LoadedInputs) -> None:
        """Add other loaded inputs, except for their objects, which `add` has taken already."""
        present = self.loaded
        self._set(
            **{
                name: getattr(present, name) | getattr(other, name)
                for name in ("pools", "workloads", "queues", "written", "pool_sizes", "variants")
            },
            **{
                name: getattr(present, name) + getattr(other, name)
                for name in ("events", "patches", "require", "plugins", "warnings")
            },
            **{name: getattr(other, name) for name in _SCALARS if getattr(other, name) is not None},
            settings=merged(present.settings, other.settings),
        )
        self._set_traffic(other.traffic)
        for trace in other.traces:
            self._add_trace(trace)

    def _patch(self, pattern: str, patch: dict[str, Any] | None, where: str) -> None:
        """Patch the objects that exist, and keep the patch for those that are made later."""
        loaded = self.loaded
        in_events = [each for event in loaded.events for each in event.documents]
        matching = select(
            pattern, [*loaded.documents, *generated_objects(loaded), *in_events], where
        )
        if patch is None:
            self._describe_change("removes", matching)
            kept = without_dependants(loaded.documents, matching)
            loaded = dataclasses.replace(loaded, documents=tuple(kept))
        else:
            changed = [each for each in matching if merged(each.data, patch) != each.data]
            self._describe_change("patches", changed, f": {', '.join(_paths(patch))}")
        self._set(
            documents=tuple(with_patch(loaded.documents, pattern, patch)),
            events=tuple(
                dataclasses.replace(e, documents=tuple(with_patch(e.documents, pattern, patch)))
                for e in loaded.events
            ),
            patches=(*loaded.patches, (pattern, patch)),
        )


def _merged_entry(old: Any, data: Any) -> Any:
    """Merge a pool or a workload as a JSON merge patch does, with three exceptions.

    `arrivals: 30/h` counts as a mapping with a rate, and a template from a file as its content,
    so that either can be added to. A distribution is replaced whole.
    """
    if not isinstance(old, dict) or not isinstance(data, dict):
        return merged(None, data)
    if isinstance(old.get("arrivals"), str) and isinstance(data.get("arrivals"), dict):
        keeps_rate = data["arrivals"].keys().isdisjoint({"every"})
        old = old | {"arrivals": {"rate": old["arrivals"]} if keeps_rate else {}}
    if isinstance(old.get("template"), Document) and isinstance(data.get("template"), dict):
        old = old | {"template": old["template"].data}
    new = merged(old, data)
    # Merging two distributions would give a third, which nobody asked for.
    new |= {key: data[key] for key in ("runTime", "pods") if data.get(key) is not None}
    for field in ("requests", "devices") if "arrivals" in new else ("requests",):
        for name, size in section(data, field).items():
            if size is not None:
                new[field][name] = size
    return new


def _with_new_options(trace: Trace, earlier: tuple[Trace, ...]) -> str:
    """Name a trace, with the options in which it differs from the earlier one of its name."""
    old = next((each.spec for each in earlier if each.name == trace.name), TraceSpec())
    options = []
    for field in msgspec.structs.fields(TraceSpec):
        value = getattr(trace.spec, field.name)
        if field.name != "file" and value != getattr(old, field.name):
            is_private = field.name in ("template", "templates")
            shown = "changed" if is_private else json.dumps(value, default=str).replace('"', "")
            options.append(f"{field.encode_name}: {shown or 'unset'}")
    return f"{trace.name} ({', '.join(options)})" if options else trace.name


def _paths(patch: Any, path: str = "") -> Iterator[str]:
    """Yield the path of each field that a patch sets. Its values may be private."""
    if isinstance(patch, dict) and patch:
        for key, value in patch.items():
            yield from _paths(value, f"{path}.{key}".lstrip("."))
    else:
        yield path


def _differences(path: str, old: Any, new: Any) -> Iterator[str]:
    """Yield a line for each field whose value differs."""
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
    if value is None:
        return "unset"
    return str(value).lower() if type(value) is bool else str(value)


def _shown_scalar(name: str, value: Any) -> str:
    if name == "load":
        return f"{value or 1:g}"
    if name == "nodes":
        return str(value or "as given")
    if name in ("sharing", "requests_from_use", "scale_quotas"):
        return str(value or "none").replace("'", "")
    if name == "repack":
        return _shown(bool(value))
    return "unset" if value is None else format_duration(value / SECOND)

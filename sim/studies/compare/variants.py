"""Turns whatever was given for each variant into an experiment, and says what it changes."""

from __future__ import annotations

import dataclasses
import inspect
import itertools
import json
import math
import re
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from sim.engine.plugins import HubPlugin
from sim.inputs.building.fingerprint import fingerprint
from sim.inputs.generators.workloads import Generator
from sim.inputs.loading import Inputs
from sim.inputs.scenario.values import as_list, plain_data
from sim.inputs.tables.trace import is_resampled
from sim.objects.decoding import suggestion
from sim.objects.errors import InputError
from sim.results.metrics import paths
from sim.runtime.running import Experiment, RunOptions
from sim.scheduler.config.plugin_file import PluginFile
from sim.scheduler.config.profile_patch import Profile
from sim.scheduler.framework.interface import Plugin
from sim.studies.compare.contrast import contrast
from sim.util.text import and_more, first_few, printable

MAX_VARIANTS = 1000
_MOST_CONTRASTS = 3
BASELINE = "baseline"
OF_SCENARIO = object()  # It stands for the scenario's variant of the same name.


class Variant(NamedTuple):
    """One of the things that are compared."""

    experiment: Experiment
    changes: list[str]  # These say in words how it differs from the input as it was given.


def resolve(
    base: Experiment,
    variants: Mapping[Any, Any] | Iterable[str] | None,
    grid: Mapping[str, Iterable[Any]] | None,
    options: RunOptions,
) -> dict[str, Variant]:
    """Make the variants by name, with the baseline first. Raise InputError for a bad one.

    `options` has the plugins that were given, and says whether a variant may run its own plugin
    files.
    """
    given, points = _listed(base.inputs, variants), _grid_points(grid or {})
    if len(given) * max(1, len(points)) > MAX_VARIANTS:
        raise InputError(f"more variants than the limit of {MAX_VARIANTS:,}")
    if given and points:
        given = {f"{a}, {b}": [*given[a], *points[b]] for a in given for b in points}
    given = given or points
    if not given:
        raise InputError(
            "nothing to compare: give --variant NAME=FILE or --grid FIELD=A,B"
            " (variants= or grid= in Python), or a scenario with variants"
        )
    if len(given) == 1:
        given = {"as given" if BASELINE in given else BASELINE: []} | given
    resolved = {}
    for name, parts in given.items():
        try:
            resolved[name] = _variant(base, parts, options)
        except InputError as error:
            raise InputError(f"variant {name}: {str(error).removeprefix('variant: ')}") from None
    if not points:  # A grid's names already tell its variants apart.
        _tell_apart(resolved)
    study = [variant.experiment for variant in resolved.values()]
    return {
        name: Variant(experiment.with_unnamed_plugins(study), changes)
        for name, (experiment, changes) in resolved.items()
    }


def _tell_apart(variants: Mapping[str, Variant]) -> None:
    """Say how each variant differs from the last one whose changes read the same."""
    last: dict[str, str] = {}
    for name, (experiment, changes) in variants.items():
        wording = re.sub(r" and [\d,]+ more", "", str(changes))
        if other := last.get(wording):
            loaded = variants[other].experiment.inputs.loaded
            if parts := contrast(experiment.inputs.loaded, loaded):
                more = and_more(len(parts) - _MOST_CONTRASTS, ", {} ways")
                changes.append(
                    f"differs from {other} in {', in '.join(parts[:_MOST_CONTRASTS])}{more}"
                )
        last[wording] = name


def what_seeds_vary(variants: Mapping[str, Variant], unvaried: list[str]) -> str:
    """Say what differs from seed to seed, which is all that the intervals cover."""
    every = [variant.experiment.inputs for variant in variants.values()]
    all_loaded = [inputs.loaded for inputs in every]
    drawn = {
        "the generated arrivals": any(
            isinstance(w, Generator) and w.is_random
            for r in all_loaded
            for w in r.workloads.values()
        ),
        "the rows drawn from the trace": any(
            is_resampled(trace, r.load or 1) for r in all_loaded for trace in r.traces
        ),
        "the random events": any(event.is_random for r in all_loaded for event in r.events),
    }
    varied = [what for what, is_so in drawn.items() if is_so]
    ties = any(inputs.settings.tie_break != "name" for inputs in every)
    if varied:
        listed = " and ".join([*varied, "tie-breaks"] if ties else varied)
        demands = {fingerprint((r.workloads, r.traces, r.load or 1.0)) for r in all_loaded}
        but = ", apart from its changes to the workload" if len(demands) > 1 else ""
        return f"Seeds vary {listed}. For one seed, every variant sees the same arrivals{but}"
    remedy = "add workloads with random `arrivals`, or random events"
    if any(loaded.traces for loaded in all_loaded):
        remedy = "add `resampleDays: 7` to each trace, so that each seed replays other days of it"
    if len(unvaried) == len(variants):
        return (
            "Seeds vary nothing: the input is fixed, and every seed gave the same figures."
            f" For an interval, {remedy}"
        )
    fixed = (
        "the input is fixed, so the intervals say nothing about another day's workload."
        f" For intervals that do, {remedy}"
    )
    if unvaried:
        return f"Seeds vary only tie-breaks, which do not move {first_few(unvaried, 3)}: {fixed}"
    if ties:
        return f"Seeds vary only tie-breaks: {fixed}"
    return f"Seeds vary neither arrivals nor tie-breaks between nodes: {fixed}"


def _listed(inputs: Inputs, variants: Any) -> dict[str, list[Any]]:
    """Give the parts of each variant: files, manifests, scenario fields, Profiles and plugins."""
    of_scenario = inputs.variants
    if variants is None or isinstance(variants, Mapping):
        pairs = list((of_scenario if variants is None else variants).items())
    else:
        pairs = [(name, OF_SCENARIO) for name in as_list(variants)]
        if not all(isinstance(name, str) for name, _ in pairs):
            raise InputError('variants: give each a name, as in {"default": None, "new": ...}')
    listed: dict[str, list[Any]] = {}
    for name, parts in pairs:
        if str(name) in listed or not str(name).strip():
            raise InputError("variants: each needs a name of its own")
        if parts is OF_SCENARIO and name not in of_scenario:
            hint = suggestion(name, of_scenario) or f" (it has {', '.join(of_scenario) or 'none'})"
            raise InputError(
                f"the scenario has no variant {name}{hint}; give NAME=FILE, or NAME= for no change"
            )
        listed[str(name)] = [of_scenario[name]] if parts is OF_SCENARIO else as_list(parts)
    return listed


def _grid_points(grid: Mapping[str, Iterable[Any]]) -> dict[str, list[Any]]:
    """Give, for each combination of values, the scenario fields that set them."""
    if not isinstance(grid, Mapping):
        raise InputError('grid: expected fields and their values, as in {"load": [1, 1.2]}')
    axes = [_axis(str(field), values) for field, values in grid.items()]
    if math.prod(map(len, axes)) > MAX_VARIANTS:
        raise InputError(f"grid: more variants than the limit of {MAX_VARIANTS:,}")
    points = map(dict, itertools.product(*(axis.items() for axis in axes))) if axes else ()
    return {", ".join(point): list(point.values()) for point in points}


def _axis(field: str, values: Any) -> dict[str, Any]:
    """Give the scenario fields for each value of one field, under a name such as `load=1.2`."""
    try:
        keys = paths.split(field)
    except InputError:
        example = "load, pools.general.nodes or patch[deployment/web].spec.replicas"
        raise InputError(f"grid: {field!r} is not a scenario's field, such as {example}") from None
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise InputError(f"grid: {field}: expected a list of values")
    axis = {}
    for value in plain_data(list(itertools.islice(values, MAX_VARIANTS + 1)), "grid"):
        name = f"{field}={value if isinstance(value, str) else json.dumps(value, default=str)}"
        if name in axis:
            raise InputError(f"grid: {name} is given twice")
        for key in reversed(keys):
            value = {key: value}
        axis[name] = value
    if not axis:
        raise InputError(f"grid: {field}: has no values")
    return axis


def _variant(base: Experiment, parts: list[Any], options: RunOptions) -> Variant:
    inputs, changes, profiles = base.inputs, [], []
    supplied: list[Any] = []
    for part in parts:
        if isinstance(part, str | PathLike) and Path(part).suffix == ".py":
            supplied.append(file := PluginFile.read(part))
            loaded = file.load()
            changes += [f"adds {each.name}" for each in loaded if _is_for_hub(each)]
            part = Profile(add=[each.name for each in loaded if not _is_for_hub(each)])
        elif _is_for_hub(part):
            supplied.append(part)
            changes.append(f"adds {part.name}")
            part = None
        elif isinstance(part, Plugin) or inspect.isclass(part) or inspect.isfunction(part):
            part = Profile(add=[part])
        if isinstance(part, Profile):
            profiles.append(part)
            if part != Profile():
                changes.append(str(part))
        elif part is not None:
            inputs, more = inputs.variant(part)
            changes += more
    if (configuration := _configuration(inputs)) != _configuration(base.inputs):
        changes.append(f"scheduler {printable(configuration or 'defaults', 300)}")
    new_files = [path for path in inputs.plugin_files if path not in base.inputs.plugin_files]
    changes += [f"loads {path.name}" for path in new_files]
    plugins = options.read_plugins(inputs) if new_files else base.plugins
    experiment = dataclasses.replace(
        base, inputs=inputs, profiles=(*base.profiles, *profiles), plugins=(*plugins, *supplied)
    )
    return Variant(experiment, changes)


def _is_for_hub(part: Any) -> bool:
    """Tell whether this is a hub's plugin, which is in no profile and runs wherever it is given."""
    return issubclass(part if inspect.isclass(part) else type(part), HubPlugin)


def _configuration(inputs: Inputs) -> str:
    """Give what the scheduler's configuration says about placement, as one line of YAML."""
    fields = {
        name: document.data[name]
        for document in inputs.loaded.documents
        if document.kind == "KubeSchedulerConfiguration"
        for name in ("profiles", "percentageOfNodesToScore")
        if name in document.data
    }
    return json.dumps(fields, default=str, sort_keys=True)[1:-1].replace('"', "")

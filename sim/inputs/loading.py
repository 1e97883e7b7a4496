"""Offers the entry points of this package.

`load` reads the inputs of a run, `read` one table, and `read_documents` the objects to apply to
a simulation that is stepped by hand.
"""

from __future__ import annotations

import dataclasses
import numbers
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa

from sim.engine.limits import MAX_LOAD, MAX_NODES
from sim.engine.timeline import Timeline
from sim.inputs.building.builder import Start, build_start, claim_templates, draw_rows
from sim.inputs.building.combining import Combiner
from sim.inputs.building.fingerprint import fingerprint
from sim.inputs.building.loaded_inputs import LoadedInputs, Variant
from sim.inputs.building.pools import NodeGroup, Pool, group_nodes
from sim.inputs.building.resizing import unknown_pool
from sim.inputs.building.right_sizing import right_sized
from sim.inputs.documents.applying import deduplicated
from sim.inputs.documents.evidence import with_evidence
from sim.inputs.documents.patches import merged
from sim.inputs.gathering import Gatherer
from sim.inputs.generators.workloads import Generator
from sim.inputs.input_warnings import InputWarnings, Warn
from sim.inputs.pool_from_node import pool_like
from sim.inputs.scenario.fields import TraceSpec
from sim.inputs.scenario.values import is_number, plain_data
from sim.inputs.tables.trace import Stream, Trace, is_resampled
from sim.inputs.traffic import from_origin
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.meta import ARCHITECTURE
from sim.objects.settings import Settings
from sim.objects.validation.strict import strict

__all__ = ["Inputs", "Pool", "Trace", "Variant", "load", "read", "read_documents"]


def read_documents(given: Any, warn: Warn) -> list[Document]:
    """Read the objects in a manifest, a file, a folder, `-`, or a list of these."""
    documents, gatherer, from_files = [], None, False
    items = given if isinstance(given, list | tuple) else (given,)
    for item in items:
        if type(item) is dict and item.get("kind") in ("Pod", "Node"):
            documents.append(Document(item, "manifest"))
            continue
        gatherer = gatherer or Gatherer(warn, only_objects=True)
        from_files = from_files or isinstance(item, str | os.PathLike)
        for part in gatherer.gather(item):
            assert isinstance(part, list)
            documents += part
    if len(documents) > 1:
        documents = with_evidence(documents)
    return deduplicated(documents, warn) if from_files else documents


def read(
    table: Any,
    columns: Mapping[str, str | None] | None = None,
    *,
    where: str | Iterable[str] = (),
    sheet: str | None = None,
    template: Any = None,
    templates: Mapping[str, Any] | None = None,
    all_at_once: bool | None = None,
    gang: bool = False,
    devices: Mapping[str, int] | None = None,
    within: str | Mapping[str, int] | None = None,
    requests_per: str = "pod",
    replaces: str | Iterable[str] = (),
    start: Any = None,
    compress: float = 1,
    resample_days: int | None = None,
    decimal: str | None = None,
    dates: str | None = None,
) -> Trace:
    """Read a table of pods: CSV, Parquet, .xlsx or a DataFrame. Raise InputError if it is bad.

    `columns` maps what a column means to its header and unit, as in `{"memory": "MemGB Gi"}`.
    The options are those of a scenario's `traces`; docs/inputs.md describes them.
    """
    options = {
        "columns": columns,
        "where": where,
        "sheet": sheet,
        "template": template,
        "templates": templates,
        "allAtOnce": all_at_once,
        "gang": gang,
        "devices": devices,
        "within": within,
        "requestsPer": requests_per,
        "replaces": replaces,
        "start": start,
        "compress": compress,
        "resampleDays": resample_days,
        "decimal": decimal,
        "dates": dates,
    }
    given = {name: value for name, value in options.items() if value is not None}
    spec, warnings = strict(plain_data(given, "sim.read"), TraceSpec, "sim.read"), InputWarnings()
    trace = Gatherer(warnings.warn).trace(table, spec, "sim.read")
    return dataclasses.replace(trace, warnings=(*warnings, *trace.warnings))


def load(*inputs: Any) -> Inputs:
    """Read any mix of paths, manifests, scenarios, tables and other Inputs."""
    if len(inputs) == 1 and isinstance(inputs[0], Inputs):
        return inputs[0]
    warnings = InputWarnings()
    combiner = Combiner(LoadedInputs(), warnings, as_variant=False)
    combiner.add(Gatherer(warnings.warn).gather(inputs))
    # Arrow would keep the memory that it took to read a table.
    pa.default_memory_pool().release_unused()
    return Inputs(combiner.loaded)


class Inputs:
    """Everything that a run reads. It never changes, holds no files, and can be pickled."""

    def __init__(self, loaded: LoadedInputs) -> None:
        """Raise InputError for a table that has no times, unless it only fills the cluster."""
        for trace in loaded.traces:
            if trace.table.missing_times_error and not trace.spec.fill:
                raise InputError(trace.table.missing_times_error)
        self.loaded = loaded

    def __reduce__(self) -> tuple[type[Inputs], tuple[LoadedInputs]]:
        return Inputs, (self.loaded,)

    @cached_property
    def settings(self) -> Settings:
        return strict(self.loaded.settings, Settings, field="settings")

    @property
    def until(self) -> int | None:
        """The end of the run in nanoseconds, if an input sets one."""
        return self.loaded.until

    @property
    def requirements(self) -> tuple[str, ...]:
        return self.loaded.require

    @property
    def plugin_files(self) -> tuple[Path, ...]:
        """The Python files that the scenario names. They have not been opened."""
        return self.loaded.plugins

    @property
    def variants(self) -> dict[str, Variant]:
        return dict(self.loaded.variants)

    @property
    def is_random(self) -> bool:
        """Whether the seed changes the input, and not only the scheduler's ties."""
        loaded = self.loaded
        return (
            any(
                isinstance(workload, Generator) and workload.is_random
                for workload in loaded.workloads.values()
            )
            or any(is_resampled(trace, loaded.load or 1) for trace in loaded.traces)
            or any(event.is_random for event in loaded.events)
        )

    @property
    def pools(self) -> dict[str, Pool]:
        """The scenario's pools by name, followed by those that other nodes' labels name."""
        return {
            name: Pool(
                name,
                self.loaded.pool_sizes.get(name, group.default_size),
                group.price,
                group.zones,
                group.models[0].node.allocatable,
                group.cost(self.loaded.pool_sizes.get(name, group.default_size)),
                group.models[0].node.instance_type,
                group.models[0].node.labels.get(ARCHITECTURE, ""),
            )
            for name, group in self._groups.items()
        }

    def timeline(self, stream: Stream) -> Timeline:
        """Make the input of one run. `stream` gives a fresh generator for each purpose."""
        start, loaded = self._start, self._sized
        warnings = InputWarnings(start.warnings)
        rows = draw_rows(loaded, start, stream, warnings.warn)
        observed = [trace.observed for trace in loaded.traces if trace.observed]
        return Timeline(
            documents=[*start.documents, *claim_templates(rows)],
            rows=rows,
            events=list(start.events),
            traffic=from_origin(loaded.traffic or (), loaded.traces, warnings.warn),
            load=loaded.load or 1.0,
            settings=self.settings,
            until=loaded.until,
            warm_up=loaded.warm_up or 0,
            requirements=loaded.require,
            warnings=list(warnings),
            pooled=start.pooled,
            observed=observed[0] if len(observed) == 1 else None,
            unlimited=bool(loaded.nodes) if loaded.nodes or loaded.pools else None,
        )

    def replace(
        self,
        *,
        until: int | None = None,
        warm_up: int | None = None,
        load: float | None = None,
        traffic: Any = None,
        repack: bool | None = None,
        settings: Settings | Mapping[str, Any] | None = None,
        pool_sizes: Mapping[str, int] | None = None,
        require: str | Iterable[str] | None = None,
    ) -> Inputs:
        """Return a copy with these fields replaced. None leaves a field as it is.

        Durations are nanoseconds. A mapping of settings, spelt as in a scenario, is merged into
        the present ones.
        """
        if load is not None and not (is_number(load) and 0 < load <= MAX_LOAD):
            raise InputError(f"load: must be above 0, and at most the limit of {MAX_LOAD:,}")
        changes: dict[str, Any] = {
            "until": None if until is None else int(until),
            "warm_up": None if warm_up is None else int(warm_up),
            "load": None if load is None else float(load),
            "repack": repack,
        }
        if traffic is not None:
            changes["traffic"] = Gatherer(InputWarnings().warn).traffic(traffic, "traffic")
        if isinstance(settings, Settings):
            changes["settings"] = msgspec.to_builtins(settings, enc_hook=lambda ns: f"{ns}ns")
        elif settings is not None:
            changes["settings"] = merged(self.loaded.settings, plain_data(settings, "settings"))
            strict(changes["settings"], Settings, field="settings")
        if pool_sizes:
            changes["pool_sizes"] = self.loaded.pool_sizes | self._checked_sizes(pool_sizes)
        if require is not None:
            changes["require"] = (require,) if isinstance(require, str) else tuple(require)
        given = {name: value for name, value in changes.items() if value is not None}
        return Inputs(dataclasses.replace(self.loaded, **given))

    def variant(self, variant: Any) -> tuple[Inputs, list[str]]:
        """Return these inputs with a variant's changes, and a line for each thing that changed.

        A variant is one of `variants`, a mapping of a scenario's fields, or paths and manifests.
        """
        warnings = InputWarnings()
        if not isinstance(variant, Variant):
            variant = Gatherer(warnings.warn).variant(variant, "variant")
        combiner = Combiner(self.loaded, warnings, as_variant=True)
        combiner.add(variant.parts)
        return Inputs(combiner.loaded), combiner.changes

    def with_pool_like(self, node: Any) -> tuple[Inputs, str]:
        """Return these inputs with a pool of the nodes like this one, and that pool's name.

        `node` is a node's name, or a file or manifest of one.
        """
        loaded, name = pool_like(self.loaded, self._groups, node)
        return Inputs(loaded), name

    def fingerprint(self) -> str:
        """Return a hash that is equal for equal content, in any process.

        It does not cover plugin files or variants.
        """
        return self._fingerprint

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self.loaded)

    @cached_property
    def _sized(self) -> LoadedInputs:
        return right_sized(self.loaded)

    @cached_property
    def _start(self) -> Start:
        return build_start(self._sized)

    @cached_property
    def _groups(self) -> dict[str, NodeGroup]:
        return group_nodes(self.loaded.documents, self.loaded.pools, InputWarnings().warn)

    def _checked_sizes(self, sizes: Mapping[str, int]) -> dict[str, int]:
        for name, size in sizes.items():
            if name not in self._groups:
                raise InputError(unknown_pool(name, self._groups))
            if not isinstance(size, numbers.Integral) or not 0 <= int(size) <= MAX_NODES:
                raise InputError(f"pool {name}: the size must be from 0 to {MAX_NODES:,} nodes")
        return {name: int(size) for name, size in sizes.items()}

"""All the input, read and checked, before any node is made or any number drawn."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sim.inputs.building.events import LoadedEvent
from sim.inputs.building.pools import DeclaredPool
from sim.inputs.documents.patches import Patch
from sim.inputs.generators.workloads import Generator
from sim.inputs.scenario.fields import Scenario
from sim.inputs.tables.trace import Trace
from sim.objects.decoding import Document


@dataclass(frozen=True, eq=False)
class LoadedInputs:
    """Its mappings are copied, never changed. None stands for what no input has set."""

    documents: tuple[Document, ...] = ()
    traces: tuple[Trace, ...] = ()
    events: tuple[LoadedEvent, ...] = ()
    pools: dict[str, DeclaredPool] = field(default_factory=dict)
    workloads: dict[str, Generator | Document] = field(default_factory=dict)
    # The pools and workloads as written, by (field, name), for variants to be merged into.
    written: dict[tuple[str, str], Any] = field(default_factory=dict)
    patches: tuple[Patch, ...] = ()  # for the objects that pools and workloads are yet to make
    pool_sizes: dict[str, int] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    until: int | None = None
    warm_up: int | None = None
    load: float | None = None
    repack: bool | None = None
    nodes: str | None = None  # "unlimited"
    require: tuple[str, ...] = ()
    variants: dict[str, Variant] = field(default_factory=dict)
    plugins: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class ScenarioOverlay:
    """One scenario's own fields, with the files that they name read."""

    source: str
    prefix: str  # what a field's name follows in an error
    scenario: Scenario
    traces: tuple[Trace, ...] | None
    events: tuple[LoadedEvent, ...] | None
    variants: dict[str, Variant]
    plugins: tuple[Path, ...]


Part = list[Document] | Trace | ScenarioOverlay | LoadedInputs


@dataclass(frozen=True, eq=False, repr=False)
class Variant:
    """Changes to make to some input, for `Inputs.variant`."""

    parts: tuple[Part, ...]

    def __repr__(self) -> str:
        return "<Variant>"

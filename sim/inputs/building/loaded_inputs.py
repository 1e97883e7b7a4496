"""Defines the input once it is read and checked, before any node is made or number drawn."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sim.engine.traffic import Traffic
from sim.inputs.building.events import LoadedEvent
from sim.inputs.building.pools import DeclaredPool
from sim.inputs.documents.patches import Patch
from sim.inputs.generators.workloads import Generator
from sim.inputs.scenario.fields import QueueSpec, Scenario, Sharing
from sim.inputs.scenario.request_rules import RequestRules
from sim.inputs.tables.trace import Trace
from sim.objects.decoding import Document


@dataclass(frozen=True, eq=False)
class LoadedInputs:
    """All the inputs of a run, combined.

    Its mappings are copied, never changed. None stands for a value that no input has set.
    """

    documents: tuple[Document, ...] = ()
    traces: tuple[Trace, ...] = ()
    events: tuple[LoadedEvent, ...] = ()
    pools: dict[str, DeclaredPool] = field(default_factory=dict)
    workloads: dict[str, Generator | Document] = field(default_factory=dict)
    queues: dict[str, QueueSpec] = field(default_factory=dict)
    sharing: Sharing | None = None
    # Pools, workloads and queues are also kept as written, for variants to change.
    written: dict[tuple[str, str], Any] = field(default_factory=dict)
    # These patches are kept for the objects that pools, workloads and recordings bring later.
    patches: tuple[Patch, ...] = ()
    pool_sizes: dict[str, int] = field(default_factory=dict)
    scale_quotas: float | dict[str, float] | None = None
    quota_factors: dict[str, float] = field(default_factory=dict)  # A plan sets these.
    settings: dict[str, Any] = field(default_factory=dict)
    until: int | None = None
    warm_up: int | None = None
    load: float | None = None
    traffic: Traffic | None = None
    repack: bool | None = None
    requests_from_use: RequestRules | None = None
    nodes: str | None = None  # The only value is "unlimited".
    require: tuple[str, ...] = ()
    variants: dict[str, Variant] = field(default_factory=dict)
    plugins: tuple[Path, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def volcano_has_gangs(self) -> bool:
        """Whether the jobs with `gang: true` go to Volcano, and not to kube-scheduler."""
        return self.settings.get("gangs") != "kubernetes"


@dataclass(frozen=True, eq=False)
class ScenarioOverlay:
    """The fields of one scenario or variant, with the files that they name already read."""

    source: str
    field_prefix: str  # This is `variants.NAME.` for a variant, and otherwise empty.
    scenario: Scenario
    traces: tuple[Trace, ...] | None
    events: tuple[LoadedEvent, ...] | None
    traffic: Traffic | None
    variants: dict[str, Variant]
    plugins: tuple[Path, ...]


# Reading one input gives a list of parts, which a Combiner then adds up.
Part = list[Document] | Trace | ScenarioOverlay | LoadedInputs


@dataclass(frozen=True, eq=False, repr=False)
class Variant:
    """A set of changes that `Inputs.variant` makes to some inputs."""

    parts: tuple[Part, ...]

    def __repr__(self) -> str:
        return "<Variant>"

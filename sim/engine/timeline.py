"""What every reader and generator ends in: documents, pod rows and cluster events."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from sim.engine.rows import PodRows
from sim.objects.decoding import Document
from sim.objects.settings import Settings
from sim.objects.values.duration import NEVER
from sim.objects.values.selectors import LabelSelector


@dataclass(frozen=True)
class NodeChoice:
    """The nodes that an event acts on, chosen when it happens."""

    selector: LabelSelector = field(default_factory=LabelSelector)
    names: tuple[str, ...] = ()  # if any, only these
    pool: str = ""  # if given, only nodes of this pool
    count: int | None = None  # at most this many
    order: Literal["name", "largest", "random"] = "name"  # which ones, when there is a count


@dataclass(frozen=True)
class Apply:
    documents: tuple[Document, ...]


@dataclass(frozen=True)
class Delete:
    documents: tuple[Document, ...]  # only kind, name and namespace are read


@dataclass(frozen=True)
class Scale:
    kind: str  # Deployment, ReplicaSet, StatefulSet or ReplicationController
    key: str  # namespace/name
    replicas: int
    cluster: str = ""


@dataclass(frozen=True)
class Disrupt:
    """With a `length`, the nodes recover, or are uncordoned, that much later."""

    action: Literal["cordon", "uncordon", "drain", "fail", "recover"]
    nodes: NodeChoice
    length: int = NEVER
    # Stands for one run for each value of this label, among the chosen nodes. Failures only.
    each: str = ""


@dataclass(frozen=True)
class RandomFailures:
    """From the event's time until `end`, each chosen node that is up fails at this rate."""

    nodes: NodeChoice
    mean_time_between: int  # for one node
    length: int
    end: int


Action = Apply | Delete | Scale | Disrupt | RandomFailures


@dataclass(frozen=True)
class Event:
    time: int | Literal["peak"]
    action: Action
    where: str  # such as `growth.yaml: events[2]`


@dataclass
class Timeline:
    """All the input of one run, with every random draw made."""

    documents: list[Document] = field(default_factory=list)  # there at time 0
    rows: list[PodRows] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    settings: Settings = field(default_factory=Settings)
    until: int | None = None
    warm_up: int = 0
    requirements: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)
    pooled: tuple[str, ...] = ()  # the members that have pools, which may be empty
    unlimited: bool | None = None  # pods need no node; None if no input speaks of nodes' number

    @property
    def last_input(self) -> int:
        """When the last pod arrives or is deleted by its row, or the last event happens."""
        times = [0]
        for rows in self.rows:
            times.append(int(rows.arrival.max(initial=0)))
            times.append(int(np.max(rows.deadline, initial=0, where=rows.deadline != NEVER)))
        for event in self.events:
            if event.time != "peak":
                length = event.action.length if isinstance(event.action, Disrupt) else NEVER
                times.append(event.time + (0 if length == NEVER else length))
        return max(times)

"""Defines the input of one run, which every reader and generator contributes to.

A timeline holds the objects that are there at the start, the rows of later pods, and timed
events.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from sim.engine.observed import Observed
from sim.engine.rows import PodRows
from sim.engine.traffic import Traffic
from sim.objects.decoding import Document
from sim.objects.settings import Settings
from sim.objects.values.duration import NEVER
from sim.objects.values.selectors import LabelSelector

MOST_OF_THE_ROWS = 0.95  # A study says so if its runs end before this share of the rows arrives.


@dataclass(frozen=True)
class NodeChoice:
    """The conditions that choose an event's nodes, at the time when it happens."""

    selector: LabelSelector = field(default_factory=LabelSelector)
    names: tuple[str, ...] = ()  # If there are any names, only those nodes are chosen.
    pool: str = ""  # If a pool is given, only its nodes are chosen.
    count: int | None = None  # At most this many nodes are chosen, in the order below.
    order: Literal["name", "oldest", "largest", "random"] = "name"


@dataclass(frozen=True)
class Apply:
    """Creates or updates objects, as `kubectl apply` does."""

    documents: tuple[Document, ...]
    # The event gave no replicas for the documents with these indexes, so an HPA's count stays.
    keeps_replicas: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Delete:
    """Deletes objects. Only the kind, name and namespace of each document are read."""

    documents: tuple[Document, ...]


@dataclass(frozen=True)
class Scale:
    """Sets the replicas of a Deployment, ReplicaSet, StatefulSet or ReplicationController."""

    kind: str
    key: str  # The key has the form `namespace/name`.
    replicas: int
    cluster: str = ""


@dataclass(frozen=True)
class Disrupt:
    """Cordons, drains or fails nodes, or undoes that.

    With a `length`, the nodes recover, or are uncordoned, that much later.
    """

    action: Literal["cordon", "uncordon", "drain", "fail", "recover"]
    nodes: NodeChoice
    length: int = NEVER
    # A failure may name a label here. It then stands for several runs, one for each value that the
    # label has among the chosen nodes.
    each: str = ""


@dataclass(frozen=True)
class RandomFailures:
    """Fails nodes at random from the event's time until `end`, each time for `length`."""

    nodes: NodeChoice
    mean_time_between: int  # This is the mean time until one node that is up fails.
    length: int
    end: int


@dataclass(frozen=True)
class ReplaceNodes:
    """Replaces nodes with new ones like them, a few at a time."""

    nodes: NodeChoice
    surge: int  # So many nodes at a time get their new node before they are drained.
    max_unavailable: int  # So many others get it afterwards.
    timeout: int  # A node is left behind once budgets have let none of its pods go for this long.


Action = Apply | Delete | Scale | Disrupt | RandomFailures | ReplaceNodes


@dataclass(frozen=True)
class Event:
    """An action and its time. The time `peak` stands for the moment of peak demand."""

    time: int | Literal["peak"]
    action: Action
    where: str  # Messages name this place, such as `growth.yaml: events[2]`.


class Played(NamedTuple):
    """An event that has happened, as plots mark it."""

    time: int
    word: str


@dataclass
class Timeline:
    """All the input of one run, with every random draw made."""

    documents: list[Document] = field(default_factory=list)  # These objects exist at time 0.
    rows: list[PodRows] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    traffic: Traffic = ()
    load: float = 1.0  # All counts have been scaled by it already, but for those in HPAs.
    settings: Settings = field(default_factory=Settings)
    until: int | None = None
    warm_up: int = 0
    requirements: tuple[str, ...] = ()
    warnings: list[str] = field(default_factory=list)
    # These member clusters have pools, so they exist even if the pools have no nodes.
    pooled: tuple[str, ...] = ()
    # If this is true, pods need no node. It is None if no scenario gives `nodes` or `pools`.
    unlimited: bool | None = None
    observed: Observed | None = None  # A recording tells this of the real cluster.

    @property
    def share_of_rows(self) -> float:
        """The share of the rows that arrive before `until`."""
        if self.until is None or not (total := sum(map(len, self.rows))):
            return 1.0
        return sum(int((rows.arrival < max(self.until, 1)).sum()) for rows in self.rows) / total

    @property
    def last_input(self) -> int:
        """The time of the last arrival, the last deadline, or the end of events or traffic."""
        times = [0, *(curve.length for rule in self.traffic for curve in rule.curves.values())]
        for rows in self.rows:
            times.append(int(rows.arrival.max(initial=0)))
            times.append(int(np.max(rows.deadline, initial=0, where=rows.deadline != NEVER)))
        for event in self.events:
            if event.time != "peak":
                length = event.action.length if isinstance(event.action, Disrupt) else NEVER
                times.append(event.time + (0 if length == NEVER else length))
        return max(times)

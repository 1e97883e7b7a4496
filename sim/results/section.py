"""The interface through which a tier adds to results, and the list of those that do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from sim.engine.ledger import Ledger
from sim.results.blocks import Chapter, Note, Summary, Table
from sim.results.facts import Facts
from sim.results.units import Data, Schema, WaitsSoFar

if TYPE_CHECKING:
    from pandas import DataFrame


class Outcome(NamedTuple):
    """One sentence about a run, and the label that a terminal puts before it."""

    label: str
    text: str


class Section:
    """One tier's part of a result. Once gathered it reads facts alone, so it serves saved ones too.

    Import pandas and matplotlib inside the methods that need them, since a summary needs neither.
    """

    # This has the section's keys of the summary, with the unit of each number under them.
    metrics: ClassVar[Schema] = {}
    # These paths lead to mappings that grow with the input, which a short summary cuts.
    long_lists: ClassVar[tuple[str, ...]] = ()
    # Each of these paths leads to the statistics of one subject of the ledger's delays.
    delays: ClassVar[Mapping[tuple[str, ...], str]] = {}
    # These are the tables that `gather` returns, by the names of their saved files. Each is a
    # msgspec Struct whose fields have defaults, since an older saved result lacks it.
    tables: ClassVar[Mapping[str, type[Any]]] = {}
    # These are the names of its DataFrames, which are also attributes of `Result`.
    frames: ClassVar[tuple[str, ...]] = ()
    # A tier that decides before any node is chosen is shown before the nodes' utilization.
    before_nodes: ClassVar[bool] = False

    def gather(self, ledger: Ledger) -> Iterable[Any]:
        """Return one of each of `tables`, sharing nothing with the ledger."""
        return ()

    def summarize(self, facts: Facts) -> Data:
        """Return the keys of `metrics`, whether or not the tier took part in the run."""
        return {}

    def waits(self, facts: Facts, keys: tuple[str, ...]) -> WaitsSoFar | None:
        """Return the waits behind a group of statistics that is not in `delays`, or None."""
        return None

    def why_unmeasured(self, summary: Summary, keys: tuple[str, ...]) -> str:
        """Say why the metric at these keys has no value, if the section knows."""
        return ""

    def warnings(self, summary: Summary) -> list[str]:
        """List the warnings that only the finished numbers can give."""
        return []

    def frame(self, name: str, facts: Facts) -> DataFrame:
        """Make one of `frames`."""
        raise NotImplementedError

    def headlines(self, summary: Summary) -> Iterable[Note]:
        """Say what matters so much that a report should open with it, without a full stop."""
        return ()

    def job_columns(self, facts: Facts) -> Mapping[str, Any]:
        """Return the tier's columns of `Result.jobs`."""
        return {}

    def overview(self, summary: Summary) -> Iterable[Table]:
        """Return short tables for a terminal or a notebook. Those without rows are not shown."""
        return ()

    def outcomes(self, summary: Summary) -> Iterable[Outcome]:
        """Say in a sentence or two what the tier did."""
        return ()

    def chapters(self, facts: Facts, summary: Summary) -> Iterable[Chapter]:
        """Return the tier's chapters of the HTML report, with their plots."""
        return ()


SECTIONS: list[Section] = []  # They are in the order of the tiers, from the nodes outward.


def register(section: Section) -> None:
    """Add a section once, however many tiers share it."""
    if section not in SECTIONS:
        SECTIONS.append(section)


def before_nodes() -> list[Section]:
    """List the sections of the tiers that act before a node is chosen, as a pod meets them."""
    return [section for section in reversed(SECTIONS) if section.before_nodes]


def on_nodes() -> list[Section]:
    """List the sections of the tiers that place pods on nodes or give them devices."""
    return [section for section in SECTIONS if not section.before_nodes]

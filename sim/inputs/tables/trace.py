"""Holds a table of pods that has been read, and makes the rows that a run replays of it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from sim.engine.observed import Observed, Usage
from sim.engine.rows import UNKNOWN, PodRows
from sim.engine.timeline import Event
from sim.inputs.documents.pod_templates import job_template
from sim.inputs.files.contents import File, stem
from sim.inputs.input_warnings import InputWarnings
from sim.inputs.scenario.fields import Fill, TraceSpec
from sim.inputs.scenario.row_options import with_devices, with_levels
from sim.inputs.scenario.values import plain_data
from sim.inputs.tables import alibaba, resampling, sacct
from sim.inputs.tables.headers import JOBS
from sim.inputs.tables.kinds import KINDS, table_kind
from sim.inputs.tables.mapping import FIELDS, named_headers
from sim.inputs.tables.pod_table import Table, read_table
from sim.inputs.tables.row_filter import conditions, filtered
from sim.inputs.tables.sheets import Sheet, read_sheet
from sim.inputs.tables.swf import swf_sheet
from sim.inputs.tables.workbooks import workbook_sheet
from sim.objects.decoding import Document
from sim.objects.errors import InputError
from sim.objects.meta import QUEUE
from sim.objects.validation.strict import strict
from sim.objects.values.duration import NEVER, SECOND
from sim.objects.values.quantity import GPU, scale
from sim.util.arrays import Numbers

if TYPE_CHECKING:
    import pandas as pd

# It returns a fresh random generator for a purpose, which it is given by name.
Stream = Callable[[str], np.random.Generator]


@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """A table of pods with its options, as `sim.read` returns it.

    Give it to a run like any other input. It never changes.
    """

    table: Table
    spec: TraceSpec
    warnings: tuple[str, ...] = ()
    path: str = ""  # This is the real path of its file, if it has one.
    # A recording's changes to objects other than pods are kept here.
    recorded_events: tuple[Event, ...] = ()
    # So are what really happened in it, and the real use of each of its workloads.
    observed: Observed | None = None
    usage: Mapping[str, Usage] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        """Return the number of rows in the table."""
        return len(self.table.rows)

    def __repr__(self) -> str:
        fill = self.spec.fill
        filling = f", filling {fill.to:.0%} of {fill.of}" if fill else ""
        return f"<Trace {self.source}: {len(self):,} rows{filling}>"

    @property
    def source(self) -> str:
        return self.table.rows.source

    @property
    def name(self) -> str:
        """The file's name without its suffix. A variant replaces a trace of the same name."""
        return stem(self.source)

    @property
    def has_options(self) -> bool:
        """Whether a scenario or `sim.read` gave the trace any option."""
        return self.spec != TraceSpec()

    def has_same_file(self, other: Trace) -> bool:
        """Tell whether both traces were read from one file."""
        return bool(self.path) and self.path == other.path

    def fill(self, share: float, of: str) -> Trace:
        """Return a trace that draws pods until they ask for this share of the resource `of`.

        The pods arrive a second apart, in an order that each seed draws anew, and never finish.
        """
        fill = strict(plain_data({"to": share, "of": of}, "fill"), Fill, self.source, "fill")
        spec = msgspec.structs.replace(self.spec, compress=1.0, resample_days=None, fill=fill)
        return dataclasses.replace(self, spec=spec)

    def to_frame(self) -> pd.DataFrame:
        """Return the rows as read. Times are seconds, and requests are cores, bytes or devices."""
        import pandas as pd

        rows = self.table.rows
        if self.table.dated:
            rows = rows.arriving_at(rows.arrival - first_arrival(rows))

        def seconds(times: Numbers) -> Numbers:
            return np.where((times == NEVER) | (times == UNKNOWN), np.nan, times / SECOND)

        def by_row(values: list[Any]) -> Numbers:
            return np.array(values, object)[rows.template]

        templates = rows.templates
        specs = [template.spec for template in templates]
        columns = {
            "name": rows.names.to_pylist(),
            "arrival": seconds(rows.arrival),
            "duration": seconds(rows.run_time),
            **{name: resampling.pod_amounts(rows, name) / scale(name) for name in rows.resources},
            "pods": rows.pods,
            "priority": by_row([spec.priority_class_name or spec.priority for spec in specs]),
            "namespace": by_row([template.namespace for template in templates]),
            "app": by_row([template.labels.get("app") for template in templates]),
            "queue": by_row([template.labels.get(QUEUE) for template in templates]),
            "wait": seconds(rows.recorded_wait),
            "deadline": seconds(rows.deadline),
            "initial": rows.initial,
        }
        for key in sorted(
            {key for template in templates for key in template.labels} - {"app", QUEUE}
        ):
            columns[f"labels.{key}"] = by_row([template.labels.get(key) for template in templates])
        return pd.DataFrame(columns)


def substreams(stream: Stream, owner: str) -> Stream:
    """Return the random streams of one workload or trace, whose names begin with `owner`."""
    return lambda purpose: stream(f"{owner}/{purpose}")


def first_arrival(rows: PodRows) -> int:
    return int(rows.arrival[0]) if len(rows) else 0


def file_sheet(file: File, spec: TraceSpec) -> Sheet:
    """Read a file of any format as a sheet."""
    wanted = _wanted_headers(spec, file.source)
    if file.is_swf:
        return swf_sheet(file, wanted)
    expected = {*wanted, *FIELDS, GPU, *sacct.HEADERS, *alibaba.OPENB_PODS, *alibaba.DLRM}
    expected.update(*(kind.headers for kind in KINDS), *(s.names.split() for s in JOBS.values()))
    expected.discard("-")
    if file.is_workbook:
        return workbook_sheet(file, expected, spec.sheet)
    if spec.sheet is not None:
        raise InputError(f"{file.source}: sheet: only an .xlsx workbook has sheets")
    return read_sheet(file, expected)


def has_known_format(sheet: Sheet) -> bool:
    """Tell whether a table of pods is Slurm's or Alibaba's, and so needs no mapping."""
    return sacct.is_sacct(sheet) or any(map(sheet.resembles, (alibaba.OPENB_PODS, alibaba.DLRM)))


def _wanted_headers(spec: TraceSpec, source: str) -> list[str]:
    return [*named_headers(spec), *(condition.name for condition in conditions(spec, source))]


def make_trace(sheet: Sheet, spec: TraceSpec, manifests: dict[str, Document]) -> Trace:
    """Read a sheet as Slurm's or one of Alibaba's formats, or else as a pod table.

    `manifests` holds the templates by name, with "" for that of the whole table.
    """
    by_format = not (spec.columns or spec.templates)
    if by_format and (kind := table_kind(sheet)):
        problem = f"lists {kind.holds}, not pods; give it as a file of the run"
        raise InputError(f"{sheet.source}: {problem}")
    if sacct.is_sacct(sheet):
        sheet = sacct.as_pod_table(sheet, spec, _wanted_headers(spec, sheet.source))
    sheet = filtered(sheet, spec)
    warnings = InputWarnings(f"{sheet.source}: {text}" for text in sheet.warnings)
    jobs = {name: job_template(manifests.get(name), warnings.warn) for name in ("", *manifests)}
    if by_format and sheet.resembles(alibaba.OPENB_PODS):
        table = alibaba.openb_pods(sheet, spec, jobs[""], warnings.warn)
    elif by_format and sheet.resembles(alibaba.DLRM):
        table = alibaba.dlrm(sheet, spec, jobs[""], warnings.warn)
    else:
        table = read_table(sheet, spec, jobs, warnings.warn)
    devices = {name: np.full(len(table.rows), count) for name, count in spec.devices.items()}
    rows = with_levels(with_devices(table.rows, devices), spec.within)
    return Trace(dataclasses.replace(table, rows=rows), spec, tuple(warnings))


def is_resampled(trace: Trace, load: float) -> bool:
    """Tell whether the seed changes the trace's rows at this load."""
    return bool(trace.spec.fill or trace.spec.resample_days or load % 1)


def origins(traces: tuple[Trace, ...], beside_dump: bool) -> list[int]:
    """Return, for each trace, the time on its own clock at which the run starts.

    Dated tables share one origin, their earliest arrival, so that they keep in step. The others
    share 0, or their earliest arrival if there is a dump. A trace with `start` counts from its
    own first row, and a recording from 0.
    """
    dated: list[int] = []
    undated: list[int] = []
    for trace in traces:
        if (
            len(trace)
            and trace.spec.start is None
            and not (trace.spec.fill or trace.recorded_events)
        ):
            firsts = dated if trace.table.dated else undated
            firsts.append(first_arrival(trace.table.rows))

    def origin(trace: Trace) -> int:
        if trace.spec.start is not None:
            return first_arrival(trace.table.rows)
        if trace.recorded_events:
            return 0
        if trace.table.dated:
            return min(dated, default=0)
        return min(undated, default=0) if beside_dump else 0

    return [origin(trace) for trace in traces]


def replay(
    trace: Trace, origin: int, load: float, capacity: Callable[[str], int], stream: Stream
) -> PodRows:
    """Make the trace's rows for one run. `capacity` gives the nodes' total of a resource."""
    rows, spec = trace.table.rows, trace.spec
    if spec.fill:
        total = capacity(spec.fill.of)
        if not total:
            known = f"; its rows ask for {', '.join(rows.resources)}" if rows.resources else ""
            raise InputError(f"{rows.source}: fill: no node has {spec.fill.of}{known}")
        rows = resampling.filled(rows, spec.fill.of, spec.fill.to * load * total, stream("fill"))
    else:
        if origin:
            rows = rows.arriving_at(rows.arrival - origin)
        if spec.resample_days:
            rows = resampling.by_day(rows, spec.resample_days, stream("days"))
        if spec.compress != 1:
            rows = resampling.compressed(rows, spec.compress)
        if load != 1:
            rows = resampling.with_load(rows, load, stream("load"))
    if spec.start:
        rows = rows.arriving_at(np.where(rows.initial, 0, rows.arrival + spec.start)).in_order()
    return rows

"""Writes a scenario for the user's own files, as `inspect --write-scenario` asks."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from sim.engine.api.kinds import kind_of
from sim.inputs.files.contents import read_file
from sim.inputs.files.folders import STANDARD_INPUT
from sim.inputs.scenario.fields import TraceSpec
from sim.inputs.tables.headers import JOBS, guess
from sim.inputs.tables.kinds import table_kind
from sim.inputs.tables.mapping import meaning_of
from sim.inputs.tables.trace import file_sheet, has_known_format
from sim.objects.decoding import decode
from sim.objects.errors import InputError
from sim.objects.kinds.node import POOL_LABELS, Node
from sim.objects.meta import ZONE
from sim.runtime.running import Experiment

_NEEDED = {"arrival": {"arrival"}, "duration": {"duration", "end"}, "cpu": {"cpu", "gpu"}}
_TRACE_IDEAS = """\
  # A unit follows its header: `memory: MemGB Gi`. GB is 10^9 bytes, and Gi is 2^30.
  # requestsPer: job  # if a row's requests are for all of its pods together
  # where: [Status == success]  # to replay only some rows
  # replaces: Job  # if the dump's Jobs are among these rows"""
_IDEAS = f"""
# Questions to ask: take the # off what you need.
# load: 1.3
# events:
# - {{at: peak, fail: {{each: {ZONE}}}, for: 4h}}
# require:
# - latency.p95 <= 15m
# - pods.never_placed <= 0
"""


def unmapped_tables(paths: Iterable[str]) -> dict[str, list[str]]:
    """Give the headers of each table that needs a mapping for all of it to be read."""
    tables = {}
    for path in paths:
        if Path(path).is_file() and (file := read_file(path)).is_table:
            sheet = file_sheet(file, TraceSpec())
            if table_kind(sheet) or has_known_format(sheet):
                continue
            guessed = _guessed_columns(sheet.headers).items()
            if any(meaning_of(text) != meaning_of(field) for field, text in guessed):
                tables[path] = sheet.headers
    return tables


def _guessed_columns(headers: list[str]) -> dict[str, str]:
    """Guess a mapping. A needed field that no header suggests gets the word HEADER."""
    found = guess(headers, JOBS)
    columns = {
        field: header if meaning_of(header) else f"{header} {unit}".strip()
        for field, (header, unit) in found.items()
    }
    return columns | {
        field: "HEADER" for field, enough in _NEEDED.items() if not enough & found.keys()
    }


def write_starter(experiment: Experiment, path: Path, unmapped: Mapping[str, list[str]]) -> None:
    """Write the scenario to a new file. Raise InputError if one is there already."""
    if STANDARD_INPUT in experiment.sources:
        raise InputError(f"{path}: a scenario cannot name standard input; save that to a file")

    def quoted(source: str) -> str:
        # JSON strings are YAML too, so any name stays text.
        return json.dumps(os.path.relpath(source, path.parent))

    lines = ["apiVersion: schedsim.io/v1", "kind: Scenario"]
    lines.append(f"files: [{', '.join(map(quoted, experiment.sources))}]")
    if unmapped:
        lines.append("traces:")
    for source, headers in unmapped.items():
        lines += [f"- file: {quoted(source)}", f"  # Its headers are {json.dumps(headers)[1:-1]}."]
        columns = _guessed_columns(headers)
        advice = "put a header in place of each HEADER" if "HEADER" in columns.values() else ""
        lines.append(f"  columns:  # guessed from the headers: {advice or 'check them'}")
        lines += [f"    {field}: {json.dumps(text)}" for field, text in columns.items()]
        if "queue" in map(meaning_of, headers):
            lines.append("    # queue: null  # unless that column names Kueue's queues")
        lines.append(_TRACE_IDEAS)
    if pools := _pools(experiment):
        lines.append("pools:  # give each a price, such as `price: 0.19/h`, to see costs")
        lines += [f"  {json.dumps(name)}: {json.dumps(pool)}" for name, pool in pools.items()]
    elif not (experiment.inputs.pools or experiment.inputs.loaded.nodes):
        lines.append("pools:  # the files have no nodes, so describe yours here")
        lines.append("  general: {nodes: 10, allocatable: {cpu: 16, memory: 64Gi}}")
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join(lines) + "\n" + _IDEAS)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _pools(experiment: Experiment) -> dict[str, dict[str, str]]:
    """Name the nodes' own pools. If no provider names them, a label `pool` does."""
    loaded = experiment.inputs.loaded
    nodes = [decode(each.data, Node, each) for each in loaded.documents if kind_of(each) is Node]
    if loaded.pools or not nodes:
        return {}
    values = sorted({node.labels["pool"] for node in nodes if node.labels.get("pool")})
    if values and not any(key in node.labels for node in nodes for key in POOL_LABELS[:-1]):
        pools = {value: {"selector": f"pool={value}"} for value in values}
        if any("pool" not in node.labels for node in nodes):
            pools.setdefault("other", {"selector": "!pool"})
        return pools
    return {name: {} for name in experiment.inputs.pools}

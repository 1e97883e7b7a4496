"""Writes a scenario for the user's own files, as `inspect --write-scenario` asks."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from sim.engine.api.kinds import kind_of
from sim.inputs.files.contents import read_file
from sim.inputs.files.folders import STANDARD_INPUT
from sim.inputs.loading import load
from sim.inputs.tables.sheets import read_sheet
from sim.objects.decoding import decode
from sim.objects.errors import InputError
from sim.objects.kinds.node import POOL_LABELS, Node
from sim.objects.meta import ZONE
from sim.runtime.running import Experiment

_MAPPING = """\
  # Put one in place of each HEADER, with its unit if the cells have none: `memory: MemGB Gi`.
  # `start` and `end` can stand for `duration`. There are also name, namespace, pods and gpu.
  columns: {arrival: HEADER, duration: HEADER, cpu: HEADER, memory: HEADER}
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
    """Give the headers of each table that cannot be read without a mapping of its columns."""
    headers = {}
    for path in paths:
        if Path(path).is_file() and (file := read_file(path)).is_table:
            try:
                load(path)
            except InputError:
                headers[path] = read_sheet(file, ()).headers
    return headers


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
        lines.append(_MAPPING)
    if pools := _pools(experiment):
        lines.append("pools:  # give each a price, such as `price: 0.19/h`, to see costs")
        lines += [
            f"  {json.dumps(name)}: {{selector: {json.dumps(s)}}}" for name, s in pools.items()
        ]
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write("\n".join(lines) + "\n" + _IDEAS)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _pools(experiment: Experiment) -> dict[str, str]:
    """Give a selector for each value of the first pool label that the nodes have."""
    loaded = experiment.inputs.loaded
    nodes = [decode(each.data, Node, each) for each in loaded.documents if kind_of(each) is Node]
    if loaded.pools or not nodes:
        return {}
    for key in (*POOL_LABELS[:-1], "pool", POOL_LABELS[-1]):
        if values := sorted({node.labels[key] for node in nodes if node.labels.get(key)}):
            pools = {value: f"{key}={value}" for value in values}
            if any(key not in node.labels for node in nodes):
                pools.setdefault("other", f"!{key}")
            return pools
    return {"all": ""} if {node.pool for node in nodes} == {"default"} else {}

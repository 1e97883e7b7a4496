"""A scenario to start from, written for the user's own files."""

from __future__ import annotations

import json
import os
from pathlib import Path

from sim.engine.batch import kind_of
from sim.objects.decoding import decode
from sim.objects.errors import InputError
from sim.objects.meta import ZONE
from sim.objects.node import POOL_LABELS, Node
from sim.running import Experiment

_IDEAS = f"""
# Questions to ask: take the # off what you need.
# load: 1.3
# events:
# - {{at: peak, fail: {{each: {ZONE}}}, for: 4h}}
# require:
# - latency.p95 <= 15m
# - pods.never_placed <= 0
"""


def write_starter(experiment: Experiment, path: Path) -> None:
    """Never overwrites a file."""
    if "-" in experiment.sources:
        raise InputError(f"{path}: a scenario cannot name standard input; save that to a file")
    # JSON strings are YAML too, so any name stays text.
    files = [json.dumps(os.path.relpath(source, path.parent)) for source in experiment.sources]
    lines = ["apiVersion: schedsim.io/v1", "kind: Scenario", "files:"]
    lines += [f"- {file}" for file in files]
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
    """A selector for each value of the first pool label that the nodes have."""
    recipe = experiment.inputs.recipe
    nodes = [decode(each.data, Node, each) for each in recipe.documents if kind_of(each) is Node]
    if recipe.pools or not nodes:
        return {}
    for key in (*POOL_LABELS[:-1], "pool", POOL_LABELS[-1]):
        if values := sorted({node.labels[key] for node in nodes if node.labels.get(key)}):
            pools = {value: f"{key}={value}" for value in values}
            if any(key not in node.labels for node in nodes):
                pools.setdefault("other", f"!{key}")
            return pools
    return {"all": ""} if {node.pool for node in nodes} == {"default"} else {}

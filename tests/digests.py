"""A digest of the result of every bundled scenario and of each of its variants.

A change that is meant to move results stores new digests with `python -m tests.digests`.
"""

import hashlib
import json
from importlib.resources import files
from pathlib import Path

import yaml

import sim
from tests.paths import ROOT

STORED = Path(__file__).with_name("digests.json")
SCENARIOS = {
    path.name.removesuffix(".yaml"): path
    for path in sorted(files("sim.scenarios").iterdir(), key=str)
    if path.name.endswith(".yaml")
}
TABLES = (
    *("pods", "nodes", "utilization", "pending", "skew", "availability", "preemptions", "waits"),
    *("devices", "claims", "gangs", "queues", "workloads", "quota"),
    *("clusters", "placements", "shares", "cluster_skew"),
    *("jobs", "provisioned", "evictions", "hpas"),
)


def rounded(text):
    """Keep ten digits, since the last bits of a sum differ between processors."""
    return f"{float(text):.10g}"


def digest(result):
    # The note on `at: peak` names the scenario's file, wherever the checkout is.
    text = json.dumps(result.summary(full=True)).replace(str(ROOT), "")
    summary = json.loads(text, parse_float=rounded)
    hashed = hashlib.sha256(json.dumps(summary, sort_keys=True).encode())
    for name in TABLES:
        text = getattr(result, name).to_csv(float_format="%.10g", lineterminator="\n")
        hashed.update(text.encode())
    return hashed.hexdigest()[:12]


def digests_of(name):
    """Map each variant of a scenario to its digest. The scenario itself has the empty name."""
    path = SCENARIOS[name]
    documents = list(yaml.safe_load_all(path.read_text()))
    if not any(document["kind"] == "Scenario" for document in documents):
        return {"": digest(sim.run(SCENARIOS["demo"], path))}
    found = {"": digest(sim.run(path))}
    if any("variants" in document for document in documents):
        # A metric is a number, and twelve hexadecimal digits fit a float exactly.
        metrics = {"digest": lambda result: int(digest(result), 16)}
        runs = sim.compare(path, metrics=metrics, seeds=1, workers=1, cache=False).runs
        found |= {row.variant: f"{int(row.digest):012x}" for row in runs.itertuples()}
    return found


if __name__ == "__main__":
    STORED.write_text(json.dumps({name: digests_of(name) for name in SCENARIOS}, indent=2) + "\n")

"""What really happened in the clusters that the tests import, and ways to read an import."""

import json
import math
from collections import defaultdict
from datetime import datetime
from pathlib import Path

import numpy as np

from benchmarks.prometheus import GIB, ORIGIN, Node, Pod

HOUR, DAY, WEEK = 3600, 86400, 7 * 86400
ODD = {"start": ORIGIN, "end": ORIGIN + DAY, "selector": "cluster=odd"}
POOL, ZONE = "eks.amazonaws.com/nodegroup", "topology.kubernetes.io/zone"
_SIZE, _ONE = {"cpu": 8, "memory": 32 * GIB}, {"cpu": 1}
_API = {"owner": ("ReplicaSet", "api-7c9d8b5f6"), "cores": lambda t: 0.2 + 0 * t, "memory": GIB}

ODD_NODES = [
    Node("a", _SIZE, labels={POOL: "general", ZONE: "z1"}, taints=[("repair", 9000, 9300)]),
    Node("b", _SIZE, 1000, 5000, {POOL: "general", ZONE: "z2"}),
    Node("b", {"cpu": 16, "memory": 64 * GIB}, 8000, labels={POOL: "general", ZONE: "z2"}),
    Node(
        "gpu.1",
        _SIZE | {"nvidia.com/gpu": 2},
        labels={POOL: "gpu", ZONE: "z1"},
        taints=[("dedicated", -math.inf, math.inf)],
    ),
]
ODD_PODS = [
    Pod("db-0", _ONE, -500, -499, 7000, "a", ("StatefulSet", "db")),
    Pod("db-0", {"cpu": 2}, 7001, 7003, node="a", owner=("StatefulSet", "db")),
    Pod("api-1", {"cpu": 1, "memory": 4 * GIB}, 100, 101, node="a", **_API),
    Pod("api-2", {"cpu": 1, "memory": 4 * GIB}, 8100, 8101, node="b", **_API),
    Pod("crashing", _ONE, 200, 201, node="a", crashes=4000, sidecar=0.25),
    Pod("evicted", _ONE, 300, 301, 4000, "a", lingers=2 * HOUR, evicted=True),
    Pod("finished-before", _ONE, -900, -899, -100, "a", lingers=HOUR),
    Pod("too-large", {"cpu": 64}, 400, end=2000),
    Pod("ends-in-gap", _ONE, 500, 501, 5.5 * HOUR + 100, "a"),
    Pod("train", {"nvidia.com/gpu": 1}, 600, 660, 3000, "gpu.1", ("Job", "train"), "high", 99),
    Pod("agent-a", {"cpu": 0.1}, -800, -799, node="a", owner=("DaemonSet", "agent")),
    Pod("agent-b", {"cpu": 0.1}, 1001, 1002, 5000, "b", ("DaemonSet", "agent")),
    Pod("agent-c", {"cpu": 0.1}, 8001, 8002, node="b", owner=("DaemonSet", "agent")),
]


def web_cores(times):
    """Use three times as much in the second quarter of each day."""
    return np.where(times % DAY // (6 * HOUR) == 1, 0.6, 0.2)


def changes(path, kind):
    """Return the time, the type and the object of each line about a kind, by the object's name."""
    found = defaultdict(list)
    for line in map(json.loads, Path(path).read_text().splitlines()):
        if line["object"]["kind"] == kind:
            time = datetime.fromisoformat(line["time"]).timestamp() - ORIGIN
            found[line["object"]["metadata"]["name"]].append((time, line["type"], line["object"]))
    return found


def times(lines):
    return [time for time, _, _ in lines]

"""Small inputs, and short ways to look at what they become."""

import pytest

from sim.engine.streams import Streams
from sim.inputs.loading import load
from sim.objects.errors import InputError
from tests.manifests import node, owned_by


def timeline(*inputs, seed=0):
    return load(*inputs).timeline(Streams(seed).arrays)


def refusal(*inputs):
    with pytest.raises(InputError) as caught:
        timeline(*inputs)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def write(folder, name, content):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def of_kind(line, kind):
    """The objects of a timeline, by name."""
    return {d.data["metadata"]["name"]: d.data for d in line.documents if d.kind == kind}


def dumped_node(name, zone="", cpu="4", taints=(), **labels):
    """Write a node with a uid, as a dump has it. Each key in `taints` becomes a NoSchedule."""
    taints = [{"key": key, "effect": "NoSchedule"} for key in taints]
    made = node(name, cpu, zone=zone, labels=labels, more={"pods": "110"}, taints=taints)
    made["metadata"]["uid"] = name
    return made


def running_pod(name, on="", owner="", **metadata):
    """Write a pod that asks for nothing and has the phase Running."""
    made = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, **metadata},
        "spec": {"nodeName": on, "containers": [{"name": "main"}]},
        "status": {"phase": "Running"},
    }
    return owned_by(owner, made) if owner else made

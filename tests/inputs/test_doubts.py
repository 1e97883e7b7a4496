"""Inputs that run, but most likely not as their author meant, get a warning."""

import pytest

import sim
from tests.manifests import GPU, configuration, deployment

POOL = {"nodes": 1, "zones": ["a", "b"], "allocatable": {"cpu": 4, "memory": "8Gi"}}


def warned(fragment, *inputs):
    return [text for text in sim.run(*inputs).summary()["warnings"] if fragment in text]


@pytest.mark.parametrize("cell", ["NaN", "n/a", "", "60"])
def test_a_row_without_a_duration(tmp_path, cell):
    path = tmp_path / "jobs.csv"
    path.write_text(f"name,arrival,duration,cpu,memory\na,9,60,1,1Gi\nb,0,{cell},1,1Gi\n")
    found = warned("runs for ever", path, {"pools": {"p": POOL}})
    expected = f"row 3: duration: is {cell}, so the job runs for ever (1 row in all)"
    assert [expected in text for text in found] == ([] if cell in ("", "60") else [True])


GROUP = {"pools": {"p": POOL | {"autoscale": {"min": 1, "max": 3}}}}
ZONES = {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["a", "c"]}
NODE_POOL = {
    "apiVersion": "karpenter.sh/v1",
    "kind": "NodePool",
    "metadata": {"name": "spare"},
    "spec": {
        "template": {"metadata": {"labels": {"team": "x"}}, "spec": {"requirements": [ZONES]}}
    },
}


@pytest.mark.parametrize(
    ("more", "nodes", "could_come"),
    [
        ([], {"zone": "b"}, True),
        ([], {"zone": "c"}, False),
        ([], {"selector": "team=x"}, False),
        ([NODE_POOL], {"zone": "c"}, True),
        ([NODE_POOL], {"zone": "c", "pool": "p"}, False),
        ([NODE_POOL], {"zone": "d"}, False),
        ([NODE_POOL], {"selector": "team=x"}, True),
        ([NODE_POOL], {"selector": "teem=x"}, False),
        ([NODE_POOL], {"selector": "karpenter.sh/capacity-type=spot"}, True),
    ],
)
def test_an_event_on_nodes_that_no_autoscaler_could_add(more, nodes, could_come):
    events = {"events": [{"at": "1m", "cordon": nodes}]}
    assert bool(warned("matches no node", GROUP | events, deployment("web"), *more)) != could_come


def volcano(actions, *plugins):
    return {
        "apiVersion": "scheduling.volcano.sh/v1",
        "kind": "VolcanoConfiguration",
        "metadata": {"name": "volcano"},
        "actions": actions,
        "tiers": [{"plugins": [{"name": "gang"}, {"name": "predicates"}, *plugins]}],
    }


STRATEGY = {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": GPU}]}}
PACK = configuration({"pluginConfig": [{"name": "NodeResourcesFit", "args": STRATEGY}]})
BINPACK = volcano("enqueue, allocate", {"name": "binpack", "arguments": {"binpack.resources": GPU}})


@pytest.mark.parametrize("packer", [PACK, BINPACK, configuration({})])
@pytest.mark.parametrize("claimed", [True, False])
def test_packing_that_misses_claimed_gpus(packer, claimed):
    dra = POOL | {"devices": {"gpu.nvidia.com": {"count": 8, "model": "H100"}}}
    asked = {"devices": {"gpu.nvidia.com": 1}} if claimed else {"requests": {GPU: 1}}
    work = {"arrivals": {"burst": 2}, "runTime": "1m", "gang": packer is BINPACK, **asked}
    pools = {"dra": dra, "plugin": {"nodes": 2, "allocatable": {"cpu": 4, GPU: 8}}}
    found = warned("does not pack", packer, {"pools": pools, "workloads": {"w": work}})
    assert bool(found) == (claimed and packer in (PACK, BINPACK))


@pytest.mark.parametrize(
    ("actions", "plugins", "loops"),
    [
        ("allocate, reclaim", ["capacity"], True),
        ("allocate, reclaim", ["capacity", "overcommit"], False),
        ("allocate", ["capacity"], False),
    ],
)
def test_queues_that_could_evict_each_other_for_ever(actions, plugins, loops):
    given = volcano(actions, *({"name": name} for name in plugins))
    assert bool(warned("over and over", given, {"pools": {"p": POOL}})) == loops

"""Karpenter's shortcuts give what a whole plan for every set of nodes gives."""

import random
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sim
from sim.tiers.karpenter.disruption.consolidation import Command, Consolidation
from tests.properties import examples
from tests.tiers.nodes.test_autoscalers import own

CAPACITY_TYPE = "karpenter.sh/capacity-type"


def instance_type(draw, cores, per_core):
    price = round(cores * (0.03 + 0.004 * per_core) * draw.uniform(0.8, 1.2), 3)
    offerings = [
        {
            "zone": zone,
            "capacityType": kind,
            "price": round(price * part * draw.choice([1, 1.1]), 4),
        }
        for zone in "abc"
        for kind, part in (("on-demand", 1), ("spot", 0.4))
    ]
    capacity = {"cpu": cores, "memory": f"{cores * per_core}Gi", "pods": draw.choice([6, 110])}
    return own(
        "InstanceType", {"capacity": capacity, "offerings": offerings}, f"t{cores}-{per_core}"
    )


def node_pool(draw, name):
    kinds = draw.choice([["on-demand"], ["on-demand"], ["on-demand", "spot"]])
    nodes = {"requirements": [{"key": CAPACITY_TYPE, "operator": "In", "values": kinds}]}
    if name == "other":
        nodes["taints"] = [{"key": "other", "effect": "NoSchedule"}]
    disruption = {"consolidateAfter": draw.choice(["0s", "2m"]), "budgets": [{"nodes": "50%"}]}
    spec = {"template": {"spec": nodes}, "disruption": disruption, "weight": draw.randint(1, 9)}
    header = {"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}}
    return header | {"spec": spec}


def workload(draw):
    requests = {"cpu": draw.choice(["250m", 1, 3]), "memory": draw.choice([0, "1Gi", "5Gi"])}
    spreads = [{"by": "zone", "hard": False}, {"by": "zone"}, {"by": "hostname", "maxSkew": 2}]
    made = {"requests": requests, "tolerations": draw.choice([[], [], ["other"]])}
    if draw.random() < 0.5:
        made["spread"] = draw.choice(spreads)
    if draw.random() < 0.2:
        made["nodeSelector"] = {"topology.kubernetes.io/zone": draw.choice("abc")}
    if draw.random() < 0.4:
        return made | {"replicas": draw.randint(1, 6)}
    return made | {"arrivals": "12/h", "runTime": {"mean": "20m"}}


def simulate(seed):
    draw = random.Random(seed)
    objects = [instance_type(draw, cores, each) for cores in (2, 4, 8, 16) for each in (2, 4)]
    objects += [node_pool(draw, name) for name in ("main", "other")]
    workloads = {f"w{number}": workload(draw) for number in range(8)}
    sim.run({"workloads": workloads}, *objects, seed=seed, until="1h")


def outcome(found):
    if not isinstance(found, Command):
        return None
    return found.plan.on_hosts, [(c.pods, c.types, c.requirements) for c in found.plan.claims]


def check_room(search, host, plan):
    """No other host takes more of the pods than the bound allows for."""
    load = search._loads.of(host)
    for name, (_, on_each) in search._bounds._room[load.sizes, load.rules].items():
        for other, pods in plan.on_hosts.items():
            taken = sum(
                search._state.needs.of(p).requests.get(name, 0) for p in {*pods} & {*host.pods}
            )
            assert taken <= on_each[search._state.layout.order.index(other)]


@pytest.mark.slow
@examples(12)
@given(st.integers(0, 10**6))
def test_each_search_finds_what_whole_plans_do(seed):
    merge = Consolidation.merge

    def checked(search, hosts):
        layout = search._state.layout
        for name in ("cpu", "memory", "pods"):
            assert layout.free(name).tolist() == [host.free[name] for host in layout.order]
            with_room = sum(host.bit for host in layout.order if host.free[name] >= 1000)
            assert layout.holding([(name, 1000)], -1) == with_room
        for chosen in (hosts[at : at + size] for at in range(len(hosts)) for size in (1, 2)):
            assert outcome(search.find(chosen)) == outcome(search.test(chosen))
        for host in hosts:
            if not isinstance(plan := search.plan_without([host]), str):
                check_room(search, host, plan)
        return merge(search, hosts)

    with mock.patch.object(Consolidation, "merge", checked):
        simulate(seed)

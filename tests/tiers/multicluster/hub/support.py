"""Short ways to put objects in members, and to read them back."""

import copy

from tests.tiers.multicluster.karmada.builders import cluster

CLUSTER = "schedsim.io/cluster"
REGION = "topology.kubernetes.io/region"


def inside(member, *objects):
    made = copy.deepcopy(list(objects))
    for each in made:
        each.setdefault("metadata", {}).setdefault("annotations", {})[CLUSTER] = member
    return made


def nodes_of(simulation, member):
    pods = simulation.state()["clusters"][member]["pods"]
    return {key.removeprefix("default/"): pod["node"] for key, pod in pods.items()}


def pool(member, nodes, cpu=4, **more):
    return {"cluster": member, "nodes": nodes, "allocatable": {"cpu": cpu}, **more}


def weights(**by_member):
    listed = [
        {"targetCluster": {"clusterNames": [name]}, "weight": weight}
        for name, weight in by_member.items()
    ]
    return {"replicaScheduling": {"weightPreference": {"staticWeightList": listed}}}


def loaded(name, cpu, used):
    made = cluster(name, cpu)
    made["status"]["resourceSummary"]["allocated"] = {"cpu": used}
    return made

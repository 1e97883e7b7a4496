"""Short ways to write Karmada's manifests."""

from tests.manifests import node

DYNAMIC = {"replicaScheduling": {"weightPreference": {"dynamicWeight": "AvailableReplicas"}}}
AGGREGATED = {"replicaScheduling": {"replicaDivisionPreference": "Aggregated"}}
STATIC = {"replicaScheduling": {}}
KINDS = {"Deployment": "apps/v1", "Job": "batch/v1"}


def cluster(name, cpu=None, labels=None, **spec):
    summary = {"resourceSummary": {"allocatable": {"cpu": cpu, "pods": 1000}}}
    return {
        "apiVersion": "cluster.karmada.io/v1alpha1",
        "kind": "Cluster",
        "metadata": {"name": name, "labels": labels or {}},
        "spec": spec,
        "status": {} if cpu is None else summary,
    }


def with_nodes(name, *cpus):
    nodes = [node(f"{name}-{number}", cpu) for number, cpu in enumerate(cpus)]
    for each in nodes:
        each["metadata"]["annotations"] = {"schedsim.io/cluster": name}
    return [cluster(name), *nodes]


def policy(placement, name="", **spec):
    """Write a policy for the workload of this name, or for all workloads if there is no name."""
    selectors = [{"apiVersion": api, "kind": kind, "name": name} for kind, api in KINDS.items()]
    return {
        "apiVersion": "policy.karmada.io/v1alpha1",
        "kind": "PropagationPolicy",
        "metadata": {"name": name or "all"},
        "spec": {"resourceSelectors": selectors, "placement": placement, **spec},
    }


def karmada(gates=(), **flags):
    scheduler = {"extraArgs": {name.replace("_", "-"): value for name, value in flags.items()}}
    return {
        "apiVersion": "operator.karmada.io/v1alpha1",
        "kind": "Karmada",
        "metadata": {"name": "karmada"},
        "spec": {
            "featureGates": dict.fromkeys(gates, True),
            "components": {"karmadaScheduler": scheduler},
        },
    }


def preempting(placement=AGGREGATED):
    """Switch preemption on, and give every workload the priority of its pods."""
    gates = ["PriorityBasedScheduling", "PriorityBasedPreemptiveScheduling"]
    source = {"priorityClassSource": "PodPriorityClass"}
    return [karmada(gates), policy(placement, schedulePriority=source)]


def shares(simulation):
    bindings = simulation.state()["bindings"]
    return {key.rpartition("/")[2]: each["replicas"] for key, each in bindings.items()}

"""Short ways to write Kueue's objects."""

import sim
from tests.manifests import INSTANT, RUN_TIME, job

QUEUE = "kueue.x-k8s.io/queue-name"
EVERY_FRAMEWORK = [
    "BatchJob",
    "RayJob",
    "RayCluster",
    "JobSet",
    "MPIJob",
    "PaddleJob",
    "PytorchJob",
    "TFJob",
    "XGBoostJob",
    "AppWrappers",
    "Pod",
    "Deployment",
    "StatefulSet",
    "LeaderWorkerSet",
]


def kueue(kind, name, **spec):
    header = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": kind}
    return header | {"metadata": {"name": name}, "spec": spec}


def groups(cpu, flavors=("default",), **limits):
    quota = {"name": "cpu", "nominalQuota": cpu, **limits}
    return [
        {
            "coveredResources": ["cpu"],
            "flavors": [{"name": f, "resources": [quota]} for f in flavors],
        }
    ]


def queue(name="a", cpu=4, flavors=("default",), limits=None, **spec):
    spec = {"namespaceSelector": {}, "resourceGroups": groups(cpu, flavors, **limits or {})} | spec
    return [
        kueue("ResourceFlavor", "default"),
        kueue("ClusterQueue", name, **spec),
        kueue("LocalQueue", name, clusterQueue=name),
    ]


def configuration(**fields):
    return {"apiVersion": "config.kueue.x-k8s.io/v1beta2", "kind": "Configuration", **fields}


def operator(frameworks=EVERY_FRAMEWORK, **integrations):
    return {
        "apiVersion": "operator.openshift.io/v1alpha1",
        "kind": "Kueue",
        "metadata": {"name": "cluster"},
        "spec": {"config": {"integrations": {"frameworks": list(frameworks), **integrations}}},
    }


def template(cpu=1, **spec):
    return {
        "spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": cpu}}}], **spec}
    }


def manifest(api_version, kind, name, spec, queue="a", run=None, labels=None, annotations=None):
    metadata = {
        "name": name,
        "labels": ({QUEUE: queue} if queue else {}) | (labels or {}),
        "annotations": ({RUN_TIME: str(run)} if run else {}) | (annotations or {}),
    }
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def queued_job(name, cpu=1, pods=1, priority=0, completions=None, **meta):
    """Write a Job with the label of a queue, which is "a" unless `queue` says otherwise."""
    spec = job(name, pods, cpu=cpu, completions=completions, priority=priority)["spec"]
    return manifest("batch/v1", "Job", name, spec, **meta)


def flat(objects):
    return [each for item in objects for each in (item if type(item) is list else [item])]


class ShortestFirst(sim.Plugin):
    def sort_key(self, pod):
        return pod.run_time_seconds


def simulate(*objects, seconds=1, plugins=()):
    simulation = sim.Simulation(settings=INSTANT)
    for plugin in plugins:
        simulation.apply(sim.Profile(add=plugin))
    simulation.apply(flat(objects))
    simulation.advance(seconds)
    return simulation


def admitted(simulation):
    found = simulation.state()["workloads"]
    return sorted(key.split("/", 2)[2] for key, each in found.items() if each["admitted"])


def workloads(result):
    frame = result.workloads
    return frame.set_index(frame["name"].str.split("/", n=2).str[2].rename("job"))


def warned(result, text):
    return any(text in each for each in result.summary()["warnings"])

"""Short ways to write Kubernetes' own objects. A tier's `builders.py` has its kinds."""

import sim

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
GPU = "nvidia.com/gpu"
RUN_TIME = "schedsim.io/run-time"
INSTANT = {"latency": {"cycle": 0, "topologyCycle": 0, "binding": 0}}


def node(name, cpu=4, memory="16Gi", zone=None, labels=None, more=None, **spec):
    labels = {HOST: name, **({ZONE: zone} if zone else {}), **(labels or {})}
    allocatable = {"cpu": cpu, "memory": memory, "pods": 110, **(more or {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": spec,
        "status": {"allocatable": allocatable},
    }


def pod(name, cpu=1, run=None, labels=None, more=None, share=None, ports=(), **spec):
    annotations = {} if run is None else {RUN_TIME: str(run)}
    if share:
        annotations["schedsim.io/gpu-share"] = str(share)
    container = {
        "name": "main",
        "image": "app",
        "resources": {"requests": {"cpu": cpu, **(more or {})}},
        "ports": [{"containerPort": port, "hostPort": port} for port in ports],
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": labels or {}, "annotations": annotations},
        "spec": {"containers": [container], **spec},
    }


def workload(kind, name="web", image="v1", cpu=1, run=None, pod_spec=None, **spec):
    """Write an object with a pod template. `run` and `pod_spec` go to `pod` for the template."""
    made = pod(name, cpu, run, {"app": name}, **(pod_spec or {}))
    made["spec"]["containers"][0]["image"] = image
    del made["metadata"]["name"]
    spec["template"] = {"metadata": made["metadata"], "spec": made["spec"]}
    if "Job" not in kind:
        spec["selector"] = {"matchLabels": {"app": name}}
    group = "batch/v1" if "Job" in kind else "apps/v1"
    return {"apiVersion": group, "kind": kind, "metadata": {"name": name}, "spec": spec}


def deployment(name, replicas=1, cpu=1, namespace=None, labels=None, **pod_spec):
    made = workload("Deployment", name, cpu=cpu, pod_spec=pod_spec, replicas=replicas)
    if namespace:
        made["metadata"]["namespace"] = namespace
    if labels:
        made["metadata"]["labels"] = labels
    return made


def job(name, pods=1, run=None, cpu=1, completions=None, **pod_spec):
    """Write a Job whose run time is on the Job itself, and not on its template."""
    counts = {"parallelism": pods, "completions": completions or pods}
    made = workload("Job", name, cpu=cpu, pod_spec=pod_spec, **counts)
    if run is not None:
        made["metadata"]["annotations"] = {RUN_TIME: str(run)}
    return made


def owned_by(owner, manifest):
    """Give a manifest a controller, which is written as `Kind/name`."""
    kind, name = owner.split("/")
    references = [{"kind": kind, "name": name, "controller": True}]
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": references}}


def priority_class(name, value):
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    return header | {"metadata": {"name": name}, "value": value}


def scenario(**fields):
    return {"apiVersion": "schedsim.io/v1", "kind": "Scenario", **fields}


def configuration(*profiles, **fields):
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": list(profiles),
        **fields,
    }


def enabling(*names, **fields):
    entries = [{"name": name} for name in names]
    return configuration({"plugins": {"multiPoint": {"enabled": entries}}, **fields})


def spread(key, app, skew=1, action="DoNotSchedule"):
    selector = {"matchLabels": {"app": app}}
    constraint = {"maxSkew": skew, "topologyKey": key, "whenUnsatisfiable": action}
    return {"topologySpreadConstraints": [constraint | {"labelSelector": selector}]}


def near(kind, key, app):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


def started(*objects, seconds=1, **options):
    simulation = sim.Simulation(**options)
    simulation.apply(list(objects))
    simulation.advance(seconds)
    return simulation


def placed(simulation):
    pods = simulation.state()["pods"]
    return {key.removeprefix("default/"): pod["node"] for key, pod in pods.items()}

"""Short ways to write manifests."""

import sim

ZONE, HOST = "topology.kubernetes.io/zone", "kubernetes.io/hostname"
GPU = "nvidia.com/gpu"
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
    annotations = {} if run is None else {"schedsim.io/run-time": str(run)}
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

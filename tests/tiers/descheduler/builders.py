"""Writes policies, and the workloads that run them."""

import json

import sim
from tests.manifests import INSTANT, ZONE, deployment, node, scenario, spread, workload

SPREAD, DUPLICATES = "RemovePodsViolatingTopologySpreadConstraint", "RemoveDuplicates"
TAINTS, LIFETIME = "RemovePodsViolatingNodeTaints", "PodLifeTime"
BALANCE = (SPREAD, DUPLICATES, "LowNodeUtilization", "HighNodeUtilization")
IMAGE = "registry.example/descheduler/descheduler:v0.36.0"


def policy(*names, evictor=None, fields=None, **with_args):
    """Write a policy of one profile. A strategy with arguments is given as a keyword."""
    strategies = dict.fromkeys(names, None) | with_args
    entries = strategies | {"DefaultEvictor": evictor}
    profile = {
        "name": "default",
        "pluginConfig": [{"name": name, "args": args} for name, args in entries.items()],
        "plugins": {
            "balance": {"enabled": [name for name in strategies if name in BALANCE]},
            "deschedule": {"enabled": [name for name in strategies if name not in BALANCE]},
        },
    }
    header = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
    return header | {"profiles": [profile]} | (fields or {})


def every(interval):
    header = {"apiVersion": "schedsim.io/v1", "kind": "Descheduler"}
    return header | {"metadata": {"name": "descheduler"}, "spec": {"interval": interval}}


def config_map(held, name="descheduler"):
    meta = {"name": name, "uid": f"uid-{name}"}
    data = {"policy.yaml": json.dumps(held)}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": data}


def installed(kind, *args, **spec):
    """Write a Deployment, a Job or a CronJob that runs the descheduler."""
    volumes = {"volumes": [{"name": "policy", "configMap": {"name": "descheduler"}}]}
    made = workload(kind, "descheduler", IMAGE, 0, None if kind == "Deployment" else 5, volumes)
    made["spec"]["template"]["spec"]["containers"][0]["args"] = list(args)
    if kind == "CronJob":
        made["spec"] = {"jobTemplate": {"spec": made["spec"]}}
    made["spec"] |= spec
    return made


def skewed(**pod_spec):
    """Write two zones and four pods, all of which start in one zone. The other opens at 100 s."""
    nodes = [node("a", 8, zone="a"), node("b", 8, zone="b", unschedulable=True)]
    web = deployment("web", 4, **spread(ZONE, "web", action="ScheduleAnyway"), **pod_spec)
    return [*nodes, web, scenario(events=[{"at": 100, "uncordon": "b"}])]


def run(*objects, **options):
    return sim.run(*objects, settings=INSTANT, **options)


def times(result):
    """List when the descheduler evicted pods."""
    rows = result.evictions
    return list(rows[rows.evictor == "Descheduler"].time_seconds)


def warned(result, text):
    return any(text in each for each in result.summary()["warnings"])

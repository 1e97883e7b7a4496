"""Short ways to write dumps and disruptions, and to read what became of a workload."""

import json

import sim
from tests.manifests import INSTANT, owned_by, pod, workload

STARTUP = 10
SETTINGS = {"latency": INSTANT["latency"] | {"startup": STARTUP, "rolloutStep": 0}}
DATE = "2026-03-01T12:00:00Z"


def rolling(surge, unavailable):
    return {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}


def cron_job(schedule, run="1m", **spec):
    template = {"spec": workload("Job", "tick", run=run)["spec"]}
    return {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": "tick"},
        "spec": {"schedule": schedule, "jobTemplate": template, **spec},
    }


def budget(app="web", **spec):
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app},
        "spec": {"selector": {"matchLabels": {"app": app}}, **spec},
    }


def dumped(manifest, owner=None, **status):
    if owner:
        manifest = owned_by(owner, manifest)
    meta = manifest["metadata"] | {"uid": "uid", "creationTimestamp": DATE}
    return manifest | {"metadata": meta} | ({"status": status} if status else {})


def dumped_pod(name, node, owner, labels=None, image="v1"):
    made = pod(name, labels={"app": "web", **(labels or {})}, nodeName=node)
    made["spec"]["containers"][0]["image"] = image
    return dumped(made, owner, phase="Running", startTime=DATE)


def dump_file(folder, *objects):
    path = folder / "dump.json"
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
    return path


def play(*inputs, events=(), seed=0, **scenario):
    """A run in which scheduling takes no time, and a pod takes STARTUP to be ready."""
    return sim.run(*inputs, {"events": list(events), "settings": SETTINGS, **scenario}, seed=seed)


def running(result):
    return result.pods[result.pods["state"] == "running"]


def submitted(result):
    return result.pods["submitted_seconds"].tolist()


def ready_over_time(result, name="web"):
    rows = result.availability[result.availability["workload"].str.endswith(f"/{name}")]
    last = dict(zip(rows["time_seconds"], rows["ready"], strict=True))
    times = list(last)
    return {t: last[t] for i, t in enumerate(times) if not i or last[t] != last[times[i - 1]]}


def warnings_of(result):
    return "\n".join(result.summary()["warnings"])

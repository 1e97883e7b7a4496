"""Writes HPAs and ScaledObjects, and reads back what they did."""

import sim
from tests.manifests import deployment, node

INSTANT = {"latency": {"cycle": 0, "topologyCycle": 0, "binding": 0}}


def utilization(target=50, resource="cpu"):
    given = {"type": "Utilization", "averageUtilization": target}
    return {"type": "Resource", "resource": {"name": resource, "target": given}}


def external(name, kind="averageValue", field="target", amount=10):
    return {"type": "External", "external": {"metric": {"name": name}, field: {kind: amount}}}


def hpa(name="web", least=1, most=50, at=None, kind="Deployment", metrics=None, **spec):
    """Write an HPA with a target of 50% of CPU. `at` is the utilization that its status shows."""
    made = {
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": {"name": name},
        "spec": {
            "scaleTargetRef": {"kind": kind, "name": name},
            "minReplicas": least,
            "maxReplicas": most,
            "metrics": metrics or [utilization()],
            **spec,
        },
    }
    if at is not None:
        reading = {"resource": {"name": "cpu", "current": {"averageUtilization": at}}}
        made["status"] = {"currentMetrics": [reading]}
    return made


def scaled_object(*triggers, name="web", metadata=None, **spec):
    return {
        "apiVersion": "keda.sh/v1alpha1",
        "kind": "ScaledObject",
        "metadata": {"name": name, **(metadata or {})},
        "spec": {"scaleTargetRef": {"name": name}, "triggers": list(triggers), **spec},
    }


def cron(start, end, replicas):
    given = {"timezone": "UTC", "start": start, "end": end, "desiredReplicas": str(replicas)}
    return {"type": "cron", "metadata": given}


def run(replicas, *objects, cpus=100, **options):
    """Run the Deployment `web`, whose pods request 1 CPU each and are ready at once."""
    web = deployment("web", replicas, terminationGracePeriodSeconds=0)
    return sim.run(node("n", cpu=cpus), web, *objects, settings=INSTANT, **options)


def changes(result):
    rows = result.hpas[result.hpas.change != 0]
    return dict(zip(rows.time_seconds, rows.replicas, strict=True))


def final(result, workload="deployment/default/web"):
    return result.metric(f"hpas.by_workload[{workload}].final")

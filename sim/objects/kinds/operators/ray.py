"""The pod sets of KubeRay's kinds."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sim.objects.kinds.operators.cursor import Cursor, RawPodSet, with_value
from sim.objects.values.duration import NEVER, SECOND

_SUBMITTER = {"name": "submitter", "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}}}
_AUTOSCALER_RESOURCES = {"requests": {"cpu": "500m", "memory": "512Mi"}}
_CLUSTER_PATHS = ("spec", "spec.rayClusterSpec", "spec.rayClusterConfig")
SERVICE_GROUPS = "spec.rayClusterConfig.workerGroupSpecs"


def autoscales(root: Cursor) -> bool:
    return any(root.at(f"{path}.enableInTreeAutoscaling").data is True for path in _CLUSTER_PATHS)


def cluster_of(root: Cursor) -> Cursor:
    """Return the spec of the cluster in an object of any of the kinds."""
    clusters = map(root.at, _CLUSTER_PATHS)
    return next((each for each in clusters if each.at("headGroupSpec").data), root.at("spec"))


def cluster_stays(job: Cursor) -> bool:
    """Return whether a RayJob has a cluster of its own that is kept after the job has ended."""
    fields = ("shutdownAfterJobFinishes", "deletionStrategy", "clusterSelector")
    return not any(job.at("spec").given(*fields).values())


def replicas_of(group: Cursor) -> int:
    """Return a worker group's replicas, which the operator keeps between its least and most."""
    if group.at("suspend").data is True:
        return 0
    wanted = max(group.number("replicas", 0), group.number("minReplicas", 0))
    return min(wanted, group.number("maxReplicas", wanted))


def cluster_pod_sets(cluster: Cursor) -> Iterator[RawPodSet]:
    head = _labelled(cluster.pod_set("head", "headGroupSpec.template", 1), "head", "headgroup")
    if cluster.at("enableInTreeAutoscaling").data is True:
        resources = cluster.mapping("autoscalerOptions.resources") or _AUTOSCALER_RESOURCES
        head = _with_container(head, {"name": "autoscaler", "resources": resources})
    yield head
    for group in cluster.items("workerGroupSpecs"):
        name, size = group.at("groupName").data, replicas_of(group)
        part = group.pod_set(name, "template", size * max(1, group.number("numOfHosts")))
        yield _labelled(part, "worker", str(name))


def job_pod_sets(root: Cursor) -> Iterator[RawPodSet]:
    mode, parts = root.at("spec.submissionMode").data or "K8sJobMode", []
    if not root.at("spec.clusterSelector").data:  # With a selector, it uses an existing cluster.
        parts = list(cluster_pod_sets(root.at("spec.rayClusterSpec")))
    if mode == "SidecarMode" and parts:
        parts[0] = _with_container(parts[0], _SUBMITTER)
    stays = cluster_stays(root)
    overtime = NEVER if stays else root.number("spec.ttlSecondsAfterFinished", 0) * SECOND
    yield from (part._replace(overtime=overtime) for part in parts)
    ended = root.at("status.jobDeploymentStatus").data in ("Complete", "Failed")
    if mode != "K8sJobMode" or (stays and ended):
        return
    if root.at("spec.submitterPodTemplate").data:
        yield root.pod_set("submitter", "spec.submitterPodTemplate", 1)
    else:
        yield RawPodSet("submitter", {"spec": {"containers": [_SUBMITTER]}}, "spec", 1)


def _labelled(part: RawPodSet, node_type: str, group: str) -> RawPodSet:
    own = {"ray.io/is-ray-node": "yes", "ray.io/node-type": node_type, "ray.io/group": group}
    labels = Cursor(part.template, part.field).mapping("metadata.labels") | own
    return part._replace(template=with_value(part.template, "metadata.labels", labels))


def _with_container(part: RawPodSet, container: dict[str, Any]) -> RawPodSet:
    given = Cursor(part.template, part.field).items("spec.containers")
    containers = [*(each.data for each in given), container]
    return part._replace(template=with_value(part.template, "spec.containers", containers))

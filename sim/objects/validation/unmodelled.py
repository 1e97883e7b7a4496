"""Warnings about valid input that the simulator ignores, although a real cluster would not."""

from __future__ import annotations

from typing import Any

from sim.objects.decoding import Document
from sim.objects.errors import Assumption, RunOnlyWarning
from sim.objects.kinds.frameworks import FrameworkJob
from sim.objects.kinds.node import Node
from sim.objects.kinds.policy import Namespace
from sim.objects.kinds.workloads import Job, JobSpec
from sim.objects.meta import RUN_TIME
from sim.objects.values.taints import NOT_READY, UNREACHABLE

NO_RUN_TIME = RunOnlyWarning(
    f"a job with no run time runs for ever; give it the annotation {RUN_TIME}"
)
BYPASSES_SCHEDULER = (
    "pods with nodeName run there even without room, where a real kubelet would reject them, so a"
    " node may be over 100%: remove nodeName to have them scheduled"
)
_BY_GROUP = {
    "scheduling.x-k8s.io": "the out-of-tree plugin that reads it is not simulated",
    "autoscaling.k8s.io": "requests are not resized by load",
}
_BY_KIND = {
    "HorizontalPodAutoscaler": "its apiVersion must be autoscaling/v2",
    "MutatingWebhookConfiguration": "new pods get only what their workload's dumped pods show",
    "VolumeAttachment": "attachments that no pod uses do not count against attach limits",
}
_AS_JOBS = "give its steps as Jobs or as a workload with arrivals, or replay a recording"
# These kinds make no pods here. Each value says what to do instead.
_MAKE_NO_PODS = {
    "Workflow.argoproj.io": _AS_JOBS,
    "CronWorkflow.argoproj.io": _AS_JOBS,
    "PipelineRun.tekton.dev": _AS_JOBS,
    "TaskRun.tekton.dev": _AS_JOBS,
    "ScaledJob.keda.sh": _AS_JOBS,
    "Template.template.openshift.io": "give the output of `oc process --local -o yaml -f FILE`",
    "Template.": "give the output of `oc process --local -o yaml -f FILE`",
    "HelmRelease.helm.toolkit.fluxcd.io": "give the output of `helm template` for its chart",
    "ScheduledSparkApplication.sparkoperator.k8s.io": (
        "give its spec.template as a SparkApplication, in an `apply` event for each run"
    ),
}
_ONLY_DESCRIBE_PODS = {
    "CustomResourceDefinition",
    "PodTemplate",
    "ControllerRevision",
    "PodMetrics",
}
_SIGNS_OF_PODS = {"containers", "replicas", "podTemplate", "replicatedJobs", "image"}
_OWN_CONTROLLERS = (
    "kubernetes.io/job-controller",
    "jobset.sigs.k8s.io/jobset-controller",
    "kubeflow.org/mpi-operator",
    "kubeflow.org/training-operator",
    "ray.io/kuberay-operator",
    "workload.codeflare.dev/appwrapper-controller",
)
# An operator acts on the fields at these paths. The values listed for each change nothing.
_JOB_FIELDS: dict[str, tuple[object, ...]] = {
    "spec.managedBy": _OWN_CONTROLLERS,
    "spec.runPolicy.managedBy": _OWN_CONTROLLERS,
    "spec.runPolicy.activeDeadlineSeconds": (),
    "spec.activeDeadlineSeconds": (),
    "spec.elasticPolicy": (),
    "spec.enableInTreeAutoscaling": (),
    "spec.rayClusterSpec.enableInTreeAutoscaling": (),
    "spec.rayClusterConfig.enableInTreeAutoscaling": (),
    "spec.deletionStrategy": (),
    "spec.upgradeStrategy.type": ("NewCluster",),
    "spec.dynamicAllocation.enabled": (),
    "spec.batchScheduler": (),
    "spec.startupPolicy.startupPolicyOrder": ("AnyOrder",),
}
# By these annotations of a Namespace, admission plugins change or refuse its pods.
NAMESPACE_RULES = (
    "openshift.io/node-selector",
    "scheduler.alpha.kubernetes.io/node-selector",
    "scheduler.alpha.kubernetes.io/defaultTolerations",
    "scheduler.alpha.kubernetes.io/tolerationsWhitelist",
)
EXCLUSIVE_TOPOLOGY = (
    "alpha.jobset.sigs.k8s.io/exclusive-topology",
    "leaderworkerset.sigs.k8s.io/exclusive-topology",
    "leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology",
)


def effect_of_ignoring(document: Document) -> str | None:
    """Say what is lost by ignoring this object, or return None if nothing is."""
    kind = document.kind
    if effect := _BY_GROUP.get(document.group) or _BY_KIND.get(kind):
        return effect
    if kind in _ONLY_DESCRIBE_PODS:
        return None
    if advice := _MAKE_NO_PODS.get(f"{kind}.{document.group}"):
        return f"it makes no pods here; {advice}"
    if _mentions_pods(document.data.get("spec"), depth=8):
        return "the pods that it would make are not simulated, unless a Framework describes them"
    return None


def node_warnings(node: Node, data: dict[str, Any]) -> list[str]:
    """Warn of a node that is not Ready but lacks the taint for that.

    The scheduler reads no conditions, only the taints that a controller derives from them.
    """
    conditions = (data.get("status") or {}).get("conditions")
    tainted = any(item.key in (NOT_READY, UNREACHABLE) for item in node.spec.taints)
    if tainted or not isinstance(conditions, list):
        return []
    return [
        f"a node that is not Ready takes pods, unless it has the taint {NOT_READY}"
        for item in conditions
        if isinstance(item, dict) and item.get("type") == "Ready"
        if str(item.get("status")) != "True"
    ]


def namespace_warnings(namespace: Namespace) -> list[str]:
    """Warn of the annotations by which admission plugins would change the namespace's pods."""
    return [
        Assumption(
            f"the annotation {key} is not modelled: its pods are placed as if it were not set, so"
            " give them the same rules in a patch"
        )
        for key in NAMESPACE_RULES
        if namespace.metadata.annotations.get(key, "").strip() not in ("", "[]")
    ]


def job_warnings(job: Job | FrameworkJob) -> list[str]:
    """Warn of each field by which the job's controller would make or place pods differently."""
    fields = _unread_in_job(job.spec) if isinstance(job, Job) else _unread_in_operator_job(job)
    return [
        Assumption(
            f"{field} is not modelled: the job runs as if it were not set, so its length or size"
            " may differ"
        )
        for field in fields
    ]


def _unread_in_job(spec: JobSpec) -> list[str]:
    given = {
        "spec.successPolicy": spec.success_policy,
        "spec.backoffLimitPerIndex": spec.backoff_limit_per_index is not None,
        "spec.managedBy": spec.managed_by and spec.managed_by not in _OWN_CONTROLLERS,
    }
    return list(filter(given.get, given))


def _unread_in_operator_job(job: FrameworkJob) -> list[str]:
    root = job.root
    fields = [
        path
        for path, harmless in _JOB_FIELDS.items()
        if (value := root.at(path).data) and value not in harmless
    ]
    parts = root.items("spec.replicatedJobs") if job.kind == "JobSet" else ()
    if any(replicated.at("dependsOn").data for replicated in parts):
        fields.append("spec.replicatedJobs[].dependsOn")
    return fields + [key for key in EXCLUSIVE_TOPOLOGY if key in job.metadata.annotations]


def _mentions_pods(part: Any, depth: int) -> bool:
    """Return whether an unknown kind's spec has fields that suggest that it makes pods."""
    if isinstance(part, dict) and not _SIGNS_OF_PODS.isdisjoint(part):
        return True
    if depth <= 0 or not isinstance(part, dict | list):
        return False
    children = part.values() if isinstance(part, dict) else part
    return any(_mentions_pods(child, depth - 1) for child in children)

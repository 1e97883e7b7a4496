"""The test for pods of a StatefulSet or DaemonSet that were made from an earlier template."""

from __future__ import annotations

from sim.objects.kinds.workloads import DaemonSet, StatefulSet
from sim.objects.pods.pod import Pod
from sim.objects.pods.podspec import PodTemplate
from sim.objects.pods.revision import revision

REVISION_HASH = "controller-revision-hash"


def predates(pod: Pod, owner: StatefulSet | DaemonSet, template: PodTemplate) -> bool:
    """Return whether a pod that the controller did not make is older than the present template.

    Webhooks change pods, so a pod is compared with the template only if nothing else tells.
    """
    status = owner.status
    if status.dumped_template and revision(status.dumped_template) != revision(owner.spec.template):
        return True
    if status.update_revision:
        return pod.labels.get(REVISION_HASH, status.update_revision) != status.update_revision
    return not owner.metadata.dumped and not _made_from(pod, template)


def _made_from(pod: Pod, template: PodTemplate) -> bool:
    """Compare the pod with the template in what matters to scheduling, allowing for additions."""
    actual, expected = pod.spec, template.spec
    return (
        expected.node_selector.items() <= actual.node_selector.items()
        and expected.affinity.pod_anti_affinity == actual.affinity.pod_anti_affinity
        and len(expected.topology_spread_constraints) == len(actual.topology_spread_constraints)
        and all(
            any(
                wanted.image == container.image
                and wanted.resources.requests.items() <= container.resources.requests.items()
                and wanted.resources.limits.items() <= container.resources.limits.items()
                for container in actual.containers
            )
            for wanted in expected.containers
        )
    )

"""A profile's DefaultEvictor, which says what pods its strategies may evict."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from sim.engine.api.store import Store
from sim.objects.pods.pod import Pod
from sim.objects.pods.shape import Shape
from sim.objects.storage.kinds import PersistentVolumeClaim
from sim.objects.values.duration import NEVER
from sim.tiers.descheduler.kinds import Args
from sim.tiers.descheduler.view import View
from sim.util.memo import Memo

EVICT = "descheduler.alpha.kubernetes.io/evict"
PREFER_NO_EVICTION = "descheduler.alpha.kubernetes.io/prefer-no-eviction"
_OF_KUBELET = ("kubernetes.io/config.mirror", "kubernetes.io/config.source")


class Protection(NamedTuple):
    """Why a pod is not evicted, as the end of a sentence, and the time at which that ends."""

    reason: str
    until: int = NEVER


class Protections:
    """The two tests of a DefaultEvictor: its filter, and its last check before an eviction."""

    def __init__(self, args: Args, store: Store) -> None:
        """Raise ValueError if the priority threshold names a class that does not exist."""
        self._args, self._store, self._names = args, store, args.protections
        self._threshold = args.priority_threshold.resolved(lambda kind, k: store.all(kind).get(k))
        self._of_shape = Memo(self._protection_of_shape)
        self._siblings: tuple[View | None, dict[str, Counter[object]]] = (None, {})

    def protection(self, pod: Pod, view: View) -> Protection | None:
        """Apply the filter to a bound pod that is not terminating."""
        args, annotations = self._args, pod.annotations
        if annotations:
            if EVICT in annotations:
                return None
            if _OF_KUBELET[0] in annotations or annotations.get(_OF_KUBELET[1], "api") != "api":
                return Protection("it is a static pod")
            if args.no_eviction_policy == "Mandatory" and PREFER_NO_EVICTION in annotations:
                return Protection("it prefers no eviction")
        if found := self._of_shape[pod.shape]:
            return found
        owner = pod.shape.template.owner
        if not (owner or pod.resubmits):  # A table's row stands for a Job.
            return Protection("it has no owner")
        if pod.shape.spec.volumes and self._has_protected_claim(pod.shape):
            return Protection("it has a PersistentVolumeClaim")
        if args.min_replicas > 1 and owner and self._replicas(pod.shape, view) < args.min_replicas:
            return Protection("its owner has fewer pods than minReplicas")
        if args.min_pod_age and (of_age := pod.started + args.min_pod_age) > self._store.clock.now:
            return Protection("it is younger than minPodAge", min(NEVER, of_age))
        return None

    def passes_last_check(self, pod: Pod, view: View) -> bool:
        args = self._args
        selector = args.namespace_label_selector
        if selector and not selector.matches(view.cluster.namespace_labels(pod.namespace)):
            return False
        return not args.node_fit or view.fits_another(pod, view.ready_nodes(args.node_selector))

    def _protection_of_shape(self, shape: Shape) -> Protection | None:
        names, template, selector = self._names, shape.template, self._args.label_selector
        kind = template.owner.kind if template.owner else ""
        reasons = {
            "it is a static pod": kind == "Node",
            "it is of a DaemonSet": "DaemonSetPods" in names and kind == "DaemonSet",
            "it has local storage": "PodsWithLocalStorage" in names and template.local_volumes,
            "its priority is not below the threshold": "SystemCriticalPods" in names
            and shape.priority >= self._threshold,
            "it has resource claims": "PodsWithResourceClaims" in names
            and shape.spec.resource_claims,
            "the evictor's labelSelector leaves it out": selector
            and not selector.matches(shape.labels),
            # The real program never loads the budgets, so it takes every pod to have none.
            "PodsWithoutPDB protects every pod": "PodsWithoutPDB" in names,
        }
        return next((Protection(reason) for reason, holds in reasons.items() if holds), None)

    def _has_protected_claim(self, shape: Shape) -> bool:
        """Tell whether a claim protects the pods. One that is not found does, to be safe."""
        if "PodsWithPVC" not in self._names:
            return False
        classes = self._args.pod_protections.config.claims.protected_storage_classes
        claims = self._store.all(PersistentVolumeClaim)
        for source in filter(None, (each.persistent_volume_claim for each in shape.spec.volumes)):
            claim = claims.get(f"{shape.namespace}/{source.claim_name}")
            if not (classes and claim) or any(each.name == claim.class_name for each in classes):
                return True
        return False

    def _replicas(self, shape: Shape, view: View) -> int:
        """Count the pods of a shape's owner, with those that are pending or terminating."""
        if self._siblings[0] is not view:
            self._siblings = (view, {})
        by_namespace = self._siblings[1]
        if shape.namespace not in by_namespace:
            counts = by_namespace[shape.namespace] = Counter()
            for each in view.shapes_in(shape.namespace):
                counts[owner_name(each)] += len(view.index.pods_of[each])
        return by_namespace[shape.namespace][owner_name(shape)]


def owner_name(shape: Shape) -> tuple[str, str]:
    """Return the kind and the name of a shape's owner, which are empty if it has none."""
    owner = shape.template.owner
    return (owner.kind, owner.name) if owner else ("", "")

"""Tells a cluster's admission what the objects of one `apply` show of the real one."""

from __future__ import annotations

from collections.abc import Sequence

from sim.objects.admission import Admission
from sim.objects.decoding import Document
from sim.objects.extended_resources import SHOWN_BY_PODS, provider_of, shown_by
from sim.objects.kinds.node import Node
from sim.objects.meta import KubeObject
from sim.objects.pods.additions import ADMITTED, Evidence
from sim.objects.pods.podspec import PodSpec


def informed_by_objects(
    admission: Admission, decoded: Sequence[tuple[Document, object]]
) -> Admission:
    """Return the admission with the workloads' evidence, and with what the nodes' provider does."""
    evidence, toleration = {}, admission.extended_resource_toleration
    for document, typed in decoded:
        if type(typed) is Node:
            if not toleration and (provider := provider_of(typed)):
                toleration = f"the cluster is of {provider}"
        elif ADMITTED in document.data and isinstance(typed, KubeObject):
            given = document.data[ADMITTED]
            shown = given if isinstance(given, Evidence) else Evidence()
            evidence[document.kind, typed.namespace, typed.name] = shown
            if shown.tolerates_extended_resources:
                toleration = toleration or SHOWN_BY_PODS
    return admission.informed(evidence, toleration) if evidence or toleration else admission


def informed_by_pod(admission: Admission, dumped: PodSpec) -> Admission:
    """Return the admission with ExtendedResourceToleration on, if this dumped pod shows it."""
    if admission.extended_resource_toleration or not shown_by(dumped):
        return admission
    return admission.informed({}, SHOWN_BY_PODS)
